"""BufferSwap a selection into a plan, or into the clauses that it breaks."""

from dataclasses import dataclass, field

from bufferize.cost.lifetimes import Lifetimes
from bufferize.cost.timeline import Timeline
from bufferize.extract.accesses import Accesses
from bufferize.extract.aliasing import Aliasing
from bufferize.extract.conflicts import find_conflicts
from bufferize.extract.legality import Legality
from bufferize.extract.placement import Placement
from bufferize.extract.problem import Problem, Selection, Violation, cost_of
from bufferize.extract.schedule import Schedule
from bufferize.extract.sharing import shared_memory
from ir_bridge.model.plan import COPYING, Kind, Plan, Primitive


@dataclass(eq=False)
class Solution:
    """A selection without conflicts."""

    chosen: Selection
    plan: Plan
    placement: Placement = field(repr=False)
    lifetimes: Lifetimes = field(repr=False)
    cost: int


def evaluate(problem: Problem, chosen: Selection) -> Solution | list[Violation]:
    """The problem learns each violation that is found."""
    outcome = _evaluate(problem, chosen)
    if isinstance(outcome, list):
        problem.learn(outcome)
    return outcome


def _evaluate(problem: Problem, chosen: Selection) -> Solution | list[Violation]:
    placement = Placement(problem, chosen)
    if placement.cycles:
        return placement.cycles
    schedule = Schedule(problem, chosen, placement)
    if schedule.violations:
        return schedule.violations
    plan = _assemble(problem, chosen, placement, schedule)
    timeline = Timeline(plan)
    accesses, aliasing = Accesses(problem, chosen, plan, timeline), Aliasing(placement, timeline)
    legality = Legality(accesses, aliasing, chosen)
    violations = [*legality.broken_promises(), *legality.layouts(), *legality.writes(), *legality.results()]
    violations += [*legality.loops(), *shared_memory(accesses, placement)]
    violations += find_conflicts(accesses, aliasing, schedule)
    if violations:
        return violations
    lifetimes = Lifetimes(plan, timeline)
    cost = cost_of(chosen) + problem.costs.peak_price * lifetimes.peak
    return Solution(chosen, plan, placement, lifetimes, cost)


def _assemble(problem: Problem, chosen: Selection, placement: Placement, schedule: Schedule) -> Plan:
    places = placement.places
    plan = Plan(problem.function, schedule.order, schedule.running, dict(placement.forms), {}, places)
    for decision, option in chosen.items():
        if decision.kind == "order":
            plan.moves.append(option)
        elif decision.kind == "arrival":
            plan.arrivals[option.op] = option
            source, target, window = plan.transfer(option.op)
            is_requested = getattr(option.op.behaviour, "explicit", False)
            if option.kind in COPYING and source and not is_requested and places[source] is places[target].view(window):
                plan.arrivals[option.op] = Primitive(
                    Kind.ALREADY_THERE, option.op, source, (), option.rules, option.name
                )
    return plan

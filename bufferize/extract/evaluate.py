"""Turn a selection into a plan, or into the clauses that it breaks."""

from dataclasses import dataclass, field, replace
from itertools import chain

from bufferize.cost.lifetimes import Lifetimes
from bufferize.cost.timeline import Timeline
from bufferize.extract.accesses import Accesses
from bufferize.extract.aliasing import Aliasing
from bufferize.extract.conflicts import find_conflicts
from bufferize.extract.legality import Legality
from bufferize.extract.placement import Placement
from bufferize.extract.problem import Node, Problem, Selection, Violation, cost_of
from bufferize.extract.schedule import Schedule
from bufferize.extract.sharing import shared_memory
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.places import Root
from ir_bridge.model.plan import COPYING, Kind, Plan

# Along a chain each violation names all that comes before it. The first ones suffice, and the rest show up later.
LEAST_REASONS, REASONS_PER_OPTION = 20_000, 8


@dataclass(eq=False)
class Solution:
    """A selection without conflicts."""

    chosen: Selection
    plan: Plan
    placement: Placement = field(repr=False)
    lifetimes: Lifetimes = field(repr=False)
    cost: int  # It steers the search. The price is known only after layout.

    def reasons_for_use(self, problem: Problem, op: Op, value: Value, root: Root) -> list[Node]:
        """The options under which this op needs this buffer, as this tensor."""
        decisions = [problem.runs[op].decision] if op in problem.runs else []
        decisions += [problem.arrivals[op]] if op in problem.arrivals else []
        decisions += [problem.arrivals[v.owner] for v in op.operands if v.owner and v.owner.name == "hold"]
        reasons = [self.placement.forms[root.value], *(self.chosen[d] for d in decisions if d in self.chosen)]
        reasons += self.placement.trace(value, lambda place: place.root is root) or []
        return [reason for reason in reasons if not reason.is_given]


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
    checks = legality.broken_promises, legality.layouts, legality.writes, legality.results, legality.loops
    found = (
        *(check() for check in checks),
        shared_memory(accesses, placement),
        find_conflicts(accesses, aliasing, schedule),
    )
    violations, room = [], LEAST_REASONS + REASONS_PER_OPTION * len(chosen)
    for clash in chain(*found):
        violations.append(clash)
        if (room := room - len(clash.reasons)) < 0:
            break
    if violations:
        return violations
    lifetimes = Lifetimes(plan, timeline)
    cost = cost_of(chosen) + problem.costs.peak_price * lifetimes.peak
    return Solution(chosen, plan, placement, lifetimes, cost)


def _assemble(problem: Problem, chosen: Selection, placement: Placement, schedule: Schedule) -> Plan:
    places = placement.places
    plan = Plan(problem.function, schedule.order, schedule.running, {}, {}, places)
    plan.forms = {value: option.primitive for value, option in placement.forms.items()}
    for decision, option in chosen.items():
        if decision.kind == "order":
            plan.moves.append(option.primitive)
        elif decision.kind == "arrival":
            plan.arrivals[option.op] = option.primitive
            source, target, window = plan.transfer(option.op)
            is_requested = getattr(option.op.behaviour, "explicit", False)
            if option.kind in COPYING and source and not is_requested and places[source] is places[target].view(window):
                plan.arrivals[option.op] = replace(option.primitive, kind=Kind.ALREADY_THERE)
    return plan

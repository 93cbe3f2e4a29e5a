"""Plans that no conflict analysis has seen, so that only the checker stands between them and the output."""

from itertools import count

from bufferize.cost.lifetimes import Lifetimes
from bufferize.cost.timeline import Timeline
from bufferize.extract.evaluate import Solution, _assemble
from bufferize.extract.placement import Placement
from bufferize.extract.schedule import Schedule


class TooMany(Exception):
    pass


def selections(problem, most_steps, options_of=lambda decision: decision.options):
    """Every way to pick one option for each needed decision, so that each has the options that it requires."""
    steps = count()

    def extend(chosen, pending):
        if next(steps) > most_steps:
            raise TooMany
        pending = [decision for decision in pending if decision not in chosen]
        if not pending:
            yield chosen
            return
        demanded = {other for option in chosen.values() for other in option.requires if other.decision is pending[0]}
        for option in options_of(pending[0]):
            if demanded <= {option} and all(chosen.get(other.decision, other) is other for other in option.requires):
                following = [*(other.decision for other in option.requires), *option.needs, *pending[1:]]
                yield from extend(chosen | {pending[0]: option}, following)

    return extend({}, problem.roots)


def solution(problem, chosen):
    """None if the selection is no program at all: its buffers or its ops would each wait for the other."""
    placement = Placement(problem, chosen)
    if placement.cycles or (schedule := Schedule(problem, chosen, placement)).violations:
        return None
    plan = _assemble(problem, chosen, placement, schedule)
    lifetimes = Lifetimes(plan, Timeline(plan))
    cost = sum(option.cost for option in chosen.values()) + problem.costs.peak_price * lifetimes.peak
    return Solution(chosen, plan, placement, lifetimes, cost)

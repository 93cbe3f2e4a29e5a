"""Start again from the plans of smaller spaces, so that a rule file which misleads the search does no harm."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from bufferize.extract.evaluate import Solution
from bufferize.extract.greedy import Greedy
from bufferize.extract.optimal import optimize
from bufferize.extract.postpone import postpone_windows
from bufferize.extract.problem import Problem, Violation, fork
from bufferize.options import Options
from ir_bridge.ir.errors import BufferizeError


def without_each_file(
    problem: Problem, best: Solution, options: Options, tick: Callable[[], object]
) -> Iterator[Solution]:
    """For each file that the plan draws on, the greedy plan without it. The one with the lowest peak is searched on."""
    chosen, starts = set(best.chosen.values()), []
    for banned in (nodes for nodes in problem.optional.values() if not chosen.isdisjoint(nodes)):
        tick()
        smaller = fork(problem)
        smaller.learn(Violation((option,), (), "its rule file is left out") for option in banned)
        with suppress(BufferizeError):
            if start := Greedy(smaller, banned).solve():
                starts.append((start, smaller, banned))
    yield from (start for start, _, _ in starts)
    if starts:
        start, smaller, banned = min(starts, key=lambda entry: (entry[0].lifetimes.peak, entry[0].cost))
        yield from optimize(smaller, start, options.budget, tick=tick).valid
        yield postpone_windows(problem, start, options.memory_limit or 0, banned)

"""Choose all at once which tensors to keep across the summit, where many small ones make it, as in a training step.

A minimum cut weighs the bytes that are kept against the arithmetic that makes the others again. Checkpoints part the
steps into segments, so that what runs again at one time is no more than one of them.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from bufferize.extract.cpsat import SOURCE, minimum_cuts
from bufferize.fit.graph import Graph
from bufferize.fit.ledger import summed
from bufferize.fit.liberties import RECOMPUTE
from bufferize.fit.recompute import Schedule, with_copies
from ir_bridge.ir.graphs import post_order

FEWEST_KEPT = 4  # Tensors, in all and for each segment. Fewer are left to `recompute`.
SEGMENTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48)
RATES = [4 * 0.6**n for n in range(24)]  # The bytes that one scalar op must save.
SPACING = 0.96  # Each graph's peak is at most this share of the one before.
_NEVER = 2**56


def checkpointed(graph: Graph, allowed: float) -> Iterator[Graph]:
    """Graphs with ever lower peaks, which add at most about so much arithmetic."""
    cuts, found = _Cuts(graph), dict[frozenset[int], tuple[int, int]]()
    for count in (count for count in SEGMENTS if count * FEWEST_KEPT <= len(cuts.kept)):
        starts = cuts.segments(count)
        for end in {cuts.summit, starts[-1] or cuts.summit}:  # The last segment would run again at once.
            for steps in cuts.repeated(starts, end):
                if (arithmetic := cuts.arithmetic(steps)) > allowed:
                    break
                if steps and steps not in found:
                    found[steps] = arithmetic, cuts.peak(cuts.schedule(steps))
    lowest = cuts.peak(cuts.schedule(frozenset()))
    ranked = sorted(found, key=found.__getitem__)
    least = min((peak for _, peak in found.values()), default=0)
    for steps in ranked:
        if (peak := found[steps][1]) <= lowest * SPACING or least == peak < lowest:
            lowest = peak
            yield with_copies(graph, cuts.summit, cuts.schedule(steps))


class _Cuts:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.summit = graph, graph.crossing.index(max(graph.crossing))
        self.values = [value for value, step in graph.defined.items() if step < self.summit and graph.sizes[value]]
        self.kept = [value for value in self.values if graph.last_use(value) >= self.summit]
        self.makers = [[graph.defined[root] for root in reads] for reads in graph.reads]
        self.sizes = [sum(graph.sizes[result] for result in node.op.results) for node in graph.steps]
        self.last_before = {v: graph.defined[v] for v in self.values}
        self.last_before |= {v: step for step in range(self.summit) for v in graph.reads[step] if graph.sizes[v]}

    def segments(self, count: int) -> list[int]:
        """Their first steps. They keep about as many bytes each, and start where few pass from one to the next."""
        graph, summit = self.graph, self.summit
        passing = summed(
            ((graph.defined[v] + 1, last + 1, graph.sizes[v]) for v, last in self.last_before.items()), summit
        )
        totals = list(accumulate(graph.sizes[value] for value in self.kept))

        def step_at(share: float) -> int:
            return graph.defined[self.kept[bisect_left(totals, totals[-1] * share / count)]]

        near = ((step_at(n), range(step_at(n - 0.4), step_at(n + 0.4) + 1)) for n in range(1, count))
        return [0, *(min(steps, key=lambda step: (passing[step], abs(step - even))) for even, steps in near)]

    def repeated(self, starts: list[int], end: int) -> Iterator[frozenset[int]]:
        """Ever more of the steps before `end` that run again. What one segment hands to a later one is kept."""
        graph, numbers = self.graph, {value: 2 + self.summit + n for n, value in enumerate(self.values)}
        arcs = [(SOURCE, numbers[value], _NEVER // len(self.values)) for value in self.kept]
        arcs += [(numbers[value], 2 + graph.defined[value], graph.sizes[value]) for value in self.values]
        arcs += [(2 + s, numbers[v], _NEVER) for s in range(self.summit) for v in graph.reads[s] if v in numbers]
        captured = {graph.root(value) for node in graph.steps for value in node.captured}
        fixed = {
            graph.defined[v]
            for v, last in self.last_before.items()
            if v in captured or bisect_left(starts, graph.defined[v] + 1) != bisect_left(starts, last + 1)
        }
        steps = graph.steps[: self.summit]
        is_free = np.array([n < end and n not in fixed and (RECOMPUTE,) in s.liberties for n, s in enumerate(steps)])
        # An earlier result waits longer. That also keeps equal layers from all changing at the same rate.
        work = np.array([(1 + node.arithmetic) * (1 + n / self.summit) for n, node in enumerate(steps)])
        prices = (np.where(is_free, np.minimum(1 + work * rate, _NEVER), _NEVER).astype(np.int64) for rate in RATES)
        for side in minimum_cuts(arcs, range(2, 2 + self.summit), (price.tolist() for price in prices)):
            yield frozenset(node - 2 for node in side if 0 <= node - 2 < self.summit)

    def arithmetic(self, steps: frozenset[int]) -> int:
        """A step that only the copies need has just moved."""
        needed = [maker for step in range(self.summit) if step not in steps for maker in self.makers[step]]
        twice = steps.intersection(post_order(needed, self.makers.__getitem__))
        return sum(self.graph.steps[step].arithmetic for step in twice)

    def schedule(self, steps: frozenset[int]) -> Schedule:
        """From the summit on. Each copy runs once, when it is first needed."""

        def lost(step: int) -> list[int]:
            return [maker for maker in self.makers[step] if maker in steps]

        order = post_order(range(self.summit, len(self.graph.steps)), lost)
        return [(step, step < self.summit) for step in order]

    def peak(self, schedule: Schedule) -> int:
        """Roughly: no op overwrites an operand."""
        born: dict[int, int] = {}
        order = [*range(self.summit), *(step for step, _ in schedule)]
        ends = list(range(1, len(order) + 1))
        for time, step in enumerate(order):
            for maker in self.makers[step]:
                ends[born[maker]] = time + 1
            born[step] = time
        return max(summed(((time, ends[time], self.sizes[step]) for time, step in enumerate(order)), len(order)))

"""How to restructure one block for a peak: another order, then recomputation, tile loops, or both."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import compress
from math import sqrt
from typing import NamedTuple

from bufferize.fit.chains import Chain
from bufferize.fit.graph import Graph
from bufferize.fit.nodes import bytes_of
from bufferize.fit.order import orders
from bufferize.fit.paths import Paths, Price
from bufferize.fit.recompute import Recomputation
from bufferize.fit.schedules import scheduled
from bufferize.options import Work
from bufferize.tuning import PEAK_PRECISION
from ir_bridge.ir.ops import Value


class Choice(NamedTuple):
    graph: Graph  # With its steps as they are scheduled.
    chains: tuple[Chain, ...]
    peak: int  # By the estimate.
    price: int = 0  # What it adds.


class Choices:
    """`share` is the most arithmetic that may be added. With `slabs`, as for `Seeds`, there are only slab loops."""

    def __init__(
        self,
        written: Graph,
        price: Price,
        share: float,
        is_allowed: Callable[[Choice], bool],
        slabs: Mapping[Value, int] | None = None,
    ) -> None:
        self.written, self.price, self.is_allowed, self.slabs = written, price, is_allowed, slabs
        self.most = written.arithmetic * (1 + share)
        self.paths, self.within = cache(self._paths), cache(self._within)
        self._missed = -1  # The highest target that was missed. Such a search is the slowest.
        self._doubt = 0.0

    def doubt(self, share: float) -> None:
        """From now on, tiles count for so much more than their estimate."""
        self._doubt, self._missed = share, -1
        self.within.cache_clear()
        vars(self).pop("lowest", None)

    def _paths(self, graph: Graph) -> Paths:
        return Paths(graph, self.price, lambda chain: self.is_allowed(Choice(graph, (chain,), 0)), self.slabs)

    @cached_property
    def order(self) -> Sequence[int]:
        return self._ordered[0]

    @cached_property
    def _ordered(self) -> tuple[Sequence[int], Graph]:
        others = [(order, scheduled(self.written, order)) for order in orders(self.written)]
        allowed = (entry for entry in others if self.is_allowed(Choice(entry[1], (), 0)))
        found = [(range(len(self.written.steps)), self.written), *allowed]
        return min(found, key=lambda entry: (entry[1].peak, sum(compress(entry[1].profile, entry[1].large))))

    @cached_property
    def _recomputation(self) -> Recomputation:
        return Recomputation(self._ordered[1])

    def _recomputed(self, budget: int) -> list[int] | None:
        spare = self.most - self.written.arithmetic
        return self._recomputation.schedule(budget, spare) if self.slabs is None else None

    def _graph(self, schedule: list[int] | None) -> Graph | None:
        graph = schedule and scheduled(self.written, [self.order[step] for step in schedule])
        return graph if graph and self.is_allowed(Choice(graph, (), 0)) else None

    @cached_property
    def _thinnest(self) -> Graph | None:
        """With as much recomputation as may be."""
        found: list[list[int]] = []

        def reached(budget: int) -> int | None:
            found.extend(filter(None, [schedule := self._recomputed(budget)]))
            return budget if schedule else None

        _descend(reached, self._ordered[1].peak)
        graph = self._graph(found[-1]) if found else None
        return graph if graph and graph.peak < self._ordered[1].peak else None

    def _tiled(self, graph: Graph | None, target: int) -> Iterator[Choice]:
        if graph is None:
            return
        own = self.price(Work(repeated=max(0, graph.arithmetic - self.written.arithmetic)))
        if graph.peak <= target:
            yield Choice(graph, (), graph.peak, own)
        elif found := self.paths(graph).cheapest(target, self.most - graph.arithmetic, self._doubt):
            path, peak = found
            yield Choice(graph, path.chains, peak, own + path.price)

    def _within(self, target: int) -> Choice | None:
        """The cheapest whose estimate is no higher."""
        for graph in (self.written, self._ordered[1]) if self.written.peak > target else (self.written,):
            if graph.peak <= target:
                return Choice(graph, (), graph.peak)
        found = [*self._tiled(self._graph(self._recomputed(target)), target)]
        found += self._tiled(self._ordered[1], target) if not found or found[0].price > self._least(target) else ()
        found += () if found else self._tiled(self._thinnest, target)
        self._missed = self._missed if found else max(self._missed, target)
        return min(found, key=lambda choice: choice.price, default=None)

    def _least(self, target: int) -> int:
        return self.paths(self._ordered[1]).least_prices(self._ordered[1].hosted, target)[-1]

    def cheapest(self, target: int) -> Choice:
        """The peak has a price of its own, so shorter tiles than the target calls for may pay."""
        best, rate = self.within(target) or self.lowest, self.price(Work(peak=1, allocated=1))
        while best.chains and self._least(half := best.peak // 2) < best.price + rate * half:
            other = self.within(half) if half > self._missed else None
            if other is None or other.price + rate * other.peak >= best.price + rate * best.peak:
                break
            best = other
        return best

    @cached_property
    def lowest(self) -> Choice:
        def reached(target: int) -> int | None:
            return choice.peak if (choice := self.within(target)) else None

        peak = _descend(reached, self.written.peak, bytes_of(spare.value) if (spare := self.written.spare) else 0)
        found = self.within(peak[0])
        assert found is not None
        return found


def _descend(reached: Callable[[int], int | None], start: int, besides: int = 0) -> tuple[int, int]:
    """By bisection, the target that gives about the lowest peak, and that peak. `reached` gives one for a target.

    Its precision is a share of the peak and of so many bytes `besides`.
    """
    best, missed = (start, start), 0
    while best[1] - missed > 1 + PEAK_PRECISION * (best[1] + besides):
        target = int(sqrt(best[1] * missed)) if missed else best[1] // 2
        if (peak := reached(target := max(missed + 1, target))) is None:
            missed = target
        else:
            best = target, peak
    return best

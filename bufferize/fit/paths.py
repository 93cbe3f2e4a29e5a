"""The cheapest tile loops that keep a block under a peak: a shortest path over its steps, with loops as shortcuts.

The search is A*, from the block's end. A loop grows, and shorter tiles are tried, only while that could be cheapest.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from heapq import heappop, heappush
from itertools import accumulate, count, islice
from math import inf
from typing import NamedTuple

from bufferize.fit.chains import Chain, Growth, Seed
from bufferize.fit.graph import Graph, Memory
from bufferize.fit.nodes import bytes_of
from bufferize.fit.rolling import rolling_chains
from bufferize.fit.seeds import Seeds
from bufferize.options import Work
from bufferize.tuning import CORRECTIONS, GREED, PEAK_PRECISION, SMALL_TENSOR
from ir_bridge.describe.outlines import Form
from ir_bridge.ir.ops import Value

Price = Callable[[Work], int]


class Path(NamedTuple):
    chains: tuple[Chain, ...] = ()
    price: int = 0
    repeated: int = 0
    slack: int = 0  # As in `Memory`, before the step that it has reached.


class _Cursor(NamedTuple):
    """A loop that is being grown in front of a path."""

    seeds: list[Seed]  # Its own, and those with shorter tiles if they are not being tried yet.
    rolling: list[Seed]  # Likewise.
    position: int  # Of its next chain.


def chain_peak(chain: Chain, memory: Memory, slack: int) -> int:
    """`slack` is that at its end. If the spare tensor has no room for it, the guests must leave."""
    outside = (memory.profile[step] - spared for step, spared in chain.outside)
    peak = chain.peak + int(memory.doubt * max(0, chain.peak - chain.whole))
    return max(peak + (slack > chain.lodged.left) * (slack + chain.lodged.taken), *outside, 0)


def _slack_before(chain: Chain, memory: Memory, slack: int) -> int:
    """A pad in the loop hosts nothing. And an input that a hosted output overwrites is hosted too."""
    return max(memory.slack[chain.start] - chain.border, slack * chain.overwrites, 0)


def _peak(chains: tuple[Chain, ...], memory: Memory) -> int:
    covered = {step for chain in chains for step in range(chain.start, chain.seed.end)}
    peaks, slacks = [live for step, live in enumerate(memory.profile) if step not in covered], dict[int, int]()
    for chain in reversed(chains):
        slack = slacks.get(chain.seed.end, memory.slack[chain.seed.end])
        peaks.append(chain_peak(chain, memory, slack))
        slacks[chain.start] = _slack_before(chain, memory, slack)
    return max(0, *peaks)


class Paths:
    """`slabs` is as for `Seeds`."""

    def __init__(
        self, graph: Graph, price: Price, is_allowed: Callable[[Chain], bool], slabs: Mapping[Value, int] | None
    ) -> None:
        self.graph, self.price, self.is_allowed, self.seeds = graph, price, is_allowed, Seeds(graph, slabs)
        self._grown: dict[Seed, tuple[list[tuple[Chain, int]], Iterator[Chain]]] = {}

    def cheapest(self, target: int, most_repeated: float, doubt: float) -> tuple[Path, int] | None:
        """With its peak. A pad or a concatenation can host its operands, unless it is in a loop.

        That couples distant chains. So the search runs as if all did, and then as if only the pads did. Each path is
        then estimated as it is, and if that is too high, the search aims lower. A path that fits only if the planner
        gives up the concatenations' windows is the last resort, since it may not find out which.
        """
        best: tuple[Path, int] | None = None
        last_resort, every = None, self._models[0][0]
        for hosts, model in self._models:
            aim, memory, below = target, model._replace(doubt=doubt), best[0].price if best else inf
            for _ in range(CORRECTIONS):
                if (path := self._within_cap(memory, aim, most_repeated, below)) is None:
                    break
                if (peak := self._estimate(path, every, doubt)) <= target:
                    best = path, peak
                    break
                if not last_resort and hosts is not every and (peak := self._estimate(path, hosts, doubt)) <= target:
                    last_resort = path, peak
                aim = int(_peak(path.chains, memory) * (1 - 3 * PEAK_PRECISION))
        return best or last_resort

    def least_prices(self, memory: Memory, target: int) -> list[int]:
        """Of the steps before each one. Those that are over the target must run in tiles."""
        rate = self.price(Work(tiled=1)) * (self.seeds.slabs is None)
        sizes = (sum(map(bytes_of, node.op.results)) for node in self.graph.steps)
        return [0, *accumulate(rate * n * (live > target) for n, live in zip(sizes, memory.profile, strict=True))]

    @cached_property
    def _models(self) -> list[tuple[set[int], Memory]]:
        """Each with the steps that host."""
        graph = self.graph
        pads = {step for step, node in enumerate(graph.steps) if node.outline.form is Form.PADS}
        apart = graph.memory(pads.__contains__)
        return [({*range(len(graph.steps))}, graph.hosted), *[(pads, apart)] * (apart != graph.hosted)]

    def _estimate(self, path: Path, hosts: set[int], doubt: float) -> int:
        inside = {step for chain in path.chains for step in range(chain.start, chain.seed.step + 1)}
        inside.difference_update(step for chain in path.chains for step, _ in chain.outside)
        return _peak(path.chains, self.graph.memory((hosts - inside).__contains__)._replace(doubt=doubt))

    def _within_cap(self, memory: Memory, target: int, most_repeated: float, below: float) -> Path | None:
        """If the cheapest path repeats too much arithmetic, that gets dearer; unless it only had to beat a price."""
        search = _Search(self, memory, target, most_repeated, 0)
        if (path := search.run(below)) or below < inf or not search.has_hit_cap:
            return path
        leanest = _Search(self, memory, target, most_repeated, 2**40).run()
        surcharge = 16 * self.price(Work(repeated=1)) + 1
        return leanest and (_Search(self, memory, target, most_repeated, surcharge).run() or leanest)

    def chain(self, seed: Seed, position: int) -> tuple[Chain, int] | None:
        """With its price."""
        if seed not in self._grown:
            graph, starts = self.graph, self.seeds.starts
            self._grown[seed] = (
                [],
                rolling_chains(graph, seed, starts) if seed.is_rolling else Growth(graph, seed).chains(starts),
            )
        known, further = self._grown[seed]
        for chain in islice(further, position == len(known)):
            if self.seeds.slabs is None:
                known.append((chain, self.price(replace(chain.work, repeated=max(0, chain.work.repeated)))))
            elif not (chain.work.copied or chain.work.repeated):  # A slab is free, but fewer ops in loops are plainer.
                known.append((chain._replace(work=Work()), seed.end - chain.start))
        return known[position] if position < len(known) else None


class _Search:
    def __init__(self, paths: Paths, memory: Memory, target: int, most_repeated: float, surcharge: int) -> None:
        self.paths, self.memory, self.target, self.most, self.surcharge = (
            paths,
            memory,
            target,
            most_repeated,
            surcharge,
        )
        self.ahead = paths.least_prices(memory, target)
        self.heap: list[tuple[float, int, int, Path, _Cursor | None]] = []
        self.tickets, self.reached, self.has_hit_cap = count(0, -1), dict[int, int](), False

    def _ends(self) -> set[int]:
        """Behind the steps that are over the target, a longer loop is of use only if it leaves less."""
        graph, found, least = self.paths.graph, set(), 0.0
        for end, start in self.paths.seeds.previous.items():
            least = inf if max(self.memory.profile[start:end]) > self.target else least
            if end < len(graph.steps) and (left := graph.crossing[end] + self.memory.slack[end]) < least:
                found.add(end)
                least = left if left > self.target * SMALL_TENSOR else 0
        return found

    def push(self, step: int, path: Path, cursor: _Cursor | None = None, price: float = 0) -> None:
        key = path.price + self.surcharge * path.repeated + price + GREED * self.ahead[step]
        heappush(self.heap, (key, next(self.tickets), step, path, cursor))

    def run(self, below: float = inf) -> Path | None:
        seeds, ends = self.paths.seeds, self._ends()
        self.push(len(self.paths.graph.steps), Path())
        while self.heap and self.heap[0][0] < below:
            key, _, step, path, cursor = heappop(self.heap)
            if cursor:
                self.grow(key, path, cursor)
            elif step == 0:
                return path
            elif path.slack < self.reached.get(step, inf):  # A dearer path serves only if it has less slack.
                self.reached[step] = path.slack
                for plain, rolling in seeds.families(step, self.target) if step in ends else ():
                    self.push(step, path, _Cursor(plain or rolling, rolling if plain else [], 0))
                if max(self.memory.profile[seeds.previous[step] : step]) <= self.target:
                    self.push(start := seeds.previous[step], path._replace(slack=self.memory.slack[start]))
        return None

    def grow(self, key: float, path: Path, cursor: _Cursor) -> None:
        (seed, *shorter), rolling, position = cursor

        def try_also(seeds: list[Seed], rolling: list[Seed]) -> None:
            if seeds:
                heappush(self.heap, (key, next(self.tickets), seed.end, path, _Cursor(seeds, rolling, 0)))

        if (found := self.paths.chain(seed, position)) is None:
            if position == 0 or seed.is_rolling:
                try_also(shorter, rolling)
            return
        chain, price = found
        repeated, peak = max(0, chain.work.repeated), chain_peak(chain, self.memory, path.slack)
        slack = path.slack * (not chain.lodged.taken)
        is_lost = chain.least + slack > self.target
        is_uneven = not all(w.divides(self.paths.graph.steps[seed.step].outline.extents[n]) for n, w in seed.loops)
        if repeated or (is_uneven and not seed.is_rolling):
            try_also(rolling, [])
            rolling = []
        is_too_long = is_lost or (chain.is_loop and peak > self.target >= chain.whole + slack)
        if is_too_long or chain.is_awkward or (is_uneven and not seed.is_rolling):
            try_also(shorter, rolling)
            shorter = []
        if is_lost:
            return
        if path.repeated + repeated > self.most:
            self.has_hit_cap |= repeated <= self.most
            return
        lasting = price - self.paths.price(Work(copied=chain.entering)) + self.surcharge * repeated
        self.push(chain.start, path, _Cursor([seed, *shorter], rolling, position + 1), lasting)
        if (
            chain.is_loop
            and peak <= self.target
            and chain.start in self.paths.seeds.starts
            and self.paths.is_allowed(chain)
        ):
            before = _slack_before(chain, self.memory, path.slack)
            self.push(chain.start, Path((chain, *path.chains), path.price + price, path.repeated + repeated, before))

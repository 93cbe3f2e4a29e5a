"""The cheapest way to restructure a block for each peak: a shortest path over its steps, with loops as shortcuts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, groupby, pairwise
from math import inf
from typing import NamedTuple

from bufferize.fit.chains import Chain, Growth, Seed
from bufferize.fit.checkpoints import checkpointed
from bufferize.fit.graph import Graph, Memory
from bufferize.fit.liberties import ACCUMULATE, CUT
from bufferize.fit.nodes import Form, Node
from bufferize.fit.order import reordered
from bufferize.fit.recompute import recomputing
from bufferize.fit.rolling import rolling_chains, rolling_seeds
from bufferize.fit.windows import Window, tiles
from bufferize.options import Work

COUNTS = (2, 3, 4, 6, 8, 12, 16, 32, 64, 256)  # Of the tiles of one loop.
PATCH_COUNTS = (2, 3, 4, 6, 8)  # Along each of two axes.
FEW = 3  # With fewer lengths of tile that repeat no arithmetic, a loop is cut in other ways too.
RUNG = 0.96  # Each rung's peak is at most this share of the one before.
LONGEST, LONG_CHAINS = 160, 3  # Steps. Only so many ends have longer chains, which keeps the search linear.
WORTH_RECOMPUTING = 0.8  # Loops are sought again only if recomputation alone leaves less than this share of the peak.
Price = Callable[[Work], int]


@dataclass(frozen=True)
class Rung:
    graph: Graph
    chains: tuple[Chain, ...]
    peak: int
    price: int  # What it adds, with its memory.


def ladder(nodes: Sequence[Node], price: Price, most_repeated: float) -> tuple[list[Rung], int]:
    """The block as written, then ever lower peaks at ever higher prices; and the bytes that stay whole in any case.

    `most_repeated` is a share of its arithmetic.
    """
    written = Graph(nodes)
    graph = min(written, Graph(reordered(written)), key=lambda one: (one.peak, sum(one.profile)))
    allowed = most_repeated * written.arithmetic
    graphs = [graph, *recomputing(graph, allowed)]
    graphs += (one for one in checkpointed(graph, allowed) if one.arithmetic <= written.arithmetic + allowed)
    if (lowest := min(graphs, key=lambda one: one.peak)) is graphs[-1] and lowest is not graph:
        graphs += recomputing(lowest, written.arithmetic + allowed - lowest.arithmetic)
    graphs.sort(key=lambda one: -one.peak)
    rungs = [_rung(one, (), one.arithmetic - written.arithmetic, one.peak, price) for one in graphs]
    tiled = [graph, *(one for one in graphs[-1:] if one.peak < WORTH_RECOMPUTING * graph.peak)]
    searches = [_Paths(one, price, one.arithmetic - written.arithmetic, allowed) for one in tiled]
    rungs += (rung for paths in searches for rung in paths.rungs())
    kept: list[Rung] = []
    for rung in sorted(rungs, key=lambda rung: (rung.peak, rung.price)):
        if rung.peak < written.peak and (not kept or rung.price < kept[-1].price):
            kept.append(rung)
    return [_rung(written, (), 0, written.peak, price), *kept[::-1]], min(paths.whole for paths in searches)


def _rung(graph: Graph, chains: tuple[Chain, ...], recomputed: int, peak: int, price: Price) -> Rung:
    own = price(Work(repeated=recomputed, allocated=peak)) + price(Work(peak=1)) * peak
    return Rung(graph, chains, peak, own + sum(price(chain.work) for chain in chains))


def _chain_peak(chain: Chain, memory: Memory) -> int:
    return max(chain.peak + memory.slack[chain.seed.end], *(memory.profile[step] for step in chain.outside), 0)


class _Edge(NamedTuple):
    start: int
    peak: int
    price: int
    repeated: int
    chain: Chain | None  # None for steps that stay as they are.


@dataclass
class _Paths:
    graph: Graph
    price: Price
    recomputed: int
    allowed: float

    def rungs(self) -> Iterator[Rung]:
        """A pad or a concatenation hosts its operands, unless it is in a loop. That couples distant chains.

        So the search runs as if all did, only the pads, and none. Each path is then estimated as it is.
        """
        graph, seen = self.graph, set[tuple[Chain, ...]]()
        models = [graph.hosted, graph.memory(lambda n: graph.steps[n].form is Form.PADS), graph.memory(lambda _: False)]
        for memory in (memory for number, memory in enumerate(models) if memory not in models[:number]):
            edges = {end: list(self._edges(start, end, memory)) for start, end in pairwise(self._bounds)}
            target = graph.peak * RUNG
            while path := self._cheapest(edges, target, False) or self._cheapest(edges, target, True):
                if (chains := path[0]) not in seen:
                    seen.add(chains)
                    yield _rung(graph, chains, self.recomputed, self._peak(chains), self.price)
                target = min(path[1] * RUNG, path[1] - 1)

    def _peak(self, chains: tuple[Chain, ...]) -> int:
        inside = {step for chain in chains for step in range(chain.start, chain.seed.step + 1)}
        inside.difference_update(*(chain.outside for chain in chains))
        memory = self.graph.memory(lambda step: step not in inside)
        covered = {step for chain in chains for step in range(chain.start, chain.seed.end)}
        untiled = (live for step, live in enumerate(memory.profile) if step not in covered)
        return max(*untiled, *(_chain_peak(chain, memory) for chain in chains), 0)

    def _edges(self, start: int, end: int, memory: Memory) -> Iterator[_Edge]:
        yield _Edge(start, max(memory.profile[start:end]), 0, 0, None)
        for first, chains in self._chains[end].items():
            untiled, cheapest, least = max(memory.profile[first:end]), inf, inf
            edges = (_Edge(first, _chain_peak(c, memory), price, c.work.repeated, c) for price, c in chains)
            for edge in sorted(edges, key=lambda edge: edge[:4]):
                if edge.peak < untiled and (edge.price < cheapest or edge.repeated < least):
                    cheapest, least = min(cheapest, edge.price), min(least, edge.repeated)
                    yield edge

    def _cheapest(
        self, edges: dict[int, list[_Edge]], target: float, by_arithmetic: bool
    ) -> tuple[tuple[Chain, ...], int] | None:
        """The chains of the cheapest path whose peak is within the target, and that peak."""
        costs: dict[int, int] = {0: 0}
        taken: dict[int, _Edge] = {}
        for end, some in edges.items():
            for edge in some:
                if edge.peak <= target and edge.start in costs:
                    cost = costs[edge.start] + edge.price + (edge.repeated << 64) * by_arithmetic
                    if end not in costs or cost < costs[end]:
                        costs[end], taken[end] = cost, edge
        if (end := self._bounds[-1]) not in taken:
            return None
        path: list[_Edge] = []
        while end:
            path.insert(0, taken[end])
            end = path[0].start
        if self.recomputed + sum(edge.repeated for edge in path) > self.allowed:
            return None
        return tuple(edge.chain for edge in path if edge.chain), max(edge.peak for edge in path)

    @property
    def whole(self) -> int:
        """The lowest peak if tiles and borders took no memory."""
        floors = {0: 0}
        for start, end in pairwise(self._bounds):
            tiled = (max(floors[first], c.whole) for first, some in self._chains[end].items() for _, c in some)
            floors[end] = min(max(floors[start], *self.graph.crossing[start:end]), *tiled, self.graph.peak)
        return floors[self._bounds[-1]]

    def _continues(self, step: int) -> bool:
        """Whether it overwrites a tensor that dies there, so that nothing is gained by parting the two."""
        graph, node = self.graph, self.graph.steps[step]
        roots = (graph.root(node.op.operands[slot]) for slot in node.pointwise)
        return not node.reduced and any(root and graph.last_use(root) == step for root in roots)

    @cached_property
    def _bounds(self) -> list[int]:
        """The steps at which chains may start, and before which they may end."""
        steps, bounds = self.graph.steps, {0, len(self.graph.steps)}
        for step, node in enumerate(steps):
            if node.is_barrier or (node.form is Form.OPAQUE and self.graph.large[step]):
                bounds |= {step, step + 1}
            elif self.graph.large[step] and not self._continues(step):
                bounds.add(step)
        return sorted(bounds)

    @cached_property
    def _chains(self) -> dict[int, dict[int, list[tuple[int, Chain]]]]:
        """By their ends and their starts, with their prices."""
        graph, starts = self.graph, set(self._bounds)
        seeds = {end: list(self._seeds(start, end)) for start, end in pairwise(self._bounds)}
        far = [end for end in seeds if seeds[end] and end > LONGEST]
        reductions = [end for end in far if graph.steps[seeds[end][-1].step].reduced]
        far = [*far[-1:], *reductions[-1:], *sorted(far, key=lambda end: (graph.crossing[end], -end))][:LONG_CHAINS]
        found: dict[int, dict[int, list[tuple[int, Chain]]]] = {end: defaultdict(list) for end in seeds}
        for end, some in seeds.items():
            for chain in self._grown(some, starts, end in far):
                found[end][chain.start].append((self.price(chain.work), chain))
        return found

    def _grown(self, seeds: list[Seed], starts: set[int], is_far: bool) -> Iterator[Chain]:
        """Along a loop whose tiles mostly repeat arithmetic, rolling ones are grown too."""
        graph, most, rolled = self.graph, self.allowed - self.recomputed, set[tuple[int, ...]]()
        for (step, loops), group in groupby(seeds, lambda seed: (seed.step, [loop for loop, _ in seed.loops])):
            growths = [Growth(graph, seed) for seed in group]
            end, extents = growths[0].seed.end, tuple(graph.steps[step].extents[loop] for loop in loops)
            length = end if is_far else LONGEST + end - step
            for growth in growths:
                yield from growth.chains(starts, most, length)
            exact = sum(growth.repeated <= 0 for growth in growths)
            if exact < min(FEW, len(growths)) and extents not in rolled:
                rolled.add(extents)
                for seed in rolling_seeds([growth.seed for growth in growths], extents[-1]):
                    yield from rolling_chains(graph, seed, starts, most, length)

    def _seeds(self, start: int, end: int) -> Iterator[Seed]:
        """Along the axes of the last large result before `end`, and along the last reduction."""
        steps = [step for step in range(start, end) if self.graph.large[step] and self.graph.steps[step].liberties]
        for step in steps[-1:]:
            node = self.graph.steps[step]
            loops = [loop for loop in range(len(node.extents)) if (CUT, loop) in node.liberties]
            yield from (Seed(step, ((loop, w),), end) for loop in loops for w in self._tiles(node, loop))
            for pair in combinations(loops[-3:], 2) if self._slides and len(node.extents) > 3 else ():
                if node.extents[pair[0]] == node.extents[pair[1]] or pair[1] == pair[0] + 1 == loops[-1]:
                    yield from self._patches(step, pair, end)
        for step in [step for step in steps if self.graph.steps[step].reduced][-1:]:
            node = self.graph.steps[step]
            for loop in (loop for loop in node.reduced if (ACCUMULATE, loop) in node.liberties):
                whole = (window for window in self._tiles(node, loop) if window.divides(node.extents[loop]))
                yield from (Seed(step, ((loop, window),), end) for window in whole)

    @cached_property
    def _slides(self) -> bool:
        return any(link.reach > link.scale for n in self.graph.steps for links in n.links.values() for link in links)

    def _tiles(self, node: Node, loop: int) -> list[Window]:
        """Tiles that do not divide repeat arithmetic, so they serve only halos, and extents with few divisors."""
        extent = node.extents[loop]
        lengths = {-(-extent // count) for count in COUNTS}
        even = {next(n for n in range(length, 0, -1) if extent % n == 0) for length in lengths}
        even = {length for length in even if extent // length <= 2 * COUNTS[-1]}
        lengths = even | (lengths if self._slides or len(even) < min(FEW, len(lengths)) else set())
        windows = (tiles(0, extent, length) for length in sorted(lengths, reverse=True) if length < extent)
        return [window for window in windows if node.follows(loop, window)]

    def _patches(self, step: int, loops: tuple[int, int], end: int) -> Iterator[Seed]:
        node = self.graph.steps[step]
        extents = [node.extents[loop] for loop in loops]
        for count in (count for count in PATCH_COUNTS if 2 * count <= min(extents)):
            windows = [tiles(n, extent, -(-extent // count)) for n, extent in enumerate(extents)]
            if all(map(node.follows, loops, windows)):
                yield Seed(step, tuple(zip(loops, windows, strict=True)), end)

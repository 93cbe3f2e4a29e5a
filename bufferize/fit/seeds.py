"""Where tile loops may start and end in a block, and the lengths of tile that each is tried with."""

from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import combinations, pairwise
from typing import NamedTuple

from bufferize.fit.chains import Seed
from bufferize.fit.graph import Graph
from bufferize.fit.nodes import TILES, Node, bytes_of
from bufferize.fit.windows import Window, tiles
from bufferize.tuning import SEEDED, TILE_COUNTS
from ir_bridge.describe.outlines import Form
from ir_bridge.ir.ops import Value


class Family(NamedTuple):
    """The loops along the same axes, from the longest tiles to the shortest."""

    plain: list[Seed]
    rolling: list[Seed]  # They serve where the plain ones repeat arithmetic.


class Seeds:
    """With `slabs`, only the loops that end at one of those tensors, in tiles of about so many bytes of it."""

    def __init__(self, graph: Graph, slabs: Mapping[Value, int] | None = None) -> None:
        self.graph, self.slabs = graph, slabs
        steps, bounds = graph.steps, {0, len(graph.steps)}
        for step, node in enumerate(steps):
            if node.is_barrier or (self._is_large(step) and not node.means):
                bounds |= {step, step + 1}
            elif self._is_large(step) and not self._continues(step):
                bounds.add(step)
        self.previous = {end: start for start, end in pairwise(sorted(bounds))}  # For each step at which chains end.
        self.starts = frozenset(bounds)
        self._largest = max(graph.touched)
        self._families: dict[int, list[Family]] = {}

    def _is_large(self, step: int) -> bool:
        touched = (*self.graph.steps[step].op.results, *self.graph.reads[step])
        return self.graph.large[step] or any(value in (self.slabs or ()) for value in touched)

    def _continues(self, step: int) -> bool:
        """Whether it overwrites a tensor that dies there, so that nothing is gained by parting the two."""
        graph = self.graph
        dying = (root for root in graph.overwritable(step) if graph.last_use(root) == step and root in graph.defined)
        return not graph.steps[step].outline.reduced and any(dying)

    def families(self, end: int, target: int) -> list[Family]:
        """None at a tensor that is too small to matter for that peak."""
        sizes = self.graph.touched
        if self.slabs is None and max(sizes[self.previous[end] : end]) <= SEEDED * min(target, self._largest):
            return []
        if end not in self._families:
            steps = [n for n in range(self.previous[end], end) if self._is_large(n) and self.graph.steps[n].means]
            found = self._tile_loops(steps, end) if self.slabs is None else self._slab_loops(steps, end)
            self._families[end] = [family for family in found if family.plain or family.rolling]
        return self._families[end]

    def _tile_loops(self, steps: list[int], end: int) -> Iterator[Family]:
        """Along the axes of the last large result before `end`, and along the last reduction."""
        nodes = self.graph.steps
        for step in steps[-1:]:
            own = nodes[step].outline
            loops = [loop for loop in _loops(nodes[step]) if loop not in own.reduced]
            pairs = combinations(loops[-3:], 2) if self._slides and len(own.extents) > 3 else ()
            nests = [(a, b) for a, b in pairs if own.extents[a] == own.extents[b] or b == a + 1]
            for nest in (*((loop,) for loop in loops), *nests):
                before, extent, after = (0, *own.extents, 0)[nest[0] :][:3]
                is_twin = len(nest) == 1 and len(own.extents) > 3 and before == extent != after  # A square's columns.
                yield from [] if is_twin and self._slides else [self._family(step, nest, end)]
        for step in [step for step in steps if nodes[step].outline.reduced][-1:]:
            for loop in (loop for loop in _loops(nodes[step]) if loop in nodes[step].outline.reduced):
                plain, rolling = self._family(step, (loop,), end)
                yield Family([s for s in plain if s.loops[0][1].divides(nodes[step].outline.extents[loop])], rolling)

    @cached_property
    def _slides(self) -> bool:
        walks = (links for node in self.graph.steps for links in node.outline.walks.values())
        return any(link.reach > link.scale for links in walks for link in links)

    def _family(self, step: int, nest: tuple[int, ...], end: int) -> Family:
        node = self.graph.steps[step]
        extents = [node.outline.extents[loop] for loop in nest]

        def seeds(lengths: Iterator[tuple[int, ...]], is_rolling: bool) -> list[Seed]:
            windows = ([*map(tiles, range(len(nest)), extents, some)] for some in dict.fromkeys(lengths))
            loops = (tuple(zip(nest, some, strict=True)) for some in windows if all(map(node.follows, nest, some)))
            return [Seed(step, some, end, is_rolling) for some in loops]

        if len(nest) == 1:  # Tiles that do not divide their axis repeat arithmetic, unless halos do so anyway.
            uneven = {-(-extents[0] // count) for count in TILE_COUNTS}
            lengths = _dividing(extents[0]) | (uneven if self._slides or len(_dividing(extents[0])) < 3 else set())
            shorter = sorted({max(1, extents[0] // count) for count in TILE_COUNTS[2::2]}, reverse=True)
            return Family(seeds(zip(sorted(lengths, reverse=True)), False), seeds(zip(shorter), True))
        counts = [count for count in TILE_COUNTS if 2 * count <= min(extents) and count * count <= TILE_COUNTS[-1]]
        patches = [(-(-extents[0] // count), -(-extents[1] // count)) for count in counts]
        thinner = ((a, n) for a, b in patches for n in (max(1, b // 2), 1) if extents[1] // n <= TILE_COUNTS[-1] ** 0.5)
        parts = sorted(_dividing(extents[1]), reverse=True) if extents[0] * extents[1] <= TILE_COUNTS[-1] ** 0.5 else []
        rows = [(1, length) for length in parts if not patches or length < patches[-1][0] * patches[-1][1]]
        return Family(seeds(iter((*patches, *rows)), False), seeds(thinner, True))

    def _slab_loops(self, steps: list[int], end: int) -> Iterator[Family]:
        """Along the outermost axis, so that a slab's elements lie together; failing that, along the next."""
        graph, sizes = self.graph, self.slabs or {}
        counts = [bytes_of(root) // sizes[root] for step in steps for root in graph.reads[step] if root in sizes]
        for step in steps[-1:] if counts else ():
            own = graph.steps[step].outline
            leading = [loop for _, loop in sorted(own.written[0].items()) if own.extents[loop] > 1][:1]
            for loop in (loop for loop in leading if loop in _loops(graph.steps[step]) and own.form is Form.COMPUTES):
                if window := _slab(own.extents[loop], max(2, *counts)):
                    yield Family([Seed(step, ((loop, window),), end, is_slab=True)], [])


def _loops(node: Node) -> list[int]:
    return [loop for loop in range(len(node.outline.extents)) if (TILES, loop) in node.means]


def _next_divisor(extent: int, count: int, most: int) -> int | None:
    return next((n for n in range(count, min(most, extent, TILE_COUNTS[-1]) + 1) if extent % n == 0), None)


@lru_cache(maxsize=256)
def _dividing(extent: int) -> frozenset[int]:
    """Lengths that divide it, into about each of the counts."""
    counts = (_next_divisor(extent, count, 2 * count) for count in TILE_COUNTS)
    return frozenset(extent // count for count in counts if count)


def _slab(extent: int, count: int) -> Window | None:
    """Where only far thinner slabs divide the axis, the loop would be too slow."""
    even = _next_divisor(extent, min(count, extent), 16 * (count + 1))
    return tiles(0, extent, extent // even) if even else None

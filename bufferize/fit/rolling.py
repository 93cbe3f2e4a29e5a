"""Grow a tile loop that computes each element once along its innermost axis, and keeps halos in rolling buffers.

Each op runs ahead of its users by their halos. A *head* before the loop gains that lead, and a *tail* after it
finishes. Only these two reach the ends of the axis, so no tile of the loop has a border there, or moves inwards.
"""

from collections.abc import Container, Iterator
from dataclasses import replace
from typing import NamedTuple

from bufferize.fit.chains import Chain, Growth, Seed
from bufferize.fit.graph import Graph
from bufferize.fit.nodes import HALO, Node, bytes_of
from bufferize.fit.passes import Pass, result_windows
from bufferize.fit.windows import Window, Windows, fixed, tiles
from bufferize.options import Work
from ir_bridge.describe.outlines import Form, shape_of
from ir_bridge.ir.ops import Value


class Halo(NamedTuple):
    """The loop reads `windows` of a tensor. Their first `length` elements along the axis are from the run before."""

    axis: int
    windows: Windows
    length: int
    rules: tuple[str, ...]

    def at(self, run: int) -> Windows:
        """Where it lies when that run of the innermost loop starts."""
        window = self.windows[self.axis]
        start = window.first + run * window.step
        return {**self.windows, self.axis: fixed(window.digit.loop, start, start + self.length)}

    def handed_on(self) -> Windows:
        window = self.windows[self.axis]
        return {**self.windows, self.axis: window.scaled(1, window.step, 1)._replace(length=self.length)}


class _Parts(NamedTuple):
    """The windows of a step's loops. It need not run in the head or the tail."""

    head: Windows
    body: Windows
    tail: Windows
    halo: Halo | None


class RollingGrowth(Growth):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.digit = self.seed.loops[-1][1].digit
        self.head, self.tail = (Pass(self.graph, self.iterations // self.digit.base) for _ in range(2))
        self.passes += [self.head, self.tail]
        self.halos: dict[Value, Halo] = {}
        self.needs_longer_tail = False
        self._kept_bytes = 0  # Of the halos.

    def grow(self) -> bool:
        return super().grow() and not self.needs_longer_tail

    def _matching(self, node: Node) -> Windows:
        return {}

    def _can_run(self, node: Node, loops: Windows) -> bool:
        self._parts = self._split(node, loops)
        return self._parts is not None

    def _split(self, node: Node, loops: Windows) -> _Parts | None:
        along = [loop for loop, window in loops.items() if window.digit.loop == self.digit.loop]
        if len(node.op.results) > 1 or len(along) != 1 or loops[loop := along[0]].digit != self.digit:
            return None
        window, extent, result = loops[loop], node.outline.extents[loop], node.op.result
        kept = max(0, window.length - window.step)
        fresh = window.scaled(1, kept, 1)._replace(length=window.length - kept) if kept else window
        end = fresh.high + fresh.length
        if (kept and (HALO, loop) not in node.means) or not node.follows(loop, fresh):
            return None
        if node.outline.form is Form.PADS and any(borders := node.borders({loop: fresh})[loop]):
            self.needs_longer_tail = not borders[0]
            return None
        axis = next((axis for axis, one in node.outline.written[0].items() if one == loop), -1)
        head, tail = [(window.first, fresh.first)] * bool(kept), list[tuple[int, int]]()
        for one, spans in ((self.head, head), (self.tail, tail)):
            if result in one.needs:
                if (read := one.needs[result].get(axis)) is None:
                    return None
                spans.append((end if kept and one is self.tail else read.first, read.first + read.length))
        if self._is_output(result):
            others = {other: one for other, one in loops.items() if other != loop}
            if fresh.length < fresh.step or not self._can_deliver(node, others, self.seed.loops[:-1]):
                return None
            head, tail = [*head, (0, fresh.first)], [*tail, (end, extent)]
        ends = [self._spanning(spans) for spans in (head, tail)]
        if not all(node.follows(loop, one) and one.length < extent for one in ends if one):
            return None
        before, after = ({**loops, loop: one} if one else {} for one in ends)
        halo = Halo(axis, result_windows(node, loops), kept, node.means[HALO, loop]) if kept else None
        return _Parts(before, {**loops, loop: fresh}, after, halo)

    def _spanning(self, spans: list[tuple[int, int]]) -> Window | None:
        spans = [(start, end) for start, end in spans if start < end]
        return fixed(self.digit.loop, min(spans)[0], max(end for _, end in spans)) if spans else None

    def _inside(self, step: int, node: Node, loops: Windows, halo: int = 0) -> None:
        parts = self._parts
        assert parts is not None
        if parts.halo:
            self.halos[node.op.result], halo = parts.halo, bytes_of(node.op.result, parts.halo.at(0))
            self._kept_bytes += halo
        super()._inside(step, node, parts.body, halo)
        if parts.head:
            self.head.run(step, parts.head)
        if parts.tail:
            self.tail.run(step, parts.tail, halo)

    def _may_overwrite(self, output: Value, read: Windows) -> bool:
        """Along the innermost loop, it is enough that nothing is read behind what has been written."""
        written = self.outputs[output]
        for axis, own in written.items():
            other = read.get(axis)
            if own.digit != self.digit:
                if other != own or not own.divides(shape_of(output)[axis]):
                    return False
            elif other is None or other[:2] != own[:2] or other.first < own.first:
                return False
        return read.keys() == written.keys()

    def _tile_bytes(self) -> int:
        return super()._tile_bytes() + self._kept_bytes

    def _work(self) -> Work:
        """A halo is copied out of one tile, and in beside the next."""
        work, copies = super()._work(), 2 * (self.iterations + self.head.runs)
        return replace(
            work, copied=work.copied + copies * self._kept_bytes, extra_ops=work.extra_ops + copies * len(self.halos)
        )


def grown(graph: Graph, seed: Seed, start: int) -> Growth | None:
    """The chain from that step on, if the rules offer it."""
    growth = (RollingGrowth if seed.is_rolling else Growth)(graph, seed)
    while growth.start > start:
        if not growth.grow():
            return None
    return growth if growth.loops else None


def rolling_chains(graph: Graph, seed: Seed, starts: Container[int]) -> Iterator[Chain]:
    """Like `Growth.chains`, each with about the shortest tail that it can have."""
    *outer, (loop, window) = seed.loops
    runs, spared, reached = graph.steps[seed.step].outline.extents[loop] // window.length, 0, seed.end
    while runs - spared > 1:
        inner = tiles(window.digit.loop, (runs - spared) * window.length, window.length)
        growth = RollingGrowth(graph, seed._replace(loops=(*outer, (loop, inner))))
        yield from (chain for chain in growth.chains(starts) if chain.start < reached)
        if not growth.needs_longer_tail:
            return
        spared, reached = max(spared + 1, spared * 3 // 2), min(reached, growth.start + 1)

"""Grow a tile loop backwards from its last op, and estimate the loop that starts at each op on the way."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from math import prod
from typing import NamedTuple

from bufferize.fit.graph import Graph
from bufferize.fit.liberties import ACCUMULATE, CUT
from bufferize.fit.nodes import Form, Node, shape_of
from bufferize.fit.passes import Pass, cut_loops, pulled, result_windows
from bufferize.fit.windows import Window, Windows, merged, tiles
from bufferize.options import Work
from ir_bridge.ir.ops import Value

MOST_OUTSIDE = 24  # Large steps. A chain with more of them outside its loop is not worth growing.


class Role(Enum):
    BEFORE = auto()  # The loop needs all of its result.
    INSIDE = auto()
    AFTER = auto()  # The loop needs nothing of it.


class Seed(NamedTuple):
    """The last step inside the loop, the windows of its loops, and the step before which the chain ends."""

    step: int
    loops: tuple[tuple[int, Window], ...]
    end: int
    is_rolling: bool = False


class Chain(NamedTuple):
    start: int
    seed: Seed
    peak: int  # Of the loop and the small steps around it.
    whole: int  # The bytes of that which are not tiles.
    outside: tuple[int, ...]  # Its large steps that run before or after the loop.
    work: Work  # What it adds to the program.


@dataclass
class Growth:
    """It holds the chain from `start` on."""

    graph: Graph
    seed: Seed

    def __post_init__(self) -> None:
        self.start, self.counts = self.seed.end, [window.digit.base for _, window in self.seed.loops]
        self.iterations = prod(self.counts)
        self.roles: dict[int, Role] = {}
        self.passes = [body := Pass(self.graph, self.iterations)]
        self.body, self.loops = body, body.loops
        self.needs = body.needs  # With what the steps before the loop read.
        self.outputs: dict[Value, Windows] = {}  # The results that are needed whole, and their tiles.
        self._later: set[Value] = set()  # What the steps after the loop read.
        self._held: dict[Value, int] = {}  # The bytes that the loop keeps whole, though they die with the chain.
        self._written = 0  # The arithmetic of the steps inside, as they are written.
        self._outside: tuple[int, ...] = ()
        self._before = self._after = 0  # The largest result of any step there.
        self._unborn = 0  # The bytes that outlive the chain, but are made only after the loop.
        self._open = 0  # The steps that are not taken in yet, and of whose results the loop reads only tiles.

    def chains(self, starts: Collection[int], most_repeated: float, length: int) -> Iterator[Chain]:
        while self.start > max(0, self.seed.end - length) and self.grow() and self.repeated <= most_repeated:
            if self.start in starts and len(self.loops) > 1 and self.roles[self.start] is not Role.AFTER:
                yield self._estimate()
            if (self.loops and not self._open) or len(self._outside) > MOST_OUTSIDE:
                return

    def grow(self) -> bool:
        """Take in one more step, if that can be done."""
        step, graph = self.start - 1, self.graph
        node = graph.steps[step]
        if node.is_barrier:
            return False
        wanted = [(number, self.needs[result]) for number, result in enumerate(node.op.results) if result in self.needs]
        self._open -= sum(bool(windows) for _, windows in wanted)
        if wanted:
            loops = self._serving(node, wanted)
        else:
            loops = dict(self.seed.loops) if step == self.seed.step else self._matching(node)
        if loops and not self._can_run(node, loops):
            if step == self.seed.step:
                return False
            loops = {}
        self.start, self.roles[step] = step, Role.INSIDE if loops else Role.BEFORE if wanted else Role.AFTER
        self._outside += (step,) * (not loops and graph.large[step] and node.op.name != "arith.constant")
        if loops:
            self._inside(step, node, loops)
        elif wanted:
            self._hoisted(step, node)
        else:
            self._deferred(step, node)
        return True

    def _serving(self, node: Node, wanted: list[tuple[int, Windows]]) -> Windows:
        if node.form is Form.OPAQUE:
            return {}
        loops = cut_loops(node, wanted[0][1], wanted[0][0])
        for number, windows in wanted[1:]:
            loops = merged(loops, cut_loops(node, windows, number), node.extents)
        if len({window.digit.loop for window in loops.values()}) < len(self.counts):
            return {}
        return loops

    def _matching(self, node: Node) -> Windows:
        """For an op whose results the loop does not read: tiles that read what the loop has at hand anyway."""
        if len(self.counts) > 1 or not self.loops:
            return {}
        for _, loop in (liberty for liberty in node.liberties if liberty[0] in (CUT, ACCUMULATE)):
            assert isinstance(loop, int)
            if not 0 <= loop < len(node.extents):
                continue
            window = tiles(0, node.extents[loop], -(-node.extents[loop] // self.iterations))
            if window.digit.base == self.iterations and node.follows(loop, window):
                known = [
                    (root, some) for root, some in pulled(self.graph, node, {loop: window}) if self.needs.get(root)
                ]
                if known and all(merged(self.needs[root], some, shape_of(root)) for root, some in known):
                    return {loop: window}
        return {}

    def _is_output(self, value: Value) -> bool:
        return value in self._later or self.graph.last_use(value) >= self.seed.end

    def _can_run(self, node: Node, loops: Windows) -> bool:
        return not any(map(self._is_output, node.op.results)) or self._can_deliver(node, loops, self.seed.loops)

    def _can_deliver(self, node: Node, loops: Windows, nest: Sequence[tuple[int, Window]]) -> bool:
        """Whether its tiles add up to its results."""
        fits = Window.divides if any(loop in node.reduced for loop in loops) else Window.covers
        is_plain = sorted(window.digit for window in loops.values()) == [window.digit for _, window in nest]
        return is_plain and all(fits(window, node.extents[loop]) for loop, window in loops.items())

    def _hold(self, step: int) -> None:
        for root in self.graph.reads[step]:
            if self.graph.last_use(root) < self.seed.end:
                self._held[root] = self.graph.sizes[root]

    def _inside(self, step: int, node: Node, loops: Windows, halo: int = 0) -> None:
        for number, result in enumerate(node.op.results):
            if self._is_output(result):
                self.outputs[result] = result_windows(node, loops, number)
            else:
                self._held.pop(result, None)
        self._open += self.body.run(step, loops, halo)
        self._hold(step)
        self._written += node.arithmetic

    def _hoisted(self, step: int, node: Node) -> None:
        self._open += self.body.need(step, {})
        self._before = max(self._before, *(self.graph.sizes[result] for result in node.op.results))

    def _deferred(self, step: int, node: Node) -> None:
        self._later.update(self.graph.reads[step])
        self._hold(step)
        for result in node.op.results:
            size = self.graph.sizes[result]
            self._after = max(self._after, size * (not node.pointwise))
            self._unborn += size * (self.graph.last_use(result) >= self.seed.end)
            self._held.pop(result, None)

    def containers(self) -> dict[Value, Value]:
        """The outputs whose tiles can take the place of the tiles of a tensor that dies with the loop."""
        found: dict[Value, Value] = {}
        given = [v for v in self._held if self._is_given(v) and self._is_own(v)] if self.outputs else []
        for output, windows in self.outputs.items():
            if windows and self._may_overwrite(output, windows):
                home = self.graph.homes.get(output)
                for value in filter(self._is_given, [home]) if home else given:
                    is_alike = value.type == output.type and self._may_overwrite(output, self.needs.get(value, windows))
                    if is_alike and value not in found.values():
                        found[output] = value
                        break
        return found

    def _is_given(self, value: Value) -> bool:
        """Whether it exists before the loop, and nothing needs it afterwards."""
        return (
            self.roles.get(self.graph.defined.get(value, -1), Role.BEFORE) is Role.BEFORE and value not in self._later
        )

    def _may_overwrite(self, output: Value, read: Windows) -> bool:
        """Whether a tensor of which the loop reads these windows can hold the output."""
        return read == self.outputs[output] and all(w.divides(shape_of(output)[axis]) for axis, w in read.items())

    def _is_own(self, value: Value) -> bool:
        """A loop's init may be overwritten, so it must not stand for an argument."""
        return value not in self.graph.homes and bool(self.graph.steps[self.graph.defined[value]].inits)

    def _estimate(self) -> Chain:
        graph, held = self.graph, sum(self._held.values())
        after = graph.crossing[self.seed.end]
        whole = after - self._unborn + held - sum(self._held.get(value, 0) for value in self.containers().values())
        before = graph.crossing[self.start] + self._before
        peak = max(whole + self._tile_bytes(), before, whole + self._after)
        return Chain(self.start, self.seed, peak, whole, self._outside, self._work())

    @property
    def repeated(self) -> int:
        return sum(one.arithmetic for one in self.passes) - self._written

    def _tile_bytes(self) -> int:
        return max([one.peak for one in self.passes])

    def _work(self) -> Work:
        return Work(
            copied=sum(one.copied.total() for one in self.passes),
            extra_ops=sum(len(one.loops) * one.runs for one in self.passes) - len(self.loops),
            repeated=self.repeated,
            tiled=sum(one.tiled for one in self.passes),
        )

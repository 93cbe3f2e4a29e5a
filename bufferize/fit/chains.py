"""Grow a tile loop backwards from its last op, and estimate the loop that starts at each op on the way."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from math import prod
from typing import NamedTuple

from bufferize.fit.graph import Graph, Lodged
from bufferize.fit.nodes import PIECE, Node, bytes_of
from bufferize.fit.passes import Pass, cut_loops, pulled, result_windows
from bufferize.fit.windows import Window, Windows, corners, merged, stretch, tiles
from bufferize.options import Work
from ir_bridge.describe.outlines import Form, shape_of
from ir_bridge.ir.ops import Value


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
    is_slab: bool = False


class Chain(NamedTuple):
    start: int
    seed: Seed
    peak: int  # Of the loop and the small steps around it.
    whole: int  # The bytes of that which are not tiles.
    least: int  # No longer chain has a lower peak.
    outside: tuple[tuple[int, int], ...]  # Its large steps before or after the loop, and the bytes that each is spared.
    work: Work  # What it adds to the program.
    is_loop: bool  # Whether a loop that starts there can save anything.
    is_awkward: bool  # Some op cannot follow these very windows.
    lodged: Lodged  # What `peak` leaves out.
    overwrites: bool  # An output takes the place of an input.
    border: int  # The bytes that its first step adds to a tensor, if that is a pad inside the loop.
    entering: int  # The copied bytes of `work` that a longer chain could compute in their place.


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
        self._outside: dict[int, int] = {}
        self._before = self._after = 0  # The largest result of any step there.
        self._unborn = 0  # The bytes that outlive the chain, but are made only after the loop.
        self._open = 0  # The steps that are not taken in yet, and of whose results the loop reads only tiles.
        self._is_awkward = False

    def chains(self, starts: Container[int]) -> Iterator[Chain]:
        """Ever longer ones."""
        while self.start and self.grow():
            is_last = self.loops and not self._open
            if self.loops and (self.start in starts or is_last):
                yield self.estimate()
            if is_last:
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
            self._is_awkward |= not all(window.divides(node.outline.extents[n]) for n, window in loops.items())
            loops = {}
        self.start, self.roles[step] = step, Role.INSIDE if loops else Role.BEFORE if wanted else Role.AFTER
        if not loops and graph.large[step]:
            self._outside[step] = 0
        if loops:
            self._inside(step, node, loops)
        elif wanted:
            self._hoisted(step, node)
        else:
            self._deferred(step, node)
        return True

    def _serving(self, node: Node, wanted: list[tuple[int, Windows]]) -> Windows:
        if not node.means:
            return {}
        loops = cut_loops(node, wanted[0][1], wanted[0][0])
        for number, windows in wanted[1:]:
            loops = merged(loops, cut_loops(node, windows, number), node.outline.extents)
        if len({window.digit.loop for window in loops.values()}) < len(self.counts):
            self._is_awkward |= node.outline.form is Form.PADS
            return {}
        return loops

    def _matching(self, node: Node) -> Windows:
        """For an op whose results the loop does not read: tiles that read what the loop has at hand anyway."""
        if len(self.counts) > 1 or not self.loops:
            return {}
        for loop in (loop for loop in range(len(node.outline.extents)) if (PIECE, loop) in node.means):
            window = tiles(0, node.outline.extents[loop], -(-node.outline.extents[loop] // self.iterations))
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
        fits = Window.divides if any(loop in node.outline.reduced for loop in loops) else Window.covers
        is_plain = sorted(window.digit for window in loops.values()) == [window.digit for _, window in nest]
        return is_plain and all(fits(window, node.outline.extents[loop]) for loop, window in loops.items())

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
                last, size = self.graph.last_use(result), self.graph.sizes[result]
                for other in reversed(self._outside):
                    if other > last:
                        break
                    self._outside[other] += size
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
            self._after = max(self._after, size * (not node.outline.pointwise))
            self._unborn += size * (self.graph.last_use(result) >= self.seed.end)
            self._held.pop(result, None)

    def views(self) -> Iterator[tuple[Node, Windows]]:
        """The floating ops that the loop cuts, with the windows of their loops."""
        pending = [(self.graph.steps[step], loops) for step, loops in self.loops.items()]
        for node, loops in pending:
            for slot in node.reads:
                view = self.graph.floating.get(node.op.operands[slot])
                if view and (own := cut_loops(view, node.pull(slot, loops))):
                    pending.append((view, own))
                    yield view, own

    def containers(self) -> dict[Value, Value]:
        """The outputs whose tiles can take the place of those of a tensor that dies with the loop, and that tensor.

        If the two differ in type, the output lies at the start of the other's elements.
        """
        graph, found, taken = self.graph, dict[Value, Value](), set[Value]()
        outputs = [output for output, windows in self.outputs.items() if windows]
        hosts: dict[Value | int, list[Value]] = defaultdict(list)  # By their home, or else their size.
        for value in (v for v in self._held if outputs and self._is_given(v) and (v in graph.homes or self._is_own(v))):
            hosts[graph.homes.get(value) or graph.sizes[value]].append(value)
        for output in outputs:
            home = graph.homes.get(output) or graph.heirs.get(output)
            if self.seed.is_slab and graph.is_hosted(output):  # The input would have to lie in that window too.
                continue
            roots = [max([home, *hosts[home]], key=graph.last_use)] if home else hosts[graph.sizes[output]]
            if self._may_take_spare(output) and graph.spare:
                roots = [*roots, graph.spare.value]
            for root in (
                r for r in roots if r not in taken and self._is_given(r) and graph.last_use(r) < self.seed.end
            ):
                if container := self._container(output, root):
                    found[output] = container
                    taken.add(root)
                    break
        return found

    def _may_take_spare(self, output: Value) -> bool:
        """Whether the spare tensor dies with the loop, and is large enough."""
        spare = self.graph.spare
        if spare is None or self.seed.is_slab or not self.graph.sizes[output]:
            return False
        is_dying = self.start <= spare.death == self.graph.last_use(spare.value) and spare.value in self.needs
        is_alike = spare.value.tensor.element == output.tensor.element
        return is_dying and is_alike and bytes_of(output) <= bytes_of(spare.value)

    def _container(self, output: Value, root: Value) -> Value | None:
        """That tensor or a reshape of it, if the loop can overwrite it with the output."""
        graph = self.graph
        if root.type == output.type:
            return root if self._may_overwrite(output, self.needs.get(root, self.outputs[output])) else None
        readers = [step for step in graph.uses.get(root, ()) if step in self.loops]
        operands = (v for step in readers[:1] for v in graph.steps[step].op.operands if v.type == output.type)
        for view in (v for v in operands if (node := graph.floating.get(v)) and node.op.operands[:1] == [root]):
            reads = [read for n in readers for read in pulled(graph, graph.steps[n], self.loops[n], view)]
            is_all = graph.floating[view].outline.form in (Form.EXPANDS, Form.COLLAPSES) and root not in dict(reads)
            if is_all and len(self.passes) == 1 and all(self._may_overwrite(output, w) for v, w in reads if v is view):
                return view
        is_host = graph.heirs.get(output) is root or (graph.spare and graph.spare.value is root)
        return root if is_host and self._stays_behind(output, root) else None

    def _stays_behind(self, output: Value, root: Value) -> bool:
        """Whether each run writes only elements before those that the later runs read."""
        written = stretch(self.outputs[output], shape_of(output))
        read = stretch(self.needs.get(root, {}), shape_of(root))
        if not (written and read and written.digit == read.digit):
            return False
        ends = {
            run: written.start(run - 1) + written.length if run else written.first for run in corners(written, read)
        }
        tails = [stretch(one.needs[root], shape_of(root)) for one in self.passes[2:] if root in one.needs]
        is_clear = all(tail and tail.first >= written.high + written.length for tail in tails)
        return is_clear and all(end <= read.start(run) for run, end in ends.items())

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
        graph = self.graph
        return bool(graph.sizes[value]) and graph.steps[graph.defined[value]].outline.form is Form.COMPUTES

    def estimate(self) -> Chain:
        graph, containers, tile_bytes = self.graph, self.containers(), self._tile_bytes()
        shared = sum(graph.sizes[output] for output in containers)
        early = sum(graph.early_bytes(value, self.start) for value in self.outputs if value not in containers)
        after = graph.crossing[self.seed.end] - self._unborn
        whole = after + sum(self._held.values()) - shared + early
        guests = (self._held.keys() | self.outputs.keys()) - containers.keys()
        lodged = graph.lodged(self.start, guests, tile_bytes)
        peak = max(whole + tile_bytes, graph.crossing[self.start] + self._before, whole + self._after)
        peak -= lodged.taken
        whole -= (without_tiles := graph.lodged(self.start, guests).taken)
        least = after - graph.lodged(self.seed.end, self.outputs).taken + tile_bytes * (lodged.taken == without_tiles)
        is_loop = self.roles[self.start] is not Role.AFTER and (len(self.loops) > 1 or bool(containers))
        outside, is_awkward = tuple(self._outside.items()), self._is_awkward or self.body.is_awkward
        return Chain(
            self.start,
            self.seed,
            peak,
            whole,
            least,
            outside,
            self._work(),
            is_loop,
            is_awkward,
            lodged,
            any(v.type == w.type for v, w in containers.items()),
            self._border(),
            sum(size for one in self.passes for value, size in one.copied.items() if value in graph.defined),
        )

    def _border(self) -> int:
        first = self.graph.steps[self.start]
        is_pad = first.outline.form is Form.PADS and self.start in self.loops
        return bytes_of(first.op.result) - bytes_of(first.op.operands[0]) if is_pad else 0

    @property
    def repeated(self) -> int:
        return sum(one.arithmetic for one in self.passes) - self._written

    def _tile_bytes(self) -> int:
        return max([one.peak for one in self.passes])

    def _work(self) -> Work:
        return Work(
            copied=sum(one.copied.total() for one in self.passes),
            extra_ops=sum(len(one.loops) * one.runs for one in self.passes) - len(self.loops),
            strided=sum(one.strided for one in self.passes),
            repeated=self.repeated,
            tiled=sum(one.tiled for one in self.passes),
        )

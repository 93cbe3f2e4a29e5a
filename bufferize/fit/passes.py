"""One run of a chain's ops on windows, such as its loop's body: what it reads, and an estimate of what it takes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import prod

from bufferize.fit.graph import Graph
from bufferize.fit.ledger import Ledger
from bufferize.fit.nodes import PIECE, Node, bytes_of
from bufferize.fit.windows import Window, Windows, merged
from bufferize.tuning import LANES
from ir_bridge.describe.outlines import Form, is_tensor, shape_of
from ir_bridge.ir.ops import Value


def cut_loops(node: Node, windows: Windows, result: int = 0) -> Windows:
    """The windows of its loops with which it computes these windows of a result, or more."""
    written, loops = node.outline.written[result], dict[int, Window]()
    for axis, window in windows.items():
        if (loop := written.get(axis)) is not None and (PIECE, loop) in node.means and node.follows(loop, window):
            loops[loop] = window
    return loops


def result_windows(node: Node, loops: Windows, result: int = 0) -> Windows:
    return {axis: loops[loop] for axis, loop in node.outline.written[result].items() if loop in loops}


def pulled(graph: Graph, node: Node, loops: Windows, until: Value | None = None) -> Iterator[tuple[Value, Windows]]:
    """What it reads of the tensors that do not float, and of that one."""
    for slot in node.reads:
        value, windows = node.op.operands[slot], node.pull(slot, loops) if loops else {}
        while (view := None if value is until else graph.floating.get(value)) and view.reads:
            (slot,) = view.reads
            value, windows = view.op.operands[slot], view.pull(slot, cut_loops(view, windows)) if windows else {}
        if not view:
            yield value, windows
    for value in node.outline.captured:
        if root := graph.root(value):
            yield root, {}


class Pass:
    """It is told the steps from the last one backwards."""

    def __init__(self, graph: Graph, runs: int) -> None:
        self.graph, self.runs = graph, runs
        self.loops: dict[int, Windows] = {}  # Of each step that it runs.
        self.needs: dict[Value, Windows] = {}  # What it reads of each tensor.
        self.copied = Counter[Value]()  # If that tensor is not computed in the chain.
        self.peak = self.arithmetic = self.tiled = 0
        self.strided = 0  # The reads that it adds where it cuts a last axis thinly.
        self.is_awkward = False  # It needs all of a tensor behind a reshape, whose axes its windows do not match.
        self._ledger, self._live = Ledger(), defaultdict[int, int](int)

    def need(self, step: int, loops: Windows) -> int:
        """By how many the steps' results grow of which it reads only tiles."""
        graph, opened = self.graph, 0
        whole = [(value, dict[int, Window]()) for value in graph.sources[step] if not (loops and is_tensor(value))]
        for root, windows in (*pulled(graph, graph.steps[step], loops), *whole):
            known = self.needs.get(root)
            self.is_awkward |= bool(loops) and not windows and root in graph.collapsed
            both = merged(known, windows, shape_of(root)) if known else known if known is not None else windows
            self.needs[root] = both
            opened += (bool(both) - bool(known)) * (root in graph.defined)
        return opened

    def run(self, step: int, loops: Windows, halo: int = 0) -> int:
        """Like `need`. The step's tile shares its buffer with a halo of so many bytes."""
        graph, node, sizes = self.graph, self.graph.steps[step], []
        self.loops[step] = loops
        for number, result in enumerate(node.op.results):
            windows = result_windows(node, loops, number)
            self.copied.pop(result, None)
            tile = bytes_of(result, windows)
            size = bytes_of(result, node.padded(loops)) if node.outline.form is Form.PADS else tile
            sizes.append(size * bool(windows) + halo)
            self.tiled += tile * self.runs
        if node.arithmetic:
            share = self.runs * prod([window.length for window in loops.values()])
            arithmetic = node.arithmetic * share // prod([node.outline.extents[loop] for loop in loops])
            self.arithmetic += arithmetic
            last = loops.get(node.outline.written[0].get(len(shape_of(node.op.results[0])) - 1, -1))
            self.strided += arithmetic // last.length**2 if last and last.length < LANES else 0
        graph.record(self._ledger, step, sizes)
        live = self._live
        for start, end, size in self._ledger.changes:
            for moment in range(start, end):
                live[moment] = total = live[moment] + size
                if total > self.peak:
                    self.peak = total
        self._ledger.changes.clear()
        if node.is_all_border(loops):
            return 0
        for slot in node.reads if node.outline.form in (Form.PADS, Form.JOINS) else ():
            value = node.op.operands[slot]
            as_written = 0 if value in graph.defined else bytes_of(value)
            self.copied[value] += max(0, bytes_of(value, node.pull(slot, loops)) * self.runs - as_written)
        return self.need(step, loops)

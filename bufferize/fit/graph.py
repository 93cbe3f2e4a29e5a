"""The ops of one block in their order, and an estimate of the memory that they need."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from bufferize.fit.ledger import Ledger, summed
from bufferize.fit.nodes import Form, Node, bytes_of, is_tensor, node_of
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Block, Op, Value

SMALL = 32  # A tensor below this part of the peak starts no chain, and ends none.
_VIEWS = (Form.SLICES, Form.EXPANDS, Form.COLLAPSES, Form.UNIFORM)
_OPAQUE_VIEWS = ("tensor.extract_slice", "tensor.cast", "tensor.collapse_shape", "tensor.expand_shape")


def nodes_of(block: Block, anchored: set[Value]) -> list[Node]:
    """`anchored` has the tensors that lie where the program has asked for, and gets those of the block."""
    nodes = []
    for op in block.ops:
        is_anchored = op.name.startswith("bufferization.") or not anchored.isdisjoint(op.operands)
        nodes.append(node := node_of(op))
        if node.form is Form.COMPUTES and node.inits:
            is_anchored = any(op.operands[slot] in anchored for slot in node.inits) or (is_anchored and node.only_moves)
        if is_anchored:
            nodes[-1] = node_of(op, is_anchored=True)
            anchored.update(filter(is_tensor, (*op.results, *(a for inner in op.blocks for a in inner.arguments))))
    nodes[-1].is_barrier = True
    return nodes


class Memory(NamedTuple):
    profile: list[int]  # The bytes that are live at each step.
    slack: list[int]  # Those before each step that are not tensors yet: the rest of a pad or a concatenation.


class Graph:
    """Views, fills and moves *float*: they have no step and no memory, and are made anew wherever they are needed."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.steps: list[Node] = []
        self.floating: dict[Value, Node] = {}
        self.defined: dict[Value, int] = {}
        self.roots: dict[Value, Value | None] = {}  # What a floating tensor is made of.
        self.homes: dict[Value, Value] = {}  # The tensor from outside that an update is an update of.
        self.sizes: dict[Value, int] = {}  # Of the buffer that a step's result needs.
        for node in nodes:
            if self._floats(node):
                self.floating[node.op.result] = node
                self.roots[node.op.result] = next(self._roots(node), None)
            else:
                self._add_step(node)
        self.uses: dict[Value, list[int]] = {}
        self.reads = [[*dict.fromkeys(filter(self.defined.__contains__, self._roots(node)))] for node in self.steps]
        for step, reads in enumerate(self.reads):
            for root in reads:
                self.uses.setdefault(root, []).append(step)

    def root(self, value: Value) -> Value | None:
        return self.roots.get(value, value)

    def parts(self, value: Value) -> list[Value]:
        """What a floating tensor is made of."""
        return view.inputs if (view := self.floating.get(value)) else []

    @cached_property
    def sources(self) -> list[list[Value]]:
        """The results of steps that each step depends on, scalars included."""
        return [[*filter(self.defined.__contains__, post_order(node.inputs, self.parts))] for node in self.steps]

    def with_floating(self, steps: Iterable[Node]) -> list[Node]:
        """Each floating op stands before the first step that needs it."""
        nodes, seen = list[Node](), set[Value]()
        for node in steps:
            values = post_order(node.inputs, self.parts, seen)
            nodes += [*(self.floating[value] for value in values if value in self.floating), node]
        return nodes

    def _roots(self, node: Node) -> Iterator[Value]:
        return (root for value in node.inputs if is_tensor(value) and (root := self.root(value)))

    def _floats(self, node: Node) -> bool:
        if not node.only_moves:
            return node.form in _VIEWS
        is_fresh = self.roots.get(node.op.operands[-1], node) is None and node.inits[0] not in node.links
        return is_fresh and len(node.links) < 2 and not any(map(is_tensor, node.captured))

    def _add_step(self, node: Node) -> None:
        op = node.op
        for result, destination in zip(op.results, destinations(node), strict=True):
            self.defined[result] = len(self.steps)
            home = self.homes.get(destination) if destination in self.defined else destination
            if home and home not in self.floating:
                self.homes[result] = home
            is_free = result in self.homes or op.name in ("arith.constant", "bufferization.to_tensor")
            self.sizes[result] = 0 if is_free else bytes_of(result)
        self.steps.append(node)

    def last_use(self, value: Value) -> int:
        return self.uses[value][-1] if value in self.uses else -1

    def record(self, ledger: Ledger, step: int, sizes: Iterable[int], hosts: bool = True) -> None:
        """Enter a step whose results have these sizes.

        As in most plans, it overwrites its oldest dying operand if it can. A pad or a concatenation `hosts` its
        operands: they are computed in their windows.
        """
        node = self.steps[step]
        buffers = [ledger.define(result, step, size) for result, size in zip(node.op.results, sizes, strict=True)]
        if node.form in (Form.PADS, Form.JOINS):
            for value in filter(self.sizes.get, node.op.operands) if hosts else ():
                ledger.use(value, step, buffers[0])
        elif node.form is Form.OPAQUE:
            for buffer, destination in zip(buffers, destinations(node), strict=True):
                if destination and (root := self.root(destination)):
                    ledger.use(root, step, buffer)
        for root in self._overwritten[step]:
            if ledger.use(root, step, buffers[0]):
                break
        for root in self.reads[step]:
            ledger.use(root, step)

    @cached_property
    def _overwritten(self) -> list[list[Value]]:
        found = []
        for node in self.steps:
            operands = (node.op.operands[slot] for slot in node.pointwise)
            roots = (r for v in operands if (r := self.root(v)) and self.sizes.get(r) == bytes_of(v))
            found.append(sorted(roots, key=self.defined.__getitem__))
        return found

    def memory(self, hosts: Callable[[int], bool]) -> Memory:
        """If only these steps host their operands."""
        ledger, count = Ledger(), len(self.steps)
        for step in reversed(range(count)):
            self.record(ledger, step, (self.sizes[result] for result in self.steps[step].op.results), hosts(step))
        held = summed(((buffer.start + 1, buffer.end, buffer.size) for buffer in ledger.buffers), count)
        return Memory(summed(ledger.changes, count), [max(0, a - b) for a, b in zip(held, self.crossing, strict=True)])

    @cached_property
    def hosted(self) -> Memory:
        return self.memory(lambda _step: True)

    @property
    def profile(self) -> list[int]:
        return self.hosted.profile

    @cached_property
    def peak(self) -> int:
        return max(self.profile)

    @cached_property
    def large(self) -> list[bool]:
        """Whether each step touches a tensor that matters to the peak."""
        touched = ((*node.op.results, *reads) for node, reads in zip(self.steps, self.reads, strict=True))
        return [max(map(bytes_of, values), default=0) * SMALL > self.peak for values in touched]

    @cached_property
    def crossing(self) -> list[int]:
        """The bytes of the tensors that are live between each step and the one before."""
        spans = ((step + 1, self.last_use(value) + 1, self.sizes[value]) for value, step in self.defined.items())
        return summed(spans, len(self.steps))

    @cached_property
    def arithmetic(self) -> int:
        return sum(node.arithmetic for node in self.steps)

    @property
    def results(self) -> int:
        """The bytes of the tensors that it computes and hands on whole."""
        returned = {value for value in self.steps[-1].op.operands if value in self.defined}
        makers = {value: self.steps[self.defined[value]] for value in returned}
        return sum(self.sizes[value] for value, node in makers.items() if node.liberties and node.arithmetic)


def destinations(node: Node) -> list[Value | None]:
    """For each result, the operand that it is an update or a view of, as the program is written."""
    op: Op = node.op
    if node.inits:
        return [op.operands[slot] for slot in node.inits]
    if op.name in ("tensor.insert_slice", "tensor.insert", "vector.transfer_write") and op.results:
        return [op.operands[1]]
    if op.name in _OPAQUE_VIEWS:
        return [op.operands[0]]
    if op.name.startswith(("linalg.", "scf.for", "affine.for")) and 0 < len(op.results) <= len(op.operands):
        return [value if is_tensor(value) else None for value in op.operands[-len(op.results) :]]
    return [None] * len(op.results)

"""The ops of one block in their order, and an estimate of the memory that they need."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from bufferize.fit.ledger import Ledger, summed
from bufferize.fit.nodes import Node, bytes_of
from bufferize.tuning import LOST_TO_GAPS, SMALL_TENSOR
from ir_bridge.describe.outlines import Form, is_tensor
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Value
from ir_bridge.ir.types import BYTE

_VIEWS = (Form.SLICES, Form.EXPANDS, Form.COLLAPSES, Form.UNIFORM)
_ALIGNING = 16  # Bytes that wider elements may need besides, among an argument's bytes.


class Memory(NamedTuple):
    profile: list[int]  # The bytes that are live at each step.
    slack: list[int]  # Those before each step that are not tensors yet: the rest of a pad or a concatenation.
    doubt: float = 0  # Tiles count for so much more than their estimate.


class Spare(NamedTuple):
    """The largest writable tensor that holds no result of the block. Once it is dead, later buffers lie in it."""

    value: Value
    death: int  # The last step that needs it.


class Lodged(NamedTuple):
    """Bytes of the spare tensor."""

    taken: int = 0
    left: int = 0


class Graph:
    """Views, fills and moves *float*: they have no step and no memory, and are made anew wherever they are needed.

    `writable` has the tensors from outside that the block may overwrite.
    """

    def __init__(self, nodes: Sequence[Node], writable: Collection[Value] = ()) -> None:
        self.writable = writable
        self.steps: list[Node] = []
        self.floating: dict[Value, Node] = {}
        self.defined: dict[Value, int] = {}
        self.roots: dict[Value, Value | None] = {}  # What a floating tensor is made of.
        self.homes: dict[Value, Value] = {}  # The tensor from outside in whose buffer a result lies.
        self.sizes: dict[Value, int] = {}  # Of the buffer that a step's result needs.
        self.heirs: dict[Value, Value] = {}  # Like `homes`, but it needs a buffer if it is born before that one dies.
        self.uses: dict[Value, list[int]] = {}
        self.spare: Spare | None = None
        for node in nodes:
            if self._floats(node):
                self.floating[node.op.result] = node
                self.roots[node.op.result] = next(self._roots(node), None)
            else:
                self.defined.update(dict.fromkeys(node.op.results, len(self.steps)))
                self.steps.append(node)
        read = [[*dict.fromkeys(self._roots(node))] for node in self.steps]
        for step, roots in enumerate(read):
            for root in roots:
                self.uses.setdefault(root, []).append(step)
        self.reads = [[root for root in roots if root in self.defined] for roots in read]
        for step in range(len(self.steps)):
            self._house(step)
        self.delivered = {*self._delivered()}
        self.sizes |= dict.fromkeys(self.delivered, 0)
        self._bequeath()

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
        own = node.outline
        if not own.only_moves:
            return own.form in _VIEWS
        is_fresh = self.roots.get(node.op.operands[-1], node) is None and own.inits[0] not in own.walks
        return is_fresh and len(own.walks) < 2 and not any(map(is_tensor, own.captured))

    def overwritable(self, step: int) -> list[Value]:
        """The tensors that its first result could take the place of, if they die there."""
        node = self.steps[step]
        operands = (node.op.operands[slot] for slot in node.outline.pointwise)
        return [root for v in operands if (root := self.root(v)) and bytes_of(root) == bytes_of(v)]

    def home(self, value: Value) -> Value | None:
        return value if value in self.writable else self.homes.get(value)

    def _house(self, step: int) -> None:
        node = self.steps[step]
        for number, (result, slot) in enumerate(zip(node.op.results, node.outline.destinations, strict=True)):
            init = None if slot is None else node.op.operands[slot]
            home = self.homes.get(init) if init in self.defined else None if init in self.floating else init
            dying = (root for root in self.overwritable(step) if number == 0 and self.last_use(root) == step)
            alike = (root for root in dying if root.tensor.element == result.tensor.element)
            if home := home or next(filter(None, map(self.home, alike)), None):
                self.homes[result] = home
            self.sizes[result] = 0 if home or node.outline.is_given else bytes_of(result)

    def _delivered(self) -> Iterator[Value]:
        """The results of steps that are computed in an out parameter."""
        for op in (node.op for node in self.steps if node.op.name == "bufferization.materialize_in_destination"):
            root, is_passed = self.root(op.operands[0]), not is_tensor(op.operands[1]) and not op.operands[1].owner
            if is_passed and root in self.defined and root and bytes_of(root) == bytes_of(op.operands[0]):
                yield root

    def _bequeath(self) -> None:
        """Each result of the block may lie at the start of a writable tensor that nothing else needs by the end."""
        handed_on = [*self._roots(self.steps[-1])]
        spare = sorted((v for v in self.writable if v not in {*map(self.home, handed_on)}), key=bytes_of)
        for largest in spare[-1:]:
            tenants = (value for value, home in self.homes.items() if home is largest)
            self.spare = Spare(largest, max(map(self.last_use, (largest, *tenants))))
        for result in sorted({v: None for v in handed_on if self.sizes.get(v)}, key=bytes_of, reverse=True):
            fitting = (
                v for v in spare if v.tensor.element == result.tensor.element and bytes_of(v) >= bytes_of(result)
            )
            if host := min(fitting, key=lambda v: self.last_use(v) >= self.defined[result], default=None):
                spare.remove(host)
                self.heirs[result], self.sizes[result] = host, 0

    def lodged(self, step: int, values: Collection[Value], tiles: int = 0) -> Lodged:
        """What the spare tensor holds at that step, of these tensors and of the tiles beside them."""
        if self.spare is None or step <= self.spare.death:
            return Lodged()
        host, element = self.spare.value, self.spare.value.tensor.element
        left = room = bytes_of(host) - sum(bytes_of(v) for v in values if self.heirs.get(v) is host)
        guests = [self.sizes[v] for v in values if not is_tensor(v) or element in (BYTE, v.tensor.element)]
        padding = any(v.tensor.element != element for v in values if is_tensor(v)) * _ALIGNING
        for number, size in enumerate(sorted(guests, reverse=True)):  # Two can lie at its ends, without a gap.
            left -= size * (size <= left - (number > 1) * room * LOST_TO_GAPS - padding)
        left -= tiles * (len(guests) == len(values) and tiles <= left - room * LOST_TO_GAPS)
        return Lodged(room - left, left)

    def early_bytes(self, result: Value, birth: int) -> int:
        """What an heir needs for itself, if it is born at that step."""
        return bytes_of(result) if result in self.heirs and birth <= self.last_use(self.heirs[result]) else 0

    def is_hosted(self, value: Value) -> bool:
        return any(self.steps[step].outline.form in (Form.PADS, Form.JOINS) for step in self.uses.get(value, ()))

    def last_use(self, value: Value) -> int:
        return self.uses[value][-1] if value in self.uses else -1

    def record(self, ledger: Ledger, step: int, sizes: Iterable[int], hosts: bool = True) -> None:
        """Enter a step whose results have these sizes.

        As in most plans, it overwrites its oldest dying operand if it can. A pad or a concatenation `hosts` its
        operands: they are computed in their windows.
        """
        node = self.steps[step]
        buffers = [ledger.define(result, step, size) for result, size in zip(node.op.results, sizes, strict=True)]
        if node.outline.form in (Form.PADS, Form.JOINS):
            for value in filter(self.sizes.get, node.op.operands) if hosts else ():
                ledger.use(value, step, buffers[0])
        elif node.outline.form in (Form.OPAQUE, Form.UNKNOWN):
            for buffer, slot in zip(buffers, node.outline.destinations, strict=True):
                if slot is not None and (root := self.root(node.op.operands[slot])):
                    ledger.use(root, step, buffer)
        for root in self._overwritten[step]:
            if ledger.use(root, step, buffers[0]):
                break
        for root in self.reads[step]:
            ledger.use(root, step)

    @cached_property
    def _overwritten(self) -> list[list[Value]]:
        own = {value for value, step in self.defined.items() if not self.steps[step].outline.is_given}
        found = (filter(own.__contains__, self.overwritable(step)) for step in range(len(self.steps)))
        return [sorted(roots, key=self.defined.__getitem__) for roots in found]

    def memory(self, hosts: Callable[[int], bool]) -> Memory:
        """If only these steps host their operands."""
        ledger, count = Ledger(), len(self.steps)
        for step in reversed(range(count)):
            results = self.steps[step].op.results
            self.record(ledger, step, (self.sizes[v] or self.early_bytes(v, step) for v in results), hosts(step))
        early = [(self.defined[v] + 1, count, -self.early_bytes(v, self.defined[v])) for v in self.heirs]
        held = summed([*((buffer.start + 1, buffer.end, buffer.size) for buffer in ledger.buffers), *early], count)
        slack = [max(0, a - b) for a, b in zip(held, self.crossing, strict=True)]
        profile = summed(ledger.changes + early, count)
        for step in range(self.spare.death + 1, count) if self.spare else ():
            touched = (*self.reads[step], *self.steps[step].op.results)
            profile[step] = max(0, profile[step] - self.lodged(step, touched).taken)
        return Memory(profile, slack)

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
    def touched(self) -> list[int]:
        """For each step, the largest tensor with a buffer that it reads or writes."""
        touched = ((*node.op.results, *reads) for node, reads in zip(self.steps, self.reads, strict=True))
        lent = self.heirs.keys() | self.delivered
        return [max((bytes_of(v) for v in some if self.sizes[v] or v in lent), default=0) for some in touched]

    @cached_property
    def large(self) -> list[bool]:
        least = max(self.touched) * SMALL_TENSOR
        return [size > least for size in self.touched]

    @cached_property
    def collapsed(self) -> set[Value | None]:
        """The results of steps that are read through a collapse."""
        views = (value for value, node in self.floating.items() if node.outline.form is Form.COLLAPSES)
        return {*map(self.root, views)} & self.defined.keys()

    @cached_property
    def crossing(self) -> list[int]:
        """The bytes of the tensors that are live between each step and the one before."""
        spans = ((step + 1, self.last_use(value) + 1, self.sizes[value]) for value, step in self.defined.items())
        return summed(spans, len(self.steps) + 1)[:-1]

    @cached_property
    def arithmetic(self) -> int:
        return sum(node.arithmetic for node in self.steps)

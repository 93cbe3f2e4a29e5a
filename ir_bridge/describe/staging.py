"""Buffers that the program allocates and fills only to wrap them as tensors, as Triton's lowerings do.

    %local = memref.alloc()
    memref.copy %tile, %local
    %t = bufferization.to_tensor %local restrict writable

Nothing else sees such a buffer, so each of these ops is described as its like on tensors.
"""

from collections import defaultdict
from functools import cached_property, partial

from ir_bridge.describe.describer import Describer
from ir_bridge.describe.linalg import fill
from ir_bridge.describe.tensor import sizes_from, window_of
from ir_bridge.ir.attributes import discardable, string
from ir_bridge.ir.ops import Block, Op, Value, walk
from ir_bridge.ir.types import Layout, MemRefType, TensorType
from ir_bridge.model.behaviour import Foreign
from ir_bridge.model.effects import has_own_effect
from ir_bridge.model.places import Box

_WRAP = "bufferization.to_tensor"
_COPIES = ("memref.copy", "linalg.copy")
# An effect of any other dialect may be a barrier, after which another thread may write the source of a copy.
_UNSYNCHRONIZED = ("affine", "bufferization", "cf", "func", "linalg", "memref", "ml_program", "scf", "vector")
_STRUCTURED = ("func.func", "scf.for", "scf.if", "scf.while", "scf.forall", "affine.for", "affine.if")


def take_over_staging(d: Describer) -> None:
    if d.environment.has_spares and not d.settings.dialects:
        ops = list(walk(d.function.blocks))
        if any(op.name == _WRAP for op in ops):
            _Stager(d, ops).run()


class _Stager:
    def __init__(self, d: Describer, ops: list[Op]) -> None:
        self.d, self.ops = d, ops
        self.users: dict[Value, list[Op]] = defaultdict(list)
        self.homes: dict[Op, tuple[Op, Block]] = {}
        self.contents: dict[Op, Value] = {}  # What each allocation holds so far.
        self.positions = {op: position for position, op in enumerate(ops)}
        for op in (d.function, *ops):
            self.homes |= {child: (op, block) for block in op.blocks for child in block.ops}
            for operand in op.operands:
                self.users[operand].append(op)

    def run(self) -> None:
        for alloc in (op for op in self.ops if op.name == "memref.alloc"):
            if steps := self.steps(alloc):
                self.d.taken_over |= {op: partial(self.describe, alloc, op) for op in (alloc, *steps)}

    def steps(self, alloc: Op) -> list[Op]:
        """All that is done with the buffer, or nothing unless it is only staged."""
        kind, memref = alloc.result.type, alloc.result
        if not (isinstance(kind, MemRefType) and kind.is_identity) or discardable(alloc, ["alignment"]):
            return []
        frees = [op for op in self.users[memref] if op.name == "memref.dealloc"]
        steps = [self.guard_of(op) or op for op in self.users[memref] if op not in frees]
        steps += [copy for op in steps if op.name == "memref.subview" for copy in self.users[op.result]]
        steps.sort(key=self.positions.__getitem__)
        writes = [op for op in steps if op.name != "memref.subview"]
        if any(op.name == "scf.if" for op in writes[1:]):  # Only undefined contents may be filled in any case.
            return []
        if not steps or steps[-1].name != _WRAP or not all(self.only_writes(op, memref) for op in steps[:-1]):
            return []
        home, block = self.homes[alloc][1], self.homes[steps[-1]][1]
        starts_afresh = block is home or (writes[0].name in (*_COPIES, "linalg.fill") and memref in writes[0].operands)
        is_described = all(self.homes[op][1] is block for op in steps) and self.is_structured(steps[-1])
        is_ours = all(self.homes[free][1] is home and self.d.settings.dealloc for free in frees)
        return [*steps, *frees] if starts_afresh and is_described and is_ours else []

    def guard_of(self, op: Op) -> Op | None:
        """The branch that does nothing but this fill."""
        owner = self.homes[op][0]
        is_alone = owner.name == "scf.if" and not owner.results and sum(len(b.ops) - 1 for b in owner.blocks) == 1
        return owner if is_alone and op.name == "linalg.fill" else None

    def is_structured(self, op: Op) -> bool:
        while op in self.homes:
            if (op := self.homes[op][0]).name not in _STRUCTURED:
                return False
        return True

    def only_writes(self, op: Op, memref: Value) -> bool:
        op = _guarded(op) if op.name == "scf.if" else op
        if op.name == "memref.subview":
            return all(user.name in _COPIES and user.operands[0] is not op.result for user in self.users[op.result])
        given, target = (value.type for value in (op.operands[0], op.operands[-1]))
        if op.name == "linalg.fill":
            return given == getattr(target, "element", None)
        return (
            op.name in _COPIES
            and op.operands[0] is not memref
            and isinstance(given, MemRefType)
            and isinstance(given.layout, Layout)
            and isinstance(target, MemRefType)
            and (given.shape, given.element) == (target.shape, target.element)
        )

    def describe(self, alloc: Op, op: Op) -> None:
        d, kind = self.d, alloc.result.type
        assert isinstance(kind, MemRefType)
        d.source = op
        if op is alloc:
            plain = TensorType(kind.shape, kind.element)
            self.contents[alloc] = d.empty(plain, sizes_from(d, plain, op.operands), kind.space)
            return
        known = self.contents[alloc]
        if op.name in ("linalg.fill", "scf.if"):
            self.contents[alloc] = fill(d, (_guarded(op) if op.name == "scf.if" else op).operands[0], known)
        elif op.name in _COPIES and op.operands[1] is alloc.result:
            self.contents[alloc] = self.snapshot(op.operands[0], Box.window([0] * len(known.sizes), known.sizes), kind)
        elif op.name in _COPIES:
            view, part = op.operands[1].owner, op.operands[1].type
            assert view is not None and isinstance(part, MemRefType)
            window = window_of(d, view, TensorType(part.shape, part.element))
            self.contents[alloc] = d.insert(self.snapshot(op.operands[0], window, part), known, window)
        elif op.name == _WRAP:
            d.bind(op.result, known)

    def snapshot(self, memref: Value, window: Box, target: MemRefType) -> Value:
        """What the memref holds now. It may be read where it lies for as long as nothing writes there."""
        d, kind, plain = self.d, memref.type, TensorType(target.shape, target.element)
        assert isinstance(kind, MemRefType)
        behaviour = Foreign(memref, kind, writable=False, is_staged=True)
        source = d.add("foreign", [memref], [d.new(plain, window.shape, kind.space)], behaviour).result
        is_hidden = self.has_hidden_writers or any(d.environment.memory.may_change(op, memref) for op in self.updaters)
        return d.hold(source, for_next_op=False, result=d.new(plain, window.shape, target.space), explicit=is_hidden)

    @cached_property
    def updaters(self) -> list[Op]:
        """The ops whose memrefs we may write at times of our own choice."""
        return [
            op for op in self.ops if {"restrict", "writable"} <= op.attributes.keys() and op not in self.d.taken_over
        ]

    @cached_property
    def has_hidden_writers(self) -> bool:
        """A caller may pass a tensor that lies in the very memref, and have it updated in place."""
        function = self.d.function
        takes_tensors = any(isinstance(value.type, TensorType) for value in function.body.arguments)
        if takes_tensors and string(function, "sym_name") in self.d.environment.table.called:
            return True
        return any(has_own_effect(op) and op.name.partition(".")[0] not in _UNSYNCHRONIZED for op in self.ops)


def _guarded(branch: Op) -> Op:
    return next(op for op in walk(branch.blocks) if op.name == "linalg.fill")

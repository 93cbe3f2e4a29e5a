"""What each memref of the program may point to, and what each op may do to that memory, through any calls."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from ir_bridge.ir.attributes import string
from ir_bridge.ir.ops import Op, Value, walk
from ir_bridge.ir.types import MemRefType

Target = Value | None  # A parameter, the result that made a buffer or got it from a call, or None for all else.
GlobalUse = tuple[str | None, bool]  # The name of an `ml_program` global, or None for any; whether it is stored.

_MAKES = ("memref.alloc", "memref.alloca", "bufferization.clone", "bufferization.to_buffer")
_FREES = ("memref.dealloc", "memref.realloc", "gpu.dealloc")
_ONLY_LOOKS = ("memref.dim", "memref.rank", "bufferization.to_tensor", "bufferization.clone")
_CONTROL = ("scf.", "cf.", "affine.for", "affine.if", "affine.yield", "func.return", "builtin.")


def _memrefs(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if type(value.type) is MemRefType]


@dataclass
class _Effects:
    changed: set[Target] = field(default_factory=set)  # Written or freed.
    freed: set[Target] = field(default_factory=set)
    stored: set[Target] = field(default_factory=set)
    returned: dict[int, set[Target]] = field(default_factory=lambda: defaultdict(set))
    globals: set[GlobalUse] = field(default_factory=set)

    @property
    def size(self) -> int:
        return len(self.globals) + sum(map(len, (self.changed, self.freed, self.stored, *self.returned.values())))


class Memory:
    """Over the input's functions, since one without tensors has no plan."""

    def __init__(self, symbols: dict[str, Op]) -> None:
        self.symbols = symbols
        self.effects = {op: _Effects() for op in symbols.values() if op.name == "func.func" and op.blocks}
        self.targets: dict[Value, set[Target]] = defaultdict(set)
        self._parameters = {value for function in self.effects for value in _memrefs(function.body.arguments)}
        self.targets |= {value: {value} for value in self._parameters}
        callers: dict[Op | None, dict[Op, None]] = defaultdict(dict)
        pending = dict.fromkeys(self.effects)
        while pending:
            function = pending.popitem()[0]
            known, grows = self.effects[function].size, True
            while grows:
                grows = False
                for op in walk(function.blocks):
                    callers[self.callee(op)][function] = None
                    grows |= self._visit(op, self.effects[function])
            pending |= callers[function] if self.effects[function].size > known else {}

    def callee(self, op: Op) -> Op | None:
        callee = self.symbols.get(string(op, "callee")) if op.name == "func.call" else None
        return callee if callee in self.effects else None

    def of(self, values: Iterable[Value]) -> set[Target]:
        return set().union(*(self.targets[value] for value in _memrefs(values)))

    def changed(self, op: Op) -> set[Target]:
        """By the op, those inside it and their callees."""
        return set().union(*map(self._changed, (op, *walk(op.blocks))))

    def globals_of(self, op: Op) -> set[GlobalUse]:
        """What the calls that it is or contains do with globals."""
        calls = (inner for inner in (op, *walk(op.blocks)) if inner.name in ("func.call", "func.call_indirect"))
        return set().union(*map(self._globals, calls))

    def _globals(self, op: Op) -> set[GlobalUse]:
        if callee := self.callee(op):
            return self.effects[callee].globals
        if op.name.startswith("ml_program.global_"):
            return {(string(op, "global"), "store" in op.name)}
        return {(None, True)} if op.name in ("func.call", "func.call_indirect") else set()

    def meet(self, function: Op, some: set[Target], others: set[Target]) -> bool:
        def is_shared(targets: set[Target]) -> bool:
            stored = self.effects[function].stored
            return any(target is None or target in self._parameters or target in stored for target in targets)

        return not some.isdisjoint(others) or (is_shared(some) and is_shared(others))

    def _at_call(self, call: Op, targets: set[Target]) -> set[Target]:
        """A callee's targets in its caller's terms, without the buffers that it makes."""
        callee = self.callee(call)
        assert callee is not None
        passed = zip(call.operands, callee.body.arguments, strict=False)  # Buffers for its results may follow.
        given = (value for value, own in passed if own in targets)
        return self.of(given) | (targets & {None})

    def _changed(self, op: Op) -> set[Target]:
        if callee := self.callee(op):
            return self._at_call(op, self.effects[callee].changed)
        if op.name in ("func.call", "func.call_indirect"):
            return self.of(op.operands) | {None}
        passes_on = _memrefs(op.results) and op.name.startswith(("memref.", "arith.")) and op.name not in _FREES
        only_reads = op.name.endswith((".load", ".transfer_read", ".return")) or op.name.startswith("memref.extract_")
        if op.name == "bufferization.to_tensor" and "writable" in op.attributes:
            return self.of(op.operands)
        if passes_on or only_reads or op.name in _ONLY_LOOKS or op.name.startswith((*_CONTROL, "shape.")):
            return set()
        return self.of(op.operands[1:] if op.name == "memref.copy" else op.operands)

    def _visit(self, op: Op, effects: _Effects) -> bool:
        """Whether a memref may now point to more."""
        effects.changed |= self._changed(op)
        effects.globals |= self._globals(op)
        flows: list[tuple[Value, set[Target]]]
        if callee := self.callee(op):
            inner = self.effects[callee]
            effects.freed |= self._at_call(op, inner.freed)
            effects.stored |= self._at_call(op, inner.stored)
            flows = [(value, self._at_call(op, inner.returned[n]) | {value}) for n, value in enumerate(op.results)]
        elif op.name in _MAKES:
            flows = [(value, {value}) for value in op.results]
        else:
            effects.freed |= self.of(op.operands) if op.name in _FREES else set()
            effects.stored |= self.of(op.operands[:1]) if op.name in ("memref.store", "affine.store") else set()
            for number, value in enumerate(op.operands) if op.name == "func.return" else ():
                effects.returned[number] |= self.of([value])
            found = self.of(
                [*op.operands, *(v for block in op.blocks for last in block.ops[-1:] for v in last.operands)]
            )
            is_elsewhere = op.name in ("memref.get_global", "memref.load", "affine.load", "func.call") or not found
            found |= {None} if is_elsewhere and not op.name.startswith(_CONTROL) else set()
            receivers = [*op.results, *(value for block in (*op.blocks, *op.successors) for value in block.arguments)]
            flows = [(value, found) for value in receivers]
        grown = [(v, found) for v, found in flows if type(v.type) is MemRefType and not found <= self.targets[v]]
        for value, found in grown:
            self.targets[value] |= found
        return bool(grown)

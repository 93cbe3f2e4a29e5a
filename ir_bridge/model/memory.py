"""The program's own memrefs: which may share memory, which ops may change them, and where they end up."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from ir_bridge.ir.attributes import string
from ir_bridge.ir.ops import Block, Op, Value, walk
from ir_bridge.ir.types import MemRefType
from ir_bridge.model.calls import CallGraph, callee_name
from ir_bridge.model.effects import MEMREF_VIEWS, base_of, may_write_memory

FREES = ("memref.dealloc", "memref.realloc", "gpu.dealloc")
_NEW = ("memref.alloc", "memref.alloca", "bufferization.clone", "bufferization.to_buffer")
_HANDS_ON = MEMREF_VIEWS | {"arith.select", "affine.for", "affine.if", "scf.for", "scf.while", "scf.if", "cf.br"}
_STORES = ("memref.store", "affine.store", "memref.extract_aligned_pointer_as_index")


def memrefs(values: list[Value]) -> list[Value]:
    return [value for value in values if type(value.type) is MemRefType]


def _flow(op: Op) -> tuple[list[Value], list[Value]]:
    """The memrefs that an op takes, and those that it gives. Each of the latter may alias each of the former."""
    yielded = [value for block in op.blocks for last in block.ops[-1:] for value in last.operands]
    arguments = [value for block in (*op.blocks, *op.successors) for value in block.arguments]
    return [] if op.name in _NEW else memrefs(op.operands + yielded), memrefs(op.results + arguments)


def _hides(op: Op) -> list[Value]:
    """The memrefs that can be reached after this op through something that is no memref."""
    if op.name in _STORES or op.name == "builtin.unrealized_conversion_cast":
        return memrefs(op.operands[:1])
    return _flow(op)[0] if op.regions and any(result.type.text.startswith("!") for result in op.results) else []


@dataclass
class Fate:
    """What may become of a memref, in its function and in those that it is passed to."""

    is_freed: bool = False
    is_stored: bool = False
    results: set[int] = field(default_factory=set)  # Of its own function.


class Memory:
    """For the functions of one module. Nothing is analysed until a program with memrefs asks."""

    def __init__(self, symbols: dict[str, Op]) -> None:
        self.symbols = symbols
        self.calls = CallGraph(symbols)
        self._writes: dict[Op, bool] = {}
        self._frees: dict[Block, dict[Value, Op]] = {}

    def freed_at(self, memref: Value, block: Block) -> Op | None:
        """The op of the block that surely frees it, itself or in its callee."""
        if block not in self._frees:
            found = self._frees[block] = {}
            for op in block.ops:
                given = memrefs(op.operands)
                if op.name in FREES:
                    found.update({base_of(value): op for value in given})
                elif callee_name(op) in ("free", "realloc") and not self.symbols[callee_name(op)].blocks:
                    found.update(dict.fromkeys(op.operands[:1], op))
                elif given and (callee := self._callee(op)) and len(callee.blocks) == 1:
                    pairs = zip(op.operands, callee.body.arguments, strict=False)
                    found.update({base_of(value): op for value, own in pairs if self.freed_at(own, callee.body)})
        return self._frees[block].get(memref)

    def may_change(self, op: Op, memref: Value) -> bool:
        """Whether the op, one inside it or a callee may write or free that memref's buffer."""
        groups, outside = self._groups
        group = groups.get(memref, memref)
        for inner in filter(self.writes, (op, *walk(op.blocks))):
            if "call" in inner.name and group in outside:
                return True
            for operand in memrefs(inner.operands[inner.name == "memref.copy" :]):
                other = groups.get(operand, operand)
                if other is group or (other in outside and group in outside):
                    return True
        return False

    def writes(self, op: Op) -> bool:
        """Whether the op itself, or its callee, may write or free any memref."""
        if (callee := self._callee(op)) is None:
            return may_write_memory(op)
        if callee not in self._writes:
            functions = {callee: None}
            pending, self._writes[callee] = [callee], False
            while pending and not self._writes[callee]:
                for inner in walk(pending.pop().blocks):
                    if (called := self._callee(inner)) is None:
                        self._writes[callee] |= may_write_memory(inner)
                    elif called not in functions:
                        self._writes[callee] |= self._writes.get(called, False)
                        pending += [called] * (called not in self._writes)
                        functions[called] = None
            self._writes |= {} if self._writes[callee] else dict.fromkeys(functions, False)
        return self._writes[callee]

    def fate(self, values: list[Value]) -> Fate:
        """A callee hands a memref back only to the calls through which it got one."""
        fate, pending = Fate(), memrefs(values)
        seen, homes = set(pending), {self._uses[value][0][0] for value in pending if self._uses[value]}
        calls: dict[Op, set[Op]] = defaultdict(set)
        returned: dict[Op, set[int]] = defaultdict(set)
        while pending:
            value = pending.pop()
            for function, op in self._uses[value]:
                slots = [slot for slot, operand in enumerate(op.operands) if operand is value]
                fate.is_freed |= op.name in FREES
                fate.is_stored |= value in _hides(op)
                if callee := self._callee(op):
                    calls[callee].add(op)
                    reached = [callee.body.arguments[n] for n in slots] + [op.results[n] for n in returned[callee]]
                elif op.name == "func.return":
                    returned[function].update(slots)
                    reached = [call.results[slot] for call in calls[function] for slot in slots]
                else:
                    reached = _flow(op)[1]
                pending += [other for other in reached if other not in seen]
                seen.update(reached)
        fate.results.update(*(returned[function] for function in homes))
        return fate

    def _callee(self, op: Op) -> Op | None:
        callee = self.symbols.get(string(op, "callee")) if op.name == "func.call" else None
        return callee if callee and callee.blocks else None

    def _ops(self) -> Iterator[tuple[Op, Op]]:
        functions = (function for function in self.symbols.values() if function.name == "func.func")
        return ((function, op) for function in functions for op in walk(function.blocks))

    @cached_property
    def _uses(self) -> dict[Value, list[tuple[Op, Op]]]:
        uses = defaultdict(list)
        for function, op in self._ops():
            for value in dict.fromkeys(_flow(op)[0]):
                uses[value].append((function, op))
        return uses

    @cached_property
    def _groups(self) -> tuple[dict[Value, Value], set[Value]]:
        """A representative for each memref, and those whose memory a caller or a callee may have another name for."""
        leaders: dict[Value, Value] = {}

        def find(value: Value) -> Value:
            while (leader := leaders.get(value, value)) is not value:
                leaders[value] = value = leaders.get(leader, leader)
            return value

        outside = [value for op in self.symbols.values() for block in op.blocks[:1] for value in block.arguments]
        for _, op in self._ops():
            taken, given = _flow(op)
            outside += _hides(op) + ([] if op.name in _HANDS_ON or op.name in _NEW else given)
            for value in taken + given if given else ():
                leaders[find(value)] = find(given[0])
        return {value: find(value) for value in list(leaders)}, set(map(find, outside))

"""The buffers that an op allocates by itself, outside any plan."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf, prod

from bufferize.cost.trips import Numbers
from bufferize.cost.usages import in_turn
from bufferize.cost.work import LARGEST, UNKNOWN_ELEMENT, UNKNOWN_SIZE, elements_needed
from bufferize.options import Work
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import MemRefType, TensorType
from ir_bridge.mlir.bindings import ir
from ir_bridge.mlir.read import Module, plain_type
from ir_bridge.model.calls import C_ALLOCATORS, CALLS_ONCE, callee_name
from ir_bridge.model.function import Unbounded, Usage
from ir_bridge.model.indices import Index
from ir_bridge.model.memory import Memory, memrefs
from ir_bridge.model.settings import Settings

ON_HEAP = ("memref.alloc", "memref.realloc", "bufferization.clone", "gpu.alloc")
ON_STACK = ("memref.alloca", "llvm.alloca")
_NO_NEW_TENSOR = (
    *("scf.", "affine.", "arith.constant", "arith.select", "bufferization.to_tensor", "tensor.cast"),
    *("tensor.extract_slice", "tensor.collapse_shape", "tensor.expand_shape"),
)


@dataclass
class OwnBuffers:
    module: Module
    memory: Memory
    settings: Settings
    price: Callable[[Work], int]

    def results(self, op: Op, numbers: Numbers) -> Usage:
        """Of code that we do not see: a tensor that stays one, or a memref that the program frees."""
        is_call = op.name in CALLS_ONCE
        lent = [value for value in memrefs(op.results) if is_call and self.memory.fate([value]).is_freed]
        left = new_tensors_left(op)
        if not (lent or left):
            return Usage()
        parts = {value: self._buffer(op, value, numbers, ()) for value in (*lent, *left)}
        returned = tuple(parts[value].peak if value in lent else 0 for value in op.results)
        total = in_turn(parts.values())
        return total._replace(returned=returned, kept=total.kept - sum(returned))

    def allocation(self, op: Op, numbers: Numbers) -> Usage:
        if op.name == "llvm.alloca":
            count, size = _most(op.operands[0], numbers), _llvm_size(op.attributes["elem_type"].value)
            usage = self._sized(op, None, count * size if count < inf and size is not None else inf, UNKNOWN_SIZE)
        elif op.name in CALLS_ONCE:
            factors = [_most(value, numbers) for value in op.operands[C_ALLOCATORS[callee_name(op)]]]
            usage = self._sized(op, None, inf if inf in factors else prod(factors), UNKNOWN_SIZE)
        else:
            sizes = {"memref.realloc": op.operands[1:], "bufferization.clone": []}.get(op.name, op.operands)
            given = [numbers.scalars.index(value) for value in sizes if value.type.text == "index"]
            usage = self._buffer(op, op.result, numbers, given)
        size = usage.peak
        price = self.price(Work(usage.spaces[0][0], allocated=size, allocations=1))
        usage = usage._replace(allocations=1, allocated=size, price=price)
        return usage._replace(kept=0, stack=size) if op.name in ON_STACK else usage._replace(kept=0, returned=(size,))

    def _buffer(self, op: Op, value: Value, numbers: Numbers, given: Sequence[Index]) -> Usage:
        kind, dynamic = value.type, iter(given)
        assert isinstance(kind, (MemRefType, TensorType))
        declared = (None,) if kind.shape is None else kind.shape
        known = (next(dynamic, None) if size is None else size for size in declared)
        sizes = [inf if size is None else max(0, numbers.most(size)) for size in known]
        shape = tuple(UNKNOWN_SIZE if size == inf else int(size) for size in sizes)
        count, is_bounded = prod(shape), inf not in sizes and kind.element.size is not None
        if isinstance(kind, MemRefType) and not kind.is_identity and count:
            spanned = elements_needed(kind.layout, shape)
            count, is_bounded = spanned or count, is_bounded and (bool(spanned) or op.name == "bufferization.clone")
        size = min(LARGEST, count * (kind.element.size or UNKNOWN_ELEMENT))
        space = kind.space if isinstance(kind, MemRefType) else self.settings.memory_space(kind)
        return self._sized(op, space, size if is_bounded else inf, size)

    def _sized(self, op: Op, space: str | None, most: float, estimate: int) -> Usage:
        size = estimate if most == inf else int(most)
        usage = Usage(peak=size, kept=size, spaces=((space, size),))
        if most < inf:
            return usage
        remedy = "give it a static shape and layout, or bound its sizes with --max-dim or arith.minsi"
        fact = f"the size of this '{op.name}' is not known"
        return usage._replace(unbounded=(Unbounded(self.module.locate(op), fact, remedy, frozenset([space])),))


def is_left(value: Value) -> bool:
    return isinstance(value.type, TensorType) and not value.buffered


def new_tensors_left(op: Op) -> list[Value]:
    """Whoever bufferizes the op later may allocate these."""
    return [value for value in op.results if is_left(value) and not op.name.startswith(_NO_NEW_TENSOR)]


def gives_pointer(op: Op) -> bool:
    """As its result, or through its first argument."""
    return len(op.results) == 1 and any(v.type.text.startswith("!llvm.ptr") for v in (op.result, *op.operands[:1]))


def _most(count: Value, numbers: Numbers) -> float:
    if count.owner and count.owner.name == "llvm.mlir.constant":
        return int(count.owner.attributes["value"])
    return numbers.most(numbers.scalars.index(count))


def _llvm_size(element: object) -> int | None:
    """Of a builtin type, a pointer, or arrays of those. A pointer counts as 64 bits."""
    text, count = str(element), 1
    while found := re.fullmatch(r"(?:!llvm\.)?array<(\d+) x (.*)>", text):
        count, text = count * int(found[1]), found[2]
    if re.fullmatch(r"(!llvm\.)?ptr(<\d+>)?", text):
        return 8 * count
    kind = None if text.startswith(("!", "struct")) else plain_type(ir.Type.parse(f"tensor<{text}>", element.context))  # type: ignore[attr-defined]
    return count * kind.element.size if isinstance(kind, TensorType) and kind.element.size else None

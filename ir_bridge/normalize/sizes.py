"""The sizes that a buffer had before it was normalized."""

from typing import Any

from ir_bridge.mlir.bindings import ir
from ir_bridge.normalize.forms import Forms
from ir_bridge.normalize.ops import constant, index_op


def _defined_by(value: Any, *names: str) -> bool:
    return isinstance(value, ir.OpResult) and value.owner.name in names


def _is_allocation(buffer: Any) -> bool:
    return _defined_by(buffer, "memref.alloc", "memref.alloca")


def is_known(buffer: Any, axis: int, forms: Forms) -> bool:
    if buffer not in forms or buffer.type.shape[axis] >= 0:
        return True
    return _is_allocation(buffer) or forms[buffer].untiled_axis(axis) is not None


def original_size(buffer: Any, axis: int, forms: Forms) -> Any:
    """Create the ops for a size that `is_known`."""
    shape = buffer.type.shape
    if shape[axis] >= 0:
        return constant(shape[axis])
    if _is_allocation(buffer):
        return buffer.owner.operands[sum(size < 0 for size in shape[:axis])]
    position = forms[buffer].untiled_axis(axis) if buffer in forms else axis
    assert position is not None
    return index_op("memref.dim", [buffer, constant(position)])


def queried_axis(dim: Any) -> int | None:
    """The axis that a `memref.dim` asks for, if it is a constant and exists."""
    buffer, axis = dim.operands
    number = axis.owner.attributes["value"].value if _defined_by(axis, "arith.constant", "index.constant") else -1
    return number if 0 <= number < buffer.type.rank else None


def is_recoverable(dim: Any, forms: Forms) -> bool:
    buffer, axis = dim.operands[0], queried_axis(dim)
    return all(is_known(buffer, a, forms) for a in (range(buffer.type.rank) if axis is None else [axis]))

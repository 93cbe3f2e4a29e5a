"""How the tensors of an op are cut, if it runs slab by slab."""

from typing import NamedTuple

from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Hold
from ir_bridge.model.indices import Index, Shape
from ir_bridge.model.places import Origin
from ir_bridge.model.plan import Kind, Plan

SEPARATE = (Origin.BUFFER, Origin.ARGUMENT, Origin.CONSTANT)  # Two such roots share no memory that is written.


class Cut(NamedTuple):
    """An op's tensor, and the axis along which it is cut; None where each slab needs all of it."""

    value: Value
    axis: int | None
    is_written: bool


def leading_axis(shape: Shape) -> int | None:
    """The one along which a slab is a contiguous part of a dense buffer."""
    return next((axis for axis, size in enumerate(shape) if size != 1), None)


def with_size(shape: Shape, axis: int, size: Index) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _is_fixed(value: Value) -> bool:
    return value.tensor.shape is not None and all(value.tensor.shape)


def cut_axes(op: Op) -> dict[int, int | None] | None:
    """By slot, for a structured op that is cut along the leading axis of its first result. None if it cannot be.

    That loop is parallel, so each element's order of accumulation stays as it is.
    """
    access = op.behaviour
    if not (isinstance(access, Access) and access.writes and (loops := access.loops) and loops.axes):
        return None
    slots = [slot for slot, operand in enumerate(op.operands) if operand.buffered]
    if loops.uses_index or access.repeats_body or not all(_is_fixed(op.operands[slot]) for slot in slots):
        return None
    first = access.writes[0].slot
    axis = leading_axis(op.operands[first].sizes)
    loop = None if axis is None else loops.axes[first][axis]
    if loop is None or any(walked.count(loop) > 1 for walked in loops.axes):
        return None
    axes = {slot: loops.axes[slot].index(loop) if loop in loops.axes[slot] else None for slot in slots}
    return None if any(axes[write.slot] is None for write in access.writes) else axes


def cuts(plan: Plan, op: Op) -> list[Cut] | None:
    """For a structured op or a fill that can run in slabs, each of its tensors."""
    if op in plan.function.effects or op in plan.splits:
        return None
    if isinstance(op.behaviour, Hold):
        is_fill = plan.arrivals[op].kind is Kind.FILL and _is_fixed(op.result)
        axis = leading_axis(op.result.sizes) if is_fill else None
        return None if axis is None else [Cut(op.result, axis, True)]
    if (axes := cut_axes(op)) is None:
        return None
    written = plan.written(op)
    return [Cut(value, axes[slot], value in written) for slot, value in plan.operands(op) if value.buffered]

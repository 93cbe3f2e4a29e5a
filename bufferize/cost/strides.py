"""What it costs to compute a tensor in the order of axes that its transpose asks for."""

from collections.abc import Iterator

from ir_bridge.describe.kernels import loops_in
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Hold, Insert, Spelled, View
from ir_bridge.model.function import Function
from ir_bridge.model.places import Box, Reshape, reshape_groups

Axis = int | None  # Of a tensor, the one along which its elements are adjacent.


def walks_in_other_order(function: Function, first: Value, transpose: Op) -> Iterator[tuple[Op, Value, int]]:
    """The ops that use the tensors from `first` to the transpose's source, if all those lie in its result.

    Each comes with 1 if its innermost loop gets a stride by that, with -1 if it loses one, and otherwise with 0.
    """
    assert isinstance(transpose.behaviour, Access) and transpose.behaviour.remap
    slot, box = transpose.behaviour.remap
    last = _last_axis(transpose.result)
    adjacent = box.axes.index(last) if box and last is not None and last in box.axes else None
    for value, axis in _way_back(function, transpose.operands[slot], adjacent, first):
        for op, slot in function.uses[value]:
            if isinstance(op.behaviour, Access | Insert) and op is not transpose:
                yield op, value, _change(op, slot, axis)


def _last_axis(value: Value) -> Axis:
    return max((axis for axis, size in enumerate(value.sizes) if size != 1), default=None)


def _change(op: Op, slot: int, adjacent: Axis) -> int:
    last, loops = _last_axis(op.operands[slot]), getattr(op.behaviour, "loops", None)
    if not (loops and slot < len(loops.maps)):
        return int(adjacent != last)
    innermost = max((loop for loop, size in enumerate(loops.sizes) if size != 1), default=None)
    walked = next((axis for axis, e in enumerate(loops.maps[slot].results) if innermost in loops_in(e)), None)
    return 0 if walked is None else int(walked != adjacent) - int(walked != last)


def _way_back(function: Function, start: Value, axis: Axis, end: Value) -> Iterator[tuple[Value, Axis]]:
    """The shortest one, through the tensors whose buffer each may share."""
    axes, later, pending = {start: axis}, dict[Value, Value](), [start]
    for value in pending:
        if value is end:
            break
        for earlier, along in _before(function, value, axes[value]):
            if earlier not in axes and earlier.shape is not None:
                axes[earlier], later[earlier] = along, value
                pending.append(earlier)
    found = end if end in axes else None
    while found:
        yield found, axes[found]
        found = later.get(found)


def _before(function: Function, value: Value, axis: Axis) -> list[tuple[Value, Axis]]:
    if join := function.joins.get(value):
        inits = function.joins[join.follows].sources if join.follows else []
        return [(source, axis) for source, _ in (*join.sources, *inits)]
    if (op := value.owner) is None:
        return []
    sources: list[Value] = []
    match op.behaviour:
        case View(step):
            return [(op.operands[0], axis if step is None else _source_axis(op.operands[0], step, axis))]
        case Hold(user=user):
            writes = user.behaviour.writes if user and isinstance(user.behaviour, Access) else []
            sources = [*op.operands, *(user.operands[slot] for write in writes for slot in write.pointwise if user)]
        case Access(writes=writes):
            sources = [op.operands[write.slot] for write in writes if write.result in (value, None)]
        case Insert() | Spelled():
            sources = op.operands[isinstance(op.behaviour, Insert) :]
    return [(source, axis if len(source.shape or ()) == len(value.sizes) else None) for source in sources]


def _source_axis(source: Value, step: Box | Reshape, axis: Axis) -> Axis:
    if isinstance(step, Box):
        return step.axes.index(axis) if axis is not None and axis in step.axes else None
    merged = next((sources for sources, targets in reshape_groups(source.sizes, step) if axis in targets), ())
    return max((one for one in merged if source.sizes[one] != 1), default=None)

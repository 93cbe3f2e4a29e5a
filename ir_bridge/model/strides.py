"""Which ops walk a stride if a transpose does not run: its readers, or else the ops that compute its source."""

from collections.abc import Iterator

from ir_bridge.ir.attributes import loops_in
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Hold, Insert, Loop, Loops, Spelled, View, Yield
from ir_bridge.model.function import Function
from ir_bridge.model.places import Box, Step, reshape_groups

Axis = int | None  # Of a tensor, the one along which its elements are adjacent.


def walks_of_view(function: Function, value: Value, box: Box) -> Iterator[tuple[Op, int, int | None]]:
    """The readers of a tensor that is this view, each with its slot.

    And with 1 if its innermost loop gets a stride by that, -1 if it loses one, and otherwise 0; None without loops.
    """
    moving = [axis for axis in box.axes if axis is not None]
    for reader, slot, axes in _readers(function, value):
        loops = reader.behaviour.loops if isinstance(reader.behaviour, Access) else None
        if not (loops and loops.axes and axes):
            yield reader, slot, None
            continue
        innermost = _innermost(loops)
        walked = next((axes[n] for n, loop in enumerate(loops.axes[slot]) if loop == innermost), None)
        yield reader, slot, 0 if walked is None else (walked in moving[:-1]) - (walked != _last_axis(value))


def wants_its_order(function: Function, value: Value, box: Box) -> bool:
    """Whether a transpose moves elements, and some reader may be worse off with a view in its place."""
    moved = [axis for axis in box.axes if axis is not None and value.sizes[axis] != 1]
    return moved != sorted(moved) and any(change in (None, 1) for _, _, change in walks_of_view(function, value, box))


def _readers(function: Function, value: Value) -> Iterator[tuple[Op, int, list[Axis] | None]]:
    """The ops that use the value or a view of it, with the value's innermost axis along each of that view's."""
    pending: list[tuple[Value, list[Axis] | None]] = [(value, list(range(len(value.sizes))))]
    while pending:
        current, axes = pending.pop()
        for op, slot in function.uses[current]:
            match op.behaviour:
                case Yield():
                    yield op, slot, None
                case Access() | Insert() | Loop():
                    yield op, slot, axes
                case View(step) if step and axes:
                    pending.append((op.result, _viewed_axes(axes, current, step)))
                case _ if op.results and op.result.buffered:
                    pending.append((op.result, axes))


def _viewed_axes(axes: list[Axis], source: Value, step: Step) -> list[Axis]:
    if isinstance(step, Box):
        return [axes[step.axes.index(axis)] if axis in step.axes else None for axis in range(len(step.shape))]
    viewed: list[Axis] = [None] * len(step.shape)
    for sources, targets in reshape_groups(source.sizes, step):
        innermost = next((axes[axis] for axis in reversed(sources) if source.sizes[axis] != 1), None)
        for target in targets:
            viewed[target] = innermost
    return viewed


def _innermost(loops: Loops) -> int | None:
    return max((loop for loop, size in enumerate(loops.sizes) if size != 1), default=None)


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
    innermost = _innermost(loops)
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


def _source_axis(source: Value, step: Step, axis: Axis) -> Axis:
    if isinstance(step, Box):
        return step.axes.index(axis) if axis is not None and axis in step.axes else None
    merged = next((sources for sources, targets in reshape_groups(source.sizes, step) if axis in targets), ())
    return max((one for one in merged if source.sizes[one] != 1), default=None)

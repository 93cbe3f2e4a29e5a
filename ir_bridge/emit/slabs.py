"""The loop in which ops run slab by slab."""

from ir_bridge.emit.buffers import Buffers
from ir_bridge.emit.moves import emit_fill
from ir_bridge.emit.structured import structured_op
from ir_bridge.ir.ops import Block, Value
from ir_bridge.ir.types import INDEX
from ir_bridge.model.behaviour import Access
from ir_bridge.model.indices import Index, Symbol, static_shape, variable
from ir_bridge.model.places import Box, Place, Reshape
from ir_bridge.model.plan import Plan, SlabLoop
from ir_bridge.model.slabs import cut_axes, leading_axis, with_size


def emit_slab_loop(buffers: Buffers, loop: SlabLoop) -> None:
    plan, w, counter = buffers.plan, buffers.w, Value(INDEX)
    made, number = w.make("scf.for", [w.index(0), w.index(loop.count), w.index(1)]), variable(Symbol(counter))
    with w.region(made, [counter]):
        for op in loop.ops:
            w.location = op.location
            if isinstance(op.behaviour, Access) and op.behaviour.loops:
                axes = cut_axes(op) or {}
                memrefs = [
                    buffers.at(_slab(plan, value, axes[slot], number, loop.count)) if value.buffered else value
                    for slot, value in plan.operands(op)
                ]
                inner, arguments = structured_op(buffers, op, op.behaviour.loops, memrefs)
                inner.regions = [[Block(arguments, op.body.ops)]]
                w.append(inner)
            elif scalar := plan.arrivals[op].source:
                emit_fill(
                    buffers, scalar, _slab(plan, op.result, leading_axis(op.result.sizes), number, loop.count), {}
                )
        w.add("scf.yield")
    w.append(made)


def _slab(plan: Plan, value: Value, axis: int | None, number: Index, count: int) -> Place:
    place = plan.places[value]
    if axis is None:
        return place
    rows = (static_shape(value.sizes)[axis] or 0) // count
    shape = with_size(value.sizes, axis, rows)
    if place.root in plan.slab_buffers:
        return plan.slab_buffers[place.root].view(Reshape(shape))
    return place.view(Box.window(with_size((0,) * len(shape), axis, number * rows), shape))

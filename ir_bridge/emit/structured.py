"""Structured ops on memrefs: as they are, or as a `linalg.generic` with more inputs or with split loops."""

from dataclasses import replace
from itertools import accumulate
from math import prod

from ir_bridge.describe.linalg import as_generic, reductions
from ir_bridge.emit.buffers import Buffers
from ir_bridge.emit.views import geometry, reinterpret, type_of
from ir_bridge.ir.attributes import projection
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import Folded, Layout
from ir_bridge.model.behaviour import Loops
from ir_bridge.model.indices import Index, static
from ir_bridge.model.layouts import layout_of


def structured_op(buffers: Buffers, op: Op, loops: Loops) -> tuple[Op, list[Value]]:
    """The op without its region, and the arguments that the region is to have."""
    plan, w = buffers.plan, buffers.w
    operands, arguments = plan.operands(op), list(op.body.arguments)
    splits = plan.splits.get(op, {})
    if len(operands) == len(op.operands) and not splits:
        return w.make(op.name, [buffers.of(value) for value in op.operands], [], op.attributes), arguments
    extra = operands[len(op.operands) :]
    order = [*range(loops.inputs), *range(len(op.operands), len(operands)), *range(loops.inputs, len(op.operands))]
    operands = [operands[position] for position in order]
    # The body's argument for such an init becomes that of the new input.
    arguments[loops.inputs : loops.inputs] = [op.body.arguments[slot] for slot, _ in extra]
    for slot, _ in extra:
        arguments[slot + len(extra)] = Value(op.body.arguments[slot].type)
    maps, reduced = [loops.maps[slot] for slot, _ in operands], reductions(op, loops)
    if splits and loops.axes:
        firsts = [0, *accumulate(len(splits.get(loop, (1,))) for loop in range(len(loops.sizes)))]

        def parts(loop: int | None) -> list[int | None]:
            return [None] if loop is None else list(range(firsts[loop], firsts[loop + 1]))

        maps = [
            projection(firsts[-1], [part for loop in loops.axes[slot] for part in parts(loop)]) for slot, _ in operands
        ]
        reduced = frozenset(part for loop in reduced for part in parts(loop) if part is not None)
        memrefs = [_split(buffers, value, loops.axes[slot], splits) for slot, value in operands]
    else:
        memrefs = [buffers.of(value) for _, value in operands]
    made = w.make("linalg.generic", memrefs, [], as_generic(op, maps, reduced, loops.inputs + len(extra)))
    made.source = op
    return made, arguments


def _split(buffers: Buffers, value: Value, loops: list[int | None], splits: dict[int, tuple[int, ...]]) -> Value:
    """A view of the operand with one axis for each of the split loops."""
    if not value.buffered or not any(loop in splits for loop in loops):
        return buffers.of(value)
    place = buffers.plan.places[value]
    memref, layout = buffers.at(place), layout_of(place)
    offset, strides = geometry(buffers.w, memref)
    factors: list[tuple[Index, Index]] = []
    for axis, loop in enumerate(loops):
        if isinstance(layout, Folded) and len(layout.axes[axis]) > 1:
            factors += layout.axes[axis]
            continue
        stride = layout.axes[axis][0][1] if isinstance(layout, Folded) else strides[axis]
        sizes = splits.get(-1 if loop is None else loop)
        factors += (
            [(size, stride * prod(sizes[n + 1 :])) for n, size in enumerate(sizes)]
            if sizes
            else [(value.sizes[axis], stride)]
        )
    shape, strides = tuple(size for size, _ in factors), tuple(stride for _, stride in factors)
    kind = replace(type_of(memref), shape=static(shape), layout=Layout(static([offset])[0], static(strides)))
    return reinterpret(buffers.w, memref, kind, offset, shape, strides)

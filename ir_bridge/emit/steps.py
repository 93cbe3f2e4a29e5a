"""The loop for an op whose result overlaps an input of another width. Within one step, they do not overlap."""

from ir_bridge.emit.buffers import Buffers
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import INDEX
from ir_bridge.model.behaviour import Loops
from ir_bridge.model.indices import Symbol, variable
from ir_bridge.model.places import Box


def emit_in_steps(buffers: Buffers, op: Op, loops: Loops, count: int) -> None:
    w, counter = buffers.w, Value(INDEX)
    assert loops.axes is not None
    cut, rows = next((loop, n // count) for loop, n in zip(loops.axes[-1], op.result.sizes, strict=True) if n != 1)
    made, first = w.make("scf.for", [w.index(0), w.index(count), w.index(1)]), variable(Symbol(counter)) * rows

    def part(value: Value, axes: list[int | None]) -> Value:
        sizes = [rows if loop == cut else size for loop, size in zip(axes, value.sizes, strict=True)]
        return buffers.at(buffers.plan.places[value].view(Box.window([first * (n == cut) for n in axes], sizes)))

    with w.region(made, [counter]):
        operands = [part(v, axes) if v.buffered else v for v, axes in zip(op.operands, loops.axes, strict=True)]
        step = w.make(op.name, operands, [], op.attributes)
        step.regions = [[Block(list(op.body.arguments), op.body.ops)]]
        w.append(step)
        w.add("scf.yield")
    w.append(made)

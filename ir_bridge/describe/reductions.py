"""An `scf.parallel` that reduces tensors becomes nested `scf.for` loops, which can carry their buffers."""

from dataclasses import replace

from ir_bridge.ir.attributes import discardable, segments
from ir_bridge.ir.ops import Block, Op, Value, walk
from ir_bridge.ir.types import TensorType


def sequentialize_reductions(function: Op) -> None:
    for op in reversed([op for op in walk(function.blocks) if op.name == "scf.parallel"]):  # Inner ones first.
        if any(isinstance(result.type, TensorType) for result in op.results):
            _sequentialize(op)


def _sequentialize(loop: Op) -> None:
    lowers, uppers, steps, inits = segments(loop)
    variables, (*ops, reduce) = loop.body.arguments, loop.body.ops
    carried, yielded = [Value(init.type) for init in inits], []
    for total, addend, block in zip(carried, reduce.operands, reduce.blocks, strict=True):
        names = dict(zip(block.arguments, (total, addend), strict=True))
        for op in walk([block]):
            op.operands = [names.get(operand, operand) for operand in op.operands]
        ops += block.ops[:-1]
        yielded += block.terminator.operands
    loop.name, loop.attributes = "scf.for", discardable(loop)
    for axis in reversed(range(len(variables))):
        level = replace(loop, results=[Value(init.type) for init in inits]) if axis else loop
        given = [Value(init.type) for init in inits] if axis else inits
        terminator = replace(reduce, name="scf.yield", operands=yielded, attributes={}, regions=[])
        body = Block([variables[axis], *carried], [*ops, terminator], level)
        level.operands, level.regions = [lowers[axis], uppers[axis], steps[axis], *given], [[body]]
        for op in body.ops:
            op.block = body
        for result in level.results:
            result.owner = level
        ops, carried, yielded = [level], given, list(level.results)

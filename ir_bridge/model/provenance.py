"""Find the operands and values of the input that those of a described function stand for."""

from typing import NamedTuple

from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Foreign, Hold, View, Yield
from ir_bridge.model.function import Function


class Operand(NamedTuple):
    op: Op
    slot: int


class Definition(NamedTuple):
    op: Op
    position: int
    is_argument: bool  # Of one of the op's blocks; otherwise it is a result.
    value: Value


def definition(function: Function, value: Value) -> Definition | None:
    """A tensor on the way to an op's result counts as that result."""
    while (op := value.owner) and op.operands and _only_hands_on(function, op):
        value = op.operands[0]
    op = function.definer(value)
    if (source := op.source) is None:
        return None
    if isinstance(op.behaviour, Foreign) and source.name != "bufferization.to_tensor" and op.operands:
        return _stays_a_tensor(source, op.operands[0])
    if value.owner:
        position = op.results.index(value)
        values = source.results
    else:
        assert value.block is not None
        position = value.block.arguments.index(value)
        values = source.blocks[op.blocks.index(value.block)].arguments if op.name == source.name else []
    return Definition(source, position, not value.owner, values[position]) if position < len(values) else None


def _stays_a_tensor(source: Op, memref: Value) -> Definition | None:
    """The result or argument of an op that is not bufferized, from the memref through which it is read."""
    for values in (source.results, *(block.arguments for block in source.blocks)):
        if memref.owner and memref.owner.operands and (tensor := memref.owner.operands[0]) in values:
            return Definition(source, values.index(tensor), values is not source.results, tensor)
    return None


def _only_hands_on(function: Function, op: Op) -> bool:
    """Whether describing added this hold or view, so that the input has no name for its result."""
    if not isinstance(op.behaviour, (Hold, View)):
        return False
    has_user = isinstance(op.behaviour, Hold) and op.behaviour.user is not None
    return has_user or op.source is function.definer(op.operands[0]).source


def operand(function: Function, op: Op, slot: int) -> Operand | None:
    """None where the op uses a tensor that the input does not have."""
    if isinstance(op.behaviour, Hold):
        return held_operand(function, op)
    source, defined = op.source, definition(function, op.operands[slot])
    if source is None or defined is None:
        return None
    assert op.block is not None
    if isinstance(op.behaviour, Yield) and (owner := op.block.owner):
        if owner.name == source.name:
            source = source.blocks[owner.blocks.index(op.block)].terminator
    elif source.name == "vector.mask":
        source = source.body.ops[0]
    slots = [number for number, value in enumerate(source.operands) if value is defined.value]
    return Operand(source, slot if slot in slots else slots[-1]) if slots else None


def held_operand(function: Function, op: Op) -> Operand | None:
    """The operand that a hold gives a buffer to. For a slice, that is the operand of the `extract_slice`."""
    assert isinstance(op.behaviour, Hold)
    user = op.behaviour.user
    if user is None:
        return Operand(op.source, 0) if op.source and op.source.name == "tensor.extract_slice" else None
    return operand(function, user, user.operands.index(op.result)) if op.result in user.operands else None

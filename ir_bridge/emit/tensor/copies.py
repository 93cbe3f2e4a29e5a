"""The input function as it is, with an explicit copy wherever the plan copies a destination."""

from dataclasses import replace

from ir_bridge.ir.attributes import array
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.model.behaviour import Hold, Return, View, Yield
from ir_bridge.model.plan import COPYING, Plan
from ir_bridge.model.provenance import Operand, held_operand

_ADMIT_NO_COPY = ("vector.mask", "scf.forall.in_parallel")  # A copy for an op in their region stands before them.


def with_copies(plan: Plan) -> Op:
    copied: set[Operand] = set()
    for op, arrival in plan.arrivals.items():
        hold = op.behaviour
        if isinstance(hold, Hold) and arrival.kind in COPYING:
            is_handed_on = hold.user and isinstance(hold.user.behaviour, (Yield, Return, View))
            if not is_handed_on and op.result.tensor.shape is not None and (found := held_operand(plan.function, op)):
                copied.add(found)
    assert plan.function.op.source is not None
    return _rewrite(plan.function.op.source, copied, [])[0]


def _rewrite(op: Op, copied: set[Operand], before: list[Op]) -> list[Op]:
    """The op, and what follows it. The copies of its operands go into `before`."""
    if not op.has_tensors:
        return [op]
    made = replace(op, operands=list(op.operands), regions=[])
    for region in op.regions:
        made.regions.append([Block(block.arguments) for block in region])
        for block, output in zip(region, made.regions[-1], strict=True):
            for child in block.ops:
                output.ops.extend(_rewrite(child, copied, before if op.name in _ADMIT_NO_COPY else output.ops))
    if op.name == "tensor.extract_slice" and (op, 0) in copied:  # Only the slice is copied.
        made.results = [Value(op.result.type)]
        return [made, _copy(made.result, op.result, op)]
    for slot, operand in enumerate(op.operands):
        if (op, slot) in copied:
            made.operands[slot] = Value(operand.type)
            before.append(_copy(operand, made.operands[slot], op))
    return [made]


def _copy(source: Value, result: Value, user: Op) -> Op:
    attributes = {"operandSegmentSizes": array([0, 1, 0], 32)}
    return Op("bufferization.alloc_tensor", [source], [result], attributes, [], user.location)

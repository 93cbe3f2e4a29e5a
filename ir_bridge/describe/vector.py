"""Vector ops that read or write tensors. MLIR lowers them to LLVM only where the last axis has the stride 1."""

from ir_bridge.describe.describer import MODELS, Describer, describes
from ir_bridge.describe.tensor import row_major
from ir_bridge.ir.attributes import segments
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import OtherType
from ir_bridge.mlir.decode import affine_map
from ir_bridge.model.behaviour import Access, Read, Write
from ir_bridge.model.indices import Index
from ir_bridge.model.places import Box


def _footprint(d: Describer, op: Op, vector: Value, indices: list[Value]) -> Box | None:
    """The elements that a transfer may touch; None for all, where a scalable vector hides their number."""
    assert isinstance(vector.type, OtherType)
    sizes: list[Index] = [1] * len(indices)
    for expression, lanes in zip(affine_map(op.attributes["permutation_map"]).results, vector.type.lanes, strict=False):
        if lanes is None:
            return None
        if expression.kind == "variable":
            sizes[expression.number] = lanes
    return Box.window([d.index(index) for index in indices], sizes)


def _access(d: Describer, op: Op, masked: bool) -> tuple[list[Value], list[Value], Access]:
    operands = [d.get(operand) for operand in op.operands]
    if op.name == "vector.transfer_read":
        read = Read(0, _footprint(d, op, op.result, segments(op)[1]))
        return operands, op.results, Access([read], needs_unit_stride=True)
    slot = int(op.name == "vector.transfer_write")
    held = operands[slot] = d.hold(operands[slot])
    if op.name == "vector.gather":  # Its offsets run through the tensor in row-major order.
        return operands, op.results, Access([Read(0, layout=row_major(held))])
    if op.name == "vector.scatter":
        write = Write(0, d.like(held), covers=False, layout=row_major(held))
    else:
        _, _, indices, mask = segments(op)
        part = _footprint(d, op, op.operands[0], indices)
        write = Write(
            1, d.like(held), part is not None and part.takes_all(held.shape) and not (mask or masked), part=part
        )
    assert write.result is not None
    return operands, [write.result], Access([], [write], needs_unit_stride=True)


@describes("vector.transfer_read", "vector.transfer_write", "vector.gather", "vector.scatter")
def _vector(d: Describer, op: Op) -> None:
    operands, results, access = _access(d, op, masked=False)
    d.add(op.name, operands, results, access, op.attributes)
    if access.writes:
        d.bind(op.result, results[0])


@describes("vector.mask")
def _mask(d: Describer, op: Op) -> None:
    """Described as the masked op, with the mask's operands behind its own and that op kept as a region."""
    inner = op.body.ops[0]
    if MODELS.get(inner.name) is not _vector:
        return MODELS["*"](d, op)
    operands, results, access = _access(d, inner, masked=True)
    described = d.add(
        op.name, [*operands, *op.operands], results if access.writes else op.results, access, op.attributes
    )
    kept = Op(inner.name, [], [], inner.attributes, [], inner.location)
    described.regions = [[Block([Value(operand.type) for operand in inner.operands], [kept])]]
    if access.writes:
        d.bind(op.result, results[0])

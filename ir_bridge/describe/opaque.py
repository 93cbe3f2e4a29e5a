"""Ops that stay on tensors. They only read what they get, and may keep it; what they give is read-only."""

from dataclasses import replace

from ir_bridge.describe.describer import Describer, describes
from ir_bridge.describe.memory import foreign
from ir_bridge.describe.timing import ahead_of_terminator, is_terminator, keep_for_regions
from ir_bridge.ir.dialects import NOT_LOWERED, SPARSE, is_exported, lowering_for
from ir_bridge.ir.ops import Block, Op, Value, captured
from ir_bridge.ir.types import Layout, MemRefType, TensorType
from ir_bridge.model.behaviour import Access, Loop, Read
from ir_bridge.model.effects import runs_at_once


def _is_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType)


def as_tensor(d: Describer, value: Value) -> Value:
    if not _is_tensor(value) or value in d.opaque:
        return value
    held, result = d.hold(d.get(value), escapes=True), Value(value.type)
    return d.add("tensor", [held], [result], Access([Read(0)], lends=(0,))).result


def adopt(d: Describer, value: Value) -> None:
    """Let bufferized ops read a tensor that stays one."""
    if isinstance(kind := value.type, TensorType):
        rank, is_dense = len(kind.shape or ()), d.settings.unknown_layout == "identity"
        layout = Layout.row_major(kind.shape or ()) if is_dense else Layout.unknown(rank)
        memref = MemRefType(kind.shape, kind.element, layout, d.settings.memory_space(kind))
        d.bind(
            value, foreign(d, d.scalar("bufferization.to_buffer", [value], memref, {"read_only": "unit"}), kind, False)
        )
        d.opaque.add(value)


def _with_operands(op: Op, operands: dict[Value, Value], blocks: dict[Block, Block]) -> Op:
    blocks |= {block: Block(block.arguments) for block in op.blocks}
    for block in op.blocks:
        blocks[block].ops = [_with_operands(child, operands, blocks) for child in block.ops]
    regions = [[blocks[block] for block in region] for region in op.regions]
    successors = tuple(blocks[block] for block in op.successors)
    return replace(
        op, operands=[operands.get(v, v) for v in op.operands], regions=regions, successors=successors, original=None
    )


def leave_whole(d: Describer, op: Op) -> None:
    if op.has_tensors and not d.settings.may_leave_tensors:
        raise d.refuse("tensors would be left in it", "pass --allow-unknown-ops to keep it on tensors")
    outer = dict.fromkeys([*op.operands, *captured(op)])
    d.append(_with_operands(op, {value: as_tensor(d, value) for value in outer}, {}))
    for result in op.results:
        adopt(d, result)


@describes("stay")
def leave_on_tensors(d: Describer, op: Op) -> None:
    """Tensor code in its regions is bufferized. The op may run that any number of times, and all at once."""
    has_code = any(
        child.has_tensors and (child.regions or child is not b.ops[-1]) for b in op.blocks for child in b.ops
    )
    is_simple = all(len(region) <= 1 and all(block.ops for block in region) for region in op.regions)
    is_payload = op.name.startswith(("linalg.", "tensor.", "vector.")) and any(
        map(_is_tensor, op.operands + op.results)
    )
    if not (has_code and is_simple) or is_payload or op.name.startswith(("func.", "builtin.")):
        return leave_whole(d, op)
    op = ahead_of_terminator(d, op) if is_terminator(op) else op
    if obstacle := keep_for_regions(d, op):
        if not d.settings.may_leave_tensors:
            raise d.refuse(*obstacle)
        return leave_whole(d, op)
    behaviour = Loop(parallel=True, hoists=False, opaque=True, sealed=is_terminator(op) or not runs_at_once(op))
    operands = [as_tensor(d, operand) for operand in op.operands]
    loop = d.op(op.name, operands, op.results, behaviour, op.attributes)
    for region in op.regions:
        if not region:
            loop.regions.append([])
            continue
        with d.inside(d.region(loop, region[0].arguments)):
            for argument in region[0].arguments:
                adopt(d, argument)
            d.describe(region[0].ops[:-1])
            if (terminator := region[0].terminator).regions and terminator.has_tensors:
                d.describe([terminator])
            else:
                leave_whole(d, terminator)
    d.append(loop)
    for result in op.results:
        adopt(d, result)
    return None


@describes("*")
def _unknown(d: Describer, op: Op) -> None:
    dialect = op.name.partition(".")[0]
    inner = [v for block in op.blocks for last in block.ops[-1:] for v in (*block.arguments, *last.operands)]
    is_container = op.regions and not any(map(_is_tensor, [*op.operands, *op.results, *inner]))
    is_container = is_container and all(len(region) <= 1 for region in op.regions) and not op.name.startswith("func.")
    if d.settings.allow_unknown_ops or is_container:
        return leave_on_tensors(d, op)
    if dialect == "sparse_tensor":
        raise d.refuse(*SPARSE)
    if is_exported(op.name):
        raise d.refuse(*NOT_LOWERED)
    if hint := lowering_for(dialect):
        raise d.refuse("it is not lowered to linalg yet", hint)
    hint = "pass --allow-unknown-ops to keep it on tensors, or describe it with --ops (docs/own-ops.md)"
    raise d.refuse("its buffer behaviour is unknown", hint)

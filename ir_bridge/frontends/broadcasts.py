"""StableHLO spells out each broadcast. In linalg, the op that reads one can do it with its indexing map."""

from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.scalars import is_known, scalar_of
from ir_bridge.mlir.bindings import ir


def absorb_broadcasts(module: Any) -> None:
    """The broadcasts themselves stay, for `canonicalize` to remove those that nothing reads any more."""
    for op in reversed(b.named(module, "linalg.generic")):
        maps = [attribute.value for attribute in op.attributes["indexing_maps"]]
        if not maps[-1].is_permutation:  # Otherwise an input may be all that gives a loop its length.
            continue
        with ir.InsertionPoint(op), op.location:
            for slot in range(op.attributes["operandSegmentSizes"][0]):
                op.operands[slot], results = _source(op.operands[slot], list(maps[slot].results))
                maps[slot] = ir.AffineMap.get(maps[slot].n_dims, 0, results)
        op.attributes["indexing_maps"] = ir.ArrayAttr.get([ir.AffineMapAttr.get(mapping) for mapping in maps])
        if len(op.operands) == 2 and _only_moves(op) and not isinstance(op.operands[0].type, ir.ShapedType):
            b.replace(op, lambda op: [b.fill(*op.operands)])


def _source(value: Any, position: list[Any]) -> tuple[Any, list[Any]]:
    """What to read, and where, for the element at this position."""
    if is_known(value):
        return scalar_of(value), []
    if (fill := b.producer(value, "linalg.fill")) is not None and fill.operands[0].type == value.type.element_type:
        return fill.operands[0], []
    if (op := b.producer(value, "linalg.generic")) is not None and len(op.operands) == 2 and _only_moves(op):
        read, written = (attribute.value for attribute in op.attributes["indexing_maps"])
        is_plain = all(isinstance(e, (ir.AffineDimExpr, ir.AffineConstantExpr)) for e in read.results)
        if is_plain and not read.is_permutation and written == ir.AffineMap.get_identity(len(position)):
            return op.operands[0], [
                position[e.position] if isinstance(e, ir.AffineDimExpr) else e for e in read.results
            ]
    return value, position


def _only_moves(op: Any) -> bool:
    first, *others = b.body(op).operations
    return not others and len(op.results) == 1 and first.operands[0] == b.body(op).arguments[0]

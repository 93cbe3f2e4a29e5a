"""What StableHLO with dynamic shapes needs beyond upstream. Its sizes, held in small tensors, become plain numbers."""

from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.ir.attributes import DYNAMIC
from ir_bridge.mlir.bindings import ir

_FROM_JAX = "jax.uses_shape_polymorphism"
_LONGEST_SHAPE = 16


def lower_shapes(module: Any) -> None:
    b.replace_all(module, {"stablehlo.dynamic_reshape": _reshape})
    for op in b.named(module, "stablehlo.dynamic_update_slice"):
        if not (op.operands[0].type.has_static_shape and op.operands[1].type.has_static_shape):
            b.replace(op, _update_slice)
    if not b.named(module, "stablehlo.get_dimension_size"):
        return
    for op in reversed(b.named(module, "stablehlo.reshape", "stablehlo.concatenate")):
        if _is_shape(op.result) and all(map(_has_scalars_at_hand, op.operands)):
            b.replace(op, _from_elements)
    b.replace_all(module, {"stablehlo.get_dimension_size": _dimension_size})
    for op in b.named(module, "stablehlo.custom_call"):
        if op.attributes["call_target_name"].value == "shape_assertion":
            b.replace(op, _assertion)
    for op in b.named(module, "stablehlo.dynamic_broadcast_in_dim") if _FROM_JAX in module.operation.attributes else ():
        # JAX never stretches a symbolic size, but does not say so.
        fixed = [axis for axis, size in enumerate(op.operands[0].type.shape) if size != 1]
        op.attributes["known_nonexpanding_dimensions"] = ir.DenseI64ArrayAttr.get(fixed)


def restore_sizes(module: Any) -> None:
    """StableHLO takes each size to fit an i32, so the way there and back changes nothing."""
    for op in b.named(module, "arith.index_cast"):
        narrowing = b.producer(op.operands[0], "arith.index_cast")
        is_size = narrowing is not None and b.producer(narrowing.operands[0], "tensor.dim") is not None
        if is_size and op.operands[0].type.width >= 32:
            op.result.replace_all_uses_with(narrowing.operands[0])


def _reshape(op: Any) -> b.Values:
    return [b.create("tensor.reshape", map(b.signless, op.operands), [b.signless_type(op.result.type)]).result]


def _update_slice(op: Any) -> b.Values:
    """Upstream lowers it only for static shapes. The window is pushed back into the operand."""
    whole, piece, *starts = op.operands
    rank, offsets = whole.type.rank, []
    for axis, start in enumerate(starts):
        wanted = b.arith("maxsi", b.to_index(b.extract(b.signless(start)), b.is_unsigned(start)), b.index(0))
        offsets.append(b.arith("minsi", wanted, b.arith("subi", b.size(whole, axis), b.size(piece, axis))))
    sizes = b.sizes(piece, filter(piece.type.is_dynamic_dim, range(rank)))
    insertion = b.create(
        "tensor.insert_slice",
        [b.signless(piece), b.signless(whole), *offsets, *sizes],
        [b.signless_type(whole.type)],
        static_offsets=ir.DenseI64ArrayAttr.get([DYNAMIC] * rank),
        static_sizes=ir.DenseI64ArrayAttr.get(piece.type.shape),
        static_strides=ir.DenseI64ArrayAttr.get([1] * rank),
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 1, rank, len(sizes), 0]),
    )
    return [insertion.result]


def _is_shape(value: Any) -> bool:
    kind = value.type
    return bool(kind.rank == 1 and kind.has_static_shape and str(kind.element_type) in ("i32", "i64"))


def _has_scalars_at_hand(value: Any) -> bool:
    is_spelled_out = any(b.producer(value, name) is not None for name in ("stablehlo.constant", "tensor.from_elements"))
    return bool(value.type.rank == 0 or (is_spelled_out and _is_shape(value) and value.type.shape[0] <= _LONGEST_SHAPE))


def _from_elements(op: Any) -> b.Values:
    scalars = []
    for piece in op.operands:
        positions = [[b.index(at)] for at in range(piece.type.shape[0])] if piece.type.rank else [[]]
        scalars += [b.extract(piece, position) for position in positions]
    return [b.create("tensor.from_elements", scalars, [op.result.type]).result]


def _dimension_size(op: Any) -> b.Values:
    size = b.size(op.operands[0], op.attributes["dimension"].value)
    return [b.wrap(b.convert("arith.index_cast", size, op.result.type.element_type))]


def _assertion(op: Any) -> b.Values:
    b.create("cf.assert", [b.extract(op.operands[0])], msg=op.attributes["error_message"])
    return []

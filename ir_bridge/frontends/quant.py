"""The `quant` dialect. No memref can have its elements, so each is held as its storage type."""

import re
from collections.abc import Callable
from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.mlir.bindings import ir, run_passes, walk

_STORAGE = re.compile(r"!quant\.(?:uniform|any)<(?:[su]?i?(\d+)|(\w+))")
# Their ops only move elements, so they need no scale.
_MOVERS = ("affine", "arith", "bufferization", "cf", "func", "linalg", "ml_program", "scf", "tensor", "ub")


def lower_quant(module: Any, keeps_casts: bool, bufferizes: Callable[[str], bool]) -> None:
    """An op that stays on tensors keeps its types. Where the casts may stay, so may all unknown ops."""

    def takes_storage(op: Any) -> bool:
        is_ours = not keeps_casts or op.name.partition(".")[0] in _MOVERS
        return op.name == "quant.scast" or (is_ours and bufferizes(op.name))

    if not keeps_casts:
        for op in filter(_has_one_scale, b.named(module, "quant.qcast", "quant.dcast")):
            b.replace(op, _by_element)
        run_passes(module, "func.func(lower-quant-ops)")
    ops = list(walk(module))
    wanted = [[_stored(v.type) if takes_storage(op) else v.type for v in op.operands] for op in ops]
    for op in filter(takes_storage, ops):
        _retype(op)
    own_casts = b.named(module, "quant.scast")
    for op, types in zip(ops, wanted, strict=True):
        for slot, (operand, kind) in enumerate(zip(op.operands, types, strict=True)):
            with ir.InsertionPoint(op), op.location:
                op.operands[slot] = b.convert("quant.scast", operand, kind)
    for op in own_casts:
        op.result.replace_all_uses_with(op.operands[0])
        op.erase()


def _has_one_scale(op: Any) -> bool:
    types = op.operands[0].type, op.result.type
    return isinstance(types[0], ir.RankedTensorType) and types[0].rank > 0 and not any("{" in str(t) for t in types)


def _by_element(op: Any) -> b.Values:
    """Upstream would give each step of the formula a tensor of its own."""
    source, element = op.operands[0], op.result.type.element_type
    axes = range(source.type.rank)
    init = b.empty([(source, axis) for axis in axes], element)
    return [b.generic([(source, axes), (init, axes)], lambda x, _: b.create(op.name, [x], [element]).result)]


def _retype(op: Any) -> None:
    arguments = (value for region in op.regions for block in region.blocks for value in block.arguments)
    for value in (*op.results, *arguments):
        value.set_type(_stored(value.type))
    for name, attribute in list(op.attributes.items()):
        if name in ("function_type", "type") and isinstance(attribute, ir.TypeAttr):
            op.attributes[name] = ir.TypeAttr.get(_stored(attribute.value))


def _stored(kind: Any) -> Any:
    if isinstance(kind, ir.FunctionType):
        return ir.FunctionType.get([*map(_stored, kind.inputs)], [*map(_stored, kind.results)])
    is_tensor = isinstance(kind, ir.RankedTensorType | ir.UnrankedTensorType)
    if not (found := _STORAGE.match(str(kind.element_type if is_tensor else kind))):
        return kind
    element = ir.Type.parse(found[2] or f"i{found[1]}")
    with ir.Location.unknown():
        if isinstance(kind, ir.RankedTensorType):
            return ir.RankedTensorType.get(kind.shape, element, kind.encoding)
        return ir.UnrankedTensorType.get(element) if is_tensor else element

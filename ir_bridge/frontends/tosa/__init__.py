"""TOSA. We lower the convolutions, rescales and sums, which decide a quantized model's cost.

Upstream passes lower the rest.
"""

from collections.abc import Callable
from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.tosa.batch import infer_shapes
from ir_bridge.frontends.tosa.convolutions import lower_convolutions
from ir_bridge.frontends.tosa.fusion import fuse_elementwise
from ir_bridge.frontends.tosa.rescale import lower_rescales
from ir_bridge.frontends.tosa.sums import lower_sums
from ir_bridge.frontends.tosa.tensors import integer
from ir_bridge.mlir.bindings import ir, run_passes

_TO_LINALG = """
    func.func(tosa-to-scf, tosa-to-linalg-named, tosa-to-linalg),
    tosa-to-arith{include-apply-rescale=true}, tosa-to-tensor, resolve-shaped-type-result-dims, canonicalize"""


def lower_tosa(module: Any, bounded_axes: Callable[[str], set[int]]) -> None:
    infer_shapes(module, bounded_axes)
    run_passes(module, "func.func(tosa-layerwise-constant-fold, canonicalize)")
    lower_convolutions(module)
    lower_rescales(module)
    lower_sums(module)
    b.replace_all(module, {"tosa.concat": _concat})
    run_passes(module, _TO_LINALG)
    fuse_elementwise(module)
    run_passes(module, "canonicalize")
    for op in b.named(module, "builtin.unrealized_conversion_cast"):
        if isinstance(op.result.type, ir.RankedTensorType):
            b.replace(op, lambda op: [b.convert("tensor.bitcast", op.operands[0], op.result.type)])


def _concat(op: Any) -> b.Values:
    """Upstream makes insertions of it, which no tile loop goes through."""
    axis = ir.IntegerAttr.get(integer(64), op.attributes["axis"].value)
    return [b.create("tensor.concat", list(op.operands), [op.result.type], dim=axis).result]

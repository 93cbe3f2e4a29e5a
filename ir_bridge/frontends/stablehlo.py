"""StableHLO and CHLO, as JAX exports them. Upstream passes do all that they can."""

from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.broadcasts import absorb_broadcasts
from ir_bridge.frontends.hlo_attributes import first_unread
from ir_bridge.frontends.hlo_products import lower_products
from ir_bridge.frontends.hlo_quantized import lower_quantized
from ir_bridge.frontends.hlo_regions import LOWERINGS
from ir_bridge.frontends.hlo_shapes import lower_shapes, restore_sizes
from ir_bridge.frontends.hlo_windows import lower_windows
from ir_bridge.frontends.numbers import saturated
from ir_bridge.frontends.scalars import scalarize
from ir_bridge.mlir.bindings import ir, run_passes

# No pass here merges equal ops. That would undo the recomputation which `jax.checkpoint` asks for.
_PREPARE = """
    func.func(stablehlo-legalize-composite-to-call), inline,
    func.func(chlo-legalize-to-stablehlo, stablehlo-complex-math-expander), canonicalize"""


def lower_stablehlo(module: Any) -> None:
    run_passes(module, _PREPARE)
    refusal = first_unread(module)
    lower_quantized(module)
    for op in b.named(module, "stablehlo.while"):
        _use_invariants_directly(op)
    for op in b.named(module, "stablehlo.gather", "stablehlo.dynamic_slice", "stablehlo.dynamic_update_slice"):
        _bound_unsigned_starts(op)
    lower_shapes(module)
    lower_products(module)
    lower_windows(module)
    b.replace_all(module, LOWERINGS | {"stablehlo.optimization_barrier": lambda op: list(op.operands)})
    run_passes(module, "stablehlo-legalize-to-linalg")
    if refusal:  # Only now, since an op that has no lowering at all is refused for that.
        raise refusal
    for op in b.named(module, "arith.fptosi", "arith.fptoui"):
        if isinstance(op.result.type, ir.IntegerType):
            b.replace(op, lambda op: [saturated(op.operands[0], op.result.type, op.name == "arith.fptoui")])
    run_passes(module, "canonicalize")
    scalarize(module)
    absorb_broadcasts(module)
    run_passes(module, "canonicalize")
    restore_sizes(module)
    run_passes(module, "canonicalize")
    for op in b.named(module, "builtin.unrealized_conversion_cast"):
        if _changes_signedness(op):
            b.replace(op, lambda op: [b.convert("tensor.bitcast", op.operands[0], op.result.type)])


def _use_invariants_directly(loop: Any) -> None:
    """JAX passes all that a loop reads through it, its limit included."""
    test, step = b.body(loop, 0), b.body(loop, 1)
    for slot, (init, yielded) in enumerate(zip(loop.operands, list(step.operations)[-1].operands, strict=True)):
        if yielded == step.arguments[slot] and yielded.type == init.type:
            for value in (test.arguments[slot], step.arguments[slot], loop.results[slot]):
                value.replace_all_uses_with(init)


def _bound_unsigned_starts(op: Any) -> None:
    """As an index, a start of 2⁶³ or more would be negative, and be pushed to the wrong end."""
    for slot in range(1 + (op.name == "stablehlo.dynamic_update_slice"), len(op.operands)):
        if str((start := op.operands[slot]).type.element_type) == "ui64":
            with ir.InsertionPoint(op), op.location:
                bounds = (ir.Attribute.parse(f"dense<{bound}> : tensor<ui64>") for bound in (0, 2**63 - 1))
                low, high = (b.create("stablehlo.constant", [], [bound.type], value=bound).result for bound in bounds)
                op.operands[slot] = b.create("stablehlo.clamp", [low, start, high], [start.type]).result


def _changes_signedness(cast: Any) -> bool:
    kinds = b.types_of([*cast.operands, *cast.results])
    is_integral = (isinstance(k, ir.RankedTensorType) and isinstance(k.element_type, ir.IntegerType) for k in kinds)
    return len(kinds) == 2 and all(is_integral) and kinds[0].element_type.width == kinds[1].element_type.width

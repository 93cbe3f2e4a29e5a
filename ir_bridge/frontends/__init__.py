"""Lower what exporters write to `tensor`, `linalg` and `scf` ops, before anything is described."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ir_bridge.ir.dialects import IMPORTED, is_exported
from ir_bridge.ir.ops import Op, walk
from ir_bridge.ir.types import TensorType
from ir_bridge.mlir.read import SIGNATURE, Module, read


@dataclass(kw_only=True)
class BatchOfOne(Module):
    """A model that was converted for a batch of 1, and the way to convert it for any."""

    opened: Callable[[], Module]


def lower_exported(
    module: Module,
    keeps: Callable[[str], bool],
    donates: Callable[[str, int], bool],
    bounded_axes: Callable[[str], set[int]],
    bufferizes: Callable[[str], bool],
) -> None:
    """`keeps` tells by its name whether an op is to stay. The MLIR that was read is left as it is."""
    if module.written is not None:
        return
    if isinstance(module, BatchOfOne) and bounded_axes("main"):
        opened = module.opened()
        module.op, module.context, module.aim = opened.op, opened.context, None
    names, wraps_scalars, is_quantized = set[str](), False, False
    for op in walk(module.op.blocks):
        names.add(op.name)
        is_quantized = is_quantized or (op.has_tensors and _gives_quantized(op))
        if op.regions and op.has_tensors and op.name.startswith("linalg.") and not wraps_scalars:
            wraps_scalars = any(map(_gives_rank_0, walk(op.blocks)))
    exported = set(filter(is_exported, names))
    if exported or wraps_scalars or is_quantized or IMPORTED in module.op.attributes:
        from ir_bridge.frontends.lowering import lower  # Most inputs need none of it.
        from ir_bridge.frontends.quant import lower_quant

        elements = (
            partial(lower_quant, keeps_casts=keeps("quant.dcast"), bufferizes=bufferizes) if is_quantized else None
        )
        lowered = read(
            lower(module, exported, set(filter(keeps, exported)), donates, bounded_axes, elements), module.name
        )
        module.written, module.op, module.context = module.op.original, lowered.op, lowered.context


def _gives_quantized(op: Op) -> bool:
    sides = op.attributes[SIGNATURE] if op.name == "func.func" else [[value.type for value in op.results]]
    return any(isinstance(t, TensorType) and t.element.text.startswith("!quant.") for side in sides for t in side)


def _gives_rank_0(op: Op) -> bool:
    return op.has_tensors and any(isinstance(v.type, TensorType) and v.type.shape == () for v in op.results)

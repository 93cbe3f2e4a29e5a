"""Count the scalar ops that a program's ops on tensors run."""

from collections.abc import Iterable
from math import prod

from bufferize.cost.work import LARGEST, UNKNOWN_SIZE, estimate
from ir_bridge.ir.detours import TILE_LOOP
from ir_bridge.ir.ops import Op, walk
from ir_bridge.ir.types import TensorType
from ir_bridge.mlir.read import MAPS
from ir_bridge.model.behaviour import Access

SOFTMAX_OPS = 5  # For each element: the maximum, a difference, an exponential, the sum and a quotient.
_FREE = ("arith.constant", "linalg.index", "linalg.yield", "scf.yield")


def scalar_ops(op: Op) -> int:
    """For each point of a structured op. Where a tile starts is a part of its addresses, like `linalg.index`."""
    return sum(child.name not in _FREE and TILE_LOOP not in child.attributes for child in walk(op.blocks))


def written_arithmetic(op: Op) -> int:
    """Of an op of the input, without what the blocks of loops and branches hold."""
    shapes = [kind.shape or () if isinstance(kind := operand.type, TensorType) else () for operand in op.operands]
    if MAPS in op.attributes:
        axes = (zip(m.results, shape, strict=False) for m, shape in zip(op.attributes[MAPS], shapes, strict=True))
        extents = {e.number: size for some in axes for e, size in some if e.kind == "variable"}
        return scalar_ops(op) * _points(extents.values())
    if op.name.startswith(("arith.", "math.", "linalg.softmax")) and any(shapes):
        return max(map(_points, shapes)) * (SOFTMAX_OPS if op.name == "linalg.softmax" else 1)
    return 0


def described_arithmetic(op: Op) -> int:
    """Of one run of a described op."""
    if not isinstance(op.behaviour, Access):
        return 0
    if op.behaviour.loops:
        return min(LARGEST, scalar_ops(op) * prod(map(estimate, op.behaviour.loops.sizes)))
    return SOFTMAX_OPS * prod(map(estimate, op.result.sizes)) if op.name == "linalg.softmax" else 0


def _points(sizes: Iterable[int | None]) -> int:
    return prod(UNKNOWN_SIZE if size is None else size for size in sizes)

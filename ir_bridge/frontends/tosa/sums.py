"""TOSA sums along one axis at a time. Integers may be added in any order, so a chain of such sums is one op."""

from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.tosa.tensors import integer, reshaped

_SUM = "tosa.reduce_sum"


def lower_sums(module: Any) -> None:
    for op in b.named(module, _SUM):
        kind = op.result.type
        is_plain = kind.has_rank and kind.element_type == integer(32) and sum(size < 0 for size in kind.shape) <= 1
        if is_plain and len(list(op.result.uses)):
            b.replace(op, _lowered)
        elif is_plain:
            op.erase()


def _lowered(op: Any) -> b.Values:
    x, axes = op.operands[0], {op.attributes["axis"].value}
    while (earlier := b.producer(x, _SUM)) is not None and len(list(x.uses)) == 1:
        x, axes = earlier.operands[0], axes | {earlier.attributes["axis"].value}
    kept = [axis for axis in range(x.type.rank) if axis not in axes]
    zeros = b.fill(b.constant(0, integer(32)), b.empty([(x, axis) for axis in kept], integer(32)))
    totals = b.generic([(x, range(x.type.rank)), (zeros, kept)], lambda one, total: b.arith("addi", total, one))
    return [reshaped(totals, op.result.type)]

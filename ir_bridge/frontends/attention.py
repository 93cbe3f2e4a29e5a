"""`tm_tensor.attention` as two products and a softmax."""

from math import inf
from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.builder import Values
from ir_bridge.frontends.numbers import as_float, summed_in
from ir_bridge.frontends.refusals import Unsupported
from ir_bridge.mlir.bindings import ir


def attention(op: Any) -> Values:
    """softmax(query · keyᵀ · scale + mask) · value.

    As in PyTorch, a row that is masked out altogether gives zeros, and narrow floats are rounded only at the end.
    """
    query, key, value, *masks, output = op.operands
    if not all(isinstance(tensor.type.element_type, ir.FloatType) for tensor in (query, key, value, output)):
        raise Unsupported(op, "its elements are not floats")
    if any(not (isinstance(kind := m.type.element_type, ir.FloatType) or str(kind) == "i1") for m in masks):
        raise Unsupported(op, "its mask is neither of floats nor of i1")
    element, rank = summed_in(output.type.element_type), query.type.rank
    *batch, row, column, depth = range(rank + 1)
    rows, cells = [*batch, row], [*batch, row, column]

    def filled(tensor: Any, number: float) -> Any:
        return b.fill(b.constant(number, element), tensor)

    def add_product(left: Any, right: Any, total: Any) -> Any:
        return b.arith("addf", total, b.arith("mulf", as_float(left, element), as_float(right, element)))

    def masked(entry: Any, score: Any) -> Any:
        if isinstance(entry.type, ir.FloatType):
            return b.arith("addf", score, as_float(entry, element))
        return b.arith("select", entry, score, b.constant(-inf, element))

    def weight(top: Any, score: Any) -> Any:
        is_masked_out = b.compare_floats("oeq", top, b.constant(-inf, element))
        shift = b.arith("select", is_masked_out, b.constant(0, element), top)
        return b.arith("math.exp", b.arith("subf", score, shift))

    def share(total: Any, part: Any) -> Any:  # The top score's weight is 1, so only a sum of 0 is less.
        return b.arith("divf", part, b.arith("maximumf", total, b.constant(1, element)))

    scale = _scale(op, element)
    per_row = [(query, axis) for axis in rows]
    scores = filled(b.empty([*per_row, (key, row)], element), 0)
    scores = b.generic([(query, [*rows, depth]), (key, [*batch, column, depth]), (scores, cells)], add_product)
    scores = b.generic([(scores, cells)], lambda score: b.arith("mulf", score, scale))
    for mask in masks:
        axes = [None if n == 1 else axis for n, axis in zip(mask.type.shape, cells[-mask.type.rank :], strict=True)]
        scores = b.generic([(mask, axes), (scores, cells)], masked)
    tops = filled(b.empty(per_row, element), -inf)
    tops = b.generic([(scores, cells), (tops, rows)], lambda *both: b.arith("maximumf", *both))
    weights = b.generic([(tops, rows), (scores, cells)], weight)
    sums = filled(b.empty(per_row, element), 0)
    sums = b.generic([(weights, cells), (sums, rows)], lambda *both: b.arith("addf", *both))
    shares = b.generic([(sums, rows), (weights, cells)], share)
    is_rounded = element != output.type.element_type
    totals = filled(b.empty([(output, axis) for axis in cells], element) if is_rounded else output, 0)
    totals = b.generic([(shares, cells), (value, [*batch, column, depth]), (totals, [*rows, depth])], add_product)
    if not is_rounded:
        return [totals]
    return [b.generic([(totals, cells), (output, cells)], lambda total, old: as_float(total, old.type))]


def _scale(op: Any, element: Any) -> Any:
    """By default it is 1 / √depth."""
    if "scale" in op.attributes:
        return b.constant(op.attributes["scale"].value, element)
    query = op.operands[0]
    depth = b.convert("arith.index_cast", b.size(query, query.type.rank - 1), ir.IntegerType.get_signless(64))
    return b.arith("divf", b.constant(1, element), b.arith("math.sqrt", b.convert("arith.sitofp", depth, element)))

"""torch-mlir's own ops, as loops and structured ops on tensors. Upstream lowers them only once they are on memrefs."""

from math import inf
from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.builder import Values
from ir_bridge.frontends.sorting import sort
from ir_bridge.mlir.bindings import ir


def lower_tm_tensor(module: Any) -> None:
    for op in b.named(module, *_LOWERINGS):
        if all(isinstance(operand.type, ir.RankedTensorType) for operand in op.operands):
            b.replace(op, _LOWERINGS[op.name])


def _scatter(op: Any) -> Values:
    updates, indices, original = op.operands

    def update(position: Values, carried: Values) -> Values:
        number, *window = position
        target = [b.index(0)] * (original.type.rank - len(window)) + window
        for column, axis in enumerate(op.attributes["dimension_map"]):
            target[axis] = b.arith("addi", target[axis], b.to_index(b.extract(indices, [number, b.index(column)])))
        (value,) = b.inline(b.body(op), [b.extract(updates, position), b.extract(carried[0], target)])
        return [b.insert(value, carried[0], target)]

    return b.loops(b.sizes(updates), [original], update)


def _scan(op: Any) -> Values:
    source, output, totals = op.operands
    axis, is_inclusive = op.attributes["dimension"].value, op.attributes["inclusive"].value
    length = b.size(source, axis)

    def scan_row(row: Values, carried: Values) -> Values:
        def step(at: Any, inner: Values) -> Values:
            term = b.extract(source, b.placed(row, axis, at if is_inclusive else b.arith("subi", at, b.index(1))))
            (total,) = b.inline(b.body(op), [inner[1], term])
            return [b.insert(total, inner[0], b.placed(row, axis, at)), total]

        start = b.placed(row, axis, b.index(0))
        first = b.extract(source, start) if is_inclusive else b.extract(carried[1], row)
        scanned, total = b.loop(b.index(1), length, [b.insert(first, carried[0], start), first], step)
        return [scanned, b.insert(total, carried[1], row) if list(op.results[1].uses) else carried[1]]

    def scan_rows() -> Values:
        return b.loops(b.sizes(totals), [output, totals], scan_row)

    if source.type.shape[axis] > 0:
        return scan_rows()
    has_elements = b.compare("ne", length, b.index(0))
    return b.branch(has_elements, [output.type, totals.type], scan_rows, lambda: [output, totals])


def _sort(op: Any) -> Values:
    def overtakes(earlier: Values, later: Values) -> Any:
        (is_in_order,) = b.inline(b.body(op), [scalar for both in zip(earlier, later, strict=True) for scalar in both])
        return b.negation(is_in_order)

    return sort(list(op.operands), op.attributes["dimension"].value, overtakes)


def _topk(op: Any) -> Values:
    """Each element sinks through the best ones so far. Of two equal ones, that with the lower index is better."""
    source, *numbers, best, best_numbers = op.operands
    axis = op.attributes["dimension"].value

    def offer(position: Values, carried: Values) -> Values:
        def sink(rank: Any, inner: Values) -> Values:
            values, indices, value, number = inner
            slot = [*position[:axis], rank, *position[axis + 1 :]]
            held, held_number = b.extract(values, slot), b.extract(indices, slot)
            (wins,), (loses,) = b.inline(b.body(op), [value, held]), b.inline(b.body(op), [held, value])
            wins_tie = b.arith("andi", b.compare("eq", wins, loses), b.compare("slt", number, held_number))
            takes_index = b.arith("ori", wins, wins_tie)
            return [
                b.insert(b.arith("select", wins, value, held), values, slot),
                b.insert(b.arith("select", takes_index, number, held_number), indices, slot),
                b.arith("select", wins, held, value),
                b.arith("select", takes_index, held_number, number),
            ]

        kind = best_numbers.type.element_type
        own = b.extract(numbers[0], position) if numbers else b.convert("arith.index_cast", position[axis], kind)
        return b.loop(b.index(0), b.size(best, axis), [*carried, b.extract(source, position), own], sink)[:2]

    return b.loops(b.sizes(source), [best, best_numbers], offer)


def _attention(op: Any) -> Values:
    """softmax(query · keyᵀ / √depth + mask) · value. A row that is masked out altogether gives zeros, as in PyTorch."""
    query, key, value, *masks, output = op.operands
    element, rank = output.type.element_type, query.type.rank
    *batch, row, column, depth = range(rank + 1)
    rows, cells = [*batch, row], [*batch, row, column]

    def filled(tensor: Any, number: float) -> Any:
        return b.fill(b.constant(number, element), tensor)

    def add_product(left: Any, right: Any, total: Any) -> Any:
        return b.arith("addf", total, b.arith("mulf", left, right))

    def masked(entry: Any, score: Any) -> Any:
        if isinstance(entry.type, ir.FloatType):
            return b.arith("addf", score, entry)
        return b.arith("select", entry, score, b.constant(-inf, element))

    def weight(top: Any, score: Any) -> Any:
        finite = b.arith("maximumf", top, b.arith("negf", _largest(element)))
        return b.arith("math.exp", b.arith("subf", score, finite))

    def share(total: Any, part: Any) -> Any:  # The top score's weight is 1, so only a sum of 0 is less.
        return b.arith("divf", part, b.arith("maximumf", total, b.constant(1, element)))

    count = b.convert("arith.index_cast", b.size(query, rank - 1), ir.IntegerType.get_signless(64))
    scale = b.arith("math.sqrt", b.convert("arith.sitofp", count, element))
    per_row = [(query, axis) for axis in rows]
    scores = filled(b.empty([*per_row, (key, row)], element), 0)
    scores = b.generic([(query, [*rows, depth]), (key, [*batch, column, depth]), (scores, cells)], add_product)
    scores = b.generic([(scores, cells)], lambda score: b.arith("divf", score, scale))
    for mask in masks:
        axes = [None if n == 1 else axis for n, axis in zip(mask.type.shape, cells[-mask.type.rank :], strict=True)]
        scores = b.generic([(mask, axes), (scores, cells)], masked)
    tops = filled(b.empty(per_row, element), -inf)
    tops = b.generic([(scores, cells), (tops, rows)], lambda *both: b.arith("maximumf", *both))
    weights = b.generic([(tops, rows), (scores, cells)], weight)
    sums = filled(b.empty(per_row, element), 0)
    sums = b.generic([(weights, cells), (sums, rows)], lambda *both: b.arith("addf", *both))
    shares = b.generic([(sums, rows), (weights, cells)], share)
    operands = [(shares, cells), (value, [*batch, column, depth]), (filled(output, 0), [*rows, depth])]
    return [b.generic(operands, add_product)]


def _largest(element: Any) -> Any:
    """The greatest finite number: its bits come just before those of infinity."""
    bits = ir.IntegerType.get_signless(element.width)
    infinity = b.convert("arith.bitcast", b.constant(inf, element), bits)
    return b.convert("arith.bitcast", b.arith("subi", infinity, b.constant(1, bits)), element)


_LOWERINGS = {
    "tm_tensor.scatter": _scatter,
    "tm_tensor.scan": _scan,
    "tm_tensor.sort": _sort,
    "tm_tensor.topk": _topk,
    "tm_tensor.attention": _attention,
}

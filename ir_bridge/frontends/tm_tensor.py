"""torch-mlir's own ops, as loops and structured ops on tensors. Upstream lowers them only once they are on memrefs."""

from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.attention import attention
from ir_bridge.frontends.builder import Values
from ir_bridge.frontends.numbers import as_float, is_nan, is_narrow_float, summed_in
from ir_bridge.frontends.refusals import unread_attribute
from ir_bridge.frontends.sorting import sort
from ir_bridge.mlir.bindings import ir


def lower_tm_tensor(module: Any) -> None:
    for op in b.named(module, *_LOWERINGS):
        if all(isinstance(operand.type, ir.RankedTensorType) for operand in op.operands):
            lowering, known = _LOWERINGS[op.name]
            if refusal := unread_attribute(op, (*known, "operandSegmentSizes")):
                raise refusal
            b.replace(op, lowering)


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
    length, element, operator = b.size(source, axis), output.type.element_type, b.sole_operator(b.body(op))
    is_widened = is_narrow_float(element) and operator in ("arith.addf", "arith.mulf")

    def held(scalar: Any) -> Any:
        return as_float(scalar, summed_in(element)) if is_widened else scalar

    def stored(total: Any) -> Any:
        return as_float(total, element) if is_widened else total

    def scan_row(row: Values, carried: Values) -> Values:
        def step(at: Any, inner: Values) -> Values:
            term = b.extract(source, b.placed(row, axis, at if is_inclusive else b.arith("subi", at, b.index(1))))
            total = b.arith(operator, inner[1], held(term)) if is_widened else b.inline(b.body(op), [inner[1], term])[0]
            return [b.insert(stored(total), inner[0], b.placed(row, axis, at)), total]

        start = b.placed(row, axis, b.index(0))
        first = b.extract(source, start) if is_inclusive else b.extract(carried[1], row)
        scanned, total = b.loop(b.index(1), length, [b.insert(first, carried[0], start), held(first)], step)
        return [scanned, b.insert(stored(total), carried[1], row) if list(op.results[1].uses) else carried[1]]

    def scan_rows() -> Values:
        return b.loops(b.sizes(totals), [output, totals], scan_row)

    if source.type.shape[axis] > 0:
        return scan_rows()
    has_elements = b.compare("ne", length, b.index(0))
    return b.branch(has_elements, [output.type, totals.type], scan_rows, lambda: [output, totals])


def _sort(op: Any) -> Values:
    def overtakes(earlier: Values, later: Values) -> Any:
        return b.arith("andi", b.negation(_in_order(op, earlier, later)), _in_order(op, later, earlier))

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
            wins, loses = _in_order(op, [value], [held]), _in_order(op, [held], [value])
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


def _in_order(op: Any, first: Values, second: Values) -> Any:
    """What the op's comparator says. For a plain `cmpf`, NaN is the greatest number, as in PyTorch."""
    arguments, (test, *rest) = list(b.body(op).arguments), b.body(op).operations
    scalars = [scalar for both in zip(first, second, strict=True) for scalar in both]
    if test.name == "arith.cmpf" and len(rest) == 1 and list(test.operands) == arguments[:2]:
        marks = [is_nan(key) for key in scalars[:2]]
        has_nan = b.arith("ori", *marks)
        for slot, mark in enumerate(marks):
            rank = b.convert("arith.uitofp", mark, scalars[slot].type)
            scalars[slot] = b.arith("select", has_nan, rank, scalars[slot])
    return b.inline(b.body(op), scalars)[0]


_LOWERINGS = {  # With the attributes that each one reads, or that only promise something.
    "tm_tensor.scatter": (_scatter, ("dimension_map", "unique_indices")),
    "tm_tensor.scan": (_scan, ("dimension", "inclusive")),
    "tm_tensor.sort": (_sort, ("dimension",)),
    "tm_tensor.topk": (_topk, ("dimension",)),
    "tm_tensor.attention": (attention, ("scale",)),
}

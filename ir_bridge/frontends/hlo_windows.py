"""The reductions and pools that upstream gets wrong or leaves, and the gradient of a pool that picks elements."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.builder import Axes, Values
from ir_bridge.frontends.hlo_regions import run_on_scalars
from ir_bridge.frontends.numbers import as_float, as_type, is_narrow_float, rounded, summed_in
from ir_bridge.frontends.refusals import Unsupported
from ir_bridge.mlir.bindings import ir

_ON_FLOATS = {"stablehlo.add": "addf", "stablehlo.multiply": "mulf"}


def lower_windows(module: Any) -> None:
    b.replace_all(module, {"stablehlo.select_and_scatter": _select_and_scatter})
    for op in b.named(module, "stablehlo.reduce", "stablehlo.reduce_window"):
        source, is_pool = op.operands[0], op.name.endswith("window")
        is_promoted = source.type.element_type != op.results[0].type.element_type
        is_idle = 0 in source.type.shape or not (is_pool or len(op.attributes["dimensions"]))
        if len(op.results) == 1 and (is_promoted or is_idle or _is_narrow_sum(op)):
            b.replace(op, _pool if is_pool else _reduce)


def numbers_of(op: Any, name: str, count: int) -> list[int]:
    """Strides, dilations or the sizes of a window. Each is 1 by default."""
    return list(op.attributes[name]) if name in op.attributes else [1] * count


def padding_of(op: Any, count: int) -> list[tuple[int, int]]:
    flat = list(op.attributes["padding"]) if "padding" in op.attributes else [0] * 2 * count
    return list(zip(flat[::2], flat[1::2], strict=True))


def padded(tensor: Any, filler: Any, edges: Mapping[int, tuple[int, int]], spreads: Mapping[int, int]) -> Any:
    """Along these axes its elements move apart to a distance, and then its edges grow or shrink."""
    shape, rank = list(tensor.type.shape), tensor.type.rank
    lows, highs = ([edges.get(axis, (0, 0))[side] for axis in range(rank)] for side in (0, 1))
    gaps = [spreads.get(axis, 1) - 1 for axis in range(rank)]
    if not any([*lows, *highs, *gaps]):
        return tensor
    for axis in (axis for axis in range(rank) if not tensor.type.is_dynamic_dim(axis)):
        shape[axis] = max(0, shape[axis] + lows[axis] + highs[axis] + max(0, shape[axis] - 1) * gaps[axis])
    named = {"edge_padding_low": lows, "edge_padding_high": highs, "interior_padding": gaps}
    attributes = {name: ir.DenseI64ArrayAttr.get(numbers) for name, numbers in named.items()}
    kind = ir.RankedTensorType.get(shape, tensor.type.element_type)
    return b.create("stablehlo.pad", [tensor, filler], [kind], **attributes).result


def _is_narrow_sum(op: Any) -> bool:
    return is_narrow_float(op.results[0].type.element_type) and b.sole_operator(b.body(op)) in _ON_FLOATS


def _reduce(op: Any) -> Values:
    source, reduced = op.operands[0], sorted(op.attributes["dimensions"])
    kept = [axis for axis in range(source.type.rank) if axis not in reduced]
    loops = [(kept + reduced).index(axis) for axis in range(source.type.rank)]
    return [_reduced(op, [(source, loops)], [(source, axis) for axis in kept])]


def _pool(op: Any) -> Values:
    source, init = op.operands
    rank, shape = source.type.rank, op.result.type.shape
    names = "window_dimensions", "window_strides", "window_dilations", "base_dilations"
    window, strides, dilations, spreads = (numbers_of(op, name, rank) for name in names)
    source = padded(source, init, dict(enumerate(padding_of(op, rank))), dict(enumerate(spreads)))
    spanned = [axis for axis in range(rank) if window[axis] > 1]
    axes: list[int | str] = [axis if strides[axis] == 1 else f"d{axis} * {strides[axis]}" for axis in range(rank)]
    for n, axis in enumerate(spanned):
        axes[axis] = f"d{axis} * {strides[axis]} + d{rank + n} * {dilations[axis]}"
    if any(op.result.type.is_dynamic_dim(axis) and axes[axis] != axis for axis in range(rank)):
        raise Unsupported(op, "its window moves along an axis of dynamic size")
    extent = b.empty([window[axis] for axis in spanned], ir.F32Type.get())  # It only gives the loops their lengths.
    sizes = [(source, axis) if op.result.type.is_dynamic_dim(axis) else shape[axis] for axis in range(rank)]
    return [_reduced(op, [(source, axes), (extent, range(rank, rank + len(spanned)))], sizes)]


def _reduced(op: Any, reads: Sequence[tuple[Any, Axes]], sizes: Sequence[Any]) -> Any:
    """The first of the reads gives the terms. The first loops are those of the result, which has these sizes."""
    element = b.signless_type(op.result.type).element_type
    kind = summed_in(element) if _is_narrow_sum(op) else element
    widened = partial(as_type, kind=kind, is_unsigned=b.is_unsigned(op.operands[0]))

    def combine(term: Any, *others: Any) -> Any:
        if kind != element:
            return b.arith(_ON_FLOATS[b.sole_operator(b.body(op))], others[-1], as_float(term, kind))
        return run_on_scalars(b.body(op), [others[-1], widened(term)])[0]

    totals = b.fill(widened(b.extract(b.signless(op.operands[1]))), b.empty(sizes, kind))
    if all(0 not in tensor.type.shape for tensor in (totals, reads[0][0])):
        operands = [(b.signless(tensor), axes) for tensor, axes in reads]
        totals = b.generic([*operands, (totals, range(len(sizes)))], combine)
    return rounded(totals, element)


def _select_and_scatter(op: Any) -> Values:
    """Each element of the source goes to the place that its window selects. The padding is never selected."""
    operand, source, init = map(b.signless, op.operands)
    rank, element, yes = operand.type.rank, operand.type.element_type, ir.IntegerType.get_signless(1)
    if element != b.signless_type(op.result.type).element_type:
        raise Unsupported(op, "its result has another element type than its operand")
    window, strides = (numbers_of(op, name, rank) for name in ("window_dimensions", "window_strides"))
    lows = [low for low, _ in padding_of(op, rank)]

    def scatter(position: Values, carried: Values) -> Values:
        starts, counts = [], []
        for axis, at in enumerate(position):
            start = b.arith("subi", b.arith("muli", at, b.index(strides[axis])), b.index(lows[axis]))
            end = b.arith("minsi", b.arith("addi", start, b.index(window[axis])), b.size(operand, axis))
            starts.append(b.arith("maxsi", start, b.index(0)))
            counts.append(b.arith("subi", end, starts[-1]))

        def select(offsets: Values, best: Values) -> Values:
            place = [b.arith("addi", *both) for both in zip(starts, offsets, strict=True)]
            (stays,) = run_on_scalars(b.body(op, 0), [best[0], candidate := b.extract(operand, place)])
            return [b.arith("select", stays, *both) for both in zip(best, [candidate, *place], strict=True)]

        def update() -> Values:
            # The first element meets itself, and is the best afterwards whatever the comparator says.
            _, *place = b.loops(counts, [b.extract(operand, starts), *starts], select)
            (total,) = run_on_scalars(b.body(op, 1), [b.extract(carried[0], place), b.extract(source, position)])
            return [b.insert(total, carried[0], place)]

        filled = (b.compare("sgt", count, b.index(0)) for count in counts)
        is_inside = reduce(partial(b.arith, "andi"), filled, b.constant(1, yes))
        return b.branch(is_inside, b.types_of(carried), update, lambda: carried)

    result = b.fill(b.extract(init), b.empty([(operand, axis) for axis in range(rank)], element))
    return b.loops(b.sizes(source), [result], scatter)

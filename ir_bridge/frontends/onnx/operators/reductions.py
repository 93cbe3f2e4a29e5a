"""Operators that combine the elements along some axes. Floats of 16 bits are summed in 32."""

import operator
from collections.abc import Callable, Sequence

from ir_bridge.frontends.onnx import scalars as s
from ir_bridge.frontends.onnx import sizes, views
from ir_bridge.frontends.onnx.elements import F64, I64, Element
from ir_bridge.frontends.onnx.errors import require
from ir_bridge.frontends.onnx.loops import loop, nest
from ir_bridge.frontends.onnx.nodes import Node, lowers
from ir_bridge.frontends.onnx.operators.shaping import marks, unmarked
from ir_bridge.frontends.onnx.scalars import Scalar, scalar, where
from ir_bridge.frontends.onnx.sizes import Size, if_equal, product
from ir_bridge.frontends.onnx.structured import (
    Compute,
    accumulate_many,
    converted,
    elementwise,
    fold,
    mapped,
    position,
    zeros,
)
from ir_bridge.frontends.onnx.tensors import Tensor, empty, filled, inserted, static
from ir_bridge.frontends.onnx.views import replaced

Axes = Sequence[int]


def summed(
    x: Tensor, axes: Axes, term: Compute = lambda x: x, *others: Tensor, element: Element | None = None
) -> Tensor:
    """The result is wide. `term` also gets the elements of `others`, which have the result's shape."""
    wide = element or x.element.wide
    return fold([x, *others], axes, scalar(0, wide), lambda *own: own[-1] + term(*(e.to(wide) for e in own[:-1])))


def count(x: Tensor, axes: Axes, element: Element) -> Scalar:
    return scalar(product(x.shape[axis] for axis in axes), element)


def largest(x: Tensor, axes: Axes) -> Tensor:
    return fold([x], axes, scalar(x.element.lowest, x.element.wide), lambda entry, top: s.maximum(entry.wide, top))


def mean(x: Tensor, axes: Axes) -> Tensor:
    wide = x.element.wide if x.element.is_float or x.element.bits == 64 else I64
    divisor = count(x, axes, wide)
    return elementwise(lambda total: (total / divisor).to(x.element.wide), summed(x, axes, element=wide))


def beside(x: Tensor, axes: Axes, compute: Compute, *reduced: Tensor) -> Tensor:
    """From each element of x, and what reductions over these axes gave for it."""
    kept = [axis for axis in range(x.rank) if axis not in axes]
    return mapped(x.shape, [(x, range(x.rank)), *((own, kept) for own in reduced)], compute)


def _real(x: Tensor) -> Element:
    return x.element.wide if x.element.is_float else F64


def _finite(top: Scalar) -> Scalar:
    return where(abs(top) < top.element.highest, top, 0)


def _log_sum_exp(x: Tensor, axes: Axes) -> Tensor:
    tops = elementwise(lambda top: _finite(top.to(_real(x))), largest(x, axes))
    sums = summed(x, axes, lambda entry, top: s.exp(entry - top), tops, element=_real(x))
    return elementwise(lambda total, top: s.log(total) + top, sums, tops)


_REDUCTIONS: dict[str, Callable[[Tensor, Axes], Tensor]] = {
    "ReduceL1": lambda x, axes: summed(x, axes, abs),
    "ReduceL2": lambda x, axes: elementwise(s.sqrt, summed(x, axes, lambda e: e * e, element=_real(x))),
    "ReduceLogSum": lambda x, axes: elementwise(s.log, summed(x, axes, element=_real(x))),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": largest,
    "ReduceMean": mean,
    "ReduceMin": lambda x, axes: fold(
        [x], axes, scalar(x.element.highest, x.element.wide), lambda e, low: s.minimum(e.wide, low)
    ),
    "ReduceProd": lambda x, axes: fold([x], axes, scalar(1, x.element.wide), lambda e, so_far: so_far * e.wide),
    "ReduceSum": summed,
    "ReduceSumSquare": lambda x, axes: summed(x, axes, lambda e: e * e),
}


@lowers(*_REDUCTIONS)
def reduction(node: Node) -> Tensor:
    x, may_be_none = node[0], node.get("noop_with_empty_axes", 0)
    axes = node.sizes("axes", 1) or ([] if may_be_none else list[Size](range(x.rank)))
    is_reduced = marks(axes, x.rank)
    kept = [if_equal(mark, 1, 1, size) for mark, size in zip(is_reduced, x.shape, strict=True)]
    shape = kept if node.get("keepdims", 1) else unmarked(x.shape, is_reduced, len(axes))
    if static(axes) is not None:
        source, loops = x, [axis for axis in range(x.rank) if is_reduced[axis]]
    else:  # Each axis becomes one that stays and one that is reduced, and one of the two has the size 1.
        gone = [if_equal(mark, 1, size, 1) for mark, size in zip(is_reduced, x.shape, strict=True)]
        source = views.reshape(x, [size for both in zip(kept, gone, strict=True) for size in both])
        loops = list(range(1, 2 * x.rank, 2))
    return views.reshape(converted(_REDUCTIONS[node.operator](source, loops), x.element), shape)


def beats(new: Scalar, best: Scalar, better: Callable[[Scalar, Scalar], Scalar] = operator.gt) -> Scalar:
    """As in NumPy, the first NaN beats all."""
    return better(new.wide, best.wide) | (new.wide.is_nan() & ~best.wide.is_nan())


def _place_of_best(x: Tensor, axis: int, is_largest: bool, prefers_last: bool) -> Tensor:
    require(x.shape[axis] != 0, "its axis is empty")
    better = operator.gt if is_largest else operator.lt

    def step(entry: Scalar, best: Scalar, place: Scalar) -> list[Scalar]:
        wins = ~beats(best, entry, better) if prefers_last else beats(entry, best, better)
        return [where(wins, entry, best), where(wins, scalar(position(axis + 1)[axis]), place)]

    shape, worst = replaced(x.shape, axis), scalar(x.element.lowest if is_largest else x.element.highest, x.element)
    inits, kept = [filled(shape, worst), zeros(shape, I64)], replaced(range(x.rank), axis)
    return accumulate_many(x.rank, [(x, range(x.rank))], inits, kept, step)[1]


@lowers("ArgMax", "ArgMin")
def place_of_best(node: Node) -> Tensor:
    x = node[0]
    axis = node.axis(x.rank, 0)
    places = _place_of_best(x, axis, node.operator == "ArgMax", node.get("select_last_index", 0))
    return views.reshape(places, replaced(x.shape, axis, 1)) if node.get("keepdims", 1) else places


def softmax_along(x: Tensor, axis: int) -> Tensor:
    powers = beside(x, [axis], lambda entry, top: s.exp(entry.wide - top), largest(x, [axis]))
    return beside(powers, [axis], lambda power, total: (power / total).to(x.element), summed(powers, [axis]))


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    """The largest entries add 1 each. They are counted apart, so that the small terms of a small loss are not lost."""

    def step(entry: Scalar, top: Scalar, ones: Scalar, rest: Scalar) -> list[Scalar]:
        is_top = entry.wide.equals(top)
        return [where(is_top, ones + 1, ones), where(is_top, rest, rest + s.exp(entry.wide - top))]

    tops, kept = largest(x, [axis]), replaced(range(x.rank), axis)
    inits = [zeros(tops.shape, tops.element) for _ in range(2)]
    sums = accumulate_many(x.rank, [(x, range(x.rank)), (tops, kept)], inits, kept, step)
    logs = elementwise(lambda ones, rest: s.log1p(ones - 1 + rest), *sums)
    return beside(x, [axis], lambda entry, top, log: (entry.wide - top - log).to(x.element), tops, logs)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    places = [(_place_of_best(x, axis, True, False), replaced(range(x.rank), axis))]
    return mapped(x.shape, places, lambda place: place.equals(position(axis + 1)[axis]).to(x.element))


@lowers("Softmax", "LogSoftmax", "Hardmax")
def softmax(node: Node) -> Tensor:
    x, along = node[0], {"Softmax": softmax_along, "LogSoftmax": _log_softmax, "Hardmax": _hardmax}[node.operator]
    axis = node.axis(x.rank, -1 if node.opset >= 13 else 1)
    if 0 in x.shape:
        return x
    rows = x if node.opset >= 13 else views.reshape(x, [*x.shape[:axis], product(x.shape[axis:])])
    return views.reshape(along(rows, axis), x.shape)


def _log_add_exp(left: Scalar, right: Scalar) -> Scalar:
    top = s.maximum(left, right)
    return where(abs(top) < top.element.highest, top + s.log1p(s.exp(-abs(left - right))), top)


_SCANS: dict[str, tuple[float, Compute]] = {
    "CumSum": (0, operator.add),
    "CumProd": (1, operator.mul),
    "LogCumSumExp": (F64.lowest, _log_add_exp),
}


@lowers(*_SCANS)
def running(node: Node) -> Tensor:
    x, (start, combine) = node[0], _SCANS[node.operator]
    is_exclusive, is_reversed = node.get("exclusive", 0), node.get("reverse", 0)
    (axis,) = node.sizes("axis", 1) or [-1]
    is_along = marks([axis], x.rank)
    if 0 in x.shape:
        return x
    if isinstance(axis, int):
        rows, axis = x, axis % x.rank
    else:
        roles = [sizes.total(is_along[:own]) + sizes.total(is_along[: own + 1]) for own in range(x.rank)]
        parts = ([if_equal(own, role, n, 1) for own, n in zip(roles, x.shape, strict=True)] for role in range(3))
        rows, axis = views.reshape(x, list(map(product, parts))), 1
    length = rows.shape[axis]

    def scan_row(row: list[Size], output: Tensor) -> list[Tensor]:
        def step(number: Size, so_far: Tensor, before: Scalar) -> list[Tensor | Scalar]:
            at = [*row[:axis], length - 1 - number if is_reversed else number, *row[axis:]]
            after = combine(before, rows.at(at).wide)
            return [inserted((before if is_exclusive else after).to(x.element), so_far, at), after]

        return loop(length, [output, scalar(start, x.element.wide)], step)[:1]

    return views.reshape(nest(replaced(rows.shape, axis), [empty(rows.shape, x.element)], scan_row)[0], x.shape)

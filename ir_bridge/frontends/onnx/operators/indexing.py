"""Operators that read or write at positions which a tensor gives."""

import operator
from collections.abc import Callable

import numpy as np

from ir_bridge.frontends.onnx import scalars, sizes, views
from ir_bridge.frontends.onnx.elements import I64
from ir_bridge.frontends.onnx.errors import Unsupported, require
from ir_bridge.frontends.onnx.loops import loop, nest
from ir_bridge.frontends.onnx.nodes import Node, lowers
from ir_bridge.frontends.onnx.scalars import Scalar, scalar, where
from ir_bridge.frontends.onnx.sizes import Size
from ir_bridge.frontends.onnx.structured import Compute, converted, elementwise, generate, mapped, position, zeros
from ir_bridge.frontends.onnx.tensors import Shape, Tensor, conformed, inserted, is_short, known, static
from ir_bridge.frontends.onnx.views import replaced

_REDUCTIONS: dict[str, Compute] = {
    "none": lambda _, new: new,
    "add": lambda old, new: old | new if old.element.kind == "b" else old + new,
    "mul": lambda old, new: old & new if old.element.kind == "b" else old * new,
    "max": scalars.maximum,
    "min": scalars.minimum,
    "mean": operator.add,
}


def place(index: Scalar, length: Size) -> Size:
    """ONNX forbids an index that is out of range. Like XLA we take the nearest, so that no other memory is touched."""
    number = index.size()
    require(length != 0, "it indexes an empty axis")
    if isinstance(number, int) and isinstance(length, int):
        require(-length <= number < length, f"the index {number} is out of range")
    return sizes.clamp(sizes.from_end(number, length), 0, length - 1)


def _expect_elements(x: Tensor, shape: Shape) -> None:
    if static(x.shape) is None:
        sizes.expect_equal(
            sizes.if_equal(sizes.product(x.shape), 0, sizes.product(shape), 0), 0, "it indexes an empty axis"
        )


def _gathered(x: Tensor, indices: Tensor, shape: Shape, source: Callable[[list[Size]], list[Size]]) -> Tensor:
    if 0 in shape:
        return zeros(shape, x.element)
    _expect_elements(x, shape)
    return generate(shape, lambda at: x.at(source(at)), x.contents is not None and indices.contents is not None)


@lowers("Gather")
def gather(node: Node) -> Tensor:
    x, indices = node[0], node[1]
    axis = node.axis(x.rank, 0)
    shape, end = tuple(replaced(x.shape, axis, *indices.shape)), axis + indices.rank
    if 0 in shape:
        return zeros(shape, x.element)
    _expect_elements(x, shape)
    if sizes.product(indices.shape) == 1:
        return views.reshape(views.part(x, axis, place(indices.item(), x.shape[axis]), 1), shape)
    if indices.contents is not None and indices.contents.dtype != object:
        for extreme in (indices.contents.min(), indices.contents.max()):
            place(scalar(extreme), x.shape[axis])
        if x.contents is not None and is_short(shape):
            return known(np.take(x.contents, indices.contents, axis), x.element)

    def entry(index: Scalar) -> Scalar:
        at = position(len(shape))
        return x.at([*at[:axis], place(index, x.shape[axis]), *at[end:]])

    return mapped(shape, [(indices, range(axis, end))], entry)


def _along_axis(node: Node, x: Tensor, indices: Tensor) -> Callable[[list[Size]], list[Size]]:
    axis = node.axis(x.rank, 0)
    for count, length in zip(replaced(indices.shape, axis), replaced(x.shape, axis), strict=True):
        sizes.expect_at_most(count, length, "its indices are larger than its data")
    return lambda at: replaced(at, axis, place(indices.at(at), x.shape[axis]))


def _by_tuples(x: Tensor, indices: Tensor, batch: int) -> tuple[Shape, Callable[[list[Size]], list[Size]]]:
    *outer, depth = indices.shape
    if not isinstance(depth, int):
        raise Unsupported("the last size of its indices must be static")
    for count, length in zip(outer[:batch], x.shape, strict=False):
        sizes.expect_equal(count, length, "its indices and its data differ in their batch sizes")

    def source(at: list[Size]) -> list[Size]:
        picked = (place(indices.at([*at[: len(outer)], i]), x.shape[batch + i]) for i in range(depth))
        return [*at[:batch], *picked, *at[len(outer) :]]

    return (*outer, *x.shape[batch + depth :]), source


@lowers("GatherElements")
def gather_elements(node: Node) -> Tensor:
    x, indices = node[0], node[1]
    return _gathered(x, indices, indices.shape, _along_axis(node, x, indices))


@lowers("GatherND")
def gather_tuples(node: Node) -> Tensor:
    return _gathered(node[0], node[1], *_by_tuples(node[0], node[1], node.get("batch_dims", 0)))


@lowers("Scatter", "ScatterElements")
def scatter_elements(node: Node) -> Tensor:
    return _scattered(node, node[1].shape, _along_axis(node, node[0], node[1]))


@lowers("ScatterND")
def scatter_tuples(node: Node) -> Tensor:
    return _scattered(node, *_by_tuples(node[0], node[1], 0))


def _scattered(node: Node, shape: Shape, target: Callable[[list[Size]], list[Size]]) -> Tensor:
    x, updates, reduction = node[0], conformed(node[2], shape), node.choice("reduction", *_REDUCTIONS)
    if 0 in shape:
        return x
    _expect_elements(x, shape)
    element = x.element if reduction == "none" else x.element.wide
    require(reduction != "mean" or element.is_float, "reduction = 'mean' is supported only for floats")

    def update(at: list[Size], so_far: Tensor, *counts: Tensor) -> list[Tensor]:
        to = target(at)
        new = _REDUCTIONS[reduction](so_far.at(to), updates.at(at).to(element))
        return [inserted(new, so_far, to), *(inserted(own.at(to) + 1, own, to) for own in counts)]

    if reduction != "mean":
        return converted(nest(shape, [converted(x, element)], update)[0], x.element)
    sums, counts = nest(shape, [converted(x, element), zeros(x.shape, I64)], update)
    return elementwise(lambda total, count: (total / (count + 1).to(element)).to(x.element), sums, counts)


@lowers("TensorScatter")
def update_cache(node: Node) -> Tensor:
    cache, starts, is_circular = node[0], node.optional(2), node.choice("mode", "linear", "circular") == "circular"
    axis = node.axis(cache.rank, -2)
    require(axis > 0, "its axis is that of the batch")
    length, count = cache.shape[axis], node[1].shape[axis]
    update = conformed(node[1], replaced(cache.shape, axis, count))
    sizes.expect_at_most(count, length, "its update is longer than its cache")
    if starts is None:
        return views.with_window(cache, update, [0] * cache.rank)
    starts = conformed(starts, cache.shape[:1])

    def write_sample(sample: Size, so_far: Tensor) -> list[Tensor]:
        start, piece, corner = (
            starts.at([sample]).size(),
            views.part(update, 0, sample, 1),
            [sample, *[0] * (cache.rank - 1)],
        )
        if not is_circular:
            return [views.with_window(so_far, piece, replaced(corner, axis, sizes.clamp(start, 0, length - count)))]

        def write_row(i: Size, inner: Tensor) -> list[Tensor]:
            return [
                views.with_window(inner, views.part(piece, axis, i, 1), replaced(corner, axis, (start + i) % length))
            ]

        return loop(count, [so_far], write_row)

    updated: Tensor = loop(cache.shape[0], [cache], write_sample)[0]
    return updated


@lowers("OneHot")
def one_hot(node: Node) -> Tensor:
    indices, depth, (off, on) = node[0], node[1].item().size(), node[2].scalars()
    axis, loops = node.axis(indices.rank + 1, -1), list(range(indices.rank + 1))

    def entry(index: Scalar) -> Scalar:
        number, own = index.to(I64), position(axis + 1)[axis]
        return where(number.equals(own) | number.equals(own - depth), on, off)

    return mapped([*indices.shape[:axis], depth, *indices.shape[axis:]], [(indices, replaced(loops, axis))], entry)


@lowers("Trilu")
def triangle(node: Node) -> Tensor:
    x, is_upper = node[0], node.get("upper", 1)
    offset = node[1].item() if node.optional(1) else scalar(0)

    def entry(value: Scalar) -> Scalar:
        *_, row, column = position(x.rank)
        diagonal = scalar(column - row)
        return where(diagonal >= offset if is_upper else diagonal <= offset, value, 0)

    return mapped(x.shape, [(x, range(x.rank))], entry)


@lowers("ReverseSequence")
def reverse_sequences(node: Node) -> Tensor:
    x = node[0]
    batch, time = node.axis(x.rank, 1, "batch_axis"), node.axis(x.rank, 0, "time_axis")

    def entry(length: Scalar) -> Scalar:
        at, end = position(x.rank), sizes.minimum(length.size(), x.shape[time])
        return x.at(replaced(at, time, sizes.if_less(at[time], end, end - 1 - at[time], at[time])))

    return mapped(x.shape, [(conformed(node[1], [x.shape[batch]]), [batch])], entry)

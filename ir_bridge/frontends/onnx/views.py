"""Ops that only move elements. Known contents are moved at once, so a weight is never transposed at run time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ir_bridge.frontends.onnx import sizes
from ir_bridge.frontends.onnx import writer as w
from ir_bridge.frontends.onnx.errors import require
from ir_bridge.frontends.onnx.scalars import Scalar, scalar
from ir_bridge.frontends.onnx.sizes import Size, product, spelled
from ir_bridge.frontends.onnx.structured import generate
from ir_bridge.frontends.onnx.tensors import (
    Shape,
    Tensor,
    cast,
    conformed,
    empty,
    full,
    is_short,
    known,
    result,
    static,
)


def replaced(entries: Sequence[Any], axis: int, *new: Any) -> list[Any]:
    return [*entries[:axis], *new, *entries[axis + 1 :]]


def reshape(x: Tensor, wanted: Sequence[Size]) -> Tensor:
    shape = tuple(wanted)
    if shape == x.shape:
        return x
    sizes.expect_equal(product(x.shape), product(shape), f"the shape {list(x.shape)} cannot become {list(shape)}")
    if 0 in (*x.shape, *shape):
        return empty(shape, x.element)
    if x.contents is not None and (numbers := static(shape)) is not None:
        return known(x.contents.reshape(numbers), x.element)
    if not shape:
        ones = cast(x, [1] * x.rank)
        return result(f"tensor.collapse_shape {ones.name} [] : {ones.type} into ", (), x.element)
    if not x.rank:
        return cast(_expanded(x, [], (1,) * len(shape)), shape)
    sources, targets = _groups(x.shape, shape)
    if len(sources) < x.rank:
        merged = [product(x.shape[axis] for axis in group) for group in sources]
        x = result(f"tensor.collapse_shape {x.name} {sources} : {x.type} into ", merged, x.element)
    x = cast(x, [product(shape[axis] for axis in group) for group in targets])
    return _expanded(x, targets, shape) if len(targets) < len(shape) else x


def _expanded(x: Tensor, groups: list[list[int]], shape: Shape) -> Tensor:
    text = f"tensor.expand_shape {x.name} {groups} output_shape {spelled(shape)} : {x.type} into "
    return result(text, shape, x.element)


def _groups(source: Shape, target: Shape) -> tuple[list[list[int]], list[list[int]]]:
    """The shortest runs of axes that hold the same elements in both."""
    cuts = [(0, 0)]
    for i in range(1, len(source)):
        matches = (j for j in range(cuts[-1][1] + 1, len(target)) if product(target[:j]) == product(source[:i]))
        if (j := next(matches, None)) is not None:
            cuts.append((i, j))
    runs = list(zip(cuts, [*cuts[1:], (len(source), len(target))], strict=True))
    return [list(range(a[0], b[0])) for a, b in runs], [list(range(a[1], b[1])) for a, b in runs]


def flat(x: Tensor) -> Tensor:
    return reshape(x, [product(x.shape)])


def along(x: Tensor, axis: int, rank: int) -> Tensor:
    """A vector or a scalar, shaped to broadcast along this axis of a tensor of this rank."""
    return reshape(x, replaced([1] * rank, axis, product(x.shape))[axis:]) if product(x.shape) != 1 else reshape(x, ())


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    require(sorted(order) == list(range(x.rank)), f"{list(order)} is no permutation of {x.rank} axes")
    shape, moved = [x.shape[axis] for axis in order], [axis for axis in order if x.shape[axis] != 1]
    if moved == sorted(moved):
        return reshape(x, shape)
    if x.contents is not None:
        return known(x.contents.transpose(order), x.element)
    init = empty(shape, x.element)
    text = f"linalg.transpose ins({x.name} : {x.type}) outs({init.name} : {init.type}) permutation = {list(order)}"
    return Tensor(x.element, init.shape, w.value(text))


def moved(x: Tensor, axis: int, place: int) -> Tensor:
    order = [other for other in range(x.rank) if other != axis]
    return transpose(x, [*order[:place], axis, *order[place:]])


def window(x: Tensor, starts: Sequence[Size], shape: Sequence[Size], steps: Sequence[Size] | None = None) -> Tensor:
    steps = [1 if count == 1 else step for count, step in zip(shape, steps or [1] * x.rank, strict=True)]
    if tuple(shape) == x.shape and all(step == 1 for step in steps):
        return x
    if 0 in shape or any(sizes.is_less(start, size) is False for start, size in zip(starts, x.shape, strict=True)):
        return full(shape, scalar(0, x.element))  # It has no elements.
    if x.contents is not None and static([*starts, *shape, *steps]) is not None:
        cuts = zip(starts, shape, steps, strict=True)
        contents = x.contents[tuple(slice(start, None, step) for start, _, step in cuts)]
        return known(contents[tuple(slice(count) for count in shape)], x.element)
    if all(sizes.least(step) > 0 for step in steps):
        text = f"tensor.extract_slice {x.name}{spelled(starts)} {spelled(shape)} {spelled(steps)} : {x.type} to "
        return result(text, shape, x.element)
    return generate(shape, lambda at: x.at([a + p * step for a, p, step in zip(starts, at, steps, strict=True)]))


def part(x: Tensor, axis: int, start: Size, count: Size, step: int = 1) -> Tensor:
    starts, steps = replaced([0] * x.rank, axis, start), replaced([1] * x.rank, axis, step)
    return window(x, starts, replaced(x.shape, axis, count), steps)


def row(x: Tensor, axis: int, position: Size) -> Tensor:
    return reshape(part(x, axis, position, 1), replaced(x.shape, axis))


def flipped(x: Tensor, axis: int) -> Tensor:
    return part(x, axis, x.shape[axis] - 1, x.shape[axis], -1)


def with_window(target: Tensor, x: Tensor, starts: Sequence[Size], steps: Sequence[Size] | None = None) -> Tensor:
    if 0 in x.shape:
        return target
    place = f"{spelled(starts)} {spelled(x.shape)} {spelled(steps or [1] * x.rank)}"
    text = f"tensor.insert_slice {x.name} into {target.name}{place} : {x.type} into "
    return result(text, target.shape, target.element)


def with_row(target: Tensor, x: Tensor, axis: int, position: Size) -> Tensor:
    piece = reshape(x, replaced(target.shape, axis, 1))
    return with_window(target, piece, replaced([0] * target.rank, axis, position))


def concat(pieces: Sequence[Tensor], axis: int) -> Tensor:
    element, rank = pieces[0].element, pieces[0].rank
    pieces = [piece for piece in pieces if piece.rank == rank and piece.shape[axis] != 0] or pieces[:1]
    common = [min(own, key=lambda n: not isinstance(n, int)) for own in zip(*(x.shape for x in pieces), strict=True)]
    pieces = [conformed(piece, replaced(common, axis, piece.shape[axis])) for piece in pieces]
    shape = replaced(common, axis, sizes.total(piece.shape[axis] for piece in pieces))
    if len(pieces) == 1:
        return pieces[0]
    contents = [piece.contents for piece in pieces if piece.contents is not None]
    if len(contents) == len(pieces) and all(array.dtype != object for array in contents):
        return known(np.concatenate(contents, axis), element)
    if is_short(shape) and (len(contents) == len(pieces) or (contents and rank == 1 and not element.is_float)):
        arrays = [np.array(x.scalars(), object).reshape(static(x.shape) or ()) for x in pieces]
        return known(np.concatenate(arrays, axis), element)
    names, types = ", ".join(piece.name for piece in pieces), ", ".join(piece.type for piece in pieces)
    return result(f"tensor.concat dim({axis}) {names} : ({types}) -> ", shape, element)


def cropped(x: Tensor, before: Sequence[Size], after: Sequence[Size]) -> Tensor:
    """Without what negative pads take away."""
    starts = [sizes.maximum(-low, 0) for low in before]
    shape = [n - start - sizes.maximum(-high, 0) for n, start, high in zip(x.shape, starts, after, strict=True)]
    for size in shape:
        sizes.expect_at_most(0, size, "its pads take away more than there is")
    return window(x, starts, shape)


def pad(x: Tensor, before: Sequence[Size], after: Sequence[Size], filler: Scalar) -> Tensor:
    """No pad is negative."""
    shape = [low + size + high for low, size, high in zip(before, x.shape, after, strict=True)]
    if tuple(shape) == x.shape:
        return x
    if 0 in x.shape or 0 in shape:
        return full(shape, filler)
    if static([*x.shape, *before, *after]) is None:  # `tensor.pad` could not have a size that is static after all.
        return with_window(full(shape, filler), x, before)
    arguments = ", ".join(f"{w.fresh()}: index" for _ in shape)
    body = f"^bb0({arguments}): tensor.yield {filler.name} : {x.element.text}"
    text = f"tensor.pad {x.name} low{spelled(before)} high{spelled(after)} {{ {body} }} : {x.type} to "
    return result(text, shape, x.element)


def resized(x: Tensor, before: Sequence[Size], after: Sequence[Size], filler: Scalar) -> Tensor:
    """Padded, and cropped where a pad is negative."""
    low, high = ([sizes.maximum(count, 0) for count in own] for own in (before, after))
    cuts = zip(x.shape, before, after, strict=True)
    if all(sizes.least(n + sizes.minimum(a, 0) + sizes.minimum(b, 0)) >= 0 for n, a, b in cuts):
        return pad(cropped(x, before, after), low, high, filler)
    return cropped(pad(x, low, high, filler), before, after)  # It may take away some of what the other side adds.

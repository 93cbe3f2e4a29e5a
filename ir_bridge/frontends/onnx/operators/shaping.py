"""Operators that give a tensor another shape, cut it or join it. Sizes and axes may be known only at run time."""

from collections.abc import Sequence

import numpy as np

from ir_bridge.frontends.onnx import scalars, sizes, views
from ir_bridge.frontends.onnx.elements import F32, F64, I64, element_of
from ir_bridge.frontends.onnx.errors import Unsupported, require
from ir_bridge.frontends.onnx.nodes import Node, Outputs, axis_of, constant, lowers
from ir_bridge.frontends.onnx.scalars import Scalar, scalar
from ir_bridge.frontends.onnx.sizes import Size, clamp, if_equal, if_less, product
from ir_bridge.frontends.onnx.structured import broadcast_shape, elementwise, generate, mapped
from ir_bridge.frontends.onnx.tensors import Tensor, full, known, of_scalar, of_sizes, static

_FAR = 2**31 - 1  # From here on, the start or end of a slice means "as far as it goes". It fits any index.


def by_axis(axes: Sequence[Size], entries: Sequence[Size], defaults: Sequence[Size]) -> list[Size]:
    """For each axis of a tensor: its entry if it is among `axes`, or else its default."""
    chosen, rank = list(defaults), len(defaults)
    for axis, entry in zip(axes, entries, strict=True):
        place = axis_of(axis, rank) if isinstance(axis, int) else sizes.from_end(axis, rank)
        chosen = [if_equal(place, own, entry, old) for own, old in enumerate(chosen)]
    return chosen


def marks(axes: Sequence[Size], rank: int) -> list[Size]:
    return by_axis(axes, [1] * len(axes), [0] * rank)


def unmarked(shape: Sequence[Size], is_marked: Sequence[Size], count: int) -> list[Size]:
    """The shape without its `count` marked axes."""
    if static(is_marked) is not None:
        return [size for size, mark in zip(shape, is_marked, strict=True) if not mark]
    places = [if_equal(mark, 1, -1, axis - sizes.total(is_marked[:axis])) for axis, mark in enumerate(is_marked)]
    return [
        product(if_equal(place, axis, size, 1) for place, size in zip(places, shape, strict=True))
        for axis in range(len(shape) - count)
    ]


@lowers("Constant")
def literal(node: Node) -> Tensor:
    if (tensor := node.get("value", None)) is not None:
        return constant(tensor)
    for name, element in (("value_int", I64), ("value_ints", I64), ("value_float", F32), ("value_floats", F32)):
        if (numbers := node.get(name, None)) is not None:
            return known(np.array(numbers, element.dtype), element)
    raise Unsupported("only dense tensors of numbers are supported")


@lowers("ConstantOfShape")
def uniform(node: Node) -> Tensor:
    value = node.get("value", None)
    return full(node[0].sizes(), scalar(0, F32) if value is None else constant(value).item())


@lowers("Identity")
def identity(node: Node) -> Outputs:
    return [node.value(0)]


@lowers("Shape")
def shape(node: Node) -> Tensor:
    return of_sizes(node[0].shape[node.get("start", 0) : node.get("end", None)])


@lowers("Size")
def size(node: Node) -> Tensor:
    return of_scalar(scalar(product(node[0].shape)))


@lowers("Reshape")
def reshape(node: Node) -> Tensor:
    x, wanted = node[0], node[1].sizes()
    if not node.get("allowzero", 0):
        # A size that comes from an input's shape is 0 only if the tensor is empty, and is then taken as it is.
        copies = [own == 0 or sizes.is_from_data(own) for own in wanted[: x.rank]]
        wanted = [if_equal(n, 0, x.shape[i], n) if i < x.rank and copies[i] else n for i, n in enumerate(wanted)]
    require(wanted.count(-1) <= 1, "its shape has -1 more than once")
    is_open = [own == -1 or (-1 not in wanted and sizes.is_from_data(own)) for own in wanted]
    if any(is_open):
        given = product(if_equal(n, -1, 1, n) if may else n for n, may in zip(wanted, is_open, strict=True))
        rest = product(x.shape) // given
        wanted = [if_equal(n, -1, rest, n) if may else n for n, may in zip(wanted, is_open, strict=True)]
    return views.reshape(x, wanted)


@lowers("Flatten")
def flatten(node: Node) -> Tensor:
    x, axis = node[0], node.get("axis", 1)
    require(-x.rank <= axis <= x.rank, f"a tensor of rank {x.rank} has no axis {axis}")
    return views.reshape(x, [product(x.shape[:axis]), product(x.shape[axis:])])


@lowers("Squeeze")
def squeeze(node: Node) -> Tensor:
    x, axes = node[0], node.sizes("axes", 1)
    if not axes:
        require(static(x.shape) is not None, "without axes, the rank of its result depends on dynamic sizes")
        axes = [axis for axis in range(x.rank) if x.shape[axis] == 1]
    return views.reshape(x, unmarked(x.shape, marks(axes, x.rank), len(axes)))


@lowers("Unsqueeze")
def unsqueeze(node: Node) -> Tensor:
    x, axes = node[0], node.sizes("axes", 1) or []
    is_new = marks(axes, x.rank + len(axes))
    sources = [if_equal(mark, 1, -1, axis - sizes.total(is_new[:axis])) for axis, mark in enumerate(is_new)]
    return views.reshape(x, [product(if_equal(own, i, n, 1) for i, n in enumerate(x.shape)) for own in sources])


@lowers("Transpose")
def transpose(node: Node) -> Tensor:
    x = node[0]
    return views.transpose(x, [axis_of(axis, x.rank) for axis in node.get("perm", range(x.rank)[::-1])])


@lowers("Expand")
def expand(node: Node) -> Tensor:
    x = node[0]
    target = broadcast_shape(x.shape, tuple(node[1].sizes()))
    if tuple(n for n in target if n != 1) == tuple(n for n in x.shape if n != 1) and product(target) == product(
        x.shape
    ):
        return views.reshape(x, target)
    return elementwise(lambda entry: entry, x, shape=target)


@lowers("Tile")
def tile(node: Node) -> Tensor:
    x, pairs = node[0], list(zip(node[1].sizes(), node[0].shape, strict=True))
    if all(count == 1 for count, _ in pairs):
        return x
    repeated = mapped([n for pair in pairs for n in pair], [(x, range(1, 2 * x.rank, 2))], lambda entry: entry)
    return views.reshape(repeated, [count * length for count, length in pairs])


@lowers("Concat")
def concat(node: Node) -> Tensor:
    pieces = node.tensors()
    require(all(piece.rank == pieces[0].rank for piece in pieces), "its inputs differ in rank")
    return views.concat(pieces, node.axis(pieces[0].rank))


def split(x: Tensor, axis: int, lengths: Sequence[Size]) -> list[Tensor]:
    sizes.expect_equal(sizes.total(lengths), x.shape[axis], "its pieces do not add up to its input")
    for length in lengths:
        sizes.expect_at_most(0, length, "a piece has a negative length")
    return [views.part(x, axis, sizes.total(lengths[:i]), length) for i, length in enumerate(lengths)]


@lowers("Split")
def split_up(node: Node) -> Outputs:
    x, lengths, count = node[0], node.sizes("split", 1), node.get("num_outputs", len(node.proto.output))
    axis = node.axis(x.rank, 0)
    if not lengths:
        ends = [sizes.minimum(sizes.ceiling(x.shape[axis], count) * i, x.shape[axis]) for i in range(count)]
        lengths = [end - start for start, end in zip(ends, [*ends[1:], x.shape[axis]], strict=True)]
    return split(x, axis, lengths)


@lowers("Slice")
def cut(node: Node) -> Tensor:
    def numbers(name: str, slot: int) -> list[Size]:
        given = node.optional(slot)
        entries = [scalar(number) for number in node.get(name, [])] if given is None else given.scalars()
        return [(x if isinstance(x.known, sizes.Symbolic) else scalars.clamp(x, -_FAR, _FAR)).size() for x in entries]

    x, starts = node[0], numbers("starts", 1)
    axes = numbers("axes", 3) or list(range(len(starts)))
    steps = by_axis(axes, numbers("steps", 4) or [1] * len(starts), [1] * x.rank)
    require(0 not in steps, "a step is 0")
    ends = by_axis(axes, numbers("ends", 2), [_FAR] * x.rank)
    runs = list(map(_run, by_axis(axes, starts, [0] * x.rank), ends, steps, x.shape))
    return views.window(x, [first for first, _ in runs], [count for _, count in runs], steps)


def _run(start: Size, end: Size, step: Size, length: Size) -> tuple[Size, Size]:
    """The first position of a slice, and the number of its elements."""

    def inside(position: Size, low: Size, high: Size) -> Size:
        if position in (_FAR, -_FAR):
            return high if position == _FAR else low
        return clamp(sizes.from_end(position, length), low, high)

    backwards = if_less(step, 0, 1, 0)
    first, stop = inside(start, 0, length - backwards), inside(end, -backwards, length - backwards)
    span = sizes.minimum(if_less(step, 0, first - stop, stop - first), length) if backwards != 0 else stop - first
    return first, (sizes.maximum(span, 0) - 1) // sizes.maximum(step, -step) + 1


@lowers("Pad")
def pad(node: Node) -> Tensor:
    x, pads, given = node[0], node.sizes("pads", 1) or [], node.optional(2)
    axes = list(range(x.rank)) if node.optional(3) is None else node[3].sizes()
    before, after = (by_axis(axes, own, [0] * x.rank) for own in (pads[: len(axes)], pads[len(axes) :]))
    mode, number = node.choice("mode", "constant", "reflect", "edge", "wrap"), node.get("value", 0)
    if mode == "constant":
        filler = scalar(number, x.element) if given is None or 0 in given.shape else given.item()
        return views.resized(x, before, after, filler)
    x = views.cropped(x, before, after)
    before, after = ([sizes.maximum(count, 0) for count in own] for own in (before, after))
    padded = [low + length + high for low, length, high in zip(before, x.shape, after, strict=True)]
    for length, grown in zip(x.shape, padded, strict=True):
        sizes.expect_equal(if_equal(length, 0, grown, 0), 0, f"mode '{mode}' cannot pad an empty axis")

    def source(position: Size, low: Size, length: Size, grown: Size) -> Size:
        if grown == length:
            return position
        if mode == "reflect":
            period = sizes.maximum(2 * length - 2, 1)
            return sizes.minimum(phase := (position - low) % period, period - phase)
        return clamp(position - low, 0, length - 1) if mode == "edge" else (position - low) % length

    return generate(padded, lambda at: x.at(list(map(source, at, before, x.shape, padded))), x.contents is not None)


@lowers("DepthToSpace")
def depth_to_space(node: Node) -> Tensor:
    (batch, depth, height, width), block = node[0].shape, node.get("blocksize")
    channels = depth // (block * block)
    if node.choice("mode", "DCR", "CRD") == "DCR":
        parts, order = [block, block, channels], [0, 3, 4, 1, 5, 2]
    else:
        parts, order = [channels, block, block], [0, 1, 4, 2, 5, 3]
    blocks = views.transpose(views.reshape(node[0], [batch, *parts, height, width]), order)
    return views.reshape(blocks, [batch, channels, height * block, width * block])


@lowers("SpaceToDepth")
def space_to_depth(node: Node) -> Tensor:
    (batch, channels, height, width), block = node[0].shape, node.get("blocksize")
    order = [0, 3, 5, 1, 2, 4] if node.choice("mode", "DCR", "CRD") == "DCR" else [0, 1, 3, 5, 2, 4]
    blocks = views.reshape(node[0], [batch, channels, height // block, block, width // block, block])
    return views.reshape(views.transpose(blocks, order), [batch, channels * block**2, height // block, width // block])


@lowers("Range")
def progression(node: Node) -> Tensor:
    node.choice("stash_type", F32.code)
    element = node[0].element
    start, limit, delta = (x.item().wide for x in node.tensors())
    if element.is_float:
        count = scalars.ceil((limit.to(F64) - start.to(F64)) / delta.to(F64)).size()
    else:
        start, limit, delta = (x.to(I64) for x in (start, limit, delta))
        span, step = (limit - start).size(), delta.size()
        count = sizes.ceiling(if_less(step, 0, -span, span), sizes.maximum(step, -step))

    def term(at: list[Size]) -> Scalar:
        return (start + scalar(at[0], start.element) * delta).to(element)

    return generate([sizes.maximum(count, 0)], term, is_known=True)


@lowers("EyeLike")
def eye(node: Node) -> Tensor:
    x, offset = node[0], node.get("k", 0)
    element = element_of(node.get("dtype", x.element.code))
    require(x.rank == 2, "its input is no matrix")
    return generate(x.shape, lambda at: scalar(at[0] + offset).equals(at[1]).to(element), is_known=True)

"""Operators that read an image between its pixels, at positions which a tensor gives."""

from collections.abc import Callable, Sequence
from functools import reduce

from ir_bridge.frontends.onnx import scalars as s
from ir_bridge.frontends.onnx import sizes, views
from ir_bridge.frontends.onnx.elements import BOOL
from ir_bridge.frontends.onnx.errors import require
from ir_bridge.frontends.onnx.loops import nest, total
from ir_bridge.frontends.onnx.nodes import Node, lowers
from ir_bridge.frontends.onnx.operators.convolutions import kernel_of
from ir_bridge.frontends.onnx.operators.indexing import place
from ir_bridge.frontends.onnx.operators.resizing import cubic, linear
from ir_bridge.frontends.onnx.operators.windows import sweeps
from ir_bridge.frontends.onnx.scalars import Scalar, scalar, where
from ir_bridge.frontends.onnx.sizes import Size, product
from ir_bridge.frontends.onnx.structured import generate
from ir_bridge.frontends.onnx.tensors import Tensor, conformed

Read = Callable[[list[Size]], Scalar]

_FAR = 2.0**30  # Outside of any image, and within any index.


def _pixel(x: Tensor, plane: Sequence[Size], at: Sequence[Size]) -> Scalar:
    """0 outside of the image."""
    is_inside, pairs = scalar(1, BOOL), list(zip(at, x.shape[2:], strict=True))
    for own, length in pairs:
        is_inside &= s.is_within(own, 0, length)
    return where(is_inside, x.at([*plane, *(sizes.clamp(own, 0, length - 1) for own, length in pairs)]).wide, 0)


def _term(read: Read, point: Sequence[Scalar], tap: Sequence[Size], is_cubic: bool = False) -> Scalar:
    at = [s.floor(s.clamp(own, -_FAR, _FAR)).size() + i - is_cubic for own, i in zip(point, tap, strict=True)]
    term = read(at).to(point[0].element)
    for own, neighbour in zip(point, at, strict=True):
        term *= (cubic if is_cubic else linear)(scalar(neighbour, own.element) - own)
    return term


def _between(read: Read, point: Sequence[Scalar], is_cubic: bool = False) -> Scalar:
    return total([4 if is_cubic else 2] * len(point), point[0].like(0), lambda tap: _term(read, point, tap, is_cubic))


@lowers("GridSample")
def grid_sample(node: Node) -> Tensor:
    x, is_aligned = node[0], node.get("align_corners", 0)
    require(x.element.is_float, f"it does not take {x.element.name}")
    mode = node.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic").removeprefix("bi")
    border, lengths = node.choice("padding_mode", "zeros", "border", "reflection"), x.shape[2:]
    grid = conformed(node[1], [x.shape[0], *node[1].shape[1:-1], len(lengths)])
    real = max(x.element.wide, grid.element.wide, key=lambda element: element.bits)

    def folded(at: Size, length: Size) -> Size:
        if border != "reflection":
            return sizes.clamp(at, 0, length - 1) if border == "border" else at
        period = sizes.maximum(2 * (length - is_aligned), 1)
        return sizes.minimum(at % period, period - (not is_aligned) - at % period)

    def coordinate(share: Scalar, length: Size) -> Scalar:
        count = scalar(length, real)
        at = (share + 1) / 2 * (count - 1) if is_aligned else ((share + 1) * count - 1) / 2
        if border == "reflection" and mode == "nearest":  # A tie is rounded where it lands.
            low, span = (0, count - 1) if is_aligned else (-0.5, count)
            phase = s.remainder(abs(at - low), s.maximum(span * 2, 1))
            return s.clamp(s.minimum(phase, span * 2 - phase) + low, 0, count - 1)
        return s.clamp(at, 0, count - 1) if border == "border" and mode != "cubic" else at

    def entry(at: list[Size]) -> Scalar:
        def read(pixel: list[Size]) -> Scalar:
            return _pixel(x, at[:2], list(map(folded, pixel, lengths)))

        shares = [grid.at([at[0], *at[2:], i]).to(real) for i in reversed(range(len(lengths)))]
        point = list(map(coordinate, shares, lengths))
        if mode == "nearest":
            return read([s.rounded(s.clamp(own, -_FAR, _FAR)).size() for own in point]).to(x.element)
        return _between(read, point, mode == "cubic").to(x.element)

    return generate([*x.shape[:2], *grid.shape[1:-1]], entry)


@lowers("AffineGrid")
def affine_grid(node: Node) -> Tensor:
    (batch, _, *lengths), is_aligned = node[1].sizes(), node.get("align_corners", 0)
    theta = conformed(node[0], [batch, len(lengths), len(lengths) + 1])

    def share(position: Size, length: Size) -> Scalar:
        at, count = scalar(position, theta.element.wide), scalar(length, theta.element.wide)
        return (at * 2 / s.maximum(count - 1, 1) if is_aligned else (at * 2 + 1) / count) - 1

    def entry(at: list[Size]) -> Scalar:
        *factors, shift = (theta.at([at[0], at[-1], column]).wide for column in range(len(lengths) + 1))
        terms = map(Scalar.__mul__, factors[::-1], map(share, at[1:], lengths))
        return sum(terms, shift).to(theta.element)

    return generate([batch, *lengths, len(lengths)], entry)


@lowers("RoiAlign")
def align_regions(node: Node) -> Tensor:
    x, regions, real = node[0], conformed(node[1], [node[1].shape[0], 4]), node[0].element.wide
    samples, cells = conformed(node[2], regions.shape[:1]), [node.get("output_height", 1), node.get("output_width", 1)]
    ratio, scale, is_max = (
        node.get("sampling_ratio", 0),
        node.get("spatial_scale", 1.0),
        node.choice("mode", "avg", "max") == "max",
    )
    is_centred = node.choice("coordinate_transformation_mode", "half_pixel", "output_half_pixel") == "half_pixel"
    is_centred &= node.opset >= 16

    def entry(at: list[Size]) -> Scalar:
        left, top, right, bottom = (regions.at([at[0], i]).wide * scale - 0.5 * is_centred for i in range(4))
        plane, extents = [place(samples.at(at[:1]), x.shape[0]), at[1]], [bottom - top, right - left]
        steps = [(own if is_centred else s.maximum(own, 1)) / count for own, count in zip(extents, cells, strict=True)]
        counts = [ratio if ratio > 0 else sizes.maximum(s.ceil(step).size(), 0) for step in steps]

        def sample(number: list[Size]) -> Scalar:
            point, is_inside = [], scalar(1, BOOL)
            for start, step, cell, i, count, length in zip(
                [top, left], steps, at[2:], number, counts, x.shape[2:], strict=True
            ):
                own = start + scalar(cell, real) * step + (scalar(i, real) + 0.5) * step / scalar(count, real)
                is_inside &= (own >= -1) & (own <= scalar(length, real))
                point.append(s.clamp(own, 0, scalar(length - 1, real)))
            terms = [_term(lambda pixel: _pixel(x, plane, pixel), point, [i, j]) for i in (0, 1) for j in (0, 1)]
            return where(is_inside, reduce(s.maximum if is_max else Scalar.__add__, terms), 0)

        if is_max:
            best = nest(counts, [scalar(real.lowest, real)], lambda number, so_far: [s.maximum(so_far, sample(number))])
            return where(scalar(product(counts)) > 0, best[0], 0).to(x.element)
        return (total(counts, scalar(0, real), sample) / scalar(sizes.maximum(product(counts), 1), real)).to(x.element)

    return generate([regions.shape[0], x.shape[1], *cells], entry)


@lowers("DeformConv")
def deformed_convolution(node: Node) -> Tensor:
    weights, groups, offset_groups = kernel_of(node, node[1]), node.get("group", 1), node.get("offset_group", 1)
    (filters, channels, *kernel), (batch, _, *lengths) = weights.shape, node[0].shape
    x, axes, real = (
        conformed(node[0], [batch, channels * groups, *lengths]),
        sweeps(node, lengths, kernel),
        node[0].element.wide,
    )
    counts = [axis.count for axis in axes]
    offsets = views.reshape(node[2], [batch, offset_groups, *kernel, len(axes), *counts])
    bias = conformed(node[3], [filters]) if node.optional(3) else None
    mask = views.reshape(node[4], [batch, offset_groups, *kernel, *counts]) if node.optional(4) else None

    def entry(at: list[Size]) -> Scalar:
        def term(inner: list[Size]) -> Scalar:
            channel = at[1] // (filters // groups) * channels + inner[0]
            tap = [at[0], channel // (x.shape[1] // offset_groups), *inner[1:]]
            point = [
                scalar(axis.source(at[2 + i], inner[1 + i]), real) + offsets.at([*tap, i, *at[2:]]).wide
                for i, axis in enumerate(axes)
            ]
            value = _between(lambda pixel: _pixel(x, [at[0], channel], pixel), point) * weights.at([at[1], *inner]).wide
            return value * mask.at([*tap, *at[2:]]).wide if mask else value

        summed = total([channels, *kernel], scalar(0, real), term)
        return (summed + bias.at([at[1]]).wide if bias else summed).to(x.element)

    return generate([batch, filters, *counts], entry)

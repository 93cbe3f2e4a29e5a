"""Resize, as one op that computes each element from its neighbours in the input."""

from dataclasses import dataclass
from functools import reduce

from ir_bridge.frontends.onnx import scalars as s
from ir_bridge.frontends.onnx import sizes
from ir_bridge.frontends.onnx.elements import BOOL, F32, F64, Element
from ir_bridge.frontends.onnx.errors import require
from ir_bridge.frontends.onnx.loops import total
from ir_bridge.frontends.onnx.nodes import Node, axis_of, lowers
from ir_bridge.frontends.onnx.scalars import Scalar, scalar, where
from ir_bridge.frontends.onnx.sizes import Size
from ir_bridge.frontends.onnx.structured import Compute, generate
from ir_bridge.frontends.onnx.tensors import Tensor
from ir_bridge.frontends.onnx.views import replaced

_TRANSFORMS = "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"
_CROP, _OLD_NEAREST = "tf_crop_and_resize", "tf_half_pixel_for_nn"
_ROUNDINGS: dict[str, Compute] = {
    "round_prefer_floor": lambda x: s.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: s.floor(x + 0.5),
    "floor": s.floor,
    "ceil": s.ceil,
}


@dataclass
class _Stretch:
    """Of one axis. The scale is a fraction, so that a position which is a tie in exact arithmetic stays one."""

    axis: int
    length: Size
    count: Size
    above: Scalar
    below: Scalar
    region: tuple[Scalar, Scalar] | None = None

    def source(self, position: Size, transform: str, real: Element) -> Scalar:
        at, length, count = (scalar(number, real) for number in (position, self.length, self.count))
        above, below = self.above.to(real), self.below.to(real)
        if self.region is not None:
            start, end = (edge.to(real) for edge in self.region)
            extent = (end - start) * (length - 1)
            return where(count > 1, at * extent / (count - 1), extent / 2) + start * (length - 1)
        if transform == "align_corners":
            return at * (length - 1) / s.maximum(count - 1, 1)
        if transform in ("asymmetric", _OLD_NEAREST):
            return (at if transform == "asymmetric" else at + 0.5) * below / above
        centred = (at + 0.5) * below / above - 0.5
        if transform == "half_pixel_symmetric":
            return centred + (length - count * below / above) / 2
        return where(count > 1, centred, 0) if transform == "pytorch_half_pixel" else centred


def _stretches(node: Node, x: Tensor) -> list[_Stretch]:
    axes = [axis_of(axis, x.rank) for axis in node.get("axes", range(x.rank))]
    lengths, wanted = [x.shape[axis] for axis in axes], node.optional(3)
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    given = node.optional(1 if node.opset < 11 else 2)
    scales = given.scalars() if given else [scalar(scale, F32) for scale in node.get("scales", [])]
    counts = wanted.sizes() if wanted else []
    require(bool(scales) != bool(counts), "it needs either scales or sizes")
    if scales:
        counts = [_scaled(length, scale) for length, scale in zip(lengths, scales, strict=True)]
        fractions = [(scale, scalar(1)) for scale in scales]
    else:
        fractions = [(scalar(count), scalar(length)) for count, length in zip(counts, lengths, strict=True)]
    if not scales and policy != "stretch":
        ratios = (above.to(F64) / below.to(F64) for above, below in fractions)
        scale = reduce(s.minimum if policy == "not_larger" else s.maximum, ratios)
        counts = [s.floor(scale * scalar(length, F64) + 0.5).size() for length in lengths]
        fractions = [(scale, scalar(1))] * len(axes)
    return list(map(_Stretch, axes, lengths, counts, *zip(*fractions, strict=True)))


def _is_whole(x: Scalar) -> bool:
    return x.is_number and x.known % 1 == 0


def _scaled(length: Size, scale: Scalar) -> Size:
    return length * int(scale.known) if _is_whole(scale) else (scalar(length, F64) * scale.to(F64)).size()


def cubic(distance: Scalar, a: float = -0.75) -> Scalar:
    x = abs(distance)
    return where(x <= 1, (x * (a + 2) - (a + 3)) * x * x + 1, where(x < 2, (((x - 5) * x + 8) * x - 4) * a, 0))


def linear(distance: Scalar) -> Scalar:
    return s.maximum(1 - abs(distance), 0)


@lowers("Resize", "Upsample")
def resize(node: Node) -> Tensor:
    x, is_old = node[0], node.opset < 11
    stretches, mode = _stretches(node, x), node.choice("mode", "nearest", "linear", "cubic")
    transform = (
        "asymmetric" if is_old else node.choice("coordinate_transformation_mode", *_TRANSFORMS, _CROP, _OLD_NEAREST)
    )
    rounding, outside = node.choice("nearest_mode", *_ROUNDINGS), node.get("extrapolation_value", 0.0)
    a, excludes, smooths = node.get("cubic_coeff_a", -0.75), node.get("exclude_outside", 0), node.get("antialias", 0)
    shape = list(x.shape)
    node.ignore(1)  # The region, which only a crop has.
    for i, stretch in enumerate(stretches):
        shape[stretch.axis] = stretch.count
        if transform == _CROP:
            start, end = node[1].scalars()[i :: len(stretches)]
            stretch.region = start, end
    stretches = [own for own in stretches if _changes(own)]
    # Which neighbour is the nearest must not hang on how a position was rounded.
    is_exact = all(_is_whole(own.above) and _is_whole(own.below) and not own.region for own in stretches)
    is_single = x.element.bits <= 32 and x.element.is_float if mode != "nearest" else is_exact
    real = F32 if is_single and transform != _CROP else F64

    def nearest(stretch: _Stretch, source: Scalar) -> Size:
        if is_old:
            whole = where(stretch.above.to(real) < stretch.below.to(real), s.ceil(source), s.floor(source))
        else:
            whole = _ROUNDINGS[rounding](source)
        return sizes.clamp(whole.size(), 0, stretch.length - 1)

    def blended(at: list[Size], pending: list[tuple[_Stretch, Scalar]]) -> Scalar:
        if not pending:
            return x.at(at).to(real)
        (stretch, source), *others = pending
        zero, radius = scalar(0, real), 2 if mode == "cubic" else 1
        scale = s.minimum(stretch.above.to(real) / stretch.below.to(real), 1) if smooths else zero + 1
        reach = s.ceil(radius / scale).size()
        first = s.floor(source).size() - reach + 1

        def weight(tap: list[Size]) -> Scalar:
            distance = (scalar(first + tap[0], real) - source) * scale
            share = cubic(distance, a) if mode == "cubic" else linear(distance)
            return where(s.is_within(first + tap[0], 0, stretch.length), share, 0) if excludes else share

        def term(tap: list[Size]) -> Scalar:
            neighbour = replaced(at, stretch.axis, sizes.clamp(first + tap[0], 0, stretch.length - 1))
            return where(~(share := weight(tap)).equals(0), share * blended(neighbour, others), 0)

        blend = total([2 * reach], zero, term)
        return blend / total([2 * reach], zero, weight) if excludes or smooths else blend

    def entry(at: list[Size]) -> Scalar:
        sources = [(own, own.source(at[own.axis], transform, real)) for own in stretches]
        if mode == "nearest":
            value = x.at(reduce(lambda so_far, own: replaced(so_far, own[0].axis, nearest(*own)), sources, at))
        else:
            value = blended(at, sources)
            value = value.to(x.element) if x.element.is_float else s.saturated(s.rounded(value), x.element)
        is_inside = scalar(1, BOOL)
        for own, source in sources if transform == _CROP else ():
            is_inside &= (source >= 0) & (source <= scalar(own.length - 1, real))
        return where(is_inside, value, outside)

    require(mode == "nearest" or x.element != BOOL, "booleans cannot be interpolated")
    return generate(shape, entry) if stretches else x


def _changes(stretch: _Stretch) -> bool:
    is_whole = stretch.region is None or [edge.known for edge in stretch.region] == [0, 1]
    is_unscaled = stretch.above.known is not None and stretch.above.known == stretch.below.known
    return not (is_whole and is_unscaled and stretch.count == stretch.length)

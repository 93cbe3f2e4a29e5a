"""Operators that scale a tensor by its own statistics. Those have at least 32 bits, whatever `stash_type` allows."""

from ir_bridge.frontends.onnx import scalars as s
from ir_bridge.frontends.onnx import views
from ir_bridge.frontends.onnx.elements import F32, F64, Element, element_of
from ir_bridge.frontends.onnx.nodes import Node, Outputs, axis_of, lowers
from ir_bridge.frontends.onnx.operators.reductions import Axes, beside, count, mean, summed
from ir_bridge.frontends.onnx.scalars import Scalar, scalar, where
from ir_bridge.frontends.onnx.structured import accumulate, converted, elementwise, widely, zeros
from ir_bridge.frontends.onnx.tensors import Tensor, conformed, empty


def _moments(x: Tensor, axes: Axes) -> tuple[Tensor, Tensor]:
    """The mean and the variance, shaped to broadcast against x."""
    means = mean(x, axes)
    squares = summed(x, axes, lambda entry, centre: s.power(entry - centre, 2), means)
    divisor = count(x, axes, squares.element)
    return _spread(means, x, axes), _spread(elementwise(lambda total: total / divisor, squares), x, axes)


def _spread(reduced: Tensor, x: Tensor, axes: Axes) -> Tensor:
    return views.reshape(reduced, [1 if axis in axes else size for axis, size in enumerate(x.shape)])


def _inverse_root(variance: Tensor, epsilon: float, element: Element) -> Tensor:
    return elementwise(lambda square: 1 / s.sqrt(square.to(element) + epsilon), variance)


def _normalized(x: Tensor, means: Tensor, factors: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    def entry(*scalars: Scalar) -> Scalar:
        value, centre, factor, gain, *shift = (own.to(x.element.wide) for own in scalars)
        scaled = (value - centre) * factor * gain
        return (scaled + shift[0] if shift else scaled).to(x.element)

    return elementwise(entry, x, means, factors, scale, *([bias] if bias else []))


def _stashed(node: Node, x: Tensor) -> tuple[Tensor, Element]:
    stash = element_of(node.get("stash_type", F32.code))
    return converted(x, F64) if stash == F64 else x, stash


def _by_channel(node: Node, *slots: int) -> list[Tensor]:
    x = node[0]
    return [views.along(conformed(node[slot], x.shape[1:2] or [1]), 1, x.rank) for slot in slots]


@lowers("BatchNormalization")
def batch_normalization(node: Node) -> Outputs:
    node.choice("spatial", 1)
    x, (scale, bias, means, variances) = node[0], _by_channel(node, 1, 2, 3, 4)
    momentum, running = node.get("momentum", 0.9), []
    if node.get("training_mode", 0):
        means, variances = _moments(x, views.replaced(range(x.rank), 1))
        for old, new in ((node[3], means), (node[4], variances)):
            running.append(widely(lambda a, b: a * momentum + b.to(a.element) * (1 - momentum), old, views.flat(new)))
    factors = _inverse_root(variances, node.get("epsilon", 1e-5), x.element.wide)
    return [_normalized(x, means, factors, scale, bias), *running]


@lowers("InstanceNormalization")
def instance_normalization(node: Node) -> Tensor:
    x, (scale, bias) = node[0], _by_channel(node, 1, 2)
    means, variances = _moments(x, range(2, x.rank))
    return _normalized(x, means, _inverse_root(variances, node.get("epsilon", 1e-5), x.element.wide), scale, bias)


@lowers("GroupNormalization")
def group_normalization(node: Node) -> Tensor:
    (x, _), groups = _stashed(node, node[0]), node.get("num_groups")
    batch, channels, *space = x.shape
    grouped = views.reshape(x, [batch, groups, channels // groups, *space])
    means, variances = _moments(grouped, range(2, grouped.rank))
    shape = [groups, channels // groups if node.opset >= 21 else 1, *[1] * len(space)]
    factors = _inverse_root(variances, node.get("epsilon", 1e-5), x.element.wide)
    y = _normalized(grouped, means, factors, views.reshape(node[1], shape), views.reshape(node[2], shape))
    return converted(views.reshape(y, x.shape), node[0].element)


@lowers("LayerNormalization")
def layer_normalization(node: Node) -> Outputs:
    x, stash = _stashed(node, node[0])
    means, variances = _moments(x, range(node.axis(x.rank, -1), x.rank))
    factors = _inverse_root(variances, node.get("epsilon", 1e-5), x.element.wide)
    y = _normalized(x, means, factors, node[1], node.optional(2))
    return [converted(y, node[0].element), converted(means, stash), converted(factors, stash)]


def by_root_mean_square(x: Tensor, axis: int, epsilon: float, scale: Tensor) -> Tensor:
    axes, wide = range(axis, x.rank), x.element.wide
    divisor = count(x, axes, wide)
    factors = elementwise(lambda total: 1 / s.sqrt(total / divisor + epsilon), summed(x, axes, lambda e: e * e))
    operands = x, _spread(factors, x, axes), scale
    return elementwise(lambda entry, factor, gain: (entry.wide * factor * gain.to(wide)).to(scale.element), *operands)


@lowers("RMSNormalization")
def rms_normalization(node: Node) -> Tensor:
    x, _ = _stashed(node, node[0])
    return by_root_mean_square(x, node.axis(x.rank, -1), node.get("epsilon", 1e-5), node[1])


@lowers("MeanVarianceNormalization")
def mean_variance_normalization(node: Node) -> Tensor:
    x, epsilon = node[0], node.get("epsilon", 1e-9)
    means, variances = _moments(x, [axis_of(axis, x.rank) for axis in node.get("axes", [0, 2, 3]) or range(x.rank)])
    return widely(lambda entry, centre, variance: (entry - centre) / (s.sqrt(variance) + epsilon), x, means, variances)


@lowers("LpNormalization")
def lp_normalization(node: Node) -> Tensor:
    x = node[0]
    axes = [node.axis(x.rank, -1)]
    is_euclidean = node.choice("p", 2, 1) == 2
    norms = elementwise(s.sqrt, summed(x, axes, lambda e: e * e)) if is_euclidean else summed(x, axes, abs)
    return beside(x, axes, lambda entry, norm: where(~norm.equals(0), entry.wide / norm, 0).to(x.element), norms)


@lowers("LRN")
def local_response_normalization(node: Node) -> Tensor:
    x, size = node[0], node.get("size")
    alpha, beta, bias = node.get("alpha", 1e-4), node.get("beta", 0.75), node.get("bias", 1.0)
    before, after = (views.replaced([0] * x.rank, 1, count) for count in ((size - 1) // 2, size // 2))
    padded, axes = views.pad(x, before, after, scalar(0, x.element)), range(x.rank)
    inputs = [(padded, views.replaced(axes, 1, f"d1 + d{x.rank}")), (empty([size], x.element), [x.rank])]
    sums = accumulate(x.rank + 1, inputs, zeros(x.shape, x.element.wide), axes, lambda e, _, t: t + s.power(e.wide, 2))
    return widely(lambda entry, total: entry / s.power(total * (alpha / size) + bias, beta), x, sums)

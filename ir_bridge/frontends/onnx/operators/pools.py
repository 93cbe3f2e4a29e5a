"""Pools of any rank."""

from collections.abc import Callable, Sequence

from ir_bridge.frontends.onnx import scalars as s
from ir_bridge.frontends.onnx import sizes, views
from ir_bridge.frontends.onnx.elements import I64
from ir_bridge.frontends.onnx.errors import require
from ir_bridge.frontends.onnx.loops import loop
from ir_bridge.frontends.onnx.nodes import Node, Outputs, lowers
from ir_bridge.frontends.onnx.operators.indexing import place
from ir_bridge.frontends.onnx.operators.reductions import beats, largest, mean, summed
from ir_bridge.frontends.onnx.operators.windows import Sweep, given_sweeps, padded, sweeps
from ir_bridge.frontends.onnx.scalars import Scalar, scalar, where
from ir_bridge.frontends.onnx.sizes import Size, product
from ir_bridge.frontends.onnx.structured import Input, accumulate_many, converted, elementwise, mapped, position, zeros
from ir_bridge.frontends.onnx.tensors import Tensor, conformed, empty, filled, inserted


def _sweeps(node: Node, x: Tensor) -> list[Sweep]:
    return sweeps(node, x.shape[2:], node.get("kernel_shape"), node.get("ceil_mode", 0))


def _pooled(
    x: Tensor, axes: Sequence[Sweep], starts: Sequence[Scalar], step: Callable[..., list[Scalar]]
) -> list[Tensor]:
    """`step` takes an element and the results so far. The first start also fills the padding."""
    taps = range(x.rank, x.rank + len(axes))
    space = [axis.expression(tap - len(axes), tap) for axis, tap in zip(axes, taps, strict=True)]
    window = empty([axis.kernel for axis in axes], x.element)  # It only gives the loops their lengths.
    inputs: list[Input] = [(padded(x, axes, starts[0].to(x.element)), [0, 1, *space]), (window, taps)]
    inits = [filled([*x.shape[:2], *(axis.count for axis in axes)], start) for start in starts]
    return accumulate_many(taps.stop, inputs, inits, range(x.rank), lambda entry, _, *so_far: step(entry, *so_far))


@lowers("MaxPool")
def max_pool(node: Node) -> Outputs:
    x, is_column_major = node[0], node.choice("storage_order", 0, 1)
    axes, lowest = _sweeps(node, x), scalar(x.element.lowest, x.element)
    if not node.wants(1):
        return _pooled(x, axes, [lowest], lambda entry, top: [s.maximum(entry.wide, top.wide).to(x.element)])

    def step(entry: Scalar, top: Scalar, index: Scalar) -> list[Scalar]:
        at = position(x.rank + len(axes))
        sources = [(axis, axis.source(at[2 + i], at[x.rank + i])) for i, axis in enumerate(axes)]
        wins, flat = (index < 0) | beats(entry, top), at[0] * x.shape[1] + at[1]
        for axis, source in sources[:: -1 if is_column_major else 1]:
            wins, flat = wins & s.is_within(source, 0, axis.length), flat * axis.length + source
        return [where(wins, entry, top), where(wins, scalar(flat), index)]

    return _pooled(x, axes, [lowest, scalar(-1)], step)


def averages(node: Node, x: Tensor) -> Tensor:
    axes, counts_pads, wide = _sweeps(node, x), node.get("count_include_pad", 0), x.element.wide
    (sums,) = _pooled(x, axes, [scalar(0, wide)], lambda entry, total: [total + entry.wide])

    def taps(axis: Sweep, window: Size) -> Size:
        """What `ceil_mode` adds beyond the padding never counts."""
        low, end = (-axis.before, axis.length + axis.after) if counts_pads else (0, axis.length)
        if low == -axis.before and sizes.least(end - low - axis.reach) >= 0:
            return axis.kernel
        is_disputed = counts_pads and axis.may_overhang and axis.dilation > 1
        require(
            not is_disputed, "ONNX's tests and ONNX Runtime differ on dilations with ceil_mode and count_include_pad"
        )
        start = axis.source(window, 0)
        first, stop = (sizes.clamp(sizes.ceiling(edge - start, axis.dilation), 0, axis.kernel) for edge in (low, end))
        return stop - first

    def average(total: Scalar) -> Scalar:
        return (total / scalar(product(map(taps, axes, position(x.rank)[2:])), wide)).to(x.element)

    return mapped(sums.shape, [(sums, range(x.rank))], average)


@lowers("AveragePool")
def average_pool(node: Node) -> Tensor:
    return averages(node, node[0])


@lowers("LpPool", "GlobalLpPool")
def norm_pool(node: Node) -> Tensor:
    x, p = node[0], node.get("p", 2)
    if node.operator == "LpPool":
        zero = scalar(0, x.element.wide)
        (sums,) = _pooled(x, _sweeps(node, x), [zero], lambda entry, total: [total + s.power(abs(entry.wide), p)])
    else:
        sums = one_pixel(summed(x, range(2, x.rank), lambda entry: s.power(abs(entry), p)), x.rank)
    return elementwise(lambda total: s.power(total, 1 / p).to(x.element), sums)


def one_pixel(x: Tensor, rank: int) -> Tensor:
    return views.reshape(x, [*x.shape, *[1] * (rank - 2)])


@lowers("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node) -> Tensor:
    x, reduction = node[0], largest if node.operator == "GlobalMaxPool" else mean
    return one_pixel(converted(reduction(x, range(2, x.rank)), x.element), x.rank)


@lowers("MaxUnpool")
def max_unpool(node: Node) -> Tensor:
    x = node[0]
    axes = given_sweeps(node, x.shape[2:], node.get("kernel_shape"))
    shape = [*x.shape[:2], *((a.length - 1) * a.stride + a.span - a.before - a.after for a in axes)]
    shape = node[2].sizes() if node.optional(2) else shape
    values, indices = views.flat(x), views.flat(converted(conformed(node[1], x.shape), I64))

    def put(i: Size, so_far: Tensor) -> list[Tensor]:
        return [inserted(values.at([i]), so_far, [place(indices.at([i]), so_far.shape[0])])]

    return views.reshape(loop(values.shape[0], [zeros([product(shape)], x.element)], put)[0], shape)

"""Convolutions of any rank, and their transposes."""

from collections.abc import Sequence

from ir_bridge.frontends.onnx import sizes, views
from ir_bridge.frontends.onnx.elements import I32
from ir_bridge.frontends.onnx.errors import require
from ir_bridge.frontends.onnx.loops import nest
from ir_bridge.frontends.onnx.nodes import Node, lowers
from ir_bridge.frontends.onnx.operators.windows import Sweep, given_sweeps, padded, padding_mode, sweeps
from ir_bridge.frontends.onnx.scalars import scalar
from ir_bridge.frontends.onnx.sizes import Size, product
from ir_bridge.frontends.onnx.structured import Input, converted, elementwise, mapped, sum_of_products, zeros
from ir_bridge.frontends.onnx.tensors import Tensor, conformed

_NAMED = {1: "linalg.conv_1d_ncw_fcw", 2: "linalg.conv_2d_nchw_fchw", 3: "linalg.conv_3d_ncdhw_fcdhw"}


def kernel_of(node: Node, weights: Tensor) -> Tensor:
    return conformed(weights, [*weights.shape[:2], *(node.get("kernel_shape", None) or weights.shape[2:])])


def convolution(node: Node, x: Tensor, weights: Tensor, bias: Tensor | None, offsets: Sequence[Tensor] = ()) -> Tensor:
    """The result is wide. `offsets` are the zero points: one for x, and one for the weights or for each filter."""
    weights = kernel_of(node, weights)
    axes = sweeps(node, x.shape[2:], weights.shape[2:])
    x = padded(x, axes, offsets[0].item() if offsets else scalar(0, x.element))
    return _correlated(x, weights, bias, axes, node.get("group", 1), offsets)


def _correlated(
    x: Tensor, weights: Tensor, bias: Tensor | None, axes: Sequence[Sweep], groups: int, offsets: Sequence[Tensor] = ()
) -> Tensor:
    """Of an input that is padded. The loops are: batch, group, filter, windows, channel, taps."""
    (filters, channels, *kernel), batch, rank = weights.shape, x.shape[0], len(axes)
    element, counts = I32 if offsets else x.element.wide, [axis.count for axis in axes]
    x = conformed(x, [batch, channels * groups, *x.shape[2:]])
    # A loop that would run once is left out, so that a plain or a depthwise convolution reshapes nothing.
    outer = [filters] if groups in (1, filters) else [groups, filters // groups]
    inner = [] if groups > 1 and channels == 1 else [channels]
    group_size, group_loop = ([groups], [1]) if groups > 1 else ([], [])
    written = range(1 + len(outer) + rank)
    filter_loops, channel_loop = written[1 : 1 + len(outer)], [len(written)] * len(inner)
    taps = range(len(written) + len(inner), len(written) + len(inner) + rank)
    space = [axis.expression(window, tap) for axis, window, tap in zip(axes, written[-rank:], taps, strict=True)]
    factors: list[Input] = [
        (views.reshape(x, [batch, *group_size, *inner, *x.shape[2:]]), [0, *group_loop, *channel_loop, *space]),
        (views.reshape(weights, [*outer, *inner, *kernel]), [*filter_loops, *channel_loop, *taps]),
    ]

    def by_filter(vector: Tensor) -> Input:
        is_one = product(vector.shape) == 1
        return (views.reshape(vector, ()), []) if is_one else (views.reshape(vector, outer), filter_loops)

    shape = [batch, *outer, *counts]
    init = mapped(shape, [by_filter(bias)], lambda term: term.to(element)) if bias else zeros(shape, element)
    strides, dilations = (
        f"dense<{own}> : tensor<{rank}xi64>" for own in ([a.stride for a in axes], [a.dilation for a in axes])
    )
    named = f"{_NAMED[rank]} {{strides = {strides}, dilations = {dilations}}}" if groups == 1 and rank in _NAMED else ""
    y = sum_of_products(taps.stop, factors, init, written, named, list(map(by_filter, offsets)))
    return views.reshape(y, [batch, filters, *counts])


@lowers("Conv")
def plain(node: Node) -> Tensor:
    return converted(convolution(node, node[0], node[1], node.optional(2)), node[0].element)


@lowers("ConvTranspose")
def transposed(node: Node) -> Tensor:
    """A plain convolution of the input, spread out by the strides, with the mirrored kernel."""
    x, weights, groups = node[0], kernel_of(node, node[1]), node.get("group", 1)
    (channels, filters, *kernel), axes = weights.shape, _transposed_sweeps(node, x, weights)
    starts = [axis.span - 1 - axis.before for axis in axes]
    lengths = [(axis.length - 1) * axis.stride + 1 for axis in axes]
    ends = [axis.count + axis.before - length for axis, length in zip(axes, lengths, strict=True)]
    low, high = ([sizes.maximum(count, 0) for count in own] for own in (starts, ends))
    room = zeros([*x.shape[:2], *map(sizes.total, zip(low, lengths, high, strict=True))], x.element)
    spread = views.with_window(room, x, [0, 0, *low], [1, 1, *(axis.stride for axis in axes)])
    weights = views.window(weights, [0, 0, *(n - 1 for n in kernel)], weights.shape, [1, 1, *[-1] * len(axes)])
    weights = views.moved(views.reshape(weights, [groups, channels // groups, filters, *kernel]), 2, 1)
    weights = views.reshape(weights, [groups * filters, channels // groups, *kernel])
    dense = [Sweep(axis.length, axis.kernel, 1, axis.dilation, 0, 0, axis.count) for axis in axes]
    y = _correlated(views.cropped(spread, [0, 0, *starts], [0, 0, *ends]), weights, node.optional(2), dense, groups)
    return converted(y, x.element)


def _transposed_sweeps(node: Node, x: Tensor, weights: Tensor) -> list[Sweep]:
    """Here the count is the length of the result, and the pads are taken from that."""
    mode, axes = padding_mode(node), given_sweeps(node, x.shape[2:], weights.shape[2:])
    extras = node.get("output_padding", None) or [0] * len(axes)
    wanted = node.get("output_shape", [])[-len(axes) :] or [None] * len(axes)
    for axis, extra, count in zip(axes, extras, wanted, strict=True):
        whole = (axis.length - 1) * axis.stride + axis.span + extra
        if count is None and not mode.startswith("SAME"):
            axis.count = whole - axis.before - axis.after
        else:
            axis.count = axis.length * axis.stride if count is None else count
            axis.before = (sizes.maximum(whole - axis.count, 0) + (mode != "SAME_UPPER")) // 2
    return axes


@lowers("Col2Im")
def columns_to_image(node: Node) -> Tensor:
    x, image, kernel = node[0], node[1].sizes(), node[2].sizes()
    require(x.rank == 3, "its input must have the rank 3")
    axes, batch, channels = sweeps(node, image, kernel), x.shape[0], x.shape[1] // product(kernel)
    counts, steps = [axis.count for axis in axes], [1, 1, *(axis.stride for axis in axes)]
    columns = views.reshape(x, [batch, channels, *kernel, *counts])

    def add_tap(tap: list[Size], sums: Tensor) -> list[Tensor]:
        piece = views.window(columns, [0, 0, *tap, *[0] * len(axes)], [batch, channels, *[1] * len(axes), *counts])
        piece = views.reshape(piece, [batch, channels, *counts])
        corner = [0, 0, *(own * axis.dilation for own, axis in zip(tap, axes, strict=True))]
        added = elementwise(lambda old, new: old + new.wide, views.window(sums, corner, piece.shape, steps), piece)
        return [views.with_window(sums, added, corner, steps)]

    room = zeros([batch, channels, *(axis.before + axis.length + axis.after for axis in axes)], x.element.wide)
    sums = nest(kernel, [room], add_tap)[0]
    return converted(views.window(sums, [0, 0, *(axis.before for axis in axes)], [batch, channels, *image]), x.element)

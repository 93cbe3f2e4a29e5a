"""Where the windows of a convolution or a pool lie."""

from collections.abc import Sequence
from dataclasses import dataclass

from ir_bridge.frontends.onnx import sizes, views
from ir_bridge.frontends.onnx.errors import require
from ir_bridge.frontends.onnx.nodes import Node
from ir_bridge.frontends.onnx.scalars import Scalar
from ir_bridge.frontends.onnx.sizes import Size
from ir_bridge.frontends.onnx.tensors import Tensor


@dataclass
class Sweep:
    """Along one spatial axis."""

    length: Size
    kernel: Size
    stride: int
    dilation: int
    before: Size
    after: Size
    count: Size = 0  # Of windows.
    may_overhang: bool = False  # The last window may end after the padding.

    @property
    def span(self) -> Size:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def reach(self) -> Size:
        """Of all windows together."""
        return (self.count - 1) * self.stride + self.span

    def source(self, window: Size, tap: Size) -> Size:
        return window * self.stride + tap * self.dilation - self.before

    def expression(self, window_loop: int, tap_loop: int) -> str:
        return f"d{window_loop} * {self.stride} + d{tap_loop} * {self.dilation}"


def given_sweeps(node: Node, lengths: Sequence[Size], kernel: Sequence[Size]) -> list[Sweep]:
    """As the attributes spell them, before `auto_pad`."""
    rank = len(lengths)
    strides, dilations = (node.get(name, None) or [1] * rank for name in ("strides", "dilations"))
    require(min(*strides, *dilations) > 0, "its strides and dilations must be positive")
    pads = node.get("pads", None) or [0] * 2 * rank
    return [Sweep(*own) for own in zip(lengths, kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)]


def padding_mode(node: Node) -> str:
    mode: str = node.choice("auto_pad", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", "")
    require(mode in ("NOTSET", "") or not any(node.get("pads", [])), "it has both pads and auto_pad")
    return mode or "NOTSET"


def sweeps(node: Node, lengths: Sequence[Size], kernel: Sequence[Size], rounds_up: bool = False) -> list[Sweep]:
    mode, axes = padding_mode(node), given_sweeps(node, lengths, kernel)
    for axis in axes:
        require(sizes.least(axis.before) >= 0 and sizes.least(axis.after) >= 0, "its pads are negative")
        if mode.startswith("SAME"):
            axis.count = sizes.ceiling(axis.length, axis.stride)
            needed = sizes.maximum(axis.reach - axis.length, 0)
            axis.before = (needed + (mode == "SAME_LOWER")) // 2
            axis.after = needed - axis.before
            continue
        room = axis.before + axis.length + axis.after - axis.span
        axis.count = room // axis.stride + 1
        if rounds_up and mode == "NOTSET":  # No window starts in the padding at the end.
            last = sizes.ceiling(room, axis.stride)
            axis.count = sizes.if_less(last * axis.stride, axis.before + axis.length, last + 1, last)
            axis.may_overhang = True
        sizes.expect_at_most(0, axis.count, "its window is larger than its input")
    return axes


def padded(x: Tensor, axes: Sequence[Sweep], filler: Scalar) -> Tensor:
    """As far as the windows reach. The spatial axes are the last."""
    others: list[Size] = [0] * (x.rank - len(axes))
    beyond = [axis.reach - axis.before - axis.length for axis in axes]
    # A pad that is given is static, which a dynamic size's remainder is not.
    after = [
        sizes.maximum(own, 0) if isinstance(own, int) or axis.may_overhang else axis.after
        for own, axis in zip(beyond, axes, strict=True)
    ]
    return views.pad(x, others + [axis.before for axis in axes], others + after, filler)

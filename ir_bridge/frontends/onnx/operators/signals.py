"""Fourier transforms, by their definition and in 64 bits, since their terms cancel.

The last axis of a signal holds its real part, and perhaps its imaginary one.
"""

import math

from ir_bridge.frontends.onnx import scalars as s
from ir_bridge.frontends.onnx import sizes
from ir_bridge.frontends.onnx.elements import F32, F64, element_of
from ir_bridge.frontends.onnx.errors import require
from ir_bridge.frontends.onnx.loops import total
from ir_bridge.frontends.onnx.nodes import Node, lowers
from ir_bridge.frontends.onnx.operators.shaping import marks
from ir_bridge.frontends.onnx.scalars import Scalar, scalar, where
from ir_bridge.frontends.onnx.sizes import Size, if_equal
from ir_bridge.frontends.onnx.structured import generate
from ir_bridge.frontends.onnx.tensors import Tensor, conformed


def _turned(x: Tensor, at: list[Size], turns: tuple[Size, Size], period: Size, part: Size, sign: int) -> Scalar:
    """One part of the element, after it is turned by the product of `turns` parts of a circle."""
    phase = s.remainder(scalar(turns[0]).to(F64) * scalar(turns[1], F64), scalar(period, F64))
    angle = phase * (sign * 2 * math.pi) / scalar(period, F64)
    cosine, sine, is_real = s.cos(angle), s.sin(angle), scalar(part).equals(0)
    term = x.at([*at, 0]).to(F64) * where(is_real, cosine, sine)
    return term + x.at([*at, 1]).to(F64) * where(is_real, -sine, cosine) if x.shape[-1] == 2 else term


def _signal(node: Node) -> Tensor:
    require(node[0].shape[-1] in (1, 2), "the last size of its signal must be a static 1 or 2")
    return node[0]


@lowers("DFT")
def transform(node: Node) -> Tensor:
    x, is_inverse, is_half = _signal(node), node.get("inverse", 0), node.get("onesided", 0)
    (axis,) = node.sizes("axis", 2) or [1 if node.opset < 20 else -2]
    *is_along, is_last = marks([axis], x.rank)
    sizes.expect_equal(is_last, 0, "its axis is that of the real and imaginary parts")

    def own(entries: list[Size]) -> Size:
        return sizes.total(if_equal(mark, 1, entry, 0) for mark, entry in zip(is_along, entries, strict=False))

    def with_own(entries: list[Size], new: Size) -> list[Size]:
        return [if_equal(mark, 1, new, entry) for mark, entry in zip(is_along, entries, strict=False)]

    length, to_real = own(list(x.shape)), is_inverse and is_half
    period = node[1].item().size() if node.optional(1) else 2 * (length - 1) if to_real else length
    count = sizes.minimum(length, period // 2 + 1 if to_real else period)

    def entry(at: list[Size]) -> Scalar:
        def term(step: list[Size]) -> Scalar:
            (i,) = step
            turned = _turned(x, with_own(at, i), (i, own(at)), period, at[-1], 1 if is_inverse else -1)
            # A half spectrum leaves out the mirror image of each frequency but the first and the middle one.
            return where(scalar(i).equals(0) | scalar(2 * i).equals(period), turned, turned * 2) if to_real else turned

        summed = total([count], scalar(0, F64), term)
        return (summed / scalar(period, summed.element) if is_inverse else summed).to(x.element)

    return generate(
        [*with_own(list(x.shape), period // 2 + 1 if is_half and not to_real else period), 1 if to_real else 2], entry
    )


@lowers("STFT")
def short_time_transform(node: Node) -> Tensor:
    x, step, window = _signal(node), node[1].item().size(), node.optional(2)
    batch, length, _ = x.shape
    period = node[3].item().size() if node.optional(3) else node[2].shape[0]
    window = window and conformed(window, [period])
    sizes.expect_at_most(period, length, "its frames are longer than its signal")

    def entry(at: list[Size]) -> Scalar:
        def term(i: list[Size]) -> Scalar:
            turned = _turned(x, [at[0], at[1] * step + i[0]], (i[0], at[2]), period, at[3], -1)
            return turned * window.at(i).to(F64) if window else turned

        return total([period], scalar(0, F64), term).to(x.element)

    return generate(
        [batch, (length - period) // step + 1, period // 2 + 1 if node.get("onesided", 1) else period, 2], entry
    )


@lowers("MelWeightMatrix")
def mel_weights(node: Node) -> Tensor:
    bands, period, rate, low, high = (x.item() for x in node.tensors())
    element = element_of(node.get("output_datatype", F32.code))
    lowest, highest = (s.log(1 + edge.to(F64) / 700) for edge in (low, high))

    def corner(number: Size) -> Scalar:
        mel = scalar(number, F64) * (highest - lowest) / (bands.to(F64) + 2) + lowest
        return s.floor((period.to(F64) + 1) * s.expm1(mel) * 700 / rate.to(F64))

    def entry(at: list[Size]) -> Scalar:
        own, (start, centre, end) = scalar(at[0], F64), (corner(at[1] + i) for i in range(3))
        slope = where(own < centre, (own - start) / (centre - start), (end - own) / (end - centre))
        return where(own.equals(centre), own.like(1), where((own > start) & (own < end), slope, 0)).to(element)

    return generate([period.size() // 2 + 1, bands.size()], entry)

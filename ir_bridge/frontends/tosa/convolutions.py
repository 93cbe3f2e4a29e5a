"""A convolution as a pad, a sum of products that starts from zero, and an elementwise op that adds the bias.

Upstream starts from the bias, which rounds floats differently from TOSA's definition, and subtracts the input's zero
point in each product. With constant weights, that is a constant for each channel, which joins the bias.
"""

from typing import Any

import numpy as np

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.tosa.tensors import array, empty, integer, joined, known, mapped
from ir_bridge.mlir.bindings import ir

_TRANSPOSED = "tosa.transpose_conv2d"


def lower_convolutions(module: Any) -> None:
    for op in b.named(module, "tosa.conv2d", "tosa.depthwise_conv2d", _TRANSPOSED):
        if _is_plain(op):
            b.replace(op, _lowered)


def _is_plain(op: Any) -> bool:
    image, *constants = op.operands
    weights, bias, image_zero, weights_zero = map(known, constants)
    if weights is None or bias is None or image_zero is None or weights_zero is None or weights_zero.any():
        return False
    kinds = image.type, op.result.type
    is_sized = all(kind.has_rank and min(kind.shape[1:]) > 0 for kind in kinds)
    return is_sized and str(op.attributes["acc_type"].value) == str(kinds[1].element_type) in ("i32", "f32")


def _lowered(op: Any) -> b.Values:
    image, kind = op.operands[0], op.result.type
    weights, bias, image_zero = (np.asarray(known(operand)) for operand in list(op.operands)[1:4])
    element, is_depthwise = kind.element_type, op.name == "tosa.depthwise_conv2d"
    if op.name == _TRANSPOSED:
        image, weights = _spread(image, op, weights.shape[1:3], image_zero.item()), weights[:, ::-1, ::-1]
    else:
        image = _padded(image, list(op.attributes["pad"]), image_zero.item())
    if image_zero.any():
        totals = weights.sum(axis=(0, 1) if is_depthwise else (1, 2, 3), dtype=np.int64).ravel()
        bias = (bias - image_zero.item() * totals).astype(np.int32)
    name, shape = "conv_2d_nhwc_fhwc", list(kind.shape)
    if is_depthwise and weights.shape[2] == 1:
        weights = weights.transpose(3, 0, 1, 2)
    elif is_depthwise and weights.shape[3] == 1:
        name, weights = "depthwise_conv_2d_nhwc_hwc", weights[..., 0]
    elif is_depthwise:
        name, shape = "depthwise_conv_2d_nhwc_hwcm", [*shape[:3], *weights.shape[2:]]
    zeros = b.fill(b.constant(0, element), empty(shape, element, image))
    sums = _convolution(name, [image, array(weights), zeros], op)
    sums = joined(sums) if len(shape) > kind.rank else sums
    add = "addi" if element == integer(32) else "addf"
    return [mapped(sums, [bias], element, lambda *xs: b.arith(add, *xs))]


def _padded(image: Any, pad: list[int], border: float) -> Any:
    if not any(pad):
        return image
    low, high = [0, pad[0], pad[2], 0], [0, pad[1], pad[3], 0]
    shape = [size + before + after for size, before, after in zip(image.type.shape, low, high, strict=True)]
    value = b.constant(border, image.type.element_type)
    op = b.create(
        "tensor.pad",
        [image],
        [ir.RankedTensorType.get(shape, value.type)],
        1,
        static_low=ir.DenseI64ArrayAttr.get(low),
        static_high=ir.DenseI64ArrayAttr.get(high),
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 0, 0]),
    )
    b.fill_region(op.regions[0], [ir.IndexType.get()] * len(shape), "tensor.yield", lambda _: [value])
    return op.result


def _spread(image: Any, op: Any, kernel: tuple[int, ...], border: float) -> Any:
    """A transposed convolution is a plain one, with its kernel reversed, over pixels that lie a stride apart."""
    pad, strides, sizes = list(op.attributes["out_pad"]), [1, *op.attributes["stride"], 1], list(image.type.shape)
    offsets = [0, kernel[0] - 1 + pad[0], kernel[1] - 1 + pad[2], 0]
    shape = [sizes[0], *(op.result.type.shape[1 + axis] + kernel[axis] - 1 for axis in (0, 1)), sizes[3]]
    blank = b.fill(b.constant(border, image.type.element_type), empty(shape, image.type.element_type, image))
    batch = [b.size(image, 0)] * image.type.is_dynamic_dim(0)
    lists = {"static_offsets": offsets, "static_sizes": sizes, "static_strides": strides}
    attributes = {name: ir.DenseI64ArrayAttr.get(own) for name, own in lists.items()}
    attributes["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get([1, 1, 0, len(batch), 0])
    return b.create("tensor.insert_slice", [image, blank, *batch], [blank.type], **attributes).result


def _convolution(name: str, operands: b.Values, source: Any) -> Any:
    given = {step: [1, 1] if source.name == _TRANSPOSED else source.attributes[step] for step in ("stride", "dilation")}
    steps = {f"{step}s": ir.DenseElementsAttr.get(np.array(list(own), np.int64)) for step, own in given.items()}
    segments = ir.DenseI32ArrayAttr.get([2, 1])
    op = b.create(f"linalg.{name}", operands, [operands[-1].type], 1, operandSegmentSizes=segments, **steps)

    def accumulate(scalars: b.Values) -> b.Values:
        *factors, total = scalars
        widen, multiply, add = ("extsi", "muli", "addi") if total.type == integer(32) else ("extf", "mulf", "addf")
        product = b.arith(multiply, *(b.convert(f"arith.{widen}", factor, total.type) for factor in factors))
        return [b.arith(add, total, product)]

    b.fill_region(op.regions[0], [value.type.element_type for value in operands], "linalg.yield", accumulate)
    return op.result

"""Operators on integers that stand for (q - zero point) * scale."""

from ir_bridge.frontends.onnx import scalars as s
from ir_bridge.frontends.onnx import sizes, views
from ir_bridge.frontends.onnx.elements import F32, I32, I64, U8, Element, element_of
from ir_bridge.frontends.onnx.errors import require
from ir_bridge.frontends.onnx.nodes import Node, Outputs, axis_of, lowers
from ir_bridge.frontends.onnx.operators.convolutions import convolution
from ir_bridge.frontends.onnx.operators.products import matmul
from ir_bridge.frontends.onnx.scalars import Scalar, scalar, where
from ir_bridge.frontends.onnx.structured import Compute, elementwise, fold, mapped, position
from ir_bridge.frontends.onnx.tensors import Tensor, conformed, of_scalar


def to_integer(steps: Scalar, zero: Scalar) -> Scalar:
    """The nearest integer of the zero point's type, from a number that is already divided by the scale."""
    return s.saturated(s.rounded(steps.wide) + zero.to(steps.element.wide), zero.element)


def to_real(q: Scalar, scale: Scalar, zero: Scalar) -> Scalar:
    whole = I32 if q.element.bits < 32 else I64
    return (q.to(whole) - zero.to(whole)).to(F32) * scale.to(F32)


def zero_point(node: Node, slot: int, element: Element) -> Tensor:
    return node.optional(slot) or of_scalar(scalar(0, element))


def _with_parameters(node: Node, compute: Compute, zero: Tensor) -> Tensor:
    """The scale and the zero point hold for the tensor, for each position along an axis, or for each block of those."""
    x, scale, axis, block = node[0], node[1], node.get("axis", 1), node.get("block_size", 0)
    if sizes.product(scale.shape) == 1:
        return elementwise(compute, x, views.reshape(scale, ()), views.reshape(zero, ()))
    axis = axis_of(axis, x.rank)
    shape = views.replaced(x.shape, axis, sizes.ceiling(x.shape[axis], block)) if block else [x.shape[axis]]
    parameters = [conformed(scale, shape), conformed(zero, shape) if zero.rank else zero]
    if not block:
        return elementwise(compute, x, *(views.along(own, axis, x.rank) for own in parameters))

    def entry(value: Scalar) -> Scalar:
        at = position(x.rank)
        at[axis] //= block
        return compute(value, *(own.at(at[: own.rank]) for own in parameters))

    return mapped(x.shape, [(x, range(x.rank))], entry)


@lowers("QuantizeLinear")
def quantize(node: Node) -> Tensor:
    node.ignore("saturate")  # It is for floats of 8 bits.
    code = node.get("output_dtype", 0)
    zero = zero_point(node, 2, element_of(code) if code else U8)
    require(code in (0, zero.element.code), "output_dtype is not the type of its zero point")
    require(not zero.element.is_float, f"it cannot give {zero.element.name}")
    real = element_of(node.get("precision", 0) or node[1].element.code)
    require(real.is_float, f"it cannot divide in {real.name}")
    return _with_parameters(
        node, lambda x, scale, z: to_integer((x.to(real).wide / scale.to(real).wide).to(real), z), zero
    )


@lowers("DequantizeLinear")
def dequantize(node: Node) -> Tensor:
    require(not node[0].element.is_float, f"it does not take {node[0].element.name}")
    real = element_of(node.get("output_dtype", 0) or node[1].element.code)
    return _with_parameters(node, lambda *scalars: to_real(*scalars).to(real), zero_point(node, 2, node[0].element))


@lowers("DynamicQuantizeLinear")
def quantize_by_range(node: Node) -> Outputs:
    x = node[0]
    low, high = (fold([x], range(x.rank), scalar(0, x.element), extreme).item() for extreme in (s.minimum, s.maximum))
    scale = where(~high.equals(low), (high - low) / U8.highest, 1)
    zero = to_integer(-low / scale, scalar(0, U8))
    return [elementwise(lambda entry: to_integer(entry / scale, zero), x), of_scalar(scale), of_scalar(zero)]


def _by_row(parameter: Tensor, a: Tensor) -> Tensor:
    return views.along(parameter, 0, 2) if parameter.rank == 1 and a.rank > 1 else parameter


def requantized(sums: Tensor, first_scale: Tensor, second_scale: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    def entry(total: Scalar, first: Scalar, second: Scalar, own: Scalar, offset: Scalar) -> Scalar:
        return to_integer(total.to(F32) * (first.to(F32) * second.to(F32) / own.to(F32)), offset)

    parameters = (views.reshape(x, ()) if x.shape == (1,) else x for x in (first_scale, second_scale, scale, zero))
    return conformed(elementwise(entry, sums, *parameters), sums.shape)


@lowers("MatMulInteger")
def integer_product(node: Node) -> Tensor:
    a, b = node[0], node[1]
    return matmul(a, b, [_by_row(zero_point(node, 2, a.element), a), zero_point(node, 3, b.element)])


@lowers("QLinearMatMul")
def quantized_product(node: Node) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = node.tensors()
    sums = matmul(a, b, [_by_row(a_zero, a), b_zero])
    return requantized(sums, _by_row(a_scale, sums), b_scale, _by_row(scale, sums), _by_row(zero, sums))


@lowers("ConvInteger")
def integer_convolution(node: Node) -> Tensor:
    x, weights = node[0], node[1]
    return convolution(node, x, weights, None, [zero_point(node, 2, x.element), zero_point(node, 3, weights.element)])


@lowers("QLinearConv")
def quantized_convolution(node: Node) -> Tensor:
    x = node[0]
    sums = convolution(node, x, node[3], node.optional(8), [node[2], node[5]])
    return requantized(sums, *(views.along(node[slot], 1, x.rank) for slot in (1, 4, 6, 7)))

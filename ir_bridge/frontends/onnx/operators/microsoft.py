"""Operators of the domain `com.microsoft`, which ONNX Runtime's quantizer and optimizer write."""

import operator
from functools import partial

from ir_bridge.frontends.onnx import views
from ir_bridge.frontends.onnx.elements import F32, Element
from ir_bridge.frontends.onnx.errors import require
from ir_bridge.frontends.onnx.nodes import LOWERINGS, Node, Outputs, lowers
from ir_bridge.frontends.onnx.operators import normalizations, pools, quantized, reductions
from ir_bridge.frontends.onnx.operators.pointwise import FUNCTIONS, parameters
from ir_bridge.frontends.onnx.operators.products import matmul
from ir_bridge.frontends.onnx.scalars import Scalar
from ir_bridge.frontends.onnx.structured import Compute, elementwise, widely
from ir_bridge.frontends.onnx.tensors import Tensor

_DOMAIN = "com.microsoft."

LOWERINGS.update({_DOMAIN + name: LOWERINGS[name] for name in ("Gelu", "QuantizeLinear", "DequantizeLinear")})


def _reader(node: Node, slot: int) -> Compute:
    """For the quantized input here, whose scale and zero point follow it."""
    require(not node[slot].element.is_float, f"it does not take {node[slot].element.name}")
    scale, zero = node[slot + 1].item(), quantized.zero_point(node, slot + 2, node[slot].element).item()
    return partial(quantized.to_real, scale=scale, zero=zero)


def _writer(node: Node, slot: int, element: Element) -> Compute:
    scale, zero = node[slot].item(), quantized.zero_point(node, slot + 1, element).item()
    return lambda x: quantized.to_integer(x / scale, zero)


@lowers(_DOMAIN + "QLinearAdd", _DOMAIN + "QLinearMul")
def quantized_arithmetic(node: Node) -> Tensor:
    left, right, write = _reader(node, 0), _reader(node, 3), _writer(node, 6, node[0].element)
    combine = operator.add if node.operator == "QLinearAdd" else operator.mul
    return elementwise(lambda a, b: write(combine(left(a), right(b))), node[0], node[3])


@lowers(_DOMAIN + "QLinearLeakyRelu", _DOMAIN + "QLinearSigmoid")
def quantized_function(node: Node) -> Tensor:
    read, write, function = (
        _reader(node, 0),
        _writer(node, 3, node[0].element),
        FUNCTIONS[node.operator.removeprefix("QLinear")],
    )
    attributes = {name: node.get(name, default) for name, default in parameters(function).items()}
    return elementwise(lambda x: write(function(read(x), **attributes)), node[0])


@lowers(_DOMAIN + "QLinearConcat")
def quantized_concat(node: Node) -> Tensor:
    write = _writer(node, 0, node[2].element)

    def piece(slot: int) -> Tensor:
        read = _reader(node, slot)
        return elementwise(lambda x: write(read(x)), node[slot])

    return views.concat([piece(slot) for slot in range(2, len(node.inputs), 3)], node.axis(node[2].rank))


@lowers(_DOMAIN + "QLinearAveragePool", _DOMAIN + "QLinearGlobalAveragePool")
def quantized_pool(node: Node) -> Tensor:
    x, is_channels_last = elementwise(_reader(node, 0), node[0]), node.choice("channels_last", 0, 1)
    x = views.moved(x, x.rank - 1, 1) if is_channels_last else x
    if node.operator == "QLinearAveragePool":
        means = pools.averages(node, x)
    else:
        means = pools.one_pixel(reductions.mean(x, range(2, x.rank)), x.rank)
    y = elementwise(_writer(node, 3, node[0].element), means)
    return views.moved(y, 1, y.rank - 1) if is_channels_last else y


@lowers(_DOMAIN + "QGemm")
def quantized_general_product(node: Node) -> Tensor:
    flips, alpha = (node.get("transA", 0), node.get("transB", 0)), node.get("alpha", 1.0)
    sums = matmul(node[0], node[3], [views.reshape(node[2], ()), views.along(node[5], 1 - flips[1], 2)], flips)
    sums = elementwise(Scalar.__add__, sums, node[6]) if node.optional(6) else sums
    scale = elementwise(lambda own: own * alpha, node[1])
    if node.optional(7):
        return quantized.requantized(sums, scale, node[4], node[7], node[8])
    return elementwise(lambda total, first, second: total.to(F32) * (first * second), sums, scale, node[4])


@lowers(_DOMAIN + "FusedMatMul")
def fused_product(node: Node) -> Tensor:
    operands = [node[0], node[1]]
    for slot, name in enumerate(("transBatchA", "transBatchB")):
        if node.get(name, 0):
            operands[slot] = views.moved(operands[slot], 0, operands[slot].rank - 2)
    y, alpha = (
        matmul(operands[0], operands[1], transposed=(node.get("transA", 0), node.get("transB", 0))),
        node.get("alpha", 1.0),
    )
    return elementwise(lambda entry: (entry * alpha).to(node[0].element), y)


@lowers(_DOMAIN + "SkipSimplifiedLayerNormalization")
def normalized_sum(node: Node) -> Outputs:
    total = widely(
        lambda first, *others: sum(others, first), node[0], node[1], *([node[3]] if node.optional(3) else [])
    )
    return [
        normalizations.by_root_mean_square(total, total.rank - 1, node.get("epsilon", 1e-12), node[2]),
        None,
        None,
        total,
    ]

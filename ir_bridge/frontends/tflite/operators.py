"""The operators that the converter lowers to other values than TFLite Micro computes, or not at all."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import frexp, inf, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.tflite.model import Graph, Operator, Tensor
from ir_bridge.frontends.tflite.resize import bilinear, nearest
from ir_bridge.frontends.tosa.tensors import array, empty, mapped, reshaped
from ir_bridge.mlir.bindings import ir

Lowering = Callable[..., Any]  # From the operator, its result's type and its operands, to its result.
_FLOAT, _BYTE = "float32", "int8"
_ACTIVATION = "FusedActivationFunction"
_LIMITS = {0: (-inf, inf), 1: (0, inf), 2: (-1, 1), 3: (0, 6)}  # None, and the three ReLUs.
_LOWERINGS: dict[tuple[str, str], Lowering] = {
    (f"RESIZE_{name}", kind): lowering
    for name, lowering in (("BILINEAR", bilinear), ("NEAREST_NEIGHBOR", nearest))
    for kind in (_FLOAT, _BYTE)
}


def _lowers(name: str, *kinds: str) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        _LOWERINGS.update({(name, kind): lowering for kind in kinds})
        return lowering

    return register


def lowering_of(operator: Operator) -> Lowering | None:
    is_whole = operator.input and None not in operator.inputs and len(operator.outputs) == 1
    return _LOWERINGS.get((operator.name, operator.input.kind)) if is_whole and operator.input else None


def obstacle(operator: Operator) -> str:
    """Why no lowering would give TFLite Micro's values, if we know that."""
    tensors = [one for one in (*operator.inputs, *operator.outputs) if one]
    kinds = {one.kind for one in tensors}
    if operator.name.startswith("CUSTOM"):
        return "only its own kernel knows what it computes"
    if operator.options.get(_ACTIVATION, 0) not in _LIMITS and "LSTM" not in operator.name:
        return "its activation is no ReLU"
    if any(one.table.IsVariable() for one in tensors):
        return "it keeps a state between calls"
    if any(one.kind == "int16" and one.scale for one in tensors):
        return "its activations have 16 bits, where we take int8 and float"
    if {_FLOAT, _BYTE} <= kinds and operator.name not in ("QUANTIZE", "DEQUANTIZE", "CAST"):
        return "it mixes floats with int8, where we take a model that is wholly one or the other"
    if operator.name in ("MEAN", "SUM") and getattr(operator.inputs[-1], "values", None) is None:
        return "its axes are not constant"
    return ""


def separate_activations(graph: Graph) -> None:
    """The converter drops those of pools, so each gets an operator of its own."""
    for operator in list(graph.operators):
        if operator.options.get(_ACTIVATION) and (operator.name.endswith("_POOL_2D") or lowering_of(operator)):
            graph.tensors.append(between := replace(operator.outputs[0]))
            after = replace(operator, name="activation", inputs=[between])
            graph.operators.insert(graph.operators.index(operator) + 1, after)
            operator.outputs = [between]


def crop_inputs(graph: Graph) -> None:
    """TOSA wants a window to end at the image's edge. The converter sees to that only for other operators."""
    for operator in [own for own in graph.operators if own.name == "DEPTHWISE_CONV_2D"]:
        image, weights, result = (*operator.inputs, None, None)[:2] + (*operator.outputs, None)[:1]
        if not (image and weights and result and {len(one.shape) for one in (image, weights, result)} == {4}):
            continue
        shape = list(image.shape)
        for axis, name in ((1, "H"), (2, "W")):
            stride, dilation = (operator.options.get(key, 1) for key in (f"Stride{name}", f"Dilation{name}Factor"))
            read = (result.shape[axis] - 1) * stride + (weights.shape[axis] - 1) * dilation + 1
            shape[axis] = min(shape[axis], max(1, read))
        if tuple(shape) != image.shape and image.values is None:
            graph.tensors.append(part := replace(image, shape=tuple(shape)))
            before = replace(operator, name="crop", inputs=[image], outputs=[part], options={})
            graph.operators.insert(graph.operators.index(operator), before)
            operator.inputs[0] = part


def _float(number: float) -> Any:
    return b.constant(number, ir.F32Type.get())


def _rounded(x: Any) -> NDArray[Any]:
    """With ties away from zero."""
    wide = np.asarray(x, np.float64)
    return np.asarray(np.copysign(np.floor(abs(wide) + 0.5), wide))


def _quantized(real: float, like: Tensor) -> float:
    return float(_rounded(np.float32(real) / np.float32(like.scale))) + like.zero


def _ordered(low: Any, high: Any) -> Any:
    less = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), 4)
    return b.create("arith.cmpf", [low, high], [ir.IntegerType.get_signless(1)], predicate=less).result


def _max(first: Any, second: Any) -> Any:
    """As C++ has it: the first one, unless it is the lesser."""
    return b.arith("select", _ordered(first, second), second, first)


def _min(first: Any, second: Any) -> Any:
    return b.arith("select", _ordered(second, first), second, first)


def _clamped(x: Any, low: float, high: float) -> Any:
    if x.type.element_type == ir.F32Type.get():
        most = float(np.finfo(np.float32).max)
        return _each(x, lambda one: _min(_max(one, _float(low)), _float(min(high, most))))
    limits = (int(np.clip(limit, -128, 127)) for limit in (low, high))
    least, most = (b.constant(limit, x.type.element_type) for limit in limits)
    return _each(x, lambda one: b.arith("minsi", b.arith("maxsi", one, least), most))


def _each(x: Any, compute: Callable[..., Any]) -> Any:
    return mapped(x, [], x.type.element_type, compute)


@_lowers("activation", _FLOAT, _BYTE)
def _activation(operator: Operator, kind: Any, x: Any) -> Any:
    result, limits = operator.outputs[0], _LIMITS[operator.options[_ACTIVATION]]
    return _clamped(x, *(_quantized(limit, result) if result.scale else limit for limit in limits))


@_lowers("crop", _FLOAT, _BYTE)
def _crop(operator: Operator, kind: Any, x: Any) -> Any:
    batch = [b.size(x, 0)] * kind.is_dynamic_dim(0)
    lists = {"static_offsets": [0] * kind.rank, "static_sizes": list(kind.shape), "static_strides": [1] * kind.rank}
    attributes = {name: ir.DenseI64ArrayAttr.get(own) for name, own in lists.items()}
    attributes["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get([1, 0, len(batch), 0])
    return b.create("tensor.extract_slice", [x, *batch], [kind], **attributes).result


@_lowers("RELU6", _BYTE)
def _relu6(operator: Operator, kind: Any, x: Any) -> Any:
    """TFLite Micro keeps the input's scale, whatever the result's is."""
    assert operator.input
    return _clamped(x, operator.input.zero, _quantized(6, operator.input))


def _looked_up(operator: Operator, kind: Any, x: Any, function: Callable[[NDArray[Any]], NDArray[Any]]) -> Any:
    """`function` gets each input less its zero point, and gives the result less its own."""
    assert operator.input
    results = function(np.arange(-128, 128) - operator.input.zero) + operator.outputs[0].zero
    return b.create("tosa.table", [x, array(np.clip(results, -128, 127).astype(np.int8))], [kind]).result


def _scales(operator: Operator) -> tuple[Any, Any]:
    assert operator.input
    return np.float32(operator.input.scale), np.float32(operator.outputs[0].scale)


@_lowers("ELU", _BYTE)
def _quantized_elu(operator: Operator, kind: Any, x: Any) -> Any:
    def elu(steps: NDArray[Any]) -> NDArray[Any]:
        real = steps.astype(np.float32) * before
        real = np.where(real < 0, np.exp(np.minimum(real, 0), dtype=np.float64).astype(np.float32) - 1, real)
        return _rounded(real * (1 / after))

    before, after = _scales(operator)
    return _looked_up(operator, kind, x, elu)


@_lowers("ABS", _BYTE)
def _quantized_abs(operator: Operator, kind: Any, x: Any) -> Any:
    def scaled(steps: NDArray[Any]) -> NDArray[Any]:
        product = ((abs(steps).astype(np.int64) << max(0, exponent)) * int(_rounded(fraction * 2**31)) + 2**30) >> 31
        return np.asarray((product + (1 << max(0, -exponent)) // 2) >> max(0, -exponent))

    before, after = _scales(operator)
    fraction, exponent = frexp(before / after)
    return _looked_up(operator, kind, x, scaled)


@_lowers("QUANTIZE", _FLOAT)
def _quantize(operator: Operator, kind: Any, x: Any) -> Any:
    result, word = operator.outputs[0], ir.IntegerType.get_signless(32)
    limits = np.iinfo(result.kind)

    def quantize(one: Any) -> Any:
        steps = b.arith("math.round", b.arith("divf", one, _float(result.scale)))
        steps = _min(_max(_float(limits.min - result.zero), steps), _float(limits.max - result.zero))
        whole = b.arith("addi", b.convert("arith.fptosi", steps, word), b.constant(result.zero, word))
        return b.convert("arith.trunci", whole, narrow)

    narrow = b.signless_type(kind).element_type
    return mapped(x, [], narrow, quantize)


@_lowers("SQRT", _FLOAT)
def _sqrt(operator: Operator, kind: Any, x: Any) -> Any:
    return _each(x, lambda one: b.arith("math.sqrt", one))


@_lowers("ROUND", _FLOAT)
def _round(operator: Operator, kind: Any, x: Any) -> Any:
    def nearest_even(one: Any) -> Any:
        return b.arith("addf", b.arith("math.roundeven", one), _float(0))  # It gives no negative zero.

    return _each(x, nearest_even)


@_lowers("LOGISTIC", _FLOAT)
def _logistic(operator: Operator, kind: Any, x: Any) -> Any:
    def logistic(one: Any) -> Any:
        is_low = _ordered(one, _float(-9))
        power = b.arith("math.exp", b.arith("select", is_low, one, b.arith("negf", one)))
        middle = b.arith("divf", _float(1), b.arith("addf", _float(1), power))
        return b.arith("select", _ordered(_float(16.619047), one), _float(1), b.arith("select", is_low, power, middle))

    return _each(x, logistic)


@_lowers("ELU", _FLOAT)
def _elu(operator: Operator, kind: Any, x: Any) -> Any:
    return _each(x, lambda one: b.arith("select", _ordered(one, _float(0)), b.arith("math.expm1", one), one))


@_lowers("HARD_SWISH", _FLOAT)
def _hard_swish(operator: Operator, kind: Any, x: Any) -> Any:
    def swish(one: Any) -> Any:
        gate = _min(_float(6), _max(_float(0), b.arith("addf", one, _float(3))))
        return b.arith("divf", b.arith("mulf", one, gate), _float(6))

    return _each(x, swish)


@_lowers("DIV", _FLOAT)
def _divide(operator: Operator, kind: Any, *operands: Any) -> Any:
    def axes(x: Any) -> list[int | None]:
        loops = range(kind.rank - x.type.rank, kind.rank)
        return [None if size == 1 else loop for loop, size in zip(loops, x.type.shape, strict=True)]

    like = max(operands, key=lambda x: not x.type.has_static_shape)
    result = empty(kind.shape, kind.element_type, like), range(kind.rank)
    return b.generic([*((x, axes(x)) for x in operands), result], lambda x, y, _: b.arith("divf", x, y))


def _reduced(x: Any, axes: Sequence[int], start: float, combine: Callable[[Any, Any], Any]) -> Any:
    """In the order of the elements. `combine` gets the total, then an element."""
    kept = [axis for axis in range(x.type.rank) if axis not in axes]
    totals = b.fill(_float(start), b.empty([(x, axis) for axis in kept], x.type.element_type))
    return b.generic([(x, range(x.type.rank)), (totals, kept)], lambda one, total: combine(total, one))


def _by_rows(x: Any, rows: Any, compute: Callable[[Any, Any], Any]) -> Any:
    axes = list(range(x.type.rank))
    result = empty(x.type.shape, x.type.element_type, x)
    return b.generic([(x, axes), (rows, axes[:-1]), (result, axes)], lambda one, own, _: compute(one, own))


def _sum(x: Any, term: Callable[[Any], Any] = lambda one: one, axes: Sequence[int] | None = None) -> Any:
    axes = [x.type.rank - 1] if axes is None else axes
    return _reduced(x, axes, 0, lambda total, one: b.arith("addf", total, term(one)))


def _below_largest(x: Any) -> Any:
    largest = _reduced(x, [x.type.rank - 1], float(np.finfo(np.float32).min), _max)
    return _by_rows(x, largest, lambda one, most: b.arith("subf", one, most))


@_lowers("SOFTMAX", _FLOAT)
def _softmax(operator: Operator, kind: Any, x: Any) -> Any:
    beta = operator.options.get("Beta", 0)
    powers = _each(_below_largest(x), lambda one: b.arith("math.exp", b.arith("mulf", one, _float(beta))))
    return _by_rows(powers, _sum(powers), lambda one, total: b.arith("divf", one, total))


@_lowers("LOG_SOFTMAX", _FLOAT)
def _log_softmax(operator: Operator, kind: Any, x: Any) -> Any:
    totals = _sum(x := _below_largest(x), lambda one: b.arith("math.exp", one))
    return _by_rows(x, totals, lambda one, total: b.arith("subf", one, b.arith("math.log", total)))


@_lowers("L2_NORMALIZATION", _FLOAT)
def _normalize(operator: Operator, kind: Any, x: Any) -> Any:
    squares = _sum(x, lambda one: b.arith("mulf", one, one))
    return _by_rows(x, squares, lambda one, own: b.arith("divf", one, _max(b.arith("math.sqrt", own), _float(1e-6))))


@_lowers("MEAN", _FLOAT)
@_lowers("SUM", _FLOAT)
def _mean(operator: Operator, kind: Any, x: Any, _: Any) -> Any:
    source, listed = operator.inputs
    assert source and listed and listed.values is not None
    axes = sorted({int(axis) % x.type.rank for axis in listed.values.flat})
    totals, count = _sum(x, axes=axes), prod(source.shape[axis] for axis in axes)
    if operator.name == "MEAN":
        totals = _each(totals, lambda total: b.arith("divf", total, _float(count)))
    return reshaped(totals, kind)

"""Operators on each element by itself."""

import inspect
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from ir_bridge.frontends.onnx import scalars as s
from ir_bridge.frontends.onnx.elements import BOOL, F64, I64, element_of
from ir_bridge.frontends.onnx.errors import require
from ir_bridge.frontends.onnx.loops import loop
from ir_bridge.frontends.onnx.nodes import LOWERINGS, Node, Outputs, lowers
from ir_bridge.frontends.onnx.scalars import Scalar, scalar, where
from ir_bridge.frontends.onnx.structured import Compute, converted, elementwise, widely
from ir_bridge.frontends.onnx.tensors import Tensor, full


def sigmoid(x: Scalar) -> Scalar:
    return 1 / (1 + s.exp(-x))


def _softplus(x: Scalar) -> Scalar:
    return s.maximum(x, 0) + s.log1p(s.exp(-abs(x)))


def _hard_sigmoid(x: Scalar, alpha: float = 0.2, beta: float = 0.5) -> Scalar:
    return s.clamp(x * alpha + beta, 0, 1)


def _elu(x: Scalar, alpha: float = 1.0) -> Scalar:
    return where(x < 0, (s.exp(x) - 1) * alpha, x)


def _gelu(x: Scalar, approximate: str = "none") -> Scalar:
    require(approximate in ("none", "tanh"), f"approximate = {approximate!r} is not supported")
    if approximate == "tanh":
        return x * 0.5 * (1 + s.tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)))
    return x * 0.5 * (1 + s.erf(x * math.sqrt(0.5)))


def _shrink(x: Scalar, bias: float = 0.0, lambd: float = 0.5) -> Scalar:
    real = x if x.element.is_float else x.to(F64)
    return where(real < -lambd, real + bias, where(real > lambd, real - bias, 0))


def _math(name: str) -> Compute:
    return lambda x: s.applied(f"math.{name}", x if x.element.is_float else x.to(F64))


# Each further parameter is an attribute, with its default.
FUNCTIONS: dict[str, Any] = {
    **{
        name: _math(name.lower())
        for name in ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan", "Tanh")
    },
    **{name: _math(name.lower()) for name in ("Erf", "Exp", "Log")},
    "Expm1": s.expm1,
    "Log1p": s.log1p,
    "Abs": lambda x: abs(x),
    "Ceil": s.ceil,
    "Celu": lambda x, alpha=1.0: s.maximum(x, 0) + s.minimum((s.exp(x / alpha) - 1) * alpha, 0),
    "Elu": _elu,
    "Floor": s.floor,
    "Gelu": _gelu,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda x: x * _hard_sigmoid(x, 1 / 6),
    "LeakyRelu": lambda x, alpha=0.01: where(x < 0, x * alpha, x),
    "Mish": lambda x: x * s.tanh(_softplus(x)),
    "Neg": lambda x: -x,
    "Reciprocal": lambda x: 1 / x,
    "Relu": lambda x: s.maximum(x, 0),
    "Round": s.rounded,
    "Selu": lambda x, alpha=1.6732631921768188, gamma=1.0507010221481323: _elu(x, alpha) * gamma,
    "Shrink": _shrink,
    "Sigmoid": sigmoid,
    "Sign": lambda x: where(x > 0, x.like(1), where(x < 0, x.like(-1), x)),
    "Softplus": _softplus,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Sqrt": s.sqrt,
    "Swish": lambda x, alpha=1.0: x * sigmoid(x * alpha),
    "ThresholdedRelu": lambda x, alpha=1.0: where(x > alpha, x, 0),
}


def parameters(function: Compute) -> dict[str, object]:
    return {name: own.default for name, own in list(inspect.signature(function).parameters.items())[1:]}


@lowers(*FUNCTIONS)
def function(node: Node) -> Tensor:
    compute = FUNCTIONS[node.operator]
    attributes = {name: node.get(name, default) for name, default in parameters(compute).items()}
    return widely(partial(compute, **attributes), node[0])


_ARITHMETIC: dict[str, Compute] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Max": lambda *terms: reduce(s.maximum, terms),
    "Min": lambda *terms: reduce(s.minimum, terms),
    "Sum": lambda *terms: reduce(operator.add, terms),
    "Mean": lambda *terms: reduce(operator.add, terms) / len(terms),
    "PRelu": lambda x, slope: where(x < 0, x * slope, x),
    **dict.fromkeys(("And", "BitwiseAnd"), operator.and_),
    **dict.fromkeys(("Or", "BitwiseOr"), operator.or_),
    **dict.fromkeys(("Xor", "BitwiseXor"), operator.xor),
    "Not": operator.invert,
    "BitwiseNot": operator.invert,
}
_TESTS: dict[str, Compute] = {
    "Equal": Scalar.equals,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "IsNaN": Scalar.is_nan,
}
LOWERINGS.update(dict.fromkeys(_ARITHMETIC, lambda node: widely(_ARITHMETIC[node.operator], *node.tensors())))


@lowers(*_TESTS)
def comparison(node: Node) -> Tensor:
    return elementwise(lambda *scalars: _TESTS[node.operator](*(x.wide for x in scalars)), *node.tensors())


@lowers("IsInf")
def is_infinite(node: Node) -> Tensor:
    low, high = bool(node.get("detect_negative", 1)), bool(node.get("detect_positive", 1))
    return elementwise(lambda x: x.wide.equals(-math.inf) & low | x.wide.equals(math.inf) & high, node[0])


@lowers("Where")
def select(node: Node) -> Tensor:
    return elementwise(where, *node.tensors())


@lowers("Clip")
def clip(node: Node) -> Tensor:
    x, limits, bounds = node[0], [], list[Callable[[Scalar, Scalar], Scalar]]()
    for slot, name, bound in ((1, "min", s.maximum), (2, "max", s.minimum)):
        given, number = node.optional(slot), node.get(name, None)
        if given is not None or number is not None:
            limits.append((given.item() if given else scalar(number, x.element)).wide)
            bounds.append(bound)
    pairs = list(zip(bounds, limits, strict=True))
    return widely(lambda entry: reduce(lambda so_far, pair: pair[0](so_far, pair[1]), pairs, entry), x)


@lowers("Mod")
def modulo(node: Node) -> Tensor:
    def floored(x: Scalar, y: Scalar) -> Scalar:
        rest = truncated(x, y)
        rest = where(~rest.equals(0) & ((rest < 0) ^ (y < 0)), rest + y, rest)
        return s.applied("math.copysign", rest, y) if x.element.is_float else rest

    def truncated(x: Scalar, y: Scalar) -> Scalar:
        return s.remainder(x, y) if x.element.is_float else where(~y.equals(0), s.remainder(x, y), 0)

    return widely(truncated if node.choice("fmod", 0, 1) else floored, node[0], node[1])


@lowers("Pow")
def power(node: Node) -> Tensor:
    def real(base: Scalar, exponent: Scalar) -> Scalar:
        is_exact = base.element.is_float and (exponent.is_number or exponent.element == base.element)
        element = base.element if is_exact and abs(exponent.known or 0) < 2**24 else F64
        return s.power(base.to(element), exponent.to(element))

    x, y = node[0], node[1]
    return widely(real if x.element.is_float or y.element.is_float else _integer_power, x, y)


def _integer_power(base: Scalar, exponent: Scalar) -> Scalar:
    """By squaring, which is exact. A negative power is rounded towards 0."""

    def step(_: object, so_far: Scalar, square: Scalar, bits: Scalar) -> list[Scalar]:
        halved = s.applied("arith.shrui", bits, bits.like(1))
        return [where((bits & 1).equals(1), so_far * square, so_far), square * square, halved]

    if exponent.known in (0, 1, 2, 3):
        return reduce(operator.mul, [base] * exponent.known, base.like(1))
    product = loop(exponent.element.bits, [base.like(1), base, exponent.to(I64)], step)[0]
    return where((exponent >= 0) | abs(base).equals(1), product, 0)


@lowers("BitShift")
def shift(node: Node) -> Tensor:
    is_left = node.choice("direction", "LEFT", "RIGHT") == "LEFT"

    def shifted(x: Scalar, count: Scalar) -> Scalar:
        is_inside, last = (count >= 0) & (count < x.element.bits), x.element.bits - 1
        op = "shli" if is_left else f"shr{x.element.kind}i"
        moved = s.applied(f"arith.{op}", x, where(is_inside, count, last))
        return moved if op == "shrsi" else where(is_inside, moved, 0)

    return elementwise(shifted, node[0], node[1])


@lowers("Cast", "CastLike")
def cast(node: Node) -> Tensor:
    node.ignore("saturate", "round_mode")  # They are for floats of 8 bits.
    element = node[1].element if node.operator == "CastLike" else element_of(node.get("to"))
    require(not element.is_packed, f"only QuantizeLinear gives the element type {element.name}")
    return converted(node[0], element)


@lowers("BitCast")
def bit_cast(node: Node) -> Tensor:
    x, element = node[0], element_of(node.get("to"))
    require(x.element.bits == element.bits, f"{x.element.name} and {element.name} differ in width")
    return elementwise(
        lambda bits: s.computed(f"arith.bitcast {bits.name} : {x.element.text} to {element.text}", element), x
    )


@lowers("Dropout")
def dropout(node: Node) -> Outputs:
    node.ignore("seed", "ratio")
    x, ratio, is_training = node[0], node.optional(1), node.optional(2)
    keeps_all = is_training is None or is_training.item().known == 0 or (ratio and ratio.item().known == 0)
    require(keeps_all, "unless training_mode is a constant false, it draws random numbers")
    kept = scalar(1, x.element if node.opset < 10 else BOOL)
    return [x, full(x.shape, kept) if node.wants(1) else None]

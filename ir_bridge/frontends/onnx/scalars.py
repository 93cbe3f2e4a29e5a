"""Arithmetic on single elements, with NumPy's meaning. On known numbers it is done at once, so shapes stay known."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ir_bridge.frontends.onnx import sizes
from ir_bridge.frontends.onnx import writer as w
from ir_bridge.frontends.onnx.elements import BOOL, F32, I32, I64, Element
from ir_bridge.frontends.onnx.errors import require
from ir_bridge.frontends.onnx.sizes import Size, Symbolic


@dataclass(frozen=True, eq=False)
class Scalar:
    element: Element
    known: Any = None  # A Python number, or a `Symbolic`.
    written: str = ""

    @property
    def name(self) -> str:
        kind = self.element.text
        if self.known is None:
            return self.written
        if isinstance(self.known, Symbolic):
            return w.value(f"arith.index_cast {sizes.name_of(self.known)} : index to {kind}")
        array = np.array(self.known, self.element.dtype)
        bits = hex(array.view(f"u{array.itemsize}").item())
        return w.shared_value(f"arith.constant {bits} : {kind}", w.current().entry)

    @property
    def is_number(self) -> bool:
        return isinstance(self.known, (int, float))

    @property
    def wide(self) -> Scalar:
        return self.to(self.element.wide)

    def like(self, other: Operand) -> Scalar:
        return other if isinstance(other, Scalar) else scalar(other, self.element)

    def to(self, element: Element) -> Scalar:
        return self if element == self.element else _converted(self, element)

    def __add__(self, other: Operand) -> Scalar:
        return _binary(self, other, operator.add, f="addf", s="addi", u="addi")

    def __sub__(self, other: Operand) -> Scalar:
        return _binary(self, other, operator.sub, f="subf", s="subi", u="subi")

    def __mul__(self, other: Operand) -> Scalar:
        return self if other == 1 else _binary(self, other, operator.mul, f="mulf", s="muli", u="muli")

    def __truediv__(self, other: Operand) -> Scalar:
        """Integers are rounded towards 0."""
        if self.element.is_float:
            return _binary(self, other, np.divide, f="divf")
        return _integer_quotient(self, self.like(other))

    def __radd__(self, other: float) -> Scalar:
        return self.like(other) + self

    def __rsub__(self, other: float) -> Scalar:
        return self.like(other) - self

    def __rmul__(self, other: float) -> Scalar:
        return self * other

    def __rtruediv__(self, other: float) -> Scalar:
        return self.like(other) / self

    def __neg__(self) -> Scalar:
        return applied("arith.negf", self, fold=np.negative) if self.element.is_float else 0 - self

    def __abs__(self) -> Scalar:
        if self.element.is_float:
            return applied("math.absf", self, fold=np.abs)
        return maximum(self, -self) if self.element.kind == "s" else self

    def __and__(self, other: Operand) -> Scalar:
        return _binary(self, other, np.bitwise_and, s="andi", u="andi", b="andi")

    def __or__(self, other: Operand) -> Scalar:
        return _binary(self, other, np.bitwise_or, s="ori", u="ori", b="ori")

    def __xor__(self, other: Operand) -> Scalar:
        return _binary(self, other, np.bitwise_xor, s="xori", u="xori", b="xori")

    def __invert__(self) -> Scalar:
        return self ^ -1

    def __lt__(self, other: Operand) -> Scalar:
        return _compared("lt", self, self.like(other))

    def __le__(self, other: Operand) -> Scalar:
        return _compared("le", self, self.like(other))

    def __gt__(self, other: Operand) -> Scalar:
        return _compared("lt", self.like(other), self)

    def __ge__(self, other: Operand) -> Scalar:
        return _compared("le", self.like(other), self)

    def equals(self, other: Operand) -> Scalar:
        return _compared("eq", self, self.like(other))

    def is_nan(self) -> Scalar:
        return ~self.equals(self) if self.element.is_float else scalar(0, BOOL)

    def size(self) -> Size:
        """As an index. It must fit one."""
        if self.element.is_float or self.element.kind == "b":
            return self.to(I64).size()
        if isinstance(self.known, (int, Symbolic)):
            return self.known
        op = "index_cast" if self.element.kind == "s" else "index_castui"
        return sizes.variable(w.value(f"arith.{op} {self.name} : {self.element.text} to index"), is_natural=False)


Operand = Scalar | float | Symbolic


def scalar(number: float | Symbolic, element: Element = I64) -> Scalar:
    if isinstance(number, Symbolic):
        return Scalar(I64, number).to(element)
    if element.is_float:
        with np.errstate(over="ignore"):
            return Scalar(element, float(np.array(float(number)).astype(element.dtype)))
    low = int(element.lowest)
    return Scalar(element, (int(number) - low) % (1 << element.bits) + low)


def computed(text: str, element: Element) -> Scalar:
    return Scalar(element, None, w.value(text))


def applied(op: str, *operands: Scalar, fold: Callable[..., Any] | None = None) -> Scalar:
    """An op whose operands and result have one type."""
    element = operands[0].element
    require(all(x.element == element for x in operands), "its inputs differ in their element types")
    if fold and all(operand.is_number for operand in operands):
        with np.errstate(all="ignore"):
            return scalar(fold(*(np.array([x.known], element.dtype) for x in operands)).item(), element)
    return computed(f"{op} {', '.join(operand.name for operand in operands)} : {element.text}", element)


def where(condition: Scalar, then: Scalar, otherwise: Operand) -> Scalar:
    otherwise = then.like(otherwise)
    if condition.is_number:
        return then if condition.known else otherwise
    return computed(f"arith.select {condition.name}, {then.name}, {otherwise.name} : {then.element.text}", then.element)


def maximum(left: Scalar, right: Operand) -> Scalar:
    return _binary(left, right, np.maximum, sizes.maximum, f="maximumf", s="maxsi", u="maxui", b="ori")


def minimum(left: Scalar, right: Operand) -> Scalar:
    return _binary(left, right, np.minimum, sizes.minimum, f="minimumf", s="minsi", u="minui", b="andi")


def clamp(x: Scalar, low: Operand, high: Operand) -> Scalar:
    return minimum(maximum(x, low), high)


def remainder(left: Scalar, right: Scalar) -> Scalar:
    """With the sign of the dividend."""
    return applied("arith.remf", left, right, fold=np.fmod) if left.element.is_float else left - left / right * right


def is_within(position: Size, low: Size, end: Size) -> Scalar:
    return (scalar(position) >= low) & (scalar(position) < end)


def saturated(x: Scalar, element: Element) -> Scalar:
    """The integer next to a float towards 0, or the nearest that the type has. NaN gives 0."""
    x, end = x.wide, element.highest + 1
    below_end = np.nextafter(x.element.dtype.type(end), x.element.dtype.type(0)).item()
    inside = where(~x.is_nan(), clamp(x, element.lowest, below_end), 0)
    if inside.is_number:
        whole = scalar(inside.known, element)
    else:
        whole = _cast("fptosi" if element.kind == "s" else "fptoui", inside, element)
    return whole if int(below_end) == element.highest else where(x < end, whole, element.highest)


def _math(name: str, fold: Callable[..., Any] | None = None) -> Callable[[Scalar], Scalar]:
    return lambda x: applied(f"math.{name}", x, fold=fold)


floor, ceil, rounded = _math("floor", np.floor), _math("ceil", np.ceil), _math("roundeven", np.rint)
sqrt, exp, log = _math("sqrt", np.sqrt), _math("exp"), _math("log")
tanh, erf, sin, cos = _math("tanh"), _math("erf"), _math("sin"), _math("cos")


def log1p(x: Scalar) -> Scalar:
    """MLIR lowers its own op to log(1 + x), which loses a small x. The quotient makes up for that sum's rounding."""
    grown = 1 + x
    return where(grown.equals(1) | grown.equals(np.inf), x, log(grown) * (x / (grown - 1)))


def expm1(x: Scalar) -> Scalar:
    """As with `log1p`."""
    grown = exp(x)
    return where(grown.equals(1), x, where(abs(x) < 1, (grown - 1) * (x / log(grown)), grown - 1))


def power(base: Scalar, exponent: Operand) -> Scalar:
    exponent = base.like(exponent)
    if exponent.known in (1, 2):
        return base if exponent.known == 1 else base * base
    return applied("math.powf", base, exponent)


def _binary(
    left: Scalar, other: Operand, fold: Callable[..., Any], on_sizes: Callable[..., Size] | None = None, **ops: str
) -> Scalar:
    right, element = left.like(other), left.element
    require(element.kind in ops, f"it does not take {element.name}")
    if _are_sizes(left, right) and (on_sizes or fold in (operator.add, operator.sub, operator.mul)):
        return scalar((on_sizes or fold)(left.known, right.known), element)
    if element == BOOL and left.is_number != right.is_number and fold in (np.bitwise_and, np.bitwise_or):
        number, unknown = (left, right) if left.is_number else (right, left)
        return unknown if number.known == (fold is np.bitwise_and) else number
    return applied(f"arith.{ops[element.kind]}", left, right, fold=fold)


def _are_sizes(left: Scalar, right: Scalar) -> bool:
    """Both are polynomials, and not both plain numbers. A large number could overflow an index of 32 bits."""
    kinds = [
        isinstance(x.known, Symbolic) or (isinstance(x.known, int) and abs(x.known) < 2**31) for x in (left, right)
    ]
    return all(kinds) and not (left.is_number and right.is_number)


def _integer_quotient(left: Scalar, right: Scalar) -> Scalar:
    """The two divisions that would trap give what NumPy gives: 0 for a divisor of 0, and the wrapped -x for -1."""
    element = left.element
    if _are_sizes(left, right) and right.known != 0 and min(sizes.least(left.known), sizes.least(right.known)) >= 0:
        return scalar(left.known // right.known, element)
    is_zero, is_minus_one = right.equals(0), right.equals(-1) & (element.kind == "s")
    divisor = where(~(is_zero | is_minus_one), right, 1)
    quotient = applied(f"arith.div{element.kind}i", left, divisor, fold=lambda a, b: (a - np.fmod(a, b)) // b)
    return where(~is_zero, where(is_minus_one, -left, quotient), 0)


def _compared(relation: str, left: Scalar, right: Scalar) -> Scalar:
    element = left.element
    require(element == right.element, "its inputs differ in their element types")
    if left.is_number and right.is_number:
        return scalar(getattr(operator, relation)(left.known, right.known), BOOL)
    if _are_sizes(left, right):
        a, b = left.known, right.known
        holds = sizes.is_equal(a, b) if relation == "eq" else sizes.is_less(a, b + (relation == "le"))
        if holds is not None:
            return scalar(holds, BOOL)
        names = f"{sizes.name_of(a)}, {sizes.name_of(b)} : index"
    else:
        names = f"{left.name}, {right.name} : {element.text}"
    prefix = "o" if element.is_float else "" if relation == "eq" else "s" if element.kind == "s" else "u"
    return computed(f"arith.cmp{'f' if element.is_float else 'i'} {prefix}{relation}, {names}", BOOL)


def _converted(x: Scalar, element: Element) -> Scalar:
    source = x.element
    if element == BOOL:
        return ~x.equals(0)
    if source.is_float and not element.is_float:
        # ONNX leaves open what is out of range. Its runtimes wrap the narrow types, as C does by way of `int`.
        return saturated(x, element) if element.bits >= 32 else saturated(x, I32).to(element)
    if x.is_number:
        return scalar(x.known, element)
    if isinstance(x.known, Symbolic) and element in (I32, I64):
        return Scalar(element, x.known)
    if element.is_float:
        if F32 not in (source, element) and 16 in (element.bits, source.bits if source.is_float else 0):
            return x.to(F32).to(element)  # Few targets have the direct conversions.
        if source.is_float:
            return _cast("extf" if element.bits > source.bits else "truncf", x, element)
        return _cast("sitofp" if source.kind == "s" else "uitofp", x, element)
    if element.text == source.text:
        return Scalar(element, None, x.name)
    return _cast("trunci" if element.bits < source.bits else "extsi" if source.kind == "s" else "extui", x, element)


def _cast(op: str, x: Scalar, element: Element) -> Scalar:
    return computed(f"arith.{op} {x.name} : {x.element.text} to {element.text}", element)

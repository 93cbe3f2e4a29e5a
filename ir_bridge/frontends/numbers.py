"""Scalar conversions as frameworks define them, where `arith` leaves the result open or needs to be told the sign."""

from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.mlir.bindings import ir


def is_narrow_float(element: Any) -> bool:
    return isinstance(element, ir.FloatType) and element.width < 32


def summed_in(element: Any) -> Any:
    """A running sum in f16 stops growing at 2,048 times its terms, and one in bf16 at 256 times."""
    return ir.F32Type.get() if is_narrow_float(element) else element


def as_float(value: Any, kind: Any) -> Any:
    """From any float to any other, with one rounding."""
    if value.type != kind and value.type.width == kind.width:
        value = b.convert("arith.extf", value, ir.F32Type.get())
    return b.convert("arith.extf" if value.type.width < kind.width else "arith.truncf", value, kind)


def as_type(value: Any, kind: Any, is_unsigned: bool) -> Any:
    """From a float to a float, or from an integer to either."""
    if isinstance(value.type, ir.FloatType):
        return as_float(value, kind)
    if value.type == kind:
        return value
    is_unsigned |= value.type.width == 1
    if isinstance(kind, ir.FloatType):
        return b.convert("arith.uitofp" if is_unsigned else "arith.sitofp", value, kind)
    extension = "arith.extui" if is_unsigned else "arith.extsi"
    return b.convert(extension if value.type.width < kind.width else "arith.trunci", value, kind)


def rounded(totals: Any, element: Any) -> Any:
    """A tensor of sums, in the type that they are wanted in."""
    if totals.type.element_type == element:
        return totals
    axes = range(totals.type.rank)
    result = b.empty([(totals, axis) for axis in axes], element)
    return b.generic([(totals, axes), (result, axes)], lambda total, _: as_float(total, element))


def is_nan(value: Any) -> Any:
    return b.compare_floats("uno", value, value)


def saturated(value: Any, kind: Any, is_unsigned: bool) -> Any:
    """A float as an integer: the nearest end of the range if it lies outside, and 0 if it is NaN."""
    value = as_float(value, summed_in(value.type))  # Which holds both bounds exactly, as they are powers of two.
    bits = kind.width - (not is_unsigned)
    lowest = 0 if is_unsigned else -(2**bits)
    raised = b.arith("maximumf", value, b.constant(float(lowest), value.type))
    inside = b.convert("arith.fptoui" if is_unsigned else "arith.fptosi", raised, kind)
    is_beyond = b.compare_floats("oge", value, b.constant(float(2**bits), value.type))
    clamped = b.arith("select", is_beyond, b.constant(-1 if is_unsigned else 2**bits - 1, kind), inside)
    return b.arith("select", is_nan(value), b.constant(0, kind), clamped)

"""Compute a tensor that depends only on constants. Raises `Unbuildable` where processors may disagree about it."""

from collections import Counter
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ir_bridge.describe.kernels import loops_of
from ir_bridge.describe.scalar_ops import PREDICATES
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Constant, Hold, Insert, Spelled, View
from ir_bridge.model.constants import DTYPES, elements_of, scalar_in
from ir_bridge.model.places import Box, Step
from ir_bridge.model.subscripts import CONSTANT, Subscripts, of_affine
from ir_bridge.model.terms import Unbuildable

Array = Any


def fold(tensor: Value) -> Array:
    order = list(post_order([tensor], _sources))
    uses, known = Counter(source for value in order for source in _sources(value)), dict[Value, Array]()
    with np.errstate(all="ignore"):
        for value in order:
            known[value] = _evaluate(value, known)
            for source in _sources(value):
                uses[source] -= 1
                if not uses[source]:
                    del known[source]
    return known[tensor]


def _sources(value: Value) -> list[Value]:
    assert value.owner is not None
    operands = [operand for operand in value.owner.operands if operand.buffered]
    match value.owner.behaviour:
        case Spelled():
            return operands[:1]
        case Access(writes=[write]) if not write.reads:
            return operands[:-1]
    return operands


def _evaluate(value: Value, known: dict[Value, Array]) -> Array:
    op, dtype = value.owner, DTYPES[value.tensor.element.text]
    assert op is not None
    match op.behaviour:
        case Constant(attribute, splat):
            if (elements := elements_of(attribute, value.tensor)) is None:
                raise Unbuildable("the file lacks the contents of a constant")
            return _portable(elements) if splat else elements
        case Hold() | Spelled():
            return known[op.operands[0]] if op.operands else np.zeros(value.sizes, dtype)
        case View(step):
            return _viewed(known[op.operands[0]], step)
        case Access(remap=(slot, box)):
            return _viewed(known[op.operands[slot]], box)
        case Insert(window):
            result = known[op.operands[1]].copy()
            _viewed(result, window)[...] = known[op.operands[0]]
            return result
    return _structured(op, known)


def _viewed(array: Array, step: Step | None) -> Array:
    if not isinstance(step, Box):
        return array.reshape(step.shape) if step else array
    columns: Any = zip(step.offsets, step.strides, step.axes, strict=True)
    at = tuple(((CONSTANT, offset), *(() if axis is None else [(axis, stride)])) for offset, stride, axis in columns)
    return _walked(array, at, step.shape)


def _walked(array: Array, at: Subscripts, sizes: Any) -> Array:
    """A view with one axis for each loop."""
    strides, starts = [0] * len(sizes), []
    for subscript, size, stride in zip(at, array.shape, array.strides, strict=True):
        factors = dict(subscript)
        starts.append(start := factors.pop(CONSTANT, 0))
        reaches = [factor * (sizes[loop] - 1) for loop, factor in factors.items()]
        if start + sum(n for n in reaches if n < 0) < 0 or start + sum(n for n in reaches if n > 0) >= size:
            raise Unbuildable("it reads a constant out of bounds")
        for loop, factor in factors.items():
            strides[loop] += factor * stride
    return as_strided(array[(*(slice(start, None) for start in starts), ...)], sizes, strides)


def _structured(op: Op, known: dict[Value, Array]) -> Array:
    """All of the result at once, and the terms of a reduction one after the other."""
    nest, value = loops_of(op), op.result
    result = known[op.operands[-1]].copy() if op.behaviour.writes[0].reads else None  # type: ignore[attr-defined]
    result = np.zeros(value.sizes, DTYPES[value.tensor.element.text]) if result is None else result
    arrays = [*(known[given] if given.buffered else _number(given) for given in op.operands[:-1]), result]
    maps = [tuple(of_affine(expression) or () for expression in mapping.results) for mapping in nest.maps]
    views = [_walked(array, at, nest.sizes) for array, at in zip(arrays, maps, strict=True)]
    kept = {loop for subscript in maps[-1] for loop, _ in subscript}
    sizes: Any = nest.sizes
    for point in product(*([slice(None)] if loop in kept else range(size) for loop, size in enumerate(sizes))):
        scalars = {argument: view[(*point, ...)] for argument, view in zip(op.body.arguments, views, strict=False)}
        for inner in op.body.ops:
            operands = [scalars[given] if given in scalars else _number(given) for given in inner.operands]
            if inner is op.body.terminator:
                views[-1][(*point, ...)] = operands[0]
            elif inner.name != "arith.constant":
                scalars[inner.result] = _applied(inner, operands)
    return result


def _number(scalar: Value) -> Array:
    assert scalar.owner is not None
    return _portable(scalar_in(scalar.owner.attributes["value"], scalar.type.text))


def _portable(array: Array) -> Array:
    """Processors differ in the NaNs that they make, and some take subnormal numbers for 0."""
    if array.dtype.kind == "f" and not np.all((np.abs(array) >= np.finfo(array.dtype).tiny) | (array == 0)):
        raise Unbuildable("it computes with a NaN or a subnormal number")
    return array


def _applied(op: Op, operands: list[Array]) -> Array:
    name, dtype = op.name.partition(".")[2], np.dtype(DTYPES[op.result.type.text])
    operands = [_portable(np.asarray(operand)) for operand in operands]
    if op.name in PREDICATES:
        return _compared(PREDICATES[op.name][int(op.attributes["predicate"])], op.name == "arith.cmpi", *operands)
    if name in ("extui", "uitofp", "shrui", "maxui", "minui"):
        operands = [*map(_unsigned, operands)]
    elif name not in ("select", "andi", "ori", "xori"):
        operands = [*map(_signed, operands)]
    if name in ("shli", "shrsi", "shrui") and np.any(
        _unsigned(operands[1]) >= (1 if dtype.kind == "b" else 8 * dtype.itemsize)
    ):
        raise Unbuildable("it shifts by more than the width")
    if name == "fptosi" and not np.all(
        np.abs(np.trunc(operands[0])) < (1 if dtype.kind == "b" else 2.0 ** (8 * dtype.itemsize - 1))
    ):
        raise Unbuildable("it converts a float that the integer cannot hold")
    result = np.asarray(_FUNCTIONS.get(name, np.asarray)(*operands))
    return _portable(np.asarray(result.astype("int8") & 1 if dtype.kind == "b" else result).astype(dtype))


def _signed(array: Array) -> Array:
    return -array.astype("int8") if array.dtype.kind == "b" else array


def _unsigned(array: Array) -> Array:
    return array.astype(f"u{array.dtype.itemsize}")


def _compared(predicate: str, are_integers: bool, a: Array, b: Array) -> Array:
    """No operand is a NaN."""
    if are_integers:
        a, b = map(_unsigned if predicate[0] == "u" else _signed, (a, b))
    outcomes = {"eq": a == b, "ne": a != b, "lt": a < b, "le": a <= b, "gt": a > b, "ge": a >= b}
    return outcomes.get(predicate[-2:], np.asarray(predicate in ("true", "ord")))


def _extreme(is_largest: bool) -> Callable[[Array, Array], Array]:
    """Of the two zeros, the negative one is the smaller."""
    return lambda a, b: np.where(np.where(a == b, np.signbit(b), a > b) == is_largest, a, b)


# The other exact ops only convert.
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide, "negf": np.negative,
    "sqrt": np.sqrt, "absf": np.abs, "floor": np.floor, "ceil": np.ceil, "roundeven": np.rint,
    "maximumf": _extreme(True), "minimumf": _extreme(False), "select": np.where,
    "addi": np.add, "subi": np.subtract, "muli": np.multiply,
    "andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor,
    "shli": np.left_shift, "shrsi": np.right_shift, "shrui": np.right_shift,
    "maxsi": np.maximum, "maxui": np.maximum, "minsi": np.minimum, "minui": np.minimum,
}  # fmt: skip

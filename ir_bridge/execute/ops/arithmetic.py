"""The `arith` and `math` dialects and affine arithmetic, on scalars and elementwise on arrays."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ir_bridge.execute.errors import CannotRun
from ir_bridge.execute.interpreter import Handler, Interpreter, Semantics
from ir_bridge.execute.program import Op
from ir_bridge.execute.values import Partial, combine, data_of, garbage, rearrange, undefined_of

semantics = Semantics()


def _signed(value: Any) -> Any:
    return -value.astype(np.int8) if value.dtype == bool else value


def _unsigned(value: Any) -> Any:
    return value.astype(f"u{value.dtype.itemsize}")


def _truncating_division(left: Any, right: Any) -> Any:
    return (left - np.fmod(left, right)) // right


def _zeros_ordered(pick: Callable[..., Any], merge_signs: Callable[..., Any]) -> Callable[..., Any]:
    """IEEE 754 has -0 below +0; NumPy returns either."""

    def ordered(left: Any, right: Any) -> Any:
        zero = np.where(merge_signs(np.signbit(left), np.signbit(right)), -0.0, 0.0)
        return np.where((left == 0) & (right == 0), zero, pick(left, right))

    return ordered


def _same(value: Any) -> Any:
    return value


_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": np.negative,
    "arith.maximumf": _zeros_ordered(np.maximum, np.logical_and),
    "arith.minimumf": _zeros_ordered(np.minimum, np.logical_or),
    "arith.maxnumf": _zeros_ordered(np.fmax, np.logical_and),
    "arith.minnumf": _zeros_ordered(np.fmin, np.logical_or),
    **dict.fromkeys(("arith.extf", "arith.truncf", "arith.fptosi", "arith.fptoui"), _same),
    **{f"math.{name}": getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")},
    **{f"math.{name}": getattr(np, name) for name in ("sin", "cos", "tan", "tanh", "sqrt", "copysign")},
    **{f"math.{name}": getattr(np, name) for name in ("floor", "ceil", "trunc")},
    "math.absf": np.abs,
    "math.round": lambda x: np.copysign(np.trunc(np.abs(x)) + (np.abs(np.modf(x)[0]) >= 0.5), x),
    "math.roundeven": np.rint,
    "math.rsqrt": lambda value: np.reciprocal(np.sqrt(value)),
    "math.powf": np.power,
    "math.fpowi": np.power,
    "math.erf": np.vectorize(math.erf, otypes=[float]),
}
_ON_SIGNED: dict[str, Callable[..., Any]] = {
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.divsi": _truncating_division,
    "arith.floordivsi": np.floor_divide,
    "arith.ceildivsi": lambda left, right: -(-left // right),
    "arith.remsi": np.fmod,
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shli": np.left_shift,
    "arith.shrsi": np.right_shift,
    "math.absi": np.abs,
    **dict.fromkeys(("arith.extsi", "arith.trunci", "arith.index_cast", "arith.sitofp"), _same),
}
_ON_UNSIGNED: dict[str, Callable[..., Any]] = {
    "arith.divui": np.floor_divide,
    "arith.remui": np.remainder,
    "arith.maxui": np.maximum,
    "arith.minui": np.minimum,
    "arith.shrui": np.right_shift,
    **dict.fromkeys(("arith.extui", "arith.index_castui", "arith.uitofp"), _same),
}
_ORDERINGS = (np.less, np.less_equal, np.greater, np.greater_equal)
_FLOAT_RELATIONS = (np.equal, np.greater, np.greater_equal, np.less, np.less_equal, np.not_equal)


def _result_dtype(op: Op) -> np.dtype[Any]:
    if op.types[0].element == "bf16":
        raise CannotRun("bf16 arithmetic cannot be interpreted")
    return op.types[0].dtype


def using(machine: Interpreter, op: Op, function: Callable[..., Any], operands: list[Any]) -> Any:
    """Apply a function that computes with its operands' elements, which therefore must be defined."""
    result = function(op, *map(data_of, operands))
    undefined = [operand.undefined for operand in operands if isinstance(operand, Partial)]
    if not undefined:
        return result
    machine.report("uninitialized-read", f"'{op.name}' uses uninitialized data")
    is_elementwise = op.name in semantics
    return combine(result, functools.reduce(np.logical_or, undefined) if is_elementwise else True)


def _computing(function: Callable[..., Any]) -> Handler:
    def typed(op: Op, *operands: Any) -> Any:
        result, dtype = np.asarray(function(op, *operands)), _result_dtype(op)
        if result.dtype != dtype:
            result = np.asarray(result & 1 if dtype.kind == "b" else result).astype(dtype)
        return result[()]

    return lambda machine, op, operands: using(machine, op, typed, operands)


def _float(value: Any) -> Any:
    if value.dtype.kind == "u":
        raise CannotRun("bf16 arithmetic cannot be interpreted")
    return value


def _elementwise(function: Callable[..., Any], prepare: Callable[[Any], Any]) -> Handler:
    return _computing(lambda _, *operands: function(*map(prepare, operands)))


def _compare_integers(op: Op, left: Any, right: Any) -> Any:
    predicate = op.attributes["predicate"]
    prepare = _unsigned if predicate >= 6 else _signed
    return (np.equal, np.not_equal, *_ORDERINGS, *_ORDERINGS)[predicate](prepare(left), prepare(right))


def _compare_floats(op: Op, left: Any, right: Any) -> Any:
    # The predicates are false, six ordered relations, ordered; six unordered relations, unordered, true.
    predicate = op.attributes["predicate"]
    if_unordered, relation = predicate >= 8, predicate - (8 if predicate >= 8 else 1)
    otherwise = _FLOAT_RELATIONS[relation](left, right) if 0 <= relation < 6 else predicate in (7, 15)
    return np.where(np.isnan(_float(left)) | np.isnan(right), if_unordered, otherwise)


for _table, _prepare in ((_ON_FLOATS, _float), (_ON_SIGNED, _signed), (_ON_UNSIGNED, _unsigned)):
    semantics.update({name: _elementwise(function, _prepare) for name, function in _table.items()})
semantics["arith.cmpi"] = _computing(_compare_integers)
semantics["arith.cmpf"] = _computing(_compare_floats)
semantics["affine.apply"] = _computing(lambda op, *values: op.attributes["map"](values)[0])
semantics["affine.min"] = _computing(lambda op, *values: functools.reduce(np.minimum, op.attributes["map"](values)))
semantics["affine.max"] = _computing(lambda op, *values: functools.reduce(np.maximum, op.attributes["map"](values)))


@semantics.of("arith.constant")
def _constant(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    if not isinstance(op.attributes["value"], np.ndarray | int | float):
        raise CannotRun(f"a constant of type {op.types[0].text} has no readable contents")
    return np.asarray(op.attributes["value"]).astype(_result_dtype(op))[()]


@semantics.of("ub.poison")
def _poison(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    if op.types[0].kind == "memref":
        raise CannotRun("a poison memref cannot be interpreted")
    return garbage(op.types[0].shape or (), op.types[0].dtype)


@semantics.of("arith.bitcast", "vector.bitcast")
def _bitcast(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    if data_of(operands[0]).dtype.itemsize != op.types[0].dtype.itemsize:
        raise CannotRun("a bitcast between lanes of different widths cannot be interpreted")
    return combine(data_of(operands[0]).view(op.types[0].dtype), undefined_of(operands[0]))


@semantics.of("arith.select")
def _select(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    condition, if_true, if_false = operands
    if not condition.shape and (op.types[0].kind == "memref" or not isinstance(condition, Partial)):
        return if_true if condition else if_false
    chosen = rearrange(lambda left, right: np.where(data_of(condition), left, right), if_true, if_false)
    if not isinstance(condition, Partial):
        return chosen
    machine.report("uninitialized-read", "'arith.select' has an uninitialized condition")
    return combine(data_of(chosen), undefined_of(chosen) | condition.undefined)

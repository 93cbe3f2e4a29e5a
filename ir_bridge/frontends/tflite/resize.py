"""Resizing as TFLite Micro rounds it. Where each row and column reads is worked out here, into small tables."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.tflite.model import Operator
from ir_bridge.frontends.tosa.tensors import array, empty, integer
from ir_bridge.mlir.bindings import ir

Tables = Sequence[NDArray[Any]]
_ONE = 1 << 10  # The unit of an int8 model's weights.


def _sampled(kind: Any, x: Any, tables: Callable[[int, int], Tables], compute: Callable[..., Any]) -> Any:
    """`tables` gets an axis's old and new size. `compute` gets a reader of `x`, and both axes' entries."""
    rows, columns = (tables(x.type.shape[axis], kind.shape[axis]) for axis in (1, 2))
    inputs = [(array(own), [axis]) for axis, group in ((1, rows), (2, columns)) for own in group]

    def read(row: Any, column: Any) -> Any:
        ends = [
            b.create("linalg.index", [], [ir.IndexType.get()], dim=ir.IntegerAttr.get(integer(64), n)) for n in (0, 3)
        ]
        return b.extract(x, [ends[0].result, b.to_index(row), b.to_index(column), ends[1].result])

    result = empty(kind.shape, kind.element_type, x), range(4)
    return b.generic([*inputs, result], lambda *own: compute(read, own[: len(rows)], own[len(rows) : -1]))


def _ratio(operator: Operator, old: int, new: int) -> tuple[int, int]:
    return (old - 1, new - 1) if operator.options.get("AlignCorners") and new > 1 else (old, new)


def _centres(operator: Operator, old: int, new: int) -> NDArray[Any]:
    above, below = map(np.float32, _ratio(operator, old, new))
    half = np.float32(bool(operator.options.get("HalfPixelCenters")) / 2)
    return np.asarray((np.arange(new, dtype=np.float32) + half) * (above / below))


def nearest(operator: Operator, kind: Any, x: Any, _: Any) -> Any:
    def tables(old: int, new: int) -> Tables:
        places = _centres(operator, old, new).astype(np.float64) + bool(operator.options.get("AlignCorners")) / 2
        return [np.clip(np.floor(places), 0, old - 1).astype(np.int32)]

    return _sampled(kind, x, tables, lambda read, row, column: read(*row, *column))


def bilinear(operator: Operator, kind: Any, x: Any, _: Any) -> Any:
    is_float, half = kind.element_type != integer(8), bool(operator.options.get("HalfPixelCenters"))

    def tables(old: int, new: int) -> Tables:
        """The two neighbours, then their weights."""
        places = _centres(operator, old, new) - np.float32(half / 2)
        if not is_float:
            above, below = _ratio(operator, old, new)
            step = (_ONE * above + below // 2) // below
            places = (np.arange(new) * step + half * (step // 2 - _ONE // 2)) / _ONE
        low, high = (np.clip(bound(places), 0, old - 1) for bound in (np.floor, np.ceil))
        weights = [1 - (places - low), places - low]
        scaled = weights if is_float else [(weight * _ONE).astype(np.int32) for weight in weights]
        return [low.astype(np.int32), high.astype(np.int32), *scaled]

    def compute(read: Callable[[Any, Any], Any], row: Sequence[Any], column: Sequence[Any]) -> Any:
        add, multiply = ("addf", "mulf") if is_float else ("addi", "muli")
        terms = []
        for i, j in ((0, 0), (1, 0), (0, 1), (1, 1)):
            element = b.convert("arith.extsi", read(row[i], column[j]), row[2].type)
            terms.append(b.arith(multiply, b.arith(multiply, element, row[2 + i]), column[2 + j]))
        total = b.arith(add, b.arith(add, b.arith(add, terms[0], terms[1]), terms[2]), terms[3])
        if is_float:
            return b.arith(add, total, b.constant(0, total.type))
        # Ties go away from zero.
        total = b.arith(add, total, b.arith("shrsi", total, b.constant(31, total.type)))
        total = b.arith("shrsi", b.arith(add, total, b.constant(_ONE**2 // 2, total.type)), b.constant(20, total.type))
        return b.convert("arith.trunci", total, kind.element_type)

    return _sampled(kind, x, tables, compute)

"""What the index values of a function are, as polynomials."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import inf
from typing import Any

from ir_bridge.ir.attributes import Affine
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import INDEX, MemRefType
from ir_bridge.mlir.decode import affine_map, integer_constant
from ir_bridge.model.indices import Index, Shape, Symbol, bounds, terms, variable

_MOST_TERMS = 8  # A longer polynomial stays one symbol, so that a chain of products cannot explode.
_ARITHMETIC = {
    "arith.addi": "+", "index.add": "+", "arith.subi": "-", "index.sub": "-", "arith.muli": "*", "index.mul": "*",
}  # fmt: skip
_EXTREMES = {"affine.min": min, "affine.max": max, "arith.minsi": min, "arith.maxsi": max}


class Scalars:
    def __init__(self) -> None:
        self.known: dict[Value, Index] = {}
        self._shapes: dict[Value, Shape] = {}
        self._computed: dict[Any, Index] = {}  # Equal computations in scope share a symbol.

    @contextmanager
    def scope(self) -> Iterator[None]:
        size = len(self._computed)
        yield
        while len(self._computed) > size:
            self._computed.popitem()

    def index(self, value: Value) -> Index:
        if value not in self.known:
            self.known[value] = variable(Symbol(value))
        return self.known[value]

    def shape(self, memref: Value) -> Shape | None:
        assert isinstance(memref.type, MemRefType)
        if memref.type.shape is None:
            return None
        sizes = (variable(Symbol(memref, axis, low=0)) if n is None else n for axis, n in enumerate(memref.type.shape))
        return self._shapes.setdefault(memref, tuple(sizes))

    def induction(self, value: Value, lower: Index, upper: Index, step: Index) -> int | None:
        """Note the range of a loop's variable, and return the trip count if it is known."""
        span = upper - lower
        trips = max(0, -(-span // step)) if isinstance(span, int) and isinstance(step, int) and step > 0 else None
        if trips == 1:
            self.known[value] = lower
            return trips
        last = lower + step * (trips - 1) if trips else upper - 1
        low, high = bounds(lower)[0], max(bounds(lower)[0], bounds(last)[1])
        self.known[value] = variable(Symbol(value, None, low, high, least=lower, most=last))
        return trips

    def note(self, op: Op) -> None:
        if len(op.results) != 1 or op.regions or not op.name.startswith(("arith.", "affine.", "index.")):
            return
        if op.name in ("arith.constant", "index.constant"):
            if (number := integer_constant(op)) is not None:
                self.known[op.result] = number
        elif op.result.type == INDEX and op.name != "affine.load":
            self.known[op.result] = self._evaluate(op, [self.index(operand) for operand in op.operands])

    def _evaluate(self, op: Op, operands: list[Index]) -> Index:
        candidates: list[Index | None] = list(operands)
        if "map" in op.attributes:
            candidates = [evaluate(result, operands) for result in affine_map(op.attributes["map"]).results]
        exact = candidates[0] if op.name == "affine.apply" else None
        if sign := _ARITHMETIC.get(op.name):
            a, b = operands
            exact = a + b if sign == "+" else a - b if sign == "-" else a * b
        if exact is not None and _is_small(exact):
            return exact
        low, high = -inf, inf
        if pick := _EXTREMES.get(op.name):
            if all(isinstance(candidate, int) for candidate in candidates):
                return int(pick(candidate for candidate in candidates if isinstance(candidate, int)))
            ranges = [(-inf, inf) if candidate is None else bounds(candidate) for candidate in candidates]
            low, high = pick(r[0] for r in ranges), pick(r[1] for r in ranges)
        key = (op.name, *operands, *(operand.type for operand in op.operands), *op.attributes.values())
        return self._computed.setdefault(key, variable(Symbol(op.result, None, low, high)))


def _is_small(index: Index) -> bool:
    parts = terms(index)
    return len(parts) <= _MOST_TERMS and all(len(m) <= _MOST_TERMS and abs(c) < 2**62 for m, c in parts)


def evaluate(expression: Affine, variables: Sequence[Index]) -> Index | None:
    if not expression.operands:
        return expression.number if expression.kind == "constant" else variables[expression.number]
    a, b = (evaluate(operand, variables) for operand in expression.operands)
    if a is None or b is None or expression.kind == "other":
        return None
    return a + b if expression.kind == "+" else a * b

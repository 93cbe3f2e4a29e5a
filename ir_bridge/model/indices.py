"""Sizes and offsets as polynomials over run-time values, so that equal ones compare equal."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count
from math import inf

from ir_bridge.ir.ops import Value
from ir_bridge.ir.types import StaticShape

_creation_order = count()


@dataclass(eq=False, slots=True, repr=False)
class Symbol:
    """An index value, or with `axis` a size of a tensor or memref, between known bounds."""

    value: Value | None
    axis: int | None = None
    low: float = -inf
    high: float = inf
    is_part: bool = False  # It sizes a slice, so it is likely to be smaller than other sizes.
    least: Index | None = None  # A loop's variable also lies between these, which may be symbols.
    most: Index | None = None
    usual: int | None = None  # Its value where each dynamic dimension of the arguments has the usual size.
    order: int = field(default_factory=lambda: next(_creation_order))

    def __lt__(self, other: Symbol) -> bool:
        return self.order < other.order

    def __repr__(self) -> str:
        return f"{self.value}" if self.axis is None else f"dim({self.value}, {self.axis})"


Monomial = tuple[Symbol, ...]


@dataclass(frozen=True, slots=True)
class Polynomial:
    """Never a constant: arithmetic gives an `int` where it can."""

    terms: tuple[tuple[Monomial, int], ...]

    def __add__(self, other: Index) -> Index:
        return _sum((*self.terms, *terms(other)))

    def __mul__(self, other: Index) -> Index:
        return _sum((tuple(sorted(a + b)), x * y) for a, x in self.terms for b, y in terms(other))

    def __sub__(self, other: Index) -> Index:
        return self + other * -1

    def __rsub__(self, other: int) -> Index:
        return self * -1 + other

    __radd__ = __add__
    __rmul__ = __mul__


Index = int | Polynomial
Shape = tuple[Index, ...]


def terms(index: Index) -> tuple[tuple[Monomial, int], ...]:
    return (((), index),) if isinstance(index, int) else index.terms


def _sum(addends: Iterable[tuple[Monomial, int]]) -> Index:
    total: dict[Monomial, int] = {}
    for monomial, coefficient in addends:
        total[monomial] = total.get(monomial, 0) + coefficient
    if not any(monomial and coefficient for monomial, coefficient in total.items()):
        return total.get((), 0)
    return Polynomial(tuple(sorted(term for term in total.items() if term[1])))


def variable(symbol: Symbol) -> Polynomial:
    return Polynomial((((symbol,), 1),))


def product(factors: Iterable[Index]) -> Index:
    result: Index = 1
    for factor in factors:
        result = result * factor
    return result


def symbols(indices: Iterable[Index]) -> list[Symbol]:
    return [s for index in indices if not isinstance(index, int) for monomial, _ in index.terms for s in monomial]


def split(index: Index, chosen: Callable[[Symbol], bool]) -> tuple[Index, Index]:
    """The terms that have a chosen symbol, and the others."""
    part = _sum(term for term in terms(index) if any(map(chosen, term[0])))
    return part, index - part


def substitute(index: Index, meaning: Callable[[Symbol], Index]) -> Index:
    return sum((product(map(meaning, monomial)) * factor for monomial, factor in terms(index)), 0)


def at_least(index: Index) -> float:
    """A lower bound, for which a loop's variable may give way to its own bounds."""
    low = bounds(index)[0]
    ranged = [(m[0], n) for m, n in terms(index) if len(m) == 1 and m[0].least is not None and m[0].value]
    if ranged and low <= 0:
        symbol, factor = max(ranged)
        limit = symbol.least if factor > 0 else symbol.most
        assert limit is not None
        low = max(low, at_least(index + (limit - variable(symbol)) * factor))
    return low


def bounds(index: Index) -> tuple[float, float]:
    low = high = 0.0 if isinstance(index, Polynomial) else index
    for monomial, coefficient in terms(index) if isinstance(index, Polynomial) else ():
        least = most = float(coefficient)
        for symbol in monomial:
            corners = [a * b if a and b else 0 for a in (least, most) for b in (symbol.low, symbol.high)]
            least, most = min(corners), max(corners)
        low, high = low + least, high + most
    return low, high


def may_be_negative(shape: Iterable[Index]) -> bool:
    return any(bounds(size)[0] < 0 for size in shape)


def is_static(shape: Iterable[Index]) -> bool:
    return all(isinstance(size, int) for size in shape)


def static(indices: Iterable[Index]) -> StaticShape:
    return tuple(index if isinstance(index, int) else None for index in indices)


def static_shape(shape: Shape) -> StaticShape:
    """A negative size can stand in code that never runs, but not in a type."""
    return tuple(size if isinstance(size, int) and size >= 0 else None for size in shape)

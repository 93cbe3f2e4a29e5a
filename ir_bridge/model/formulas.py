"""Minima, maxima and quotients of polynomials. Each is a symbol of its own, so that equal ones compare equal."""

from collections.abc import Iterable
from math import inf
from typing import Literal, NamedTuple

from ir_bridge.model.indices import Index, Symbol, at_least, bounds, product, symbols, terms, variable

Operator = Literal["min", "max", "quotient"]
_DEEPEST = 24  # A formula that nests deeper is not computed on entry, so that a long chain of them needs no deep stack.


class Formula(NamedTuple):
    operator: Operator
    operands: tuple[Index, ...]  # A quotient's are a dividend from 0 up and a constant from 1 up.


class Formulas:
    def __init__(self) -> None:
        self.of: dict[Symbol, Formula] = {}
        self.on_entry: set[Symbol] = set()  # Those that the function's arguments determine.
        self._depths: dict[Symbol, int] = {}
        self._known: dict[Formula, Index] = {}

    def is_known_on_entry(self, index: Index) -> bool:
        return self.on_entry.issuperset(symbols([index]))

    def minimum(self, candidates: Iterable[Index]) -> Index:
        return self._extreme("min", candidates, -1)

    def maximum(self, candidates: Iterable[Index]) -> Index:
        return self._extreme("max", candidates, 1)

    def quotient(self, dividend: Index, divisor: int) -> Index:
        """Rounded down. A negative dividend counts as 0."""
        dividend = self.maximum([dividend, 0])
        if all(factor % divisor == 0 for monomial, factor in terms(dividend) if monomial):
            return sum((product(map(variable, m)) * (factor // divisor) for m, factor in terms(dividend)), 0)
        low, high = bounds(dividend)
        formula = Formula("quotient", (dividend, divisor))
        return self._symbol(formula, max(0, low) // divisor, high if high == inf else high // divisor)

    def padded(self, size: Index, unit: int) -> Index:
        return self.quotient(size + (unit - 1), unit) * unit

    def natural(self, index: Index) -> Index:
        """At least 0, and with no term that can be negative."""
        index = self.maximum([index, 0])
        if all(factor >= 0 and all(symbol.low >= 0 for symbol in monomial) for monomial, factor in terms(index)):
            return index
        return self._symbol(Formula("max", (index, 0)), 0, bounds(index)[1])

    def _extreme(self, operator: Operator, candidates: Iterable[Index], sign: int) -> Index:
        kept: list[Index] = []
        for candidate in candidates:
            if not any(at_least((other - candidate) * sign) >= 0 for other in kept):
                kept = [other for other in kept if at_least((candidate - other) * sign) < 0] + [candidate]
        if len(kept) == 1:
            return kept[0]
        pick = max if sign > 0 else min
        low, high = pick(map(at_least, kept)), pick(bounds(index)[1] for index in kept)
        return self._symbol(Formula(operator, tuple(sorted(kept, key=terms))), low, high)

    def _symbol(self, formula: Formula, low: float, high: float) -> Index:
        if formula not in self._known:
            self.of[symbol := Symbol(None, None, low, high)] = formula
            self._known[formula] = variable(symbol)
            depth = self._depths[symbol] = 1 + max(
                (self._depths.get(s, 0) for s in symbols(formula.operands)), default=0
            )
            if all(map(self.is_known_on_entry, formula.operands)) and depth <= _DEEPEST:
                self.on_entry.add(symbol)
        return self._known[formula]

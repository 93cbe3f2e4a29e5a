"""Decide what follows from inequalities over sizes, offsets and positions, by Fourier-Motzkin elimination.

An `Index` stands for the statement that it is not negative. A product of symbols counts as one more unknown.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import product
from math import gcd, inf

from ir_bridge.model.indices import Index, Monomial, Polynomial, Symbol, bounds, symbols, terms, variable

MOST_ROWS, MOST_MAXIMA = 400, 3
Facts = frozenset[Index]
Row = frozenset[tuple[Monomial, int]]


class Inequalities:
    def __init__(self) -> None:
        self.maxima: dict[Symbol, tuple[Index, Index]] = {}  # Each is the greater of its two.
        self._quotients: dict[tuple[Index, Index], Symbol] = {}
        self._definitions: dict[Symbol, list[Index]] = {}

    def holds(self, facts: Facts, *goals: Index) -> bool:
        return all(bounds(goal)[0] >= 0 or goal in facts or self.is_empty(facts, -1 - goal) for goal in goals)

    def equal(self, facts: Facts, first: Iterable[Index], second: Iterable[Index]) -> bool:
        pairs = list(first), list(second)
        same_rank = len(pairs[0]) == len(pairs[1])
        return same_rank and all(a == b or self.holds(facts, a - b, b - a) for a, b in zip(*pairs, strict=True))

    def is_empty(self, facts: Facts, *added: Index) -> bool:
        """Whether no numbers meet the added statements too. False where that is too hard to tell."""
        rows, known = list(added), dict.fromkeys(symbols(added))
        others, done = set(facts), set[Symbol]()
        while fresh := [symbol for symbol in known if symbol not in done]:
            done.update(fresh)
            found = [fact for fact in others if not done.isdisjoint(symbols([fact]))]
            others.difference_update(found)
            found += [row for symbol in fresh for row in self._about(symbol)]
            rows += found
            known |= dict.fromkeys(symbols([*found, *(n for s in fresh for n in self.maxima.get(s, ()))]))
        maxima = [(variable(s), *self.maxima[s]) for s in known if s in self.maxima][:MOST_MAXIMA]
        cases = product(*([(s - a, a - s, a - b), (s - b, b - s, b - a)] for s, a, b in maxima))
        return all(_is_empty([*rows, *(row for case in some for row in case)]) for some in cases)

    def _about(self, symbol: Symbol) -> Iterator[Index]:
        yield from self._definitions.get(symbol, ())
        if symbol.least is not None and symbol.most is not None:
            yield from (variable(symbol) - symbol.least, symbol.most - variable(symbol))

    def divide(self, facts: Facts, index: Index, divisor: Index) -> tuple[Index, Index]:
        """The quotient by a positive divisor, rounded down, and the remainder. Equal divisions give equal symbols."""
        quotient: Index = 0
        if len(terms(divisor)) == 1:
            ((factors, number),) = terms(divisor)
            for monomial, coefficient in terms(index) if number > 0 else ():
                rest = Counter(monomial) - Counter(factors)
                if rest.total() + len(factors) == len(monomial) and not (monomial and coefficient % number):
                    multiple = coefficient // number
                    quotient += Polynomial(((tuple(sorted(rest.elements())), multiple),)) + 0 if rest else multiple
        remainder = index - quotient * divisor
        if self.holds(facts, remainder, divisor - 1 - remainder):
            return quotient, remainder
        symbol = self._quotients.setdefault((remainder, divisor), Symbol(None))
        remainder -= variable(symbol) * divisor
        self._definitions[symbol] = [remainder, divisor - 1 - remainder]
        return quotient + variable(symbol), remainder


def _is_empty(statements: list[Index]) -> bool:
    given = [dict(terms(statement)) for statement in statements]
    for monomial in {monomial for row in given for monomial in row if monomial}:
        low, high = bounds(Polynomial(((monomial, 1),)))
        given += [
            {monomial: sign, (): -sign * int(n)} for sign, n in ((1, low), (-1, high)) if abs(n) < min(inf, 2**52)
        ]
    rows = set(map(_tightened, given))
    while len(rows) <= MOST_ROWS:
        tables = [dict(row) for row in rows]
        if any(table.keys() == {()} and table[()] < 0 for table in tables):
            return True
        signs = Counter((monomial, n > 0) for table in tables for monomial, n in table.items() if monomial)
        if not signs:
            break
        unknown = min((monomial for monomial, _ in signs), key=lambda m: (signs[m, True] * signs[m, False], m))
        lower, upper = ([table for table in tables if table.get(unknown, 0) * sign > 0] for sign in (1, -1))
        rows = {frozenset(table.items()) for table in tables if unknown not in table}
        for a, b in product(lower, upper):
            rows.add(_tightened({m: b.get(m, 0) * a[unknown] - a.get(m, 0) * b[unknown] for m in a.keys() | b.keys()}))
    return False


def _tightened(row: dict[Monomial, int]) -> Row:
    """The unknowns are whole numbers, so the constant can be rounded down."""
    common = gcd(*(n for monomial, n in row.items() if monomial)) or 1
    return frozenset((monomial, n // common) for monomial, n in row.items() if n // common)

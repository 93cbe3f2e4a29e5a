"""Show that two integer formulas are equal as polynomials. Integers wrap, so regrouping them changes no bit.

Their difference is a sum of products, each summed over some loops. The latest tensor in it is replaced by its own
formula, again and again, until nothing is left. An op with overflow flags is no ring op, and counts as an unknown.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from itertools import product
from typing import NamedTuple

from bufferize.check.elements import scalar_of
from bufferize.check.formulas import Applied, Element, Fold, Formula, Formulas, Undecided, nest_of, operation
from bufferize.check.inequalities import Facts
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import Type
from ir_bridge.model.indices import Index, Symbol, substitute, symbols, terms, variable

MOST_PRODUCTS, MOST_STEPS = 512, 400
_SIGNS = {"arith.addi": 1, "arith.subi": -1}


class _Unknown(NamedTuple):
    """A scalar, or another op than a ring's on these."""

    name: Hashable
    operands: tuple[_Factor, ...] = ()


_Factor = Element | _Unknown


class _Product(NamedTuple):
    factors: tuple[_Factor, ...] = ()
    loops: tuple[tuple[Symbol, Index], ...] = ()  # It is summed over these, each from 0 up to its size.


_Sum = list[tuple[_Product, int]]


def is_ring_op(formula: Formula) -> bool:
    """Or a reduction of integers, which may be made of them."""
    if isinstance(formula, Fold):
        return _bits(formula.op.body.arguments[-1].type) is not None
    op = formula.op if isinstance(formula, Applied) else None
    return bool(op and op.name in (*_SIGNS, "arith.muli") and not operation(op)[1] and _bits(op.result.type))


def _bits(kind: Type) -> int | None:
    """What holds in 64 bits holds in fewer, so it does for an index."""
    found = re.fullmatch(r"i(\d+)|index", kind.text)
    return found and int(found[1] or 64)


class Rings:
    def __init__(self, formulas: Formulas, facts: Facts, visit: Callable[[Op], Facts]) -> None:
        """`visit` gives what holds since that op is defined."""
        self.formulas, self.facts, self.visit = formulas, facts, visit
        self._order: dict[Hashable, int] = {}
        self._names: dict[tuple[int, Index], Symbol] = {}
        self._leaves: set[Value] = set()

    def are_equal(self, old: Formula, new: Formula, kind: Type) -> bool:
        modulus = 2 ** (_bits(kind) or 0)
        try:
            difference = [*self._sum(old), *((one, -n) for one, n in self._sum(new))]
            for _ in range(MOST_STEPS):
                if not (difference := self._collected(difference, modulus)):
                    return True
                values = {e.value for one, _ in difference for e in _elements(one.factors)} - self._leaves
                if not values:
                    break
                latest = max(values, key=lambda value: value.number)
                difference = [(new, m * n) for one, m in difference for new, n in self._expanded(one, latest)]
        except Undecided:
            pass
        return False

    def _sum(self, formula: Formula) -> _Sum:
        if isinstance(formula, Fold):
            return self._folded(formula)
        if isinstance(formula, Applied) and is_ring_op(formula):
            a, b = map(self._sum, formula.operands)
            sign = _SIGNS.get(formula.op.name)
            return _limited([*a, *((one, n * sign) for one, n in b)]) if sign else _times(a, b)
        if isinstance(formula, Value) and formula.owner and formula.owner.name == "arith.constant":
            text = str(formula.owner.attributes["value"]).split()[0]
            return [(_Product(), int(text == "true" if text.isalpha() else text))]
        return [(_Product((self._factor(formula),)), 1)]

    def _factor(self, formula: Formula) -> _Factor:
        if isinstance(formula, Applied):
            return _Unknown((operation(formula.op), formula.result), tuple(map(self._factor, formula.operands)))
        if isinstance(formula, Value):
            return _Unknown(scalar_of(formula))
        if isinstance(formula, Element) and not formula.moment:
            return formula
        raise Undecided

    def _folded(self, fold: Fold) -> _Sum:
        """Its body must add something to the result so far that does not depend on it."""
        nest, running = nest_of(fold.op), Value(fold.op.body.arguments[-1].type)
        loops = {
            n: (_counter(size), size) for n, size in enumerate(nest.sizes) if fold.loops[n] is None and size is not None
        }
        if len(loops) < fold.loops.count(None):
            raise Undecided
        point = tuple(variable(loops[n][0]) if index is None else index for n, index in enumerate(fold.loops))
        body = self._sum(self.formulas.body(fold.op, point, running))
        kept = [(one, n) for one, n in body if _Unknown(running) in _within(one.factors)]
        if kept != [(_Product((_Unknown(running),)), 1)]:
            raise Undecided
        position = tuple(self.formulas.evaluate(expression, point) for expression in nest.maps[-1].results)
        added = ((one._replace(loops=(*one.loops, *loops.values())), n) for one, n in body if (one, n) not in kept)
        return [(_Product((Element(fold.op.operands[-1], position),)), 1), *added]

    def _expanded(self, one: _Product, value: Value) -> _Sum:
        total: _Sum = [(_Product((), one.loops), 1)]
        try:
            for factor in one.factors:
                is_target = isinstance(factor, Element) and factor.value is value
                found = self._sum(self._step(factor)) if isinstance(factor, Element) and is_target else None
                total = _times(total, [(_Product((self._inlined(factor, value),)), 1)] if found is None else found)
        except Undecided:
            self._leaves.add(value)
            return [(one, 1)]
        return total

    def _inlined(self, factor: _Factor, value: Value) -> _Factor:
        if isinstance(factor, Element):
            return self._factor(self._step(factor)) if factor.value is value else factor
        return factor._replace(operands=tuple(self._inlined(operand, value) for operand in factor.operands))

    def _step(self, element: Element) -> Formula:
        """A quotient of a loop's counter would be a symbol of its own, which renaming that loop would miss."""
        cases = self.formulas.cases(element, self.facts)
        if cases is None or len(cases) > 1 or cases[0][1]:
            raise Undecided
        found, given = cases[0][0], set(symbols(element.position))
        if isinstance(found, Element) and any(s.value is None and s not in given for s in symbols(found.position)):
            raise Undecided
        if element.value.owner:
            self.facts |= self.visit(element.value.owner)
        return found

    def _collected(self, total: _Sum, modulus: int) -> _Sum:
        counts, sizes = Counter[_Product](), list[Index]()

        def usual(size: Index) -> Index:
            """The first of the sizes that equal it."""
            sizes.append(size)
            return next(other for other in sizes if self.formulas.numbers.equal(self.facts, [other], [size]))

        for one, n in total:
            used = {symbol for element in _elements(one.factors) for symbol in symbols(element.position)}
            loops = []
            for symbol, size in one.loops:
                if symbol not in used and isinstance(size, int):
                    n *= size
                else:
                    loops.append((symbol, usual(size)))
            counts[self._canonical(one.factors, loops)] += n
        return _limited([(one, n % modulus) for one, n in counts.items() if n % modulus])

    def _canonical(self, factors: tuple[_Factor, ...], loops: list[tuple[Symbol, Index]]) -> _Product:
        """The loops get their names from where they occur. Any renaming is sound; this one makes equal ones alike."""
        colours = {symbol: self._rank(size) for symbol, size in loops}
        for _ in loops:
            colours = {
                symbol: self._rank((colour, *sorted(self._colour(f, colours | {symbol: -1}) for f in factors)))
                for symbol, colour in colours.items()
            }
        ordered = sorted(loops, key=lambda loop: colours[loop[0]])
        names = {old: self._names.setdefault((n, size), _counter(size)) for n, (old, size) in enumerate(ordered)}
        renamed = sorted((_renamed(factor, names) for factor in factors), key=self._rank)
        return _Product(tuple(renamed), tuple((names[symbol], size) for symbol, size in ordered))

    def _colour(self, factor: _Factor, colours: dict[Symbol, int]) -> int:
        if isinstance(factor, _Unknown):
            return self._rank((factor.name, *(self._colour(operand, colours) for operand in factor.operands)))
        addends = (
            frozenset(
                (frozenset(colours.get(symbol, symbol) for symbol in monomial), n) for monomial, n in terms(index)
            )
            for index in factor.position
        )
        return self._rank((factor.value, *addends))

    def _rank(self, thing: Hashable) -> int:
        return self._order.setdefault(thing, len(self._order))


def _counter(size: Index) -> Symbol:
    return Symbol(None, None, 0, max(0, size - 1)) if isinstance(size, int) else Symbol(None, low=0)


def _times(a: _Sum, b: _Sum) -> _Sum:
    pairs = product(_limited(a), _limited(b))
    return _limited([(_Product(x.factors + y.factors, x.loops + y.loops), m * n) for (x, m), (y, n) in pairs])


def _limited(total: _Sum) -> _Sum:
    if len(total) > MOST_PRODUCTS or any(len(one.factors) > MOST_PRODUCTS for one, _ in total):
        raise Undecided
    return total


def _within(factors: tuple[_Factor, ...]) -> Iterator[_Factor]:
    for factor in factors:
        yield factor
        yield from _within(factor.operands) if isinstance(factor, _Unknown) else ()


def _elements(factors: tuple[_Factor, ...]) -> Iterator[Element]:
    return (factor for factor in _within(factors) if isinstance(factor, Element))


def _renamed(factor: _Factor, names: dict[Symbol, Symbol]) -> _Factor:
    if isinstance(factor, _Unknown):
        return factor._replace(operands=tuple(_renamed(operand, names) for operand in factor.operands))
    return Element(factor.value, tuple(substitute(i, lambda s: variable(names.get(s, s))) for i in factor.position))

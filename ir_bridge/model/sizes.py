"""How large a dynamic size can get: as a number, or as a formula of what is known when the function is entered."""

from functools import cached_property
from math import inf

from ir_bridge.ir.attributes import dictionaries
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.indices import Index, Shape, Symbol, bounds, product, substitute, symbols, terms, variable
from ir_bridge.model.integers import Described, Integers

MAX_DIM = "bufferize.max_dim"
USUAL_SIZE = 64  # Elements along an axis of which not even a bound is known.
_MOST_STEPS = 100  # Symbols that one question may replace.


def declared_bounds(function: Op) -> dict[tuple[int, int], int]:
    """By argument and axis."""
    marks = dictionaries(function, "arg_attrs", 0)
    listed = ((position, own[MAX_DIM]) for position, own in enumerate(marks) if MAX_DIM in own)
    return {(position, axis): int(n) for position, most in listed for axis, n in enumerate(most) if int(n) >= 0}


class Sizes:
    """With `is_fixed`, memory is set aside for the worst case. Otherwise only for sizes that a run will reach."""

    def __init__(self, function: Described) -> None:
        self.function, self.is_fixed = function, False
        self.checked: list[tuple[Value, int, int]] = []  # Argument, axis and bound: the function must check these.
        self._ceilings: dict[tuple[Index, bool], Index | None] = {}
        self._rooms: dict[tuple[Shape, int], Index | None] = {}
        self._steps = 0

    @cached_property
    def integers(self) -> Integers:
        return Integers(self.function)

    def settle(self, wants_bounds: bool, may_check: bool) -> None:
        """Tell the function's symbols what is known of them. It comes before all questions."""
        declared = declared_bounds(self.function.op) if may_check else {}
        for position, value in enumerate(self.function.op.body.arguments):
            for axis, size in enumerate(value.shape or ()):
                for symbol in symbols([size]):
                    symbol.usual = USUAL_SIZE
                    if (most := declared.get((position, axis))) is not None:
                        symbol.high = most
                        self.checked.append((value, axis, most))
        self.is_fixed = wants_bounds or bool(self.checked)
        for symbol in dict.fromkeys(symbols(size for value in self.function.tensors for size in value.shape or ())):
            meaning = self.integers.of(variable(symbol))
            symbol.usual = self._usual(meaning)
            if self.is_fixed and symbol.least is None:
                symbol.low = max(symbol.low, bounds(meaning)[0])
                symbol.high = max(symbol.low, min(symbol.high, self.most(variable(symbol))))

    def exactly(self, size: Index) -> Index | None:
        """As a formula of the arguments."""
        meaning = self.integers.of(size)
        return meaning if self.integers.formulas.is_known_on_entry(meaning) else None

    def most(self, size: Index) -> float:
        ceiling = size if isinstance(size, int) else self._ask(size, is_reached=False)
        return inf if ceiling is None else bounds(ceiling)[1]

    def room(self, shape: Shape, width: int) -> Index | None:
        """Bytes that always suffice for a buffer of this shape, and that are known on entry."""
        if (shape, width) not in self._rooms:
            self._rooms[shape, width] = self._room(shape, width)
        return self._rooms[shape, width]

    def _room(self, shape: Shape, width: int) -> Index | None:
        room: Index = width
        for size in shape:
            if isinstance(size, int) or (self.is_fixed and self.most(size) < inf):
                room *= int(max(0, self.most(size)))
            elif (ceiling := self._ask(size, is_reached=True)) is not None:
                room *= self.integers.formulas.natural(ceiling)
            else:
                return None
        return room

    def unbounded(self, size: Index) -> list[Symbol]:
        """What keeps a size from having a bound: dimensions of arguments, and values that we cannot follow."""
        integers, found = self.integers, list[Symbol]()
        pending = symbols([integers.of(size)])
        for symbol in (seen := list(dict.fromkeys(pending))):
            formula = integers.formulas.of.get(symbol)
            parts = formula.operands if formula else integers.choices.get(symbol, [])
            parts = parts if symbol.most is None else [symbol.most]
            if symbol.high == inf:
                found += [] if parts else [symbol]
                seen += [inner for inner in dict.fromkeys(symbols(parts)) if inner not in seen]
        return found

    def _usual(self, index: Index) -> int | None:
        formulas = self.integers.formulas
        for symbol in symbols([index]):
            if symbol.usual is None and symbol in formulas.on_entry and (formula := formulas.of.get(symbol)):
                known = [n for operand in formula.operands if (n := self._usual(operand)) is not None]
                if len(known) == len(formula.operands):
                    is_quotient, pick = formula.operator == "quotient", max if formula.operator == "max" else min
                    symbol.usual = known[0] // known[1] if is_quotient else pick(known)
        return usual_value(index)

    def _ask(self, size: Index, is_reached: bool) -> Index | None:
        self._steps = _MOST_STEPS
        return self._ceiling(self.integers.of(size), is_reached)

    def _ceiling(self, index: Index, is_reached: bool) -> Index | None:
        """Replace the latest symbol that is unknown on entry by its bounds, until none is left."""
        formulas = self.integers.formulas
        symbol = max((s for s in symbols([index]) if s not in formulas.on_entry), default=None)
        if symbol is None:
            return index
        if (index, is_reached) not in self._ceilings:
            self._steps -= 1
            found = self._without(index, symbol, is_reached) if self._steps > 0 else None
            if not is_reached and (high := bounds(index)[1]) < (inf if found is None else bounds(found)[1]):
                found = int(high)
            self._ceilings[index, is_reached] = found
        return self._ceilings[index, is_reached]

    def _without(self, index: Index, symbol: Symbol, is_reached: bool) -> Index | None:
        if (rises := _rises_with(index, symbol)) is None:
            return None
        formulas, needs_all = self.integers.formulas, True
        formula, limits = formulas.of.get(symbol), list[Index]()
        if formula and formula.operator == "quotient":
            dividend, divisor = formula.operands
            most = self._ceiling(dividend, is_reached) if rises else 0
            limits = [formulas.quotient(most, divisor)] if most is not None and isinstance(divisor, int) else []
        elif formula:
            limits, needs_all = list(formula.operands), (formula.operator == "max") == rises
        elif symbol.least is not None and symbol.most is not None:
            limits = [symbol.most if rises else symbol.least]
        elif not is_reached:
            limits = self.integers.choices.get(symbol, [])
        found = [self._ceiling(_replaced(index, symbol, limit), is_reached) for limit in limits]
        known = [ceiling for ceiling in found if ceiling is not None]
        if not known or (len(known) < len(found) and (needs_all or is_reached)):
            return None
        return formulas.maximum(known) if needs_all else formulas.minimum(known)


def usual_value(index: Index) -> int | None:
    """Where each dynamic dimension of the arguments has the usual size."""
    if any(symbol.usual is None for symbol in symbols([index])):
        return None
    total = sum((product(symbol.usual or 0 for symbol in monomial) * n for monomial, n in terms(index)), 0)
    return total if isinstance(total, int) else None


def _replaced(index: Index, symbol: Symbol, meaning: Index) -> Index:
    return substitute(index, lambda other: meaning if other is symbol else variable(other))


def _rises_with(index: Index, symbol: Symbol) -> bool | None:
    """False if it falls with the symbol, and None if it may do either."""
    parts = [(monomial, factor) for monomial, factor in terms(index) if symbol in monomial]
    if any(monomial.count(symbol) > 1 or any(s.low < 0 for s in monomial if s is not symbol) for monomial, _ in parts):
        return None
    signs = {factor > 0 for _, factor in parts}
    return signs.pop() if len(signs) == 1 else None

"""Sizes and positions: integers, or polynomials over numbers that are known only at run time.

Equal polynomials compare equal, so a shape that a model takes apart and puts together again is still known to be the
same. Each is written when it is first used, in the outermost block that has its operands.
"""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce

from ir_bridge.frontends.onnx import writer as w
from ir_bridge.frontends.onnx.errors import require


@dataclass(frozen=True, order=True)
class Atom:
    number: int
    name: str = field(compare=False)
    block: w.Block = field(compare=False)
    is_natural: bool = field(compare=False)  # Never negative.
    is_from_data: bool = field(compare=False)  # It depends on more than the shapes of the model's inputs.


Monomial = tuple[Atom, ...]


@dataclass(frozen=True)
class Symbolic:
    terms: tuple[tuple[Monomial, int], ...]  # Those of the highest degree first.

    def __add__(self, other: Size) -> Size:
        total = Counter(dict(self.terms))
        total.update(dict(_terms(other)))
        return _polynomial(total)

    def __mul__(self, other: Size) -> Size:
        total = Counter[Monomial]()
        for left, a in self.terms:
            for right, b in _terms(other):
                total[tuple(sorted(left + right))] += a * b
        return _polynomial(total)

    def __radd__(self, other: int) -> Size:
        return self + other

    def __rmul__(self, other: int) -> Size:
        return self * other

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: int) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return _quotient(self, other)

    def __rfloordiv__(self, other: int) -> Size:
        return _quotient(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: int) -> Size:
        return other - other // self * self

    def __repr__(self) -> str:
        return "?"


Size = int | Symbolic


def variable(name: str, is_natural: bool = True, is_from_data: bool = True, block: w.Block | None = None) -> Symbolic:
    """An `index` value of this block, or of the current one."""
    writer = w.current()
    atom = Atom(len(writer.atoms), name, block or writer.block, is_natural, is_from_data)
    return Symbolic((((writer.atoms.setdefault(name, atom),), 1),))


def name_of(size: Size) -> str:
    if isinstance(size, int):
        return w.shared_value(f"arith.constant {size} : index", w.current().entry)
    block = _home([size])

    def joined(op: str, names: list[str]) -> str:
        return reduce(lambda left, right: w.shared_value(f"arith.{op} {left}, {right} : index", block), names)

    factors = ([a.name for a in atoms] + ([name_of(n)] if n != 1 or not atoms else []) for atoms, n in size.terms)
    return joined("addi", [joined("muli", names) for names in factors])


def spelled(sizes: Iterable[Size]) -> str:
    """As ops take a list of static and dynamic numbers."""
    return f"[{', '.join(str(size) if isinstance(size, int) else name_of(size) for size in sizes)}]"


def product(sizes: Iterable[Size]) -> Size:
    return reduce(operator.mul, [1, *sizes])


def total(sizes: Iterable[Size]) -> Size:
    return reduce(operator.add, [0, *sizes])


def ceiling(dividend: Size, divisor: Size) -> Size:
    return (dividend + divisor - 1) // divisor


def least(size: Size) -> float:
    """A lower bound."""
    terms = dict(_terms(size))
    grows = all(factor > 0 and all(atom.is_natural for atom in atoms) for atoms, factor in terms.items() if atoms)
    return terms.get((), 0) if grows else -math.inf


def is_less(left: Size, right: Size) -> bool | None:
    """None if only the run can tell."""
    return True if least(right - left) > 0 else False if least(left - right) >= 0 else None


def is_equal(left: Size, right: Size) -> bool | None:
    return True if left == right else False if is_less(left, right) or is_less(right, left) else None


def is_from_data(size: Size) -> bool:
    return any(atom.is_from_data for atoms, _ in _terms(size) for atom in atoms)


def depth(size: Size) -> int:
    """Of the outermost block in which it is known."""
    return _home([size]).depth


def minimum(left: Size, right: Size) -> Size:
    if least(right - left) >= 0 or least(left - right) >= 0:
        return left if least(right - left) >= 0 else right
    return _applied("minsi", [left, right], min(least(left), least(right)) >= 0)


def maximum(left: Size, right: Size) -> Size:
    if least(right - left) >= 0 or least(left - right) >= 0:
        return right if least(right - left) >= 0 else left
    return _applied("maxsi", [left, right], max(least(left), least(right)) >= 0)


def clamp(size: Size, low: Size, high: Size) -> Size:
    return maximum(minimum(size, high), low)


def if_less(left: Size, right: Size, then: Size, otherwise: Size) -> Size:
    return _choice(is_less(left, right), "slt", left, right, then, otherwise)


def if_equal(left: Size, right: Size, then: Size, otherwise: Size) -> Size:
    return _choice(is_equal(left, right), "eq", left, right, then, otherwise)


def from_end(position: Size, length: Size) -> Size:
    """A negative position counts from the end."""
    return if_less(position, 0, position + length, position)


def expect_equal(left: Size, right: Size, complaint: str) -> None:
    """Refuse the model if they differ, or stop the run if only that can tell."""
    _expect(is_equal(left, right), "eq", left, right, complaint)


def expect_at_most(size: Size, most: Size, complaint: str) -> None:
    _expect(is_less(size, most + 1), "sle", size, most, complaint)


def _expect(holds: bool | None, predicate: str, left: Size, right: Size, complaint: str) -> None:
    require(holds is not False, complaint)
    if holds is None:
        condition = w.shared_value(_comparison(predicate, left, right), _home([left, right]))
        if condition not in (checked := w.current().block.shared):
            checked[condition] = condition
            w.write(f"cf.assert {condition}, {w.quoted(f'{w.current().origin}: {complaint}')}")


def _comparison(predicate: str, left: Size, right: Size) -> str:
    return f"arith.cmpi {predicate}, {name_of(left)}, {name_of(right)} : index"


def _choice(holds: bool | None, predicate: str, left: Size, right: Size, then: Size, otherwise: Size) -> Size:
    if holds is not None or then == otherwise:
        return then if holds else otherwise
    condition = w.shared_value(_comparison(predicate, left, right), _home([left, right]))
    text = f"arith.select {condition}, {name_of(then)}, {name_of(otherwise)} : index"
    return _derived(text, [left, right, then, otherwise], min(least(then), least(otherwise)) >= 0)


def _quotient(dividend: Size, divisor: Size) -> Size:
    """Rounded down. The divisor is not negative."""
    require(divisor != 0, "it divides a size by 0")
    leading, factor = _terms(divisor)[0]
    whole: Size = 0
    rest = dividend
    while divisible := [(m, n) for m, n in _terms(rest) if n % factor == 0 and Counter(leading) <= Counter(m)]:
        atoms, number = divisible[0]
        term = _polynomial({tuple(sorted((Counter(atoms) - Counter(leading)).elements())): number // factor})
        whole, rest = whole + term, rest - term * divisor
    if isinstance(divisor, int):
        carried = dict(_terms(rest)).get((), 0) // divisor
        whole, rest = whole + carried, rest - carried * divisor
        if isinstance(rest, int):
            return whole
    elif rest == 0:
        return whole
    else:
        whole, rest, divisor = 0, dividend, maximum(divisor, 1)
    is_natural = least(rest) >= 0
    return whole + _applied("divsi" if is_natural else "floordivsi", [rest, divisor], is_natural)


def _applied(op: str, operands: list[Size], is_natural: bool) -> Size:
    return _derived(f"arith.{op} {', '.join(map(name_of, operands))} : index", operands, is_natural)


def _derived(text: str, operands: list[Size], is_natural: bool) -> Size:
    block = _home(operands)
    return variable(w.shared_value(text, block), is_natural, any(map(is_from_data, operands)), block)


def _home(sizes: Iterable[Size]) -> w.Block:
    blocks = (atom.block for size in sizes for atoms, _ in _terms(size) for atom in atoms)
    return max(blocks, key=lambda block: block.depth, default=w.current().entry)


def _terms(size: Size) -> tuple[tuple[Monomial, int], ...]:
    return size.terms if isinstance(size, Symbolic) else (((), size),) if size else ()


def _polynomial(factors: Mapping[Monomial, int]) -> Size:
    terms = sorted(((atoms, n) for atoms, n in factors.items() if n), key=lambda term: (-len(term[0]), term[0]))
    return Symbolic(tuple(terms)) if terms and terms[0][0] else factors.get((), 0)

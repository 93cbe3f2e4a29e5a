"""The subscripts of `At` in `rules/ops/structured.egg`: for each axis of a tensor, a sum of loops with factors."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import zip_longest

from ir_bridge.ir.attributes import Affine, AffineMap
from ir_bridge.model.indices import Index
from ir_bridge.model.terms import Malformed

LETTERS, CONSTANT = "ijklmnopqrstuvwxyz", -1
Subscript = tuple[tuple[int, int], ...]  # Loops, or CONSTANT, with their factors. Empty for 0.
Subscripts = tuple[Subscript, ...]
Extents = tuple[Index | None, ...]  # A shape, with None where nothing gives a size.
_ADDEND = rf"(?:(?:\d{{1,18}}\*)?[{LETTERS}]|\d{{1,18}})"
_SUBSCRIPT = rf"[{LETTERS}0]|\({_ADDEND}(?:\+{_ADDEND})*\)"


def along(*loops: int) -> Subscripts:
    return tuple(((loop, 1),) for loop in loops)


def straight(rank: int) -> Subscripts:
    return along(*range(rank))


def loop_of(subscript: Subscript) -> int | None:
    """The loop that is all of it."""
    return subscript[0][0] if len(subscript) == 1 and subscript[0][1] == 1 and subscript[0][0] != CONSTANT else None


def loops_in(subscripts: Iterable[Subscript]) -> set[int]:
    return {loop for subscript in subscripts for loop, _ in subscript} - {CONSTANT}


def _summed(addends: Iterable[tuple[int, int]]) -> Subscript:
    factors = Counter[int]()
    for loop, factor in addends:
        factors[loop] += factor
    return tuple(sorted((loop, factor) for loop, factor in factors.items() if factor))


def composed(inner: Subscripts, outer: Sequence[Subscript]) -> Subscripts:
    """With each loop of the first replaced by its entry in the second."""
    meanings = dict(enumerate(outer)) | {CONSTANT: ((CONSTANT, 1),)}
    return tuple(_summed((to, a * b) for loop, a in subscript for to, b in meanings[loop]) for subscript in inner)


def parsed(text: str) -> Subscripts:
    if not re.fullmatch(f"(?:{_SUBSCRIPT})*", bare := text.replace(" ", "")):
        raise Malformed(f'"{text}" are no subscripts: each is a letter from i to z, 0, or a sum such as (2*i+k)')

    def addend(part: str) -> tuple[int, int]:
        return (CONSTANT, int(part)) if part.isdecimal() else (LETTERS.index(part[-1]), int(part[:-2] or 1))

    return tuple(_summed(map(addend, one.strip("()").split("+"))) for one in re.findall(_SUBSCRIPT, bare))


def _sum_text(subscript: Subscript, names: Sequence[str]) -> str:
    addends = (str(n) if loop == CONSTANT else f"{n}*" * (n != 1) + names[loop] for loop, n in subscript)
    return "+".join(addends) or "0"


def spelled(subscripts: Subscripts) -> str:
    texts = (_sum_text(subscript, LETTERS) for subscript in subscripts)
    return "".join(text if text in (*LETTERS, "0") else f"({text})" for text in texts)


def of_affine(expression: Affine) -> Subscript | None:
    if not expression.operands:
        return _summed([(expression.number, 1) if expression.kind == "variable" else (CONSTANT, expression.number)])
    a, b = map(of_affine, expression.operands)
    if a is None or b is None or expression.kind == "other" or (expression.kind == "*" and loops_in([b])):
        return None
    found = _summed(a + b if expression.kind == "+" else ((loop, m * n) for loop, m in a for _, n in b))
    return found if all(factor > 0 for _, factor in found) else None


def as_map(loops: int, subscripts: Subscripts) -> AffineMap:
    def addend(loop: int, factor: int) -> Affine:
        number, walk = Affine("constant", factor), Affine("variable", loop)
        return number if loop == CONSTANT else walk if factor == 1 else Affine("*", 0, (walk, number))

    sums = ([addend(*pair) for pair in subscript] or [Affine("constant", 0)] for subscript in subscripts)
    results = tuple(reduce(lambda a, b: Affine("+", 0, (a, b)), addends) for addends in sums)
    names = [f"d{loop}" for loop in range(loops)]
    listed = ", ".join(_sum_text(subscript, names) for subscript in subscripts)
    return AffineMap(loops, results, f"affine_map<({', '.join(names)}) -> ({listed})>")


def extents_text(extents: Extents) -> str:
    return "x".join(str(size) if isinstance(size, int) else "?" if size else "1" for size in extents) or "a scalar"


def broadcast(*shapes: Extents) -> Extents:
    """The shape of what combines these."""
    found: list[Index | None] = []
    for sizes in zip_longest(*shapes):
        given = [size for size in sizes if size is not None]
        known = {size for size in given if isinstance(size, int) and size != 1}
        if len(known) > 1:
            raise Malformed(f"the shapes {' and '.join(map(extents_text, shapes))} do not agree")
        found.append(next(iter([*known, *(size for size in given if size != 1), *given]), None))
    return tuple(found)


def placed(shape: Extents, subscripts: Subscripts) -> Extents:
    """The shape of a tensor that is read at these."""
    if len(subscripts) < len(shape):
        raise Malformed(f'"{spelled(subscripts)}" are too few subscripts for a tensor of rank {len(shape)}')
    walks = ((loop_of(subscript), size) for subscript, size in zip(subscripts, shape, strict=False))
    rank = max(loops_in(subscripts[: len(shape)]), default=-1) + 1
    return broadcast((None,) * rank, *((*(None,) * loop, size) for loop, size in walks if loop is not None))

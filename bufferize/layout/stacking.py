"""Offsets that hold for all sizes: each block lies on top of those that a packing for usual sizes has below it."""

from collections.abc import Iterable, Sequence
from operator import add, ge

from bufferize.layout.packing import Item, neighbours_of
from ir_bridge.model.indices import Index, product, terms, variable

MOST_CANDIDATES = 12  # Of one maximum. Further ones are merged into a polynomial that is at least each of them.
Coefficients = tuple[int, ...]
Greatest = tuple[Index, ...]  # It stands for the greatest of these.


def stack(items: Sequence[Item], offsets: Sequence[int], sizes: Sequence[Index]) -> tuple[list[Greatest], Greatest]:
    """The start of each block, and the end of the last. No term of a size may be negative."""
    monomials = list(dict.fromkeys(monomial for size in sizes for monomial, _ in terms(size)))
    neighbours, starts, ends = neighbours_of(items)[0], dict[int, Greatest](), dict[int, list[Coefficients]]()

    def spelled(candidates: list[Coefficients]) -> Greatest:
        parts = (zip(monomials, candidate, strict=True) for candidate in candidates)
        return tuple(sum((product(map(variable, m)) * factor for m, factor in part if factor), 0) for part in parts)

    for number in sorted(range(len(items)), key=offsets.__getitem__):
        below = _highest(end for other in neighbours[number] for end in ends.get(other, ())) or [(0,) * len(monomials)]
        size = dict(terms(sizes[number]))
        own = [size.get(monomial, 0) for monomial in monomials]
        starts[number], ends[number] = spelled(below), [tuple(map(add, start, own)) for start in below]
    return [starts[n] for n in range(len(items))], spelled(_highest(end for some in ends.values() for end in some))


def _highest(candidates: Iterable[Coefficients]) -> list[Coefficients]:
    kept: list[Coefficients] = []
    for candidate in sorted(set(candidates), reverse=True):
        if not any(all(map(ge, other, candidate)) for other in kept):
            kept.append(candidate)
    while len(kept) > MOST_CANDIDATES:
        n = min(range(len(kept) - 1), key=lambda n: sum(abs(a - b) for a, b in zip(*kept[n : n + 2], strict=True)))
        kept[n : n + 2] = [tuple(map(max, *kept[n : n + 2]))]
    return kept

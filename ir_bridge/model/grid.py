"""Things that lie in places, kept so that those near a place are found without a look at the others."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Generic, TypeVar

from ir_bridge.model.places import Box, Place, spans

T = TypeVar("T")
FEW = 8  # So many things are looked at sooner than they are looked up.
Bounds = tuple[tuple[int, int] | None, ...]  # The first and the last index along each axis, where they are constant.
Scale = tuple[int | None, ...]  # Along each axis, the bits of a cell's length. It is longer than what starts in it.


def _bounds(place: Place) -> tuple[Place | None, Bounds]:
    """Of its outermost slice, with the place that this is a slice of."""
    for view in reversed(list(place.chain())) if place.parent else ():
        if not view.only_reshapes and isinstance(view.step, Box) and view.parent and not view.parent.symbols:
            ends = (span or (None, None, None) for span in spans(view.step))
            return view.parent, tuple((a, b) if type(a) is type(b) is int and a <= b else None for a, b, _ in ends)
    return None, ()


class Grid(Generic[T]):
    def __init__(self) -> None:
        self._cells: dict[tuple[Place | None, Scale], dict[tuple[int, ...], dict[T, None]]] = {}

    def add(self, place: Place, thing: T) -> None:
        whole, bounds = _bounds(place)
        scale = tuple(None if ends is None else (ends[1] - ends[0]).bit_length() for ends in bounds)
        cell = tuple(ends[0] >> (bits or 0) if ends else 0 for ends, bits in zip(bounds, scale, strict=True))
        self._cells.setdefault((whole, scale), {}).setdefault(cell, {})[thing] = None

    def near(self, place: Place) -> Iterator[T]:
        """What is left out is `disjoint` from the place."""
        whole, bounds = _bounds(place)
        for (other, scale), cells in self._cells.items():
            axes = zip(bounds, scale, strict=True) if other is whole else ()
            ranges = [_cells_along(ends, bits) for ends, bits in axes]
            is_narrow = ranges and all(ranges) and prod(r.stop - r.start for r in ranges) < len(cells)
            for cell in product(*ranges) if is_narrow else cells:
                if all(n in r or not r for n, r in zip(cell, ranges, strict=False)):
                    yield from cells.get(cell, ())


def _cells_along(ends: tuple[int, int] | None, bits: int | None) -> range:
    """Empty if that is not known."""
    if bits is None:
        return range(1)
    return range((ends[0] - (1 << bits) + 1) >> bits, (ends[1] >> bits) + 1) if ends else range(0)

"""Which shapes and element types the new tensors of a program get."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bufferize.testing.generator.types import Shape, TensorType
from bufferize.testing.generator.writer import Writer

ELEMENTS = ["f32"] * 9 + ["i32", "i32", "f64", "f16", "i64", "i8", "i1"]
_SHAPES: list[Shape] = [
    *[(4,), (4, 4), (2, 2), (2, 4), (2,), (3, 3)] * 3,
    *[(4, 2), (3,), (6,), (1, 4), (4, 1), (2, 2, 2), (2, 1, 3), (1,), (), (0,), (2, 0)],
]
_RANKS = [1, 2, 3, 4, 2, 3, 1, 2, 3, 4, 5, 0]
_SIZES = [2, 3, 1, 4, 5, 0, 2, 3, 4, 5, 6, 7, 8, 1, 9, 16, 2, 3, 4, 7, 12, 17, 33, 64]
_MOST_ELEMENTS = 256  # The interpreters take a while for each.
DRAWN_CHOICES = 4 + max(_RANKS)  # The bytes that `drawn` reads.


@dataclass(frozen=True)
class Palette:
    """An op that takes none of the shapes gets one of the spare ones, and failing that a usual one."""

    shapes: Sequence[Shape] = tuple(_SHAPES)
    spare: Sequence[Shape] = ()
    elements: Sequence[str] = tuple(ELEMENTS)
    hidden: int | None = None  # A bit for each axis that is dynamic. None leaves that to each tensor.

    def new_type(self, b: Writer, accept: Callable[[Shape], bool]) -> TensorType:
        fitting = ([shape for shape in shapes if accept(shape)] for shapes in (self.shapes, self.spare, _SHAPES))
        shape, byte = b.pick(next(filter(None, fitting))), b.below(256)
        hidden = byte * (byte >= 176) if self.hidden is None else self.hidden
        return TensorType(shape, b.pick(self.elements), tuple(bool(hidden >> axis & 1) for axis in range(len(shape))))


def drawn(b: Writer) -> Palette:
    """One shape and one element type, so that the ops line up. Each byte changes one thing about them."""
    rank, is_cube, hidden = b.pick(_RANKS), b.one_in(2), b.pick([0, 0, 0, 0, 0, 255, 1, 2, None])
    element = b.pick(["f32", "i32", *ELEMENTS[7:]])
    sizes = [b.pick(_SIZES) for _ in range(max(_RANKS))]
    shapes = [_capped(sizes[:1] * other if is_cube else sizes[:other]) for other in range(max(_RANKS) + 1)]
    return Palette([shapes[rank]], shapes, [element], hidden)


def _capped(sizes: list[int]) -> Shape:
    while math.prod(filter(None, sizes)) > _MOST_ELEMENTS:
        sizes = [(size + 1) // 2 if size == max(sizes) else size for size in sizes]
    return tuple(sizes)

"""An op, with what the rules offer for it and what it then reads to compute a window of its results."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from bufferize.cost.work import UNKNOWN_ELEMENT, UNKNOWN_SIZE
from bufferize.fit.windows import Window, Windows, unfolded
from ir_bridge.describe.outlines import Form, Outline, shape_of
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import TensorType

# The constructors of rules/core/fitting.egg.
PIECE, TILES, SLAB, HALO, AGAIN, MOVED = MEANS = ("Piece", "Tiles", "Slab", "Halo", "Again", "Moved")
SCALED, CLAMPED, UNFOLDED = WINDOWS = ("Scaled", "Clamped", "Unfolded")
Means = Mapping[tuple[str | int, ...], tuple[str, ...]]  # A constructor and any loop, with the rules behind it.


class Read(NamedTuple):
    """How a window of a loop gives one of an operand's axis, as a term of the sort `Window` says."""

    loop: int
    axis: int
    kind: str
    numbers: tuple[int, ...]


@dataclass(eq=False, slots=True)
class Node:
    op: Op
    outline: Outline
    arithmetic: int = 0
    means: Means = field(default_factory=dict)
    reads: Mapping[int, list[Read]] = field(default_factory=dict)  # For each tensor operand that it reads.
    is_copy: bool = False  # It computes again what an earlier op did.

    @property
    def inputs(self) -> list[Value]:
        return [*self.op.operands, *self.outline.captured]

    @property
    def is_barrier(self) -> bool:
        return self.outline.is_barrier and not self.means

    def pull(self, slot: int, loops: Windows) -> Windows:
        """The windows of an operand that these windows of the loops need."""
        shape, needs = shape_of(self.op.operands[slot]), dict[int, Window]()
        for loop, axis, kind, numbers in self.reads[slot]:
            if not (window := loops.get(loop)):
                continue
            if kind == UNFOLDED:
                needs |= {axis + n: part for n, part in unfolded(window, shape[axis : axis + numbers[0]]).items()}
            elif kind == CLAMPED:
                needs[axis] = window.scaled(1, numbers[0], 1).within(shape[axis])
            elif (window := window if numbers == (1, 0, 1) else window.scaled(*numbers)).length < shape[axis]:
                needs[axis] = window
        return needs

    def follows(self, loop: int, window: Window) -> bool:
        """Whether it can compute just that window."""
        if self.outline.form is Form.COLLAPSES:  # The window must be exactly what the source's windows hold.
            shape, parts = shape_of(self.op.operands[0]), self.pull(0, {loop: window})
            return prod(parts[n].length if n in parts else shape[n] for n in self.outline.groups[loop]) == window.length
        return self.outline.form is not Form.PADS or window.length < shape_of(self.op.operands[0])[loop]

    def borders(self, loops: Windows) -> list[tuple[int, int]]:
        """For a pad: how much of the border before and after the source these windows ever reach, along each axis."""
        found = []
        for (loop, _, _, shift, _), size in zip(self.outline.walks[0], shape_of(self.op.operands[0]), strict=True):
            window = loops.get(loop)
            start, end = (window.low, window.high + window.length) if window else (0, self.outline.extents[loop])
            found.append((max(0, -shift - start), max(0, end + shift - size)))
        return found

    def padded(self, loops: Windows) -> Windows:
        """For a pad: its source's windows with those borders around them, as windows of its result."""
        links, borders = self.outline.walks[0], self.borders(loops)
        return {
            axis: window.scaled(1, -links[axis].shift - borders[axis][0], 1 + sum(borders[axis]))
            for axis, window in self.pull(0, loops).items()
        }

    def is_all_border(self, loops: Windows) -> bool:
        """Whether it is a pad, and these windows never reach its source."""
        if self.outline.form is not Form.PADS:
            return False
        shape, links = shape_of(self.op.operands[0]), self.outline.walks[0]
        return any(
            w.high + w.length + links[n].shift <= 0 or w.low + links[n].shift >= shape[n] for n, w in loops.items()
        )


def bytes_of(value: Value, windows: Windows | None = None) -> int:
    if not isinstance(kind := value.type, TensorType):
        return 0
    size = kind.element.size or UNKNOWN_ELEMENT
    for axis, extent in enumerate(kind.shape or ()):
        size *= windows[axis].length if windows and axis in windows else UNKNOWN_SIZE if extent is None else extent
    return size

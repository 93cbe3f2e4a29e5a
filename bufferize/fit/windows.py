"""The part of an axis that one iteration of a tile loop works on. Its length is the same in every iteration."""

from collections.abc import Mapping
from functools import lru_cache
from math import prod
from typing import NamedTuple


class Digit(NamedTuple):
    """`counter // unit % base`, of one of the loops of a nest."""

    loop: int
    unit: int
    base: int


class Window(NamedTuple):
    """It starts at `step * digit + first`, but never below `low` or above `high`: at an edge it moves inwards."""

    digit: Digit
    step: int
    first: int
    low: int
    high: int
    length: int

    def start(self, run: int) -> int:
        return min(self.high, max(self.low, self.step * run + self.first))

    @property
    def is_fixed(self) -> bool:
        return self.low == self.high

    def covers(self, extent: int) -> bool:
        last = min(self.high, self.step * (self.digit.base - 1) + self.first)
        return max(self.low, self.first) == 0 and self.step <= self.length and last + self.length == extent

    def divides(self, extent: int) -> bool:
        """Whether each element lies in exactly one tile."""
        return self.length * self.digit.base == extent and self.covers(extent)

    def scaled(self, scale: int, shift: int, reach: int) -> "Window":
        """What is read if element `i` reads `reach` elements from `scale * i + shift` on."""
        first, low, high = scale * self.first + shift, scale * self.low + shift, scale * self.high + shift
        return Window(self.digit, scale * self.step, first, low, high, scale * (self.length - 1) + reach)

    def within(self, extent: int) -> "Window":
        """It moves inwards. If it never moves, it is cut instead, to no less than one element."""
        if self.is_fixed:
            start = min(max(0, self.low), extent - 1)
            length = max(1, min(extent, self.low + self.length) - start)
            return Window(self.digit, self.step, start, start, start, length)
        high = max(0, min(self.high, extent - self.length))
        return Window(self.digit, self.step, self.first, min(max(0, self.low), high), high, self.length)


Windows = Mapping[int, Window]  # By axis or by loop. The others are whole.


def tiles(loop: int, extent: int, length: int) -> Window:
    return Window(Digit(loop, 1, -(-extent // length)), length, 0, 0, extent - length, length)


def fixed(loop: int, start: int, end: int) -> Window:
    """For what runs once, before or after that loop."""
    return Window(Digit(loop, 1, 1), 0, start, start, start, end - start)


def corners(*windows: Window) -> set[int]:
    """The runs between which all of these move evenly. They share their digit."""
    last = windows[0].digit.base - 1
    bends = ((edge - w.first) // w.step for w in windows if w.step for edge in (w.low, w.high))
    return {min(last, max(0, run + near)) for run in (0, last, *bends) for near in (-1, 0, 1)}


@lru_cache(maxsize=4096)
def hull(a: Window, b: Window, extent: int) -> Window | None:
    """One that holds both, or None if only the whole axis does."""
    if (a.digit, a.step) != (b.digit, b.step):
        return None
    both = Window(a.digit, a.step, min(a.first, b.first), min(a.low, b.low), min(a.high, b.high), 0)
    length = max(one.start(run) + one.length - both.start(run) for run in corners(a, b, both) for one in (a, b))
    return both._replace(length=length).within(extent) if length < extent else None


def merged(a: Windows, b: Windows, shape: tuple[int, ...]) -> Windows:
    if a == b:
        return a
    return {axis: both for axis, one in a.items() if axis in b and (both := hull(one, b[axis], shape[axis]))}


def stretch(windows: Windows, shape: tuple[int, ...]) -> Window | None:
    """The same elements as one window of the flat tensor, if they lie together."""
    axis = min(windows, default=0)
    if len(windows) != 1 or prod(shape[:axis]) > 1:
        return None
    return windows[axis].scaled(row := prod(shape[axis + 1 :]), 0, row)


def widened(windows: Windows, axis: int, length: int) -> Windows:
    """With so many more elements before them along that axis."""
    return {**windows, axis: windows[axis].scaled(1, -length, 1 + length)}


def unfolded(window: Window, sizes: tuple[int, ...]) -> Windows:
    """The window on an axis that is these axes in one, as windows on them. It may hold more."""
    inner = prod(sizes[1:])
    if sizes[0] == 1:
        return {axis + 1: part for axis, part in unfolded(window, sizes[1:]).items()} if sizes[1:] else {}
    if not any(number % inner for number in window[1:]):
        return {0: Window(window.digit, *(number // inner for number in window[1:]))}
    if inner % window.length or not window.divides(sizes[0] * inner):
        return {}
    digit, count = window.digit, inner // window.length
    outer = Window(Digit(digit.loop, digit.unit * count, sizes[0]), 1, 0, 0, sizes[0] - 1, 1)
    rest = window._replace(digit=digit._replace(base=count), high=inner - window.length)
    return {0: outer} | {axis + 1: part for axis, part in unfolded(rest, sizes[1:]).items()}

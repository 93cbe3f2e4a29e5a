"""A claim that some elements of two tensors are equal, and how it passes through the ops that only move elements.

Each number is an array with one axis for each tile loop around, the outermost last. So a claim covers all iterations
at once, and its size does not depend on the tensors'.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ir_bridge.ir.ops import Value

Number = Any  # An integer, or an array of them.
NEW, OLD = 0, 1


class Unproved(Exception):
    pass


class Axis(NamedTuple):
    """The coordinate `start + stride * position`, summed over some of a claim's positions."""

    start: Number
    strides: tuple[tuple[int, int], ...] = ()  # By the number of each position.


class Side(NamedTuple):
    value: Value
    axes: tuple[Axis, ...]


def shape_of(value: Value) -> Any:
    return value.tensor.shape


@dataclass(frozen=True, slots=True)
class Claim:
    sides: tuple[Side, Side]  # In the restructured function, and as written.
    lengths: tuple[Number, ...]  # Of each position.
    active: Number = True  # The iterations for which it is made.

    @staticmethod
    def of(new: Value, old: Value, starts: Sequence[Number], lengths: Sequence[int], active: Number = True) -> "Claim":
        """The first elements of the one are those of the other from these coordinates on."""
        strides = [((n, 1),) * (length > 1) for n, length in enumerate(lengths)]
        sides = Side(new, tuple(Axis(0, some) for some in strides)), Side(old, tuple(map(Axis, starts, strides)))
        return Claim(sides, tuple(lengths), active)

    def __bool__(self) -> bool:
        return bool(self.active if isinstance(self.active, bool) else self.active.any())

    def ever(self, condition: Number) -> bool:
        return bool(np.any(condition & self.active)) if condition is not False else False

    def about(self, side: int, value: Value, axes: Sequence[Axis] | None = None) -> "Claim":
        own = Side(value, self.sides[side].axes if axes is None else tuple(axes))
        return replace(self, sides=(own, self.sides[OLD]) if side == NEW else (self.sides[NEW], own))

    def moved(self, side: int, value: Value, offsets: Sequence[Number]) -> "Claim":
        axes = zip(self.sides[side].axes, offsets, strict=True)
        return self.about(side, value, [Axis(start + offset, strides) for (start, strides), offset in axes])

    def reach(self, strides: Sequence[tuple[int, int]]) -> Number:
        return sum(stride * (self.lengths[n] - 1) for n, stride in strides)

    def offsets(self) -> list[Number]:
        """Where the first element of the new tensor would lie in the old one, if their axes run alike."""
        new, old = (side.axes for side in self.sides)
        for one, other in zip(new, old, strict=True) if len(new) == len(old) else [(Axis(0), None)]:
            if other is None or any(self.ever(self.lengths[n] > 1) for n, _ in {*one.strides} ^ {*other.strides}):
                raise Unproved("is arranged otherwise")
        return [other.start - one.start for one, other in zip(new, old, strict=True)]

    def within(self, side: int, axis: int, low: Number, high: Number) -> "Claim":
        """The part whose coordinate along that axis is at least `low`, and below `high`."""
        start, strides = self.sides[side].axes[axis]
        if not strides:
            return replace(self, active=self.active & (low <= start) & (start < high))
        (position, stride), *inner = sorted(strides, key=lambda entry: -entry[1])
        length, rest = self.lengths[position], self.reach(inner)
        first = np.minimum(np.maximum(-((start - low) // stride), 0), length)
        end = np.minimum(np.maximum((high - 1 - rest - start) // stride + 1, first), length)
        before, after = start + stride * (first - 1), start + stride * end
        if inner and self.ever((low < high) & ((first > 0) & (before + rest >= low) | (end < length) & (after < high))):
            raise Unproved("is assembled from parts of its rows")

        def skipped(own: Side) -> Side:
            axes = (Axis(at + first * dict(some).get(position, 0), some) for at, some in own.axes)
            return Side(own.value, tuple(axes))

        lengths = (*self.lengths[:position], end - first, *self.lengths[position + 1 :])
        return Claim((skipped(self.sides[NEW]), skipped(self.sides[OLD])), lengths, self.active & (end > first))

    def split(self, side: int, lows: Sequence[Number], highs: Sequence[Number]) -> tuple["Claim", list["Claim"]]:
        """The part inside a box, and those outside it."""
        inside, outside = self, []
        for axis, (low, high, size) in enumerate(zip(lows, highs, shape_of(self.sides[side].value), strict=True)):
            if inside and (np.any(low > 0) or np.any(high < size)):
                outside += [inside.within(side, axis, 0, low), inside.within(side, axis, high, size)]
                inside = inside.within(side, axis, low, high)
        return inside, [*filter(None, outside)]

    def before_expanding(self, side: int, source: Value, groups: Sequence[Sequence[int]]) -> "Claim":
        (value, axes), merged = self.sides[side], []
        for group in groups:
            rows = [(axes[n], prod(shape_of(value)[n + 1 : group[-1] + 1])) for n in group]
            strides = tuple((n, stride * row) for axis, row in rows for n, stride in axis.strides)
            merged.append(Axis(sum(axis.start * row for axis, row in rows), strides))
        return self.about(side, source, merged)

    def before_collapsing(self, side: int, source: Value, groups: Sequence[Sequence[int]]) -> "Claim":
        claim, sizes = self, shape_of(source)
        rows = {n: prod(sizes[n + 1 : group[-1] + 1]) for group in groups for n in group}
        for axis, row in ((axis, rows[n]) for axis, group in enumerate(groups) for n in reversed(group)):
            for position, stride in claim.sides[side].axes[axis].strides:
                if stride < row and claim.ever(claim.lengths[position] * stride > row):
                    claim = claim._in_rows(position, row, stride)
        axes = [Axis(0)] * len(sizes)
        for (start, strides), group in zip(claim.sides[side].axes, groups, strict=True):
            for n in group:
                own = [entry for entry in strides if rows[n] <= entry[1] < rows[n] * sizes[n]]
                axes[n] = Axis(start // rows[n] % sizes[n], tuple((k, stride // rows[n]) for k, stride in own))
                is_past = axes[n].start + claim.reach(axes[n].strides) >= sizes[n]
                if any(stride % rows[n] for _, stride in own) or claim.ever(is_past):
                    raise Unproved("is not aligned with the axes of a reshape")
        return claim.about(side, source, axes)

    def _in_rows(self, position: int, row: int, stride: int) -> "Claim":
        """With that position as two, the inner of which stays in one row."""
        if row % stride or self.ever(self.lengths[position] % (inner := row // stride) != 0):
            raise Unproved("is not aligned with the axes of a reshape")

        def parted(strides: tuple[tuple[int, int], ...]) -> Iterator[tuple[int, int]]:
            yield from strides
            yield from ((len(self.lengths), own * inner) for n, own in strides if n == position)

        new, old = (Side(v, tuple(Axis(start, tuple(parted(some))) for start, some in axes)) for v, axes in self.sides)
        lengths = (*self.lengths[:position], inner, *self.lengths[position + 1 :], self.lengths[position] // inner)
        return Claim((new, old), lengths, self.active)

    def each(self, change: Any) -> "Claim":
        """With all its numbers changed alike."""
        new, old = (Side(v, tuple(Axis(change(start), some) for start, some in axes)) for v, axes in self.sides)
        return Claim((new, old), tuple(map(change, self.lengths)), change(self.active))

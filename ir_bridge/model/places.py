"""Where a tensor lies: a root buffer and a chain of views, in a normal form in which equal places are one object."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from ir_bridge.ir.ops import Block, Value
from ir_bridge.ir.types import AnyLayout
from ir_bridge.model.indices import (
    Index,
    Shape,
    Symbol,
    at_least,
    bounds,
    is_static,
    product,
    substitute,
    symbols,
    variable,
)

Groups = tuple[tuple[tuple[int, ...], tuple[int, ...]], ...]


@dataclass(frozen=True, slots=True)
class Box:
    """A slice, a transpose or a broadcast. All but `shape` have one entry per axis of the source."""

    offsets: Shape
    strides: Shape
    axes: tuple[int | None, ...]  # The result's axis that runs along this one; None if one element is taken.
    shape: Shape

    @staticmethod
    def of(offsets: Sequence[Index], strides: Sequence[Index], axes: Sequence[int | None], shape: Shape) -> Box:
        moving = tuple(None if axis is None or shape[axis] == 1 else axis for axis in axes)
        steps = tuple(1 if axis is None else stride for stride, axis in zip(strides, moving, strict=True))
        return Box(tuple(offsets), steps, moving, shape)

    @staticmethod
    def window(offsets: Sequence[Index], sizes: Sequence[Index]) -> Box:
        return Box.of(offsets, [1] * len(sizes), range(len(sizes)), tuple(sizes))

    @staticmethod
    def remap(axes: Sequence[int | None], shape: Shape) -> Box:
        return Box.of([0] * len(axes), [1] * len(axes), axes, shape)

    @property
    def extents(self) -> Shape:
        return tuple(1 if axis is None else self.shape[axis] for axis in self.axes)

    @property
    def indices(self) -> Shape:
        return (*self.offsets, *self.strides, *self.shape)

    @property
    def broadcasts(self) -> bool:
        """Whether two of its elements may be one of the source."""
        return 0 in self.strides or any(size != 1 and axis not in self.axes for axis, size in enumerate(self.shape))

    @property
    def permutes(self) -> bool:
        moving = [axis for axis in self.axes if axis is not None]
        return moving != sorted(moving)

    def takes_all(self, source: Shape | None) -> bool:
        return self.extents == source and not any(self.offsets) and all(stride == 1 for stride in self.strides)

    def only_reshapes(self, source: Shape | None) -> bool:
        return self.takes_all(source) and not self.permutes and not self.broadcasts

    def then(self, inner: Box) -> Box:
        offsets, strides, axes = list(self.offsets), list(self.strides), list(self.axes)
        for position, axis in enumerate(self.axes):
            if axis is not None:
                offsets[position] += strides[position] * inner.offsets[axis]
                strides[position] *= inner.strides[axis]
                axes[position] = inner.axes[axis]
        return Box.of(offsets, strides, axes, inner.shape)


@dataclass(frozen=True, slots=True)
class Reshape:
    """The same elements in the same order. `groups` pairs source axes with result axes, where sizes cannot tell."""

    shape: Shape
    groups: Groups | None = None

    @property
    def indices(self) -> Shape:
        return self.shape


Step = Box | Reshape


class Place:
    __slots__ = ("depth", "enclosing", "layout", "parent", "root", "shape", "step", "views")

    def __init__(self, parent: Place | None, step: Step | None, shape: Shape | None) -> None:
        self.parent, self.step, self.shape = parent, step, shape
        self.root: Root = parent.root if parent else self  # type: ignore[assignment]
        self.depth: int = parent.depth + 1 if parent else 0
        self.views: dict[Step | tuple[Box], Place] = {}  # A tuple is the key of a part.
        self.enclosing: tuple[Place, ...] = ()  # The views that were composed away to reach this one.
        self.layout: AnyLayout | None = None

    def view(self, step: Step | None) -> Place:
        if step is None:
            return self
        if step not in self.views:
            self.views[step] = self._box(step) if isinstance(step, Box) else self._reshape(step)
        return self.views[step]

    def part(self, box: Box | None) -> Place:
        """The elements that an access may touch. Unlike a view, it may reach past the end."""
        if box is None:
            return self
        if (box,) not in self.views:
            parent, step = (self.parent, self.step.then(box)) if isinstance(self.step, Box) else (self, box)
            self.views[box,] = part = Place(parent, step, box.shape)
            part.enclosing = (self,)
        return self.views[box,]

    def _box(self, box: Box) -> Place:
        if box.shape == self.shape and box.only_reshapes(self.shape):
            return self
        if self.parent and isinstance(self.step, Box):
            place = self.parent.view(self.step.then(box))
            if place is not self and place.parent is self.parent and self not in place.enclosing:
                place.enclosing += (self,)
            return place
        if self.parent and box.only_reshapes(self.shape) and is_static(box.shape):
            return self._reshape(Reshape(box.shape))
        return Place(self, box, box.shape)

    def _reshape(self, step: Reshape) -> Place:
        if step.shape == self.shape:
            return self
        assert self.shape is not None
        fixed = is_static(step.shape) and is_static(self.shape)
        if self.parent and self.only_reshapes:
            assert self.parent.shape is not None
            if step.shape == self.parent.shape or (fixed and is_static(self.parent.shape)):
                return self.parent.view(Reshape(step.shape))
        if fixed and step.groups:
            return self.view(Reshape(step.shape))
        moving = [axis for axis, size in enumerate(step.shape) if size != 1]
        if fixed and [step.shape[axis] for axis in moving] == [size for size in self.shape if size != 1]:
            remaining = iter(moving)
            box = Box.remap([None if size == 1 else next(remaining) for size in self.shape], step.shape)
            return Place(self, box, box.shape) if isinstance(self.step, Reshape) else self.view(box)
        return Place(self, step, step.shape)

    @property
    def only_reshapes(self) -> bool:
        return isinstance(self.step, Reshape) or bool(
            self.step and self.parent and self.step.only_reshapes(self.parent.shape)
        )

    def chain(self) -> Iterator[Place]:
        """This place and those that it is a view of, without the root."""
        place = self
        while place.parent:
            yield place
            place = place.parent

    @property
    def symbols(self) -> list[Symbol]:
        return [symbol for place in self.chain() if place.step for symbol in symbols(place.step.indices)]

    @property
    def broadcasts(self) -> bool:
        return any(isinstance(place.step, Box) and place.step.broadcasts for place in self.chain())


class Origin(Enum):
    ARGUMENT = "argument"
    CONSTANT = "constant"
    FOREIGN = "foreign"  # A memref that the program itself holds.
    GLOBAL = "global"
    BUFFER = "buffer"  # Ours to allocate.
    RETURNED = "returned"  # Allocated by a callee.
    MERGE = "merge"  # One of `sources`, or a part of one, as decided at run time.


class Root(Place):
    __slots__ = ("block", "clamped", "is_staged", "key", "origin", "sources", "value", "writable")

    def __init__(self, origin: Origin, value: Value, block: Block, writable: bool = True, key: Any = None) -> None:
        super().__init__(None, None, value.shape)
        self.origin, self.value, self.writable = origin, value, writable
        self.block = block  # It exists once per run of this block.
        self.key = key  # A constant's value, a global's name or a foreign memref.
        self.sources: list[Place] = []
        self.clamped = False  # It is allocated where its sizes may be negative, and those count as 0.
        self.is_staged = False  # A memref in which the program has no tensor: it only copies from there.

    def __repr__(self) -> str:
        return f"{self.origin.value}({self.value})"


def leaves(place: Place, seen: set[Root] | None = None) -> list[Place]:
    """The places in real buffers within which this one may lie, but for those behind the merges that are `seen`."""
    if place.root.origin is not Origin.MERGE:
        return [place]
    found: dict[Place, None] = {}
    seen = set() if seen is None else seen
    pending = [] if place.root in seen else [place.root]
    seen.add(place.root)
    while pending:
        for source in pending.pop().sources:
            if source.root.origin is not Origin.MERGE:
                found[source] = None
            elif source.root not in seen:
                seen.add(source.root)
                pending.append(source.root)
    return list(found)


def may_be_there(piece: Place, window: Place) -> bool:
    """Whether control flow may have left a piece in the very window. It is then copied only if it is elsewhere."""
    return piece is piece.root and piece.root.origin is Origin.MERGE and window in leaves(piece)


def _divergence(a: Place, b: Place) -> tuple[Place, Place] | None:
    """The two views at which the chains part; None if one place is a view of the other."""
    while a.depth > b.depth and a.parent:
        a = a.parent
    while b.depth > a.depth and b.parent:
        b = b.parent
    while a.parent is not b.parent and a.parent and b.parent:
        a, b = a.parent, b.parent
    return None if a is b else (a, b)


def disjoint(a: Place, b: Place, varies: Callable[[Symbol], bool] | None = None) -> bool:
    """Whether two places of one root provably share no element. A symbol that `varies` may differ between them."""
    if 0 in (a.shape or ()) or 0 in (b.shape or ()):
        return True
    parted = _divergence(a, b)
    if parted is None:
        return False
    first, second = parted[0].step, parted[1].step
    if not (isinstance(first, Box) and isinstance(second, Box)):
        return False
    if (parent := parted[0].parent) and (parent.broadcasts or (varies and any(map(varies, parent.symbols)))):
        return False
    for one, other in zip(spans(first), spans(second), strict=True):
        if one is None or other is None:
            continue
        if _least_difference(one[0], other[1], varies) > 0 or _least_difference(other[0], one[1], varies) > 0:
            return True
        shift = one[0] - other[0]
        steady = not (varies and any(map(varies, symbols([one[0]]))))
        if isinstance(shift, int) and steady and one[2] == other[2] and shift % one[2]:
            return True
    return False


def spans(box: Box) -> Iterator[tuple[Index, Index, int] | None]:
    """The least index, the greatest index and the distance between two, along each source axis."""
    for offset, extent, stride in zip(box.offsets, box.extents, box.strides, strict=True):
        ends = offset, offset + (extent - 1) * stride
        yield (ends[stride < 0], ends[stride > 0], abs(stride)) if isinstance(stride, int) and stride else None


def _least_difference(a: Index, b: Index, varies: Callable[[Symbol], bool] | None) -> float:
    if varies is None:
        return at_least(a - b)
    others: dict[Symbol, Index] = {}

    def in_other_run(symbol: Symbol) -> Index:
        if symbol not in others:
            least, most = (n if n is None else substitute(n, in_other_run) for n in (symbol.least, symbol.most))
            twin = Symbol(symbol.value, symbol.axis, symbol.low, symbol.high, least=least, most=most)
            others[symbol] = variable(twin if varies(symbol) else symbol)
        return others[symbol]

    return at_least(a - substitute(b, in_other_run))


def contains(outer: Place, inner: Place) -> bool:
    """Whether every element of `inner` is provably one of `outer`."""
    if outer.root is not inner.root:
        return False
    if outer.broadcasts:  # Such as a window of size 0 along a unit axis, which names an element that it lacks.
        return inner is outer
    while outer.parent and (outer.only_reshapes or outer.step.takes_all(outer.parent.shape)):  # type: ignore[union-attr]
        outer = outer.parent
    seen, pending = {inner}, [inner]
    while pending:
        place = pending.pop()
        if place is outer or (place.parent is outer.parent and _box_contains(outer.step, place.step)):
            return True
        for wider in (*place.enclosing, place.parent):
            if wider and wider not in seen:
                seen.add(wider)
                pending.append(wider)
    return False


def _box_contains(outer: Step | None, inner: Step | None) -> bool:
    if not (isinstance(outer, Box) and isinstance(inner, Box)):
        return False
    return all(
        wide is not None
        and narrow is not None
        and (
            wide == narrow
            or (wide[2] == 1 and min(bounds(narrow[0] - wide[0])[0], bounds(wide[1] - narrow[1])[0]) >= 0)
        )
        for wide, narrow in zip(spans(outer), spans(inner), strict=True)
    )


def shift(source: Place, target: Place) -> tuple[int, bool] | None:
    """For two windows that differ by a constant: the axis along which to move slabs, and whether front first."""
    first, second = source.step, target.step
    if source.parent is not target.parent or not (isinstance(first, Box) and isinstance(second, Box)):
        return None
    if (first.axes, first.strides, first.shape) != (second.axes, second.strides, second.shape):
        return None
    for start, end, stride, axis in zip(first.offsets, second.offsets, first.strides, first.axes, strict=True):
        distance = start - end
        if axis is not None and isinstance(distance, int) and distance and isinstance(stride, int):
            return axis, (distance > 0) == (stride > 0)
    return None


def reshape_groups(source: Shape, step: Reshape) -> Groups:
    """The finest split of a reshape into runs of axes with equally many elements."""
    if step.groups is not None:
        return step.groups
    groups: list[tuple[tuple[int, ...], tuple[int, ...]]] = []
    i = j = 0
    if source and step.shape and 0 not in source:
        ends = {product(step.shape[: end + 1]): end + 1 for end in range(len(step.shape))}
        for end in range(1, len(source)):
            match = ends.get(product(source[:end]), j)
            if source[end] != 1 and j < match < len(step.shape):
                groups.append((tuple(range(i, end)), tuple(range(j, match))))
                i, j = end, match
    return (*groups, (tuple(range(i, len(source))), tuple(range(j, len(step.shape)))))

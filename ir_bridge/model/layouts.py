"""The memref layout of a place, and whether a memref can express it at all."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod

from ir_bridge.ir.ops import Value
from ir_bridge.ir.types import AffineLayout, AnyLayout, Folded, Impossible, Layout, MemRefType, StaticShape
from ir_bridge.model.indices import Index, Shape, Symbol, is_static, static, static_shape, variable
from ir_bridge.model.places import Box, Place, Reshape, Step, reshape_groups


def layout_of(place: Place) -> AnyLayout:
    """The root's layout must be set."""
    pending = []
    while place.layout is None:
        assert place.parent is not None
        pending.append(place)
        place = place.parent
    for view in reversed(pending):
        assert view.step is not None and place.layout is not None
        view.layout, place = _view_layout(place.layout, place.shape or (), view.step), view
    assert place.layout is not None
    return place.layout


def is_dense(layout: AnyLayout, shape: Shape | None) -> bool:
    """Whether the elements lie as in a memref with the identity layout."""
    if not isinstance(layout, Layout) or layout.identity:
        return isinstance(layout, Layout)
    wanted = Layout.row_major(static_shape(shape or ())).strides
    pairs = zip(shape or (), layout.strides, wanted, strict=True)
    return layout.offset == 0 and all(size == 1 or (have == want and have is not None) for size, have, want in pairs)


def may_overlap_itself(kind: MemRefType) -> bool:
    """A stride that is known only at run time is taken to keep the elements apart."""
    if not isinstance(kind.layout, Layout) or kind.layout.identity:
        return False
    reach, pairs = 0, zip(kind.layout.strides, kind.shape or (), strict=True)
    for stride, size in sorted((abs(stride), size or 2) for stride, size in pairs if stride is not None and size != 1):
        if stride <= reach:
            return True
        reach += stride * (size - 1)
    return False


def fits(layout: AnyLayout, shape: Shape | None, wanted: Layout | AffineLayout) -> bool:
    """Whether a place can be given a type with the wanted layout, without a copy."""
    if not (isinstance(layout, Layout) and isinstance(wanted, Layout)):
        return layout == wanted
    if wanted.identity:
        return is_dense(layout, shape)
    if wanted.offset is None and not wanted.strides:
        return True  # Also where the wanted type is unranked.
    sizes = (None, *(shape or ()))
    pairs = zip(sizes, (layout.offset, *layout.strides), (wanted.offset, *wanted.strides), strict=True)
    return all(want is None or have == want or size == 1 for size, have, want in pairs)


def own_layout(value: Value, wanted: MemRefType) -> Layout | AffineLayout | None:
    """The layout to allocate for a tensor of static shape, if a dense buffer does not suit the wanted type."""
    layout, shape = wanted.layout, static_shape(value.shape or ())
    if None in shape or fits(Layout.row_major(shape), value.shape, layout) or may_overlap_itself(wanted):
        return None
    if isinstance(layout, AffineLayout):
        return layout
    if min(number or 0 for number in (layout.offset, *layout.strides)) < 0:
        return None
    strides = list(layout.strides)
    for axis in reversed(range(len(shape))):  # A stride that the type leaves open steps over all the others.
        if strides[axis] is None:
            strides[axis] = elements_spanned(Layout(0, tuple(strides)), shape)
    return Layout(layout.offset or 0, tuple(strides))


def elements_spanned(layout: Layout, shape: StaticShape) -> int:
    steps = zip(layout.strides, shape, strict=True)
    return (layout.offset or 0) + 1 + sum((stride or 0) * ((size or 1) - 1) for stride, size in steps)


def join(layouts: Sequence[Layout], shape: StaticShape) -> Layout:
    """The most precise layout to which all of these can be cast."""
    if all(layout.identity for layout in layouts):
        return Layout.row_major(shape)
    columns = zip(*((layout.offset, *layout.strides) for layout in layouts), strict=True)
    offset, *strides = (column[0] if len(set(column)) == 1 else None for column in columns)
    return Layout(offset, tuple(strides))


def source_axes(box: Box) -> list[int | None]:
    """For each axis of the result, the source's axis that it stands for. Unit axes keep their order if they can."""
    found: list[int | None] = [box.axes.index(axis) if axis in box.axes else None for axis in range(len(box.shape))]
    spare = [position for position, axis in enumerate(box.axes) if axis is None]
    for axis in reversed(range(len(found))):
        if box.shape[axis] == 1 and spare:
            following = next((position for position in found[axis + 1 :] if position is not None), len(box.axes))
            found[axis] = chosen = max((position for position in spare if position < following), default=spare[0])
            spare.remove(chosen)
    return found


def view_strides(offset: Index, strides: Shape, shape: Shape, step: Step) -> tuple[Index, Shape] | None:
    """The offset and strides of a view, or None if the reshape cannot be one."""
    if isinstance(step, Box):
        for start, stride in zip(step.offsets, strides, strict=True):
            offset += start * stride
        return offset, tuple(
            (1 if size == 1 else 0) if position is None else strides[position] * step.strides[position]
            for size, position in zip(step.shape, source_axes(step), strict=True)
        )
    result: list[Index] = [1] * len(step.shape)
    for sources, targets in reshape_groups(shape, step):
        moving = [axis for axis in sources if shape[axis] != 1]
        if any(strides[outer] != strides[inner] * shape[inner] for outer, inner in pairwise(moving)):
            return None
        stride = strides[moving[-1]] if moving else 1
        for axis in reversed(targets):
            result[axis], stride = stride, stride * step.shape[axis]
    return offset, tuple(result)


def _view_layout(layout: AnyLayout, shape: Shape, step: Step) -> AnyLayout:
    if isinstance(layout, Folded):
        return _fold(layout, shape, step)
    if not isinstance(layout, Layout):
        return Impossible()
    if (isinstance(step, Reshape) or step.only_reshapes(shape)) and is_dense(layout, shape):
        return Layout.row_major(static_shape(step.shape))
    offset, *strides = (variable(Symbol(None)) if n is None else n for n in (layout.offset, *layout.strides))
    if viewed := view_strides(offset, tuple(strides), shape, step):
        return Layout(static([viewed[0]])[0], static(viewed[1]))
    axes = [((n, s),) for n, s in zip(shape, strides, strict=True) if isinstance(n, int) and isinstance(s, int)]
    return _fold(Folded(layout.offset, tuple(axes)), shape, step) if len(axes) == len(shape) else Impossible()


def _fold(layout: Folded, shape: Shape, step: Step) -> AnyLayout:
    if not is_static(step.shape) or 0 in step.shape:
        return Impossible()
    sizes = [size for size in step.shape if isinstance(size, int)]
    if isinstance(step, Box):
        if not step.takes_all(shape):
            return Impossible()
        axes = [layout.axes[step.axes.index(a)] if a in step.axes else ((size, 0),) for a, size in enumerate(sizes)]
    else:
        factors = _merged([factor for axis in layout.axes for factor in axis if factor[0] != 1])
        axes = []
        for size in reversed(sizes):
            taken: list[tuple[int, int]] = []
            while (missing := size // prod(n for n, _ in taken)) > 1 and factors:
                count, stride = factors.pop()
                if count > missing and count % missing == 0:
                    factors.append((count // missing, stride * missing))
                    count = missing
                taken.insert(0, (count, stride))
            if prod(n for n, _ in taken) != size:
                return Impossible()
            axes.insert(0, tuple(taken) or ((1, 1),))
    if all(len(axis) == 1 for axis in axes):
        return Layout(layout.offset, tuple(axis[0][1] for axis in axes))
    return Folded(layout.offset, tuple(axes))


def _merged(factors: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for count, stride in factors:
        if merged and merged[-1][1] == count * stride:
            count *= merged.pop()[0]
        merged.append((count, stride))
    return merged


def loop_splits(
    loops: Sequence[Sequence[int | None]], layouts: Sequence[AnyLayout]
) -> dict[int, tuple[int, ...]] | None:
    """How to split each loop so that it can walk the folded operands; None if two operands disagree."""
    splits: dict[int, tuple[int, ...]] = {}
    for axes, layout in zip(loops, layouts, strict=True):
        for loop, factors in zip(axes, layout.axes, strict=True) if isinstance(layout, Folded) else ():
            sizes = tuple(size for size, _ in factors)
            if len(sizes) > 1 and (loop is None or splits.setdefault(loop, sizes) != sizes):
                return None
    return splits

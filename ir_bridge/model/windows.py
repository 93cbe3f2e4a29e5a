"""Arithmetic on views and windows, for rewrites. Each function gives None where it has no sure answer.

A shape is given as the window that takes all of it.
"""

from collections.abc import Callable, Iterator, Sequence

from ir_bridge.ir.attributes import Affine, AffineMap
from ir_bridge.model.indices import Index, Shape, is_static, product
from ir_bridge.model.places import Box, Reshape, Step, reshape_groups

AtMost = Callable[[Index, Index], bool]  # Whether the first is surely no greater.
Span = tuple[Index, Index]  # The first index, and the one past the last.


def whole(shape: Sequence[Index]) -> Box:
    return Box.window([0] * len(shape), shape)


def cover(view: Box) -> Box | None:
    """The elements that a view takes, with the axes of its source."""
    return None if 0 in view.strides else Box.of(view.offsets, view.strides, range(len(view.axes)), view.extents)


def arrangement(view: Box) -> Box:
    """What is left to do once its `cover` is taken."""
    return Box.remap(view.axes, view.shape)


def compose(first: Step, second: Step) -> Step | None:
    if isinstance(first, Box) and isinstance(second, Box):
        return first.then(second) if len(second.axes) == len(first.shape) else None
    are_reshapes = isinstance(first, Reshape) and isinstance(second, Reshape)
    return Reshape(second.shape) if are_reshapes and is_static(first.shape + second.shape) else None


def inverse(view: Box) -> Box | None:
    if not view.takes_all(view.extents) or view.broadcasts:
        return None
    return Box.remap([view.axes.index(a) if a in view.axes else None for a in range(len(view.shape))], view.extents)


def _spans(window: Box) -> list[Span] | None:
    is_dense = all(stride == 1 for stride in window.strides)
    return [(o, o + n) for o, n in zip(window.offsets, window.extents, strict=True)] if is_dense else None


def _pairs(a: Box, b: Box) -> list[tuple[Span, Span]] | None:
    first, second = _spans(a), _spans(b)
    if first is None or second is None or len(first) != len(second):
        return None
    return list(zip(first, second, strict=True))


def _window(spans: Sequence[Span]) -> Box:
    return Box.window([start for start, _ in spans], [end - start for start, end in spans])


def are_apart(a: Box, b: Box, at_most: AtMost) -> bool:
    return any(at_most(one[1], other[0]) or at_most(other[1], one[0]) for one, other in _pairs(a, b) or ())


def intersect(a: Box, b: Box, at_most: AtMost) -> Box | None:
    if (pairs := _pairs(a, b)) is None or are_apart(a, b, at_most):
        return None
    spans = []
    for (start, end), (other_start, other_end) in pairs:
        first = start if at_most(other_start, start) else other_start if at_most(start, other_start) else None
        last = end if at_most(end, other_end) else other_end if at_most(other_end, end) else None
        if first is None or last is None:
            return None
        spans.append((first, last))
    return _window(spans)


def within(view: Box, window: Box, at_most: AtMost) -> Box | None:
    """The same elements as a view of what the window takes, if it takes them all."""
    if view == window and 0 not in view.strides:
        return whole(view.shape)
    pairs = _pairs(view, window)
    if pairs is None or not all(at_most(wide[0], own[0]) and at_most(own[1], wide[1]) for own, wide in pairs):
        return None
    sources = [window.axes.index(axis) if axis in window.axes else None for axis in range(len(window.shape))]
    offsets = [0 if source is None else view.offsets[source] - window.offsets[source] for source in sources]
    return Box.of(offsets, [1] * len(sources), [None if s is None else view.axes[s] for s in sources], view.shape)


def cut(outer: Box, window: Box, at_most: AtMost) -> tuple[Box, Box] | None:
    """A strip of `outer` that the window misses, and the rest. None unless the window takes some of it, but not all."""
    if (common := intersect(outer, window, at_most)) is None:
        return None
    spans = _spans(outer) or []
    for axis, ((start, end), (first, last)) in enumerate(_pairs(outer, common) or ()):
        if (start, end) != (first, last):
            parts = ((start, first), (first, end)) if start != first else ((last, end), (start, last))
            strip, rest = (_window([*spans[:axis], part, *spans[axis + 1 :]]) for part in parts)
            return strip, rest
    return None


def band(shape: Box, axis: int, start: Index, count: Index) -> Box | None:
    spans = _spans(shape) or []
    return _window([*spans[:axis], (start, start + count), *spans[axis + 1 :]]) if 0 <= axis < len(spans) else None


def before_reshape(source: Shape, step: Reshape, window: Box) -> tuple[Box, Reshape] | None:
    """A window of the source that has the elements of this window of its reshape, and the reshape of that."""
    if _spans(window) is None or len(window.axes) != len(step.shape):
        return None
    offsets: list[Index] = [0] * len(source)
    sizes, groups = list(source), reshape_groups(source, step)
    for sources, targets in groups:
        if all(window.extents[axis] == step.shape[axis] for axis in targets):
            continue
        lead, *others = [axis for axis in targets if step.shape[axis] != 1] or targets
        moving = [axis for axis in sources if source[axis] != 1]
        if not moving or any(window.extents[axis] != step.shape[axis] for axis in others):
            return None
        scale, inner = product(step.shape[axis] for axis in others), product(source[axis] for axis in moving[1:])
        start, count = (_divided(index * scale, inner) for index in (window.offsets[lead], window.extents[lead]))
        if start is None or count is None:
            return None
        offsets[moving[0]], sizes[moving[0]] = start, count
    return Box.window(offsets, sizes), Reshape(window.extents, groups)


def _divided(index: Index, divisor: Index) -> Index | None:
    if not isinstance(divisor, int) or divisor <= 0:
        return None
    if isinstance(index, int):
        return None if index % divisor else index // divisor
    terms = tuple((monomial, factor // divisor) for monomial, factor in index.terms)
    return None if any(factor % divisor for _, factor in index.terms) else type(index)(terms)


def _linear(expression: Affine, factor: int = 1) -> Iterator[tuple[int | None, int]]:
    """Loops with their factors; None for the constant. A factor of -1 also stands for what is not linear."""
    if expression.kind == "+":
        yield from (addend for operand in expression.operands for addend in _linear(operand, factor))
    elif expression.kind == "*" and expression.operands[1].kind == "constant":
        yield from _linear(expression.operands[0], factor * expression.operands[1].number)
    elif expression.operands:
        yield from ((loop, -1) for operand in expression.operands for loop, _ in _linear(operand))
    else:
        yield (expression.number, factor) if expression.kind == "variable" else (None, factor * expression.number)


def operand_window(
    maps: tuple[AffineMap, AffineMap], shapes: tuple[Shape, Shape], loops: Sequence[Index | None], window: Box
) -> Box | None:
    """What a structured op needs of an operand for this window of its result. The result's map and shape come first."""
    if len(window.axes) != len(shapes[0]) or window != cover(window):
        return None
    columns = zip(maps[0].results, shapes[0], window.offsets, window.extents, window.strides, strict=True)
    cuts = {e.number: part for e, size, *part in columns if e.kind == "variable" and part != [0, size, 1]}
    parts: list[Sequence[Index]] = []
    for expression, size in zip(maps[1].results, shapes[1], strict=True):
        addends = list(_linear(expression))
        if not any(loop in cuts for loop, _ in addends):
            parts.append((0, size, 1))
        elif expression.kind == "variable":
            parts.append(cuts[expression.number])
        else:
            start: Index = 0
            count: Index = 1
            for loop, factor in addends:
                offset, extent, stride = (0, 2, 1) if loop is None else cuts.get(loop) or (0, loops[loop], 1)
                if factor < 0 or stride != 1 or offset is None or not isinstance(extent, int) or extent < 1:
                    return None
                start, count = start + offset * factor, count + (extent - 1) * factor
            parts.append((start, count, 1))
    return Box.of([p[0] for p in parts], [p[2] for p in parts], range(len(parts)), tuple(p[1] for p in parts))

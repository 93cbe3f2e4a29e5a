"""Answer the rewrite rules' questions about views, shapes and run-time numbers, which they know only by number."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from ir_bridge.describe.kernels import window_of
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model import windows
from ir_bridge.model.behaviour import Loop
from ir_bridge.model.indices import Index, Shape, Symbol, at_least, split, substitute, symbols, variable
from ir_bridge.model.places import Box, Reshape, Step

Thing = Step | Index
Rows = dict[str, list[tuple[Any, ...]]]
# For each function, its arguments: a Box, any Step, a Reshape, a run-time Number, a Loop, a Tensor or a Constant.
SIGNATURES = {
    "Compose": "SS", "Inverse": "B", "Cover": "B", "Arrangement": "B", "Intersect": "BB", "Apart": "BB", "Within": "BB",
    "Peel": "BB", "Trim": "BB", "Image": "TCB", "Unshape": "BRB", "Reshape": "BRB", "Band": "BCNN", "Previous": "LB",
    "Sweep": "LB", "Length": "BC", "Number": "C", "Plus": "NN", "SoFar": "LN", "Total": "LN",
    "Minus": "NN", "Offset": "BC", "Extent": "BC", "Axis": "BC", "Visit": "LBB", "LastVisit": "L", "WindowAt": "LBN",
}  # fmt: skip
_GIVE_CONSTANTS = ("Offset", "Extent", "Axis")
_CLASSES: dict[str, Any] = {"B": Box, "S": Step, "R": Reshape, "N": Index}


class Geometry:
    def __init__(self, source: Any) -> None:
        self.source = source  # The `TermFacts`, from which further facts are stated if some rule needs them.
        self.rows: Rows = defaultdict(list)  # Facts that the e-graph has not got yet.
        self.things: list[Thing] = []
        self.computed: dict[int, Op] = {}  # By their results' numbers.
        self.loops: dict[int, Op] = {}
        self._numbers: dict[Thing, int] = {}
        self._shapes: dict[Shape, int] = {}
        self._sane: set[Index] = set()  # Not negative, or a window of the program would be out of bounds.
        at_most = self._at_most
        cut, trips = cache(partial(windows.cut, at_most=at_most)), cache(_trips)
        self._functions: dict[str, Callable[..., Thing | None]] = {
            "Compose": windows.compose,
            "Inverse": windows.inverse,
            "Cover": windows.cover,
            "Arrangement": windows.arrangement,
            "Intersect": partial(windows.intersect, at_most=at_most),
            "Apart": lambda a, b: a if windows.are_apart(a, b, at_most) else None,
            "Within": partial(windows.within, at_most=at_most),
            "Peel": lambda a, b: _entry(cut(a, b), 0),
            "Trim": lambda a, b: _entry(cut(a, b), 1),
            "Image": lambda op, slot, w: (
                window_of(op, slot, w) if getattr(_entry(op.operands, slot), "buffered", 0) else None
            ),
            "Unshape": lambda source, step, w: _entry(_before_reshape(source, step, w), 0),
            "Reshape": lambda source, step, w: _entry(_before_reshape(source, step, w), 1),
            "Band": windows.band,
            "Previous": _previous,
            "Sweep": _sweep,
            "Visit": partial(_visit, at_most=at_most),
            "LastVisit": _last_visit,
            "WindowAt": _window_at,
            "Length": lambda view, axis: _entry(view.extents, axis),
            "Number": lambda number: number,
            "Plus": lambda a, b: a + b,
            "Minus": lambda a, b: a - b,
            "SoFar": lambda loop, n: _sum(loop, n, _iteration(loop)),
            "Total": lambda loop, n: _sum(loop, n, trips(loop)),
            "Offset": lambda view, axis: _entry(view.offsets, axis),
            "Extent": lambda view, axis: _entry(view.extents, axis),
            "Axis": lambda view, axis: _entry(view.axes, axis),
        }

    def number(self, thing: Thing) -> int:
        if thing not in self._numbers:
            self._numbers[thing] = number = len(self.things)
            self.things.append(thing)
            if isinstance(thing, Step):
                shape = self.shape(thing.shape)
                self.rows["view-shape"].append((number, shape))
            if isinstance(thing, Reshape) or (isinstance(thing, Box) and (thing.permutes or thing.broadcasts)):
                self.rows["is-reshape" if isinstance(thing, Reshape) else "is-rearrangement"].append((number,))
            elif isinstance(thing, Box):
                self.rows["is-window"].append((number,))
                self.rows["moves-along"] += [(number, axis) for axis, offset in enumerate(thing.offsets) if offset != 0]
        return self._numbers[thing]

    def shape(self, sizes: Shape) -> int:
        if sizes not in self._shapes:
            self._shapes[sizes] = self.number(windows.whole(sizes))
        return self._shapes[sizes]

    def note(self, window: Step, source: Value) -> int:
        """The number of a view that the program takes."""
        if isinstance(window, Box):
            columns = zip(window.offsets, window.extents, window.strides, source.sizes, strict=True)
            for offset, extent, stride, size in columns:
                self._sane.update((offset, extent, size - offset, size - offset - extent) if stride == 1 else ())
        return self.number(window)

    def answer(self, name: str, numbers: tuple[int, ...]) -> None:
        signature = SIGNATURES[name]
        arguments = [self._argument(kind, number) for kind, number in zip(signature, numbers, strict=False)]
        result = None if any(argument is None for argument in arguments) else self._functions[name](*arguments)
        if name not in _GIVE_CONSTANTS and result is not None:
            result = self.number(result)
        if isinstance(result, int):
            self.rows[name].append((*numbers[: len(signature)], result))

    def _argument(self, kind: str, number: int) -> object:
        if kind in _CLASSES:
            thing = _entry(self.things, number)
            return thing if isinstance(thing, _CLASSES[kind]) else None
        return number if kind == "C" else (self.loops if kind == "L" else self.computed).get(number)

    def _at_most(self, a: Index, b: Index) -> bool:
        return gap >= 0 if isinstance(gap := b - a, int) else gap in self._sane or at_least(gap) >= 0


def _entry(entries: Any, position: int) -> Any:
    return entries[position] if entries and 0 <= position < len(entries) else None


def _before_reshape(source: Box, step: Reshape, view: Box) -> tuple[Box, Reshape] | None:
    fits = step.groups is None or sum(len(axes) for axes, _ in step.groups) == len(source.shape)
    return windows.before_reshape(source.shape, step, view) if fits else None


def _counter(loop: Op) -> tuple[Index, int, Index, Index] | None:
    """Its variable, step and limits."""
    behaviour = loop.behaviour
    assert isinstance(behaviour, Loop)
    if not (behaviour.induction and behaviour.limits) or behaviour.induction[1] <= 0 or behaviour.trips in (0, 1):
        return None
    return *behaviour.induction, *behaviour.limits


def _is_steady(loop: Op, *indices: Index) -> bool:
    return not any(symbol.value and loop.body.encloses(symbol.value.block) for symbol in symbols(indices))


def _iteration(loop: Op) -> Index | None:
    return counter[0] - counter[2] if (counter := _counter(loop)) and counter[1] == 1 else None


def _trips(loop: Op) -> Index | None:
    if (counter := _counter(loop)) is None or counter[1] != 1:
        return None
    span = counter[3] - counter[2]
    return span if at_least(span) >= 0 else variable(Symbol(None, low=0, least=span))


def _sum(loop: Op, number: Index, count: Index | None) -> Index | None:
    return number * count if count is not None and _is_steady(loop, number) else None


def _previous(loop: Op, window: Box) -> Box | None:
    if (counter := _counter(loop)) is None:
        return None
    now, step = counter[:2]
    offsets = [substitute(n, lambda s: now - step if variable(s) == now else variable(s)) for n in window.offsets]
    fixed = (split(offset, lambda symbol: variable(symbol) == now)[1] for offset in window.offsets)
    is_known = _is_steady(loop, *fixed, *window.strides, *window.shape) and tuple(offsets) != window.offsets
    return Box.of(offsets, window.strides, window.axes, window.shape) if is_known else None


def _window_at(loop: Op, window: Box, count: Index) -> Box | None:
    if (counter := _counter(loop)) is None or _previous(loop, window) is None:
        return None
    offsets = [substitute(n, lambda s: count if variable(s) == counter[0] else variable(s)) for n in window.offsets]
    return Box.of(offsets, window.strides, window.axes, window.shape)


def _last_visit(loop: Op) -> Index | None:
    if (counter := _counter(loop)) is None or not isinstance(loop.behaviour, Loop):
        return None
    (_, step, lower, upper), trips = counter, loop.behaviour.trips
    return lower + step * (trips - 1) if trips else upper - 1 if step == 1 else None


def _visit(loop: Op, window: Box, view: Box, at_most: windows.AtMost) -> Index | None:
    """For a window that moves along one axis, by its own length or more."""
    counter, before = _counter(loop), _previous(loop, window)
    if not (counter and before and (first := _window_at(loop, window, counter[2]))) or len(view.axes) != len(
        window.axes
    ):
        return None
    _, step, lower, upper = counter
    axis, *others = (axis for axis, offset in enumerate(window.offsets) if offset != before.offsets[axis])
    pace, extent = window.offsets[axis] - before.offsets[axis], window.extents[axis]
    if others or not isinstance(pace, int) or not at_most(extent, abs(pace)):
        return None
    distance = view.offsets[axis] - first.offsets[axis]
    distance = distance if pace > 0 else extent - 1 - distance
    trip = distance if abs(pace) == 1 else distance // abs(pace) if isinstance(distance, int) else None
    return count if trip is not None and at_most(0, trip) and at_most(count := lower + step * trip, upper - 1) else None


def _sweep(loop: Op, window: Box) -> Box | None:
    """For a window that moves along one axis by its own length."""
    if (counter := _counter(loop)) is None or (before := _previous(loop, window)) is None:
        return None
    now, step, lower, upper = counter
    moving = [axis for axis, offset in enumerate(window.offsets) if offset != before.offsets[axis]]
    assert isinstance(loop.behaviour, Loop)
    axis, trips = moving[0], loop.behaviour.trips if step > 1 else upper - lower
    pace, extent = window.offsets[axis] - before.offsets[axis], window.extents[axis]
    if moving[1:] or trips is None or extent not in (pace, 0 - pace):
        return None
    lowest = lower if pace == extent else lower + step * (trips - 1)
    start = substitute(window.offsets[axis], lambda symbol: lowest if variable(symbol) == now else variable(symbol))
    return windows.band(window, axis, start, extent * trips)

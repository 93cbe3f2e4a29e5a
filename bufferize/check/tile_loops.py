"""What the ops that were added around the pieces do: loops, index arithmetic, slices, insertions and reshapes."""

from collections.abc import Callable, Container, Iterator
from functools import cache
from operator import add, floordiv, mod, mul, sub
from typing import Any, NamedTuple

import numpy as np

from bufferize.check.claims import NEW, Axis, Claim, Number, Unproved, shape_of
from ir_bridge.ir.attributes import integers, mixed
from ir_bridge.ir.ops import Op, Value, walk

MATERIALIZE = "bufferization.materialize_in_destination"
_INDEX_OPS: dict[str, Callable[[Number, Number], Number]] = {
    "arith.addi": add,
    "arith.subi": sub,
    "arith.muli": mul,
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.divui": floordiv,
    "arith.remui": mod,
}
_SKIPPED = 3  # A loop's operands before its inits.


class Box(NamedTuple):
    lows: list[Number]
    highs: list[Number]


class Loop(NamedTuple):
    op: Op
    depth: int
    runs: int

    @property
    def counter(self) -> Number:
        return np.arange(self.runs).reshape(self.runs, *[1] * self.depth)

    def at(self, which: Any) -> Callable[[Number], Number]:
        """Takes these iterations of a number that may depend on this loop."""

        def taken(number: Number) -> Number:
            is_own = np.ndim(number) > self.depth
            return number[which if len(number) > 1 else 0] if is_own else number

        return taken


class TileLoops:
    def __init__(self, function: Op, mirrored: Container[Op]) -> None:
        self.loops: dict[Op, Loop] = {}
        self.arguments: dict[Value, tuple[Loop, int]] = {}  # The counter has the position -1.
        self.depths: dict[Op, int] = {}
        self.number, self.written = cache(self._number), cache(self._written)
        for op in walk(function.blocks):
            outer = op.block and op.block.owner
            self.depths[op] = depth = self.depths.get(outer, 0) + (outer in self.loops) if outer else 0
            if op.name == "scf.for" and op not in mirrored:
                start, count, step = map(self.number, op.operands[:_SKIPPED])
                if np.ndim(count) or np.any(start != 0) or np.any(step != 1) or count < 1:
                    raise Unproved("comes from a loop that does not count its tiles")
                self.loops[op] = loop = Loop(op, depth, count)
                self.arguments |= {value: (loop, n - 1) for n, value in enumerate(op.body.arguments)}

    def _number(self, value: Value) -> Number:
        op = value.owner
        if value in self.arguments:
            return self.arguments[value][0].counter
        if op and op.name == "arith.constant":
            return int(op.attributes["value"])
        if op and op.name in _INDEX_OPS:
            left, right = map(self.number, op.operands)
            if not op.name.endswith("ui") or np.all((left >= 0) & (right > 0)):
                return _INDEX_OPS[op.name](left, right)
        raise Unproved("lies at an unknown offset")

    def window(self, op: Op, skipped: int) -> tuple[Box, list[int]]:
        """Of a slice or an insertion, with its strides."""
        given, sizes = iter(op.operands[skipped:]), integers(op, "static_sizes")
        lows = [n if isinstance(n, int) else self.number(n) for n in mixed(op, "static_offsets", given)]
        strides = integers(op, "static_strides")
        highs = [low + (size - 1) * stride + 1 for low, size, stride in zip(lows, sizes, strides, strict=True)]
        limits = zip(lows, highs, shape_of(op.operands[skipped - 1]), strict=True)
        if min(sizes + strides, default=1) < 1 or any(np.any((low < 0) | (high > size)) for low, high, size in limits):
            raise Unproved("goes out of bounds")
        return Box(lows, highs), strides

    def viewed(self, claim: Claim, side: int) -> Claim:
        """Before the slice or the reshape that gives that side."""
        value, axes = claim.sides[side]
        assert value.owner is not None
        op, source = value.owner, value.owner.operands[0]
        if op.name != "tensor.extract_slice":
            groups = [[int(axis) for axis in group] for group in op.attributes["reassociation"]]
            return (claim.before_expanding if "expand" in op.name else claim.before_collapsing)(side, source, groups)
        (box, strides), kept, found = self.window(op, 1), list(zip(shape_of(value), axes, strict=True)), []
        for low, size, stride in zip(box.lows, integers(op, "static_sizes"), strides, strict=True):
            start, own = kept.pop(0)[1] if kept and kept[0][0] == size else Axis(0)
            found.append(Axis(low + stride * start, tuple((n, step * stride) for n, step in own)))
        return claim.about(side, source, found)

    def earlier(self, claim: Claim) -> Iterator[Claim]:
        """The claims on its operands that prove one on the result of an added op, or on what a loop carries."""
        value = claim.sides[NEW].value
        if value in self.arguments:
            yield from self._carried(claim, *self.arguments[value])
        elif (op := value.owner) in self.loops and op:
            yield from self._final(claim, self.loops[op], op.results.index(value))
        elif op and op.name in ("tensor.extract_slice", "tensor.expand_shape", "tensor.collapse_shape"):
            yield self.viewed(claim, NEW)
        elif op and op.name == MATERIALIZE:
            yield claim.about(NEW, op.operands[0])
        elif op and op.name == "tensor.insert_slice":
            inside, outside = claim.split(NEW, *(box := self._inserted(op)))
            yield inside.moved(NEW, op.operands[0], [-low for low in box.lows])
            yield from (part.about(NEW, op.operands[1]) for part in outside)
        elif op and op.name == "tensor.concat":
            axis, start = int(op.attributes["dim"]), 0
            for part in op.operands:
                offsets = [-start * (n == axis) for n in range(len(shape_of(part)))]
                yield claim.within(NEW, axis, start, start := start + shape_of(part)[axis]).moved(NEW, part, offsets)
        else:
            raise Unproved("is not computed in full")

    def _inserted(self, op: Op) -> Box:
        box, strides = self.window(op, 2)
        if {*strides} - {1} or len(shape_of(op.operands[0])) != len(strides):
            raise Unproved("is inserted with gaps")
        return box

    def _written(self, loop: Loop, position: int) -> Box | None:
        """What one iteration replaces of a carried tensor. None unless it only inserts into it."""
        value, boxes = loop.op.body.terminator.operands[position], list[Box]()
        while op := value.owner:
            if op.name == "tensor.insert_slice":
                boxes, value = [self._inserted(op), *boxes], op.operands[1]
            elif op in self.loops and (inner := self.written(self.loops[op], slot := op.results.index(value))):
                boxes, value = [_swept(inner, self.loops[op], -1), *boxes], op.operands[_SKIPPED + slot]
            else:
                return None
        if not boxes or value is not loop.op.body.arguments[1 + position]:
            return None
        for box in boxes[1:]:
            boxes[0] = _joined(boxes[0], box)
        return boxes[0]

    def _final(self, claim: Claim, loop: Loop, position: int) -> Iterator[Claim]:
        """Whichever iteration writes an element last, it writes the right value."""
        last = claim.about(NEW, loop.op.body.terminator.operands[position])
        if np.ndim(claim.active) > loop.depth:
            raise Unproved("is read in one loop before another has finished it")
        if (box := self.written(loop, position)) is None:
            yield Claim(last.sides, last.lengths, last.active & (loop.counter == loop.runs - 1))
            return
        yield last.split(NEW, *box)[0]
        outside = claim.split(NEW, *_swept(box, loop, -1))[1]
        yield from (part.about(NEW, loop.op.operands[_SKIPPED + position]) for part in outside)

    def _carried(self, claim: Claim, loop: Loop, position: int) -> Iterator[Claim]:
        init, is_later = claim.about(NEW, loop.op.operands[_SKIPPED + position]), loop.counter > 0
        before = np.maximum(np.arange(loop.runs) - 1, 0)
        if box := self.written(loop, position):
            if Claim(claim.sides, claim.lengths, claim.active & is_later).split(NEW, *_swept(box, loop, before))[0]:
                raise Unproved("is read after a tile has overwritten it")
            yield init
            return
        # By induction: what an iteration gets is what the one before it hands on.
        if np.ndim(claim.active) > loop.depth + 1:
            raise Unproved("is carried around an inner loop")
        yield init.each(loop.at(0))
        handed = claim.about(NEW, loop.op.body.terminator.operands[position]).each(
            loop.at(np.roll(np.arange(loop.runs), -1))
        )
        yield Claim(handed.sides, handed.lengths, handed.active & (loop.counter < loop.runs - 1))


def _differing(a: Box, b: Box) -> list[int]:
    columns = zip(a.lows, a.highs, b.lows, b.highs, strict=True)
    return [axis for axis, (low, high, start, end) in enumerate(columns) if np.any((low != start) | (high != end))]


def _joined(a: Box, b: Box) -> Box:
    """Two boxes that touch along one axis, and agree along the others."""
    axes = _differing(a, b)
    if axes[1:] or any(np.any((a.highs[n] < b.lows[n]) | (b.highs[n] < a.lows[n])) for n in axes):
        raise Unproved("has a gap between its tiles")
    return Box([*map(np.minimum, a.lows, b.lows)], [*map(np.maximum, a.highs, b.highs)])


def _swept(box: Box, loop: Loop, last: Any) -> Box:
    """What the iterations up to these cover together."""

    def at(runs: Any) -> Box:
        return Box(*([*map(loop.at(runs), numbers)] for numbers in box))

    earlier, later = at(slice(0, -1)), at(slice(1, None))
    _joined(earlier, later)
    if any(
        np.any((b < a) | (d < c))
        for a, b, c, d in zip(earlier.lows, later.lows, earlier.highs, later.highs, strict=True)
    ):
        raise Unproved("has tiles that go backwards")
    return Box(at(0).lows, at(last).highs)

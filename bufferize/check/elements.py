"""Follow single elements back to where they were made. Two that come from different places refute an equality.

An argument, a constant and the result of an op that computes or calls are each an unknown of their own. Where sizes,
branches or trips are open, a few are tried; finding no difference then proves nothing.
"""

from collections.abc import Hashable, Iterator
from itertools import product as every
from math import prod
from random import Random
from typing import NamedTuple

from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Alias, Branch, Constant, Hold, Insert, Join, Loop, Spelled, View
from ir_bridge.model.function import Function
from ir_bridge.model.indices import Index, Symbol, terms, variable
from ir_bridge.model.places import Box, Step

MOST_ELEMENTS, SAMPLES, TRIALS, MOST_STEPS = 4096, 64, 48, 200_000  # For one claim.
Position = tuple[int, ...]


class Claim(NamedTuple):
    """Outside the hole, the value equals this view of the source, or is filled with it if that is a scalar."""

    value: Value
    source: Value
    steps: tuple[Step, ...] = ()
    hole: Box | None = None


class _Element(NamedTuple):
    origin: Hashable  # A tensor, or what a scalar is known by.
    position: Position
    iteration: Position


class _Inconclusive(Exception):
    """The program is not defined on the numbers that were tried, or the element cannot be followed."""


def scalar_of(value: Value) -> Hashable:
    is_constant = value.owner and value.owner.name == "arith.constant" and not value.buffered
    return (value.type, value.owner.attributes["value"]) if value.owner and is_constant else value


def called(function: Function, value: Value) -> str:
    if value in function.body.arguments:
        return f"argument {function.body.arguments.index(value)}"
    op = function.definer(value)
    return f"the value of '{(op.source or op).name}' at {function.locate(op)}"


def moved_from(value: Value) -> tuple[Value, Step | None] | None:
    """For a tensor that is only a view of another's elements, wherever they lie: that one, and the view."""
    op = value.owner
    if op is None or not op.operands:
        return None
    match op.behaviour:
        case Hold() | Spelled():
            return op.operands[0], None
        case View(step):
            return op.operands[0], step
        case Access(remap=(slot, box)):
            return op.operands[slot], box
    return None


def compare(function: Function, claim: Claim) -> bool | str:
    """True if it holds, False if that is undecided, and otherwise the difference."""
    steps = iter(range(MOST_STEPS))
    for seed in range(TRIALS):
        run = _Run(function, Random(seed), steps)
        try:
            if difference := run.difference(claim):
                return difference
        except _Inconclusive:
            continue
        if run.is_exhaustive:
            return True
    return False


class _Run:
    """One way in which the function may run."""

    def __init__(self, function: Function, random: Random, steps: Iterator[int]) -> None:
        self.function, self.random, self.steps = function, random, steps
        self.is_exhaustive = True  # Nothing was left to chance.
        self.size = random.randint(1, 4)  # Of most dimensions, so that they tend to agree.
        self.iterations: dict[Op, int] = {}
        self.drawn: dict[Hashable, int] = {}

    def difference(self, claim: Claim) -> str:
        block = claim.value.block
        while block and block.owner:
            if isinstance(block.owner.behaviour, Loop):
                self.iterations[block.owner] = self.random.randrange(self.trips(block.owner) or 1)
            block = block.parent
        start, shape = dict(self.iterations), self.shape(claim.value)
        if claim.source.buffered:
            other = self.numbers(claim.steps[-1].shape) if claim.steps else self.shape(claim.source)
            if other != shape:
                return f"its shape is {list(other)}, not {list(shape)}"
        for position in self.positions(shape):
            if claim.hole and self.within(claim.hole, position) is not None:
                continue
            wanted, self.iterations = self.element(claim.value, position), dict(start)
            found: _Element | None = _Element(scalar_of(claim.source), (), self.iteration(claim.source))
            if claim.source.buffered:
                there, shapes = position, [self.shape(claim.source), *(self.numbers(s.shape) for s in claim.steps)]
                for step, before in reversed(list(zip(claim.steps, shapes, strict=False))):
                    there = self.through(step, there, before)
                found, self.iterations = self.element(claim.source, there), dict(start)
            if wanted is not None and found != wanted:
                return f"element {list(position)} would be {self.text(found)}, not {self.text(wanted)}"
        return ""

    def text(self, element: _Element | None) -> str:
        if element is None or not isinstance(origin := element.origin, Value):
            return "undefined" if element is None else f"the constant {element.origin[1]}"  # type: ignore[index]
        return f"element {list(element.position)} of " * origin.buffered + called(self.function, origin)

    def positions(self, shape: Position) -> Iterator[Position]:
        if prod(shape) <= (MOST_ELEMENTS if self.is_exhaustive else SAMPLES):
            return every(*map(range, shape))
        self.is_exhaustive, pick = False, self.random
        return (
            tuple(pick.choice([0, n - 1, pick.randrange(n), pick.randrange(n)]) for n in shape) for _ in range(SAMPLES)
        )

    def draw(self, key: Hashable, *choices: int) -> int:
        self.is_exhaustive = False
        return self.drawn.setdefault(key, self.random.choice(choices))

    def iteration(self, value: Value) -> Position:
        """Of the loops that define it anew."""
        if not value.buffered and scalar_of(value) is not value:
            return ()
        return tuple(n for loop, n in self.iterations.items() if any(b.encloses(value.block) for b in loop.blocks))

    def trips(self, loop: Op) -> int:
        assert isinstance(loop.behaviour, Loop)
        known = loop.behaviour.trips
        self.is_exhaustive = False
        return self.draw(loop, 0, 1, 2, 2, 3) if known is None else known

    def numbers(self, indices: tuple[Index, ...]) -> Position:
        return tuple(sum(n * prod(map(self.symbol, factors)) for factors, n in terms(index)) for index in indices)

    def symbol(self, symbol: Symbol) -> int:
        assert symbol.value is not None and symbol.value.block is not None
        loop = None if symbol.value.owner else symbol.value.block.owner
        induction = loop.behaviour.induction if loop and isinstance(loop.behaviour, Loop) else None
        if loop and induction and induction[0] == variable(symbol):
            return int(max(0, symbol.low)) + induction[1] * self.iterations.get(loop, 0)
        choices = [self.size] * 3 + [1, 2] if symbol.axis is not None else [0, 0, 1, 1, 2, self.size, self.size]
        key = symbol, self.iteration(symbol.value)
        return self.draw(key, *(int(min(max(choice, symbol.low), symbol.high)) for choice in choices))

    def shape(self, value: Value) -> Position:
        if value.shape is None or min(shape := self.numbers(value.shape), default=0) < 0:
            raise _Inconclusive
        return shape

    def through(self, step: Step | None, position: Position, source: Position) -> Position:
        """Where the source has this element of a view."""
        if isinstance(step, Box):
            columns = zip(self.numbers(step.offsets), self.numbers(step.strides), step.axes, strict=True)
            return tuple(offset + (0 if axis is None else stride * position[axis]) for offset, stride, axis in columns)
        if step is None:
            return position
        flat, shape, found = 0, self.numbers(step.shape), []
        if prod(shape) != prod(source):
            raise _Inconclusive
        for index, size in zip(position, shape, strict=True):
            flat = flat * size + index
        for size in reversed(source):
            flat, index = divmod(flat, size)
            found.append(index)
        return tuple(reversed(found))

    def within(self, window: Box | None, position: Position) -> Position | None:
        """Which element of the window this one is, if any."""
        if window is None:
            return position
        shape, found = self.numbers(window.shape), [0] * len(window.shape)
        columns = zip(position, self.numbers(window.offsets), self.numbers(window.strides), window.axes, strict=True)
        for index, offset, stride, axis in columns:
            if stride == 0:
                raise _Inconclusive
            count, rest = divmod(index - offset, stride)
            if rest or not 0 <= count < (1 if axis is None else shape[axis]):
                return None
            if axis is not None:
                found[axis] = count
        return None if 0 in shape else tuple(found)

    def element(self, value: Value, position: Position) -> _Element | None:
        """None where it is undefined."""
        for _ in self.steps:
            shape, op = self.shape(value), value.owner
            if len(shape) != len(position) or not all(0 <= i < n for i, n in zip(position, shape, strict=True)):
                break
            behaviour = op and op.behaviour
            if moved := moved_from(value):
                value, position = moved[0], self.through(moved[1], position, self.shape(moved[0]))
            elif op and isinstance(behaviour, Insert):
                inner = self.within(behaviour.window, position)
                value, position = (op.operands[1], position) if inner is None else (op.operands[0], inner)
            elif isinstance(behaviour, Spelled):
                value, position = self.piece(behaviour, position)
            elif join := self.function.joins.get(value):
                value, position = self.handed(value, join, position)
            elif isinstance(behaviour, Hold | Alias):
                return None if isinstance(behaviour, Hold) else _Element(value, position, self.iteration(value))
            elif scalar := _scalar(op, position):
                return _Element(scalar_of(scalar), (), self.iteration(scalar))
            elif op and op.name == "memref.store" and isinstance(behaviour, Access):
                if self.within(behaviour.writes[0].part, position) is not None:
                    return _Element(scalar_of(op.operands[0]), (), self.iteration(op.operands[0]))
                value = op.operands[1]
            elif isinstance(behaviour, Constant):
                return _Element(self.first_constant(behaviour), position, ())
            else:
                return _Element(value, position, self.iteration(value))
        raise _Inconclusive

    def first_constant(self, constant: Constant) -> Value:
        return next(op.result for op in self.function.ops if getattr(op.behaviour, "value", None) == constant.value)

    def piece(self, joined: Spelled, position: Position) -> tuple[Value, Position]:
        axis, index = joined.axis, position[joined.axis]
        for piece in joined.pieces:
            if index < (size := self.shape(piece)[axis]):
                return piece, (*position[:axis], index, *position[axis + 1 :])
            index -= size
        raise _Inconclusive

    def handed(self, value: Value, join: Join, position: Position) -> tuple[Value, Position]:
        op, sources = join.op, [source for source, _ in join.sources]
        assert isinstance(op.behaviour, Branch | Loop)
        if isinstance(op.behaviour, Branch):
            condition = op.operands[0] if op.name == "scf.if" else value
            key = (condition if op.name == "scf.if" else op), self.iteration(condition)
            return sources[self.draw(key, *range(len(sources)))], position
        if join.follows and op.behaviour.parallel:
            return self.published(join.follows, position)
        if value.owner:
            self.iterations[op] = self.trips(op)
        if not join.carried:
            return join.follows or sources[0], position
        if op.behaviour.parallel or not self.iterations.get(op):
            return sources[0], position
        self.iterations[op] -= 1
        return sources[1], position

    def published(self, shared: Value, position: Position) -> tuple[Value, Position]:
        """From an iteration that inserts this element, if one of those that are tried does."""
        inserts = [
            op for op, slot in self.function.uses[shared] if slot == 1 and op.name == "insert" and not op.results
        ]
        for number in range(8):
            self.iterations[self.function.joins[shared].op], self.is_exhaustive = number, False
            for op in inserts:
                assert isinstance(op.behaviour, Insert)
                if (inner := self.within(op.behaviour.window, position)) is not None:
                    return op.operands[0], inner
        raise _Inconclusive


def _scalar(op: Op | None, position: Position) -> Value | None:
    """The element of a fill, a splat or a list of scalars."""
    match op and op.behaviour:
        case Constant(splat=splat):
            return splat
        case Access() if op and op.name == "stores":
            sizes = [size or 0 for size in op.result.tensor.shape or ()]
            return op.operands[1 + sum(index * prod(sizes[axis + 1 :]) for axis, index in enumerate(position))]
        case Access(fill=fill):
            return fill
    return None

"""The element of a tensor at any position, as a formula over the elements of earlier tensors."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from bufferize.check.elements import moved_from, scalar_of
from bufferize.check.inequalities import Facts, Inequalities
from ir_bridge.ir.attributes import Affine
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import INDEX
from ir_bridge.model.behaviour import Access, Branch, Constant, Hold, Insert, Loop, Loops, Write
from ir_bridge.model.function import Function
from ir_bridge.model.indices import Index, Shape, Symbol, bounds, is_static, product, substitute, variable
from ir_bridge.model.places import Box, Step, reshape_groups


class Undecided(Exception):
    """An element cannot be followed any further."""


class Moment(NamedTuple):
    """Another iteration than the one that is looked at."""

    loop: Op
    counter: Index
    stage: int  # What the loop then carries: 0 for its inits, 1 for this iteration's next values, 2 for its results.


class Element(NamedTuple):
    value: Value
    position: Shape
    moment: Moment | None = None


@dataclass(frozen=True, eq=False)
class Applied:
    """A result of a scalar op in a structured op's body."""

    op: Op
    result: int
    operands: tuple[Formula, ...]


@dataclass(frozen=True, eq=False)
class Fold:
    """A structured op's body, run over the loops that are None, in their order, from the init's element."""

    op: Op
    loops: tuple[Index | None, ...]


@dataclass(frozen=True)
class Counter:
    """The result of a `linalg.index`."""

    index: Index


Formula = Element | Applied | Fold | Counter | Value | None  # A value is a scalar, and None is undefined.
Case = tuple[Formula, tuple[Index, ...]]  # With what must hold for it.


class Formulas:
    def __init__(self, function: Function) -> None:
        self.function, self.numbers = function, Inequalities()
        self._conditions: dict[Value, Index] = {}
        self._unknowns: dict[Hashable, Index] = {}  # Indices that a body computes from data.
        self._keys: dict[Applied, Hashable] = {}
        self._bodies: dict[tuple[Op, Shape], Formula] = {}
        made = ((maker_of(one.new), one.old) for one in reversed(function.replacements))
        # What each constant that a rewrite has made stands for. That is checked on its own, by its numbers.
        self.folded = {
            op: old for op, old in made if op and op in function.added and isinstance(op.behaviour, Constant)
        }

    def then(self, indices: Shape, moment: Moment | None) -> Shape:
        """What these numbers are at that moment."""

        def meaning(symbol: Symbol) -> Index:
            if symbol.value and symbol.value.owner and symbol.value.owner.name == "arith.maxsi":
                first, second = (self.function.indices[operand] for operand in symbol.value.owner.operands)
                self.numbers.maxima[symbol] = first, second
            if not (moment and symbol.value and moment.loop.body.encloses(symbol.value.block)):
                return variable(symbol)
            if variable(symbol) != counter_of(moment.loop)[0]:
                raise Undecided
            return moment.counter

        return tuple(substitute(index, meaning) for index in indices)

    def cases(self, formula: Formula, facts: Facts) -> list[Case] | None:
        """One step back. None for what is an unknown of its own."""
        load = formula.owner if isinstance(formula, Value) else None
        if load and load.name == "memref.load" and isinstance(load.behaviour, Access):
            part = load.behaviour.reads[0].part
            return [(Element(load.operands[0], part.offsets), ())] if part else None
        if not isinstance(formula, Element):
            return None
        value, position, moment = formula
        op, join = value.owner, self.function.joins.get(value)
        behaviour = op and op.behaviour
        if moment and not moment.loop.body.encloses(value.block):
            return [(Element(value, position), ())]
        if moment and join and join.op is moment.loop:
            results = [r for r in join.op.results if r.buffered and self.function.joins[r].follows is value]
            return [(Element([*(source for source, _ in join.sources), *results][moment.stage], position), ())]
        if value in self.function.watched or value.shape is None:
            return None
        if moved := moved_from(value):
            return [(Element(moved[0], self._through(moved[1], position, moved[0], moment, facts), moment), ())]
        if op in self.folded:
            return [(Element(self.folded[op], position, moment), ())]
        if isinstance(behaviour, Hold):
            return [(None, ())]
        if op and isinstance(behaviour, Branch) and join and op.name == "scf.if":
            sides = (Element(source, position, moment) for source, _ in join.sources)
            return [(side, case) for n, side in enumerate(sides) for case in self.taken(op, n, moment)]
        if op and isinstance(behaviour, Insert) and behaviour.window:
            inner, outside = self._inside(behaviour.window, position, moment, facts)
            rest = [(Element(op.operands[1], position, moment), case) for case in outside[1:]]
            return [(Element(op.operands[0], inner, moment), outside[0]), *rest]
        scalar = behaviour.fill if isinstance(behaviour, Access) else None
        if moment and not (scalar and (not moment.loop.body.encloses(scalar.block) or scalar_of(scalar) != scalar)):
            raise Undecided
        return self._computed(op, position, facts) if op else None

    def _computed(self, op: Op, position: Shape, facts: Facts) -> list[Case] | None:
        match op.behaviour:
            case Constant(splat=Value() as scalar) | Access(fill=Value() as scalar):
                return [(scalar, ())]
            case Access(writes=[write]) if op.name == "memref.store" and write.part:
                _, (inside, *outside) = self._inside(write.part, position, None, facts)
                return [(op.operands[0], inside), *((Element(op.operands[1], position), case) for case in outside)]
            case Access(writes=[write], loops=Loops() as nest) if _is_spanned(write, nest) and _is_flat(op):
                loops: list[Index | None] = [0 if size == 1 else None for size in nest.sizes]
                for expression, index in zip(nest.maps[-1].results, position, strict=True):
                    if expression.kind == "variable" and nest.sizes[expression.number] != 1:
                        loops[expression.number] = index
                if len(point := tuple(loop for loop in loops if loop is not None)) < len(loops):
                    return [(Fold(op, tuple(loops)), ())]
                if (op, point) not in self._bodies:
                    self._bodies[op, point] = self.body(op, point, Element(op.operands[-1], position))
                return [(self._bodies[op, point], ())]
        return None

    def body(self, op: Op, point: Shape, accumulator: Formula) -> Formula:
        return self.scalars(op, point, accumulator).get(yielded := op.body.terminator.operands[0], yielded)

    def scalars(self, op: Op, point: Shape, accumulator: Formula) -> dict[Value, Formula]:
        known: dict[Value, Formula] = {op.body.arguments[-1]: accumulator}
        for argument, operand, mapping in zip(op.body.arguments[:-1], op.operands, nest_of(op).maps, strict=False):
            position = tuple(self.evaluate(expression, point) for expression in mapping.results)
            known[argument] = Element(operand, position) if operand.buffered else operand
        for inner in (inner for inner in op.body.ops[:-1] if inner.name != "arith.constant" or not inner.result.owner):
            operands = tuple(known.get(operand, operand) for operand in inner.operands)
            if inner.name == "linalg.index":
                known[inner.result] = Counter(point[int(str(inner.attributes["dim"]).split()[0])])
            elif inner.behaviour:
                known[inner.result] = Element(inner.operands[0], tuple(map(self._index, operands[1:])))
            else:
                known |= {result: Applied(inner, n, operands) for n, result in enumerate(inner.results)}
        return known

    def _index(self, formula: Formula) -> Index:
        """Of a load. It is within its tensor, so it is not negative."""
        if isinstance(formula, Counter):
            return formula.index
        if isinstance(formula, Value) and isinstance(number := self.function.indices.get(formula), int):
            return number
        if isinstance(formula, Applied) and formula.op.name in (
            "arith.addi",
            "arith.muli",
            "arith.divui",
            "arith.remui",
        ):
            if formula not in self._unknowns:
                a, b = map(self._index, formula.operands)
                if formula.op.name in ("arith.addi", "arith.muli"):
                    self._unknowns[formula] = a + b if formula.op.name == "arith.addi" else a * b
                elif isinstance(b, int) and b > 0:
                    self._unknowns[formula] = self.numbers.divide(frozenset(), a, b)[formula.op.name == "arith.remui"]
            if formula in self._unknowns:
                return self._unknowns[formula]
        return self._unknown(self._key(formula))

    def _unknown(self, key: Hashable) -> Index:
        return self._unknowns.setdefault(key, variable(Symbol(None)))

    def _key(self, formula: Formula) -> Hashable:
        """The same for equal ops on the same elements."""
        if isinstance(formula, Applied):
            if formula not in self._keys:
                parts = operation(formula.op), formula.result, *map(self._key, formula.operands)
                self._keys[formula] = self._unknown(parts)
            return self._keys[formula]
        while isinstance(formula, Element) and (moved := moved_from(formula.value)) and moved[1] is None:
            formula = formula._replace(value=moved[0])
        return scalar_of(formula) if isinstance(formula, Value) else formula

    def evaluate(self, expression: Affine, point: Shape) -> Index:
        if not expression.operands:
            return expression.number if expression.kind == "constant" else point[expression.number]
        a, b = (self.evaluate(operand, point) for operand in expression.operands)
        if expression.kind == "other":
            raise Undecided
        return a + b if expression.kind == "+" else a * b

    def taken(self, branch: Op, side: int, moment: Moment | None = None) -> list[tuple[Index, ...]]:
        """The ways in which an `scf.if` comes to run that region."""
        condition, indices = branch.operands[0], self.function.indices
        test = condition.owner
        is_equality = test and test.name == "arith.cmpi" and str(test.attributes["predicate"]) == "0 : i64"
        if test and is_equality and all(operand.type == INDEX and operand in indices for operand in test.operands):
            a, b = self.then(tuple(indices[operand] for operand in test.operands), moment)
            return [(a - b - 1,), (b - a - 1,)] if side else [(a - b, b - a)]
        if moment and moment.loop.body.encloses(condition.block):
            raise Undecided
        flag = self._conditions.setdefault(condition, variable(Symbol(None, None, 0, 1)))
        return [(0 - flag if side else flag - 1,)]

    def _through(self, step: Step | None, position: Shape, source: Value, moment: Moment | None, facts: Facts) -> Shape:
        if step is None:
            return position
        if isinstance(step, Box):
            columns = zip(self.then(step.offsets, moment), self.then(step.strides, moment), step.axes, strict=True)
            return tuple(offset + (0 if axis is None else stride * position[axis]) for offset, stride, axis in columns)
        sizes, shape = self.then(source.sizes, moment), self.then(step.shape, moment)
        everything = ((tuple(range(len(sizes))), tuple(range(len(shape)))),)
        found: list[Index] = [0] * len(sizes)
        for sources, targets in everything if is_static(sizes + shape) else reshape_groups(sizes, step):
            flat: Index = 0
            for axis in targets:
                flat = flat * shape[axis] + position[axis]
            moving = [axis for axis in sources if sizes[axis] != 1]
            for axis in moving[:0:-1]:
                flat, found[axis] = self.numbers.divide(facts, flat, sizes[axis])
            if moving:
                found[moving[0]] = flat
        return tuple(found)

    def _inside(
        self, window: Box, position: Shape, moment: Moment | None, facts: Facts
    ) -> tuple[Shape, list[tuple[Index, ...]]]:
        """The position within the window. Then when it is in there, and each way in which it is not."""
        inner: list[Index] = [0] * len(window.shape)
        conditions: list[Index] = []
        offsets, extents = self.then(window.offsets, moment), self.then(window.extents, moment)
        for index, offset, extent, stride, axis in zip(
            position, offsets, extents, window.strides, window.axes, strict=True
        ):
            if not isinstance(stride, int) or stride == 0:
                raise Undecided
            distance = (index - offset) * (1 if stride > 0 else -1)
            count, remainder = (distance, 0) if abs(stride) == 1 else self.numbers.divide(facts, distance, abs(stride))
            conditions += [count, extent - 1 - count, 0 - remainder]
            if axis is not None:
                inner[axis] = count
        conditions = [condition for condition in conditions if bounds(condition)[0] < 0]
        return tuple(inner), [tuple(conditions), *((*conditions[:n], -1 - c) for n, c in enumerate(conditions))]

    def requirements(self, op: Op) -> Iterator[Index]:
        """What must hold of its sizes and offsets for an op to be defined."""
        behaviour, moved = op.behaviour, moved_from(op.result) if op.results and op.result.buffered else None
        if op.results and op.result.buffered:
            yield from self.then(op.result.shape or (), None)
        if isinstance(behaviour, Insert) and behaviour.window:
            yield from self._fits(behaviour.window, op.operands[1])
            yield from _same(behaviour.window.shape, op.operands[0].sizes)
        elif isinstance(behaviour, Access) and behaviour.loops:
            yield from self._agrees(op, behaviour.loops)
        elif isinstance(behaviour, Access) and op.name in ("memref.load", "memref.store"):
            use = behaviour.writes[0] if behaviour.writes else behaviour.reads[0]
            yield from self._fits(use.part, op.operands[use.slot]) if use.part else ()
        elif moved and isinstance(moved[1], Box):
            yield from self._fits(moved[1], moved[0])
        elif moved and moved[0].shape is not None and op.result.shape is not None:
            shapes = [(product(value.sizes),) if moved[1] else value.sizes for value in (moved[0], op.result)]
            yield from _same(*shapes)

    def _fits(self, window: Box, whole: Value) -> Iterator[Index]:
        columns = zip(window.offsets, window.extents, window.strides, whole.sizes, strict=True)
        for offset, extent, stride, size in columns:
            last = offset + (extent - 1) * stride
            if stride == 1:
                yield from self.then((offset, extent, size - 1 - last), None)
            elif bounds(extent)[0] > 0:
                yield from (offset, last, size - 1 - offset, size - 1 - last)
            elif extent != 0:
                yield -1  # It may be empty, and then anywhere: that is not known, and not shown.

    def _agrees(self, op: Op, nest: Loops) -> Iterator[Index]:
        for operand, mapping in zip(op.operands, nest.maps, strict=True):
            for expression, size in zip(mapping.results, operand.shape or (), strict=False):
                if expression.kind == "variable":
                    yield from _same([size], [nest.sizes[expression.number] or 0])
                elif None not in nest.sizes:
                    last = tuple((loop or 0) - 1 for loop in nest.sizes)
                    yield size - 1 - self.evaluate(expression, last)


def _same(first: Shape | list[Index], second: Shape | list[Index]) -> Iterator[Index]:
    for a, b in zip(first, second, strict=True):
        yield from (a - b, b - a)


def _is_spanned(write: Write, nest: Loops) -> bool:
    """Whether its loops reach each element, if a reduction has any terms."""
    results = nest.maps[-1].results
    return write.covers or len({e.number for e in results if e.kind == "variable"}) == len(results)


def maker_of(value: Value) -> Op | None:
    while (moved := moved_from(value)) and moved[1] is None:
        value = moved[0]
    return value.owner


def _is_flat(op: Op) -> bool:
    """Whether its body has only scalar ops and loads from tensors."""
    return not any(inner.regions or (inner.behaviour and inner.name != "memref.load") for inner in op.body.ops)


def operation(op: Op) -> tuple[str, tuple[tuple[str, str], ...], tuple[object, ...]]:
    """What a scalar op does. To have no flags is the same as to say so."""
    attributes = sorted((name, str(value)) for name, value in op.attributes.items())
    types = tuple(value.type for value in (*op.operands, *op.results))
    return op.name, tuple(entry for entry in attributes if not entry[1].endswith("<none>")), types


def nest_of(op: Op) -> Loops:
    assert isinstance(op.behaviour, Access) and op.behaviour.loops
    return op.behaviour.loops


def counter_of(loop: Op) -> tuple[Index, int, Index, Index]:
    """Its variable, step and limits."""
    behaviour = loop.behaviour
    if not (isinstance(behaviour, Loop) and behaviour.induction and behaviour.limits and behaviour.induction[1] > 0):
        raise Undecided
    return *behaviour.induction, *behaviour.limits

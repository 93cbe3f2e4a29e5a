"""Show that each tensor which a rewrite has made equals the one that it replaces, for any sizes.

Both sides are followed back, the later one first, until they meet. Their scalar ops must be the same, on the same
operands and in the same order, so an equality here holds bit for bit. What a loop carries is shown by induction.
Where a rule has built ops, operands may commute, and integers may be regrouped.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from itertools import product as every
from random import Random
from typing import NamedTuple
from weakref import WeakKeyDictionary

from bufferize.check.elements import called, scalar_of
from bufferize.check.formulas import (
    Applied,
    Case,
    Counter,
    Element,
    Fold,
    Formula,
    Formulas,
    Moment,
    Undecided,
    counter_of,
    maker_of,
    nest_of,
    operation,
)
from bufferize.check.inequalities import Facts
from bufferize.check.rings import Rings, is_ring_op
from ir_bridge.ir.errors import Rejection
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Branch, Hold, Insert, Join, Spelled
from ir_bridge.model.function import Function
from ir_bridge.model.indices import Index, Shape, Symbol, is_static, product, split, symbols, terms, variable
from ir_bridge.model.terms import Replacement, Rewrite

MOST_STEPS, SAMPLES = 20_000, 48  # For one replacement.
_COUNTED = ("scf.for", "affine.for")
_COMPARED: WeakKeyDictionary[Rewrite, str] = WeakKeyDictionary()
_COMMUTATIVE = [f"arith.{name}" for name in "addf addi mulf muli maximumf minimumf maxsi minsi".split()]  # noqa: SIM905


class Goal(NamedTuple):
    """Wherever the facts hold and the first is defined, the second equals it."""

    old: Formula
    new: Formula
    facts: Facts
    assumed: tuple[tuple[Element, Element], ...] = ()  # Of the iteration that is looked at.

    def with_side(self, is_old: bool, formula: Formula) -> "Goal":
        return self._replace(old=formula) if is_old else self._replace(new=formula)


class _Differs(Undecided):
    def __init__(self, goal: Goal) -> None:
        self.goal = goal


def check_rewrites(function: Function) -> dict[Rewrite, Rejection]:
    """Returns those that are not proved. One that is refuted is raised, unless a trusted rule has a part in it."""
    undecided: dict[Rewrite, Rejection] = {}
    formulas, assumed = Formulas(function), dict[Rewrite, list[Op]]()
    for replacement in function.replacements:
        prover, rewrite = _Prover(formulas, replacement), replacement.rewrite
        try:
            prover.prove_replacement()
        except Undecided:
            if difference := _Prover(formulas, replacement).difference():
                fault = _rejection(function, rewrite, f"would be rewritten to another tensor: {difference}")
                if set(function.settings.trust).isdisjoint(rewrite.rules):
                    raise fault from None
                undecided[rewrite], fault.is_refuted = fault, True
            undecided.setdefault(rewrite, _rejection(function, rewrite, "is rewritten to another tensor"))
        assumed.setdefault(rewrite, []).extend(prover.visited)
    for op, rewrite in function.added.items():
        if rewrite not in undecided and not _is_defined(formulas, op, assumed.get(rewrite, [])):
            undecided[rewrite] = _rejection(function, rewrite, "is rewritten to ops that may go out of bounds")
    return undecided


def _rejection(function: Function, rewrite: Rewrite, fault: str) -> Rejection:
    return Rejection(f"'{rewrite.op.name}' {fault}", function.locate(rewrite.op), function.label, (), rewrite.rules)


def _known(formulas: Formulas, ops: list[Op], site: Op) -> Facts:
    """The input is defined, so those of its ops are that run whenever the site does."""
    known: set[Index] = set()
    for op in ops:
        if op.block and op.block.encloses(site.block) and op not in formulas.function.added:
            with suppress(Undecided):
                known.update(row for row in formulas.requirements(op) if not isinstance(row, int))
    return frozenset(known)


def _is_used(load: Op) -> bool:
    """Whether its structured op's result or an assertion depends on it. Then the proof has met it on both sides."""
    assert load.block is not None
    needed: set[Value] = set()
    for op in reversed(load.block.ops):
        needed.update(op.operands if not op.results or not needed.isdisjoint(op.results) else ())
    return load.result in needed


def _is_defined(formulas: Formulas, op: Op, visited: list[Op]) -> bool:
    if op.behaviour and op.block and op.block.owner and isinstance(op.block.owner.behaviour, Access):
        return _is_used(op)
    try:
        goals, numbers = list(formulas.requirements(op)) if op.behaviour else [], formulas.numbers
        if numbers.holds(frozenset(), *goals):
            return True
        facts, cases, branch = _known(formulas, visited, op), [tuple[Index, ...]()], op.block and op.block.owner
        if op.block and branch in formulas.function.added and branch and isinstance(branch.behaviour, Branch):
            cases = formulas.taken(branch, branch.blocks.index(op.block))
        return all(numbers.is_empty(facts, *case) or numbers.holds(facts.union(case), *goals) for case in cases)
    except Undecided:
        return False


class _Prover:
    def __init__(self, formulas: Formulas, replacement: Replacement) -> None:
        self.formulas, self.numbers, self.function = formulas, formulas.numbers, formulas.function
        self.old, self.new, self.rewrite, self.assertions = replacement
        self.builds_ops = replacement.rewrite.builds_ops
        self.site = self.function.definer(self.new)
        self.visited: dict[Op, None] = {}
        self.is_exact = True  # No case was told from another by a number that is not known.
        self._positions: set[Symbol] = set()
        self._steps = iter(range(MOST_STEPS))

    def prove_replacement(self) -> None:
        if maker_of(self.new) in self.formulas.folded:
            if self._constant_difference():
                raise Undecided
            return
        self._same_assertions()
        join = self.function.joins.get(self.old)
        if join and join.carried and self.new.block is self.old.block and self._is_at_top(join.op):
            counter, step, lower, _ = counter_of(join.op)
            for stage, (handed, _) in enumerate(join.sources):
                self._same_tensor(handed, Moment(join.op, counter + step if stage else lower, stage))
        else:
            self._same_tensor(self.old, None)

    def _constant_difference(self) -> str:
        from bufferize.check.numbers import first_difference  # It imports NumPy, which is slow.

        if self.rewrite not in _COMPARED:  # Each trial has the same two tensors, and they may be large.
            _COMPARED[self.rewrite] = first_difference(self.old, self.new)
        return _COMPARED[self.rewrite]

    def _same_assertions(self) -> None:
        """At each point, the new op asserts what the old one did."""
        old, new = maker_of(self.old), maker_of(self.new)
        is_gather = new in self.function.added and new and isinstance(new.behaviour, Access) and new.own_blocks
        found = [op for op in new.body.ops if op.name == "cf.assert"] if new and is_gather else []
        if not (self.assertions or found):
            return
        if not (old and new) or len(found) != len(self.assertions) or nest_of(old).sizes != nest_of(new).sizes:
            raise Undecided
        point = tuple(variable(Symbol(None, low=0)) for _ in nest_of(old).sizes)
        facts = frozenset((size or 0) - 1 - index for size, index in zip(nest_of(old).sizes, point, strict=True))
        running = Value(old.body.arguments[-1].type)
        before, after = (self.formulas.scalars(op, point, running) for op in (old, new))
        for (a,), (b,) in ((one.operands, other.operands) for one, other in zip(self.assertions, found, strict=True)):
            self.prove(Goal(before.get(a, a), after.get(b, b), facts))

    def _is_at_top(self, loop: Op) -> bool:
        """Whether it replaces a carried tensor from the start of an iteration."""
        before = (op for op in loop.body.ops if op.number < self.site.number)
        return loop.name in _COUNTED and all(op in self.function.added for op in before)

    def _same_tensor(self, old: Value, moment: Moment | None) -> None:
        shapes = self._shape(old), self.formulas.then(self.new.sizes, moment)
        position = tuple(variable(Symbol(None, low=0)) for _ in shapes[0])
        facts = frozenset(size - 1 - index for size, index in zip(shapes[0], position, strict=True))
        self._positions.update(symbols(position))
        if len(shapes[0]) != len(shapes[1]):
            raise Undecided
        if 0 not in shapes[0]:
            self.prove(Goal(Element(old, position), Element(self.new, position, moment), facts))
        if not self.numbers.equal(_known(self.formulas, list(self.visited), self.site), *shapes):
            raise Undecided

    def _shape(self, value: Value) -> Shape:
        exit_ = self._at_exit(value)
        return self.formulas.then(exit_[0].sizes, exit_[1]) if exit_ else self.formulas.then(value.sizes, None)

    def _at_exit(self, value: Value) -> tuple[Value, Moment] | None:
        """For a loop's result whose argument is replaced: that replacement, after the last iteration."""
        join = self.function.joins.get(value)
        new = join and join.follows and next((r.new for r in self.function.replacements if r.old is join.follows), None)
        if not (join and new and new.block is join.op.body and new.sizes != join.follows.sizes):  # type: ignore[union-attr]
            return None
        _, step, lower, upper = counter_of(join.op)
        if step != 1:
            raise Undecided
        self.numbers.maxima[end := Symbol(None)] = lower, upper
        is_known = self.numbers.holds(frozenset(), upper - lower)
        return new, Moment(join.op, upper if is_known else variable(end), 2)

    def prove(self, goal: Goal) -> None:
        pending, seen = [goal], {goal}
        while pending:
            if next(self._steps, None) is None:
                raise Undecided
            fresh = [one for one in self._subgoals(pending.pop()) if one not in seen]
            seen.update(fresh)
            pending += fresh

    def _subgoals(self, goal: Goal) -> Iterator[Goal]:
        old, new, facts, _ = goal
        if _is_undefined(old) or self._is_same(old, new, facts):
            return
        if any(self._is_same(old, a, facts) and self._is_same(new, b, facts) for a, b in goal.assumed):
            return
        if self.builds_ops and self._are_regrouped(goal):
            return
        if isinstance(old, Applied) and isinstance(new, Applied):
            if old.result != new.result or (old.op is not new.op and operation(old.op) != operation(new.op)):
                raise _Differs(goal)
            if not (self.builds_ops and old.op.name in _COMMUTATIVE and self._commutes(goal, old, new)):
                yield from (goal._replace(old=a, new=b) for a, b in zip(old.operands, new.operands, strict=True))
        elif isinstance(old, Fold) and isinstance(new, Fold):
            yield from self._folds(goal, old, new)
        else:
            yield from self._step_back(goal)

    def _are_regrouped(self, goal: Goal) -> bool:
        side = next((side for side in goal[:2] if isinstance(side, Applied | Fold) and is_ring_op(side)), None)
        kind = side and (side.op.result if isinstance(side, Applied) else side.op.body.arguments[-1]).type
        return bool(kind and Rings(self.formulas, goal.facts, self._visit).are_equal(goal.old, goal.new, kind))

    def _commutes(self, goal: Goal, old: Applied, new: Applied) -> bool:
        was_exact = self.is_exact
        try:
            for a, b in zip(old.operands, reversed(new.operands), strict=True):
                self.prove(goal._replace(old=a, new=b))
        except (Undecided, RecursionError):
            self.is_exact = was_exact
            return False
        return True

    def _visit(self, op: Op) -> Facts:
        self.visited[op] = None
        return _known(self.formulas, [op], self.site)

    def _is_same(self, old: Formula, new: Formula, facts: Facts) -> bool:
        if isinstance(old, Element) and isinstance(new, Element):
            is_alike = old.value is new.value and old.moment == new.moment
            return is_alike and self.numbers.equal(facts, old.position, new.position)
        if isinstance(old, Counter) and isinstance(new, Counter):
            return self.numbers.equal(facts, [old.index], [new.index])
        return old is new or (isinstance(old, Value) and isinstance(new, Value) and scalar_of(old) == scalar_of(new))

    def _step_back(self, goal: Goal) -> Iterator[Goal]:
        sides = [(True, goal.old, goal.new), (False, goal.new, goal.old)]
        for is_old, formula, other in sorted(sides, key=lambda side: _age(side[1]), reverse=True):
            if (cases := self.formulas.cases(formula, goal.facts)) is not None:
                return self._split(goal, is_old, formula, cases)
            if isinstance(formula, Element) and (join := self.function.joins.get(formula.value)):
                if exit_ := self._at_exit(formula.value):
                    return iter([goal.with_side(is_old, Element(exit_[0], formula.position, exit_[1]))])
                if isinstance(other, Element) and self._end_together(formula, other):
                    return self._kept(goal)
                is_outside = isinstance(other, Element) and not other.moment and other.value.number < join.op.number
                if isinstance(other, Element) and is_outside and join.op.name in _COUNTED:
                    return self._invariant(goal, is_old, formula, other)
        raise _Differs(goal)

    def _split(self, goal: Goal, is_old: bool, formula: Formula, cases: list[Case]) -> Iterator[Goal]:
        facts, op = goal.facts, formula.value.owner if isinstance(formula, Element) and not formula.moment else None
        if op:
            facts |= self._visit(op)
        for found, conditions in cases:
            self.is_exact &= not symbols(conditions)
            if not (conditions and self.numbers.is_empty(facts, *conditions)):
                added = (condition for condition in conditions if not isinstance(condition, int))
                yield goal.with_side(is_old, found)._replace(facts=facts.union(added))

    def _invariant(self, goal: Goal, is_old: bool, element: Element, other: Element) -> Iterator[Goal]:
        """A carried element equals one from outside if it does at first or is made to, and each iteration keeps it."""
        argument = self.function.joins[element.value].follows or element.value
        join, self.is_exact = self.function.joins[argument], False

        def is_steady(*indices: Index) -> bool:
            inside = (
                not s.value or join.op.body.encloses(s.value.block) for s in {*symbols(indices)} - self._positions
            )
            return not any(inside)

        if not is_steady(*element.position, *other.position):
            raise Undecided
        goal = goal._replace(facts=frozenset(filter(is_steady, goal.facts)))  # The others hold of one iteration only.
        first, following = (goal.with_side(is_old, Element(source, element.position)) for source, _ in join.sources)
        now = Element(argument, element.position)
        yield following._replace(assumed=(*goal.assumed, (now, other) if is_old else (other, now)))
        if argument is element.value or not self._is_overwritten(following, join, element.position):
            yield first

    def _is_overwritten(self, goal: Goal, join: Join, position: Shape) -> bool:
        """Whether some iteration inserts this element, with the right value whatever it was."""
        with suppress(Undecided):
            witness, counter = self._visit_of(goal.facts, join, position), counter_of(join.op)[0]
            self.prove(goal._replace(facts=goal.facts | {counter - witness, witness - counter}))
            return True
        return False

    def _visit_of(self, facts: Facts, join: Join, position: Shape) -> Index:
        """The counter of an iteration that surely runs, and whose insertion may reach this element."""
        op = join.sources[1][0].owner
        while op and isinstance(op.behaviour, Hold | Spelled) and op.operands:
            op = op.operands[0].owner
        if not (op and isinstance(op.behaviour, Insert) and (window := op.behaviour.window)):
            raise Undecided
        counter, step, lower, upper = counter_of(join.op)
        for index, offset, extent in zip(position, window.offsets, window.extents, strict=True):
            moving, fixed = split(offset, lambda symbol: variable(symbol) == counter)
            if (pace := terms(moving)[0][1]) and moving == counter * pace:
                distance = index - fixed - lower * pace
                trip, _ = self.numbers.divide(facts, distance if pace > 0 else extent - 1 - distance, abs(pace) * step)
                if self.numbers.holds(facts, trip, upper - 1 - (witness := lower + trip * step)):
                    return witness
        raise Undecided

    def _end_together(self, *elements: Element) -> bool:
        """Whether they are of results of one counted loop."""
        a, b = (None if element.moment else self.function.joins.get(element.value) for element in elements)
        are_results = a and b and a.follows and b.follows and a.op is b.op and a.op.name in _COUNTED
        return bool(are_results) and not any(self._at_exit(element.value) for element in elements)

    def _kept(self, goal: Goal) -> Iterator[Goal]:
        """Two results are equal if one iteration makes them so, and each later one keeps that."""
        self.is_exact, now, following = False, list[Element](), list[Element]()
        for element in goal[:2]:
            assert isinstance(element, Element)
            argument = self.function.joins[element.value].follows
            assert argument is not None
            now.append(Element(argument, element.position))
            following.append(Element(self.function.joins[argument].sources[1][0], element.position))
        join = self.function.joins[now[0].value]
        if join.op.body.encloses(self.site.block) or goal.assumed:
            raise Undecided
        witness, (counter, step, _, upper) = self._visit_of(goal.facts, join, now[0].position), counter_of(join.op)
        yield Goal(following[0], following[1], goal.facts | {counter - witness, witness - counter})
        later = counter - witness - step, upper - 1 - counter
        if not self.numbers.is_empty(goal.facts, *later):
            yield Goal(following[0], following[1], goal.facts.union(later), ((now[0], now[1]),))

    def _folds(self, goal: Goal, old: Fold, new: Fold) -> Iterator[Goal]:
        sizes = [[nest_of(f.op).sizes[n] or 0 for n, loop in enumerate(f.loops) if loop is None] for f in (old, new)]
        if not self.numbers.equal(goal.facts, *sizes):
            raise _Differs(goal) if self.builds_ops else Undecided
        shared = [variable(Symbol(None, low=0)) for _ in sizes[0]]
        facts = goal.facts.union(size - 1 - index for size, index in zip(sizes[0], shared, strict=True))
        accumulator, inits, bodies = Value(old.op.body.arguments[-1].type), [], []
        for fold in (old, new):
            remaining = iter(shared)
            point = tuple(next(remaining) if loop is None else loop for loop in fold.loops)
            position = tuple(self.formulas.evaluate(e, point) for e in nest_of(fold.op).maps[-1].results)
            inits.append(Element(fold.op.operands[-1], position))
            bodies.append(self.formulas.body(fold.op, point, accumulator))
        is_read = any(old.op.body.arguments[-1] in op.operands for op in old.op.body.ops)
        if is_read or not self.numbers.holds(goal.facts, *(size - 1 for size in sizes[0])):
            yield goal._replace(old=inits[0], new=inits[1])
        yield goal._replace(old=bodies[0], new=bodies[1], facts=facts)

    def difference(self) -> str:
        """An element that surely differs, if one of those that are tried does."""
        shape, other = self.old.sizes, self.new.sizes
        if maker_of(self.new) in self.formulas.folded:
            return _COMPARED.get(self.rewrite, "")
        if not is_static(shape + other) or self.old in self.function.joins:
            return ""
        if shape != other:
            return f"its shape is {list(other)}, not {list(shape)}"
        pick = Random(0)
        scattered = (tuple(pick.choice([0, n - 1, pick.randrange(n)]) for n in shape) for _ in range(SAMPLES))
        for position in (*islice(every(*map(range, shape)), SAMPLES), *(scattered if all(shape) else ())):
            self.is_exact = True
            try:
                self.prove(Goal(Element(self.old, position), Element(self.new, position), frozenset()))
            except _Differs as differs:
                wanted, found = map(self._text, differs.goal[:2])
                if self.is_exact and wanted and found:
                    return f"element {list(position)} would come from {found}, not {wanted}"
            except Undecided:
                continue
        return ""

    def _text(self, formula: Formula) -> str:
        if isinstance(formula, Counter):
            return ""
        if isinstance(formula, Element):
            if self.builds_ops and not is_static(formula.position):
                return f"an element of {called(self.function, formula.value)}"
            is_sure = is_static(formula.position) and formula.value not in self.function.joins
            return f"element {list(formula.position)} of {called(self.function, formula.value)}" * is_sure
        if isinstance(formula, Applied):
            flags = (f" with {value}" for name, value in operation(formula.op)[1] if name != "predicate")
            return f"'{formula.op.name}'{''.join(flags)}"
        if isinstance(formula, Fold):
            sizes = [size or 0 for size, n in zip(nest_of(formula.op).sizes, formula.loops, strict=True) if n is None]
            return f"'{formula.op.name}'" + f" over {product(sizes)} terms" * (self.builds_ops and is_static(sizes))
        return "undefined contents" if formula is None else "a scalar"


def _is_undefined(formula: Formula) -> bool:
    op = formula.value.owner if isinstance(formula, Element) else None
    while op and isinstance(op.behaviour, Hold) and op.operands:
        op = op.operands[0].owner
    return formula is None or bool(op and isinstance(op.behaviour, Hold))


def _age(formula: Formula) -> tuple[bool, int]:
    if isinstance(formula, Element):
        return formula.moment is not None, formula.value.number
    return False, formula.number if isinstance(formula, Value) else -1

"""The op of a `LookedUp` term: a gather that computes each element of its table where it would load it."""

from collections.abc import Sequence

from bufferize.egraph.term_facts import TermFacts
from ir_bridge.describe.kernels import cloned, loops_of
from ir_bridge.describe.scalar_ops import ScalarOps
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import INDEX
from ir_bridge.model.places import Box, Step, reshape_groups
from ir_bridge.model.terms import Term
from ir_bridge.model.windows import whole

Position = tuple[Value, ...]


def looked_up(facts: TermFacts, core: Value) -> Term | None:
    op = core.owner
    if op is None or core not in facts.looked_up:
        return None
    body, renamed = _Body(facts, op), {argument: Value(argument.type) for argument in op.body.arguments}
    arguments = list(renamed.values())
    for inner in op.body.ops:
        if inner.behaviour:
            table, *indices = (renamed.get(operand, operand) for operand in inner.operands)
            renamed[inner.result] = body.element(facts.cores[table], tuple(indices))
        else:
            body.ops += cloned([inner], renamed)
    is_read = op.behaviour.writes[0].reads  # type: ignore[attr-defined]
    needed = [*(op.operands if is_read else op.operands[:-1]), *body.tables]
    names = [facts.names.get(facts.cores[value]) if value.buffered else value for value in needed]
    if None in names:
        return None
    operands = [Term("Value", value=name) for name in names]
    if not is_read:
        operands.insert(len(op.operands) - 1, Term("Empty", step=whole(core.sizes)))
    made = Op(op.name, [], [], op.attributes, [[Block(arguments, body.ops)]])
    return Term("Structured", tuple(operands), whole(core.sizes), op=made, words=tuple(body.tables.values()))


class _Body:
    def __init__(self, facts: TermFacts, gather: Op) -> None:
        self.facts, self.gather, self.computed = facts, gather, facts.looked_up[gather.result]
        self.ops: list[Op] = []
        self.tables: dict[Value, Value] = {}  # What the body calls each tensor that it still loads from.
        self._elements: dict[tuple[Value, Position], Value] = {}
        self._numbers: dict[int, Value] = {}

    def _add(self, name: str, operands: Sequence[Value], result: Value) -> Value:
        result.owner = op = Op(name, list(operands), [result], {}, [], self.gather.location)
        op.has_tensors, op.label = name == "tensor.extract", self.gather.label
        self.ops.append(op)
        return result

    def _number(self, number: object) -> Value:
        assert isinstance(number, int)
        if number not in self._numbers:
            self.ops.append(ScalarOps(self.facts.function.module, self.gather.location).constant(f"{number} : index"))
            self._numbers[number] = self.ops[-1].result
        return self._numbers[number]

    def _with(self, name: str, index: Value, number: object, neutral: int | None = None) -> Value:
        return index if number == neutral else self._add(name, [index, self._number(number)], Value(INDEX))

    def element(self, core: Value, at: Position) -> Value:
        if (core, at) not in self._elements:
            self._elements[core, at] = self._element(core, at)
        return self._elements[core, at]

    def _element(self, core: Value, at: Position) -> Value:
        facts, op = self.facts, core.owner
        if core in facts.filled:
            return facts.filled[core]
        if core not in self.computed or op is None:
            table = self.tables.setdefault(core, Value(facts.names.get(core, core).type))
            return self._add("tensor.extract", [table, *at], Value(core.tensor.element))
        if core in facts.viewed:
            source, step = facts.viewed[core]
            return self.element(source, self._before(source, step, at))
        axes, renamed = loops_of(op).axes or [], dict[Value, Value]()
        for argument, operand, loops in zip(op.body.arguments, op.operands, axes, strict=False):
            if any(argument in inner.operands for inner in op.body.ops):
                position = tuple(self._number(0) if loop is None else at[axes[-1].index(loop)] for loop in loops)
                renamed[argument] = self.element(facts.cores[operand], position) if operand.buffered else operand
        *ops, last = cloned(op.body.ops, renamed)
        self.ops += ops
        return last.operands[0]

    def _before(self, source: Value, step: Step, at: Position) -> Position:
        if isinstance(step, Box):
            return tuple(
                self._number(offset)
                if axis is None
                else self._with("arith.addi", self._with("arith.muli", at[axis], stride, 1), offset, 0)
                for offset, stride, axis in zip(step.offsets, step.strides, step.axes, strict=True)
            )
        found: dict[int, Value] = {}
        for sources, targets in reshape_groups(source.sizes, step):
            flat: Value | None = None
            moving = [axis for axis in sources if source.sizes[axis] != 1]
            for axis in (axis for axis in targets if step.shape[axis] != 1):
                addends = [self._with("arith.muli", flat, step.shape[axis]), at[axis]] if flat else []
                flat = self._add("arith.addi", addends, Value(INDEX)) if addends else at[axis]
            for axis in moving[::-1] if flat else ():
                assert flat is not None
                found[axis] = flat if axis == moving[0] else self._with("arith.remui", flat, source.sizes[axis])
                flat = flat if axis == moving[0] else self._with("arith.divui", flat, source.sizes[axis])
        return tuple(found.get(axis) or self._number(0) for axis in range(len(source.sizes)))

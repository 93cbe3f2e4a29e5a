"""Encode a described function as the facts of `rules/core/vocabulary.egg`."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.model.behaviour import (
    Access,
    Alias,
    Branch,
    BufferSwap,
    Call,
    Constant,
    Foreign,
    Hold,
    Insert,
    Join,
    Loop,
    Spelled,
    View,
)
from ir_bridge.model.function import Function
from ir_bridge.model.indices import bounds, is_static, may_be_negative, product, split, symbols, terms
from ir_bridge.model.places import Box, Step
from ir_bridge.model.strides import wants_its_order

WHOLE = 0


@dataclass
class Facts:
    rows: dict[str, list[tuple[int, ...]]] = field(default_factory=lambda: defaultdict(list))
    ops: dict[int, Op] = field(default_factory=dict)
    values: dict[int, Value] = field(default_factory=dict)
    steps: dict[int, Step | None] = field(default_factory=lambda: {WHOLE: None})


def encode(function: Function) -> Facts:
    encoder = _Encoder(function)
    for op in function.ops:
        encoder.op(op)
    for value in function.tensors:
        encoder.tensor(value)
    if function.settings.stack_limit:
        encoder.add("stack-limit", min(function.settings.stack_limit, 2**62))
    return encoder.facts


def repeats(op: Op | None) -> bool:
    behaviour = op and op.behaviour
    return isinstance(behaviour, Loop) or (isinstance(behaviour, Access) and behaviour.repeats_body)


def is_parallel(op: Op) -> bool:
    """Whether its region may run several times at once."""
    return repeats(op) and not (isinstance(op.behaviour, Loop) and op.behaviour.hoists)


def accumulates_wide(op: Op) -> bool:
    """Whether it sums products into integers that are wider than their factors, as a quantized layer does."""
    access = op.behaviour
    if not (isinstance(access, Access) and access.loops and op.results and op.result.tensor.element.text[0] == "i"):
        return False
    widths = [op.operands[read.slot].tensor.element.size or 0 for read in access.reads]
    is_reduction = len(access.loops.sizes) > len(op.result.sizes)
    return is_reduction and len(widths) > 1 and min(widths) < (op.result.tensor.element.size or 0)


def hoisted_block(hold: Op) -> Block:
    """The outermost block to which the hold's allocation can move, out of sequential loops.

    A size that is not known to be sane stays behind the branch that may guard it.
    """
    assert hold.block is not None and isinstance(hold.behaviour, Hold)
    best = block = hold.block
    defined = [symbol.value.block for symbol in symbols(hold.result.shape or ()) if symbol.value]
    while block.owner and block.parent and block not in defined and not hold.behaviour.escapes:
        behaviour = block.owner.behaviour
        if isinstance(behaviour, Loop) and behaviour.hoists:
            best = block.parent
        elif not isinstance(behaviour, Branch) or may_be_negative(hold.result.shape or ()):
            break
        block = block.parent
    return best


class _Encoder:
    def __init__(self, function: Function) -> None:
        self.function, self.facts = function, Facts()
        self.numbers: dict[Hashable, int] = {}
        self.depths: dict[Block | None, int] = {function.body: 0}
        self.bases: dict[Value, Value] = {}
        self.written: set[Value] = set()
        self.spellings: set[Value] = set()

    def add(self, relation: str, *columns: Op | Value | int) -> None:
        self.facts.rows[relation].append(tuple([c if isinstance(c, int) else c.number for c in columns]))

    def number(self, key: Hashable) -> int:
        return self.numbers.setdefault(key, len(self.numbers) + 1)

    def view(self, step: Step | None, source: Value) -> int:
        if step is None or (
            step.shape == source.shape and (not isinstance(step, Box) or step.only_reshapes(source.shape))
        ):
            return WHOLE
        if (number := self.number(step)) not in self.facts.steps and isinstance(step, Box) and step.broadcasts:
            self.add("broadcasts", number)
        self.facts.steps[number] = step
        return number

    def scalar(self, value: Value) -> Value:
        self.facts.values[value.number] = value
        return value

    def op(self, op: Op) -> None:
        assert op.block is not None
        self.facts.ops[op.number] = op
        self.depths.update(dict.fromkeys(op.blocks, self.depths[op.block] + repeats(op)))
        if op not in self.function.effects:
            self.add("pure", op)
        match op.behaviour:
            case Access() as access:
                self.access(op, access)
            case Insert() as insert:
                self.insert(op, insert)
            case View(step):
                self.add("views", op.result, op.operands[0], self.view(step, op.operands[0]))
                partial = isinstance(step, Box) and not step.only_reshapes(op.operands[0].shape)
                self.add("slices" if partial else "reshapes", op.result)
                self.bases[op.result] = op.operands[0]
            case Hold() if op.operands:
                self.add("holds", op.result, op.operands[0])
                self.bases[op.result] = op.operands[0]
            case Hold():
                self.add("empty", op.result)
            case Alias():
                self.add("passes", op.result, op.operands[0])
                for sizes in op.operands[1:]:
                    self.add("reads", op, sizes)
            case Spelled(pieces, axis):
                self.spellings.update(op.operands)
                for position, spelling in enumerate(op.operands):
                    self.add("spelled", op.result, position, spelling)
                for position, piece in enumerate(pieces):
                    self.add("nth-piece", op.result, position, piece)
                if pieces:
                    self.add("concatenates", op.result, axis, len(pieces))
                    self.add("concatenates-in", op.result, self.function.ends[op.block])
                    joined = op.operands[0] if op.operands else None
                    while joined and joined.owner and joined.owner.operands:
                        if isinstance(joined.owner.behaviour, Insert):
                            self.add("joins-piece", joined.owner, op.result)
                        joined = joined.owner.operands[-1]
            case Constant(_, splat):
                self.add("read-only", op.result)
                if splat:
                    self.add("fills", op.result, self.scalar(splat))
            case Foreign(key, _, writable):
                self.add("foreign", op.result, self.number(key))
                if not writable:
                    self.add("read-only", op.result)
            case BufferSwap():
                self.add("turn", op.result)
            case Loop(parallel=True):
                self.written.update(op.operands)
            case Loop(trips=int(trips)) if trips < 2**63:
                self.add("trip-count", op, trips)

    def access(self, op: Op, access: Access) -> None:
        assert op.block is not None
        self.add("in-block", op, self.function.ends[op.block])
        for read in access.reads:
            if read.contents:
                self.add("reads", op, op.operands[read.slot])
        for write in access.writes:
            held = op.operands[write.slot]
            self.written.add(held)
            if write.reads or not write.covers:
                self.add("reads", op, held)
            if write.covers:
                self.add("overwrites-wholly", held)
            if write.result:
                self.add("writes", op, held, write.result)
                self.bases[write.result] = held
            if write.reads and write.slot in write.pointwise and access.loops and not access.loops.keeps_operands:
                self.add("updates-pointwise", held)
            for read in access.reads:
                given = op.operands[read.slot]
                if read.slot in write.pointwise and given.space == held.space:
                    if given.tensor.element == held.tensor.element:
                        self.add("reads-pointwise", held, read.slot, given)
                    elif given.tensor.element.size == held.tensor.element.size is not None:
                        self.add("converts-pointwise", held, given)
                    elif given.tensor.element.size and held.tensor.element.size:
                        self.add("resizes-pointwise", held, given)
        for result, outcome in (
            zip(op.results, access.summary.outcomes, strict=True) if isinstance(access, Call) else ()
        ):
            if outcome and outcome.is_argument is not None:
                self.add("returns-in", result, op.operands[outcome.is_argument])
        if access.fill:
            self.add("fills", op.result, self.scalar(access.fill))
        if access.remap:
            source = op.operands[access.remap[0]]
            if access.remap[1] is None:
                self.add("copies", op.result, source)
            else:
                self.add("remaps", op.result, source, self.view(access.remap[1], source))
                if wants_its_order(self.function, op.result, access.remap[1]):
                    self.add("wants-its-order", op.result)
                    self.add("scope", op, op.block.ops[0], op)
        loops = access.loops
        if (
            loops
            and loops.axes
            and not (loops.uses_index or loops.keeps_operands or access.repeats_body)
            and all(is_static(operand.shape or ()) for operand in op.operands)
        ):
            self.add("splittable", op)

    def insert(self, op: Op, insert: Insert) -> None:
        assert op.block is not None
        piece, destination = op.operands
        window = self.view(insert.window, destination)
        if insert.window and 0 in insert.window.strides:  # No slice gives back a piece that has overwritten itself.
            self.facts.steps[window := self.number(op)] = insert.window
        self.add("inserts", op, piece, destination, window)
        self.add("in-block", op, self.function.ends[op.block])
        self.add("scope", op, op.block.ops[0], op)
        self.add("reads", op, piece)
        if not insert.keeps_copy and piece.space == destination.space:
            self.add("may-elide", op)
        if insert.exclusive:
            self.add("exclusive", op)
        if op.results:
            self.add("inserted", op, op.result)
            self.written.add(destination)
            self.bases[op.result] = destination
        if insert.window and window != WHOLE and op.results:
            self.add("reads", op, destination)
            if all(stride == 1 for stride in insert.window.strides):
                self.add("dense-window", op)
        loop = op.block.owner
        while loop and loop.block and insert.window:
            if isinstance(loop.behaviour, Loop) and self.is_tile(insert.window, loop, loop.behaviour):
                for argument in loop.body.arguments:
                    if argument.buffered:
                        self.add("tiles", argument, window)
            loop = loop.block.owner

    def is_tile(self, window: Box, op: Op, loop: Loop) -> bool:
        """Whether the window moves by at least its own length from one iteration to the next."""
        if not loop.induction:
            return False
        variable, step = loop.induction
        for offset, extent, stride in zip(window.offsets, window.extents, window.strides, strict=True):
            moving, _ = split(offset, lambda symbol: bool(symbol.value and op.body.encloses(symbol.value.block)))
            if (
                len(terms(moving)) == 1
                and moving == variable * (factor := terms(moving)[0][1])
                and factor
                and isinstance(stride, int)
                and stride > 0
                and bounds((extent - 1) * stride)[1] < abs(factor * step)
            ):
                return True
        return False

    def tensor(self, value: Value) -> None:
        function, behaviour = self.function, value.owner and value.owner.behaviour
        self.facts.values[value.number] = value
        count = value if value.shape is None else product(value.shape)
        self.add("tensor", value, self.number((value.tensor.element.text, value.space, count)))
        self.add("loop-depth", value, self.depths[value.block])
        if value not in function.anchored and not (isinstance(behaviour, Hold) and behaviour.anchored):
            self.add("free", value)
        users = [(op.behaviour.user or op) if isinstance(op.behaviour, Hold) else op for op, _ in function.uses[value]]
        if len(users) > 1:
            for position, user in enumerate(users):
                self.add("use", value, position, user)
            self.add("last-use", value, len(users) - 1)
            if all(isinstance(op.behaviour, Hold) and op.result in self.written for op, _ in function.uses[value]):
                self.updated(value, users)
        join = function.joins.get(value)
        if join:
            self.join(value, join)
        parent = self.bases.get(value, value)
        self.bases[value] = value if parent is value else self.bases[parent]
        self.add("base", value, self.bases[value])
        if isinstance(behaviour, Hold):
            return self.hold(value, behaviour)
        if argument := function.arguments.get(value):
            self.add("writable-argument" if argument.writable else "read-only", value)
        if not (isinstance(behaviour, (Spelled, BufferSwap)) or (join and join.carried)):
            self.add("computed", value)
        is_placeholder = isinstance(behaviour, Spelled) and not value.owner.operands  # type: ignore[union-attr]
        if not (
            is_placeholder
            or value in self.spellings
            or isinstance(behaviour, BufferSwap)
            or (join and join.contentless)
        ):
            self.add("named", value)
        moves = isinstance(behaviour, View) or (isinstance(behaviour, Access) and behaviour.remap)
        if (
            (moves or isinstance(behaviour, Spelled))
            and value not in function.watched
            and value.shape is not None
            and not self.is_requested(value)
        ):
            self.add("replaceable", value)

    def updated(self, value: Value, users: list[Op]) -> None:
        if all(user.block is value.block for user in users):
            self.add("only-updated", value, self.function.uses[value][0][0].result)

    def is_requested(self, value: Value) -> bool:
        """Whether the program asked for this very copy or view."""
        assert value.owner is not None
        spellings = [
            v.owner.behaviour for v in value.owner.operands if v.owner and isinstance(value.owner.behaviour, Spelled)
        ]
        users = [op.behaviour for op, _ in self.function.uses[value]]
        return any(isinstance(b, Insert) and b.keeps_copy for b in spellings) or any(
            isinstance(b, Hold) and (b.pinned or b.anchored) for b in users
        )

    def hold(self, value: Value, hold: Hold) -> None:
        op = value.owner
        assert op is not None
        self.add("hold", value)
        self.add("pinned" if hold.pinned or value.shape is None else "may-move", value)
        self.add("written" if value in self.written else "handed-on", value)
        if not hold.explicit:
            self.add("may-discard", value)
        count, element = product(value.shape or ()), value.tensor.element.size
        if value.shape is not None and isinstance(count, int) and element and count * element < 2**63:
            self.add("static-size", value, count * element)
        if hold.user and accumulates_wide(hold.user):
            self.add("accumulates-wide", value)
        if hoisted_block(op) is not op.block:
            self.add("hoistable", value)
        if op.operands and not hold.explicit and op.operands[0].space == value.space:
            source = op.operands[0].owner
            is_empty = source and isinstance(source.behaviour, Hold) and not source.operands
            if not is_empty:
                self.add("may-alias", value)

    def join(self, value: Value, join: Join) -> None:
        loop, function = join.op, self.function
        if join.spare_for:
            assert value.block is not None
            self.add("spare", value, join.spare_for)
            self.add("scope", value, value, function.ends[value.block])
        if join.follows:
            self.add("exits", value, join.follows)
            self.bases[value] = join.follows
            if join.sources[0][1] is loop:
                self.add("may-skip", value)
        elif not join.carried:
            for source, _ in join.sources:
                self.add("hands", value, source)
            if isinstance(loop.behaviour, Branch):
                self.add("branch", loop, value)
        else:
            self.add("carries", loop, value, join.sources[0][0])
            self.bases[value] = join.sources[0][0]
            if len(join.sources) > 1:
                self.add("continues", value, join.sources[1][0])
                if not join.spare_for:
                    self.add("scope", value, loop, function.ends[loop.blocks[-1]])
                return
            self.add("shares", value)
            windows = [op.behaviour.window for op in published(function, value) if isinstance(op.behaviour, Insert)]
            if len(windows) == 1:
                self.add("publishes-only", value, window := self.view(windows[0], value))
                self.add("tiles", value, window)


def published(function: Function, argument: Value) -> list[Op]:
    """The insertions of a parallel loop into one of its shared tensors."""
    return [
        op for op, slot in function.uses[argument] if slot == 1 and isinstance(op.behaviour, Insert) and not op.results
    ]

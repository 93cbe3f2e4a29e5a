"""Put rewrites into a function while it is described. What they replace stays beside them, for the checker."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ir_bridge.describe.describer import Describer
from ir_bridge.describe.terms import TermBuilder, element_given
from ir_bridge.ir.ops import Block, Op, Value, captured
from ir_bridge.model.behaviour import Spelled
from ir_bridge.model.function import Function
from ir_bridge.model.indices import symbols
from ir_bridge.model.terms import Change, Replacement, Rewrite, Term, Unbuildable

Action = Callable[[], object]


@dataclass
class _Edit:
    """What to do around one op of the input. The last three are for loops."""

    before: list[Action] = field(default_factory=list)
    after: list[Action] = field(default_factory=list)
    entering: list[Action] = field(default_factory=list)
    leaving: list[Action] = field(default_factory=list)
    carried: list[list[Value]] = field(default_factory=list)  # A name for each init, argument, next value and result.


def plant(d: Describer, written: Function, rewrites: Sequence[Rewrite]) -> None:
    """`written` is the same function without them."""
    planter = _Planter(d, written)
    for rewrite in rewrites:
        planter.add(rewrite)
    d.steps |= {op: partial(planter.describe, op, edit) for op, edit in planter.edits.items()}


class _Planter:
    def __init__(self, d: Describer, written: Function) -> None:
        self.d, self.written = d, written
        self.edits: dict[Op, _Edit] = defaultdict(_Edit)
        self.threaded: set[tuple[Op, Value]] = set()

    def add(self, rewrite: Rewrite) -> None:
        first = self.written.described[rewrite.changes[0].target]
        builder = TermBuilder(self.d, self.written, first.space)
        for carried, following in rewrite.continuations.items():
            self.carry(rewrite, builder, carried, following, first)
        for part in (part for change in rewrite.changes for part in change.term.parts() if part.kind == "Early"):
            if place := self.earliest(part):
                self.edits[place].after.append(
                    partial(self.building, rewrite, partial(builder.tensor, part, *part.words))
                )
        for change in rewrite.changes:
            action, target = partial(self.change, rewrite, builder, change), self.written.described[change.target]
            site = change.after or self.written.definer(target).source
            assert site is not None
            is_argument = change.after is None and target.owner is None
            if is_argument and site not in self.written.loops:
                raise Unbuildable("only an argument of a counted loop can be replaced", [rewrite])
            (self.edits[site].entering if is_argument else self.edits[site].after).append(action)
            for loop in self.loops_between(rewrite, site, target) if change.after else ():
                self.thread(rewrite, loop, change.target)

    def earliest(self, term: Term) -> Op | None:
        """The op of the input that gives the last of what the term needs, if that is a tensor."""
        written, parts = self.written, list(term.parts())
        if any(part.kind in ("State", "Carried", "Final", "First", "AtVisit") for part in parts):
            return None
        named = [part.value for part in parts if part.kind == "Value" and part.value]
        named += [
            v
            for part in parts
            if part.kind == "Compute" and part.value and part.value.owner
            for v in captured(part.value.owner)
        ]
        sizes = [symbol.value for part in parts if part.step for symbol in symbols(part.step.indices)]
        needed = [written.described.get(value, value) for value in (*named, *sizes) if value]
        if any(value.block is None for value in needed):
            return None
        varying = (
            value
            for value in needed
            if not (value.owner and value.owner.name == "arith.constant" and not value.buffered)
        )
        last = max(varying, key=lambda value: value.number, default=None)
        return last.owner.source if last and last.owner and last in written.names else None

    def loops_between(self, rewrite: Rewrite, site: Op, target: Value) -> list[Op]:
        if site not in self.written.homes:
            raise Unbuildable("a tensor cannot be replaced in the middle of what one op stands for", [rewrite])
        loops, block = [], self.written.homes[site]
        while block is not target.block:
            if block.owner is None or block.owner.source not in self.written.loops or block.parent is None:
                raise Unbuildable("a tensor can be replaced only where its later uses see that", [rewrite])
            loops.append(block.owner.source)
            block = block.parent
        return loops

    def describe(self, op: Op, edit: _Edit) -> None:
        d, stand_in = self.d, op
        if edit.entering or edit.carried:
            inits, arguments, nexts, results = ([names[n] for names in edit.carried] for n in range(4))
            *ops, last = op.body.ops
            ops = [*map(d.step, edit.entering), *ops, *map(d.step, edit.leaving)]
            body = Block([*op.body.arguments, *arguments], [*ops, replace(last, operands=last.operands + nexts)])
            stand_in = replace(op, operands=op.operands + inits, results=op.results + results, regions=[[body]])
        outer, d.source = d.source, op
        for action in edit.before:
            action()
        d.describe_op(op, stand_in)
        for action in edit.after:
            action()
        d.source = outer

    def building(self, rewrite: Rewrite, build: Callable[[], Value]) -> Value:
        """Its ops go by the op at which the rewrite stands."""
        d, start = self.d, len(self.d.block.ops)
        outer, d.source = d.source, rewrite.op
        try:
            value = build()
        except Unbuildable as error:
            raise type(error)(str(error), [rewrite]) from None
        d.source = outer
        d.added |= dict.fromkeys(d.block.ops[start:], rewrite)
        return value

    def change(self, rewrite: Rewrite, builder: TermBuilder, change: Change) -> None:
        kind = change.target.tensor
        new = self.building(rewrite, lambda: builder.typed(builder.tensor(change.term, kind.element), kind))
        self.substitute(rewrite, change.target, old := self.d.get(change.target), new)
        if change.term.kind == "Structured" and change.term.words and old.owner and old.owner.own_blocks:
            body = old.owner.body  # The new gather has taken over its assertions, which would keep it alive.
            assertions = tuple(op for op in body.ops if op.name == "cf.assert")
            body.ops = [op for op in body.ops if op not in assertions]
            self.d.replacements[-1] = self.d.replacements[-1]._replace(assertions=assertions)

    def substitute(self, rewrite: Rewrite, name: Value, old: Value, new: Value) -> None:
        d = self.d
        new = self.building(rewrite, lambda: d.add("spelled", [new], [d.like(new)], Spelled()).result)
        d.replacements.append(Replacement(old, new, rewrite))
        d.bind(name, new)

    def carry(self, rewrite: Rewrite, builder: TermBuilder, carried: Term, following: Term, like: Value) -> None:
        assert carried.loop is not None
        d, edit, names = self.d, self.edits[carried.loop], [Value(like.type) for _ in range(4)]
        element = element_given(following) or like.tensor.element

        def start() -> None:
            init = self.building(rewrite, lambda: builder.tensor(carried.operands[0], element))
            for name in names:
                name.type = init.type
            d.bind(names[0], init)

        def proceed() -> None:
            kind = names[2].tensor
            d.bind(
                names[2], self.building(rewrite, lambda: builder.typed(builder.tensor(following, kind.element), kind))
            )

        builder.carried |= {("Carried", carried): names[1], ("Final", carried): names[3]}
        edit.before.append(start)
        edit.leaving.append(proceed)
        edit.carried.append(names)

    def thread(self, rewrite: Rewrite, loop: Op, name: Value) -> None:
        """A tensor from outside that is replaced within a loop becomes one that the loop carries."""
        if (loop, name) not in self.threaded:
            self.threaded.add((loop, name))
            d, edit = self.d, self.edits[loop]
            edit.carried.append(names := [Value(name.type) for _ in range(4)])
            edit.before.append(lambda: d.bind(names[0], d.get(name)))
            edit.entering.insert(0, lambda: self.substitute(rewrite, name, d.get(names[0]), d.get(names[1])))
            edit.leaving.append(lambda: d.bind(names[2], d.get(name)))
            edit.after.insert(0, lambda: self.substitute(rewrite, name, d.get(names[0]), d.get(names[3])))

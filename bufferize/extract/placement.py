"""Where each tensor lies under a selection, and which options put it there."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from bufferize.egraph.facts import hoisted_block
from bufferize.extract.problem import Node, Problem, Selection, Violation, violation
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Block, Value
from ir_bridge.ir.types import AnyLayout, Layout
from ir_bridge.model.behaviour import Alias, Call, Constant, Foreign, Hold, Join, Loop, Outcome
from ir_bridge.model.indices import static_shape
from ir_bridge.model.layouts import is_dense, join, layout_of
from ir_bridge.model.places import Origin, Place, Root
from ir_bridge.model.plan import Kind


@dataclass(slots=True)
class Merge:
    """How a root of origin MERGE gets its buffer."""

    values: list[Value]
    others: list[Root] = field(default_factory=list)  # Buffers and constants of a callee.
    family: Hashable = None  # Merges of one family take their nth sources together.
    carried: bool = False
    partial: bool = False  # It may be only a part of its source.
    apart: Value | None = None  # It is whichever source this tensor is not in.
    layout: AnyLayout | None = None  # Where it does not follow from the sources.


class Placement:
    def __init__(self, problem: Problem, chosen: Selection) -> None:
        self.function, self.intact = problem.function, problem.intact
        self.forms = {d.value: o for d, o in chosen.items() if d.value and d.kind in ("destination", "form")}
        self.places: dict[Value, Place] = {}
        self.parents: dict[Value, Value] = {}  # The tensor of whose place its own is a view.
        self.merges: dict[Root, Merge] = {}
        self.takers: dict[Root, list[Root]] = defaultdict(list)  # The merges that have a root among their sources.
        self.cycles: list[Violation] = []
        self._depths: dict[Value, int] = {}
        self._turns: dict[Value, list[Node]] = {}  # The options by which a loop's result is back in one of its inits.
        self._shared: dict[Hashable, Root] = {}
        for value in self.function.tensors:
            if value in self.forms and value not in self.places:
                self._resolve(value)
        if self.merges and not self.cycles:
            self._connect_merges()

    def path(self, value: Value, while_: Callable[[Value], bool] = lambda _: True) -> list[Node]:
        """The options that lead from the value towards its root, as long as the next tensor passes the test."""
        reasons = [self.forms[value], *self._turns.get(value, ())]
        while value in self.parents and while_(value := self.parents[value]):
            reasons.append(self.forms[value])
            reasons += self._turns.get(value, ())
        return reasons

    def between(self, a: Value, b: Value) -> list[Node]:
        """The options that fix where two tensors lie relative to each other."""
        reasons: list[Node] = []
        while a is not b:
            if self._depths[a] < self._depths[b]:
                a, b = b, a
            if a not in self.parents:
                return [*reasons, self.forms[a], self.forms[b]]
            reasons.append(self.forms[a])
            reasons += self._turns.get(a, ())
            a = self.parents[a]
        return reasons

    def suspects(self, is_bad: Callable[[Place], bool]) -> Callable[[Value], bool]:
        """Whether `trace` would find something. It takes one pass for all tensors, where that takes one for each."""
        starts = (root for root in self.merges if any(map(is_bad, root.sources)))
        bad = set(post_order(starts, self.takers.__getitem__))
        return lambda value: is_bad(place := self.places[value]) or place.root in bad

    def trace(
        self, value: Value, is_bad: Callable[[Place], bool], is_fine: Callable[[Place], bool] = lambda _: False
    ) -> list[Node] | None:
        """The options through which the tensor may lie in a bad place, if it may."""
        pending, trail = [value], dict[Value, Value]()
        seen: set[Root] = set()
        for value in pending:
            place = self.places[value]
            if is_fine(place):
                continue
            merge = self.merges.get(place.root)
            if is_bad(place) or (merge and any(map(is_bad, merge.others))):
                reasons = self.path(value, lambda parent: is_bad(self.places[parent]) or not is_bad(place))  # noqa: B023
                while value is not pending[0]:
                    reasons += self.path(value := trail[value])
                return reasons
            if merge and place.root not in seen:
                seen.add(place.root)
                pending += merge.values
                trail |= {source: value for source in merge.values if source not in trail}
        return None

    def everything(self, value: Value, while_: Callable[[Value], bool] = lambda _: True) -> list[Node]:
        """The options behind the tensor's place, along every way into a merge or a join."""
        reasons, pending, seen = [], [value], {value}
        while pending:
            reasons.append(self.forms[value := pending.pop()])
            joined = self.function.joins.get(value)
            sources = [self.parents[value]] if value in self.parents else []
            if joined and self.forms[value].kind is not Kind.STAY:
                sources += [source for source, _ in joined.sources if source in self.places]
                sources += [joined.follows] if joined.follows else []
            elif not sources and (merge := self.merges.get(self.places[value].root)):
                sources = merge.values
            fresh = [source for source in sources if source not in seen and while_(value)]
            seen.update(fresh)
            pending += fresh
        return reasons

    def _resolve(self, start: Value) -> None:
        stack = {start: None}  # In order; chains are too long for recursion.
        while stack:
            value = next(reversed(stack))
            missing = next((source for source in self._inputs(value) if source not in self.places), None)
            if missing is not None and missing not in stack:
                stack[missing] = None
                continue
            if missing is None:
                self.places[value] = self._place(value)
            else:
                cycle = [self.forms[member] for member in list(stack)[list(stack).index(missing) :]]
                self.cycles.append(violation(cycle, "two buffers would each be a view of the other", cycle[0].op))
                self.places[value] = self._root(Origin.BUFFER, value, self.function.body)
            self._depths.setdefault(value, 0)
            stack.popitem()

    def _inputs(self, value: Value) -> list[Value]:
        option = self.forms[value]
        if option.source:
            return [option.source]
        joined = self.function.joins.get(value)
        if joined and not joined.carried:
            if joined.follows and self.forms[joined.follows].kind is Kind.STAY:
                return [joined.follows]
            return self._after_turns(value, joined) or [source for source, _ in joined.sources]
        op = option.op
        if isinstance(op.behaviour, Call) and (outcome := op.behaviour.summary.outcomes[op.results.index(value)]):
            if outcome.is_argument is not None:
                return [op.operands[outcome.is_argument]]
            return [] if outcome.is_result is None else [op.results[outcome.is_result]]
        return []

    def _after_turns(self, result: Value, joined: Join) -> list[Value]:
        """The init whose buffer comes out last, if a loop of known length only passes its buffers round.

        Until that can be told, a tensor that must be placed first.
        """
        loop, argument, joins = joined.op.behaviour, joined.follows, self.function.joins
        if not (argument and isinstance(loop, Loop) and loop.trips and not loop.parallel):
            return []
        passed: list[Value] = []
        while argument not in passed:
            passed.append(argument)
            if (place := self.places.get(following := joins[argument].sources[-1][0])) is None:
                return [following]
            argument = place.root.value
            if place not in self.merges or not self.merges[place.root].carried or joins[argument].op is not joined.op:
                return []
        start = passed.index(argument)
        last = passed[loop.trips if loop.trips < start else start + (loop.trips - start) % (len(passed) - start)]
        self._turns[result] = [reason for one in passed for reason in self.path(joins[one].sources[-1][0])]
        return [joins[last].sources[0][0]]

    def _place(self, value: Value) -> Place:
        option, function = self.forms[value], self.function
        op, inputs = option.op, self._inputs(value)
        assert value.block is not None
        joined = function.joins.get(value)
        if inputs and (option.source or not joined or self._collapses(joined, inputs)):
            # The shortest way through a branch passes none of its updates, so their faults can be mended at once.
            parent = min(inputs, key=self._depths.__getitem__) if joined else inputs[0]
            place = self.places[parent]
            for step in option.steps:
                place = place.view(step)
            self.parents[value], self._depths[value] = parent, self._depths[parent] + 1
            return place
        if joined:
            family = joined.op if value.owner else value.block
            return self._merge(value, Merge([source for source, _ in joined.sources], [], family, joined.carried))
        if argument := function.arguments.get(value):
            writable = bool(argument.writable) and value not in self.intact
            return self._root(Origin.ARGUMENT, value, value.block, writable, argument.type.layout)
        match op.behaviour:
            case Constant(contents):
                return self._root(Origin.CONSTANT, value, function.body, False, key=contents)
            case Foreign(key, kind, writable, is_staged):
                origin, block = (Origin.GLOBAL, None) if isinstance(key, str) else (Origin.FOREIGN, key.block)
                root = self._root(origin, value, block or function.body, writable, kind.layout, key)
                root.is_staged = is_staged
                root = root if is_staged else self._shared.setdefault(key, root)
                root.writable |= writable
                return root
            case Alias():
                return self._merge(value, Merge(op.operands[:1], partial=True))
            case Call(summary=summary):
                outcome = summary.outcomes[op.results.index(value)]
                assert outcome is not None
                return self._outcome(value, outcome)
        if option.kind is Kind.UNUSED:
            return self._merge(value, Merge(op.operands[:2], apart=op.operands[2]))
        root = self._root(
            Origin.BUFFER, value, hoisted_block(op) if option.kind is Kind.HOISTED_BUFFER else value.block
        )
        root.clamped = _is_unguarded(root)
        root.layout = (isinstance(op.behaviour, Hold) and op.behaviour.layout) or root.layout
        return root

    def _collapses(self, joined: Join, inputs: list[Value]) -> bool:
        """Whether every way into the join gives one place, which can be named outside its op."""
        place = self.places[inputs[0]]
        blocks = [place.root.block, *(symbol.value.block for symbol in place.symbols if symbol.value)]
        visible = all(block and block.encloses(joined.op.block) for block in blocks)
        return visible and all(self.places[source] is place for source in inputs)

    def _root(
        self,
        origin: Origin,
        value: Value,
        block: Block,
        writable: bool = True,
        layout: AnyLayout | None = None,
        key: object = None,
    ) -> Root:
        root = Root(origin, value, block, writable, key)
        root.layout = layout or Layout.row_major(static_shape(value.shape or ()))
        return root

    def _merge(self, value: Value, merge: Merge) -> Root:
        assert value.block is not None
        root = Root(Origin.MERGE, value, value.block)
        root.layout, self.merges[root] = merge.layout, merge
        return root

    def _outcome(self, value: Value, outcome: Outcome) -> Root:
        call, block = value.owner, value.block
        assert call is not None and block is not None
        others = []
        for number in sorted(outcome.buffers):
            root = self._root(Origin.RETURNED, call.results[number], block, layout=outcome.type.layout)
            others.append(self._shared.setdefault((call, number), root))
        others += [self._root(Origin.CONSTANT, value, self.function.body, False, key=c) for c in outcome.constants]
        if not (outcome.arguments or outcome.constants) and outcome.buffers == {call.results.index(value)}:
            others[0].layout = outcome.type.layout
            return others[0]
        arguments = [call.operands[slot] for slot in sorted(outcome.arguments)]
        return self._merge(value, Merge(arguments, others, partial=True, layout=outcome.type.layout))

    def _connect_merges(self) -> None:
        """Find each merge's sources, and the most precise layout that suits them all."""
        for root, merge in self.merges.items():
            root.sources = [*(self.places[value] for value in merge.values), *merge.others]
            for source in root.sources:
                self.takers[source.root].append(root)
        inferred = sorted((root for root in self.merges if not root.layout), key=lambda root: root.value.number)
        changed = True
        while changed:
            changed = False
            for root in inferred:
                layout = self._joined_layout(root)
                changed, root.layout = changed or layout != root.layout, layout
        for root in inferred:
            root.layout = root.layout or Layout.unknown(len(root.shape or ()))

    def _joined_layout(self, root: Root) -> AnyLayout | None:
        joined = self.function.joins.get(root.value)
        if joined and joined.follows:
            return self.places[joined.follows].layout
        shape = static_shape(root.shape or ())
        layouts = [root.layout] if isinstance(root.layout, Layout) else []
        for source in root.sources:
            if source.root.layout:
                for view in source.chain():
                    view.layout = None
                layout = layout_of(source)
                if is_dense(layout, source.shape):
                    layouts.append(Layout.row_major(shape))
                elif isinstance(layout, Layout) and root.shape is not None and source.shape is not None:
                    layouts.append(layout)
                else:
                    layouts.append(Layout.unknown(len(shape)))
        return join(layouts, shape) if layouts else None


def _is_unguarded(root: Root) -> bool:
    """A loop that never runs may be all that keeps a size from being negative."""
    hold = root.value.owner and root.value.owner.behaviour
    return root.block is not root.value.block or (isinstance(hold, Hold) and hold.unguarded)

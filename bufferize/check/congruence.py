"""Prove tensors equal by what their ops do. It holds for any sizes, and takes one or two passes over the function."""

from collections.abc import Hashable
from dataclasses import replace
from math import inf

from bufferize.check.elements import Claim, moved_from, scalar_of
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Constant, Insert, Loop, Spelled
from ir_bridge.model.function import Function
from ir_bridge.model.indices import Index, Symbol, product, symbols, terms, variable
from ir_bridge.model.places import Box, Place, Step, disjoint

Node = Hashable  # A tensor, or a term that stands for one.


class Congruence:
    def __init__(self, function: Function) -> None:
        self.function = function
        self._leaders: dict[Node, Node] = {}
        self._fills: dict[Node, Hashable] = {}
        self._insertions: dict[Node, list[tuple[Value, Value, Box | None]]] = {}  # Piece, destination and window.
        self._exits: dict[Node, list[Value]] = {}  # The carried tensors that end up in each class.
        self._views: dict[Value, Place] = {}  # As a view of the tensor that it comes from, in normal form.
        self._changed = True
        self._looks_far = False
        self._tiled: dict[Step | None, dict[Value, None]] = {}  # By window, what the loops that insert it carry.
        for op in function.ops:
            block = op.block if isinstance(op.behaviour, Insert) else None
            while block and isinstance(op.behaviour, Insert):
                carried = (v for v in block.arguments if v in function.joins and function.joins[v].carried)
                self._tiled.setdefault(op.behaviour.window, {}).update(dict.fromkeys(carried))
                block = block.parent

    def proves(self, claim: Claim) -> bool:
        if not claim.source.buffered:
            return self._fills.get(self.find(claim.value)) == scalar_of(claim.source)
        node, place = self.find(claim.source), self._views[claim.source]
        for step in claim.steps:
            node, place = self.find(("view", node, step)), place.view(step)
        return self.find(claim.value) in (node, self.find(place))

    def refine(self) -> bool:
        """One more pass, unless the last one found nothing new. Slow reasoning waits until the rest has stalled."""
        if not self._changed and self._looks_far:
            return False
        self._looks_far, self._changed = self._looks_far or not self._changed, False
        for value in self.function.tensors:
            self._visit(value)
        return True

    def find(self, node: Node) -> Node:
        while (leader := self._leaders.get(node)) is not None:
            self._leaders[node] = node = self._leaders.get(leader, leader)
        return node

    def _unite(self, kept: Node, other: Node) -> None:
        """The earliest tensor leads its class, so that terms made from it stay the same."""
        kept, other = self.find(kept), self.find(other)
        if kept == other:
            return
        if isinstance(other, Value) and not (isinstance(kept, Value) and kept.number < other.number):
            kept, other = other, kept
        self._leaders[other], self._changed = kept, True
        if other in self._fills:
            self._fills.setdefault(kept, self._fills[other])
        if other in self._insertions:
            self._insertions.setdefault(kept, []).extend(self._insertions.pop(other))
        if other in self._exits:
            self._exits.setdefault(kept, []).extend(self._exits.pop(other))

    def _fill(self, value: Value, scalar: Hashable | None) -> None:
        if scalar is not None and self.find(value) not in self._fills:
            self._fills[self.find(value)], self._changed = scalar, True

    def _visit(self, value: Value) -> None:
        op, is_new = value.owner, value not in self._views
        behaviour, moved = op and op.behaviour, moved_from(value)
        if is_new:
            self._views[value] = self._views[moved[0]].view(moved[1]) if moved else Place(None, None, value.shape)
            self._unite(value, self._views[value])
        if moved:
            self._view(value, *moved)
        elif op and isinstance(behaviour, Insert):
            piece, destination = op.operands
            self._insertions.setdefault(self.find(value), []).extend([(piece, destination, behaviour.window)] * is_new)
            self._insert(value, piece, destination, behaviour.window)
        elif isinstance(behaviour, Access) and behaviour.fill:
            self._fill(value, scalar_of(behaviour.fill))
        elif isinstance(behaviour, Constant) and behaviour.splat:
            self._fill(value, scalar_of(behaviour.splat))
        elif is_new and (join := self.function.joins.get(value)) and join.follows:
            self._exits.setdefault(self.find(value), []).append(join.follows)
        if op and isinstance(behaviour, Spelled):
            for spelling in op.operands:
                self._unite(value, spelling)
            front: Node = behaviour.pieces[0] if behaviour.pieces else value
            for piece in behaviour.pieces[1:]:
                front = ("join", self.find(front), self.find(piece), behaviour.axis)
            self._unite(value, front)
        if (scalar := self._fills.get(self.find(value))) is not None and value.shape is not None:
            self._unite(value, ("fill", scalar, value.shape))

    def _view(self, value: Value, source: Value, step: Step | None) -> None:
        if step is None or _is_whole(step, source):
            return self._unite(value, source)
        self._unite(value, ("view", self.find(source), step))
        self._fill(value, self._fills.get(self.find(source)))
        for piece in self._inserted_at(step, source):
            self._unite(value, piece)
        for argument in self._tiled.get(step, ()):
            tiles = [("view", self.find(v), step) for v in (self.function.joins[argument].sources[0][0], argument)]
            if self.find(value) in map(self.find, tiles) and self._is_untouched(argument, step):
                self._unite(*tiles)
        return None

    def _inserted_at(self, step: Step, source: Value) -> list[Value]:
        """The pieces that were put into this window, and that no later insertion touches."""
        pieces, reached, whole = [], [source], Place(None, None, source.shape)
        for tensor in reached:
            for piece, destination, window in self._insertions.get(self.find(tensor), ()):
                if window == step and 0 not in window.strides:
                    pieces.append(piece)
                elif self._looks_far and window and isinstance(step, Box) and destination not in reached:
                    is_apart = disjoint(Place(whole, window, window.shape), Place(whole, step, step.shape))
                    reached += [destination] * is_apart
        return pieces

    def _insert(self, value: Value, piece: Value, destination: Value, window: Box | None) -> None:
        if window is None or _is_whole(window, destination):
            return self._unite(value, piece)
        self._unite(value, ("insert", self.find(piece), self.find(destination), window))
        scalar = self._fills.get(self.find(piece))
        is_same_fill = scalar is not None and scalar == self._fills.get(self.find(destination))
        if is_same_fill or self.find(piece) == self.find(("view", self.find(destination), window)):
            self._unite(value, destination)
        return None

    def _is_untouched(self, argument: Value, window: Step) -> bool:
        """Whether each iteration changes only this window, and so finds it as the init has it."""
        loop = self.function.joins[argument].op
        if not (isinstance(window, Box) and isinstance(loop.behaviour, Loop) and self._writes_only(argument, window)):
            return False
        return loop.behaviour.parallel or _moves_on(window, argument, loop, loop.behaviour)

    def _writes_only(self, argument: Value, window: Box) -> bool:
        join = self.function.joins[argument]
        if len(join.sources) == 1:
            uses = self.function.uses[argument]
            inserts = [op.behaviour for op, slot in uses if slot == 1 and op.name == "insert" and not op.results]
            return all(isinstance(insert, Insert) and insert.window == window for insert in inserts)
        following, carried = self.find(join.sources[1][0]), self.find(argument)
        if any(self.find(d) == carried and w == window for _, d, w in self._insertions.get(following, ())):
            return True
        return any(
            self.find(self.function.joins[other].sources[0][0]) == carried and self._writes_only(other, window)
            for other in self._exits.get(following, ())
            if other.number > argument.number
        )


def _is_whole(step: Step, source: Value) -> bool:
    return step.shape == source.shape and (not isinstance(step, Box) or step.only_reshapes(source.shape))


def _moves_on(window: Box, carried: Value, op: Op, loop: Loop) -> bool:
    """Whether the window of any earlier iteration misses this one's."""
    if not loop.induction:
        return False
    counter, step = loop.induction
    earlier: dict[Symbol, Index] = {}
    for symbol in symbols(window.indices):
        if variable(symbol) == counter:
            earlier[symbol] = counter - variable(Symbol(None, None, 1, inf)) * step
        elif symbol.value and op.body.encloses(symbol.value.block):
            earlier[symbol] = variable(Symbol(None, None, symbol.low, symbol.high))

    def then(indices: tuple[Index, ...]) -> tuple[Index, ...]:
        return tuple(
            sum((product(earlier.get(s, variable(s)) for s in factors) * n for factors, n in terms(index)), 0)
            for index in indices
        )

    whole = Place(None, None, carried.shape)
    before = replace(window, offsets=then(window.offsets), strides=then(window.strides), shape=then(window.shape))
    return disjoint(Place(whole, window, window.shape), Place(whole, before, before.shape))

"""Encode what a function's structured ops compute as the terms of `rules/ops/structured.egg`.

The terms within an op are values with negative numbers.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from bufferize.egraph.term_facts import TermFacts
from ir_bridge.describe.scalar_ops import COMMON, DIALECTS, PREDICATES, is_float, is_integer, number_of, spelling
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import BOOLEAN, OtherType, Type
from ir_bridge.model import subscripts as subs
from ir_bridge.model.behaviour import Access, Constant, Loops
from ir_bridge.model.indices import Shape
from ir_bridge.model.places import Box, Step
from ir_bridge.model.subscripts import Extents, Subscripts, broadcast, straight
from ir_bridge.model.terms import Malformed

_COMMON = {name: constructor for constructor, names in COMMON.items() for name in names}
_COMMUTATIVE = ("Add", "Mul", "Max", "Min")
_USUAL_TYPES = ("i1", "i8", "i16", "i32", "i64", "index", "f16", "bf16", "f32", "f64")  # That a rule may cast to.


class _Node(NamedTuple):
    number: int
    shape: Extents = ()
    element: Type | None = None  # None where its surroundings give the type.
    runs: bool = False  # It uses a reduction's result so far.


class _Frame(NamedTuple):
    """The axes of a term: what each loop of the op is in them, and their sizes."""

    loops: Subscripts
    sizes: Extents
    sees_through: bool = True  # Transposes and broadcasts become subscripts of their sources.


def state_ops(facts: TermFacts) -> None:
    _OpFacts(facts).state()


class _OpFacts:
    def __init__(self, facts: TermFacts) -> None:
        self.facts, self.rows = facts, facts.geometry.rows
        self._nodes: dict[tuple[object, ...], _Node] = {}

    def state(self) -> None:
        cores = [value for value, core in self.facts.cores.items() if value is core]
        for core in cores:
            self._describe(self.tensor(core))
            if (name := self.facts.names.get(core)) and name.owner:
                self.add("op-name", core.number, name.owner.name)
            with suppress(Malformed):  # What has no such term stays a leaf.
                self._define(core)
        for kind in dict.fromkeys([*map(OtherType, _USUAL_TYPES), *(core.tensor.element for core in cores)]):
            if is_integer(kind) or is_float(kind):
                self.add("integer-type" if is_integer(kind) else "float-type", kind.text)

    def add(self, name: str, *columns: Any) -> None:
        self.rows[f"stated-{name}"].append(tuple(c.number if isinstance(c, _Node) else c for c in columns))

    def _describe(self, node: _Node) -> _Node:
        if node.element and not node.runs:
            self.add("rank", node, len(node.shape))
            self.add("element-type", node, node.element.text)
        return node

    def node(self, name: str, *columns: Any, shape: Extents | None = None, element: Type | None = None) -> _Node:
        if (key := (name, *columns)) not in self._nodes:
            parts = [column for column in columns if isinstance(column, _Node)]
            runs = name == "Running" or (name != "Reduce" and any(part.runs for part in parts))
            shape = broadcast(*(part.shape for part in parts)) if shape is None else shape
            self._nodes[key] = made = self._describe(_Node(-1 - len(self._nodes), shape, element, runs))
            self.add(name, made, *columns)
            if name in _COMMUTATIVE:
                self.add(name, made, *columns[::-1])
        return self._nodes[key]

    def tensor(self, core: Value) -> _Node:
        return _Node(core.number, core.sizes, core.tensor.element)

    def _define(self, core: Value) -> None:
        op, function, rank = core.owner, self.facts.function, len(core.sizes)
        if core in self.facts.viewed:
            self.equate(core, self.read(core, straight(rank), _Frame((), core.sizes)), rank)
        if not op or op.results[1:] or op in function.effects or not isinstance(access := op.behaviour, Access):
            return
        if any(v.buffered and (v not in self.facts.cores or v.space != core.space) for v in op.operands):
            return
        if op.name == "linalg.softmax" and int(op.attributes["dimension"]) == rank - 1:
            self.equate(core, self._softmax(self.tensor(self.facts.cores[op.operands[0]])), rank)
        if (loops := access.loops) is None or access.fill or access.remap or access.repeats_body:
            return
        if not (loops.uses_index or loops.keeps_operands) and len(loops.sizes) + rank <= len(subs.LETTERS):
            _Body(self, op, loops).define()

    def _softmax(self, x: _Node) -> _Node:
        def reduced(name: str, body: _Node, start: float) -> _Node:
            step, init = self.node(name, self.node("Running"), body, element=x.element), self.node("Literal", start)
            return self.node("Reduce", 1, step, init, shape=x.shape[:-1], element=x.element)

        shifted = self.node("Sub", x, reduced("Max", x, float("-inf")), element=x.element)
        weights = self.node("Exp", shifted, element=x.element)
        return self.node("Div", weights, reduced("Add", weights, 0.0), element=x.element)

    def equate(self, core: Value, node: _Node, rank: int) -> None:
        """The node is the tensor without the axes from `rank` on, which have size 1."""
        if not node.element:
            return
        if len(node.shape) == rank and _has_sizes(node.shape, core.sizes):
            self.add("same", self._squeezed(core, rank), node)
        if len(node.shape) != len(core.sizes) or not _has_sizes(node.shape, core.sizes):
            self.add("Spread", core.number, node, self.facts.geometry.shape(core.sizes))

    def _squeezed(self, core: Value, rank: int) -> _Node:
        if rank == len(core.sizes):
            return self.tensor(core)
        view = Box.remap([axis if axis < rank else None for axis in range(len(core.sizes))], core.sizes[:rank])
        whole = self.tensor(core)
        return self.node("View", whole, self.facts.geometry.number(view), shape=view.shape, element=whole.element)

    def read(self, core: Value, at: Subscripts, frame: _Frame) -> _Node:
        while frame.sees_through and core in self.facts.viewed:
            source, step = self.facts.viewed[core]
            if (axes := _axes(step, source.sizes)) is None:
                break
            core, at = source, tuple(() if axis is None else at[axis] for axis in axes)
        units = {axis for axis, size in enumerate(frame.sizes) if size == 1}
        at = tuple(one or (((n, 1),) if n in units and core.sizes[n] == 1 else ()) for n, one in enumerate(at))
        while at and not at[-1] and core.sizes[len(at) - 1] == 1:
            at = at[:-1]
        source_node = self._squeezed(core, len(at))
        if at == straight(len(at)):
            return source_node
        shape = subs.placed(source_node.shape, at)
        return self.node("At", source_node, subs.spelled(at), shape=shape, element=source_node.element)

    def scalar_behind(self, value: Value) -> Value | None:
        """The one that all elements of a tensor are."""
        core = self.facts.cores[value]
        while core in self.facts.viewed:
            core = self.facts.viewed[core][0]
        match core.owner and core.owner.behaviour:
            case Access(fill=scalar) | Constant(splat=scalar):
                return scalar
        return None

    def scalar(self, value: Value, is_typed_by_others: bool) -> _Node:
        if value.owner and value.owner.name == "arith.constant":
            attribute = value.owner.attributes["value"]
            if is_typed_by_others and (number := number_of(attribute)) is not None:
                return self.node("Literal", number)
            if is_integer(value.type) or is_float(value.type):
                return self.node("Constant", str(attribute), element=value.type)
        if value.number < 0 or not isinstance(value.type, OtherType):
            raise Malformed("it has no number")
        self.facts.values[value.number] = value
        return self._describe(_Node(value.number, (), value.type))


class _Body:
    """Of one op. Its result's axes come first, and the loops of its reduction follow in their order."""

    def __init__(self, facts: _OpFacts, op: Op, loops: Loops) -> None:
        self.facts, self.op, self.loops = facts, op, loops
        self.makers = {result: inner for inner in op.body.ops for result in inner.results}
        self.maps = [_subscripts(mapping.results) for mapping in loops.maps]
        self.walk = self._result_loops()
        self.reduced = [loop for loop in range(len(loops.sizes)) if loop not in self.walk]

    def _result_loops(self) -> list[int | None]:
        """For each axis of the result, but for those at the end that only keep a reduced one's place."""
        walk = [subs.loop_of(subscript) for subscript in self.maps[-1]]
        for axis, (subscript, size) in enumerate(zip(self.maps[-1], self.op.result.sizes, strict=True)):
            if walk[axis] is None and (subscript or size != 1):
                raise Malformed("it does not write each element")
            if walk[axis] is None and self.loops.sizes[axis : axis + 1] == [1] and axis not in walk:
                walk[axis] = axis
        while walk and walk[-1] is None:
            walk.pop()
        if any(loop is not None and walk.count(loop) > 1 for loop in walk):
            raise Malformed("it writes a diagonal")
        return walk

    def _frame(self, order: Sequence[int | None], sees_through: bool) -> _Frame:
        loops = tuple(((order.index(n), 1),) if n in order else () for n in range(len(self.loops.sizes)))
        return _Frame(loops, tuple(1 if n is None else self.loops.sizes[n] for n in order), sees_through)

    def define(self) -> None:
        yielded, rank = self.op.body.terminator.operands[0], len(self.walk)
        for sees_through in (True, False):  # Without a broadcast, nothing may be left to give a loop its size.
            frame = self._frame([*self.walk, *self.reduced], sees_through)
            body = self._typed(self._value(yielded, frame))
            if not self.reduced:
                return self.facts.equate(self.op.result, body, rank)
            if len(body.shape) == len(frame.sizes) and _has_sizes(body.shape[rank:], frame.sizes[rank:]):
                init = self._init(body, frame)
                shape, element = broadcast(body.shape[:rank], init.shape), self.op.result.tensor.element
                total = self.facts.node("Reduce", len(self.reduced), body, init, shape=shape, element=element)
                self.facts.equate(self.op.result, total, rank)
                return self._product(total, init, yielded)
        return None

    def _init(self, body: _Node, frame: _Frame) -> _Node:
        init, rank = self.op.operands[-1], len(self.walk)
        scalar = self.facts.scalar_behind(init)
        if scalar and _has_sizes(body.shape[:rank], frame.sizes[:rank]):
            return self.facts.scalar(scalar, bool(body.element))
        at = straight(rank) + ((),) * (len(init.sizes) - rank)
        return self.facts.read(self.facts.facts.cores[init], at, _Frame((), frame.sizes[:rank], False))

    def _product(self, total: _Node, init: _Node, yielded: Value) -> None:
        running, sum_ = self.op.body.arguments[-1], self.makers.get(yielded)
        if not (sum_ and spelling(sum_) in COMMON["Add"] and running in sum_.operands and len(self.reduced) == 1):
            return
        product = self.makers.get(sum_.operands[sum_.operands[0] is running])
        if not (product and spelling(product) in COMMON["Mul"] and self.walk):
            return
        walk, inner = self.walk, self.reduced
        as_matrix = [([*walk[:-1], *inner], [*walk[:-2], *inner, walk[-1]])] if walk[1:] else []
        for orders in (*as_matrix, ([*walk, *inner], [*walk[:-1], *inner])):
            for factors in (product.operands, product.operands[::-1]):
                pairs = list(zip(factors, orders, strict=True))
                if all(self._loops_of(factor) <= set(order) for factor, order in pairs):
                    for sees_through in (True, False):
                        a, b = (self._typed(self._value(f, self._frame(order, sees_through))) for f, order in pairs)
                        if self._is_factor(a, orders[0]) and self._is_factor(b, orders[1]):
                            self.facts.add("Gemm", total, a, b, init)
                    return

    def _is_factor(self, node: _Node, order: Sequence[int | None]) -> bool:
        """A matrix must have its own sizes. The windows of a convolution's input do not."""
        sizes = self._frame(order, False).sizes
        return len(node.shape) == len(order) and not node.runs and _has_sizes(node.shape[-2:], sizes[-2:])

    def _loops_of(self, value: Value) -> set[int]:
        arguments, needed = self.op.body.arguments, {value}
        for inner in reversed(self.op.body.ops):
            needed.update(() if needed.isdisjoint(inner.results) else inner.operands)
        return subs.loops_in(one for a, at in zip(arguments, self.maps, strict=False) if a in needed for one in at)

    def _typed(self, operand: _Node | Value, is_typed_by_others: bool = False) -> _Node:
        return operand if isinstance(operand, _Node) else self.facts.scalar(operand, is_typed_by_others)

    def _value(self, wanted: Value, frame: _Frame) -> _Node | Value:
        """A scalar from outside, or a constant, is left to its user, which knows whether it needs a type."""
        needed, known = {wanted}, dict[Value, _Node | Value]()
        for inner in reversed(self.op.body.ops):
            needed.update(() if needed.isdisjoint(inner.results) else inner.operands)
        for slot, argument in enumerate(self.op.body.arguments):
            if argument in needed:
                known[argument] = self._argument(slot, frame)
        for inner in self.op.body.ops[:-1]:
            if not needed.isdisjoint(inner.results) and inner.name != "arith.constant":
                known[inner.result] = self._applied(inner, [known.get(value, value) for value in inner.operands])
        return known.get(wanted, wanted)

    def _argument(self, slot: int, frame: _Frame) -> _Node | Value:
        operand = self.op.operands[slot]
        if self.reduced and slot == len(self.op.operands) - 1:
            return self.facts.node("Running")
        if scalar := (frame.sees_through and self.facts.scalar_behind(operand) if operand.buffered else operand):
            return scalar
        return self.facts.read(self.facts.facts.cores[operand], subs.composed(self.maps[slot], frame.loops), frame)

    def _applied(self, op: Op, given: list[_Node | Value]) -> _Node:
        if not op.name.startswith(DIALECTS) or len(op.results) != 1 or not 1 <= len(given) <= 3:
            raise Malformed("it is no plain scalar op")
        first, text, kind = int(op.name == "arith.select"), spelling(op), op.result.type
        is_typed = any(one.element if isinstance(one, _Node) else not _is_constant(one) for one in given[first:])
        operands = [self._typed(one, is_typed and n >= first) for n, one in enumerate(given)]
        types, node = {operand.type for operand in op.operands[first:]}, self.facts.node
        if len(types) > 1 or (types != {kind} and given[1:] and op.name not in PREDICATES):
            raise Malformed("its operands do not tell its type")
        if op.name in PREDICATES and text.count("=") == 1:
            predicate = PREDICATES[op.name][int(str(op.attributes["predicate"]).split()[0])]
            return node("Compare", predicate, *operands, element=BOOLEAN)
        if types != {kind} and not given[1:]:
            return node("Cast", text, *operands, kind.text, element=kind)
        element = kind if op.name in PREDICATES or any(operand.element for operand in operands[first:]) else None
        general = node(f"Apply{len(operands)}", text, *operands, element=element)
        if text in _COMMON:
            self.facts.add("same", general, node(_COMMON[text], *operands, element=element))
        return general


def _is_constant(value: Value) -> bool:
    return bool(value.owner and value.owner.name == "arith.constant")


def _subscripts(expressions: Sequence[Any]) -> Subscripts:
    found = [subs.of_affine(expression) for expression in expressions]
    if any(one is None or any(factor < 0 for _, factor in one) for one in found):
        raise Malformed("its maps are no sums")
    return tuple(one for one in found if one is not None)


def _has_sizes(shape: Extents, sizes: Extents) -> bool:
    """Whether a term spans these axes by itself. Dynamic sizes of one loop are equal wherever its op is defined."""
    return all((own in (None, 1)) == (size == 1) for own, size in zip(shape, sizes, strict=False))


def _axes(step: Step, source: Shape) -> Sequence[int | None] | None:
    """For a view that takes all of its source and keeps each axis in one piece: which of its own runs along each."""
    if isinstance(step, Box):
        return step.axes if step.takes_all(source) else None
    moving = [axis for axis, size in enumerate(step.shape) if size != 1]
    if [step.shape[axis] for axis in moving] != [size for size in source if size != 1]:
        return None
    remaining = iter(moving)
    return [None if size == 1 else next(remaining) for size in source]

"""Turn the terms of `rules/ops/structured.egg` into structured ops and loops. A mistake raises `Malformed`."""

from collections.abc import Mapping
from dataclasses import replace

from bufferize.egraph.term_facts import TermFacts
from bufferize.extract.blocks import Blocks
from bufferize.extract.expressions import POINTWISE, REDUCTIONS, Kind, Kinds, compares, conditions, element_of
from ir_bridge.describe.linalg import built, yielding
from ir_bridge.describe.scalar_ops import COMMON, comparison, is_integer
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import BOOLEAN, INDEX, OtherType
from ir_bridge.model import subscripts as subs
from ir_bridge.model.indices import Index, Shape, Symbol, variable
from ir_bridge.model.subscripts import Extents, Subscripts, broadcast, extents_text
from ir_bridge.model.terms import Malformed, Term
from ir_bridge.model.windows import whole


class Kernels:
    """For the terms of one offer."""

    def __init__(self, facts: TermFacts, kinds: Kinds, target: Value, continuations: Mapping[Term, Term]) -> None:
        self.kinds, self.scalars, self.continuations = kinds, kinds.scalars, continuations
        self.blocks = Blocks(facts, kinds, target)
        self._lowered: dict[tuple[Term, OtherType], Term] = {}
        self._cut: dict[Term, Term] = {}
        self._counters: dict[Term, Index] = {}  # Of the loops that are being made.
        self._loops: dict[Term, tuple[Term, list[Term]]] = {}
        kinds.settle(continuations)

    def replacement(self, term: Term, old: Value) -> Term:
        shape, element = self.kinds.of(term).shape, old.tensor.element
        sizes = zip(shape, old.sizes, strict=False)
        if shape and (
            len(shape) != len(old.sizes) or any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in sizes)
        ):
            raise Malformed(f"it has the shape {extents_text(shape)}, and is to replace {extents_text(old.sizes)}")
        return self._shaped(term, element, old.sizes) if None in shape or not shape else self.tensor(term, element)

    def _shaped(self, term: Term, element: OtherType, shape: Shape) -> Term:
        is_right = self.kinds.of(term).shape == shape
        return self.tensor(term if is_right else Term("Spread", (term,), whole(shape)), element)

    def tensor(self, term: Term, element: OtherType) -> Term:
        if (term, element) not in self._lowered:
            if (own := self.kinds.of(term).element) not in (None, element):
                raise Malformed(f"it has {own and own.text} where {element.text} belongs")
            self._lowered[term, element] = self._lower(term, element)
        return self._lowered[term, element]

    def _lower(self, term: Term, element: OtherType) -> Term:
        shape, operands = self.kinds.of(term).shape, term.operands
        match term.kind:
            case "Spread":
                if len(inner := self.kinds.of(operands[0]).shape) > len(shape):
                    raise Malformed(f"{extents_text(inner)} cannot be spread to {extents_text(shape)}")
                return _Nest(self, broadcast(shape, inner), element).pointwise(operands[0])
            case "Structured":
                return term
            case "Stored":
                return self.tensor(operands[0], element)
            case "Early":
                return Term("Early", (self.tensor(operands[0], element),), words=(element,))
            case "Block":
                return self.tensor(self.block(term), element)
            case "State":
                self._counter(operands[0])
                return Term("State")
            case "Final" if operands[0].kind == "State":
                loop, states = self._loop(operands[0].operands[0], element)
                return Term("Result", (loop,), words=(states.index(operands[0]),))
            case "Blocks":
                raise Malformed("(Blocks …) is a loop, and no tensor")
            case kind if kind in REDUCTIONS:
                body, init = self.kinds.reduction(term).operands
                nest = _Nest(self, broadcast(shape, self.kinds.of(body).shape), element)
                return nest.reduction(body, self._shaped(init, element, nest.sizes[: len(shape)]), len(shape))
            case kind if kind in POINTWISE or self.is_scalar(term):
                return _Nest(self, shape, element).pointwise(term)
        lowered = tuple(self._operand(term, slot, element) for slot in range(len(operands)))
        return term if lowered == operands else replace(term, operands=lowered)

    def _operand(self, term: Term, slot: int, element: OtherType) -> Term:
        operand = term.operands[slot]
        if term.kind == "Compute" and term.value and term.value.owner:
            given = term.value.owner.operands[slot]
            return (
                self.tensor(operand, given.tensor.element)
                if given.buffered
                else self.scalar(operand, element_of(given.type))
            )
        if slot == 0 and term.kind in ("Fill", "Store", "Select"):
            return self.scalar(operand, BOOLEAN if term.kind == "Select" else element)
        return self.tensor(operand, element)

    def is_scalar(self, term: Term) -> bool:
        return term.kind in ("Load", "First", "AtVisit") or bool(
            term.kind == "Value" and term.value and isinstance(term.value.type, OtherType)
        )

    def scalar(self, term: Term, element: OtherType) -> Term:
        if term.kind in ("Literal", "Constant"):
            return Term("Constant", op=self.constant(term, element))
        if term.kind == "Load":
            return replace(term, operands=(self.tensor(term.operands[0], element),))
        if self.is_scalar(term):
            return term
        if shape := self.kinds.of(term).shape:
            raise Malformed(f"it has {extents_text(shape)} where a scalar belongs")
        return Term("Load", (self.tensor(term, element),), whole(()))

    def constant(self, term: Term, element: OtherType) -> Op:
        return (
            self.scalars.literal(term.words[0], element)
            if term.kind == "Literal"
            else self.scalars.constant(term.words[0])
        )

    def block(self, term: Term) -> Term:
        if term not in self._cut:
            loop, source = term.operands
            self._cut[term] = self.blocks.cut(
                source, self.kinds.axis(term), self._counter(loop), self.kinds.blocks(loop)[1]
            )
        return self._cut[term]

    def _counter(self, loop: Term) -> Index:
        self.kinds.blocks(loop)
        if loop not in self._counters:
            raise Malformed("a Block or a State is used outside its loop, where only (Final state) is defined")
        return self._counters[loop]

    def _loop(self, loop: Term, element: OtherType) -> tuple[Term, list[Term]]:
        if loop in self._counters:
            raise Malformed("(Final state) is used within the loop of that state")
        if loop not in self._loops:
            length, size = self.kinds.blocks(loop)
            states = sorted(
                (s for s in self.continuations if s.kind == "State" and s.operands[0] is loop), key=lambda s: s.words
            )
            kinds = [Kind(_sized(kind.shape), kind.element or element) for kind in map(self.kinds.of, states)]
            typed = [
                (state, element_of(kind.element), _sized(kind.shape)) for state, kind in zip(states, kinds, strict=True)
            ]
            inits = [self._shaped(state.operands[1], kind, shape) for state, kind, shape in typed]
            self._counters[loop] = variable(counter := Symbol(Value(INDEX), low=0))
            carried = [self.tensor(state, kind) for state, kind, _ in typed]
            nexts = [self._shaped(self.continuations[state], kind, shape) for state, kind, shape in typed]
            del self._counters[loop]
            words = counter, length, size, tuple(kind for _, kind, _ in typed)
            self._loops[loop] = Term("Loop", (*inits, *carried, *nexts), words=words), states
        return self._loops[loop]


class _Nest:
    """One structured op, whose loops are the axes of its body."""

    def __init__(self, kernels: Kernels, shape: Extents, element: OtherType) -> None:
        self.kernels, self.kinds, self.shape, self.sizes = kernels, kernels.kinds, shape, _sized(shape)
        self.element, self.running = element, Value(element)
        self.inputs: dict[tuple[Term, Subscripts], Value] = {}
        self.ops: list[Op] = []
        self._values: dict[tuple[Term, Subscripts, OtherType], Value] = {}

    def pointwise(self, term: Term) -> Term:
        if term.kind in ("Literal", "Constant") or self.kernels.is_scalar(term):
            return Term("Fill", (self.kernels.scalar(term, self.element),), whole(self.sizes))
        result = self._value(term, subs.straight(len(self.sizes)), self.element)
        if result is self.running or any(self.running in op.operands for op in self.ops):
            raise Malformed("(Running) is used outside the body of a reduction")
        return self._op(result, Term("Empty", step=whole(self.sizes)), len(self.sizes))

    def reduction(self, body: Term, init: Term, rank: int) -> Term:
        return self._op(self._value(body, subs.straight(len(self.sizes)), self.element), init, rank)

    def _op(self, result: Value, init: Term, rank: int) -> Term:
        places = [*(at for _, at in self.inputs), subs.straight(rank)]
        walked = {subs.loop_of(one) for at in places for one in at}
        summed = subs.loops_in(one for at in places for one in at if subs.loop_of(one) is None)
        for loop, size in enumerate(self.shape):
            if loop not in walked or (size is None and loop in summed):
                raise Malformed(f"nothing gives the size of axis {subs.LETTERS[loop]}")
        body = yielding([*self.inputs.values(), self.running], self.ops, [result], self.kernels.scalars.location)
        op = built([subs.as_map(len(self.sizes), at) for at in places], body)
        return Term("Structured", (*(term for term, _ in self.inputs), init), whole(self.sizes[:rank]), op=op)

    def _value(self, term: Term, at: Subscripts, element: OtherType) -> Value:
        key = term, at[: len(self.kinds.of(term).shape)], element
        if key not in self._values:
            self._values[key] = value = self._make(*key)
            if value.type != element:
                raise Malformed(f"it has {value.type.text} where {element.text} belongs")
        return self._values[key]

    def _make(self, term: Term, at: Subscripts, element: OtherType) -> Value:
        kernels = self.kernels
        match term.kind:
            case "At":
                inner = subs.parsed(term.words[0])[: len(self.kinds.of(term.operands[0]).shape)]
                return self._value(term.operands[0], subs.composed(inner, at), element)
            case "Block":
                return self._value(kernels.block(term), at, element)
            case "Running":
                return self.running
            case "Literal" | "Constant":
                self.ops.append(kernels.constant(term, element))
            case kind if kind in POINTWISE:
                self.ops.append(self._applied(term, at, element))
            case _:
                lowered = kernels.scalar(term, element) if kernels.is_scalar(term) else kernels.tensor(term, element)
                sizes = zip(at, _sized(self.kinds.of(term).shape), strict=True)
                at = tuple(one if size != 1 or self._is_unit(subs.loop_of(one)) else () for one, size in sizes)
                return self.inputs.setdefault((lowered, at), Value(element))
        return self.ops[-1].result

    def _is_unit(self, loop: int | None) -> bool:
        return loop is not None and self.sizes[loop] == 1

    def _applied(self, term: Term, at: Subscripts, element: OtherType) -> Op:
        first = conditions(term)
        known = (self.kinds.of(operand).element for operand in term.operands[first:])
        given = next(filter(None, known), self.element if compares(term) or term.kind == "Cast" else element)
        operands = [self._value(one, at, given if n >= first else BOOLEAN) for n, one in enumerate(term.operands)]
        text = COMMON[term.kind][is_integer(given)] if term.kind in COMMON else term.words[0]
        text = comparison(text, given) if term.kind == "Compare" else text
        return self.kernels.scalars.applied(text, operands, self.kinds.of(term).element or element)


def _sized(shape: Extents) -> Shape:
    return tuple(1 if size is None else size for size in shape)

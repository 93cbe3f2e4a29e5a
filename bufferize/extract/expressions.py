"""The shapes and element types of the terms that a rule has built. Raises `Malformed` where they do not agree."""

from collections.abc import Mapping
from typing import NamedTuple

from ir_bridge.describe.scalar_ops import COMMON, ScalarOps
from ir_bridge.ir.types import BOOLEAN, OtherType
from ir_bridge.model.function import Function
from ir_bridge.model.indices import Index, Symbol, variable
from ir_bridge.model.subscripts import Extents, along, broadcast, extents_text, parsed, placed, spelled
from ir_bridge.model.terms import Malformed, Term

APPLIED = (*COMMON, "Compare", "Cast", "Apply1", "Apply2", "Apply3")
POINTWISE = (*APPLIED, "At", "Literal", "Constant", "Running")
REDUCTIONS = ("Reduce", "Sum", "Largest", "Gemm", "Matmul")
_MOVES = ("At", "Cast")  # Cheap enough to do again for each use of an element.


class Kind(NamedTuple):
    shape: Extents = ()
    element: OtherType | None = None  # None where its surroundings give the type.


class Kinds:
    def __init__(self, function: Function, scalars: ScalarOps) -> None:
        self.function, self.scalars = function, scalars
        self._known: dict[Term, Kind] = {}
        self._reductions: dict[Term, Term] = {}
        self._states: dict[Term, Kind] = {}
        self._blocks: dict[Term, Index] = {}

    def settle(self, continuations: Mapping[Term, Term]) -> None:
        """Let each state grow to the shape of its next value."""
        for _ in range(len(continuations) + 1):
            self._states = {s: _combined(self.of(s), self.of(n)) for s, n in continuations.items() if s.kind == "State"}
            self._known, self._reductions = {}, {}

    def of(self, term: Term) -> Kind:
        if term not in self._known:
            self._known[term] = self._infer(term)
        return self._known[term]

    def _infer(self, term: Term) -> Kind:
        if term.kind in REDUCTIONS:
            return self._reduced(self.reduction(term))
        parts = [] if term.kind == "Compute" else [self.of(operand) for operand in term.operands]
        match term.kind:
            case "Structured" if term.op and term.step:
                return Kind(term.step.shape, element_of(term.op.body.arguments[-1].type))
            case "Value" | "Compute" | "Folded" if term.value:
                value = self.function.described.get(term.value, term.value)
                if isinstance(value.type, OtherType):
                    return Kind((), value.type)
                return Kind(term.step.shape if term.step else value.sizes, value.tensor.element)
            case "Constant":
                return Kind((), element_of(self.scalars.constant(term.words[0]).result.type))
            case "First" | "AtVisit":
                return Kind((), BOOLEAN)
            case "At":
                return Kind(placed(parts[0].shape, parsed(term.words[0])), parts[0].element)
            case "Cast":
                return Kind(parts[0].shape, self.scalars.element(term.words[1]))
            case "Block":
                _, size = self.blocks(term.operands[0])
                axis, shape = self.axis(term), parts[1].shape
                return parts[1]._replace(
                    shape=(*shape[:axis], shape[axis] if shape[axis] in (None, 1) else size, *shape[axis + 1 :])
                )
            case "State":
                return self._states.get(term, parts[1])
            case "Select":
                return _combined(*parts[1:])
            case "Insert" | "Store":
                return Kind(parts[1].shape, parts[0].element or parts[1].element)
            case "Load":
                return Kind((), parts[0].element)
        if term.step:
            return Kind(term.step.shape, parts[0].element if parts else None)
        element = _combined(*(Kind((), part.element) for part in parts[conditions(term) :])).element
        return Kind(broadcast(*(part.shape for part in parts)), BOOLEAN if compares(term) else element)

    def _reduced(self, term: Term) -> Kind:
        body, init = map(self.of, term.operands)
        if not 1 <= (count := term.words[0]) <= len(body.shape):
            raise Malformed(f"{count} of the axes of {extents_text(body.shape)} cannot be reduced")
        if len(init.shape) > len(body.shape) - count:
            raise Malformed(f"a reduction of {extents_text(body.shape)} cannot start from {extents_text(init.shape)}")
        return _combined(body._replace(shape=body.shape[:-count]), init)

    def reduction(self, term: Term) -> Term:
        """As a `Reduce`."""
        if term.kind != "Reduce" and term not in self._reductions:
            is_largest = term.kind == "Largest"
            init = Term("Literal", words=(float("-inf") if is_largest else 0.0,))
            addend = self._product(*term.operands[:2]) if term.operands[1:] else term.operands[0]
            body = Term("Max" if is_largest else "Add", (Term("Running"), addend))
            self._reductions[term] = Term("Reduce", (body, *(term.operands[2:] or [init])), words=(1,))
        return self._reductions.get(term, term)

    def _product(self, a: Term, b: Term) -> Term:
        left, right = self.of(a).shape, self.of(b).shape
        batch, row = range(len(left) - 2), len(left) - 2
        is_matrix = len(right) == len(left)
        if row < 0 or not (is_matrix or len(right) == len(left) - 1) or _differ(left[-1], right[row]):
            raise Malformed(f"{extents_text(left)} cannot be multiplied by {extents_text(right)}")
        inner = row + 1 + is_matrix
        places = along(*batch, row, inner), along(*batch, inner, *[row + 1] * is_matrix)
        return Term(
            "Mul",
            tuple(Term("At", (_reusable(x),), words=(spelled(at),)) for x, at in zip((a, b), places, strict=True)),
        )

    def axis(self, term: Term) -> int:
        """Of a `Blocks` or a `Block`."""
        shape, axis = self.of(term.operands[-1]).shape, term.words[0]
        if not -len(shape) <= axis < len(shape):
            raise Malformed(f"{extents_text(shape)} has no axis {axis}")
        size = shape[axis]
        if term.kind == "Block" and size != 1 and _differ(size, length := self.blocks(term.operands[0])[0]):
            raise Malformed(f"axis {axis} of {extents_text(shape)} does not have the loop's length, {length}")
        return int(axis % len(shape))

    def blocks(self, loop: Term) -> tuple[Index, Index]:
        """The length that it covers, and that of a block. That is a symbol if the last block may be shorter."""
        if loop.kind != "Blocks":
            raise Malformed(f"({loop.kind} …) stands where a loop of (Blocks …) belongs")
        length, most = self.of(loop.operands[0]).shape[self.axis(loop)], loop.words[1]
        if most < 1:
            raise Malformed(f"a block cannot have {most} elements")
        if length is None or (isinstance(length, int) and (length < most or length % most == 0)):
            return 1 if length is None else length, min(most, length or 1)
        return length, self._blocks.setdefault(loop, variable(Symbol(None, None, 1, most)))


def element_of(kind: object) -> OtherType:
    assert isinstance(kind, OtherType)
    return kind


def conditions(term: Term) -> int:
    """How many of its first operands are an `i1`, whatever the type of the others."""
    return int(term.kind == "Where" or (term.kind == "Apply3" and term.words[0].startswith("arith.select")))


def compares(term: Term) -> bool:
    return term.kind == "Compare" or (term.kind == "Apply2" and term.words[0].startswith("arith.cmp"))


def _reusable(term: Term) -> Term:
    """A product reads each element many times, so arithmetic on its operands comes first."""
    inner = term
    while inner.kind in _MOVES:
        inner = inner.operands[0]
    return Term("Stored", (term,)) if inner.kind in APPLIED else term


def _differ(a: Index | None, b: Index | None) -> bool:
    return isinstance(a, int) and isinstance(b, int) and a != b


def _combined(*kinds: Kind) -> Kind:
    elements = list(dict.fromkeys(kind.element for kind in kinds if kind.element))
    if elements[1:]:
        raise Malformed(f"{elements[0].text} is combined with {elements[1].text}, without a Cast")
    return Kind(broadcast(*(kind.shape for kind in kinds)), elements[0] if elements else None)

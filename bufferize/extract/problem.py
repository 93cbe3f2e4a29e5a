"""The saturated e-graph as an extraction problem: decisions, their options, and what each option entails."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise, product

from bufferize.cost.work import CostModel
from bufferize.extract.dependences import Dependences, siblings
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.function import Function
from ir_bridge.model.globals import Touched, touched_by_calls
from ir_bridge.model.grid import FEW
from ir_bridge.model.plan import Kind, Permissions, Primitive

HELPERS = ("reach", "run")  # Kinds of decision that follow from the others.
REWRITE, RESULT = "rewrite", "out-result"  # Questions that are settled before a problem is posed.
CLOBBERS = "it overwrites a tensor that is still needed"


@dataclass(eq=False, slots=True, repr=False)
class Decision:
    kind: str  # "destination", "arrival", "form", "order"; or the helpers "run" and "reach".
    op: Op
    value: Value | None
    position: int
    options: list[Node] = field(default_factory=list)
    certain: bool = False  # Every plan needs it.

    def __repr__(self) -> str:
        return f"{self.kind}({self.op}, {self.value})"


@dataclass(eq=False, slots=True, repr=False, kw_only=True)
class Node(Primitive):
    """An option, as a node of the e-graph."""

    decision: Decision
    number: int = -1
    price: int = 0  # Of its work. What buffers cost is known only after layout.
    cost: int = 0  # It steers the search, and is never shown as a price.
    safe: bool = False  # Legal whatever else is chosen, unless the input cannot be bufferized.
    needs: list[Decision] = field(default_factory=list)
    requires: list[Node] = field(default_factory=list)
    excludes: list[Node] = field(default_factory=list)
    target: Op | Value | None = None  # Of `Into` and `Found`; for `Before`, the op that it gets ahead of.

    _primitive: Primitive | None = None

    @property
    def primitive(self) -> Primitive:
        """As a plan holds it: without the ties to other options."""
        if self._primitive is None:
            own = self.kind, self.op, self.source, self.steps, self.rules, self.name, self.term, self.transpose
            self._primitive = Primitive(*own)
        return self._primitive

    @property
    def is_given(self) -> bool:
        """Whether every plan has it."""
        return self.decision.certain and len(self.decision.options) == 1


@dataclass(frozen=True, slots=True)
class Violation:
    """These options cannot all be chosen, unless one of the escapes is too."""

    reasons: tuple[Node, ...]
    escapes: tuple[Node, ...] = ()
    message: str = ""
    op: Op | None = None  # Where it shows: for a conflict, the write.
    read: Op | None = None
    definition: Op | None = None


def violation(
    reasons: Iterable[Node],
    message: str,
    op: Op,
    escapes: Iterable[Node | None] = (),
    read: Op | None = None,
    definition: Op | None = None,
) -> Violation:
    open_reasons = tuple(dict.fromkeys(option for option in reasons if not option.is_given))
    return Violation(open_reasons, tuple(filter(None, escapes)), message, op, read, definition)


Selection = dict[Decision, Node]


@dataclass(eq=False)
class Problem:
    function: Function
    costs: CostModel
    dependences: Dependences
    permissions: Permissions
    decisions: list[Decision] = field(default_factory=list)
    options: list[Node] = field(default_factory=list)
    roots: list[Decision] = field(default_factory=list)
    forms: dict[Value, Decision] = field(default_factory=dict)  # For a hold, its destination.
    arrivals: dict[Op, Decision] = field(default_factory=dict)
    runs: dict[Op, Node] = field(default_factory=dict)  # The option under which an op runs.
    optional: dict[str, list[Node]] = field(default_factory=dict)  # By rule file, the options that no other offers.
    intact: set[Value] = field(default_factory=set)  # Arguments that this variant of the function does not write.
    needs_new_results: bool = False  # Nor does it return one.
    pinned: list[Node] = field(default_factory=list)
    clauses: list[Violation] = field(default_factory=list)
    rivals: list[list[Node]] = field(default_factory=list)  # At most one of each list is chosen.
    unread: set[Value] = field(default_factory=set)
    moves: dict[tuple[Op, Op], Node] = field(default_factory=dict)
    _known: set[tuple[frozenset[Node], frozenset[Node]]] = field(default_factory=set)
    _touched: dict[Op, Touched] = field(default_factory=dict)

    def globals_of(self, op: Op) -> Touched:
        if op not in self._touched:
            self._touched[op] = touched_by_calls(op, self.function.memory.symbols)
        return self._touched[op]

    def register(self, option: Node) -> Node:
        option.number = len(self.options)
        self.options.append(option)
        return option

    def learn(self, clauses: Iterable[Violation]) -> None:
        for clause in clauses:
            key = (frozenset(clause.reasons), frozenset(clause.escapes))
            if key not in self._known:
                self._known.add(key)
                self.clauses.append(clause)

    def violated(self, chosen: Selection) -> list[Violation]:
        """The known clauses that a selection breaks."""
        options = set(chosen.values())
        broken = [c for c in self.clauses if options.issuperset(c.reasons) and options.isdisjoint(c.escapes)]
        for rivals in self.rivals:
            taken = [option for option in rivals if option in options]
            # Many meet their neighbours. If all met the last, giving that up would settle nothing among the others.
            for other, last in pairwise(taken) if len(taken) > FEW else product(taken[:-1], taken[-1:]):
                definition = self.function.definer(other.source) if other.source else None
                broken.append(Violation((other, last), (), CLOBBERS, other.op, last.op, definition))
        return broken

    def admits(self, chosen: Selection) -> bool:
        return all(chosen.get(pin.decision) is pin for pin in self.pinned) and not self.violated(chosen)

    def may_reorder(self, *ops: Op) -> tuple[str, ...]:
        """The rules that let two ops change places: one of them must be pure."""
        return next(filter(None, (self.permissions.runs_early.get(op.number) for op in ops)), ())

    def can_move(self, later: Op, earlier: Op) -> bool:
        pair = siblings(later, earlier)
        if pair is None or pair[0].number <= pair[1].number:
            return False
        return bool(self.may_reorder(*pair) and self.dependences.leap(*pair))

    def move(self, later: Op, earlier: Op) -> Node | None:
        """The option that runs one op ahead of another, if it can. Moves are created only when they are of use."""
        pair = siblings(later, earlier)
        if pair is None or not self.can_move(*pair):
            return None
        if pair not in self.moves:
            later, earlier = pair
            self.decisions.append(decision := Decision("order", later, None, later.number))
            rules, name = self.may_reorder(later, earlier), f"before:{earlier.label}"
            option = Node(Kind.BEFORE, later, rules=rules, name=name, decision=decision, target=earlier)
            option.cost = 1 + (self.dependences.leap(later, earlier) or 0)
            decision.options.append(self.register(option))
            self.moves[pair] = option
        return self.moves[pair]

    def needed(self, chosen: Selection) -> Selection:
        """The part of a selection that the function's results and effects depend on."""
        kept: Selection = {}
        pending = [*self.roots, *(decision for decision in chosen if decision.kind == "order")]
        while pending:
            decision = pending.pop()
            if decision not in kept:
                kept[decision] = option = chosen[decision]
                pending += option.needs
                if option.requires:
                    pending += [required.decision for required in option.requires]
        return kept

    def identifier(self, decision: Decision) -> str:
        """The same on every run: the function, the op's number in the input and its part, and the question."""
        op, value, question = decision.op, decision.value, decision.kind
        if value and value.block and decision.kind == "form":
            if value.owner is None:
                region = op.blocks.index(value.block) if op.regions else 0
                question = f"argument{value.block.arguments.index(value)}" + (f".{region}" if region else "")
            elif len(op.results) > 1:
                question = f"result{op.results.index(value)}"
        if decision.kind == "order":
            question = decision.options[0].name
        return f"{self.function.label}/{op.label or 'entry'}/{question}"


def cost_of(chosen: Selection) -> int:
    """Of the options alone, without the peak."""
    return sum(option.cost for option in chosen.values())


def placements(chosen: Selection) -> tuple[Node, ...]:
    """What makes a plan a plan of its own. The order of ops is whichever suits it best."""
    return tuple(o for d, o in chosen.items() if d.kind not in (*HELPERS, "order") and not o.is_given)


def fork(problem: Problem) -> Problem:
    """The same decisions and options, with clauses that can grow apart."""
    return replace(problem, clauses=list(problem.clauses), _known=set(problem._known))

"""The saturated e-graph as an extraction problem: decisions, their options, and what each option entails."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from bufferize.cost import CostModel
from ir_bridge.function import Function
from ir_bridge.plain import Op, Value
from ir_bridge.plan import Choice


@dataclass(eq=False, slots=True, repr=False)
class Decision:
    kind: str  # "destination", "arrival", "form", "order"; or the helpers "run" and "reach".
    op: Op
    value: Value | None
    position: int
    options: list[Option] = field(default_factory=list)
    certain: bool = False  # Every plan needs it.

    def __repr__(self) -> str:
        return f"{self.kind}({self.op}, {self.value})"


@dataclass(eq=False, slots=True, repr=False, kw_only=True)
class Option(Choice):
    decision: Decision
    number: int = -1
    cost: int = 0
    safe: bool = False  # Legal whatever else is chosen, unless the input cannot be bufferized.
    needs: list[Decision] = field(default_factory=list)
    requires: list[Option] = field(default_factory=list)
    target: Op | Value | None = None  # Of `Into` and `Found`; for `Before`, the op that it gets ahead of.


@dataclass(frozen=True, slots=True)
class Violation:
    """These options cannot all be chosen, unless one of the escapes is too."""

    reasons: tuple[Option, ...]
    escapes: tuple[Option, ...] = ()
    message: str = ""
    op: Op | None = None  # Where it shows: for a conflict, the write.
    read: Op | None = None
    definition: Op | None = None


Selection = dict[Decision, Option]


@dataclass(eq=False)
class Problem:
    function: Function
    costs: CostModel
    decisions: list[Decision] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)
    roots: list[Decision] = field(default_factory=list)
    forms: dict[Value, Decision] = field(default_factory=dict)  # For a hold, its destination.
    arrivals: dict[Op, Decision] = field(default_factory=dict)
    runs: dict[Op, Option] = field(default_factory=dict)  # The option under which an op runs.
    permissions: dict[tuple[str, int], tuple[str, ...]] = field(default_factory=dict)  # With the rules behind each.
    clauses: list[Violation] = field(default_factory=list)
    watching: dict[Option, list[Violation]] = field(default_factory=dict)
    _known: set[tuple[frozenset[Option], frozenset[Option]]] = field(default_factory=set)

    def register(self, option: Option) -> Option:
        option.number = len(self.options)
        self.options.append(option)
        return option

    def learn(self, violations: Iterable[Violation]) -> None:
        for violation in violations:
            key = (frozenset(violation.reasons), frozenset(violation.escapes))
            if key not in self._known:
                self._known.add(key)
                self.clauses.append(violation)
                for option in violation.reasons:
                    if not option.safe:
                        self.watching.setdefault(option, []).append(violation)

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
        return f"{self.function.name}/{op.label or 'entry'}/{question}"

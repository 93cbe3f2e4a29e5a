"""The cheapest selection under the clauses known so far. Parts that no clause connects are solved apart."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import inf
from operator import attrgetter

from bufferize.extract.cpsat import Answer, Model
from bufferize.extract.problem import Decision, Node, Problem, Selection, Violation

LARGEST_SUM = 2**50  # CP-SAT reports its bound as a float.


@dataclass(frozen=True)
class PeakCut:
    """Buffers that are live together. Each counts if all its options are chosen, unless one of the moves is."""

    buffers: Sequence[tuple[int, Sequence[Node]]]
    moves: Sequence[Node]


@dataclass(eq=False)
class _Part:
    decisions: list[Decision]
    clauses: list[Violation] = field(default_factory=list)
    rivals: list[list[Node]] = field(default_factory=list)
    cuts: list[PeakCut] = field(default_factory=list)
    chosen: list[Node] | None = None  # None until it is solved.
    bound: int = 0


class Infeasible(Exception):
    """No selection satisfies the clauses."""


class Relaxation:
    def __init__(
        self, problem: Problem, budget: float, least_peak: int = 0, most_peak: int | None = None, by_price: bool = False
    ) -> None:
        """`by_price` weighs options by their prices. The peak then stands for the whole price of memory."""
        self.problem, self.budget = problem, budget
        self.weight: Callable[[Node], int] = attrgetter("price" if by_price else "cost")
        self.peak_price = 1 if by_price else problem.costs.peak_price
        self.peak, self.least_peak, self.most_peak = least_peak, least_peak, most_peak
        self.largest_part = inf  # Decisions. A larger part keeps the incumbent's options.
        self.is_partial = False  # There was such a part.
        self._given: Selection = {}
        self._parts: dict[Decision, _Part] = {}
        self._peak_part: Decision | None = None
        self._clauses_seen = 0
        self._answers: dict[str, Answer] = {}  # The layers of a network pose the same problem again and again.
        for decision in problem.decisions:
            if decision.options[0].is_given and not decision.options[0].requires:
                self._given[decision] = decision.options[0]
                continue
            linked = [decision]
            for option in decision.options:
                linked += [need for need in option.needs if not need.certain]
                linked += [required.decision for required in option.requires if not required.is_given]
            self._unite(linked)
        for rivals in problem.rivals:
            self._unite([option.decision for option in rivals]).rivals.append(rivals)

    @property
    def bound(self) -> int:
        """No plan costs less."""
        given = sum(map(self.weight, self._given.values()))
        peak = 0 if self._peak_part else self.peak_price * self.least_peak
        return given + peak + sum(part.bound for part in dict.fromkeys(self._parts.values()))

    def cut(self, cut: PeakCut) -> None:
        decisions = [o.decision for _, options in cut.buffers for o in options] + [move.decision for move in cut.moves]
        decisions += [self._peak_part] if self._peak_part else []
        if not decisions:
            self.least_peak = self.peak = max(self.least_peak, sum(size for size, _ in cut.buffers))
            return
        part = self._unite(decisions)
        part.cuts.append(cut)
        part.chosen, self._peak_part = None, decisions[0]

    def solve(self, incumbent: Selection) -> Selection | None:
        """None if the budget ends first. Where nothing is gained, the incumbent's options stay."""
        if self.most_peak is not None and self.least_peak > self.most_peak:
            raise Infeasible
        for clause in self.problem.clauses[self._clauses_seen :]:
            if not (clause.reasons or clause.escapes):
                raise Infeasible
            part = self._unite([option.decision for option in (*clause.reasons, *clause.escapes)])
            part.clauses.append(clause)
            part.chosen = None
        self._clauses_seen = len(self.problem.clauses)
        chosen = dict(self._given)
        for part in dict.fromkeys(self._parts.values()):
            if part.chosen is None:
                self._solve(part, [incumbent[d] for d in part.decisions if d in incumbent] if incumbent else None)
            if part.chosen is None and not incumbent:
                return None
            options = [incumbent[d] for d in part.decisions if d in incumbent] if part.chosen is None else part.chosen
            chosen.update((option.decision, option) for option in options)
        return self.problem.needed(chosen)

    def _unite(self, decisions: Iterable[Decision]) -> _Part:
        parts = list(dict.fromkeys(self._parts.get(d) or self._parts.setdefault(d, _Part([d])) for d in decisions))
        largest = max(parts, key=lambda part: len(part.decisions))
        for part in parts:
            if part is not largest:
                largest.decisions += part.decisions
                largest.clauses += part.clauses
                largest.rivals += part.rivals
                largest.cuts += part.cuts
                largest.bound, largest.chosen = largest.bound + part.bound, None
                self._parts.update(dict.fromkeys(part.decisions, largest))
        return largest

    def _solve(self, part: _Part, incumbent: list[Node] | None) -> None:
        known = None if incumbent is None or part.cuts else sum(map(self.weight, incumbent))
        part.bound = max(part.bound, sum(min(map(self.weight, d.options)) for d in part.decisions if d.certain))
        if known is not None and known <= part.bound:
            part.chosen = incumbent
            return
        self.is_partial |= len(part.decisions) > self.largest_part
        if self.budget <= 0 or len(part.decisions) > self.largest_part:
            return
        part.decisions.sort(key=lambda decision: (decision.position, decision.options[0].number))
        model, variables, scale, peak = self._model(part)
        hinted = set(incumbent or ())
        if (answer := self._answers.get(text := "".join(model.lines))) is None:
            hint = {variable: int(option in hinted) for option, variable in variables.items()} if hinted else None
            answer = self._answers[text] = model.solve(self.budget / 2, hint)
            self.budget -= answer.work
        if answer.values is None and answer.complete:
            raise Infeasible
        part.bound = max(part.bound, answer.bound * scale)
        if answer.values is not None:
            part.chosen = [option for option, variable in variables.items() if answer.values[variable]]
            self.peak = self.peak if peak is None else answer.values[peak] * self._peak_unit(part)
            if known is not None and known <= sum(map(self.weight, part.chosen)):
                part.chosen = incumbent

    def _model(self, part: _Part) -> tuple[Model, dict[Node, int], int, int | None]:
        model = Model()
        variables = {option: model.variable() for decision in part.decisions for option in decision.options}
        for decision in part.decisions:
            model.literals(
                "exactly_one" if decision.certain else "at_most_one", [variables[o] for o in decision.options]
            )
        for option, variable in variables.items():
            for need in option.needs:
                if not need.certain:
                    model.literals("bool_or", [~variable, *(variables[o] for o in need.options)])
            for required in option.requires:
                if not required.is_given:
                    model.literals("bool_or", [~variable, variables[required]])
        for rivals in part.rivals:
            model.literals("at_most_one", [variables[option] for option in rivals])
        for clause in part.clauses:
            model.literals(
                "bool_or", [*(~variables[o] for o in clause.reasons), *(variables[o] for o in clause.escapes)]
            )
        costs = {variable: weight for option, variable in variables.items() if (weight := self.weight(option))}
        total, peak = sum(costs.values()), None
        if part.cuts:
            unit = self._peak_unit(part)
            highest = max(self.least_peak, *(sum(size for size, _ in cut.buffers) for cut in part.cuts))
            highest = highest if self.most_peak is None else min(highest, self.most_peak)
            peak = model.variable(self.least_peak // unit, highest // unit)
            self._bound_peak(model, variables, part.cuts, peak, unit)
            costs[peak] = self.peak_price * unit
            total += costs[peak] * (highest // unit)
        scale = 1 + total // LARGEST_SUM
        model.minimize({variable: cost // scale for variable, cost in costs.items()})
        return model, variables, scale, peak

    def _peak_unit(self, part: _Part) -> int:
        return 1 + max(self.least_peak, *(sum(size for size, _ in cut.buffers) for cut in part.cuts)) // 2**40

    @staticmethod
    def _bound_peak(model: Model, variables: dict[Node, int], cuts: list[PeakCut], peak: int, unit: int) -> None:
        live: dict[tuple[int, ...], int] = {}
        for cut in cuts:
            terms, constant = {peak: 1}, 0
            for size, options in cut.buffers:
                if not (key := tuple(sorted({variables[option] for option in options}))):
                    constant += size // unit
                    continue
                if key not in live:
                    live[key] = model.variable()
                    model.literals("bool_or", [live[key], *(~variable for variable in key)])
                terms[live[key]] = terms.get(live[key], 0) - size // unit
            model.at_least(terms, constant, [~variables[move] for move in cut.moves])

"""A small, deterministic front to OR-Tools.

It writes CP-SAT's models as text: the model builder takes 0.8 s to import, the solver 0.1 s.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import ceil

WORK_UNIT = 0.003  # Of CP-SAT's deterministic time.
CALL_WORK, LINE_WORK = 0.05, 1 / 800  # That time leaves out loading a model.
SMALL_MODEL, PLAIN_WORK = 2500, 2  # Lines, and units.


@dataclass(frozen=True)
class Answer:
    values: Sequence[int] | None  # None if it found no solution.
    bound: int
    complete: bool  # The solution is optimal, or there is none.
    work: float


class Model:
    """Variables are numbered from 0. The negation of literal n is ~n."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.variables = 0

    def variable(self, low: int = 0, high: int = 1) -> int:
        self.lines.append(f"variables{{domain:[{low},{high}]}}")
        self.variables += 1
        return self.variables - 1

    def literals(self, constraint: str, literals: Iterable[int]) -> None:
        """`constraint` is `bool_or`, `at_most_one` or `exactly_one`."""
        self.lines.append(f"constraints{{{constraint}{{literals:{list(literals)}}}}}")

    def at_least(self, terms: dict[int, int], least: int, only_if: Sequence[int] = ()) -> None:
        linear = f"linear{{vars:{list(terms)} coeffs:{list(terms.values())} domain:[{least},{2**62}]}}"
        self.lines.append(f"constraints{{enforcement_literal:{list(only_if)} {linear}}}")

    def minimize(self, terms: dict[int, int]) -> None:
        self.lines.append(f"objective{{vars:{list(terms)} coeffs:{list(terms.values())}}}")

    def solve(self, work: float, hint: dict[int, int] | None = None) -> Answer:
        """Plain search settles a small model four times as fast as presolving and linear programming do."""
        if len(self.lines) > SMALL_MODEL:
            return self._solve(work, hint, plain=False)
        first = self._solve(min(work, PLAIN_WORK), hint, plain=True)
        if first.complete or work <= PLAIN_WORK:
            return first
        second = self._solve(work - PLAIN_WORK, hint, plain=False)
        return replace(second, work=first.work + second.work)

    def _solve(self, work: float, hint: dict[int, int] | None, plain: bool) -> Answer:
        from ortools.sat.python import cp_model_helper as helper

        model, parameters, solver = helper.CpModelProto(), helper.SatParameters(), helper.SolveWrapper()
        hinted = f"solution_hint{{vars:{list(hint)} values:{list(hint.values())}}}" if hint else ""
        if not model.parse_text_format("\n".join([*self.lines, hinted])):
            raise ValueError("CP-SAT cannot read the model")
        parameters.num_workers = 1
        parameters.max_deterministic_time = min(work, 1e9) * WORK_UNIT
        parameters.catch_sigint_signal = False
        parameters.linearization_level, parameters.cp_model_presolve = 0 if plain else 2, not plain
        parameters.cp_model_probing_level = parameters.symmetry_level = 0
        solver.set_parameters(parameters)
        response, status = solver.solve(model), helper.CpSolverStatus  # type: ignore[no-untyped-call]
        if response.status == status.MODEL_INVALID:
            raise ValueError(f"CP-SAT rejects the model: {response.solution_info}")
        values = list(response.solution) if response.status in (status.OPTIMAL, status.FEASIBLE) else None
        complete = response.status in (status.OPTIMAL, status.INFEASIBLE)
        bound = max(0, ceil(response.best_objective_bound - 0.5)) if abs(response.best_objective_bound) < 2**63 else 0
        return Answer(
            values, bound, complete, response.deterministic_time / WORK_UNIT + CALL_WORK + LINE_WORK * len(self.lines)
        )

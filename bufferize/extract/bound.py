"""Lower bounds on the price: without a search, and by listing the selections from the lowest bound up."""

from collections.abc import Iterator
from math import inf

from bufferize.extract.evaluate import Solution, evaluate
from bufferize.extract.floor import memory_price, peak_floor, selection_floor
from bufferize.extract.problem import Problem, Violation, fork, placements
from bufferize.extract.relaxation import Infeasible, PeakCut, Relaxation
from ir_bridge.model.behaviour import Hold, Insert

VISIT_WORK = 0.1  # Units of the budget for each selection, outside the solver.


def least_work(problem: Problem, for_any_callee: bool) -> int:
    """What moves cost at the least depends on what the callees do, and what the ops compute does not."""
    certain = [decision for decision in problem.decisions if decision.certain]
    counted = (d for d in certain if not (for_any_callee and isinstance(d.op.behaviour, (Hold, Insert))))
    return sum(min(option.price for option in decision.options) for decision in counted)


def least_memory(problem: Problem) -> int:
    peak = peak_floor(problem)
    return memory_price(problem, peak, peak, peak > 0)


class ByBound:
    """Visits each valid selection that may cost less than `below`, with a bound that holds in any order of its ops."""

    def __init__(self, problem: Problem, budget: float, limit: int | None) -> None:
        self.problem, self.limit = fork(problem), limit
        self.relaxation = Relaxation(self.problem, budget, least_memory(problem), by_price=True)
        self.rest: float = least_work(problem, False) + least_memory(problem)  # No other selection costs less.
        self.below: float = inf

    def __iter__(self) -> Iterator[tuple[int, Solution]]:
        while self.rest < self.below and self.relaxation.budget > 0:
            self.relaxation.budget -= VISIT_WORK
            try:
                chosen = self.relaxation.solve({})
            except Infeasible:
                self.rest = inf
                return
            self.rest = max(self.rest, self.relaxation.bound)
            if chosen is None or self.rest >= self.below:
                return
            if isinstance(outcome := evaluate(self.problem, chosen), Solution):
                yield from self.visit(outcome)

    def visit(self, solution: Solution) -> Iterator[tuple[int, Solution]]:
        floor, reasons = selection_floor(self.problem, solution)
        self.relaxation.cut(PeakCut([(floor.price, reasons)], []))
        self.problem.learn([Violation(placements(solution.chosen), (), "it is listed already")])
        if self.limit is None or floor.peak <= self.limit:
            yield floor.price + sum(option.price for option in solution.chosen.values()), solution

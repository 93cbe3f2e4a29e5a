"""Lower bounds on the price: without a search, and by listing the selections from the lowest bound up."""

from collections.abc import Container, Iterable, Iterator
from itertools import chain, combinations, islice, product
from math import inf, prod

from bufferize.extract.evaluate import Solution, evaluate
from bufferize.extract.floor import memory_price, peak_floor, selection_floor
from bufferize.extract.problem import Problem, Violation, fork, placements
from bufferize.extract.relaxation import Infeasible, PeakCut, Relaxation
from ir_bridge.ir.ops import Op
from ir_bridge.model.behaviour import Hold, Insert
from ir_bridge.model.plan import Kind

VISIT_WORK = 0.1  # Units of the budget for each selection, outside the solver.


def least_work(problem: Problem, for_any_callee: bool, ops: Container[Op] | None = None) -> int:
    """What moves cost at the least depends on what the callees do, and what the ops compute does not."""
    certain = [decision for decision in problem.decisions if decision.certain and (ops is None or decision.op in ops)]
    counted = (d for d in certain if not (for_any_callee and isinstance(d.op.behaviour, (Hold, Insert))))
    return sum(min(option.price for option in decision.options) for decision in counted)


def elidable_work(problem: Problem) -> int:
    """Of the insertions of a whole tensor that must copy, by their options. One that finds it there does not."""
    total = 0
    for op, decision in problem.arrivals.items():
        if isinstance(op.behaviour, Insert) and Kind.ALREADY_THERE not in (option.kind for option in decision.options):
            (piece, target), window = op.operands, op.behaviour.window
            if piece.space == target.space and (window is None or window.takes_all(target.shape)):
                total += max((option.price for option in decision.options), default=0)
    return total


def least_memory(problem: Problem, ops: Container[Op] | None = None) -> tuple[int, int]:
    """The price, and the peak."""
    peak = peak_floor(problem, ops=ops)
    return memory_price(problem, peak, peak, peak > 0), peak


class ByBound:
    """Visits each valid selection that may cost less than `below`, with a bound that holds in any order of its ops."""

    def __init__(self, problem: Problem, budget: float, limit: int | None) -> None:
        self.problem, self.limit = fork(problem), limit
        self.relaxation = Relaxation(self.problem, budget, least_memory(problem)[0], by_price=True)
        self.rest: float = least_work(problem, False) + least_memory(problem)[0]  # No other selection costs less.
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


def every_order(problem: Problem, solution: Solution, most: int) -> list[Solution] | None:
    """The selection in each valid order of the ops that touch memory. None if there are too many orders."""
    plan, unmoved = solution.plan, {d: option for d, option in solution.chosen.items() if d.kind != "order"}
    orders: list[list[Iterable[tuple[Op, Op]]]] = []
    for block, ops in plan.order.items():
        touching = {op for op in ops if op in plan.running and (op.own_blocks or solution.lifetimes.used_by(op))}
        touching.update(problem.function.usages)
        found = islice(_orders(problem, [op for op in block.ops if op in touching]), most + 1)
        orders.append([[(a, b) for a, b in combinations(order, 2) if a.number > b.number] for order in found])
    if prod(map(len, orders)) > most:
        return None
    moves = (filter(None, (problem.move(*pair) for pair in chain(*some))) for some in product(*orders))
    outcomes = (evaluate(problem, unmoved | {move.decision: move for move in some}) for some in moves)
    return [outcome for outcome in outcomes if isinstance(outcome, Solution)]


def _orders(problem: Problem, ops: list[Op]) -> Iterator[list[Op]]:
    for position, op in enumerate(ops):
        if all(problem.can_move(op, earlier) for earlier in ops[:position]):
            yield from ([op, *rest] for rest in _orders(problem, ops[:position] + ops[position + 1 :]))
    yield from () if ops else [[]]

"""The plans of one function that may lie on the front of peak against bytes copied."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations, islice

from bufferize.cost.work import CostModel
from bufferize.extract.evaluate import Solution, evaluate
from bufferize.extract.optimal import optimize
from bufferize.extract.problem import Decision, Problem, Selection, fork
from bufferize.options import Options
from bufferize.pipeline.planned import Planned
from bufferize.research.bench import is_small, is_tiny

SELECTIONS_PER_UNIT = 40  # Of the budget.
MOST_STEPS, MOST_LARGE_STEPS = 32, 4


def every_plan(problem: Problem, budget: float) -> list[Solution] | None:
    """None if there are too many. The layout can lower a peak, so only this gives a front that is proved."""
    most = int(min(budget, 10_000) * SELECTIONS_PER_UNIT)
    if not is_tiny(problem):
        return None
    selections = list(islice(_selections(problem.roots, {}), most + 1))
    while True:  # A conflict may bring a new move to light.
        moves = [move for move in problem.moves.values() if move]
        if len(selections) * 2 ** len(moves) > most:
            return None
        orders = [order for size in range(len(moves) + 1) for order in combinations(moves, size)]
        ordered = (chosen | {move.decision: move for move in order} for chosen in selections for order in orders)
        outcomes = [evaluate(problem, chosen) for chosen in ordered if not problem.violated(chosen)]
        if len(moves) == sum(move is not None for move in problem.moves.values()):
            return [outcome for outcome in outcomes if isinstance(outcome, Solution)]


def _selections(pending: list[Decision], chosen: Selection) -> Iterator[Selection]:
    pending = [decision for decision in pending if decision not in chosen]
    if not pending:
        yield chosen
        return
    decision, *rest = pending
    demanded = {r for option in chosen.values() for r in option.requires if r.decision is decision}
    for option in decision.options:
        fits = all(chosen.get(required.decision, required) is required for required in option.requires)
        if fits and demanded <= {option} and not any(chosen.get(o.decision) is o for o in option.excludes):
            entailed = [*(required.decision for required in option.requires), *option.needs]
            yield from _selections(entailed + rest, chosen | {decision: option})


def descend(one: Planned, options: Options, tick: Callable[[], object]) -> list[Solution]:
    """The plan with the fewest bytes copied, and then the same under ever lower limits on the bytes live."""
    small = is_small(one.problem)
    budget = options.budget if small else options.budget / MOST_LARGE_STEPS
    found: list[Selection] = []
    with _priced_by_copies(one.problem) as problem:
        start = evaluate(problem, one.best.solution.chosen)
        assert isinstance(start, Solution)
        limit = None
        for _ in range(MOST_STEPS if small else MOST_LARGE_STEPS):
            if (best := optimize(problem, start, budget, memory_limit=limit, tick=tick).best) is None:
                break
            found.append(best.chosen)
            start, limit = best, best.lifetimes.peak - 1 - (0 if small else best.lifetimes.peak // 16)
    return [outcome for chosen in found if isinstance(outcome := evaluate(one.problem, chosen), Solution)]


@contextmanager
def _priced_by_copies(original: Problem) -> Iterator[Problem]:
    problem = fork(original)
    costs: CostModel = replace(original.costs, price=Options(objective="copies").price)
    before = {option: option.cost for option in problem.options if option.decision.kind not in ("reach", "order")}
    try:
        problem.costs = costs
        for option in before:
            option.cost = costs.weigh(option)[1]
        yield problem
    finally:
        for option, cost in before.items():
            option.cost = cost

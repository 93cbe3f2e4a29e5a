"""Every plan of a tiny function."""

from collections.abc import Iterator
from itertools import combinations, islice

from bufferize.extract.evaluate import Solution, evaluate
from bufferize.extract.problem import Decision, Problem, Selection
from bufferize.research.bench import is_tiny

SELECTIONS_PER_UNIT = 40  # Of the budget.
STEPS_PER_SELECTION = 40  # Dead ends can far outnumber the selections.


def every_plan(problem: Problem, budget: float) -> list[Solution] | None:
    """None if there are too many. The layout can lower a peak, so only this gives a front that is proved."""
    most = int(min(budget, 10_000) * SELECTIONS_PER_UNIT)
    if not is_tiny(problem):
        return None
    steps = _selections(problem.roots, {})
    found = (one for one in islice(steps, (most + 1) * STEPS_PER_SELECTION) if one is not None)
    selections = list(islice(found, most + 1))
    if any(True for _ in steps):
        return None
    while True:  # A conflict may bring a new move to light.
        moves = [move for move in problem.moves.values() if move]
        if len(selections) * 2 ** len(moves) > most:
            return None
        orders = [order for size in range(len(moves) + 1) for order in combinations(moves, size)]
        ordered = (chosen | {move.decision: move for move in order} for chosen in selections for order in orders)
        outcomes = [evaluate(problem, chosen) for chosen in ordered if not problem.violated(chosen)]
        if len(moves) == sum(move is not None for move in problem.moves.values()):
            return [outcome for outcome in outcomes if isinstance(outcome, Solution)]


def _selections(pending: list[Decision], chosen: Selection) -> Iterator[Selection | None]:
    """With a None for each step on the way, so that the work can be bounded."""
    pending = [decision for decision in pending if decision not in chosen]
    if not pending:
        yield chosen
        return
    yield None
    decision, *rest = pending
    demanded = {r for option in chosen.values() for r in option.requires if r.decision is decision}
    for option in decision.options:
        fits = all(chosen.get(required.decision, required) is required for required in option.requires)
        if fits and demanded <= {option} and not any(chosen.get(o.decision) is o for o in option.excludes):
            entailed = [*(required.decision for required in option.requires), *option.needs]
            yield from _selections(entailed + rest, chosen | {decision: option})

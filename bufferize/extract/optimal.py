"""The cheapest plan: solve what is known, learn why that fails, and solve again."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import inf

from bufferize.extract.evaluate import Solution, evaluate
from bufferize.extract.floor import peak_floor
from bufferize.extract.greedy import Greedy
from bufferize.extract.postpone import postpone_windows
from bufferize.extract.problem import Node, Problem, Selection, cost_of
from bufferize.extract.relaxation import Infeasible, PeakCut, Relaxation
from bufferize.extract.reorder import lower_peak
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Op
from ir_bridge.model.places import Root
from ir_bridge.model.plan import Kind

# Work units for one round outside the solver: a fixed part, and a part per decision.
ROUND_WORK, DECISION_WORK, MOST_ROUND_WORK = 0.05, 1 / 400, 20
# The peak couples all decisions. Past this many, it is optimized only on request, and otherwise just priced.
MOST_COUPLED = 600
DECISIONS_PER_UNIT = 100  # Of the budget. In a function with more, large parts are left unsolved.
LEAST_GAIN = 0.03  # Of the cost. Once no proof is in reach, a round must promise that much.
PEAK_SHARE = 0.15  # Of the budget, where the peak is not requested: its constraints converge slowly and gain little.


@dataclass(frozen=True)
class Search:
    best: Solution | None
    bound: int
    exhausted: bool  # With no solution: it is proved that there is none.


def optimize(
    problem: Problem,
    start: Solution | None,
    budget: float,
    peak_first: bool = False,
    memory_limit: int | None = None,
    tick: Callable[[], object] = lambda: None,
) -> Search:
    """`start` must satisfy the problem's clauses."""
    is_large = len(problem.decisions) > MOST_COUPLED
    with_peak = memory_limit is not None or peak_first or not is_large
    with_peak &= memory_limit is not None or problem.costs.peak_price > 0
    is_huge = is_large and not with_peak and len(problem.decisions) > budget * DECISIONS_PER_UNIT
    relaxation = Relaxation(problem, budget, peak_floor(problem), memory_limit)
    relaxation.largest_part = MOST_COUPLED if is_huge and start else inf

    def better(candidate: Solution | None, than: Solution | None) -> Solution | None:
        fits = candidate and (memory_limit is None or candidate.lifetimes.peak <= memory_limit)
        return candidate if candidate and fits and (than is None or candidate.cost < than.cost) else than

    best, valid, failed = better(start, None), start, None
    unordered: int | None = None  # The bound before any cut, which holds for every order.
    last_round = 0.0  # Its work. A round that would be cut short is not begun.
    while relaxation.budget > last_round and (best is None or best.cost > relaxation.bound):
        tick()
        before = relaxation.budget
        try:
            chosen = relaxation.solve(valid.chosen if valid else {})
        except Infeasible:
            return Search(best, best.cost if best else 0, True)
        relaxation.budget -= min(MOST_ROUND_WORK, ROUND_WORK + DECISION_WORK * len(problem.decisions))
        last_round = before - relaxation.budget if is_large else 0
        if chosen is None:
            break
        if relaxation.is_partial and best and cost_of(best.chosen) - cost_of(chosen) < LEAST_GAIN * best.cost:
            failed = None
            break
        outcome = valid if valid and chosen == valid.chosen else evaluate(problem, chosen)
        failed = chosen if isinstance(outcome, list) else None
        if isinstance(outcome, Solution):
            best, valid = better(outcome, best), outcome
            if not with_peak or outcome.lifetimes.peak <= relaxation.peak:
                break
            if unordered is None:
                unordered = relaxation.bound
                is_wanted = peak_first or memory_limit is not None
                relaxation.budget = relaxation.budget if is_wanted else min(relaxation.budget, budget * PEAK_SHARE)
            for cut in _peak_cuts(problem, outcome, relaxation.peak):
                relaxation.cut(cut)
    bound = relaxation.bound
    if failed:
        best = better(_repair(problem, failed, best), best)
    if relaxation.is_partial and best:
        return Search(best, min(bound, best.cost), False)
    is_open = best is None or (peak_first and best.cost > bound)
    if (plain := best or valid) and is_open and budget > 0 and (peak_first or memory_limit is not None):
        valid = postpone_windows(problem, plain, 0 if peak_first else memory_limit or 0)
        best = better(valid, best)
    if (plain := best or valid) and budget > 0 and (memory_limit is not None or problem.costs.peak_price):
        reordered = lower_peak(problem, plain)
        if not problem.violated(reordered.chosen):
            best = better(reordered, best)
        bound = bound if best is None or unordered is None or best.cost >= bound else unordered
    return Search(best, min(bound, best.cost) if best else bound, False)


def _repair(problem: Problem, chosen: Selection, best: Solution | None) -> Solution | None:
    with suppress(BufferizeError):
        return Greedy(problem, preferred=chosen.values()).solve(best.cost if best else inf)
    return None


def _peak_cuts(problem: Problem, solution: Solution, assumed: int) -> list[PeakCut]:
    """For each summit above the assumed peak, the options that keep its buffers live."""
    lifetimes, chosen, timeline = solution.lifetimes, solution.chosen, solution.lifetimes.timeline

    def happens(op: Op) -> list[Node]:
        decisions = [problem.runs[op].decision] if op in problem.runs else []
        decisions += [problem.arrivals[op]] if op in problem.arrivals else []
        decisions += [problem.arrivals[v.owner] for v in op.operands if v.owner and v.owner.name == "hold"]
        return [chosen[decision] for decision in decisions if decision in chosen]

    def keeps_live(root: Root) -> list[Node]:
        reasons = [solution.placement.forms[root.value]]
        for op, value in (lifetimes.spans[root].first, lifetimes.spans[root].last):
            reasons += happens(op) + (solution.placement.trace(value, lambda place: place.root is root) or [])
        return [reason for reason in reasons if not reason.is_given]

    def crosses(move: Node, time: int) -> bool:
        ends = [timeline.starts.get(op) for op in (move.op, move.target) if isinstance(op, Op)]
        known = [end for end in ends if end is not None]
        return len(known) == 2 and min(known) <= time <= max(known)

    moves = list(problem.moves.values())
    cuts = []
    for time, roots in lifetimes.summits(assumed):
        near = [move for move in moves if crosses(move, time)]
        made = [move for move in chosen.values() if move.kind is Kind.BEFORE and move in near] if near else []
        buffers = [(lifetimes.spans[root].size, keeps_live(root) + made) for root in roots]
        cuts.append(PeakCut(buffers, [move for move in near if move not in made]))
    return cuts

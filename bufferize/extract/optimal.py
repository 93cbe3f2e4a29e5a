"""The plan of least cost: solve what is known, learn why that fails, and solve again."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf

from bufferize.extract.evaluate import Solution, evaluate
from bufferize.extract.floor import peak_floor
from bufferize.extract.greedy import Greedy
from bufferize.extract.postpone import postpone_windows
from bufferize.extract.problem import Node, Problem, cost_of
from bufferize.extract.relaxation import Infeasible, PeakCut, Relaxation
from bufferize.extract.reorder import lower_peak
from bufferize.tuning import MOST_COUPLED
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Op
from ir_bridge.model.places import Root
from ir_bridge.model.plan import Kind

# Work units for one round outside the solver: a fixed part, and a part per decision.
ROUND_WORK, DECISION_WORK, MOST_ROUND_WORK = 0.05, 1 / 400, 20
DECISIONS_PER_UNIT = 100  # Of the budget. In a function with more, large parts are left unsolved.
LEAST_GAIN = 0.03  # Of the cost. Once no proof is in reach, a round must promise that much.
PEAK_SHARE = 0.15  # Of the budget, where the peak is not requested: its constraints converge slowly and gain little.


@dataclass
class Found:
    """What a search has found. `best` has the least cost of those that fit."""

    limit: int | None
    valid: list[Solution] = field(default_factory=list)
    best: Solution | None = None
    exhausted: bool = False  # With no solution: it is proved that there is none.

    def add(self, solution: Solution | None) -> None:
        if solution and solution not in self.valid:
            self.valid.append(solution)
            fits = self.limit is None or solution.lifetimes.peak <= self.limit
            self.best = solution if fits and (self.best is None or solution.cost < self.best.cost) else self.best


def optimize(
    problem: Problem,
    start: Solution | None,
    budget: float,
    peak_first: bool = False,
    memory_limit: int | None = None,
    tick: Callable[[], object] = lambda: None,
) -> Found:
    """`start` must satisfy the problem's clauses."""
    found, is_wanted = Found(memory_limit), peak_first or memory_limit is not None
    found.add(start)
    peak_counts = memory_limit is not None or problem.costs.peak_price > 0
    relaxation = Relaxation(problem, budget, peak_floor(problem, with_slabs=False), memory_limit)
    try:
        _solve(
            relaxation, found, peak_counts and (is_wanted or len(problem.decisions) <= MOST_COUPLED), is_wanted, tick
        )
    except Infeasible:
        found.exhausted = True
        return found
    if relaxation.is_partial or not found.valid or budget <= 0:
        return found
    if is_wanted and (found.best is None or (peak_first and found.best.cost > relaxation.bound)):
        found.add(postpone_windows(problem, found.best or found.valid[-1], 0 if peak_first else memory_limit or 0))
    if peak_counts and not problem.violated((ordered := lower_peak(problem, found.best or found.valid[-1])).chosen):
        found.add(ordered)
    return found


def _solve(relaxation: Relaxation, found: Found, with_peak: bool, is_wanted: bool, tick: Callable[[], object]) -> None:
    problem, budget, failed = relaxation.problem, relaxation.budget, None
    is_large, last = len(problem.decisions) > MOST_COUPLED, next(iter(found.valid), None)
    if is_large and last and not with_peak and len(problem.decisions) > budget * DECISIONS_PER_UNIT:
        relaxation.largest_part = MOST_COUPLED
    last_round = 0.0  # Its work. A round that would be cut short is not begun.
    while relaxation.budget > last_round and (found.best is None or found.best.cost > relaxation.bound):
        tick()
        before, chosen = relaxation.budget, relaxation.solve(last.chosen if last else {})
        relaxation.budget -= min(MOST_ROUND_WORK, ROUND_WORK + DECISION_WORK * len(problem.decisions))
        last_round = before - relaxation.budget if is_large else 0
        if chosen is None:
            break
        best = found.best
        if relaxation.is_partial and best and cost_of(best.chosen) - cost_of(chosen) < LEAST_GAIN * best.cost:
            return
        outcome = last if last and chosen == last.chosen else evaluate(problem, chosen)
        failed = chosen if isinstance(outcome, list) else None
        if isinstance(outcome, Solution):
            found.add(last := outcome)
            if not with_peak or outcome.lifetimes.peak <= relaxation.peak:
                return
            relaxation.budget = relaxation.budget if is_wanted else min(relaxation.budget, budget * PEAK_SHARE)
            for cut in _peak_cuts(problem, outcome, relaxation.peak):
                relaxation.cut(cut)
    with suppress(BufferizeError):
        if failed:
            found.add(Greedy(problem, preferred=failed.values()).solve(found.best.cost if found.best else inf))


def _peak_cuts(problem: Problem, solution: Solution, assumed: int) -> list[PeakCut]:
    """For each summit above the assumed peak, the options that keep its buffers live."""
    lifetimes, chosen, timeline = solution.lifetimes, solution.chosen, solution.lifetimes.timeline

    def keeps_live(root: Root) -> list[Node]:
        uses = (lifetimes.spans[root].first, lifetimes.spans[root].last)
        return [reason for op, value in uses for reason in solution.reasons_for_use(problem, op, value, root)]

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
        for op in (op for op in problem.function.usages if timeline.starts.get(op) == time):
            others = lifetimes.profile[time] - sum(size for size, _ in buffers)
            buffers.append((others, [o for o in [problem.runs.get(op)] if o and not o.is_given] + made))
        cuts.append(PeakCut(buffers, [move for move in near if move not in made]))
    return cuts

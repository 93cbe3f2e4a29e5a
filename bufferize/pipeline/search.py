"""Settle on one function's plan: lay out what the searches find, and keep the one with the lowest price."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from math import inf

from bufferize.extract import Extraction
from bufferize.extract.bound import VISIT_WORK, ByBound, every_order, least_memory, least_work
from bufferize.extract.choices import Choices
from bufferize.extract.climbing import step, steps_from
from bufferize.extract.evaluate import Solution
from bufferize.extract.floor import memory_price, peak_floor
from bufferize.extract.optimal import optimize
from bufferize.extract.postpone import postpone_windows
from bufferize.extract.problem import Problem
from bufferize.options import Options
from bufferize.pipeline.limits import over_limit, over_space_limit
from bufferize.pipeline.priced import Priced, priced
from ir_bridge.ir.errors import BufferizeError

MOST_PROVED = 200  # Decisions. A larger function is not listed selection by selection.
MOST_PROVED_IN_TRIAL = 80  # Likewise, with rewrites.
PROOF_SHARE = 0.06  # Of the budget.
MOST_ORDERS = 6
CLIMB_DECISIONS = 500  # For each unit of the budget. Each step of a climb visits all of a function's decisions.


def is_alone(problem: Problem) -> bool:
    """Whether its options and its price depend on no other function's plan."""
    return not (problem.function.is_called or problem.function.usages)


class Search:
    def __init__(self, problem: Problem, options: Options, tick: Callable[[], object]) -> None:
        self.problem, self.options, self.tick = problem, options, tick
        self.is_small = len(problem.decisions) <= (MOST_PROVED_IN_TRIAL if problem.function.added else MOST_PROVED)
        self.moves_work = bool(options.fast_spaces)  # Into other memory spaces, so no bound on its price holds.
        self.bound = (0 if self.moves_work else least_work(problem, not is_alone(problem))) + least_memory(problem)[0]
        self.best: Priced
        self._seen: set[Solution] = set()

    def run(self, extraction: Extraction, is_brief: bool = False) -> None:
        """A brief search only gives up windows for a lower peak, and may end above the limit."""
        if callable(extractor := self.options.strategy) and not extraction.is_final:
            from bufferize.pipeline.own_strategy import own_solution  # Most runs need none of it.

            extraction = Extraction([own_solution(self.problem, extractor, self.options, self.tick)], is_final=True)
        first, *others = sorted(extraction.candidates, key=lambda solution: solution.cost)
        self.best, self._seen = priced(self.problem, first, self.options, extraction.laid_out), {first}
        if extraction.laid_out and self.excess(self.best):
            self.best = priced(self.problem, first, self.options)
        self.offer(others)
        if is_brief:
            for enough in dict.fromkeys((self.options.memory_limit or 0, 0)):  # The layout may need some room too.
                if self.excess(self.best) and not extraction.is_final:
                    self.offer([found := postpone_windows(self.problem, first, enough)])
                    if found.lifetimes.peak > enough:
                        break
            if self.best.overfull(self.options):
                raise self.refusal()
            return
        options = self.options
        searches = options.strategy == "optimal" and options.budget > 0 and not extraction.is_final
        if (
            searches
            and self.best.price > self.bound
            and self.is_small
            and is_alone(self.problem)
            and not (self.moves_work or options.plan_cost)
        ):
            self.prove()
        if searches and self.excess(self.best):
            self.offer([postpone_windows(self.problem, first, 0)])
        if searches and self.excess(self.best):
            limit = options.memory_limit or 0
            self.offer(
                optimize(self.problem, self.best.solution, options.budget, memory_limit=limit, tick=self.tick).valid
            )
        if searches and options.plan_cost:
            self.climb()
        if self.excess(self.best):
            raise self.refusal()

    def excess(self, plan: Priced) -> int:
        return plan.excess(self.options)

    def offer(self, solutions: Iterable[Solution]) -> None:
        def rank(plan: Priced) -> tuple[int, ...]:
            return self.excess(plan), plan.penalty, plan.price, plan.solution.cost

        for solution in solutions:
            if solution not in self._seen and self.problem.admits(solution.chosen) and self.may_win(solution):
                self._seen.add(solution)
                self.best = min(self.best, priced(self.problem, solution, self.options), key=rank)

    def may_win(self, solution: Solution) -> bool:
        """Laying out a large function takes long, and seldom gets it under the bytes that are live."""
        work, live = sum(option.price for option in solution.chosen.values()), solution.lifetimes.peak
        is_in_doubt = self.is_small or self.excess(self.best) or live < self.best.solution.lifetimes.peak
        is_in_doubt = is_in_doubt or self.options.plan_cost is not None
        return bool(is_in_doubt) or work + memory_price(self.problem, live, live, 1) < self.best.price

    def climb(self) -> None:
        """Change one option at a time, for as long as that lowers the price."""
        choices, start = Choices(self.problem), None
        trials = self.options.budget * CLIMB_DECISIONS // (1 + len(self.problem.decisions))
        while self.best is not start:
            for option in steps_from(self.problem, (start := self.best).solution):
                if (trials := trials - 1) < 0:
                    return
                self.tick()
                self.offer(filter(None, [step(choices, self.best.solution.chosen, option)]))

    def prove(self) -> None:
        listing = ByBound(self.problem, self.options.budget * PROOF_SHARE, self.options.memory_limit)
        lowest: float = inf  # Of the selections that were visited.
        listing.below = inf if self.excess(self.best) else self.best.price
        for visits in (listing.visit(self.best.solution), listing):
            for floor, solution in visits:
                self.tick()
                bound: float = floor
                if bound < listing.below:
                    self.offer([solution])
                    bound = bound if bound >= self.best.price else max(bound, self.try_orders(listing, solution))
                lowest, listing.below = min(lowest, bound), inf if self.excess(self.best) else self.best.price
        self.bound = int(min(self.best.price, max(self.bound, min(lowest, listing.rest))))

    def try_orders(self, listing: ByBound, solution: Solution) -> float:
        """Its lowest price in any order and with any of the layout's means; 0 if that is too much work."""
        problem, options, lends = self.problem, self.options, self.problem.permissions.lends
        if (orders := every_order(problem, solution, MOST_ORDERS)) is None or problem.permissions.slabs:
            return 0
        self.offer(orders)
        listing.relaxation.budget -= VISIT_WORK * len(orders)
        fewer = [{n: rules for n, rules in lends.items() if rule not in rules} for rule in set().union(*lends.values())]
        problems = [
            replace(problem, permissions=replace(problem.permissions, lends=some)) for some in (lends, *fewer, {})
        ]
        plain = replace(options, arena=options.workspace_arg)
        layouts = (priced(p, order, o) for order in orders for p in problems for o in (options, plain))
        return min((plan.price for plan in layouts if not self.excess(plan)), default=inf)

    def refusal(self) -> BufferizeError:
        for space in self.best.overfull(self.options):
            name, peak = space or "0", dict(self.best.usage.spaces)[space]
            return over_space_limit(self.best.lifetimes, name, self.options.space_limits[name], peak)
        limit, floor = self.options.memory_limit or 0, peak_floor(self.problem)
        return over_limit(self.best.lifetimes, limit, self.best.usage.peak, floor)

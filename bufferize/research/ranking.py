"""The plans of one function, from the cheapest up."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from math import inf

from bufferize.extract.bound import ByBound, every_order
from bufferize.extract.evaluate import Solution, evaluate
from bufferize.extract.neighbours import Neighbours
from bufferize.extract.problem import Node, Selection, placements
from bufferize.extract.reorder import lower_peak
from bufferize.options import Options
from bufferize.pipeline.planned import Planned
from bufferize.pipeline.priced import Priced, priced
from bufferize.research.bench import is_tiny
from ir_bridge.model.behaviour import Hold, Insert, View
from ir_bridge.model.places import Place, Root

TRIALS_PER_PLAN = 4  # Valid neighbours to price for each plan that is asked for.
MOST_ORDERS = 64  # Of one selection, that are all priced.
MOST_FAILURES = 8  # Those that are invalid or listed already, likewise.


def _outline(solution: Solution) -> tuple[object, ...]:
    """What runs, and in which places. Plans that name one place by different neighbours have the same outline."""
    plan, roots = solution.plan, dict[Root, int]()

    def outline(place: Place) -> tuple[object, ...]:
        root = place.root
        steps = [view.step for view in place.chain() if view is not root]
        return roots.setdefault(root, len(roots)), root.block, root.shape, *steps

    return tuple(
        (op, op in plan.arrivals and plan.arrivals[op].kind, *map(outline, places))
        for op in plan.ops()
        if op in plan.running and (plan.written(op) or not isinstance(op.behaviour, (Hold, Insert, View)))
        for places in [[plan.places[value] for value in (*op.operands, *op.results) if value in plan.places]]
    )


class Ranking:
    """Plan 0 is the one that was extracted. Each later one is found on demand."""

    def __init__(self, one: Planned, options: Options, tick: Callable[[], object]) -> None:
        self.problem, self.options, self.tick = one.problem, options, tick
        self.found, self._first_price = [one.best.solution], one.best.price
        is_listed = options.strategy == "optimal" and options.plan_cost is None
        self.proved = is_listed and is_tiny(self.problem)  # No cheaper plan was skipped.
        self._listing = ByBound(self.problem, options.budget if self.proved else 0, options.memory_limit)
        self._visits = iter(self._listing)
        self._lowest = inf  # The least bound of a selection that may be cheaper in an order that was not found.
        self._untried: list[tuple[int, int, Neighbours, Selection]] = []
        self._valid: list[tuple[int, int, int, Solution]] = []
        self._seen: set[frozenset[Node]] = {frozenset(placements(one.best.solution.chosen))}
        self._outlines: set[tuple[object, ...]] = set()  # Of the plans found.
        self._tickets = count()

    def get(self, rank: int) -> Solution | None:
        while len(self.found) <= rank and (solution := self._next()):
            self.found.append(solution)
        return self.found[rank] if rank < len(self.found) else None

    def _next(self) -> Solution | None:
        """Neighbours come first, so that of equally cheap plans a similar one does."""
        if (outline := _outline(self.found[-1])) not in self._outlines:
            self._outlines.add(outline)
            self._add_neighbours(self.found[-1])
        self._try_neighbours()
        while self._listing.rest < self._cheapest() and (visit := next(self._visits, None)):
            self.tick()
            orders = every_order(self.problem, visit[1], MOST_ORDERS)
            best = self._add(orders or [lower_peak(self.problem, visit[1])])
            self._lowest = min(self._lowest, visit[0] if orders is None and visit[0] < best.price else inf)
        self.proved &= self._first_price <= self._cheapest() <= min(self._lowest, self._listing.rest)
        return heappop(self._valid)[-1] if self._valid else None

    def _cheapest(self) -> float:
        while self._valid and _outline(self._valid[0][-1]) in self._outlines:
            heappop(self._valid)
        return self._valid[0][0] if self._valid else inf

    def _add(self, orders: list[Solution]) -> Priced:
        plans = (priced(self.problem, solution, self.options) for solution in orders)
        plan = min(plans, key=lambda plan: (plan.price, plan.solution.cost))
        heappush(self._valid, (plan.price, plan.solution.cost, next(self._tickets), plan.solution))
        return plan

    def _add_neighbours(self, solution: Solution) -> None:
        neighbours = Neighbours(self.problem, solution.chosen)
        work = sum(option.price for option in solution.chosen.values())
        for taken in placements(solution.chosen):
            for option in taken.decision.options:
                if option is not taken and (changes := neighbours.switch(option)):
                    heappush(
                        self._untried, (work + neighbours.estimate(changes), next(self._tickets), neighbours, changes)
                    )

    def _try_neighbours(self) -> None:
        """Price a few more of the switches that look cheapest."""
        wanted, failures = TRIALS_PER_PLAN, 0
        while self._untried and wanted and failures < MOST_FAILURES * (1 if self._cheapest() < inf else 16):
            self.tick()
            *_, neighbours, changes = heappop(self._untried)
            if neighbours.known_clash(changes):
                continue
            chosen = neighbours.apply(changes)
            if (key := frozenset(placements(chosen))) in self._seen or self.problem.violated(chosen):
                continue
            self._seen.add(key)
            outcome = evaluate(self.problem, chosen)
            if isinstance(outcome, Solution) and _outline(outcome) not in self._outlines:
                self._add((self.proved and every_order(self.problem, outcome, MOST_ORDERS)) or [outcome])
                wanted -= 1
            else:
                failures += 1

"""The plans of one function, from the cheapest up."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count

from bufferize.extract.evaluate import Solution, evaluate
from bufferize.extract.optimal import optimize
from bufferize.extract.problem import Node, Selection, Violation
from bufferize.options import Options
from bufferize.pipeline.planning import Planned
from bufferize.research.bench import is_small, is_tiny
from bufferize.research.neighbours import Neighbours
from bufferize.steering.selections import HELPERS, fork
from ir_bridge.model.behaviour import Hold, Insert, View
from ir_bridge.model.places import Place, Root

TRIALS_PER_PLAN = 4  # Valid neighbours to price for each plan that is asked for.
MOST_FAILURES = 8  # Those that are invalid or listed already, likewise.
MOST_ALIKE = 16  # Plans per outline that the solver may list, before the proof is given up.


def placement(chosen: Selection) -> tuple[Node, ...]:
    """What makes a plan a plan of its own. The order of ops is whichever suits it best."""
    return tuple(o for d, o in chosen.items() if d.kind not in (*HELPERS, "order") and not o.is_given)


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
        self.problem, self.options, self.tick = fork(one.problem), options, tick
        self.found = [one.extraction.solution]
        # Whether no cheaper plan was skipped.
        self.proved = one.extraction.solution.cost <= one.extraction.lower_bound and options.memory_limit is None
        self._uses_solver = options.strategy == "optimal" and is_small(self.problem) and self._is_worth_solving()
        self._untried: list[tuple[int, int, Neighbours, Selection]] = []
        self._valid: list[tuple[int, int, Solution]] = []
        self._seen: set[frozenset[Node]] = set()
        self._outlines: set[tuple[object, ...]] = set()  # Of the plans found.
        self._tickets, self._ended = count(), False

    def get(self, rank: int) -> Solution | None:
        while len(self.found) <= rank and not self._ended:
            if solution := self._next():
                self.found.append(solution)
            else:
                self._ended = True
        return self.found[rank] if rank < len(self.found) else None

    def _next(self) -> Solution | None:
        """The solver starts from the best neighbour, so that of equally cheap plans a similar one comes first."""
        last = self.found[-1]
        self.problem.learn([Violation(placement(last.chosen), (), "it is listed already")])
        if (outline := _outline(last)) not in self._outlines:
            self._outlines.add(outline)
            self._add_neighbours(last)
        self._uses_solver &= len(self.found) <= MOST_ALIKE * len(self._outlines)
        nearby = self._best_neighbour()
        if not self._uses_solver:
            self.proved = False
            return nearby
        search = optimize(self.problem, nearby, self.options.budget, tick=self.tick)
        self.proved &= search.best.cost <= search.bound if search.best else search.exhausted
        self._uses_solver = self._is_worth_solving()
        return search.best

    def _is_worth_solving(self) -> bool:
        """A search that has failed to prove its answer would spend its whole budget on each further plan."""
        return self.proved or is_tiny(self.problem)

    def _is_listed(self, solution: Solution) -> bool:
        return bool(self.problem.violated(solution.chosen)) or _outline(solution) in self._outlines

    def _add_neighbours(self, solution: Solution) -> None:
        neighbours = Neighbours(self.problem, solution.chosen)
        for taken in placement(solution.chosen):
            for option in taken.decision.options:
                if option is not taken and (changes := neighbours.switch(option)):
                    estimate = solution.cost + neighbours.estimate(changes)
                    heappush(self._untried, (estimate, next(self._tickets), neighbours, changes))

    def _best_neighbour(self) -> Solution | None:
        """Price a few more of the switches that look cheapest, and return the best plan that is not listed yet."""
        while self._valid and self._is_listed(self._valid[0][2]):
            heappop(self._valid)
        wanted, failures = TRIALS_PER_PLAN, 0
        while self._untried and wanted and failures < MOST_FAILURES * (1 if self._valid else 16):
            self.tick()
            *_, neighbours, changes = heappop(self._untried)
            if neighbours.known_clash(changes):
                continue
            chosen = neighbours.apply(changes)
            if (key := frozenset(placement(chosen))) in self._seen or self.problem.violated(chosen):
                continue
            self._seen.add(key)
            outcome = evaluate(self.problem, chosen)
            if isinstance(outcome, Solution) and _outline(outcome) not in self._outlines:
                heappush(self._valid, (outcome.cost, next(self._tickets), outcome))
                wanted -= 1
            else:
                failures += 1
        return self._valid[0][2] if self._valid else None

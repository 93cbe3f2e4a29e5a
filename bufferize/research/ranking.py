"""The plans of one function, from the cheapest up."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count

from bufferize.extract.evaluate import Solution, evaluate
from bufferize.extract.optimal import optimize
from bufferize.options import Options
from bufferize.planning import Planned
from bufferize.problem import Option, Selection, Violation
from bufferize.research.bench import is_small
from bufferize.research.neighbours import Neighbours
from bufferize.selections import HELPERS, fork

TRIALS_PER_PLAN = 4  # Valid neighbours to price for each plan that is asked for.
MOST_FAILURES = 16  # Invalid ones, likewise.


def placement(chosen: Selection) -> tuple[Option, ...]:
    """What makes a plan a plan of its own. The order of ops is whichever suits it best."""
    return tuple(o for d, o in chosen.items() if d.kind not in (*HELPERS, "order") and not o.is_given)


class Ranking:
    """Plan 0 is the one that was extracted. Each later one is found on demand."""

    def __init__(self, one: Planned, options: Options, tick: Callable[[], object]) -> None:
        self.problem, self.options, self.tick = fork(one.problem), options, tick
        self.found = [one.extraction.solution]
        # Whether no cheaper plan was skipped. Once the solver fails to prove that, it is not asked again.
        self.proved = options.strategy == "optimal" and is_small(self.problem)
        self.proved &= one.extraction.solution.cost <= one.extraction.lower_bound
        self.proved &= options.memory_limit is None
        self._untried: list[tuple[int, int, Neighbours, Selection]] = []
        self._valid: list[tuple[int, int, Solution]] = []
        self._seen: set[frozenset[Option]] = set()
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
        self._add_neighbours(last)
        nearby = self._best_neighbour()
        if not self.proved:
            return nearby
        search = optimize(self.problem, nearby, self.options.budget, tick=self.tick)
        self.proved = search.best.cost <= search.bound if search.best else search.exhausted
        return search.best

    def _add_neighbours(self, solution: Solution) -> None:
        neighbours = Neighbours(self.problem, solution.chosen)
        for taken in placement(solution.chosen):
            for option in taken.decision.options:
                if option is not taken and (changes := neighbours.switch(option)):
                    estimate = solution.cost + neighbours.estimate(changes)
                    heappush(self._untried, (estimate, next(self._tickets), neighbours, changes))

    def _best_neighbour(self) -> Solution | None:
        """Price a few more of the switches that look cheapest, and return the best plan that is not listed yet."""
        while self._valid and self.problem.violated(self._valid[0][2].chosen):
            heappop(self._valid)
        wanted, failures = TRIALS_PER_PLAN, 0
        while self._untried and wanted and failures < MOST_FAILURES * (1 if self._valid else 4):
            self.tick()
            *_, neighbours, changes = heappop(self._untried)
            if neighbours.known_clash(changes):
                continue
            chosen = neighbours.apply(changes)
            if (key := frozenset(placement(chosen))) in self._seen or self.problem.violated(chosen):
                continue
            self._seen.add(key)
            if isinstance(outcome := evaluate(self.problem, chosen), Solution):
                heappush(self._valid, (outcome.cost, next(self._tickets), outcome))
                wanted -= 1
            else:
                failures += 1
        return self._valid[0][2] if self._valid else None

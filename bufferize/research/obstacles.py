"""Try the options that would avoid a copy or a buffer, and find what stands against each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bufferize.extract.evaluate import Solution, evaluate
from bufferize.extract.neighbours import Neighbours
from bufferize.extract.problem import Node, Selection, Violation
from bufferize.options import Options
from bufferize.pipeline.planned import Planned
from bufferize.pipeline.priced import priced
from bufferize.research.causes import unreachable
from bufferize.research.consequences import consequence
from bufferize.research.expenses import Expense
from bufferize.research.sites import site_of
from ir_bridge.model.plan import COPYING, Kind

# Decisions that may be evaluated for one function, over all trials. Copies come first, then the largest buffers.
TRIAL_WORK = 200_000
_FRESH = (Kind.NEW_BUFFER, Kind.HOISTED_BUFFER)


@dataclass(frozen=True)
class Obstacle:
    option: Node
    clash: Violation | None = None
    extra_cost: int | None = None
    tested: bool = True
    effect: str = ""  # What a valid option would change for the worse.


def find_obstacles(
    expenses: list[Expense], options: Options, tick: Callable[[], object]
) -> dict[Expense, list[Obstacle]]:
    found: dict[Expense, list[Obstacle]] = {}
    for one in dict.fromkeys(expense.planned for expense in expenses):
        trials, own = Trials(one, options), [expense for expense in expenses if expense.planned is one]
        trials.learn_together([option for expense in own for option in _ways_out(expense)])
        for expense in sorted(own, key=lambda expense: expense.kind != "copy"):
            tick()
            found[expense] = [trials.run(option) for option in _ways_out(expense)]
    return found


def _ways_out(expense: Expense) -> Iterator[Node]:
    same = _FRESH if expense.kind == "allocation" else (*COPYING, expense.option.kind)
    return (option for option in expense.option.decision.options if option.kind not in same)


class Trials:
    def __init__(self, one: Planned, options: Options) -> None:
        self.problem, self.solution, self.options = one.problem, one.best.solution, options
        self.priced = priced(self.problem, self.solution, options)
        self.neighbours = Neighbours(self.problem, self.solution.chosen)
        self.left = max(8, TRIAL_WORK // len(self.solution.chosen))
        self.outcomes: dict[frozenset[Node], Solution | list[Violation]] = {}

    def learn_together(self, options: list[Node]) -> None:
        """One evaluation of many unrelated switches finds the conflicts of most."""
        pending = list(filter(None, map(self.neighbours.switch, options)))
        for _ in range(self.left // 8 if len(pending) > self.left else 0):
            together: Selection = {}
            waiting, last = [], None
            for changes in sorted(pending, key=lambda changes: min(d.position for d in changes)):
                if last is None or min(d.position for d in changes) > last:
                    together |= changes
                    last = max(d.position for d in changes)
                else:
                    waiting.append(changes)
            if not together:
                return
            evaluate(self.problem, self.neighbours.apply(together))
            pending, self.left = waiting, self.left - 1

    def run(self, option: Node) -> Obstacle:
        changes = self.neighbours.switch(option)
        if not changes:
            return Obstacle(option, Violation((), (), unreachable(self.solution.plan, option.op)))
        clash = self.neighbours.known_clash(changes)
        if clash and (clash.read or clash.op is None or not self.left):
            return Obstacle(option, clash)  # For any other, an evaluation may find the write and the read.
        key = frozenset(changes.values())
        if key not in self.outcomes:
            if not self.left:
                return Obstacle(option, None, self.neighbours.estimate(changes), tested=False)
            self.left -= 1
            self.outcomes[key] = evaluate(self.problem, self.neighbours.apply(changes))
        outcome = self.outcomes[key]
        if not isinstance(outcome, Solution):
            return Obstacle(option, min(outcome, key=lambda violation: violation.read is not None))
        if clash:
            return Obstacle(option, clash)
        other = priced(self.problem, outcome, self.options)
        if excess := other.excess(self.options):
            return Obstacle(option, Violation((), (), f"the plan would be {excess:,} bytes over the memory limit"))
        if other.penalty > self.priced.penalty:
            return Obstacle(option, Violation((), (), "an update would no longer land in the program's own memory"))
        site, is_copy = site_of(self.problem.function, option.op), option.decision.kind != "destination"
        effect = consequence(self.problem.costs, self.priced, other, site, is_copy)
        return Obstacle(option, None, other.price - self.priced.price, effect=effect)

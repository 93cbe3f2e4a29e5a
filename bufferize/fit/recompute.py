"""Keep a block within a budget of bytes by giving up tensors, and computing them again before their next use.

It walks the steps in their order. Wherever the next result does not fit, it gives up the tensors that are cheapest to
make again for each byte and step that they would wait.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from heapq import heappop, heappush

from bufferize.fit.graph import Graph
from bufferize.fit.nodes import AGAIN
from ir_bridge.describe.outlines import is_tensor
from ir_bridge.ir.graphs import post_order


class _OverBudget(Exception):
    pass


class Recomputation:
    """The results of a step count as one tensor, which goes by that step's number."""

    def __init__(self, graph: Graph) -> None:
        self.graph, steps = graph, graph.steps
        self.sizes = [sum(graph.sizes[result] for result in node.op.results) for node in steps]
        self.makers = [[*{graph.defined[root]: None for root in reads}] for reads in graph.reads]
        self.uses: list[list[int]] = [[] for _ in steps]
        for step, makers in enumerate(self.makers):
            for maker in makers:
                self.uses[maker].append(step)
        self.last = [uses[-1] if uses else -1 for uses in self.uses]
        self.overwritable = [[graph.defined.get(root, -1) for root in graph.overwritable(n)] for n in range(len(steps))]
        captured = {graph.root(value) for node in steps for value in node.outline.captured}
        self.may_repeat = [
            (AGAIN,) in node.means
            and captured.isdisjoint(node.op.results)
            and not any(map(is_tensor, node.outline.captured))
            for node in steps
        ]
        self.deadlines = [len(steps)] * len(steps)  # After which a step's operands are overwritten.
        for root, uses in graph.uses.items():
            if (home := graph.home(root)) and any(graph.homes.get(v) is home for v in steps[uses[-1]].op.results):
                for step in uses:
                    self.deadlines[step] = min(self.deadlines[step], uses[-1])

    def schedule(self, budget: int, most_repeated: float) -> list[int] | None:
        """Steps in their order, some more than once. Each reads the latest results. None if it finds none."""
        try:
            return self._without_unused(_Walk(self, budget, most_repeated).run())
        except _OverBudget:
            return None

    def _without_unused(self, schedule: list[int]) -> list[int]:
        """A step whose first results nothing reads has only moved."""
        wanted, kept = set[int](), []
        for step in reversed(schedule):
            if step in wanted or not self.may_repeat[step]:
                wanted.discard(step)
                wanted.update(self.graph.defined[value] for value in self.graph.sources[step])
                kept.append(step)
        return kept[::-1]


class _Walk:
    def __init__(self, block: Recomputation, budget: int, most_repeated: float) -> None:
        self.block, self.budget, self.spare = block, budget, most_repeated
        self.now = self.live = 0
        self.schedule: list[int] = []
        self.held: set[int] = set()
        self.locks = Counter[int]()
        self.burdens: dict[int, dict[int, int]] = defaultdict(
            dict
        )  # What was given up and starts from each, at a cost.
        self.heap: list[tuple[float, int]] = []

    def run(self) -> list[int]:
        block = self.block
        for self.now in range(len(block.sizes)):
            steps = list(post_order([self.now], lambda step: (n for n in block.makers[step] if n not in self.held)))
            self.locks.update(maker for step in steps for maker in block.makers[step])
            for step in steps:
                self.spare -= block.graph.steps[step].arithmetic * (step != self.now)
                if self.spare < 0 or (step != self.now and not self.may_run(step, self.now)):
                    raise _OverBudget
                self.compute(step)
        return self.schedule

    def may_run(self, step: int, time: int) -> bool:
        return self.block.may_repeat[step] and time <= self.block.deadlines[step]

    def next_need(self, step: int) -> int | None:
        """Its own next use, or that of a tensor which is to be made again from it."""
        block, burden = self.block, self.burdens[step]
        for other in [other for other in burden if other in self.held or block.last[other] <= self.now]:
            del burden[other]
        later = (block.uses[n] for n in (step, *burden) if block.last[n] > self.now)
        return min((uses[bisect_left(uses, self.now + 1)] for uses in later), default=None)

    def compute(self, step: int) -> None:
        block, makers = self.block, self.block.makers[step]
        dying = [n for n in makers if self.locks[n] == 1 and self.next_need(n) is None]
        reused = max((block.sizes[n] for n in block.overwritable[step] if n in dying), default=0)
        self.make_room(block.sizes[step] - reused)
        self.schedule.append(step)
        self.held.add(step)
        self.live += block.sizes[step]
        self.locks.subtract(makers)
        for one in (*makers, step):
            if not self.locks[one] and self.next_need(one) is None:
                self.drop(one)
            elif not self.locks[one] and block.sizes[one]:
                heappush(self.heap, (0, one))

    def drop(self, step: int) -> None:
        self.held.remove(step)
        self.live -= self.block.sizes[step]

    def make_room(self, size: int) -> None:
        while self.live + size > self.budget:
            if not self.heap:
                raise _OverBudget
            _, step = heappop(self.heap)
            if step not in self.held or self.locks[step]:
                continue
            if (need := self.next_need(step)) is None:
                self.drop(step)
            elif remade := self.remade(step, need):
                own = sum(1 + self.block.graph.steps[n].arithmetic for n in remade)
                score = (own + sum(self.burdens[step].values())) / (self.block.sizes[step] * (need - self.now))
                if self.heap and score > self.heap[0][0]:
                    heappush(self.heap, (score, step))
                else:
                    self.give_up(step, remade, own)

    def remade(self, step: int, need: int) -> set[int]:
        """The steps that make it again from what is held; or none, if they may not run by then."""
        steps = set(post_order([step], lambda one: (n for n in self.block.makers[one] if n not in self.held)))
        latest = max(self.block.last[n] for n in (step, *self.burdens[step]))
        return steps if all(self.may_run(n, min(latest, need)) for n in steps) else set()

    def give_up(self, step: int, remade: set[int], cost: int) -> None:
        self.drop(step)
        waiting = self.burdens.pop(step) | {step: cost}
        for start in {maker for one in remade for maker in self.block.makers[one]} - remade:
            self.burdens[start] |= waiting

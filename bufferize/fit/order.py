"""Order a block's ops so that lifetimes end early."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from bufferize.fit.graph import Graph
from bufferize.fit.nodes import MOVED
from ir_bridge.ir.graphs import post_order


def orders(graph: Graph) -> list[list[int]]:
    """One that follows the program, and one that finishes each result before it starts on the next."""
    needs = _needs(graph)
    return [_eager(graph, needs, starts) for starts in (range(len(needs)), _by_result(graph, needs))]


def _needs(graph: Graph) -> list[list[int]]:
    """The steps that each must follow: also the readers of what it overwrites. Those that stay keep their order."""
    needs, last = [{graph.defined[value] for value in sources} for sources in graph.sources], list[int]()
    for step, node in enumerate(graph.steps):
        for root in graph.overwritable(step):
            if graph.home(root) and graph.last_use(root) == step:
                needs[step].update(graph.uses[root][:-1])
        if (MOVED,) not in node.means and graph.reads[step]:
            needs[step].update(last)
            last = [step]
    return [sorted(some) for some in needs]


def _by_result(graph: Graph, needs: list[list[int]]) -> list[int]:
    """First those that need the least, as a training step's last layer does. Each set of steps is a number's bits."""
    before: list[int] = []
    for step, some in enumerate(needs):
        before.append(1 << step)
        for needed in some:
            before[step] |= before[needed]
    order, done = list[int](), 0
    for result in sorted(needs[-1], key=lambda step: before[step].bit_count()):
        fresh, done = before[result] & ~done, done | before[result]
        while fresh:
            order.append((fresh & -fresh).bit_length() - 1)
            fresh &= fresh - 1
    return [*dict.fromkeys([*order, *range(len(needs))])]


def _eager(graph: Graph, needs: list[list[int]], starts: Iterable[int]) -> list[int]:
    """An op runs as soon as it can if it frees what it takes, and as late as it can if it frees nothing."""
    steps, ranks = graph.steps, {step: rank for rank, step in enumerate(starts)}
    users: dict[int, list[int]] = defaultdict(list)
    for step, some in enumerate(needs):
        for needed in some:
            users[needed].append(step)
    remaining = Counter(root for reads in graph.reads for root in reads)
    done: dict[int, None] = {}

    def gain(step: int) -> int:
        freed = sum(graph.sizes[root] for root in graph.reads[step] if remaining[root] == 1)
        return freed - sum(graph.sizes[result] for result in steps[step].op.results) if freed else -1

    def run(first: int, end: int) -> None:
        pending = [*post_order([first], lambda step: (other for other in needs[step] if other not in done))][::-1]
        while pending:
            if (step := pending.pop()) not in done:
                done[step] = None
                remaining.subtract(graph.reads[step])
                lasts = (n for root in graph.reads[step] if remaining[root] == 1 for n in graph.uses[root])
                ready = (n for n in {*users[step], *lasts} if n < end and all(other in done for other in needs[n]))
                pending += sorted((n for n in ready if (MOVED,) in steps[n].means and gain(n) >= 0), reverse=True)

    start = 0
    for end in (step for step, node in enumerate(steps) if node.outline.is_barrier):
        waiting = {n for n in range(start, end) if (MOVED,) in steps[n].means and not graph.reads[n]}
        for step in (*sorted(range(start, end), key=lambda n: (n in waiting, ranks[n])), end):
            run(step, end)
        start = end + 1
    return list(done)

"""Order a block's ops so that lifetimes end early."""

from collections import Counter, defaultdict

from bufferize.fit.graph import Graph
from bufferize.fit.liberties import MOVE
from bufferize.fit.nodes import Node
from ir_bridge.ir.graphs import post_order


def reordered(graph: Graph) -> list[Node]:
    """An op runs as soon as it can if it frees what it takes, and as late as it can if it frees nothing."""
    steps = graph.steps
    needs = [sorted({graph.defined[value] for value in sources}) for sources in graph.sources]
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
                near = {*users[step], *(graph.uses[root][-1] for root in graph.reads[step] if remaining[root] == 1)}
                ready = (n for n in near if n < end and n not in done and all(other in done for other in needs[n]))
                pending += sorted((n for n in ready if (MOVE,) in steps[n].liberties and gain(n) >= 0), reverse=True)

    start = 0
    for end in (step for step, node in enumerate(steps) if node.is_barrier):
        waiting = {n for n in range(start, end) if (MOVE,) in steps[n].liberties and not graph.reads[n]}
        for step in (*(n for n in range(start, end) if n not in waiting), *sorted(waiting), end):
            run(step, end)
        start = end + 1
    return graph.with_floating(steps[step] for step in done)

"""List the copies and the buffers of a plan, counted as the statistics count them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from bufferize.cost.price import working
from bufferize.extract.problem import Node
from bufferize.pipeline.planned import Planned, entry_points
from bufferize.research.bench import Bench
from ir_bridge.ir.ops import Op
from ir_bridge.model.places import Origin, Root
from ir_bridge.model.plan import Arena


@dataclass(frozen=True, eq=False)
class Expense:
    kind: Literal["copy", "allocation"]
    planned: Planned
    option: Node
    bytes: int
    times: int
    storage: str = ""

    @property
    def identifier(self) -> str:
        return self.planned.problem.identifier(self.option.decision)


def expenses(bench: Bench) -> list[Expense]:
    """Largest first, and a copy ahead of a buffer of its size."""
    calls = _call_counts(bench)
    found = [e for source, one in bench.planned.items() for e in _of_function(one, calls[source])]
    return sorted(found, key=lambda expense: (-expense.bytes, expense.kind != "copy"))


def _call_counts(bench: Bench) -> dict[Op, int]:
    """How often each function runs in one call of each entry point. A recursive call does not count."""
    planned = bench.planned
    counts = dict.fromkeys(planned, 0) | dict.fromkeys(entry_points(planned), 1)
    for source, one in reversed(planned.items()):
        for call, callee in one.calls(planned):
            if call in one.plan.function.usages:
                counts[callee] += counts[source] * one.problem.costs.runs[call.block]
    return counts


def _of_function(one: Planned, calls: int) -> Iterator[Expense]:
    costs, solution = one.problem.costs, one.best.solution
    for primitive in working(one.plan):
        if (work := costs.work(primitive)) and work.moved:
            op = primitive.op
            taken = solution.chosen[one.problem.arrivals[op]] if op in one.plan.arrivals else one.problem.runs[op]
            yield Expense("copy", one, taken, calls * work.moved, calls * costs.runs[op.block])
    for root in solution.lifetimes.own:
        option = solution.chosen.get(one.problem.forms[root.value])
        if root.origin is Origin.BUFFER and option and (work := costs.work(option)):
            storage = _storage(one, root)
            yield Expense("allocation", one, option, calls * work.allocated, calls * work.allocations, storage)


def _storage(one: Planned, root: Root) -> str:
    function, suballocation = one.plan.function, one.plan.suballocations.get(root)
    if suballocation is None:
        return "its own allocation"
    if isinstance(host := suballocation.host, Arena):
        space = f" in memory space {host.space}" if host.space else ""
        return f"{'the stack' if host.on_stack else 'an arena'}{space}, at offset {suballocation.offset:,}"
    if host.value in function.arguments:
        return f"argument {function.arguments[host.value].position}, while that is dead"
    return f"the buffer of {function.locate(function.definer(host.value))}, while that is dead"

"""A laid-out plan as plain data, for a user's cost or extractor: its ops in order, and its buffers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from bufferize.cost.lifetimes import Lifetimes
from bufferize.cost.work import CostModel, size_of
from ir_bridge.ir.errors import SourceLocation
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Call, Return
from ir_bridge.model.function import Usage
from ir_bridge.model.places import Origin, Root, leaves
from ir_bridge.model.plan import COPYING, Arena, Plan

Kind = Literal["argument", "constant", "memref", "result", "temporary"]
_KINDS: dict[Origin, Kind] = {
    Origin.ARGUMENT: "argument",
    Origin.CONSTANT: "constant",
    Origin.FOREIGN: "memref",
    Origin.GLOBAL: "memref",
}


@dataclass(frozen=True, eq=False)
class Buffer:
    kind: Kind
    type: str  # Of the tensor that it is made for.
    space: str | None
    size: int
    start: int  # The `time` of the first op that needs it.
    end: int  # And of the last.
    allocation: int  # Buffers with the same number lie in the same block of memory.
    offset: int  # In that block.


@dataclass(frozen=True)
class Touch:
    """Some bytes of a buffer, in one run of an op."""

    buffer: Buffer
    size: int
    alternatives: tuple[Buffer, ...] = ()  # Where a loop or a branch picks the buffer at run time, the other ones.


@dataclass(frozen=True)
class Step:
    op: str  # Its name in the input; or "copy" or "fill", where the plan adds one.
    location: SourceLocation
    time: int
    runs: int  # In one call of the function.
    reads: tuple[Touch, ...]
    writes: tuple[Touch, ...]


@dataclass(frozen=True)
class WholePlan:
    """Of one function."""

    function: str
    steps: tuple[Step, ...]  # The ops that read or write a buffer, in their final order.
    buffers: tuple[Buffer, ...]
    peak_bytes: int  # With its callees.
    copied_bytes: int  # Likewise.
    price: int  # By the weights, and without the work of its callees.


def callee_price(plan: Plan, costs: CostModel) -> int:
    calls = (op for op in plan.function.usages if op in plan.running and isinstance(op.behaviour, Call))
    return sum(costs.runs[op.block] * plan.function.usages[op].price for op in calls)


def whole_plan(plan: Plan, lifetimes: Lifetimes, usage: Usage, costs: CostModel) -> WholePlan:
    """`usage` is by the weights."""
    function, timeline = plan.function, lifetimes.timeline
    hosts: dict[Root | Arena, int] = {}
    buffers = {
        root: Buffer(
            _KINDS.get(root.origin, "result" if span.is_returned else "temporary"),
            root.value.tensor.text,
            getattr(plan.host(root), "space", root.value.space),
            span.size,
            span.start,
            span.end,
            hosts.setdefault(plan.host(root), len(hosts)),
            plan.suballocations[root].offset if root in plan.suballocations else 0,
        )
        for root, span in lifetimes.spans.items()
    }

    def touch(value: Value, size: int) -> Iterator[Touch]:
        if found := [buffers[leaf.root] for leaf in leaves(plan.places[value]) if leaf.root in buffers]:
            first, *others = dict.fromkeys(found)
            yield Touch(first, size, tuple(others))

    steps = []
    for op in timeline.ops:
        name, reads, writes = _accesses(plan, costs, op) if op in plan.running else ("", [], [])
        if reads or writes:
            touches = (tuple(one for entry in some for one in touch(*entry)) for some in (reads, writes))
            steps.append(Step(name, function.locate(op), timeline.starts[op], costs.runs[op.block], *touches))
    price = usage.price - callee_price(plan, costs) + costs.peak_price * usage.peak
    return WholePlan(function.name, tuple(steps), tuple(buffers.values()), usage.peak, usage.copied, price)


def _accesses(plan: Plan, costs: CostModel, op: Op) -> tuple[str, list[tuple[Value, int]], list[tuple[Value, int]]]:
    """Its name, and the tensors that it reads and writes, each with the bytes."""
    if op in plan.arrivals and plan.written(op) and (work := costs.work(plan.arrivals[op])):
        (source, target, _), size = plan.transfer(op), work.written // max(1, costs.runs[op.block])
        if source and plan.arrivals[op].kind in COPYING:
            return "copy", [(source, size)], [(target, size)]
        return "fill", [], [(target, size)]
    if not isinstance(access := op.behaviour, Access) or isinstance(access, Return):
        return "", [], []
    operands = dict(plan.operands(op))  # An init that is read as an input comes last, and so counts.
    parts = {read.slot: read.part for read in access.reads if read.contents}
    parts |= {write.slot: write.part for write in access.writes if write.reads}
    reads = [(operands[slot], size_of(operands[slot], part)) for slot, part in parts.items()]
    writes = [(op.operands[write.slot], size_of(op.operands[write.slot], write.part)) for write in access.writes]
    return (op.source or op).name, reads, writes

"""The one price: that of a plan as it will be emitted. Every figure that is printed comes from here."""

from collections.abc import Iterator
from dataclasses import dataclass

from bufferize.cost.lifetimes import OWN, Lifetimes, live_bytes
from bufferize.cost.repeats import repeated_work
from bufferize.cost.work import CostModel
from bufferize.options import Work
from ir_bridge.model.behaviour import Access
from ir_bridge.model.function import Usage
from ir_bridge.model.places import Origin, Root
from ir_bridge.model.plan import Arena, Kind, Plan, Primitive, Suballocation

Suballocations = dict[Root, Suballocation]


@dataclass(slots=True)
class Allocation:
    host: Root | Arena
    start: int
    end: int
    size: int


def allocations(lifetimes: Lifetimes, suballocations: Suballocations) -> list[Allocation]:
    """Each is made before the first op of its block that needs it, and freed after the last."""
    found: dict[Root | Arena, Allocation] = {}
    timeline = lifetimes.timeline
    for root, span in lifetimes.own.items():
        host = suballocations[root].host if root in suballocations else root
        if isinstance(host, Arena) or host.origin in OWN:
            first, last = (op.ancestor(host.block) for op, _ in (span.first, span.last))
            start = min(span.start, timeline.starts[first]) if first else span.start
            end = max(span.end, timeline.ends[last]) if last else span.end
            end = timeline.length if isinstance(host, Arena) and host.on_stack else end
            size = host.size if isinstance(host, Arena) else lifetimes.spans[host].size
            known = found.setdefault(host, Allocation(host, start, end, size))
            known.start, known.end = min(known.start, start), max(known.end, end)
    return list(found.values())


def profile_of(lifetimes: Lifetimes, made: list[Allocation]) -> list[int]:
    """The bytes that are allocated at each step, by callees too."""
    return live_bytes([*((one.start, one.end, one.size) for one in made), *lifetimes.others], lifetimes.timeline.length)


def peak_of(lifetimes: Lifetimes, suballocations: Suballocations) -> int:
    return max(profile_of(lifetimes, allocations(lifetimes, suballocations)))


def working(plan: Plan) -> Iterator[Primitive]:
    """What copies, writes or reads with a stride."""
    yield from plan.arrivals.values()
    yield from (form for form in plan.forms.values() if form.kind in (Kind.INTO, Kind.VIEW_OF))
    yield from (Primitive(Kind.RUNS, op) for op in plan.ops() if op in plan.running and type(op.behaviour) is Access)


def usage_of(plan: Plan, lifetimes: Lifetimes, costs: CostModel) -> Usage:
    made = allocations(lifetimes, plan.suballocations)
    works = [work for primitive in working(plan) if (work := costs.work(primitive))]
    works += [Work(op.result.space, repeated=count * costs.runs[op.block]) for op, count in repeated_work(plan)]
    for host, size in ((one.host, one.size) for one in made if one.host is not plan.workspace):
        if isinstance(host, Arena):
            works.append(costs.allocation(host.space, host.block, size))
        elif host.origin is Origin.BUFFER:
            works.append(costs.allocation(host.value.space, host.block, size // lifetimes.spans[host].instances))
    total = Usage(*_totals(works), price=sum(map(costs.price, works)))
    for op, usage in plan.function.usages.items():
        total = total.plus(usage, costs.runs[op.block] * (op in plan.running))
    sizes, profile = {one.host: one.size for one in made}, profile_of(lifetimes, made)
    hosts = [
        plan.hosts([value] * value.buffered) if made else set() for value in plan.function.body.terminator.operands
    ]
    returned = tuple(max((sizes.get(host, 0) for host in some), default=0) for some in hosts)
    lent = {plan.host(root) for root, span in lifetimes.own.items() if span.escapes}.difference(*hosts)
    kept = sum(sizes.get(host, 0) for host in lent) + sum(usage.kept for usage in plan.function.usages.values())
    return total._replace(peak=max(profile), returned=returned, kept=kept)


def _totals(works: list[Work]) -> tuple[int, int, int]:
    return sum(w.allocations for w in works), sum(w.allocated for w in works), sum(w.copied for w in works)

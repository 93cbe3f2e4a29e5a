"""The one price: that of a plan as it will be emitted. Every figure that is printed comes from here."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bufferize.cost.lifetimes import OWN, Lifetimes, live_bytes
from bufferize.cost.repeats import repeated_work
from bufferize.cost.timeline import Timeline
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

    @property
    def space(self) -> str | None:
        return self.host.space if isinstance(self.host, Arena) else self.host.value.space

    @property
    def is_passed(self) -> bool:
        return isinstance(self.host, Arena) and self.host.passed_at is not None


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
            if isinstance(host, Arena) and host.passed_at is not None:
                start, end = 0, timeline.length
            size = host.footprint if isinstance(host, Arena) else lifetimes.spans[host].size
            known = found.setdefault(host, Allocation(host, start, end, size))
            known.start, known.end = min(known.start, start), max(known.end, end)
    return list(found.values())


def profile_of(lifetimes: Lifetimes, made: list[Allocation]) -> list[int]:
    """The bytes that are allocated at each step, by callees too."""
    return _profile([*((one.start, one.end, one.size) for one in made), *lifetimes.others], lifetimes.timeline)


def _profile(intervals: list[tuple[int, int, int]], timeline: Timeline) -> list[int]:
    """A region that may run later may hold its most at any time until it is done."""
    ordered = sorted(intervals) if timeline.late else intervals
    for start, end, done in reversed(timeline.late):  # Inner regions first.
        begun = ordered[bisect_left(ordered, (start,)) : bisect_left(ordered, (end + 1,))]
        if inner := [(first - start, last - start, size) for first, last, size in begun if last <= end]:
            insort(ordered, (end + 1, done, max(live_bytes(inner, end - start))))
    return live_bytes(ordered, timeline.length)


def space_profiles(lifetimes: Lifetimes, made: list[Allocation]) -> dict[str | None, list[int]]:
    """Likewise, for each memory space. A callee counts in each with as much as it ever holds there."""
    intervals: dict[str | None, list[tuple[int, int, int]]] = defaultdict(list)
    for one in made:
        intervals[one.space].append((one.start, one.end, one.size))
    for op, usage in lifetimes.plan.function.usages.items():
        for start, end, size in lifetimes.outside(op) if op in lifetimes.plan.running else ():
            for space, most in usage.spaces:
                intervals[space].append((start, end, min(size, most)))
    return {space: _profile(some, lifetimes.timeline) for space, some in intervals.items()}


def peak_of(lifetimes: Lifetimes, suballocations: Suballocations) -> int:
    return max(profile_of(lifetimes, allocations(lifetimes, suballocations)))


def working(plan: Plan) -> Iterator[Primitive]:
    """What copies, writes or reads with a stride."""
    yield from plan.arrivals.values()
    yield from (form for form in plan.forms.values() if form.kind in (Kind.INTO, Kind.VIEW_OF))
    yield from (Primitive(Kind.RUNS, op) for op in plan.ops() if op in plan.running and type(op.behaviour) is Access)


def placed_work(plan: Plan, costs: CostModel) -> Iterator[tuple[Root, Work]]:
    """With the buffer in which it is done."""
    for primitive in working(plan):
        if work := costs.work(primitive):
            target = plan.transfer(primitive.op)[1] if primitive.op in plan.arrivals else primitive.op.result
            if target in plan.places:
                yield plan.stored(plan.places[target].root), work


def _moved_work(plan: Plan, costs: CostModel) -> Iterator[Work]:
    for root, work in placed_work(plan, costs):
        host = plan.host(root)
        yield replace(work, space=host.space) if isinstance(host, Arena) and host.takes_guests else work


def detour_work(costs: CostModel) -> Iterator[Work]:
    """What tile loops and recomputation add to one call."""
    for detour in costs.function.detours:
        assert detour.block and detour.block.owner
        owner = detour.block.owner
        described = (op.blocks for op in costs.function.ops if op.source is owner and op.regions and op.behaviour)
        runs = next((costs.runs[blocks[owner.blocks.index(detour.block)]] for blocks in described), 1)
        yield Work(repeated=runs * detour.repeated, tiled=runs * detour.tiled, extra_ops=runs * detour.extra_ops)


def usage_of(plan: Plan, lifetimes: Lifetimes, costs: CostModel) -> Usage:
    made = allocations(lifetimes, plan.suballocations)
    if any(isinstance(one.host, Arena) and one.host.takes_guests for one in made):
        works = list(_moved_work(plan, costs))
    else:
        works = [work for primitive in working(plan) if (work := costs.work(primitive))]
    works += [Work(op.result.space, repeated=count * costs.runs[op.block]) for op, count in repeated_work(plan)]
    # Tiles may skip what nothing reads. That earns no credit, since the arithmetic as written has no price either.
    works += (replace(work, repeated=max(0, work.repeated)) for work in detour_work(costs))
    for host, size in ((one.host, one.size) for one in made if not one.is_passed):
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
    spaces = tuple((space, max(live)) for space, live in space_profiles(lifetimes, made).items())
    return total._replace(peak=max(profile), returned=returned, kept=kept, spaces=spaces)


def _totals(works: list[Work]) -> tuple[int, int, int]:
    return sum(w.allocations for w in works), sum(w.allocated for w in works), sum(w.copied for w in works)

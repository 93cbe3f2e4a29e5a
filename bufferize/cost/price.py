"""The one price: that of a plan as it will be emitted. Every figure that is printed comes from here."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bufferize.cost.branches import Interval, Rivals
from bufferize.cost.holding import Stay
from bufferize.cost.lifetimes import OWN, Held, Lifetimes, live_bytes
from bufferize.cost.repeats import repeated_work
from bufferize.cost.trips import crowding, piling_up
from bufferize.cost.work import CostModel
from bufferize.options import Work
from ir_bridge.model.behaviour import Access
from ir_bridge.model.function import Unbounded, Usage
from ir_bridge.model.places import Origin, Root
from ir_bridge.model.plan import Arena, Kind, Plan, Primitive, Suballocation

Suballocations = dict[Root, Suballocation]


@dataclass(slots=True)
class Allocation:
    host: Root | Arena
    start: int
    end: int
    size: int  # Of all its instances that are allocated at one time.
    stay: Stay | None = None  # If it is freed later than its last use, or never.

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
    if lifetimes.holding.lending or not lifetimes.plan.function.frees:
        _prolong(lifetimes, suballocations, found)
    _count_one_arm(lifetimes, suballocations, found)
    return list(found.values())


def _count_one_arm(lifetimes: Lifetimes, suballocations: Suballocations, made: dict[Root | Arena, Allocation]) -> None:
    rivals = Rivals(lifetimes)
    hosts = {one.host for one in suballocations.values()} if rivals.homes else set()
    inside = (root for root, home in rivals.homes.items() if home and home.encloses(root.block))
    for group in rivals.groups(root for root in inside if root in made and root not in hosts and not made[root].stay):
        relayed = rivals.relay(group, [(made[root].start, made[root].end, made[root].size) for root in group])
        for root, interval in zip(group, relayed, strict=True):
            made[root].start, made[root].end, made[root].size = interval


def _prolong(lifetimes: Lifetimes, suballocations: Suballocations, made: dict[Root | Arena, Allocation]) -> None:
    holding, frees = lifetimes.holding, lifetimes.plan.function.frees
    leaked = {suballocations[root].host if root in suballocations else root for root in holding.leaked}
    for host, one in made.items():
        span = None if isinstance(host, Arena) else lifetimes.spans[host]
        if one.is_passed or (isinstance(host, Arena) and host.on_stack):
            continue
        if host in leaked or not frees:
            one.size //= span.instances if span else 1
            one.stay = holding.piled(one.start, host.block)
        elif span and span.escapes:
            one.stay = holding.lent(one.start, host.block)
            one.size //= span.instances
            one.stay = one.stay._replace(count=one.stay.count + span.instances - 1)
        if one.stay:
            one.start, one.end, one.size = one.stay.start, one.stay.end, one.size * one.stay.count


def profile_of(lifetimes: Lifetimes, made: list[Allocation]) -> list[int]:
    """The bytes that are allocated at each step, by callees too."""
    return _profile(intervals_of(lifetimes, made), lifetimes)


def intervals_of(lifetimes: Lifetimes, made: list[Allocation]) -> list[Interval]:
    return [*((one.start, one.end, one.size) for one in made), *lifetimes.others]


def _profile(intervals: list[Interval], lifetimes: Lifetimes) -> list[int]:
    more = [(stay.start, stay.end, size * stay.count) for _, size, stay in concurrent(intervals, lifetimes)]
    return live_bytes(intervals + more, lifetimes.timeline.length)


def concurrent(intervals: list[Interval], lifetimes: Lifetimes) -> Iterator[Held]:
    """What regions hold beyond one run at their own place: in other iterations, or later."""
    overlaps = lifetimes.holding.overlaps
    ordered = sorted(intervals) if overlaps else []
    for op, start, end, stay in reversed(overlaps):  # Inner regions first.
        begun = ordered[bisect_left(ordered, (start,)) : bisect_left(ordered, (end + 1,))]
        inner = [(first - start, last - start, size) for first, last, size in begun if last <= end]
        if inner and (most := max(live_bytes(inner, end - start))):
            insort(ordered, (stay.start, stay.end, most * stay.count))
            yield Held(op, most, stay)


def space_intervals(lifetimes: Lifetimes, made: list[Allocation]) -> dict[str | None, list[Interval]]:
    """A callee counts in each memory space with as much as it ever holds there."""
    intervals: dict[str | None, list[Interval]] = defaultdict(list)
    for one in made:
        intervals[one.space].append((one.start, one.end, one.size))
    for op, size, stay in lifetimes.held:
        for space, most in lifetimes.plan.function.usages[op].spaces:
            intervals[space].append((stay.start, stay.end, min(size, most) * stay.count))
    return intervals


def space_profiles(lifetimes: Lifetimes, made: list[Allocation]) -> dict[str | None, list[int]]:
    return {space: _profile(some, lifetimes) for space, some in space_intervals(lifetimes, made).items()}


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
                yield plan.places[target].root, work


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
    sizes = {one.host: _size_of_one(one.host, lifetimes) for one in made}
    for one in made:
        if not one.is_passed and (isinstance(one.host, Arena) or one.host.origin is Origin.BUFFER):
            works.append(costs.allocation(one.space, one.host.block, sizes[one.host]))
    total = Usage(*_totals(works), price=sum(map(costs.price, works)))
    for op, usage in plan.function.usages.items():
        total = total.plus(usage, costs.runs[op.block] * (op in plan.running))
    returned, kept = _left_behind(plan, lifetimes, made, sizes)
    return total._replace(
        peak=max(profile_of(lifetimes, made)),
        returned=returned,
        kept=kept,
        spaces=tuple((space, max(live)) for space, live in space_profiles(lifetimes, made).items()),
        unbounded=tuple(dict.fromkeys(reasons_for_no_bound(lifetimes, made))),
        is_assumed=any(usage.is_assumed for usage in plan.function.usages.values()),
    )


def _size_of_one(host: Root | Arena, lifetimes: Lifetimes) -> int:
    return host.footprint if isinstance(host, Arena) else lifetimes.spans[host].size // lifetimes.spans[host].instances


def _left_behind(
    plan: Plan, lifetimes: Lifetimes, made: list[Allocation], sizes: dict[Root | Arena, int]
) -> tuple[tuple[int, ...], int]:
    """The bytes that are still allocated after the call: for each result, and besides."""
    results = plan.function.body.terminator.operands
    hosts = [plan.hosts([value] * value.buffered) if made else set() for value in results]
    leaked = {one.host: one.size for one in made if one.stay and one.stay.outlives}
    for number, value in lifetimes.holding.returned_as_memref():
        hosts[number] |= plan.hosts([value]) - leaked.keys()
    returned = [max((sizes.get(host, 0) for host in some), default=0) for some in hosts]
    certain = {host for some in hosts if len(some) == 1 for host in some}
    kept = sum(max(0, size - sizes[host] * (host in certain)) for host, size in leaked.items())
    for _, size, stay in lifetimes.held:
        kept += size * stay.count * stay.outlives
        if stay.result is not None:
            returned[stay.result] += size
    return tuple(returned), kept


def reasons_for_no_bound(lifetimes: Lifetimes, made: list[Allocation]) -> Iterator[Unbounded]:
    """Apart from the sizes of its own tensors."""
    function = lifetimes.plan.function
    for one in made:
        if one.size and one.stay and (loop := one.stay.endless):
            yield piling_up(loop, function.locate(loop), _size_of_one(one.host, lifetimes), [one.space])
    for op, size, stay in lifetimes.held:
        yield from function.usages[op].unbounded
        if size and stay.endless:
            spaces = (space for space, most in function.usages[op].spaces if most)
            yield piling_up(stay.endless, function.locate(stay.endless), size, spaces)
    for space, intervals in space_intervals(lifetimes, made).items() if lifetimes.holding.overlaps else ():
        for op, size, stay in concurrent(intervals, lifetimes):
            if loop := stay.endless:
                yield (crowding if loop is op else piling_up)(loop, function.locate(loop), size, [space])


def _totals(works: list[Work]) -> tuple[int, int, int]:
    return sum(w.allocations for w in works), sum(w.allocated for w in works), sum(w.moved for w in works)

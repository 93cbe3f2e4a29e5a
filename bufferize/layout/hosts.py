"""The free bytes of buffers that exist anyway: an argument's once they are dead, a result's until it is born."""

from collections import defaultdict
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from bufferize.cost.lifetimes import Lifetimes
from bufferize.egraph.facts import repeats
from ir_bridge.ir.ops import Op
from ir_bridge.model.behaviour import Hold, View
from ir_bridge.model.extents import byte_range
from ir_bridge.model.indices import is_static
from ir_bridge.model.places import Origin, Root, leaves

STEPS_PER_BUCKET = 32


class Tenancy(NamedTuple):
    start: int
    end: int  # Inclusive.
    low: float  # The first byte, and the one past the last.
    high: float


class Floor:
    """What is taken of one range of memory, and when."""

    def __init__(self) -> None:
        self._buckets: dict[int, list[Tenancy]] = defaultdict(list)

    def take(self, tenancy: Tenancy) -> None:
        for bucket in _buckets(tenancy):
            self._buckets[bucket].append(tenancy)

    def lowest_free(self, wanted: Iterable[Tenancy], unit: int) -> float:
        """The least multiple of `unit` by which all these can be moved up to be free."""
        barred = {
            (other.low - one.high, other.high - one.low)
            for one in wanted
            for bucket in _buckets(one)
            for other in self._buckets.get(bucket, ())
            if other.start <= one.end and one.start <= other.end
        }
        offset: float = 0
        for above, below in sorted(barred):
            if above < offset < below:
                offset = inf if below == inf else -(-int(below) // unit) * unit
        return offset


def _buckets(tenancy: Tenancy) -> range:
    return range(tenancy.start // STEPS_PER_BUCKET, tenancy.end // STEPS_PER_BUCKET + 1)


def own_tenancies(lifetimes: Lifetimes, hosts: list[Root], by_parts: bool) -> dict[Root, list[Tenancy]]:
    """Each byte of an argument is taken until the last op that may touch it."""
    plan, spans = lifetimes.plan, lifetimes.spans
    found = {host: [Tenancy(spans[host].start, spans[host].end, 0, inf)] for host in hosts}
    arguments = (h for h in hosts if h.origin is Origin.ARGUMENT and is_static(h.shape or ()) and not spans[h].escapes)
    ends = {host: dict[tuple[float, float], int]() for host in arguments if by_parts and host.views}
    for op in lifetimes.timeline.ops if ends else ():
        if op.behaviour and op in plan.running:
            handed = [] if isinstance(op.behaviour, Hold | View) else op.operands
            for place in (plan.places[value] for value in (*handed, *lifetimes.used_by(op)) if value in plan.places):
                for host in (leaf.root for leaf in leaves(place) if leaf.root in ends):
                    taken = byte_range(place) if place.root is host else (0, inf)
                    ends[host][taken] = max(ends[host].get(taken, 0), min(_done(lifetimes, op), spans[host].end))
    return found | {host: [Tenancy(0, end, *taken) for taken, end in some.items()] for host, some in ends.items()}


def longest_whole(tenancies: list[Tenancy], size: int) -> Tenancy:
    """One that takes all of so many bytes, or else an empty one."""
    whole = (one for one in tenancies if one.low <= 0 and size <= one.high)
    return max(whole, key=lambda one: one.end - one.start, default=Tenancy(0, -1, 0, 0))


def _done(lifetimes: Lifetimes, op: Op) -> int:
    """When it has run for the last time."""
    last, block = op, op.block
    while block and block.owner:
        last, block = block.owner if repeats(block.owner) else last, block.parent
    return lifetimes.timeline.ends[last]

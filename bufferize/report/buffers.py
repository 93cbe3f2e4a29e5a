"""A function's buffers as rectangles of offset over time."""

from dataclasses import dataclass
from typing import Literal

from bufferize.cost.price import allocations
from bufferize.layout.packing import Item, pack
from bufferize.pipeline.planned import Planned
from bufferize.research.sites import Site
from bufferize.research.summit import Summit, at_peak, makers, profile, summit
from ir_bridge.model.places import Origin, Root
from ir_bridge.model.plan import Arena

Storage = Literal["arena", "own", "returned", "guest", "argument"]


@dataclass(frozen=True)
class Rectangle:
    kind: Storage
    start: int
    end: int  # Inclusive.
    offset: int
    size: int
    site: Site  # The op that it is made for, and that decision, as in the entries of `explain`.
    identifier: str


@dataclass(frozen=True)
class Chart:
    function: str
    rectangles: list[Rectangle]
    live: list[int]  # Bytes at each step.
    allocated: list[int]
    arenas: list[int]
    summit: Summit | None
    peak: Summit | None


def chart(one: Planned) -> Chart:
    """Offsets in an arena are real. Separate allocations are stacked, and arguments that are lent lie below zero."""
    lifetimes, function, suballocations = one.best.lifetimes, one.plan.function, one.plan.suballocations
    made = allocations(lifetimes, suballocations)
    stacked = pack([Item(a.start, a.end, a.size) for a in made]) if made else []
    bases: dict[Root | Arena, int] = {a.host: offset for a, offset in zip(made, stacked, strict=True)}
    rectangles, floor, sites, sizes = [], 0, makers(one), profile(one)
    for root, span in lifetimes.own.items():
        host = one.plan.host(root)
        if host not in bases and isinstance(host, Root):
            bases[host] = floor = floor - lifetimes.spans[host].size
        rectangles.append(
            Rectangle(
                _kind(root, host, span.is_returned),
                span.start,
                span.end,
                bases[host] + (suballocations[root].offset if root in suballocations else 0),
                span.size,
                *sites[root],
            )
        )
    rectangles.sort(key=lambda rectangle: (rectangle.start, rectangle.offset))
    return Chart(function.name, rectangles, sizes.live, sizes.allocated, sizes.arenas, summit(one), at_peak(one))


def _kind(root: Root, host: Root | Arena, is_returned: bool) -> Storage:
    if isinstance(host, Arena):
        return "arena"
    if host.origin is Origin.ARGUMENT:
        return "argument"
    return "returned" if is_returned else "own" if host is root else "guest"

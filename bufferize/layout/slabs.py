"""Lower the peak by running neighbouring ops in one loop, so that their temporaries need room for only one slab."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from math import gcd
from typing import NamedTuple

from bufferize.cost.lifetimes import Lifetimes
from bufferize.cost.work import size_of
from ir_bridge.ir.ops import Op
from ir_bridge.ir.types import Layout
from ir_bridge.model.behaviour import Access, Call, Constant, Hold, Insert, Size, View
from ir_bridge.model.indices import static_shape
from ir_bridge.model.layouts import layout_of
from ir_bridge.model.places import Origin, Place, Root
from ir_bridge.model.plan import SlabLoop
from ir_bridge.model.slabs import SEPARATE, Cut, cut_axes, cuts, leading_axis, with_size

LONGEST_STRETCH = 256  # Ops and holds from the start of a loop to its end. It keeps the search linear.
MOST_ROWS = 2**16  # Of one slab, likewise.
THINNEST = 1 / 16  # Of the permitted size. Where only thinner slabs divide the axis, the loop would be too slow.


class _Roots(NamedTuple):
    used: set[Root]
    written: set[Root]


@dataclass(eq=False)
class _Candidate:
    ops: list[Op]
    count: int
    temporaries: list[Root]
    start: int
    end: int


def _may_run_in_slabs(op: Op, size: int) -> bool:
    """Each slab reads the operands that are not cut once more, so they must be small."""
    axes = cut_axes(op)
    return axes is not None and all(size_of(op.operands[slot]) <= size for slot in axes if axes[slot] is None)


def in_slabs(sizes: dict[int, int], lifetimes: Lifetimes, below: float) -> Lifetimes | None:
    """Those of the plan with the slab loops that lower its peak; None unless fewer than `below` bytes are then live."""
    if not (candidates := _candidates(sizes, lifetimes)):
        return None
    whole, sliced = lifetimes.profile, _with_loops(lifetimes, candidates).profile
    lowest = list(whole)
    for stretch in (slice(one.start, one.end + 1) for one in candidates):
        lowest[stretch] = min(whole[stretch], sliced[stretch], key=max)
    if (peak := max(lowest)) >= below:
        return None
    return _with_loops(lifetimes, [one for one in candidates if max(whole[one.start : one.end + 1]) > peak])


def all_in_slabs(sizes: dict[int, int], lifetimes: Lifetimes) -> Lifetimes | None:
    """Those of the plan with every slab loop that it can have."""
    return _with_loops(lifetimes, candidates) if (candidates := _candidates(sizes, lifetimes)) else None


def _candidates(sizes: dict[int, int], lifetimes: Lifetimes) -> list[_Candidate]:
    temporaries = [
        root
        for root, span in lifetimes.own.items()
        if root.origin is Origin.BUFFER and root.value.number in sizes and not (span.escapes or span.instances > 1)
    ]
    return list(_Finder(lifetimes, sizes).candidates(temporaries))


def _with_loops(lifetimes: Lifetimes, candidates: list[_Candidate]) -> Lifetimes:
    loops = [SlabLoop(one.ops, one.count) for one in candidates]
    slabs = {root: _one_slab(root, one.count) for one in candidates for root in one.temporaries}
    return Lifetimes(replace(lifetimes.plan, slab_loops=loops, slab_buffers=slabs), lifetimes.timeline)


def _one_slab(root: Root, count: int) -> Root:
    whole = root.value
    axis = leading_axis(whole.sizes) or 0
    shape = with_size(whole.sizes, axis, _rows(Cut(whole, axis, True)) // count)
    value = replace(whole, type=replace(whole.tensor, shape=static_shape(shape)), shape=shape)
    slab = Root(Origin.BUFFER, value, root.block)
    slab.layout = Layout.row_major(static_shape(shape))
    return slab


def _rows(cut: Cut) -> int:
    """0 where it is not cut, which every count divides."""
    return 0 if cut.axis is None else static_shape(cut.value.sizes)[cut.axis] or 0


def _slicing(place: Place, axis: int | None) -> Hashable:
    """Equal for two cuts whose slabs are the same elements. It is the root itself where those lie in a row."""
    is_whole = all(view.only_reshapes for view in place.chain())
    return axis is not None and (place.root if is_whole and axis == leading_axis(place.shape or ()) else (place, axis))


class _Finder:
    def __init__(self, lifetimes: Lifetimes, sizes: dict[int, int]) -> None:
        self.lifetimes, self.plan, self.sizes = lifetimes, lifetimes.plan, sizes
        self.roots, self.cuts = cache(self._roots), cache(self._cuts)

    def candidates(self, temporaries: list[Root]) -> Iterator[_Candidate]:
        """Temporaries that are live together share a loop, as far as they can."""
        spans, last = self.lifetimes.spans, None
        for root in sorted(temporaries, key=lambda root: spans[root].start):
            if last and spans[root].start > last.end:
                yield last
                last = None
            last = self._loop([*(last.temporaries if last else ()), root]) or last
        if last:
            yield last

    def _loop(self, temporaries: list[Root]) -> _Candidate | None:
        spans = [self.lifetimes.spans[root] for root in temporaries]
        start, end = min(span.start for span in spans), max(span.end for span in spans)
        size = min(self.sizes[root.value.number] for root in temporaries)
        ops = self._ops(start, end, temporaries)
        if not ops or not all(self.cuts(op, size) for op in ops):
            return None
        if not all(span.first[0] in ops and span.last[0] in ops for span in spans):
            return None
        every_cut = [cut for op in ops for cut in self.cuts(op, size) or ()]
        slicings: dict[Root, set[Hashable]] = defaultdict(set)
        for value, axis, _ in every_cut:
            slicings[self.plan.places[value].root].add(_slicing(self.plan.places[value], axis))
        written = (self.plan.places[cut.value].root for cut in every_cut if cut.is_written)
        if any(len(slicings[root]) > 1 for root in written) or any(slicings[root] != {root} for root in temporaries):
            return None
        every_cut += [Cut(root.value, leading_axis(root.value.sizes), True) for root in temporaries]
        rows, largest = gcd(*map(_rows, every_cut)), max(span.size for span in spans)
        most = min(MOST_ROWS, rows // 2, max(1, rows * size // largest))
        count = next((rows // each for each in range(most, 0, -1) if rows % each == 0), None)
        return _Candidate(ops, count, temporaries, start, end) if count and largest >= count * size * THINNEST else None

    def _ops(self, start: int, end: int, temporaries: list[Root]) -> list[Op] | None:
        """In this stretch, the users of the temporaries and what must follow them. The others go ahead of the loop."""
        timeline, found = self.lifetimes.timeline, list[Op]()
        first, last = (bisect_left(timeline.ops, time, key=timeline.starts.__getitem__) for time in (start, end + 1))
        used, written = set(temporaries), set(temporaries)
        for op in timeline.ops[first:last] if last - first <= LONGEST_STRETCH else ():
            if (roots := self.roots(op)) is None:
                return None
            if not (written.isdisjoint(roots.used) and used.isdisjoint(roots.written)):
                found.append(op)
                used |= roots.used
                written |= roots.written
        return found

    def _roots(self, op: Op) -> _Roots | None:
        """None for an op that must keep its place, or whose memory may go by another name too."""
        plan, behaviour = self.plan, op.behaviour
        if op in plan.function.effects or not plan.function.measured.isdisjoint(op.results):
            return None
        if behaviour is None or op not in plan.running:
            return _Roots(set(), set())
        is_simple = isinstance(behaviour, Access) and not (behaviour.repeats_body or isinstance(behaviour, Call))
        if not (is_simple or isinstance(behaviour, (Hold, Insert, View, Size, Constant))):
            return None
        used = {plan.places[value].root for value in self.lifetimes.used_by(op)}
        written = {plan.places[value].root for value in plan.written(op)}
        return _Roots(used, written) if all(root.origin in SEPARATE for root in used) else None

    def _cuts(self, op: Op, size: int) -> list[Cut] | None:
        found = cuts(self.plan, op) if isinstance(op.behaviour, Hold) or _may_run_in_slabs(op, size) else None
        return found if all(isinstance(layout_of(self.plan.places[c.value]), Layout) for c in found or ()) else None

"""The refusal of a memory limit."""

from collections.abc import Iterator
from math import inf

from bufferize.cost.lifetimes import Lifetimes, Span
from bufferize.cost.price import (
    Allocation,
    allocations,
    concurrent,
    intervals_of,
    profile_of,
    reasons_for_no_bound,
    space_intervals,
    space_profiles,
)
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Op
from ir_bridge.model.indices import bounds
from ir_bridge.model.plan import Arena

MOST_LISTED = 6
Share = tuple[int, str]  # Bytes of a peak, and what they are for.


class OverLimit(BufferizeError):
    peak: int  # The lowest that was found.
    lifetimes: Lifetimes

    def __reduce__(self) -> tuple[object, ...]:
        return BufferizeError, (self.message, self.location, self.hint)


def assumption_hint(lifetimes: Lifetimes) -> str:
    if any(bounds(size)[1] == inf for root in lifetimes.own for size in root.shape or ()):
        return "these figures rest on assumed sizes: bound the dynamic dimensions with --max-dim"
    reasons = reasons_for_no_bound(lifetimes, allocations(lifetimes, lifetimes.plan.suballocations))
    return next(
        (f"the peak has no bound: in line {one.location.line}, {one.fact}; {one.remedy}" for one in reasons), ""
    )


def over_limit(lifetimes: Lifetimes, limit: int, peak: int, floor: int) -> OverLimit:
    """`lifetimes` are those of a plan that is laid out."""
    function = lifetimes.plan.function
    bound = f"none has fewer than {floor:,} bytes live" if floor else "no bound is proved"
    error = OverLimit(
        f"found no plan for '{function.name}' within {limit:,} bytes: the lowest peak found is {peak:,}, and {bound}",
        function.locate(None),
        _Summit(lifetimes, None).hint(peak),
    )
    error.peak, error.lifetimes = peak, lifetimes
    return error


def over_space_limit(lifetimes: Lifetimes, space: str, limit: int, peak: int) -> BufferizeError:
    function = lifetimes.plan.function
    message = f"found no plan for '{function.name}' within {limit:,} bytes of memory space {space}"
    hint = _Summit(lifetimes, space).hint(peak)
    return BufferizeError(f"{message}: the lowest peak found there is {peak:,}", function.locate(None), hint)


class _Summit:
    """The step at which the most bytes are allocated: in one memory space by its name, or with None in all."""

    def __init__(self, lifetimes: Lifetimes, space: str | None) -> None:
        self.lifetimes, self.plan, self.space = lifetimes, lifetimes.plan, space
        made, key = allocations(lifetimes, self.plan.suballocations), None if space == "0" else space
        profile = space_profiles(lifetimes, made)[key] if space else profile_of(lifetimes, made)
        self.intervals = space_intervals(lifetimes, made)[key] if space else intervals_of(lifetimes, made)
        self.made = [one for one in made if not space or one.space == key]
        most = max(profile)  # An arena is as large at each of its steps, so the fullest one tells most.
        self.step = max((step for step, size in enumerate(profile) if size == most), key=lifetimes.profile.__getitem__)

    def hint(self, peak: int) -> str:
        """Its list adds up to the peak."""
        timeline, step = self.lifetimes.timeline, self.step
        around = (op for op in reversed(timeline.ops) if timeline.starts[op] <= step <= timeline.ends[op])
        shares, unused, is_crowded = self._shares()
        shares.sort(key=lambda share: -share[0])
        rest = [(sum(size for size, _ in shares[MOST_LISTED:]), f"{len(shares) - MOST_LISTED} smaller ones")]
        rest += [(unused, "room in an arena or a larger buffer that is not in use there")]
        rest += [(peak - unused - sum(size for size, _ in shares), "further levels of its recursion")]
        listed = [f"{size:,} bytes for {what}" for size, what in (*shares[:MOST_LISTED], *rest) if size > 0]
        lines = [f"memory use peaks at {self._named(next(around, self.plan.function.op))}"]
        lines[0] += f", with buffers of {', '.join(listed)}" * bool(listed)
        lines += ["if fewer iterations of a parallel loop run at once, say how many with --threads N"] * is_crowded
        return "\n  hint: ".join(filter(None, [*lines, assumption_hint(self.lifetimes)]))

    def _named(self, op: Op) -> str:
        return f"{(op.source or op).name} in line {self.plan.function.locate(op).line}"

    def _shares(self) -> tuple[list[Share], int, bool]:
        lifetimes, step, usages = self.lifetimes, self.step, self.plan.function.usages
        guests: dict[object, list[Span]] = {}
        for root, span in lifetimes.own.items():
            if span.start <= step <= span.end:
                guests.setdefault(self.plan.host(root), []).append(span)
        live = [one for one in self.made if one.start <= step <= one.end]
        shares = [share for one in live for share in self._parts(one, guests.get(one.host, []))]
        unused = sum(one.size for one in live) - sum(size for size, _ in shares)
        for op, size, stay in lifetimes.held:
            most = {space or "0": peak for space, peak in usages[op].spaces}.get(self.space, 0) if self.space else size
            if stay.start <= step <= stay.end:
                shares.append((min(size, most) * stay.count, self._named(op) + _times(stay.count)))
        beside = [held for held in concurrent(self.intervals, lifetimes) if held.stay.start <= step <= held.stay.end]
        shares += [
            (size * stay.count, f"other runs of {self._named(op)}{_times(stay.count)}") for op, size, stay in beside
        ]
        is_crowded = any(stay.start == lifetimes.timeline.starts[op] for op, _, stay in beside)
        return [share for share in shares if share[0]], unused, is_crowded

    def _parts(self, one: Allocation, guests: list[Span]) -> Iterator[Share]:
        """An op that converts in place has its two buffers in the same bytes, which count once."""
        if not isinstance(one.host, Arena) and (one.stay or not guests):
            first = self.lifetimes.spans[one.host].first[0]
            yield one.size, self._named(first) + _times(one.stay.count if one.stay else 1)
            return
        room = one.size
        for span in sorted(guests, key=lambda span: span.start):
            yield min(room, span.size), self._named(span.first[0]) + _times(span.instances)
            room -= min(room, span.size)


def _times(count: int) -> str:
    return f" ({count} times over)" * (count > 1)

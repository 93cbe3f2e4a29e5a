"""The refusal of a memory limit."""

from math import inf

from bufferize.cost.lifetimes import Lifetimes
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.model.indices import bounds

MOST_LISTED = 6


class OverLimit(BufferizeError):
    peak: int  # The lowest that was found.
    lifetimes: Lifetimes

    def __reduce__(self) -> tuple[object, ...]:
        return BufferizeError, (self.message, self.location, self.hint)


def assumption_hint(lifetimes: Lifetimes) -> str:
    is_assumed = any(bounds(size)[1] == inf for root in lifetimes.own for size in root.shape or ())
    return "these figures rest on assumed sizes: bound the dynamic dimensions with --max-dim" * is_assumed


def over_limit(lifetimes: Lifetimes, limit: int, peak: int, floor: int) -> OverLimit:
    """It stands at the op at the summit, and lists the buffers that are live there."""
    function, timeline, spans = lifetimes.plan.function, lifetimes.timeline, list(lifetimes.own.values())
    step = lifetimes.profile.index(lifetimes.peak)
    op = next((op for op in reversed(timeline.ops) if timeline.starts[op] <= step <= timeline.ends[op]), function.op)
    live = sorted((span for span in spans if span.start <= step <= span.end), key=lambda span: -span.size)
    listed = [
        f"{span.size:,} bytes for {(user.source or user).name} in line {function.locate(user).line}"
        for span, user in ((span, span.first[0]) for span in live[:MOST_LISTED])
    ]
    listed += [f"{len(live) - MOST_LISTED} smaller ones"] * (len(live) > MOST_LISTED)
    bound = f"none has fewer than {floor:,} bytes live" if floor else "no bound is proved"
    error = OverLimit(
        f"found no plan for '{function.name}' within {limit:,} bytes: the lowest peak found is {peak:,}, and {bound}",
        function.locate(None),
        f"the summit is at {(op.source or op).name} in line {function.locate(op).line}"
        + (f", with buffers of {', '.join(listed)}" if listed else ""),
    )
    if assumption := assumption_hint(lifetimes):
        error.hint += f"\n  hint: {assumption}"
    error.peak, error.lifetimes = peak, lifetimes
    return error

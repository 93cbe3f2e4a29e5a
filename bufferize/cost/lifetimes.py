"""When each buffer of a plan is live, and how many bytes are at the most."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from bufferize.cost.holding import Holding, Stay
from bufferize.cost.timeline import Timeline
from bufferize.cost.work import buffer_size, size_of
from bufferize.egraph.facts import repeats
from ir_bridge.ir.graphs import components, post_order
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.model.behaviour import Access, Alias, Hold, Insert, Join, Return
from ir_bridge.model.places import Origin, Root
from ir_bridge.model.plan import COPYING, Plan, lends

OWN = (Origin.BUFFER, Origin.RETURNED)
Use = tuple[Op, Value]


@dataclass(slots=True)
class Span:
    start: int
    end: int  # Inclusive.
    size: int
    first: Use  # The first and the last op that use the buffer, and as which tensor.
    last: Use
    block: Block  # The innermost one around all its uses.
    is_returned: bool = False
    escapes: bool = False  # The program gets it as a memref.
    carriers: int = 0  # A bit for each tensor of a loop that may lie in it.
    instances: int = 1  # A loop allocates it anew while it still carries those from before. `size` counts them all.


class Held(NamedTuple):
    """Bytes that a call or an op of the program holds."""

    op: Op
    size: int  # Of one of them.
    stay: Stay


class Lifetimes:
    def __init__(self, plan: Plan, timeline: Timeline) -> None:
        self.plan, self.timeline = plan, timeline
        self.spans: dict[Root, Span] = {}
        self._carried: dict[Block | None, int] = defaultdict(int)  # The bits of each loop's tensors.
        self.holding = Holding(plan, timeline, [])
        for value in plan.function.arguments:
            entry = (timeline.ops[0], value)
            self.spans[plan.places[value].root] = Span(0, 0, size_of(value), entry, entry, plan.function.body)
        for op in timeline.ops:
            if op.behaviour and op in plan.running:
                self._use(op)
        for number, (value, join) in enumerate(plan.function.joins.items()):
            if value in plan.places and (join.carried or plan.places[value].root.value is value):
                self._hand_over(value, join, number)
        self._dissolve_merges()
        for root, span in self.spans.items():
            self._cover_loops(span)
            if span.carriers:
                self._count_instances(root, span)
        self.held = [held for op in plan.function.usages if op in plan.running for held in self._outside(op)]
        self.others = [(stay.start, stay.end, size * stay.count) for _, size, stay in self.held]

    def used_by(self, op: Op) -> list[Value]:
        """The tensors whose memory a running op needs."""
        if isinstance(op.behaviour, (Hold, Insert)):
            source = self.plan.transfer(op)[0]
            return self.plan.written(op) + ([source] if source and self.plan.arrivals[op].kind in COPYING else [])
        if isinstance(op.behaviour, (Access, Alias)):
            return [value for value in (*(value for _, value in self.plan.operands(op)), *op.results) if value.buffered]
        return []

    def _use(self, op: Op) -> None:
        is_return, lent = isinstance(op.behaviour, Return), lends(op)
        if lent:
            self.holding.lending.append(op)
        for value in self.used_by(op):
            span = self._touch(op, value)
            span.is_returned |= is_return
            if value in lent:
                span.escapes, span.end = True, self.timeline.length

    def _hand_over(self, value: Value, join: Join, number: int) -> None:
        op, merge = join.op, self.plan.places[value].root
        if join.carried:
            span = self._touch(op, value)
            if merge.origin is Origin.MERGE:
                span.carriers |= 1 << number
                for block in op.blocks:
                    self._carried[block] |= 1 << number
            return

        def is_inner(root: Root) -> bool:
            return root is merge or any(block.encloses(root.block) for block in op.blocks)

        end = self.timeline.ends[op]
        for root in post_order([merge], lambda root: _sources(root) if is_inner(root) and not join.follows else ()):
            start = end if is_inner(root) else self.timeline.starts[op]
            self._extend(root, start, end, (op, value), (op, value), op.block)

    def _dissolve_merges(self) -> None:
        """A merge has had a span of its own so far. That goes to its sources, once for all its uses."""
        merges = [root for root in self.spans if root.origin is Origin.MERGE]
        for members in reversed(components(merges, _sources)):
            if members[0].origin is Origin.MERGE:
                first, *others = (self.spans.pop(root) for root in members if root in self.spans)
                self.spans[members[0]] = first
                for other in others:
                    self._absorb(members[0], other)
                for source in dict.fromkeys(source for root in members for source in _sources(root)):
                    self._absorb(source, first)
                for root in members:
                    self.spans.pop(root, None)

    def _absorb(self, root: Root, other: Span) -> None:
        span = self._extend(root, other.start, other.end, other.first, other.last, other.block)
        span.is_returned |= other.is_returned
        span.escapes |= other.escapes
        span.carriers |= other.carriers

    def _count_instances(self, root: Root, span: Span) -> None:
        block: Block | None = root.block
        while block:
            span.instances += (span.carriers & self._carried[block]).bit_count()
            block = block.parent
        span.size *= span.instances

    def _outside(self, op: Op) -> Iterator[Held]:
        """What a call or an op of the program allocates, beyond the results that have spans."""
        usage, timeline, holding = self.plan.function.usages[op], self.timeline, self.holding
        places = (self.plan.places[result] for result in op.results if result.buffered)
        roots = {root for place in places for root in (place.root, *_sources(place.root))}
        made = (self.spans[root] for root in roots if root.origin in OWN and root.value.owner is op)
        returned = sum(span.size // span.instances for span in made)
        sizes = zip(op.results, usage.returned, strict=False)
        given = [(number, size) for number, (result, size) in enumerate(sizes) if size and not result.buffered]
        passing = usage.peak - returned - usage.kept - usage.stack - sum(size for _, size in given)
        yield Held(op, max(0, passing), Stay(timeline.starts[op], timeline.ends[op]))
        yield from (Held(op, size, holding.of_result(op, number)) for number, size in given)
        if usage.kept:
            yield Held(op, usage.kept, holding.piled(timeline.starts[op], op.block))
        if usage.stack:
            yield Held(op, usage.stack, holding.on_stack(op))

    def _touch(self, op: Op, value: Value) -> Span:
        root, use = self.plan.places[value].root, (op, value)
        return self._extend(root, self.timeline.starts[op], self.timeline.ends[op], use, use, op.block)

    def _extend(self, root: Root, start: int, end: int, first: Use, last: Use, block: Block | None) -> Span:
        assert block is not None
        if (span := self.spans.get(root)) is None:
            span = self.spans[root] = Span(start, end, self._size(root), first, last, block)
        if start < span.start:
            span.start, span.first = start, first
        if end >= span.end:
            span.end, span.last = end, last
        while span.block is not block and not span.block.encloses(block) and span.block.parent:
            span.block = span.block.parent
        return span

    def _size(self, root: Root) -> int:
        """A callee's result may be a part of a larger allocation."""
        call = root.value.owner
        usage = self.plan.function.usages.get(call) if call and root.origin is Origin.RETURNED else None
        is_planned = usage and call and call.behaviour and self.plan.function.memory.calls.targets(call)[0].blocks
        return (
            usage.returned[call.results.index(root.value)] if is_planned and usage and call else buffer_size(root.value)
        )

    def _cover_loops(self, span: Span) -> None:
        """A buffer that is used inside a loop and outside it is live throughout the loop."""
        for op, _ in (span.first, span.last):
            block = op.block
            while block is not span.block and block and block.owner:
                if repeats(block.owner):
                    span.start = min(span.start, self.timeline.starts[block.owner])
                    span.end = max(span.end, self.timeline.ends[block.owner])
                block = block.parent

    @cached_property
    def own(self) -> dict[Root, Span]:
        return {root: span for root, span in self.spans.items() if root.origin in OWN}

    @cached_property
    def profile(self) -> list[int]:
        own = [(span.start, span.end, span.size) for span in self.own.values()]
        return live_bytes(own + self.others, self.timeline.length)

    @cached_property
    def peak(self) -> int:
        return max(self.profile)

    def summits(self, above: int, most: int = 64) -> Iterator[tuple[int, list[Root]]]:
        """The highest moments of the stretches in which more than so many bytes are live, with their buffers."""
        tops: list[int] = []
        profile, level = self.profile, max(above, self.peak * 3 // 4)
        for time, size in enumerate(profile):
            if size > level and (not time or profile[time - 1] <= level):
                tops.append(time)
            elif size > level and size > profile[tops[-1]]:
                tops[-1] = time
        for time in sorted(tops, key=lambda time: -profile[time])[:most]:
            yield time, [root for root, span in self.own.items() if span.start <= time <= span.end]


def _sources(root: Root) -> list[Root]:
    return [source.root for source in root.sources]


def live_bytes(intervals: Iterable[tuple[int, int, int]], length: int) -> list[int]:
    changes = [0] * (length + 2)
    for start, end, size in intervals:
        changes[start] += size
        changes[end + 1] -= size
    return list(accumulate(changes))

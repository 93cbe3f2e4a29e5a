"""When each buffer of a plan is live, and how many bytes are at the most."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from bufferize.cost.timeline import Timeline
from bufferize.cost.work import buffer_size, size_of
from bufferize.egraph.facts import repeats
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.model.behaviour import Access, Alias, Hold, Insert, Return
from ir_bridge.model.places import Origin, Root, leaves
from ir_bridge.model.plan import COPYING, Plan, lends

OWN = (Origin.BUFFER, Origin.RETURNED)


@dataclass(slots=True)
class Span:
    start: int
    end: int  # Inclusive.
    size: int
    first: tuple[Op, Value]  # The first and the last op that use the buffer, and as which tensor.
    last: tuple[Op, Value]
    block: Block  # The innermost one around all its uses.
    is_returned: bool = False
    escapes: bool = False  # The program gets it as a memref.
    instances: int = 1  # A loop allocates it anew while it still carries those from before. `size` counts them all.


class Lifetimes:
    def __init__(self, plan: Plan, timeline: Timeline) -> None:
        self.plan, self.timeline = plan, timeline
        self.spans: dict[Root, Span] = {}
        self._leaves: dict[Root, list[Root]] = {}
        for value in plan.function.arguments:
            entry = (timeline.ops[0], value)
            self.spans[plan.places[value].root] = Span(0, 0, size_of(value), entry, entry, plan.function.body)
        for op in timeline.ops:
            if op.behaviour and op in plan.running:
                self._use(op)
        for value, join in plan.function.joins.items():
            if value in plan.places and (join.carried or plan.places[value].root.value is value):
                self._hand_over(value, join.op, join.carried)
        for loop in plan.slab_loops:
            for value in (value for op in loop.ops for value in self.used_by(op)):
                self._touch(loop.ops[0], value)
                self._touch(loop.ops[-1], value)
        for span in self.spans.values():
            self._cover_loops(span)
        self.others = [interval for op in plan.function.usages if op in plan.running for interval in self._outside(op)]

    def used_by(self, op: Op) -> list[Value]:
        """The tensors whose memory a running op needs."""
        if isinstance(op.behaviour, (Hold, Insert)):
            source = self.plan.transfer(op)[0]
            return self.plan.written(op) + ([source] if source and self.plan.arrivals[op].kind in COPYING else [])
        if isinstance(op.behaviour, (Access, Alias)):
            return [value for value in (*(value for _, value in self.plan.operands(op)), *op.results) if value.buffered]
        return []

    def _use(self, op: Op) -> None:
        for value in self.used_by(op):
            for span in self._touch(op, value):
                span.is_returned |= isinstance(op.behaviour, Return)
                if value in lends(op):
                    span.escapes, span.end = True, self.timeline.length

    def _hand_over(self, value: Value, op: Op, carried: bool) -> None:
        for root in self._roots(value):
            is_inner = any(block.encloses(root.block) for block in op.blocks)
            span = self._extend(root, op, value, self.timeline.ends[op], carried or not is_inner)
            if carried and is_inner and value.block is op.body:
                span.instances, span.size = span.instances + 1, span.size + span.size // span.instances

    def _outside(self, op: Op) -> Iterator[tuple[int, int, int]]:
        """What a call or an op of the program allocates, beyond the results that have spans."""
        usage, timeline, block = self.plan.function.usages[op], self.timeline, op.block
        roots = {root for result in op.results if result.buffered for root in self._roots(result)}
        returned = sum(self.spans[root].size // self.spans[root].instances for root in roots if root.value.owner is op)
        yield timeline.starts[op], timeline.ends[op], max(0, usage.peak - returned - usage.kept)
        if usage.kept and block:
            frees = (o for o in block.ops if o.name == "memref.dealloc" and o.operands == op.results)
            yield timeline.starts[op], next((timeline.ends[free] for free in frees), timeline.length), usage.kept

    def _roots(self, value: Value) -> list[Root]:
        root = self.plan.places[value].root
        if root.origin is not Origin.MERGE:
            return [self.plan.stored(root)]
        if root not in self._leaves:
            self._leaves[root] = list(dict.fromkeys(leaf.root for leaf in leaves(root)))
        return self._leaves[root]

    def _touch(self, op: Op, value: Value) -> list[Span]:
        return [self._extend(root, op, value, self.timeline.ends[op], True) for root in self._roots(value)]

    def _extend(self, root: Root, op: Op, value: Value, end: int, from_start: bool) -> Span:
        start = self.timeline.starts[op] if from_start else end
        assert op.block is not None
        if (span := self.spans.get(root)) is None:
            span = self.spans[root] = Span(start, end, self._size(root), (op, value), (op, value), op.block)
        if start < span.start:
            span.start, span.first = start, (op, value)
        if end >= span.end:
            span.end, span.last = end, (op, value)
        while span.block is not op.block and not span.block.encloses(op.block) and span.block.parent:
            span.block = span.block.parent
        return span

    def _size(self, root: Root) -> int:
        """A callee's result may be a part of a larger allocation."""
        call = root.value.owner
        usage = self.plan.function.usages.get(call) if call and root.origin is Origin.RETURNED else None
        return usage.returned[call.results.index(root.value)] if usage and call else buffer_size(root.value)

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


def live_bytes(intervals: Iterable[tuple[int, int, int]], length: int) -> list[int]:
    changes = [0] * (length + 2)
    for start, end, size in intervals:
        changes[start] += size
        changes[end + 1] -= size
    return list(accumulate(changes))

"""Memory that outlasts its use: what is freed late or never piles up, and each thread has its own."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from bufferize.cost.outside import recycles
from bufferize.cost.timeline import Timeline
from bufferize.cost.trips import SCOPE, is_once, trips_of
from bufferize.cost.work import LARGEST, UNKNOWN_TRIPS
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import MemRefType
from ir_bridge.model.behaviour import Call
from ir_bridge.model.effects import awaited_by, base_of, runs_at_once
from ir_bridge.model.places import Origin, Root, leaves
from ir_bridge.model.plan import Plan, lends


class Stay(NamedTuple):
    """How long some bytes that an op allocates are held, and how many times over."""

    start: int
    end: int
    count: int = 1  # type: ignore[assignment]
    endless: Op | None = None  # A loop whose trips have no bound, and are only estimated in `count`.
    outlives: bool = False  # It is still allocated when the function has returned.
    result: int | None = None  # The function returns it there.


class Holding:
    def __init__(self, plan: Plan, timeline: Timeline, lending: list[Op]) -> None:
        """`lending` has the ops that hand buffers to the program."""
        self.plan, self.function, self.timeline, self.lending = plan, plan.function, timeline, lending

    def piled(self, start: int, block: Block | None, until: str = "") -> Stay:
        """Nothing frees it, but for the end of an op of that name around it."""
        count, endless = 1, None
        while block and (owner := block.owner) and owner.name != until:
            if (trips := trips_of(self.function, owner)).most != 1:
                count, start = min(LARGEST, count * trips.estimate), self.timeline.starts[owner]
                endless = endless or (owner if trips.most is None else None)
            block = block.parent
        end = self.timeline.ends[block.owner] if block and block.owner else self.timeline.length
        return Stay(start, end, count, endless if count else None, outlives=not until)

    def on_stack(self, op: Op) -> Stay:
        return self.piled(self.timeline.starts[op], op.block, SCOPE)

    def lent(self, start: int, block: Block | None) -> Stay:
        """We free it once no memref leads to it. Each that a loop carries may keep one from an earlier iteration."""
        count = 1
        while block and (owner := block.owner):
            if carried := max(sum(map(self._may_be_lent, one.arguments)) for one in owner.blocks):
                count, start = count + carried, self.timeline.starts[owner]
            block = block.parent
        return Stay(start, self.timeline.length, count)

    def _may_be_lent(self, value: Value) -> bool:
        if value in self.plan.places:
            return any(leaf.root.origin is Origin.FOREIGN for leaf in leaves(self.plan.places[value]))
        return isinstance(value.type, MemRefType)

    def of_result(self, op: Op, number: int) -> Stay:
        """For a memref that an allocation or a call gives."""
        value, start = op.results[number], self.timeline.starts[op]
        is_loan = isinstance(op.behaviour, Call) and op.behaviour.summary.outcome(number) and self.function.frees
        if is_loan and not (fate := self.function.memory.fate([value])).is_freed:
            return self.lent(start, op.block)._replace(result=min(fate.results, default=None))
        return self._of_the_program(value, start, op.block)

    def _of_the_program(self, value: Value, start: int, block: Block | None) -> Stay:
        memory = self.function.memory
        while block:
            if (free := memory.freed_at(value, block)) in self.timeline.ends and free:
                return Stay(start, self.timeline.ends[free])
            handed = [base_of(operand) for operand in block.terminator.operands]
            if value not in handed:
                break
            slot, owner = handed.index(value), block.owner
            if owner is None:
                return Stay(start, self.timeline.length, result=slot)
            if slot < len(owner.results) and recycles(owner, slot, memory):
                last = self._of_the_program(owner.results[slot], self.timeline.starts[owner], owner.block)
                return last._replace(count=last.count + 1)
            if not (is_once(owner) and owner.name.startswith(("scf.", "affine.")) and slot < len(owner.results)):
                break
            value, block = owner.results[slot], owner.block
        return self.piled(start, block)

    @cached_property
    def leaked(self) -> set[Root]:
        """The buffers that we leave to others to free, and that are not surely freed before they are made again."""
        plan, found = self.plan, set[Root]()
        for op in self.lending:
            if op.name == "tensor" or (self.function.memory.fate(op.results).is_freed and not self._is_freed(op)):
                found.update(leaf.root for value in lends(op) for leaf in leaves(plan.places[value]))
        # Where control flow chooses between such a buffer and another, we cannot free the other either.
        merges = (
            {place.root: place for place in plan.places.values() if place.root.origin is Origin.MERGE} if found else {}
        )
        choices = [{leaf.root for leaf in leaves(place)} for place in merges.values()]
        return found.union(*(some for some in choices if some & found))

    def _is_freed(self, op: Op) -> bool:
        root = self.plan.places[op.operands[0]].root if op.name == "buffer" else None
        if not root or root.origin is Origin.MERGE or root.block is not op.block or root in self._merged:
            return False
        return not (stay := self._of_the_program(op.result, 0, op.block)).outlives and stay.count == 1

    @cached_property
    def _merged(self) -> set[Root]:
        return {source.root for place in self.plan.places.values() for source in place.root.sources}

    @cached_property
    def overlaps(self) -> list[tuple[Op, int, int, Stay]]:
        """Ops whose regions run beside other code: the steps of one run, and how its bytes are held besides."""
        found, timeline, threads = [], self.timeline, self.function.settings.threads
        for op in (op for op in timeline.ops if op.regions and op.block):
            start, end = timeline.starts[op], timeline.ends[op]
            if not runs_at_once(op) and op.block:
                if until := awaited_by(op, self.plan.order[op.block]):
                    found.append((op, start, end, Stay(end + 1, timeline.ends[until])))
                elif (piled := self.piled(end + 1, op.block)).count:  # Those of earlier iterations may not be done.
                    found.append((op, start, end, piled._replace(end=timeline.length)))
            if threads != 1 and op.behaviour and op.own_blocks:
                at_once = trips_of(self.function, op).at_once(threads)
                if at_once is None or at_once > 1:
                    others = Stay(start, end, (at_once or UNKNOWN_TRIPS) - 1, None if at_once else op)
                    found.append((op, start + 1, end, others))
        return found

    def returned_as_memref(self) -> Iterator[tuple[int, Value]]:
        """Each result that is no tensor, with the tensors in whose buffers it may lie."""
        for op in self.lending:
            for number in self.function.memory.fate(op.results).results:
                yield from ((number, value) for value in lends(op))

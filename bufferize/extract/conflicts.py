"""Find the writes that destroy what a later read needs."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import combinations, groupby
from operator import attrgetter

from bufferize.egraph.facts import repeats
from bufferize.extract.accesses import FOREIGN_WRITE, Accesses, Event
from bufferize.extract.aliasing import Aliasing
from bufferize.extract.problem import CLOBBERS, Node, Violation, violation
from bufferize.extract.schedule import Schedule
from ir_bridge.emit.summaries import borrowings
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Branch
from ir_bridge.model.grid import FEW, Grid
from ir_bridge.model.indices import Symbol
from ir_bridge.model.places import Origin, Place, Root, contains, leaves
from ir_bridge.model.plan import Kind

MOST_PER_READ, MOST_PER_TENSOR = 4, 32  # The rest show up once these are resolved.
_TIME = attrgetter("time")


def find_conflicts(accesses: Accesses, aliasing: Aliasing, schedule: Schedule) -> Iterator[Violation]:
    finder = _Finder(accesses, aliasing, schedule)
    for read in accesses.reads:
        yield from finder.clobbering(read)
    for _, writes in groupby(accesses.writes, key=lambda write: write.op):
        for one, other in combinations(writes, 2):
            if one.slot != other.slot and FOREIGN_WRITE not in (one.slot, other.slot):
                path = aliasing.overlap((one.value, one.place), (other.value, other.place))
                if path is not None:
                    yield violation([*path, *one.reasons], "it would write two results into one buffer", one.op)


def _outermost_loop(op: Op, value: Value) -> Op | None:
    """The outermost loop that runs the op again without defining the value again."""
    loop, block = None, op.block
    while block and block.owner and not block.encloses(value.block):
        loop, block = block.owner if repeats(block.owner) else loop, block.parent
    return loop


def _exclusive(a: Op, b: Op) -> bool:
    """Whether the two are in different regions of one branch."""
    block = b.block
    while block and block.owner and not block.encloses(a.block):
        if any(other.encloses(a.block) for other in block.owner.own_blocks):
            return isinstance(block.owner.behaviour, Branch)
        block = block.parent
    return False


def _stays_within(hole: Place, written: Place) -> bool:
    """Whether a write reaches the hole's buffer only there, whichever buffer control flow has chosen for it."""
    if written.root.origin is not Origin.MERGE or hole.root.origin is Origin.MERGE:
        return contains(hole, written)
    merges: set[Root] = set()
    found = [leaf for leaf in leaves(written, merges) if leaf.root is hole.root]
    defined = {symbol.value.block for leaf in found for symbol in leaf.symbols if symbol.value}
    is_steady = all(
        block is not root.block and block and block.encloses(root.block)
        for block in defined
        for root in merges
        if root.value.owner is None
    )
    return is_steady and all(contains(hole, leaf) for leaf in found)


def _during(writes: list[Event], start: int, end: int) -> range:
    return range(bisect_right(writes, start, key=_TIME), bisect_right(writes, end, key=_TIME))


class _Finder:
    def __init__(self, accesses: Accesses, aliasing: Aliasing, schedule: Schedule) -> None:
        self.accesses, self.aliasing, self.schedule = accesses, aliasing, schedule
        self.timeline, self.problem = accesses.timeline, accesses.problem
        self.writes: dict[Hashable, list[Event]] = defaultdict(list)  # By group, or by one buffer that they may hit.
        self.into: dict[Root, list[Event]] = defaultdict(list)
        self.grids: dict[Hashable, Grid[int]] = {}
        self.reported: dict[Value, list[int]] = defaultdict(list)  # By a tensor, when it is known to be overwritten.
        for write in accesses.writes:
            self.writes[aliasing.group(write.place.root)].append(write)
            self.into[write.place.root].append(write)

    def clobbering(self, read: Event) -> Iterator[Violation]:
        origin = read.value if read.is_rewritten else self.accesses.origins.get(read.value, read.value)
        writes = self.writes.get(self.aliasing.group(read.place.root))
        if not writes:
            return
        if origin is None:  # Nothing needs these contents, but the two sides of a copy still must not overlap.
            for write in self.accesses.copies.get(read.op, ()):
                if (path := self.hits(write, read, read.value, None)) is not None:
                    yield violation(
                        [*path, *write.reasons], "it would copy between overlapping parts of one buffer", read.op
                    )
            return
        loop = None if read.op.block is origin.block else _outermost_loop(read.op, origin)
        born, last = self.timeline.birth(origin), self.timeline.ends[loop] if loop else read.time
        culprits: set[Node] = set()
        if len(reported := self.reported[origin]) >= MOST_PER_TENSOR:  # Its other readers go on to further writes.
            born = max(born, reported[-1] - 1)
        for write in self.between(read.place, born, last):
            if len(culprits) == MOST_PER_READ:
                break
            repeated = loop if loop and write.time > self.timeline.starts[loop] else None
            if (path := self.hits(write, read, origin, repeated)) is not None:
                if culprits.isdisjoint(path):  # Otherwise it only continues a write that is reported already.
                    reported.append(write.time)
                    yield self.conflict(write, read, origin, repeated, path)
                culprits.add(self.aliasing.placement.forms[write.value])

    def between(self, place: Place, start: int, end: int) -> Iterable[Event]:
        """The writes after one time and up to another that may be near the place, in their order."""
        key: Hashable = self.aliasing.group(place.root)
        positions = _during(self.writes[key], start, end)
        if len(positions) > FEW and place.root not in self.aliasing.placement.merges:
            if (key := (place.root,)) not in self.writes:
                roots = post_order([place.root], self.aliasing.placement.takers.__getitem__)
                self.writes[key] = sorted((write for root in roots for write in self.into[root]), key=_TIME)
            positions = _during(self.writes[key], start, end)
        writes = self.writes[key]
        if len(positions) <= FEW or place is place.root:
            return map(writes.__getitem__, positions)
        if key not in self.grids:
            self.grids[key] = Grid()
            for position, write in enumerate(writes):
                self.grids[key].add(write.place, position)
        return [writes[position] for position in sorted(self.grids[key].near(place)) if position in positions]

    def hits(self, write: Event, read: Event, origin: Value, loop: Op | None) -> list[Node] | None:
        def varies(symbol: Symbol) -> bool:
            return bool(loop and symbol.value and any(block.encloses(symbol.value.block) for block in loop.blocks))

        borrowed: list[Node] = []
        is_programs_own = write.slot == FOREIGN_WRITE and write.place.root.origin is Origin.FOREIGN
        if is_programs_own and not write.place.root.is_staged and read.value in self.problem.function.watched:
            if not borrowings(self.accesses.plan, read.value):
                return None  # The program put that tensor there, and `restrict` vouches for it.
            borrowed = self.aliasing.placement.everything(read.value)
        together = write.op is read.op and not loop
        tolerated = together and read.slot in write.pointwise
        arrival = self.accesses.plan.arrivals.get(write.op)
        if together and (write.slot == read.slot or (tolerated and arrival and arrival.kind is Kind.SHIFT)):
            return None
        if (
            write.op.block is not read.op.block
            and not loop
            and (_exclusive(write.op, read.op) or (origin.owner and _exclusive(write.op, origin.owner)))
        ):
            return None
        if write.value is read.value and write.op is read.lender:
            return None  # The program's own writes to a buffer that it was handed.
        if any(_stays_within(hole, write.place) and not any(map(varies, hole.symbols)) for hole in read.holes):
            return None
        path = self.aliasing.overlap(
            (write.value, write.place), (read.value, read.place), varies if loop else None, tolerated
        )
        return None if path is None else path + borrowed

    def conflict(self, write: Event, read: Event, origin: Value, loop: Op | None, path: list[Node]) -> Violation:
        accesses, problem = self.accesses, self.problem
        reasons, value = [*path, *write.reasons, *read.reasons], read.value
        while True:  # Up to a tensor that exists before the write, wherever its contents come from.
            reasons += [accesses.arrivals[value.owner]] if value.owner and value.owner.name == "hold" else []
            too_late = self.timeline.birth(value) >= (self.timeline.starts[loop] if loop else write.time)
            if not (too_late and value in accesses.inherits):
                break
            reasons.append(self.aliasing.placement.forms[value])
            value = accesses.inherits[value]
        definition = problem.function.definer(origin)
        as_written = origin.number < write.op.number <= read.op.number or (loop and origin.number < loop.number)
        for involved in (write.op, read.op, definition) if self.schedule.pulled and not as_written else ():
            op: Op | None = involved
            while op:
                reasons += self.schedule.pulled.get(op, ())
                op = op.block.owner if op.block else None
        escapes = [] if loop else [problem.move(read.op, write.op)]
        if origin.owner and write.op is not read.op:
            escapes.append(problem.move(write.op, origin.owner))
        return violation(reasons, CLOBBERS, write.op, escapes, read.op, definition)

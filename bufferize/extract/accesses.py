"""The reads and writes that a plan performs."""

from dataclasses import dataclass

from bufferize.cost.timeline import Timeline
from bufferize.extract.problem import Node, Problem, Selection
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Alias, Hold, Insert, Keep, Loop, Return, View
from ir_bridge.model.places import Origin, Place, Root, may_be_there
from ir_bridge.model.plan import AROUND, COPYING, FILLING, STAND_INS, Kind, Plan, frame, next_window

FOREIGN_WRITE = -1000  # The slot of a write that is not ours to place.
MOST_HOLES = 4


@dataclass(slots=True)
class Event:
    op: Op
    time: int
    value: Value
    place: Place
    reasons: tuple[Node, ...]  # Under these options it happens.
    slot: int = -1
    holes: tuple[Place, ...] = ()  # A read does not need these parts.
    pointwise: tuple[int, ...] = ()  # A write may share its place with these slots.
    lender: Op | None = None  # The op that handed out the memref through which it is read.
    is_rewritten: bool = False  # A read needs what the program has put there itself, and no earlier contents.


class Accesses:
    def __init__(self, problem: Problem, chosen: Selection, plan: Plan, timeline: Timeline) -> None:
        self.problem, self.plan, self.timeline = problem, plan, timeline
        self.arrivals = {decision.op: option for decision, option in chosen.items() if decision.kind == "arrival"}
        self.reads: list[Event] = []
        self.writes: list[Event] = []
        self.copies: dict[Op, list[Event]] = {}
        self.inherits: dict[Value, Value] = {}  # The tensor whose contents it finds in place.
        self.origins: dict[Value, Value | None] = {}  # The end of that chain, where it has one; None for no contents.
        roots = dict.fromkeys(place.root for place in plan.places.values())
        self._outside = [root for root in roots if root.origin in (Origin.GLOBAL, Origin.FOREIGN)]
        for op in timeline.ops:
            behaviour = op.behaviour
            if behaviour is None or (isinstance(behaviour, Loop) and behaviour.opaque and op in plan.running):
                self._clobber(op, op.source or op)
            elif isinstance(behaviour, Hold):
                self._transfer(op, (self.arrivals[op],))
            elif isinstance(behaviour, View) or op not in plan.running:
                form = plan.forms[op.result]
                assert form.source is not None and (op in plan.running or form.kind in STAND_INS)
                self._inherit(op.result, form.source)
            elif isinstance(behaviour, Access):
                self._access(op, behaviour)
            elif isinstance(behaviour, Insert):
                self._insert(op, behaviour)
            elif isinstance(behaviour, Alias):
                for operand in op.operands:
                    self._read(op, operand, (problem.runs[op],))
        self._hand_over(chosen)
        self.writes.sort(key=lambda write: write.time)

    def _inherit(self, value: Value, source: Value) -> None:
        self.inherits[value], self.origins[value] = source, self.origins.get(source, source)

    def _read(self, op: Op, value: Value, reasons: tuple[Node, ...], time: int | None = None) -> Event:
        read = Event(op, self.timeline.starts[op] if time is None else time, value, self.plan.places[value], reasons)
        self.reads.append(read)
        return read

    def _transfer(self, op: Op, reasons: tuple[Node, ...]) -> None:
        source, target, window = self.plan.transfer(op)
        kind, place = self.plan.arrivals[op].kind, self.plan.places[target].view(window)
        is_hold = isinstance(op.behaviour, Hold)
        if kind in COPYING or kind in FILLING:
            for part in [place.view(box) for box in frame(next_window(op), target)] if kind in AROUND else [place]:
                may_stay = source and kind is Kind.COPY and not is_hold and may_be_there(self.plan.places[source], part)
                tolerated = (-1,) * bool(kind is Kind.SHIFT or may_stay)
                self.writes.append(Event(op, self.timeline.starts[op], target, part, reasons, 1, (), tolerated))
                self.copies.setdefault(op, []).append(self.writes[-1])
        if source and (kind in COPYING or (kind is Kind.ALREADY_THERE and not is_hold)):
            always_reads = not is_hold and all(option.source is source for option in self.problem.arrivals[op].options)
            read = self._read(op, source, (self.problem.runs[op],) if always_reads else reasons)
            if kind in AROUND and not read.place.broadcasts:  # Which has the hole's elements outside it too.
                read.holes = (read.place.view(next_window(op)),)
        elif is_hold and source and kind is Kind.ALREADY_THERE:
            self._inherit(target, source)
        elif is_hold and kind not in FILLING:
            self.origins[target] = None

    def _insert(self, op: Op, insert: Insert) -> None:
        runs = self.problem.runs[op]
        self._transfer(op, (self.arrivals[op],))
        if op.results and insert.window:
            read = self._read(op, op.operands[1], (runs,))
            read.slot, read.holes = 1, (read.place.view(insert.window),)
            self._add_later_windows(op, read)
        if not insert.exclusive and op.source:
            self._clobber(op, op.source, self.plan.places[op.operands[1]].root)

    def _add_later_windows(self, op: Op, read: Event) -> None:
        """Insertions that follow in the same buffer need nothing of their windows either."""
        uses = self.plan.function.uses
        while (
            len(read.holes) < MOST_HOLES and len(uses[op.result]) == 1 and op.result not in self.plan.function.watched
        ):
            hold = uses[op.result][0][0]
            user = hold.behaviour.user if isinstance(hold.behaviour, Hold) else None
            if not (
                user in self.plan.running and user and user.block is op.block and user.results and user.name == "insert"
            ):
                return
            if user.operands[1] is not hold.result or not (window := user.behaviour.window):  # type: ignore[attr-defined]
                return
            if self.plan.arrivals[hold].kind is not Kind.ALREADY_THERE:
                read.reasons += (self.arrivals[hold],)
                return
            read.holes, op = (*read.holes, read.place.view(window)), user

    def _access(self, op: Op, access: Access) -> None:
        runs, time = (self.problem.runs[op],), self.timeline.ends[op]
        for wanted in access.reads:
            if wanted.contents:
                read = self._read(op, op.operands[wanted.slot], runs, time)
                read.slot, read.place = wanted.slot, read.place.part(wanted.part)
        for write in access.writes:
            held = op.operands[write.slot]
            place = self.plan.places[held].part(write.part)
            self.writes.append(Event(op, time, held, place, runs, write.slot, (), write.pointwise))
            form = self.plan.forms[held]
            if form.kind is Kind.OVERWRITE and write.covers:  # The rule vouches for it, and the checker verifies that.
                vouched = [slot for slot, operand in enumerate(op.operands) if operand is form.source]
                if not set(vouched).intersection(write.pointwise):
                    self.writes[-1].pointwise += tuple(vouched)
            assert held.owner is not None
            arrival = self.arrivals[held.owner]
            if arrival.kind is Kind.READ_AS_INPUT:
                self._read(op, held.owner.operands[0], (*runs, arrival), time).slot = -2 - write.slot
                self.writes[-1].pointwise += (-2 - write.slot,)
            elif write.reads or not write.covers:
                self._read(op, held, runs, time).slot = write.slot
        for slot in access.lends:
            read = self._read(self.plan.function.body.terminator, op.operands[slot], runs)
            read.lender, read.is_rewritten = op, any(write.slot == slot for write in access.writes)
        if op.source and not isinstance(access, Return | Keep) and not access.repeats_body:
            self._clobber(op, op.source)

    def _clobber(self, op: Op, source: Op, own: Root | None = None) -> None:
        """What the program itself may write: a global through a call, or one of its own memrefs."""
        function = self.plan.function
        for root in self._outside if op in function.effects else ():
            if root.origin is Origin.GLOBAL:
                changes = root.writable and self.problem.globals_of(source).stores(root.key)
            else:
                changes = root is not own and function.memory.may_change(source, root.key)
            if changes:
                self.writes.append(Event(op, self.timeline.ends[op], root.value, root, (), FOREIGN_WRITE))

    def _hand_over(self, chosen: Selection) -> None:
        """A loop's start and a yield read what they hand on, if anything depends on it."""
        for value, join in self.plan.function.joins.items():
            if value in self.plan.forms and value not in self.problem.unread:
                form = chosen[self.problem.forms[value]]
                for source, op in join.sources:
                    self._read(op, source, (form,))

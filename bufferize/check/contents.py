"""Walk a plan, and track which parts of each live tensor have been overwritten. No read may touch such a part."""

from collections import defaultdict
from collections.abc import Container, Iterable
from typing import NamedTuple

from bufferize.check.aliases import Aliases, Shares, unite
from bufferize.check.blame import name_of, rejection
from bufferize.check.calls import Conducts
from bufferize.check.loans import changes
from bufferize.check.permissions import repeats_elements
from bufferize.check.storage import Storage
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.model.behaviour import Access, Alias, Branch, BufferSwap, Call, Hold, Insert, Loop, View
from ir_bridge.model.extents import byte_range
from ir_bridge.model.grid import FEW, Grid
from ir_bridge.model.indices import Symbol
from ir_bridge.model.places import Box, Origin, Place, Root, contains, disjoint, leaves, may_be_there
from ir_bridge.model.plan import AROUND, COPYING, FILLING, Kind, Plan, frame, next_window


class Damage(NamedTuple):
    place: Place | None  # In the tensor's own root. None for anywhere.
    op: Op
    culprit: Value
    loop: Op | None = None  # It happened in an earlier iteration of this loop.
    stale: bool = False  # Or at any time.
    bytes: tuple[float, float] | None = None  # In place of `place`, where another buffer has written them.

    def varies(self, symbol: Symbol) -> bool:
        blocks = self.loop.blocks if self.loop else ()
        return self.stale or any(symbol.value and block.encloses(symbol.value.block) for block in blocks)

    def spares(self, part: Place, hole: Place | None) -> bool:
        if self.bytes:
            first, end = byte_range(part)
            return end <= self.bytes[0] or self.bytes[1] <= first
        if self.place is None:
            return False
        if hole and contains(hole, self.place) and not any(map(self.varies, hole.symbols)):
            return True
        return disjoint(self.place, part, self.varies if self.loop or self.stale else None)


Damaged = dict[Value, frozenset[Damage]]


def _unread(source: Place, hole: Box | None) -> Place | None:
    """The memory that a copy around the hole does not need. A broadcast has the hole's elements outside it too."""
    return source.view(hole) if hole and not repeats_elements(source) else None


def check_contents(plan: Plan, conducts: Conducts) -> None:
    walker = _Walker(plan, conducts)
    if root := walker.storage.misfit():
        raise rejection(plan, plan.function.definer(root.value), "has a buffer that does not fit its storage")
    walker.block(plan.function.body)


def _combined(*states: Damaged) -> Damaged:
    combined: Damaged = {}
    for state in states:
        for value, damages in state.items():
            if (known := combined.setdefault(value, damages)) is not damages:
                combined[value] = known | damages
    return combined


def _anywhere(damages: Iterable[Damage]) -> frozenset[Damage]:
    return frozenset(Damage(None, damage.op, damage.culprit) for damage in damages)


class _Walker:
    def __init__(self, plan: Plan, conducts: Conducts) -> None:
        self.plan, self.places, self.function, self.conducts = plan, plan.places, plan.function, conducts
        self.aliases, self.storage = Aliases(), Storage(plan)
        self.damaged: Damaged = {v: frozenset([Damage(None, call, v)]) for v, call in conducts.unread[plan].items()}
        self.lent: dict[Value, Op] = {}  # The program may read these as memrefs at any time.
        roots = dict.fromkeys(place.root for place in plan.places.values())
        self.outside = [root for root in roots if root.origin in (Origin.FOREIGN, Origin.GLOBAL)]
        self.residents: dict[Root, dict[Value, None]] = defaultdict(dict)
        self.grids: dict[Root, tuple[Grid[Damage], set[Damage]]] = defaultdict(lambda: (Grid(), set()))
        self.handed: dict[Op, list[tuple[Value, Value]]] = defaultdict(list)  # By the op that hands them over.
        self.entries: dict[Op, tuple[Damaged, dict[Root, Shares]]] = {}  # The state at the top of each loop so far.
        self.undefined: set[Value] = set()
        for op in self.function.ops:
            if isinstance(op.behaviour, (Hold, View)) and self.undefined.issuperset(op.operands):
                self.undefined.add(op.result)
        for value, join in self.function.joins.items():
            for source, op in join.sources if value in self.places else ():
                self.handed[op].append((value, source))
        self.used_inside: set[Value] = set()  # Their last use is in a region of their last op.
        self.last_uses = self._find_last_uses()

    def _find_last_uses(self) -> dict[Op, list[Value]]:
        """For each op, the tensors of its block that nothing uses after it."""
        last: dict[Value, Op] = {}
        for op in self.plan.ops():
            if op.behaviour:
                used = [value for _, value in self.plan.operands(op)]
                for value in (*op.results, *(used if op in self.plan.running else [self.plan.forms[op.result].source])):
                    if value and value in self.places and (outer := op.ancestor(value.block)):
                        last[value] = outer
                        (self.used_inside.discard if outer is op else self.used_inside.add)(value)
        uses = defaultdict(list)
        for value, op in last.items():
            uses[op].append(value)
        return uses

    def define(self, value: Value, damages: frozenset[Damage] = frozenset()) -> None:
        root = self.places[value].root
        self.residents[root][value] = None
        self.storage.occupy(root)
        self.aliases.occupy(root, True)
        if damages:
            self.damaged[value] = damages
        else:
            self.damaged.pop(value, None)

    def retire(self, values: Iterable[Value]) -> None:
        for value in values:
            if value in self.lent:
                continue
            root = self.places[value].root
            self.residents[root].pop(value, None)
            self.damaged.pop(value, None)
            if not self.residents[root]:
                self.storage.vacate(root)
                self.aliases.occupy(root, False)

    def damages(self, value: Value) -> frozenset[Damage]:
        return self.damaged.get(value, frozenset())

    def harm(self, value: Value, part: Place | None = None, hole: Place | None = None) -> list[Damage]:
        part = part or self.places[value]
        if value not in self.damaged or value in self.undefined or 0 in (part.shape or ()) or hole is part:
            return []
        near = (d for d in self.near(self.damaged[value], part) if not (d.bytes and d.spares(self.places[value], None)))
        return [damage for damage in near if not damage.spares(part, hole)]

    def near(self, damages: frozenset[Damage], part: Place) -> frozenset[Damage]:
        """Without most of those that lie elsewhere."""
        if len(damages) <= FEW:
            return damages
        grid, known = self.grids[part.root]
        for damage in damages - known:
            grid.add(damage.place or part.root, damage)
        known |= damages
        return damages.intersection(grid.near(part))

    def read(self, op: Op, value: Value, part: Place | None = None, hole: Place | None = None) -> None:
        if harm := self.harm(value, part, hole):
            damage = min(harm, key=lambda damage: damage.op.number)
            where = f"{name_of(damage.op)} at {self.function.locate(damage.op)}"
            is_lost = damage.op in self.plan.arrivals and not self.plan.written(damage.op)
            is_lost |= damage.culprit in self.conducts.unread[self.plan]
            fault = f"reads contents that were never copied for {where}" if is_lost else f"reads what {where} overwrote"
            raise rejection(self.plan, op, fault, damage.culprit, value)

    def write(self, op: Op, culprit: Value, place: Place, only: Container[Value] | None = None) -> None:
        for root, shares in self.aliases.around(place).items():
            for value in self.residents.get(root, ()):
                hits = [s for s in shares if not s.misses(self.places[value]) or s.place.symbols]
                if hits and (only is None or value in only):
                    if self.lent.get(value, op) is not op and not all(s.misses(self.places[value]) for s in hits):
                        fault = f"overwrites a buffer that {name_of(self.lent[value])} has handed out"
                        raise rejection(self.plan, op, fault, culprit, value)
                    self.hurt(value, [Damage(s.place, op, culprit, None, s.stale) for s in hits])
        for root in self.storage.neighbours(place):
            for value in self.residents[root]:
                if value in self.lent:
                    raise rejection(self.plan, op, "overwrites a buffer that has been handed out", culprit, value)
                self.hurt(value, [Damage(None, op, culprit, bytes=self.storage.lost_bytes(place, root))])

    def hurt(self, value: Value, damages: list[Damage]) -> None:
        known = self.damages(value)
        for damage in damages:  # A buffer that is lost as a whole cannot be lost any further.
            is_whole = damage.place is None or damage.place is damage.place.root
            if not (is_whole and any((d.place, d[-2:]) == (damage.place, damage[-2:]) for d in known)):
                self.damaged[value] = known = known | {damage}

    def programs_writes(self, op: Op) -> None:
        """`restrict` vouches for the tensors that the program itself has in a memref, and for no other."""
        for root in self.outside if op in self.function.effects and op in self.plan.running else ():
            if changes(self.plan, self.conducts, op, root):
                is_vouched = root.origin is Origin.FOREIGN and not root.is_staged
                self.write(op, root.value, root, self.conducts.borrowed[self.plan] if is_vouched else None)

    def apart(
        self, op: Op, written: tuple[Value, Place], other: tuple[Value, Place], same_is_fine: bool = False
    ) -> None:
        """What one op writes, against something else that it reads or writes."""
        collides = self.storage.collide(written[1], other[1])
        if collides and same_is_fine:
            places = written[1], other[1]
            collides = not (self.storage.coincide(*places) or self.storage.stays_behind(op, *places))
        if collides or self.aliases.overlap(written[1], other[1], same_is_fine):
            raise rejection(self.plan, op, "overwrites one of its own operands", written[0], other[0])

    def block(self, block: Block) -> None:
        """Up to its terminator's effect. `leave` ends it."""
        for argument in block.arguments:
            if argument in self.places:
                self.define(argument, self.damages(argument))
        for op in self.plan.order[block]:
            if op.behaviour is None:
                self.programs_writes(op)
            else:
                self.op(op)
                if op is not block.terminator:
                    self.retire(self.last_uses.get(op, ()))

    def leave(self, block: Block) -> None:
        values = [
            v for v in (*block.arguments, *(r for op in self.plan.order[block] for r in op.results)) if v in self.places
        ]
        for value, op in list(self.lent.items()) if block.owner else ():
            if block.encloses(op.block) and (block.encloses(self.places[value].root.block) or self.is_done(op, block)):
                del self.lent[value]
                values.append(value)
        self.retire(values)
        self.aliases.forget(place.root for v in values if (place := self.places[v]).root.value is v)

    def is_done(self, lender: Op, block: Block) -> bool:
        """Whether no memref from this op is carried into the next iteration."""
        if not (block.owner and isinstance(block.owner.behaviour, Loop)):
            return False
        is_carried = not self.conducts.memory(self.plan).of(block.terminator.operands).isdisjoint(lender.results)
        return not (is_carried or self.conducts.fate(self.plan, lender)[0])

    def op(self, op: Op) -> None:
        behaviour = op.behaviour
        if op not in self.plan.running or isinstance(behaviour, View):
            source = op.operands[0] if op in self.plan.running else self.plan.forms[op.result].source
            assert source is not None
            self.define(op.result, self.damages(source))
        elif isinstance(behaviour, (Hold, Insert)):
            self.transfer(op)
        elif isinstance(behaviour, Access):
            self.access(op, behaviour)
        elif isinstance(behaviour, Branch):
            self.branch(op)
        elif isinstance(behaviour, Loop):
            self.loop(op)
        elif op.results and op.result in self.places:
            self.other(op)

    def other(self, op: Op) -> None:
        inherited = _anywhere(self.harm(op.operands[0])) if isinstance(op.behaviour, Alias) else frozenset()
        for sizes in op.operands[1:] if isinstance(op.behaviour, Alias) else ():
            self.read(op, sizes)
        self.define_merge(op, op.result, exact=isinstance(op.behaviour, BufferSwap))
        root = self.places[op.result].root
        if self.plan.forms[op.result].kind is Kind.UNUSED:
            carried, spare, following = (self.places[operand] for operand in op.operands)
            takes_turns = not any(self.aliases.overlap(following, place, True) for place in (carried, spare))
            if takes_turns and following is following.root and not self.aliases.overlap(carried, spare):
                self.aliases.separate(root, following.root)
        self.define(op.result, inherited)

    def define_merge(self, op: Op, value: Value, exact: bool = False) -> None:
        root = self.places[value].root
        assert op.block is not None
        if root.origin is Origin.MERGE and root.value is value:
            self.aliases.define_choice(root, op.block, exact)

    def transfer(self, op: Op) -> None:
        source, target, window = self.plan.transfer(op)
        kind, place = self.plan.arrivals[op].kind, self.places[target].view(window)
        hole = next_window(op) if kind in AROUND else None
        lost = frozenset([Damage(place.view(hole) if hole else None, op, target)])
        if isinstance(op.behaviour, Insert) and kind in COPYING:  # The two sides of a copy must not overlap.
            self.programs_writes(op)
        if source and (kind in COPYING or kind is Kind.ALREADY_THERE):
            harm = self.harm(source, hole=_unread(self.places[source], hole))
            arrived = self.damages(source) if kind is Kind.ALREADY_THERE else _anywhere(harm)
            if isinstance(op.behaviour, Insert):
                self.read(op, source)
        else:
            arrived = frozenset() if kind in FILLING or source is None or source in self.undefined else lost
            if isinstance(op.behaviour, Insert) and arrived:
                raise rejection(self.plan, op, "does not insert its source", source)
        keeps_rest = isinstance(op.behaviour, Insert) and op.results and window and not window.takes_all(target.shape)
        inherited = frozenset(self.harm(target, hole=place) if keeps_rest else ())  # A later insertion may mend it.
        if inherited and self.is_visible(target):
            self.read(op, target, hole=place)
        for part in [place.view(box) for box in frame(hole, target)] if hole else [place] * bool(self.plan.written(op)):
            if source and kind in (Kind.COPY, Kind.COPY_AROUND):
                given = self.places[source]
                if not ((unread := _unread(given, hole)) and contains(unread, part)):
                    is_tested = isinstance(op.behaviour, Insert) and may_be_there(given, part)
                    self.apart(op, (target, part), (source, given), same_is_fine=is_tested)
            self.write(op, target, part)
        if isinstance(op.behaviour, Insert):
            self.programs_writes(op)
        if isinstance(op.behaviour, Hold):
            self.define(target, arrived | lost if hole else arrived)
        elif op.results:
            self.define(op.result, inherited)

    def is_visible(self, value: Value) -> bool:
        """Whether the program may look at its memory between two insertions. It cannot at a copy's."""
        roots, watched = (leaf.root for leaf in leaves(self.places[value])), self.function.watched
        own = (Origin.BUFFER, Origin.RETURNED)
        return value in watched and any(root.origin not in own and root.value in watched for root in roots)

    def access(self, op: Op, access: Access) -> None:
        reads = [(r.slot, op.operands[r.slot], r.part) for r in access.reads if r.contents]
        for write in access.writes:
            if write.reads or not write.covers:
                given = [value for slot, value in self.plan.operands(op) if slot == write.slot][-1]
                reads.append((write.slot, given, None))
        for _, value, part in reads:
            self.read(op, value, self.places[value].part(part))
        written = [(op.operands[w.slot], self.places[op.operands[w.slot]].part(w.part)) for w in access.writes]
        for number, write in enumerate(access.writes):
            for slot, value, part in reads:
                if value is not written[number][0] and value not in self.undefined:
                    self.apart(op, written[number], (value, self.places[value].part(part)), slot in write.pointwise)
            for earlier in written[:number]:
                self.apart(op, written[number], earlier)
        for _ in range(2 * access.repeats_body):  # The body of one element runs after other elements are written.
            self.block(op.body)
            self.leave(op.body)
            for value, place in written:
                self.write(op, value, place)
        for value, place in written:
            self.write(op, value, place)
        for value in self.conducts.lent(self.plan, op):
            self.lent |= {value: op} if value not in self.undefined or value in self.plan.written(op) else {}
        self.programs_writes(op)
        for result in op.results:
            if result.buffered:
                if isinstance(access, Call):
                    self.define_merge(op, result)
                self.define(result)

    def hand_over(
        self, op: Op, wanted: Iterable[Value], around: Op, stale: bool = False
    ) -> tuple[Damaged, dict[Root, Shares]]:
        """The state of the wanted joins, and of all else, if this op hands over to them."""
        targets = set(wanted)
        pairs = [(value, source) for value, source in self.handed.get(op, ()) if value in targets]
        edges = [
            (root, self.places[source]) for value, source in pairs if (root := self.places[value].root).value is value
        ]
        assert around.block is not None
        state = {v: damages for v, damages in self.damaged.items() if v.block and v.block.encloses(around.block)}
        state |= {value: _anywhere(harm) for value, source in pairs if (harm := self.harm(source))}
        return state, self.aliases.hand_over(edges, around.block, stale)

    def finish(self, op: Op, exits: list[tuple[Damaged, dict[Root, Shares]]]) -> None:
        self.damaged = _combined(*(state for state, _ in exits))
        self.aliases.define(unite(*(shares for _, shares in exits)))
        for result in op.results:
            if result in self.places:
                self.define(result, self.damages(result))

    def branch(self, op: Op) -> None:
        before = self.damaged
        exits = [(dict(before), dict[Root, Shares]())]
        earlier, lent = self.lent, dict(self.lent)
        for block in op.own_blocks:
            self.damaged, self.lent = dict(before), dict(earlier)
            self.block(block)
            exits.append(self.hand_over(block.terminator, op.results, op))
            self.leave(block)
            lent |= self.lent
        self.lent = lent
        self.finish(op, exits)

    def loop(self, op: Op) -> None:
        blocks = op.own_blocks
        assert op.block is not None
        skipped = self.hand_over(op, op.results, op)
        entry = self.hand_over(op, blocks[0].arguments, op)
        self.retire(v for v in self.last_uses.get(op, ()) if v not in self.used_inside and v.owner is not op)
        while True:
            known = self.entries.get(op, entry)
            entry = self.entries[op] = _combined(entry[0], known[0]), unite(entry[1], known[1])
            state, exits = entry, [skipped]
            for position, block in enumerate(blocks):
                self.damaged = dict(state[0])
                self.aliases.define(state[1])
                self.block(block)
                exits.append(self.hand_over(block.terminator, op.results, op))
                is_last = position + 1 == len(blocks)
                state = self.hand_over(block.terminator, blocks[0 if is_last else position + 1].arguments, op, is_last)
                self.leave(block)
            aged = {value: frozenset(_aged(damage, op) for damage in damages) for value, damages in state[0].items()}
            if isinstance(op.behaviour, Loop) and op.behaviour.parallel:
                aged = {value: damages for value, damages in aged.items() if value not in blocks[0].arguments}
            following = _combined(entry[0], aged), unite(entry[1], state[1])
            if following == entry:
                return self.finish(op, exits)
            entry = following[0], self.aliases.spread(following[1], op.block)


def _aged(damage: Damage, loop: Op) -> Damage:
    is_wider = damage.loop is None or any(block.encloses(damage.loop.block) for block in loop.blocks)
    is_inside = any(block.encloses(damage.op.block) for block in loop.blocks)
    return damage._replace(loop=loop) if damage.place and is_wider and is_inside else damage

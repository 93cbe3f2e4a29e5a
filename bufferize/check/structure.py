"""Check that a plan is a program: all is defined before its use, and each tensor lies where its op leaves it."""

from bufferize.check.blame import rejection
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import Folded, Impossible
from ir_bridge.model.behaviour import Access, Alias, BufferSwap, Hold, Insert, Join, Loop, Loops, View, Yield
from ir_bridge.model.indices import bounds, symbols
from ir_bridge.model.layouts import fits, layout_of
from ir_bridge.model.places import Origin, Place, shift
from ir_bridge.model.plan import COPYING, FILLING, STAND_INS, Kind, Plan


def check_structure(plan: Plan) -> None:
    _Checker(plan).block(plan.function.body)
    effects = [op.number for op in plan.ops() if op in plan.function.effects]
    if effects != sorted(effects):
        raise rejection(plan, plan.function.op, "has its side effects in another order")


def _can_step(plan: Plan, op: Op, access: Access, loops: Loops) -> bool:
    """The steps cut the first axis of its one result that has several elements."""
    if loops.uses_index or loops.keeps_operands or access.repeats_body or op in plan.splits or not loops.axes:
        return False
    rows = next((size for size in op.result.sizes if size != 1), None)
    is_plain = len(op.results) == 1 and bool(access.writes[0].pointwise) and len(plan.operands(op)) == len(op.operands)
    return is_plain and op not in plan.function.effects and isinstance(rows, int) and rows % plan.steps[op] == 0


class _Checker:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.places = plan, plan.places
        self.defined: set[Value] = set()

    def block(self, block: Block) -> None:
        plan = self.plan
        if missing := [op for op in block.ops if op in plan.function.always and op not in plan.running]:
            raise rejection(plan, missing[0], "is left out")
        self.defined.update(block.arguments)
        for op in plan.order[block]:
            self.op(op)
            for inner in op.blocks if op.regions else ():
                if inner in plan.order:
                    self.block(inner)
            self.defined.update(op.results)
            if op.regions:
                for value in (*op.results, *(argument for inner in op.blocks for argument in inner.arguments)):
                    if value in self.places and (join := plan.function.joins.get(value)):
                        self.join(op, value, join)
        self.defined.difference_update(block.arguments, *(op.results for op in plan.order[block]))

    def op(self, op: Op) -> None:
        plan, behaviour = self.plan, op.behaviour
        if op not in plan.running:
            form = plan.forms[op.result]
            if form.kind not in STAND_INS or form.source is None:
                raise rejection(plan, op, "is left out", op.result)
            place = self.place(op, form.source)
            for step in form.steps:
                place = place.view(step)
            self.expect(op, op.result, place)
        elif isinstance(behaviour, (Hold, Insert)):
            self.transfer(op)
        elif isinstance(behaviour, View):
            self.expect(op, op.result, self.place(op, op.operands[0]).view(behaviour.step))
        elif isinstance(behaviour, Access):
            self.access(op, behaviour)
        elif isinstance(behaviour, Alias):
            self.usable(op, op.operands[0])
        if not isinstance(behaviour, (Yield, BufferSwap)) and any(
            not v.buffered and v not in self.defined for v in op.operands
        ):
            raise rejection(plan, op, "runs before one of its operands")

    def place(self, op: Op, value: Value) -> Place:
        if value not in self.defined or value not in self.places:
            raise rejection(self.plan, op, "uses a tensor that is not computed by then", value)
        return self.places[value]

    def usable(self, op: Op, value: Value) -> None:
        """Whether a memref for the tensor can be made here."""
        place = self.places[value]
        root, layout = place.root, layout_of(place)
        needed = [symbol.value for symbol in (*place.symbols, *symbols(root.shape or ()))]
        needed += [root.value] if root.origin in (Origin.MERGE, Origin.RETURNED) else []
        if not (root.block.encloses(op.block) and self.defined.issuperset(filter(None, needed))):
            raise rejection(self.plan, op, "uses a buffer that does not exist by then", value)
        hold = root.value.owner and root.value.owner.behaviour
        is_early = isinstance(hold, Hold) and (hold.unguarded or root.block is not root.value.block)
        if is_early and not root.clamped and any(bounds(size)[0] < 0 for size in root.shape or ()):
            raise rejection(self.plan, op, "uses a buffer that is allocated where its size may be negative", value)
        if (root.value.tensor.element, root.value.space) != (value.tensor.element, value.space):
            raise rejection(self.plan, op, "uses a buffer of another element type or memory space", value)
        if isinstance(layout, Impossible) or (isinstance(layout, Folded) and op not in self.plan.splits):
            raise rejection(self.plan, op, "uses a view that no memref can express", value)

    def expect(self, op: Op, value: Value, place: Place) -> None:
        if self.places.get(value) is not place:
            raise rejection(self.plan, op, "does not find a tensor where the plan has it", value)

    def transfer(self, op: Op) -> None:
        source, target, window = self.plan.transfer(op)
        arrival = self.plan.arrivals[op]
        place = (self.places[target] if target.owner is op else self.place(op, target)).view(window)
        if arrival.kind in COPYING or arrival.kind in FILLING:
            self.usable(op, target)
        if arrival.kind in FILLING and arrival.source not in self.defined:
            raise rejection(self.plan, op, "fills with a value that is not computed by then", target)
        if source and arrival.kind in (*COPYING, Kind.ALREADY_THERE):
            given = self.place(op, source)
            if arrival.kind is Kind.ALREADY_THERE:
                self.expect(op, source, place)
            elif arrival.kind is Kind.SHIFT and not shift(given, place):
                raise rejection(self.plan, op, "shifts between windows that do not line up", source)
            else:
                self.usable(op, source)
        if isinstance(op.behaviour, Insert) and op.results:
            self.expect(op, op.result, self.places[target])
        if isinstance(op.behaviour, Hold) and op.behaviour.pinned and source:
            self.expect(op, target, self.place(op, source))
        if isinstance(op.behaviour, Hold) and op.behaviour.explicit and arrival.kind is Kind.ALREADY_THERE:
            raise rejection(self.plan, op, "does not make the copy that the program asks for", target)

    def access(self, op: Op, access: Access) -> None:
        for _, value in self.plan.operands(op):
            if value.buffered:
                self.place(op, value)
                self.usable(op, value)
        for slot, wanted in [(r.slot, r.layout) for r in access.reads] + [(w.slot, w.layout) for w in access.writes]:
            place = self.places[op.operands[slot]]
            if wanted and not fits(layout_of(place), place.shape, wanted):
                raise rejection(self.plan, op, "gets a buffer with the wrong layout", op.operands[slot])
        loops = access.loops
        is_rigid = not loops or loops.keeps_operands
        if self.plan.splits.get(op) and (is_rigid or access.repeats_body or (loops and loops.uses_index)):
            raise rejection(self.plan, op, "cannot have its loops split", *op.operands)
        if op in self.plan.steps and not (loops and _can_step(self.plan, op, access, loops)):
            raise rejection(self.plan, op, "cannot run on a part of its result at a time", *op.operands)
        for write in access.writes:
            held = op.operands[write.slot]
            if write.result:
                self.expect(op, write.result, self.places[held])
            reads_input = held.owner and self.plan.arrivals[held.owner].kind is Kind.READ_AS_INPUT
            if reads_input and (is_rigid or write.slot not in write.pointwise):
                raise rejection(self.plan, op, "cannot read its init as an input", held)

    def join(self, op: Op, value: Value, join: Join) -> None:
        place = self.places[value]
        if any(source not in self.places for source, _ in join.sources):
            raise rejection(self.plan, op, "hands on a tensor that is not computed", value)
        sources = [self.places[source] for source, _ in join.sources]
        is_own = place is place.root and place.root.value is value
        if join.follows and not is_own and sources != [place] * len(sources):
            sources = [self.last_turn(op, join.follows)]
        if sources != (place.root.sources if is_own else [place] * len(sources)):
            raise rejection(self.plan, op, "hands on a tensor in another buffer than the plan has", value)

    def last_turn(self, loop: Op, argument: Value) -> Place:
        """Where a carried tensor lies at the end, if each iteration only exchanges the buffers that it gets."""
        joins, places = self.plan.function.joins, self.places
        carried = {places[v]: v for v in loop.body.arguments if v in places and places[v].root.value is v}
        earlier = {v: carried.get(places[joins[v].sources[-1][0]]) for v in carried.values()}  # One iteration back.
        trips = loop.behaviour.trips if isinstance(loop.behaviour, Loop) else None
        found = argument if trips else None
        while trips and found:
            found = earlier.get(found) if trips % 2 else found
            earlier, trips = {v: before and earlier[before] for v, before in earlier.items()}, trips // 2
        return places[joins[found].sources[0][0] if found else argument]

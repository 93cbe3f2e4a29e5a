"""Which buffers of a plan lie in the same memory."""

from collections import defaultdict
from functools import cached_property
from math import inf

from ir_bridge.ir.ops import Block, Op
from ir_bridge.ir.types import BYTE
from ir_bridge.model.behaviour import Access, Branch, Loop, Read, Write
from ir_bridge.model.extents import byte_range, element_alignment
from ir_bridge.model.indices import Index, at_least, is_static, product, terms
from ir_bridge.model.places import Origin, Place, Root, leaves
from ir_bridge.model.plan import Arena, Plan


class Storage:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._hosts = {suballocation.host for suballocation in plan.suballocations.values()}
        self._ordered: dict[object, bool] = {}
        self._roots: dict[Root, list[Root]] = {}
        self._tenants: dict[Root | Arena, dict[Root, None]] = defaultdict(dict)  # Those with live tensors.

    def misfit(self) -> Root | None:
        """A buffer that is misaligned, or does not fit where it is suballocated."""
        for root, suballocation in self.plan.suballocations.items():
            host = suballocation.host
            fits = self._fits_arena(root, host) if isinstance(host, Arena) else self._fits_buffer(root, host)
            is_moved = isinstance(host, Arena) and suballocation.rule  # A rule may choose its memory space.
            if not fits or not (
                is_moved or root.value.space == (host if isinstance(host, Arena) else host.value).space
            ):
                return root
        return None

    def _fits_buffer(self, root: Root, host: Root) -> bool:
        offset, element = self.plan.suballocations[root].offset, root.value.tensor.element
        spare, is_alike = product(host.shape or ()) - product(root.shape or ()), host.value.tensor.element == element
        if is_alike and not offset and isinstance(spare, int):
            return spare >= 0
        is_inside = is_static(host.shape or ()) and offset >= 0 and self._range(root)[1] <= byte_range(host)[1]
        if host.value.tensor.element == BYTE:
            return is_inside and root not in self._returned
        is_typed = offset and root in self._typed
        return is_inside and is_alike and not is_typed and offset % (element.size or 1) == 0

    @cached_property
    def _returned(self) -> set[Root]:
        results = (value for value in self.plan.function.body.terminator.operands if value.buffered)
        return {leaf.root for value in results for leaf in leaves(self.plan.places[value])}

    @cached_property
    def _typed(self) -> set[Root]:
        """The buffers whose type an op or a merge has settled, so that it can take no other offset."""
        plan, found = self.plan, set[Root]()
        for op in plan.running:
            if isinstance(op.behaviour, Access):
                uses: list[Read | Write] = [*op.behaviour.reads, *op.behaviour.writes]
                found.update(plan.places[op.operands[use.slot]].root for use in uses if use.layout)
        return found.union(
            self._returned, (source.root for place in plan.places.values() for source in place.root.sources)
        )

    def _fits_arena(self, root: Root, arena: Arena) -> bool:
        suballocation, width = self.plan.suballocations[root], root.value.tensor.element.size or 1
        starts = suballocation.starts if arena.ends else (suballocation.offset,)
        is_aligned = all(factor % arena.unit == 0 for start in starts for _, factor in terms(start))
        is_aligned &= arena.unit % (self.plan.alignment or 1) == 0 and arena.unit >= width
        is_inside = self._ends_by(root, arena.ends) if arena.ends else self._range(root)[1] <= arena.size
        is_passed_well = arena.passed_at is None or arena in self._passed_apart
        return is_aligned and is_inside and is_passed_well and min(map(at_least, starts), default=-1) >= 0

    @cached_property
    def _passed_apart(self) -> set[Arena]:
        """The arenas that share their part of a workspace with no other, and with no other iteration."""
        found, tops = set[Arena](), dict[str | None, int]()
        passed = [(arena.passed_at, arena) for arena in self.plan.arenas() if arena.passed_at is not None]
        for start, arena in sorted(passed, key=lambda entry: entry[0]):
            is_clear = start >= tops.get(arena.space, 0) and start % arena.unit == 0 and not arena.ends
            if is_clear and _numbers_iterations(arena):
                found.add(arena)
            tops[arena.space] = start + arena.footprint
        return found

    def _ends_by(self, root: Root, limits: tuple[Index, ...]) -> bool:
        """Whether a buffer with a computed offset ends at or before the greatest of these, for all sizes."""
        suballocation, room = self.plan.suballocations[root], self.plan.room(root)
        if room is None or not isinstance(suballocation.host, Arena):
            return False
        if (key := (suballocation.starts, room, limits)) not in self._ordered:
            size = self.plan.function.sizes.integers.formulas.padded(room, suballocation.host.unit)
            ends = [start + size for start in suballocation.starts]
            self._ordered[key] = all(any(at_least(limit - end) >= 0 for limit in limits) for end in ends)
        return self._ordered[key]

    def _overlap(self, a: Root, b: Root, parts: tuple[Place, Place]) -> bool:
        one, other = self.plan.suballocations.get(a), self.plan.suballocations.get(b)
        if self._exclude_each_other(a, b):
            return False
        if one and other and isinstance(one.host, Arena) and one.host.ends:
            return not (self._ends_by(a, other.starts) or self._ends_by(b, one.starts))
        (start, end), (other_start, other_end) = self._bytes(a, parts[0]), self._bytes(b, parts[1])
        return max(start, other_start) < min(end, other_end)

    def _bytes(self, root: Root, part: Place) -> tuple[float, float]:
        """Of a buffer that has others inside it, only those of this part."""
        is_host = part.root is root and root not in self.plan.suballocations and is_static(root.shape or ())
        return byte_range(part) if is_host and root.value.tensor.element.size else self._range(root)

    def lost_bytes(self, written: Place, host: Root) -> tuple[float, float] | None:
        """Those that a write to one of its guests takes from a buffer, if they are known."""
        ranges = [self._range(real) for real in self._shared(written.root) if self.plan.host(real) is host]
        is_known = ranges and is_static(host.shape or ())
        return (min(low for low, _ in ranges), max(high for _, high in ranges)) if is_known else None

    def _exclude_each_other(self, a: Root, b: Root) -> bool:
        """Whether the two are used in different arms of one branch, and neither outlives an iteration."""
        arms, theirs = self._arms.get(a, {}), self._arms.get(b, {})
        return any(theirs.get(branch, arm) is not arm for branch, arm in arms.items())

    @cached_property
    def _arms(self) -> dict[Root, dict[Op, Block]]:
        """For each buffer, the arms that have all its tensors."""
        found: dict[Root, dict[Op, Block]] = {}
        plan, seen = self.plan, set[Root]()
        for value, place in plan.places.items():
            arms, block = dict[Op, Block](), value.block
            while block and block.owner:
                arms |= {block.owner: block} if isinstance(block.owner.behaviour, Branch) else {}
                block = block.parent
            found[place.root] = dict(found.get(place.root, arms).items() & arms.items())
        for value, join in plan.function.joins.items():
            for leaf in leaves(plan.places[value], seen) if join.carried and value in plan.places else ():
                if plan.places[value].root.origin is Origin.MERGE:
                    found[leaf.root] = {}
        return found

    def occupy(self, root: Root) -> None:
        for real in self._shared(root):
            self._tenants[self.plan.host(real)][root] = None

    def vacate(self, root: Root) -> None:
        for real in self._shared(root):
            self._tenants[self.plan.host(real)].pop(root, None)

    def neighbours(self, place: Place) -> list[Root]:
        """The roots with live tensors that may lie in this place's memory, as other buffers than its own."""
        hosts = dict.fromkeys(self.plan.host(real) for real in self._shared(place.root))
        return [root for host in hosts for root in self._tenants[host] if self.collide(place, root)]

    def collide(self, a: Place, b: Place) -> bool:
        for one in self._shared(a.root):
            for other in self._shared(b.root):
                is_near = one is not other and self.plan.host(one) is self.plan.host(other)
                if is_near and self._overlap(one, other, (a, b)):
                    return True
        return False

    def stays_behind(self, op: Op, written: Place, read: Place) -> bool:
        """Whether each step of the op writes only below what it and the later ones read."""
        count, suballocations = self.plan.steps.get(op), self.plan.suballocations
        if not (count and self._is_packed_whole(written, read) and not suballocations[read.root].starts):
            return False
        (start, end), (first, last) = self._range(written.root), self._range(read.root)
        steps = (0, count - 1)  # Both sides move evenly, so one of these is the closest.
        return all(start + (n + 1) * (end - start) // count <= first + n * (last - first) // count for n in steps)

    def coincide(self, a: Place, b: Place) -> bool:
        """Whether each element of one has the very bytes of that element of the other."""
        if not self._is_packed_whole(a, b):
            return False
        one, other = (self.plan.suballocations[root] for root in (a.root, b.root))
        return self._range(a.root) == self._range(b.root) and one.starts == other.starts

    def _is_packed_whole(self, a: Place, b: Place) -> bool:
        is_whole = all(view.only_reshapes for place in (a, b) for view in place.chain()) and a.shape == b.shape
        is_packed = all(isinstance(self.plan.host(root), Arena) for root in (a.root, b.root))
        return is_whole and is_packed and is_static(a.shape or ())

    def _shared(self, root: Root) -> list[Root]:
        if root not in self._roots:
            real = dict.fromkeys(leaf.root for leaf in leaves(root)) if self._hosts else {}
            self._roots[root] = [one for one in real if self.plan.host(one) in self._hosts]
        return self._roots[root]

    def _range(self, root: Root) -> tuple[int, float]:
        suballocation = self.plan.suballocations.get(root)
        if suballocation is None:
            return 0, inf
        room, host = self.plan.room(root), suballocation.host
        if isinstance(room, int) and isinstance(host, Root) and host.value.tensor.element != root.value.tensor.element:
            room += element_alignment(root.value) - 1
        return suballocation.offset, suballocation.offset + (room if isinstance(room, int) else inf)


def _numbers_iterations(arena: Arena) -> bool:
    block: Block | None = arena.block
    while block and block.owner:
        around = block.owner.behaviour
        if isinstance(around, Access) or (isinstance(around, Loop) and around.parallel and around.trips != 1):
            variables = {value for value in block.arguments if not value.buffered}
            if not variables <= {lane.variable for lane in arena.lanes}:
                return False
        block = block.parent
    return True

"""Which buffers of a plan lie in the same memory."""

from collections import defaultdict
from functools import cached_property
from math import inf

from ir_bridge.ir.ops import Block
from ir_bridge.model.behaviour import Access, Loop
from ir_bridge.model.indices import Index, at_least, is_static, product, terms
from ir_bridge.model.places import Place, Root, leaves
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
            if isinstance(host, Arena):
                fits = self._fits_arena(root, host)
            else:
                room = product(host.shape or ()) - product(root.shape or ())
                fits = isinstance(room, int) and room >= 0 and host.value.tensor.element == root.value.tensor.element
            is_moved = isinstance(host, Arena) and suballocation.rule  # A rule may choose its memory space.
            if not fits or not (
                is_moved or root.value.space == (host if isinstance(host, Arena) else host.value).space
            ):
                return root
        return None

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

    def _overlap(self, a: Root, b: Root) -> bool:
        one, other = self.plan.suballocations.get(a), self.plan.suballocations.get(b)
        if one and other and isinstance(one.host, Arena) and one.host.ends:
            return not (self._ends_by(a, other.starts) or self._ends_by(b, one.starts))
        (start, end), (other_start, other_end) = self._range(a), self._range(b)
        return max(start, other_start) < min(end, other_end)

    def occupy(self, root: Root) -> None:
        for real in self._shared(root):
            self._tenants[self.plan.host(real)][root] = None

    def vacate(self, root: Root) -> None:
        for real in self._shared(root):
            self._tenants[self.plan.host(real)].pop(root, None)

    def neighbours(self, place: Place) -> list[Root]:
        """The roots with live tensors that may lie in this place's memory, as other buffers than its own."""
        hosts = dict.fromkeys(self.plan.host(real) for real in self._shared(place.root))
        return [root for host in hosts for root in self._tenants[host] if self.collide(place.root, root)]

    def collide(self, a: Root, b: Root) -> bool:
        for one in self._shared(a):
            for other in self._shared(b):
                if one is not other and self.plan.host(one) is self.plan.host(other) and self._overlap(one, other):
                    return True
        return False

    def coincide(self, a: Place, b: Place) -> bool:
        """Whether each element of one has the very bytes of that element of the other."""
        is_whole = all(view.only_reshapes for place in (a, b) for view in place.chain()) and a.shape == b.shape
        is_packed = all(isinstance(self.plan.host(root), Arena) for root in (a.root, b.root))
        if not (is_whole and is_packed and is_static(a.shape or ())):
            return False
        one, other = (self.plan.suballocations[root] for root in (a.root, b.root))
        return self._range(a.root) == self._range(b.root) and one.starts == other.starts

    def _shared(self, root: Root) -> list[Root]:
        if root not in self._roots:
            real = dict.fromkeys(leaf.root for leaf in leaves(root)) if self._hosts else {}
            self._roots[root] = [one for one in real if self.plan.host(one) in self._hosts]
        return self._roots[root]

    def _range(self, root: Root) -> tuple[int, float]:
        suballocation = self.plan.suballocations.get(root)
        if suballocation is None or not isinstance(suballocation.host, Arena):
            return 0, inf
        room = self.plan.room(root)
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

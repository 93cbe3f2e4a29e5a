"""Whether two places may share an element, through any merges."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cached_property, partial

from bufferize.cost.timeline import Timeline
from bufferize.extract.placement import Placement
from bufferize.extract.problem import Node
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.model.indices import Symbol
from ir_bridge.model.places import Origin, Place, Root, disjoint

Located = tuple[Value | None, Place]  # A place, and the tensor through which it was reached.
Trail = tuple["Trail", Value | None, Value | None] | None  # The tensors that a search has passed, the last ones last.
Varies = Callable[[Symbol], bool] | None
Aged = Block | None  # All that this block defines may be of an earlier iteration. Nothing outside it is.


def _around(aged: Aged, loop: Op) -> Aged:
    """The innermost block that holds both the known one and the loop's regions."""
    block = loop.body if len(loop.regions) == 1 else loop.block
    while aged and block and not block.encloses(aged):
        block = block.parent
    return block


def _differs(aged: Aged, varies: Varies, symbol: Symbol) -> bool:
    is_inner = bool(aged and symbol.value and aged.encloses(symbol.value.block))
    return is_inner or bool(varies and varies(symbol))


class Aliasing:
    def __init__(self, placement: Placement, timeline: Timeline) -> None:
        self.placement, self.timeline = placement, timeline
        self._leaders: dict[Root, Root] = {}
        for root in placement.merges:
            for source in root.sources:
                if source.root.origin is not Origin.CONSTANT:
                    self._leaders[self.group(source.root)] = self.group(root)

    def group(self, root: Root) -> Root:
        """Roots of two groups never overlap."""
        while (leader := self._leaders.get(root, root)) is not root:
            self._leaders[root] = self._leaders.get(leader, leader)
            root = leader
        return root

    def overlap(self, a: Located, b: Located, varies: Varies = None, same_is_fine: bool = False) -> list[Node] | None:
        """The options through which the two may overlap, if they may.

        The younger root is traced back until both are in one root. A buffer cannot overlap anything older.
        """
        if a[1].root is b[1].root:
            assert a[0] is not None and b[0] is not None
            apart = (same_is_fine and a[1] is b[1]) or disjoint(a[1], b[1], varies)
            return None if apart else self.placement.between(a[0], b[0])
        pending: list[tuple[Located, Located, bool, Aged, Trail]] = [(a, b, same_is_fine, None, None)]
        seen: set[tuple[Place, Place, bool, Aged]] = set()
        for a, b, same_is_fine, aged, trail in pending:  # The shortest way has the fewest options that do not matter.
            if (key := (a[1], b[1], same_is_fine, aged)) in seen:
                continue
            seen.add(key)
            if a[1].root is b[1].root:
                differs = partial(_differs, aged, varies)
                same = same_is_fine and a[1] is b[1] and not (aged and any(map(differs, a[1].symbols)))
                if not (same or disjoint(a[1], b[1], differs if aged else varies)):
                    return self._reasons((trail, a[0], b[0]))
                continue
            if self._birth(a[1].root) < self._birth(b[1].root):
                a, b = b, a
            merge, other = self.placement.merges.get(a[1].root), self.placement.merges.get(b[1].root)
            if merge is None or (merge.apart and self.placement.places[merge.apart] is b[1].root):
                continue
            same_is_fine &= a[1] is a[1].root and not merge.partial
            if merge.carried:
                aged = _around(aged, self.placement.function.joins[a[1].root.value].op)
            if other and merge.family is not None and merge.family is other.family:
                if merge.family in self._apart:
                    continue
                pairs = zip(self._sources(a[1].root), self._sources(b[1].root), strict=True)
                pending += [(x, y, same_is_fine and b[1] is b[1].root, aged, (trail, a[0], b[0])) for x, y in pairs]
            else:
                pending += [(source, b, same_is_fine, aged, (trail, a[0], None)) for source in self._sources(a[1].root)]
        return None

    def _reasons(self, trail: Trail) -> list[Node]:
        values: list[Value | None] = []
        while trail:
            trail, first, second = trail
            values += second, first
        return [option for value in reversed(values) if value for option in self.placement.path(value)]

    @cached_property
    def _apart(self) -> set[Hashable]:
        """The loops' tensors that start in different buffers, and then only change places or get new ones."""
        families: dict[Hashable, set[Root]] = defaultdict(set)
        for root, merge in self.placement.merges.items():
            families[merge.family].update([root] * merge.carried)

        def stay_apart(roots: set[Root]) -> bool:
            inits, nexts = ({root.sources[n].root for root in roots} for n in (0, -1))
            body = next(iter(roots)).block
            is_new = all(root.origin is Origin.BUFFER and body.encloses(root.block) for root in nexts - roots)
            return is_new and len(inits) == len(nexts) == len(roots) and self.placement.merges.keys().isdisjoint(inits)

        return {family for family, roots in families.items() if roots and stay_apart(roots)}

    def _sources(self, root: Root) -> list[Located]:
        merge = self.placement.merges[root]
        return [*((v, self.placement.places[v]) for v in merge.values), *((None, other) for other in merge.others)]

    @cached_property
    def _first_uses(self) -> dict[Root, int]:
        """When the first op of each buffer's block starts that puts a tensor there. No older merge can be it."""
        firsts: dict[Root, int] = {}
        for value, place in self.placement.places.items():
            if (root := place.root).origin is Origin.BUFFER:
                maker = value.owner or (value.block.owner if value.block else None)
                op = maker.ancestor(root.block) if maker else None
                tick = self.timeline.openings[root.block]
                tick = self.timeline.starts.get(op, tick) if op else tick
                firsts[root] = min(tick, firsts.get(root, tick))
        return firsts

    def _birth(self, root: Root) -> tuple[int, int]:
        if root.origin is Origin.BUFFER:
            return self._first_uses[root], 1
        if root.origin in (Origin.MERGE, Origin.RETURNED):
            return self.timeline.birth(root.value), 1 if root.origin is Origin.RETURNED else 2 * bool(root.value.owner)
        return -1, 0

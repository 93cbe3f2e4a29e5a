"""Whether two places may share an element, through any merges."""

from collections.abc import Callable

from bufferize.cost.timeline import Timeline
from bufferize.extract.placement import Placement
from bufferize.extract.problem import Node
from ir_bridge.ir.ops import Value
from ir_bridge.model.indices import Symbol
from ir_bridge.model.places import Origin, Place, Root, disjoint

Located = tuple[Value | None, Place]  # A place, and the tensor through which it was reached.
Varies = Callable[[Symbol], bool] | None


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
        pending: list[tuple[Located, Located, bool, bool, tuple[Value | None, ...]]] = [(a, b, same_is_fine, False, ())]
        seen: set[tuple[Place, Place, bool, bool]] = set()
        while pending:
            a, b, same_is_fine, aged, trail = pending.pop()
            if (key := (a[1], b[1], same_is_fine, aged)) in seen:
                continue
            seen.add(key)
            if a[1].root is b[1].root:
                same = same_is_fine and a[1] is b[1] and not (aged and a[1].symbols)
                if not (same or disjoint(a[1], b[1], (lambda _: True) if aged else varies)):
                    return [o for value in (*trail, a[0], b[0]) if value for o in self.placement.path(value)]
                continue
            if self._birth(a[1].root) < self._birth(b[1].root):
                a, b = b, a
            merge, other = self.placement.merges.get(a[1].root), self.placement.merges.get(b[1].root)
            if merge is None or (merge.apart and self.placement.places[merge.apart] is b[1].root):
                continue
            same_is_fine &= a[1] is a[1].root and not merge.partial
            aged |= merge.carried
            if other and merge.family is not None and merge.family is other.family:
                pairs = zip(self._sources(a[1].root), self._sources(b[1].root), strict=True)
                pending += [(x, y, same_is_fine and b[1] is b[1].root, aged, (*trail, a[0], b[0])) for x, y in pairs]
            else:
                pending += [(source, b, same_is_fine, aged, (*trail, a[0])) for source in self._sources(a[1].root)]
        return None

    def _sources(self, root: Root) -> list[Located]:
        merge = self.placement.merges[root]
        return [*((v, self.placement.places[v]) for v in merge.values), *((None, other) for other in merge.others)]

    def _birth(self, root: Root) -> tuple[int, int]:
        if root.origin is Origin.BUFFER:
            return self.timeline.openings[root.block], 1
        if root.origin in (Origin.MERGE, Origin.RETURNED):
            return self.timeline.birth(root.value), 1 if root.origin is Origin.RETURNED else 2 * bool(root.value.owner)
        return -1, 0

"""What each merged buffer may overlap, worked out forwards as the merges come to be."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ir_bridge.ir.ops import Block
from ir_bridge.model.places import Origin, Place, Root, disjoint


class Share(NamedTuple):
    """A part of one root that another place may overlap."""

    place: Place
    exact: bool  # If the two overlap at all, they are the same elements in the same order.
    stale: bool  # Its offsets may be those of an earlier iteration.

    def misses(self, other: Place) -> bool:
        return disjoint(self.place, other, (lambda _: True) if self.stale else None)

    def is_exactly(self, other: Place) -> bool:
        return self.exact and self.place is other and not (self.stale and other.symbols)


Shares = dict[Root, frozenset[Share]]


class Aliases:
    def __init__(self) -> None:
        self.shares: dict[Root, Shares] = {}  # For each merge in scope, over the roots that are no younger.
        self._holders: dict[Root, dict[Root, None]] = defaultdict(dict)  # The merges that have a share of a root.

    def around(self, place: Place) -> Shares:
        """In each root in scope, the parts that this place may overlap."""
        root = place.root
        if 0 in (place.shape or ()):
            return {}
        found = {root: frozenset([Share(place, True, False)])}
        for other, shares in self.shares.get(root, {}).items():
            found[other] = shares if place is root else frozenset(share._replace(exact=False) for share in shares)
        for merge in self._holders.get(root, ()):
            shares = self.shares.get(merge, {}).get(root, frozenset())
            if merge not in found and (met := [share for share in shares if not share.misses(place)]):
                found[merge] = frozenset([Share(merge, all(share.is_exactly(place) for share in met), False)])
        return found

    def overlap(self, a: Place, b: Place, same_is_fine: bool = False) -> bool:
        if 0 in (b.shape or ()):
            return False
        if a.root is not b.root and Origin.MERGE not in (a.root.origin, b.root.origin):
            return False
        shares = self.around(a).get(b.root, ())
        return any(not (share.misses(b) or (same_is_fine and share.is_exactly(b))) for share in shares)

    def hand_over(self, edges: Sequence[tuple[Root, Place]], outside: Block, stale: bool = False) -> dict[Root, Shares]:
        """The shares of merges that take these places at once. Only roots of the `outside` block stay in scope."""
        handed: dict[Root, Shares] = {}
        for merge, source in edges:
            near = self.around(source)
            handed[merge] = shares = {root: found for root, found in near.items() if root.block.encloses(outside)}
            for sibling, other in edges:
                met = [share for share in near.get(other.root, ()) if not share.misses(other)]
                if met and sibling is not merge:
                    shares[sibling] = frozenset([Share(sibling, all(share.is_exactly(other) for share in met), False)])
            if stale:
                handed[merge] = {
                    root: frozenset(s._replace(stale=True) for s in found) for root, found in shares.items()
                }
        return handed

    def define(self, handed: dict[Root, Shares]) -> None:
        for merge, shares in handed.items():
            self.shares[merge] = shares
            for root in shares:
                self._holders[root][merge] = None

    def forget(self, merges: Iterable[Root]) -> None:
        for merge in merges:
            self.shares.pop(merge, None)


def unite(*alternatives: dict[Root, Shares]) -> dict[Root, Shares]:
    united: dict[Root, Shares] = {}
    for handed in alternatives:
        for merge, shares in handed.items():
            known = united.setdefault(merge, {})
            for root, found in shares.items():
                known[root] = known.get(root, frozenset()) | found
    return united

"""What each merged buffer may overlap, worked out forwards as the merges come to be."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from ir_bridge.ir.graphs import components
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


# A set of shares has four bits for each place, so that a merge of n buffers is handed on without a look at each.
Shares = int
_INEXACT, _STALE = 1, 2  # They add up to the position among those four.


class Aliases:
    def __init__(self) -> None:
        self.shares: dict[Root, Shares] = {}  # For each merge in scope, of the roots that are no younger.
        self._places: list[Place] = []
        self._numbers: dict[Place, int] = {}
        self._within: dict[Root | Block, Shares] = defaultdict(int)  # All of a root, or of the roots of a block.
        self._moving: dict[Block | None, Shares] = defaultdict(int)  # The places with offsets that a block computes.
        self._firsts = self._held = self._vacant = 0  # Each place's first bit; those in any merge; those not in use.

    def occupy(self, root: Root, is_occupied: bool) -> None:
        if own := self._within.get(root):
            self._vacant = self._vacant & ~own if is_occupied else self._vacant | own

    def around(self, place: Place) -> dict[Root, list[Share]]:
        """The parts that this place may overlap, in each root that may hold a live tensor."""
        found: dict[Root, list[Share]] = {} if 0 in (place.shape or ()) else {place.root: [Share(place, True, False)]}
        for share in self._listed(self._others(place) & ~self._vacant) if found and self.shares else ():
            found.setdefault(share.place.root, []).append(share)
        return found

    def overlap(self, a: Place, b: Place, same_is_fine: bool = False) -> bool:
        if 0 in (a.shape or ()) or 0 in (b.shape or ()):
            return False
        if a.root is not b.root and Origin.MERGE not in (a.root.origin, b.root.origin):
            return False
        shares = [Share(a, True, False)] if a.root is b.root else self._listed(self._others(a) & self._within[b.root])
        return any(not (share.misses(b) or (same_is_fine and share.is_exactly(b))) for share in shares)

    def hand_over(self, edges: Sequence[tuple[Root, Place]], outside: Block, stale: bool = False) -> dict[Root, Shares]:
        """The shares of merges that take these places at once. Only roots of the `outside` block stay in scope."""
        near = [0 if 0 in (source.shape or ()) else self._bit(source) | self._others(source) for _, source in edges]
        takers: dict[Root, list[tuple[Root, Place]]] = defaultdict(list)
        for merge, source in edges:
            takers[source.root].append((merge, source))
        taken, in_scope = reduce(or_, (self._within[root] for root in takers), 0), self._scope(outside) if edges else 0
        handed: dict[Root, Shares] = {}
        for (merge, _), shares in zip(edges, near, strict=True):
            handed[merge] = shares & in_scope
            for share in self._listed(shares & taken):
                for sibling, other in takers[share.place.root]:
                    if sibling is not merge and not share.misses(other):
                        handed[merge] |= self._bit(sibling, share.is_exactly(other))
        return {merge: self._aged(shares, outside) for merge, shares in handed.items()} if stale else handed

    def spread(self, entry: dict[Root, Shares], outside: Block) -> dict[Root, Shares]:
        """With what a loop's merges will get from each other, which would otherwise take one pass for each."""
        entry, in_scope = dict(entry), self._scope(outside) if entry else 0

        def givers(merge: Root) -> list[Root]:
            return [source.root for source in merge.sources if source in entry]

        for members in components(entry, givers):
            given = reduce(or_, (entry[giver] for merge in members for giver in givers(merge)), 0)
            entry |= {merge: entry[merge] | self._aged(given & in_scope, outside) for merge in members}
        return entry

    def define(self, handed: dict[Root, Shares]) -> None:
        self.shares |= handed
        self._held = reduce(or_, handed.values(), self._held)

    def define_choice(self, merge: Root, block: Block, exact: bool) -> None:
        """It takes any one of its sources."""
        shares = reduce(or_, (self.hand_over([(merge, source)], block)[merge] for source in merge.sources), 0)
        self.define({merge: (shares if exact else self._made(_INEXACT, shares)) & ~self._within[merge]})

    def separate(self, merge: Root, other: Root) -> None:
        self.shares[merge] &= ~self._within[other]

    def forget(self, merges: Iterable[Root]) -> None:
        for merge in merges:
            self.shares.pop(merge, None)

    def _aged(self, shares: Shares, outside: Block) -> Shares:
        """As the next iteration of a loop in this block sees them. What is computed before the loop stays as it is."""
        inner = (some for block, some in self._moving.items() if not (block and block.encloses(outside)))
        moving = shares & reduce(or_, inner, 0)
        return shares ^ moving | self._made(_STALE, moving)

    def _made(self, flag: int, shares: Shares) -> Shares:
        lacking = shares & self._firsts * (0b0101 if flag == _INEXACT else 0b0011)
        return shares ^ lacking | lacking << flag

    def _others(self, place: Place) -> Shares:
        """What a place may overlap outside its own root: that root's sources, and the merges that have taken it."""
        root, own = place.root, self._within.get(place.root, 0)
        older = self.shares.get(root, 0)
        found = older if place is root else self._made(_INEXACT, older)
        for merge, shares in self.shares.items() if own & self._held else ():
            if shares & own and merge is not root and not older & self._within[merge]:
                for share in self._listed(shares & own):
                    found |= 0 if share.misses(place) else self._bit(merge, share.is_exactly(place))
        return found

    def _scope(self, block: Block | None) -> Shares:
        found = 0
        while block:
            found, block = found | self._within[block], block.parent
        return found

    def _bit(self, place: Place, exact: bool = True) -> Shares:
        if place not in self._numbers:
            self._numbers[place] = number = 4 * len(self._places)
            self._places.append(place)
            self._firsts |= 1 << number
            self._within[place.root] |= 0b1111 << number
            self._within[place.root.block] |= 0b1111 << number
            for symbol in place.symbols:
                self._moving[symbol.value.block if symbol.value else None] |= 0b1111 << number
        return 1 << self._numbers[place] + (0 if exact else _INEXACT)

    def _listed(self, shares: Shares) -> Iterable[Share]:
        while shares:
            shares ^= 1 << (bit := shares.bit_length() - 1)
            yield Share(self._places[bit // 4], not bit & _INEXACT, bool(bit & _STALE))


def unite(*alternatives: dict[Root, Shares]) -> dict[Root, Shares]:
    united: dict[Root, Shares] = {}
    for handed in alternatives:
        united |= {merge: united.get(merge, 0) | shares for merge, shares in handed.items()}
    return united

"""Search for offsets under a capacity, by filling memory from the bottom up.

As in MiniMalloc (Moffitt, ASPLOS 2023), only packings in which each item rests on another are visited. Time is cut
into *sections*, one for each largest set of items that are live together. A branch ends once the items that are left in
some section cannot fit above its floor, and items that no longer meet are packed apart.

Unlike there, the next decision is taken in any valley of the floors: at the section with the fewest choices, and where
branches have ended most often. A failure names the bounds that it rests on, so the search returns straight to the
last decision that raised one of them. It restarts often, each time with another order of the items.
"""

from collections.abc import Generator, Sequence
from functools import reduce
from itertools import chain, count, pairwise, product
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
Marks = NDArray[np.bool_]
Packed = list[Any]  # Pairs of an item and its offset, and more such lists.
Reason = Numbers  # Of a failure: an offset for each item, such that no packing has all items at least that high.
Search = Generator["Search", Packed | Reason, Packed | Reason]  # It yields the searches whose results it needs.

PLACED = 2**61  # As the lowest offset of an item, this leaves it out of every minimum.
ENTRIES_PER_STEP = 20_000  # Looking at a part with this many entries counts as one more step.
STEPS_PER_ITEM = 2  # In the shortest runs between restarts.
SPREAD = 0.5  # Later orders take each measure of an item to be up to this share larger or smaller.
LITTLE_ROOM = 0.02  # Of the capacity. Sections with less to spare count as equally tight.


class _Interrupted(Exception):
    """The steps of this run are spent."""


class Skyline:
    def __init__(self, items: Sequence[tuple[int, int, int]], neighbours: Sequence[Sequence[int]]) -> None:
        """Each item is its start, its inclusive end and its size."""
        firsts, stops = _sections(items)
        members: list[list[int]] = [[] for _ in range(max(stops))]
        for item, (first, stop) in enumerate(zip(firsts, stops, strict=True)):
            for section in members[first:stop]:
                section.append(item)
        self.first, self.stop, self.size = np.array(firsts), np.array(stops), np.array([item[2] for item in items])
        self.neighbours = [np.array(others, np.int64) for others in neighbours]
        self.members = np.fromiter(chain.from_iterable(members), np.int64)
        self.bounds = np.cumsum([0, *map(len, members)])  # Of each section, in `members`.
        self.load = np.add.reduceat(self.size[self.members], self.bounds[:-1])  # What is yet to be placed there.
        self.crowding = np.array([self.load[a:b].max() for a, b in zip(firsts, stops, strict=True)])
        self.ground = np.zeros(len(items), np.int64)  # The top of what has been placed under each item.
        self.lowest = np.zeros(len(items), np.int64)  # Above the ground, if the item is known not to rest on that.
        self.blame = np.ones(len(members))
        self.random = Random(0)
        self.rank, self.prefers_tight = np.arange(len(items)), False
        self.steps = self.pause = self.end = 0.0

    def fit(self, capacity: int, steps: float) -> list[int] | None:
        """None if there are no such offsets, or if it has not found them in these steps."""
        self.end = self.steps + steps
        try:
            packed = _run(self._parts(np.argsort(self.first, kind="stable"), capacity, is_outermost=True))
        except _Interrupted:
            return None
        if not isinstance(packed, list):
            return None
        offsets = [0] * len(self.size)
        pending = [packed]
        while pending:
            for entry in pending.pop():
                if isinstance(entry, list):
                    pending.append(entry)
                else:
                    offsets[entry[0]] = int(entry[1])
        return offsets

    def _parts(self, items: Numbers, capacity: int, is_outermost: bool = False) -> Search:
        """The items are in the order of their first sections. The part that is most likely to fail goes first."""
        if not len(items):
            return []
        reach = np.maximum.accumulate(self.stop[items])
        cuts = [0, *((self.first[items[1:]] >= reach[:-1]).nonzero()[0] + 1).tolist(), len(items)]
        parts = [(items[a:b], slice(self.first[items[a]], reach[b - 1])) for a, b in pairwise(cuts)]
        if len(parts) > 1:
            parts.sort(key=lambda part: -self.blame[part[1]].max())
        packed = []
        for part, span in parts:
            saved = self.lowest[part], self.ground[part], self.load[span].copy()
            try:
                packed.append(found := (yield self._part(part, span, capacity, is_outermost)))
            finally:
                self.lowest[part], self.ground[part], self.load[span] = saved
            if not isinstance(found, list):
                return found
        return packed

    def _part(self, items: Numbers, span: slice, capacity: int, is_outermost: bool) -> Search:
        """An item that is live throughout may as well lie at the very top."""
        is_throughout = self.stop[items] - self.first[items] == span.stop - span.start
        if not len(topmost := items[is_throughout]):
            return self._with_restarts(items, capacity) if is_outermost else (yield self._branch(items, span, capacity))
        offsets, ground = capacity - self.size[topmost].cumsum(), self.ground[topmost[0]]
        if offsets[-1] < ground:
            return self._reason(topmost, offsets[-1] + 1)
        self.lowest[topmost] = PLACED
        self.load[span] -= capacity - offsets[-1]
        below = yield self._parts(items[~is_throughout], int(offsets[-1]), is_outermost)
        if isinstance(below, list):
            return [below, *zip(topmost, offsets, strict=True)]
        below[topmost] = min(below.max(), ground)
        return below

    def _with_restarts(self, items: Numbers, capacity: int) -> Packed | Reason:
        """One early mistake can take very long to undo, so most runs are short."""
        length, size, crowding = self.stop[items] - self.first[items], self.size[items], self.crowding[items]
        for turn in count():
            for self.prefers_tight, order in product((True, False), ("lac", "cal", "cla", "alc")):
                noise = 1 + SPREAD * bool(turn) * np.array([[self.random.uniform(-1, 1) for _ in items] for _ in "la"])
                measures = {"l": length * noise[0], "a": length * noise[1] * size, "c": crowding}
                self.rank[items] = np.lexsort([-measures[letter] for letter in reversed(order)]).argsort()
                self.blame = (1 + self.blame) / 2
                self.pause = min(self.end, self.steps + STEPS_PER_ITEM * len(items) * _luby(turn + 1))
                try:
                    return _run(self._parts(items, capacity))
                except _Interrupted:
                    if self.steps > self.end:
                        raise
        raise AssertionError

    def _branch(self, items: Numbers, span: slice, capacity: int) -> Search:
        """Place an item on the floor of a valley. If that leads nowhere, the item must lie higher."""
        lowest, ground, size = self.lowest, self.ground, self.size
        members = self.members[self.bounds[span.start] : self.bounds[span.stop]]
        bounds, ceiling = self.bounds[span] - self.bounds[span.start], capacity - self.load[span]
        first = self.first[items] - span.start
        cost = 1 + (len(members) + 10 * len(items)) / ENTRIES_PER_STEP
        reasons: list[Reason] = []
        lifted: list[tuple[int, int]] = []  # With where each one was before.
        while True:
            self.steps += cost
            if self.steps > self.pause:
                raise _Interrupted
            floor = np.minimum.reduceat(lowest[members], bounds)
            spare = ceiling - floor
            if spare[worst := spare.argmin()] < 0:
                self.blame[span][spare < 0] += 1
                live = self.members[self.bounds[span.start + worst] : self.bounds[span.start + worst + 1]]
                return self._joined([*reasons, self._reason(live[lowest[live] < PLACED], ceiling[worst] + 1)], lifted)
            in_valley = _valleys(floor)
            ready = items[(lowest[items] == floor[first]) & in_valley[first]]
            if not len(unsupported := ready[lowest[ready] > ground[ready]]):
                item = self._choose(ready, span, floor, in_valley, spare / capacity)
                offset, others, life = lowest[item], self.neighbours[item], slice(self.first[item], self.stop[item])
                before, top = (lowest[others], ground[others]), offset + size[item]
                lowest[others], ground[others], lowest[item] = (
                    np.maximum(before[0], top),
                    np.maximum(before[1], top),
                    PLACED,
                )
                self.load[life] -= size[item]
                if isinstance(above := (yield self._parts(items[items != item], capacity)), list):
                    return [above, (item, offset)]
                self.load[life] += size[item]
                (lowest[others], ground[others]), lowest[item] = before, offset
                needed = above[others]
                if not (above[item] or (needed > before[0]).any()):  # It would fail wherever this item lay.
                    return self._joined([*reasons, above], lifted)
                above[others], above[item] = np.where(needed > top, needed, np.minimum(needed, offset)), offset
                reasons.append(above)
                unsupported = np.array([item])
            for item in unsupported:  # Each is to rest on an item that is yet to be placed.
                others, top = self.neighbours[item], ground[item] + size[item]
                if top <= lowest[others].min():  # It fits below all of those, so that is no better.
                    return self._joined([*reasons, self._reason(others, top), self._reason(item, ground[item])], lifted)
                lifted.append((item, lowest[item]))
                lowest[item] = (lowest[others] + size[others]).min()

    def _choose(self, ready: Numbers, span: slice, floor: Numbers, in_valley: Marks, spare: NDArray[Any]) -> int:
        """In the hardest section, an item that leaves the fewest gaps beside it, and of those the first in rank."""
        first, stop, length = self.first[ready] - span.start, self.stop[ready] - span.start, len(floor)
        counts = (np.bincount(first, minlength=length + 1) - np.bincount(stop, minlength=length + 1)).cumsum()
        ease = (counts[:-1] + (spare > 0)) / self.blame[span]
        if self.prefers_tight:
            ease *= spare + LITTLE_ROOM
        section = np.where(in_valley, ease, np.inf).argmin()
        is_wall = np.concatenate(([True], floor > floor[section], [True]))
        order = self.rank[ready] - len(self.rank) * (is_wall[first] * 1 + is_wall[stop + 1])
        return int(ready[np.where((first <= section) & (stop > section), order, PLACED).argmin()])

    def _reason(self, items: Numbers | int, offset: int) -> Reason:
        reason = np.zeros(len(self.size), np.int64)
        reason[items] = offset
        return reason

    def _joined(self, reasons: list[Reason], lifted: list[tuple[int, int]]) -> Reason:
        """A bound that came from lifting an item is traced back to those of its neighbours."""
        reason: Reason = reduce(np.maximum, reasons)
        for item, before in reversed(lifted):
            if reason[item] > before:
                others = self.neighbours[item]
                reason[others], reason[item] = np.maximum(reason[others], reason[item] - self.size[others]), before
        return reason


def _sections(items: Sequence[tuple[int, int, int]]) -> tuple[list[int], list[int]]:
    """For each item its first section, and the one after its last."""
    firsts, stops, closed, is_open = [0] * len(items), [0] * len(items), 0, False
    for _, is_end, number in sorted((item[side], side, n) for n, item in enumerate(items) for side in (0, 1)):
        closed += is_end and is_open
        (stops if is_end else firsts)[number], is_open = closed, not is_end
    return firsts, stops


def _valleys(floor: Numbers) -> Marks:
    """Whether each section lies in a level stretch that has higher floors on both sides."""
    slope = np.empty(len(floor) + 1, np.int64)
    slope[0], slope[1:-1], slope[-1] = -1, floor[1:] - floor[:-1], 1
    edges = slope.nonzero()[0]
    rises = slope[edges] > 0
    in_valley: Marks = (rises[1:] > rises[:-1]).repeat(edges[1:] - edges[:-1])
    return in_valley


def _luby(turn: int) -> int:
    """1, 1, 2, 1, 1, 2, 4, …: runs of each length get an equal share of the steps."""
    half = 1 << (turn.bit_length() - 1)
    return half if turn == 2 * half - 1 else _luby(turn - half + 1)


def _run(search: Search) -> Packed | Reason:
    """Searches nest once for each item, which is too deep for Python's own stack."""
    stack = [search]
    result: Any = None
    try:
        while stack:
            try:
                stack.append(stack[-1].send(result))
                result = None
            except StopIteration as done:
                stack.pop()
                result = done.value
    finally:
        for unfinished in reversed(stack):
            unfinished.close()
    outcome: Packed | Reason = result
    return outcome

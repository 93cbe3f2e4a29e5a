"""Give blocks of memory offsets, so that no two that are live together overlap."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from heapq import heappop, heappush
from typing import NamedTuple

CLOSE_ENOUGH = 1.005  # Times the lower bound.
LARGEST = 2**52  # The search counts in 64 bits.
# Steps of the search, of some 0.1 ms each, for each unit of the budget: to close a gap, and to meet a limit.
GAP_STEPS, LIMIT_STEPS = 20, 3000
FREE_STEPS, FREE_STEPS_PER_ITEM = 500, 6  # Even without a budget: placing an item takes a step.


class Item(NamedTuple):
    start: int
    end: int  # Inclusive.
    size: int


_ORDERS: list[Callable[[Item], tuple[int, int]]] = [
    lambda item: (-item.size, item.start),
    lambda item: (item.start - item.end, -item.size),
    lambda item: (-item.size, -item.end),
]


def pack(items: Sequence[Item], budget: float = 0, room: int | None = None, exact: bool = False) -> list[int]:
    """Best fit, and a search where that leaves a gap or needs more than the room that a limit leaves."""
    neighbours, floor = neighbours_of(items)
    enough = floor * CLOSE_ENOUGH if room is None else max(floor, min(room, floor * CLOSE_ENOUGH))
    best: list[int] = []
    for order in _ORDERS:
        offsets = _best_fit(items, neighbours, sorted(range(len(items)), key=[*map(order, items)].__getitem__))
        best = offsets if not best or height(items, offsets) < height(items, best) else best
        if height(items, best) <= enough or floor >= LARGEST:
            return best
    return list(_searched(tuple(items), tuple(best), budget or 100 * exact, room))


@lru_cache(maxsize=32)  # Many plans of a function have the same buffers.
def _searched(items: tuple[Item, ...], best: Sequence[int], budget: float, room: int | None) -> Sequence[int]:
    """Try the lower bound, and then halve the gap between what was missed and what was met. A limit gets more steps."""
    from bufferize.layout.skyline import Skyline  # NumPy takes 0.1 s to import.

    neighbours, floor = neighbours_of(items)
    skyline, target, missed = Skyline(items, neighbours), floor, floor - 1
    steps = FREE_STEPS + FREE_STEPS_PER_ITEM * len(items) + GAP_STEPS * budget
    while skyline.steps < steps and height(items, best) > max(missed + 1, missed * CLOSE_ENOUGH):
        left = steps - skyline.steps
        if found := skyline.fit(target, min(left, max(left / 2, 2 * len(items)))):
            best = _settled(items, neighbours, found)
        else:
            missed = target
        target = (missed + height(items, best)) // 2
    if room is not None and height(items, best) > (room := max(room, floor)):
        found = skyline.fit(room, LIMIT_STEPS * budget)
        best = _settled(items, neighbours, found) if found else best
    return best


def _settled(items: Sequence[Item], neighbours: list[list[int]], offsets: list[int]) -> list[int]:
    """Each item drops as far as it can."""
    tops = [0] * len(items)
    for number in sorted(range(len(items)), key=offsets.__getitem__):
        tops[number] = max((tops[other] for other in neighbours[number]), default=0) + items[number].size
    return [top - item.size for top, item in zip(tops, items, strict=True)]


def height(items: Sequence[Item], offsets: Sequence[int]) -> int:
    return max(offset + item.size for item, offset in zip(items, offsets, strict=True))


def neighbours_of(items: Sequence[Item]) -> tuple[list[list[int]], int]:
    """For each item those that are live with it; and the most that is live at once."""
    neighbours: list[list[int]] = [[] for _ in items]
    live: list[tuple[int, int]] = []
    size = floor = 0
    for number in sorted(range(len(items)), key=items.__getitem__):
        while live and live[0][0] < items[number].start:
            size -= items[heappop(live)[1]].size
        for _, other in live:
            neighbours[other].append(number)
            neighbours[number].append(other)
        heappush(live, (items[number].end, number))
        size += items[number].size
        floor = max(floor, size)
    return neighbours, floor


def _best_fit(items: Sequence[Item], neighbours: list[list[int]], order: list[int]) -> list[int]:
    offsets = [-1] * len(items)
    for number in order:
        top, size, gaps = 0, items[number].size, []
        for start, length in sorted([(offsets[n], items[n].size) for n in neighbours[number] if offsets[n] >= 0]):
            if start - top >= size:
                gaps.append((start - top, top))
            top = max(top, start + length)
        offsets[number] = min(gaps)[1] if gaps else top
    return offsets

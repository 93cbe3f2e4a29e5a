"""Give blocks of memory offsets, so that no two that are live together overlap."""

from collections.abc import Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from bufferize.extract.cpsat import Model

CLOSE_ENOUGH = 1.005  # Times the lower bound.
RETRIES, RETRY_WORK = 200, 400_000  # The most new orders to try, and the most neighbours to visit while trying.
MOST_EXACT, EXACT_WORK = 400, 10


class Item(NamedTuple):
    start: int
    end: int  # Inclusive.
    size: int


def pack(items: Sequence[Item], exact: bool = True) -> list[int]:
    """Best fit, then again with the topmost items first, then an exact solver where a gap remains."""
    neighbours, floor = neighbours_of(items)
    everyone = range(len(items))
    orders = [
        sorted(everyone, key=lambda n: (-items[n].size, items[n].start)),
        sorted(everyone, key=lambda n: (items[n].start - items[n].end, -items[n].size)),
    ]
    best: list[int] = []
    retries = min(RETRIES, max(4, RETRY_WORK // (len(items) + sum(map(len, neighbours)))))
    for attempt in range(len(orders) + retries):
        order = orders[attempt % len(orders)]
        offsets = _best_fit(items, neighbours, order)
        best = offsets if not best or height(items, offsets) < height(items, best) else best
        if height(items, best) <= floor * CLOSE_ENOUGH:
            return best
        order.sort(key=lambda n: offsets[n] + items[n].size <= floor)
    return _solve(items, best, floor) if exact and len(items) <= MOST_EXACT else best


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


def _solve(items: Sequence[Item], known: list[int], floor: int) -> list[int]:
    model, ceiling = Model(), height(items, known)
    if ceiling > 2**40:
        return known
    offsets = [model.variable(0, ceiling - item.size) for item in items]
    model.no_overlap(
        [(item.start, item.end + 1, offset, item.size) for item, offset in zip(items, offsets, strict=True)]
    )
    top = model.variable(min(ceiling, int(floor * CLOSE_ENOUGH)), ceiling)
    for item, offset in zip(items, offsets, strict=True):
        model.at_least({top: 1, offset: -1}, item.size)
    model.minimize({top: 1})
    values = model.solve(EXACT_WORK, dict(zip(offsets, known, strict=True)) | {top: ceiling}).values
    return list(values[: len(items)]) if values else known

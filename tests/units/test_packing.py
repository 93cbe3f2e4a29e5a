"""Offsets for buffers with known lifetimes."""

from itertools import combinations
from random import Random

import pytest

from bufferize.layout.packing import Item, height, neighbours_of, pack
from bufferize.layout.skyline import Skyline


def tiling(seed, count, capacity=4096, length=200):
    """Pieces that fill all of the capacity at all times, so that no packing with a gap fits."""
    random, pieces = Random(seed), [(0, length, 0, capacity)]
    while len(pieces) < count:
        weights = [(end - start - 1) * (size - 1) for start, end, _, size in pieces]
        start, end, offset, size = pieces.pop(random.choices(range(len(pieces)), weights)[0])
        if random.random() < 0.5:
            cut = random.randrange(start + 1, end)
            pieces += [(start, cut, offset, size), (cut, end, offset, size)]
        else:
            cut = random.randrange(1, size)
            pieces += [(start, end, offset, cut), (start, end, offset + cut, size - cut)]
    random.shuffle(pieces)
    return [Item(start, end - 1, size) for start, end, _, size in pieces]


def assert_apart(items, offsets):
    assert min(offsets) >= 0
    for (a, low), (b, high) in combinations(sorted(zip(items, offsets, strict=True), key=lambda both: both[1]), 2):
        assert a.end < b.start or b.end < a.start or low + a.size <= high


def fits(items, capacity, placed=()):
    """By trying every offset."""
    if len(placed) == len(items):
        return True
    item = items[len(placed)]
    taken = [
        (at, at + o.size) for o, at in zip(items, placed, strict=False) if o.start <= item.end and item.start <= o.end
    ]
    free = (at for at in range(capacity - item.size + 1) if all(at + item.size <= a or b <= at for a, b in taken))
    return any(fits(items, capacity, (*placed, at)) for at in free)


def crowded(random, capacity):
    """At each step some items end, and new ones take all that is free."""
    live, items = [], []
    for step in range(random.randint(4, 8)):
        while (free := capacity - sum(items[n].size for n in live)) > 0:
            live.append(len(items))
            items.append(Item(step, step, random.randint(1, min(free, 4))))
        for number in live:
            items[number] = items[number]._replace(end=step)
        live = [number for number in live if random.random() < 0.55]
    return items


def test_the_search_finds_a_packing_exactly_if_there_is_one():
    random, verdicts = Random(0), set()
    for _ in range(400):
        items = crowded(random, capacity := random.randint(5, 7))
        offsets = Skyline(items, neighbours_of(items)[0]).fit(capacity, 10_000)
        assert (offsets is not None) == fits(items, capacity)
        verdicts.add(offsets is None)
        if offsets:
            assert_apart(items, offsets)
            assert height(items, offsets) == capacity
    assert verdicts == {False, True}


@pytest.mark.parametrize("seed", [0, 2])
def test_a_tiling_is_put_together_again(seed):
    items = tiling(seed, 120)
    offsets = pack(items, budget=100, room=4096)
    assert_apart(items, offsets)
    assert height(items, offsets) == 4096


def test_a_search_that_runs_out_of_steps_can_go_on():
    items = tiling(0, 120)
    skyline = Skyline(items, neighbours_of(items)[0])
    assert skyline.fit(4096, 10) is None and skyline.steps < 13
    assert_apart(items, skyline.fit(4096, 100_000))


def test_a_long_chain_does_not_exhaust_the_stack():
    items = [Item(step, step + 2, 1 + step * 7 % 5) for step in range(1200)]
    assert height(items, Skyline(items, neighbours_of(items)[0]).fit(15, 100_000)) <= 15

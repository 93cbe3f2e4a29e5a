"""Choose the buffers that gain most from lying in another memory space, as far as they fit there together."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from bufferize.cost.lifetimes import Lifetimes, live_bytes
from bufferize.cost.price import placed_work
from bufferize.cost.work import CostModel
from bufferize.options import Work
from ir_bridge.model.places import Root


def gains(lifetimes: Lifetimes, costs: CostModel, sizes: Mapping[Root, int], space: str) -> dict[Root, int]:
    """How much lower the price is with each of these buffers in that space."""
    found: Counter[Root] = Counter()
    held = [(root, Work(allocated=size)) for root, size in sizes.items()]
    for root, work in (*held, *placed_work(lifetimes.plan, costs)):
        if root in sizes:
            found[root] += costs.price(work) - costs.price(replace(work, space=space))
    return dict(found)


def choose(
    lifetimes: Lifetimes, sizes: Mapping[Root, int], gained: Mapping[Root, int], given: list[Root], capacity: int
) -> list[Root]:
    """The most valuable first. Those that are `given` lie there in any case."""
    spans = lifetimes.spans
    taken = live_bytes([(spans[r].start, spans[r].end, sizes[r]) for r in given], lifetimes.timeline.length)

    def greedily(worth: Callable[[Root], float]) -> list[Root]:
        chosen, profile = [], list(taken)
        for root in sorted(gained, key=worth, reverse=True):
            stretch = slice(spans[root].start, spans[root].end + 1)
            if max(profile[stretch]) + sizes[root] <= capacity:
                profile[stretch] = [live + sizes[root] for live in profile[stretch]]
                chosen.append(root)
        return chosen

    orders: list[Callable[[Root], float]] = [
        lambda root: gained[root] / max(1, sizes[root]),
        lambda root: gained[root] / max(1, sizes[root] * (spans[root].end + 1 - spans[root].start)),
        lambda root: gained[root],
    ]
    return max(map(greedily, orders), key=lambda chosen: sum(gained[root] for root in chosen))

"""Buffers that the arms of a branch hand on. Only one arm runs, so only one of them is ever in use."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise

from bufferize.cost.lifetimes import Lifetimes
from ir_bridge.ir.ops import Block, Op
from ir_bridge.model.behaviour import Branch
from ir_bridge.model.places import Origin, Root, leaves

Interval = tuple[int, int, int]  # The first step, the last, and bytes.
GROUPS_TRIED = 16


class Rivals:
    def __init__(self, lifetimes: Lifetimes) -> None:
        self.lifetimes, plan = lifetimes, lifetimes.plan
        joins = plan.function.joins.items()
        chosen = (plan.places.get(value) for value, join in joins if isinstance(join.op.behaviour, Branch))
        seen: set[Root] = set()
        merges = (place for place in chosen if place and place.root.origin is Origin.MERGE)
        spans = ((leaf.root, lifetimes.own.get(leaf.root)) for place in merges for leaf in leaves(place, seen))
        self.homes = {root: root.value.block for root, span in spans if span and not (span.escapes or span.carriers)}
        for value, place in plan.places.items() if self.homes else ():  # The innermost block with all its tensors.
            while (home := self.homes.get(place.root)) and not home.encloses(value.block):
                self.homes[place.root] = home.parent

    def groups(self, roots: Iterable[Root]) -> list[list[Root]]:
        """Those of the buffers of which no two are in use in one run. Each group is in program order."""
        spans, found = self.lifetimes.spans, list[list[Root]]()
        by_branch: dict[tuple[Op, str | None], list[list[Root]]] = defaultdict(list)
        for root in sorted((root for root in roots if root in self.homes), key=lambda root: -spans[root].size):
            keys = [(arm.owner, root.value.space) for arm in _arms(self.homes[root]) if arm.owner]
            near = islice((group for key in keys for group in by_branch[key]), GROUPS_TRIED)
            group = next((group for group in near if all(self.arm_without(root, other) for other in group)), None)
            if group is None:
                found.append(group := [])
                for key in keys:
                    by_branch[key].append(group)
            group.append(root)
        return [sorted(group, key=lambda root: root.value.number) for group in found if len(group) > 1]

    def arm_without(self, root: Root, other: Root) -> Block | None:
        """The arm that has the one buffer, of a branch in whose other arm the other is."""
        theirs = {arm.owner: arm for arm in _arms(self.homes[other])}
        return next((arm for arm in _arms(self.homes[root]) if theirs.get(arm.owner, arm) is not arm), None)

    def relay(self, group: list[Root], intervals: list[Interval]) -> list[Interval]:
        """Each buffer counts until its arm ends. After that the next one stands for it too."""
        timeline, order, found = self.lifetimes.timeline, self.lifetimes.plan.order, list(intervals)
        for number, (root, following) in enumerate(pairwise(group)):
            arm = self.arm_without(root, following)
            assert arm is not None
            (start, end, size), (next_start, next_end, next_size) = found[number : number + 2]
            cut = timeline.ends[order[arm][-1]]
            found[number] = start, cut, size
            found[number + 1] = max(next_start, cut + 1), max(end, next_end), max(size, next_size)
        return found


def _arms(block: Block | None) -> Iterator[Block]:
    while block and block.owner:
        if isinstance(block.owner.behaviour, Branch):
            yield block
        block = block.parent

"""Move arenas into the memory that the caller passes: one workspace for each memory space."""

from collections import Counter

from bufferize.cost.lifetimes import Lifetimes
from bufferize.cost.price import Suballocations
from bufferize.egraph.facts import is_parallel
from ir_bridge.ir.ops import Block
from ir_bridge.model.function import Function
from ir_bridge.model.lanes import Lane, lanes_of
from ir_bridge.model.plan import Arena


def pass_arenas(lifetimes: Lifetimes, suballocations: Suballocations) -> None:
    """The arena of a parallel loop's body is there once for each iteration."""
    owned = {one.host for root, one in suballocations.items() if lifetimes.spans[root].is_returned}
    tops: Counter[str | None] = Counter()
    for arena in dict.fromkeys(one.host for one in suballocations.values()):
        if not isinstance(arena, Arena) or arena.on_stack or arena.ends or arena in owned:
            continue
        if (lanes := _lanes_around(lifetimes.plan.function, arena.block)) is not None:
            arena.passed_at, arena.lanes = -(-tops[arena.space] // arena.unit) * arena.unit, lanes
            tops[arena.space] = arena.passed_at + arena.footprint


def _lanes_around(function: Function, block: Block | None) -> tuple[Lane, ...] | None:
    lanes: list[Lane] = []
    while block and block.owner:
        if is_parallel(block.owner):
            if (own := lanes_of(function, block.owner)) is None:
                return None
            lanes[:0] = own
        block = block.parent
    return tuple(lanes)

"""Which temporaries of a plan the rules would have in slabs, if that could lower its peak."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from bufferize.egraph.rulebook import Rulebook
from bufferize.pipeline.planned import Planned
from ir_bridge.ir.ops import Op
from ir_bridge.model.behaviour import Access
from ir_bridge.model.places import Root

if TYPE_CHECKING:
    from bufferize.fit.restructure import Slabs


def slab_sizes(plans: Iterable[Planned], book: Rulebook, share: float) -> "Slabs":
    """By the labels of a function and an op. A function has none unless they could leave that share of its peak."""
    found: dict[tuple[str, str], tuple[int, tuple[str, ...]]] = {}
    for one in plans:
        permitted, plan, spans = one.problem.permissions.slabs, one.plan, one.best.lifetimes.own
        held = ((place.root, value.number) for value, place in (plan.places.items() if permitted else ()))
        sizes = {root: permitted[number] for root, number in held if number in permitted and root in spans}
        sizes = {root: size for root, size in sizes.items() if not (spans[root].escapes or spans[root].is_returned)}
        if sizes and _may_gain(one, set(sizes), book, share):
            placed = ((value.owner, place.root) for value, place in plan.places.items() if place.root in sizes)
            found |= {(plan.function.label, op.source.label): sizes[root] for op, root in placed if op and op.source}
    return found


def _may_gain(one: Planned, roots: set[Root], book: Rulebook, share: float) -> bool:
    """Most programs need no search, since a large enough part of their peak is for ops that have no slabs."""
    lifetimes, places = one.best.lifetimes, one.plan.places
    time = lifetimes.profile.index(lifetimes.peak)
    users = {root: set[Op]() for root in roots if lifetimes.spans[root].start <= time <= lifetimes.spans[root].end}
    if share > 1 or lifetimes.peak - sum(lifetimes.spans[root].size for root in users) >= share * lifetimes.peak:
        return share > 1
    from bufferize.fit.means import offered  # Few runs get this far.
    from bufferize.fit.nodes import MOVED
    from ir_bridge.describe.outlines import outline

    for op in (op for op in one.plan.running if isinstance(op.behaviour, Access)):
        for root in (places[value].root for value in lifetimes.used_by(op)):
            users.get(root, set()).update([op.source] if op.source and op.source.original else [])
    nodes = offered({op: outline(op) for ops in users.values() for op in ops}, book, Counter(), True)
    freed = (
        lifetimes.spans[root].size
        for root, ops in users.items()
        if all(nodes[op].means.keys() - {(MOVED,)} for op in ops)
    )
    return lifetimes.peak - sum(freed) < share * lifetimes.peak

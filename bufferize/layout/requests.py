"""Storage that rules have chosen for buffers: the stack, an arena, the heap, a memory space, or another's bytes."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from bufferize.cost.lifetimes import Lifetimes
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Alias, Call, Return
from ir_bridge.model.indices import is_static
from ir_bridge.model.places import Origin, Root, leaves
from ir_bridge.model.plan import Permissions


def successors(permissions: Permissions, lifetimes: Lifetimes) -> dict[Root, tuple[Root, str]]:
    """The buffers that one op fills while it reads another for the last time: by that other, with the rule."""
    plan, found = lifetimes.plan, dict[Root, tuple[Root, str]]()
    for op in lifetimes.timeline.ops if permissions.retypes else ():
        if op in plan.running and len(plan.written(op)) == 1 and op.name.startswith("linalg."):
            rules = ((value, permissions.retypes.get((op.operands[-1].number, value.number))) for value in op.operands)
            heirs = ((value, rule) for value, rule in rules if rule and _hands_over(lifetimes, op, value))
            for given, rule in islice(heirs, 1):
                found[plan.places[given].root] = plan.places[op.operands[-1]].root, rule
    return found


def _hands_over(lifetimes: Lifetimes, op: Op, given: Value) -> bool:
    assert isinstance(op.behaviour, Access)
    places, timeline, pointwise = lifetimes.plan.places, lifetimes.timeline, op.behaviour.writes[0].pointwise
    source, target = places[given], places[op.operands[-1]]
    old, new = lifetimes.spans.get(source.root), lifetimes.spans.get(target.root)
    if not (old and new and old.size == new.size and (old.end, new.start) == (timeline.ends[op], timeline.starts[op])):
        return False
    if not is_static((*(source.root.shape or ()), *(target.root.shape or ()))):  # Then `size` is an estimate.
        return False
    reads = [(slot, places[v]) for slot, v in lifetimes.plan.operands(op) if v.buffered]
    is_pointwise = all(slot in pointwise and place is source for slot, place in reads if place.root is source.root)
    return is_pointwise and all(view.only_reshapes for place in (source, target) for view in place.chain())


def requested(
    permissions: Permissions, lifetimes: Lifetimes, roots: list[Root]
) -> dict[tuple[str, str | None], list[Root]]:
    """Those of the buffers whose storage can be as a rule says, by constructor and memory space."""
    found: dict[tuple[str, str | None], list[Root]] = defaultdict(list)
    typed = set(typed_roots(lifetimes)) if permissions.storage else set()
    for root in roots:
        kind, space, _ = permissions.storage.get(root.value.number, ("", None, ""))
        if kind and not (kind == "InSpace" and root in typed):
            found[kind, space if kind == "InSpace" else root.value.space].append(root)
    return found


def typed_roots(lifetimes: Lifetimes) -> Iterator[Root]:
    """Those whose memory space is part of a signature, or of what control flow hands on."""
    plan = lifetimes.plan
    values = [value for value, place in plan.places.items() if place.root.origin is Origin.MERGE]
    for op in lifetimes.timeline.ops:
        is_own = isinstance(op.behaviour, Access) and not op.name.startswith(
            ("linalg.", "memref.", "vector.", "stores")
        )
        if is_own or isinstance(op.behaviour, Call | Return | Alias):
            values += [value for value in op.operands if value in plan.places]
    seen: set[Root] = set()
    return (leaf.root for value in values for leaf in leaves(plan.places[value], seen))

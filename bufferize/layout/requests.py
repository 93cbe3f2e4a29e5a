"""Storage that rules have chosen for buffers: the stack, an arena, the heap or a memory space."""

from collections import defaultdict
from collections.abc import Iterator

from bufferize.cost.lifetimes import Lifetimes
from ir_bridge.model.behaviour import Access, Alias, Call, Return
from ir_bridge.model.places import Origin, Root, leaves
from ir_bridge.model.plan import Permissions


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
    """Those whose memory space and layout are part of a signature, or of what control flow hands on."""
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

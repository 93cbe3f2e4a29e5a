"""Storage that rules have chosen for some buffers: the stack, an arena, the heap, a memory space, or another's bytes."""

from collections import defaultdict
from collections.abc import Iterator

from bufferize.cost.lifetimes import Lifetimes
from ir_bridge.model.behaviour import Access, Alias, Call, Return
from ir_bridge.model.places import Origin, Root, leaves
from ir_bridge.model.plan import Permissions


def successors(permissions: Permissions, lifetimes: Lifetimes) -> dict[Root, tuple[Root, str]]:
    """The buffers that one op fills while it reads another for the last time: by that other, with the rule."""
    plan, spans, found = lifetimes.plan, lifetimes.spans, dict[Root, tuple[Root, str]]()
    in_slabs = {op for loop in plan.slab_loops for op in loop.ops}
    for op in lifetimes.timeline.ops if permissions.retypes else ():
        if (
            not isinstance(op.behaviour, Access)
            or len(op.behaviour.writes) != 1
            or op in in_slabs
            or op not in plan.running
        ):
            continue
        held, tensors = op.operands[-1], [value for value in op.operands[:-1] if value.buffered]
        for given in (value for value in tensors if (held.number, value.number) in permissions.retypes):
            source, target = plan.places[given], plan.places[held]
            is_whole = all(view.only_reshapes for place in (source, target) for view in place.chain())
            slots = [slot for slot, v in enumerate(op.operands) if v in tensors and plan.places[v].root is source.root]
            is_pointwise = all(
                slot in op.behaviour.writes[0].pointwise and plan.places[op.operands[slot]] is source for slot in slots
            )
            old, new = spans.get(source.root), spans.get(target.root)
            if is_whole and is_pointwise and old and new and old.size == new.size and source.root not in found:
                if (
                    old.end == lifetimes.timeline.ends[op]
                    and new.start == lifetimes.timeline.starts[op]
                    and old.last[0] is op
                ):
                    found[source.root] = target.root, permissions.retypes[held.number, given.number]
                    break
    return found


def requested(
    permissions: Permissions, lifetimes: Lifetimes, roots: list[Root]
) -> dict[tuple[str, str | None], list[Root]]:
    """Those of the buffers whose storage can be as a rule says, by constructor and memory space."""
    found: dict[tuple[str, str | None], list[Root]] = defaultdict(list)
    typed = set(_typed_roots(lifetimes)) if permissions.storage else set()
    for root in roots:
        kind, space, _ = permissions.storage.get(root.value.number, ("", None, ""))
        if kind and not (kind == "InSpace" and root in typed):
            found[kind, space if kind == "InSpace" else root.value.space].append(root)
    return found


def _typed_roots(lifetimes: Lifetimes) -> Iterator[Root]:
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

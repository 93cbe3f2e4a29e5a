"""Check that running ops slab by slab gives what running them whole does, which the other checks assume."""

from itertools import combinations
from math import prod

from bufferize.check.blame import rejection
from bufferize.check.storage import Storage
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Alias, BufferSwap, Call, Hold, Insert
from ir_bridge.model.indices import product, static_shape
from ir_bridge.model.places import Origin, Place, Root, leaves
from ir_bridge.model.plan import COPYING, Plan, SlabLoop
from ir_bridge.model.slabs import SEPARATE, Cut, cuts


def check_slabs(plan: Plan) -> None:
    if not (plan.slab_loops or plan.slab_buffers):
        return
    storage, homes = Storage(plan), dict[Root, SlabLoop]()
    loops = {op for loop in plan.slab_loops for op in loop.ops}
    _check_order(plan, storage)
    for loop in plan.slab_loops:
        found = [(op, cut) for op in loop.ops for cut in _even_cuts(plan, op, loop.count)]
        for (_, one), (op, other) in combinations(found, 2):
            if (one.is_written or other.is_written) and not _stay_in_their_slab(plan, storage, one, other):
                raise rejection(plan, op, "uses in one slab what belongs to another", other.value, one.value)
        for op, cut in found:
            place = plan.places[cut.value]
            if slab := plan.slab_buffers.get(place.root):
                fits = product(slab.shape or ()) * loop.count == product(place.shape or ())
                if not (fits and _is_in_a_row(place, cut.axis) and homes.setdefault(place.root, loop) is loop):
                    raise rejection(plan, op, "needs more of a buffer than its one slab", cut.value)
    outside = [(op, value) for op in plan.ops() if op not in loops for value in _in_memory(plan, op)]
    merges = (value for value, place in plan.places.items() if place.root.origin is Origin.MERGE)
    for op, value in (*outside, *((plan.function.definer(value), value) for value in merges)):
        if any(leaf.root in plan.slab_buffers for leaf in leaves(plan.places[value])):
            raise rejection(plan, op, "needs more of a buffer than its one slab", value)


def _check_order(plan: Plan, storage: Storage) -> None:
    """The ops between those of a loop run ahead of it."""
    unseen = {loop.ops[0]: loop for loop in plan.slab_loops}
    members = {op for loop in plan.slab_loops for op in loop.ops}
    for block in plan.order.values():
        awaited, passed = list[Op](), list[Cut]()
        for op in block:
            if not awaited and op in unseen:
                awaited, passed = unseen.pop(op).ops[::-1], []
            if awaited and op is awaited[-1]:
                passed += cuts(plan, awaited.pop()) or ()
            elif op in members or (awaited and not _may_pass(plan, storage, op, passed)):
                raise rejection(plan, op, "cannot run ahead of the ops that run in slabs")


def _may_pass(plan: Plan, storage: Storage, op: Op, passed: list[Cut]) -> bool:
    is_nested = any(block in plan.order for block in op.blocks)
    if op in plan.function.effects or is_nested or isinstance(op.behaviour, Call):
        return False
    for value in _in_memory(plan, op):
        root, is_written = plan.places[value].root, value in plan.written(op)
        rivals = (plan.places[cut.value].root for cut in passed if is_written or cut.is_written)
        if root.origin not in SEPARATE or any(root is rival or storage.collide(root, rival) for rival in rivals):
            return False
    return True


def _in_memory(plan: Plan, op: Op) -> list[Value]:
    """The tensors for which the op needs a memref."""
    if op not in plan.running:
        return []
    if isinstance(op.behaviour, (Hold, Insert)):
        return plan.written(op) + op.operands[: plan.arrivals[op].kind in COPYING]
    if isinstance(op.behaviour, (Access, Alias, BufferSwap)):
        return [value for _, value in plan.operands(op) if value.buffered]
    return []


def _even_cuts(plan: Plan, op: Op, count: int) -> list[Cut]:
    found = cuts(plan, op)
    sizes = (static_shape(value.sizes)[axis] or 1 for value, axis, _ in found or () if axis is not None)
    if not found or any(size % count for size in sizes):
        raise rejection(plan, op, f"cannot run in {count} slabs")
    if any(plan.places[cut.value].root.origin not in SEPARATE for cut in found):
        raise rejection(plan, op, "runs in slabs on memory that may have another name")
    return found


def _stay_in_their_slab(plan: Plan, storage: Storage, one: Cut, other: Cut) -> bool:
    first, second = plan.places[one.value], plan.places[other.value]
    if first.root is not second.root:
        return not storage.collide(first.root, second.root)
    is_same = first is second and one.axis == other.axis and one.axis is not None
    return is_same or (_is_in_a_row(first, one.axis) and _is_in_a_row(second, other.axis))


def _is_in_a_row(place: Place, axis: int | None) -> bool:
    """Whether the nth of its slabs is the nth part of the root's elements."""
    outer = static_shape(place.shape or ())[:axis]
    return axis is not None and prod(size or 0 for size in outer) == 1 and all(v.only_reshapes for v in place.chain())

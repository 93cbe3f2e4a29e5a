"""Check that a plan writes only what it may, and that no buffer is shared where it must not be."""

from collections import defaultdict
from itertools import permutations

from bufferize.check.blame import rejection
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import Layout
from ir_bridge.model.behaviour import Access, Hold, Insert, Loop, Return
from ir_bridge.model.indices import product
from ir_bridge.model.places import Box, Origin, Place, Root, contains, leaves
from ir_bridge.model.plan import Arena, Plan


def check_permissions(plan: Plan) -> None:
    written, inserted, returned = set[Root](), set[Root](), set[Root]()  # The merges that have passed each test.
    for op in plan.ops():
        if op.behaviour is None or op not in plan.running:
            continue
        for value in plan.written(op):
            _check_write(plan, op, value, written)
        if isinstance(op.behaviour, Insert) and op.behaviour.window:  # Its piece may have been written there earlier.
            place = plan.places[op.operands[1]]
            if any(map(repeats_elements, (place, *leaves(place, inserted)))):
                raise rejection(plan, op, "inserts into a view whose elements overlap in memory", op.operands[1])
        for value in op.operands if isinstance(op.behaviour, Return) else ():
            places = leaves(plan.places[value], returned) if value.buffered else ()
            if any(isinstance(plan.host(leaf.root), Arena) and not _fills_arena(plan, leaf.root) for leaf in places):
                raise rejection(plan, op, "returns a part of an arena", value)
    carried: dict[Op, set[Root]] = defaultdict(set)
    for value, join in plan.function.joins.items() if plan.suballocations else ():
        for leaf in leaves(plan.places[value], carried[join.op]) if join.carried and value in plan.places else ():
            if leaf.root in plan.suballocations and any(block.encloses(leaf.root.block) for block in join.op.blocks):
                raise rejection(plan, join.op, "carries a buffer whose memory the next iteration uses again", value)


def _fills_arena(plan: Plan, root: Root) -> bool:
    """Then a caller outside the module frees the arena when it frees the result."""
    arena, count, width = plan.host(root), product(root.shape or ()), root.value.tensor.element.size or 0
    is_heap = isinstance(arena, Arena) and not arena.on_stack and arena is not plan.workspace
    return is_heap and isinstance(arena, Arena) and arena.size == count * width and not plan.function.is_called


def _check_write(plan: Plan, op: Op, value: Value, passed: set[Root]) -> None:
    place, hold = plan.places[value], value.owner and value.owner.behaviour
    is_pinned = isinstance(hold, Hold) and hold.pinned
    for leaf in dict.fromkeys([place, *leaves(place, None if is_pinned else passed)]):
        host = plan.host(leaf.root)
        if isinstance(host, Root) and not host.writable:
            raise rejection(plan, op, "writes to a constant or a read-only argument", value)
        is_lent = isinstance(host, Root) and host is not leaf.root and host.origin is not Origin.BUFFER
        if isinstance(host, Root) and is_lent and host.value in plan.function.watched:
            raise rejection(plan, op, "writes to memory that the program can see", value)
        if repeats_elements(leaf) and not (is_pinned and leaf is leaf.root):
            raise rejection(plan, op, "writes to a view whose elements overlap in memory", value)
    block = op.block
    while block and block.owner and plan.function.settings.check_parallel_regions:
        around = block.owner.behaviour
        is_parallel = isinstance(around, Access) or (isinstance(around, Loop) and around.parallel and around.trips != 1)
        if is_parallel and _is_shared(plan, block, _footprint(plan, op, value), value in plan.function.watched):
            raise rejection(plan, op, "writes to a buffer that parallel iterations share", value)
        block = block.parent


def repeats_elements(place: Place) -> bool:
    for box in (view.step for view in place.chain() if isinstance(view.step, Box)):
        moves = {axis for axis, stride in zip(box.axes, box.strides, strict=True) if stride != 0}
        if any(size != 1 and axis not in moves for axis, size in enumerate(box.shape)):
            return True
    layout = place.root.layout
    if place.root.origin is Origin.MERGE or not isinstance(layout, Layout) or layout.identity:
        return False
    sizes = zip(layout.strides, place.root.value.tensor.shape or (), strict=False)
    axes = [(abs(stride), size or 2) for stride, size in sizes if stride is not None and size != 1]
    pairs = permutations(axes, 2)
    return any(not stride for stride, _ in axes) or any(b % a == 0 and b // a < n for (a, n), (b, _) in pairs)


def _footprint(plan: Plan, op: Op, value: Value) -> Place:
    if isinstance(op.behaviour, Access):
        return plan.places[value].part(next(w.part for w in op.behaviour.writes if op.operands[w.slot] is value))
    return plan.places[value].view(plan.transfer(op)[2])


def _is_shared(plan: Plan, body: Block, written: Place, is_requested: bool) -> bool:
    """An iteration owns the buffers that it allocates, and the windows that it inserts."""
    inserts = [op for op in plan.order[body] if isinstance(op.behaviour, Insert) and not op.results]
    windows = [_footprint(plan, op, op.operands[1]) for op in inserts]
    pending, seen = [written], set()
    while pending:
        place = pending.pop()
        root = place.root
        if any(contains(window, place) for window in windows) or (is_requested and root.origin is Origin.FOREIGN):
            continue
        if not body.encloses(plan.host(root).block):
            return True
        if root not in seen:
            seen.add(root)
            pending += root.sources
    return False

"""Check the buffers that the program gets as memrefs, and those that it gives us. `contents` follows the writes."""

from bufferize.check.blame import rejection
from bufferize.check.calls import Conducts
from bufferize.check.globals import check_globals
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Call, Return
from ir_bridge.model.places import Origin, Root, leaves
from ir_bridge.model.plan import Plan

_OURS = (Origin.BUFFER, Origin.RETURNED)


def _roots(plan: Plan, value: Value) -> set[Root]:
    return {leaf.root for leaf in leaves(plan.places[value])}


def check_loans(plan: Plan, conducts: Conducts) -> None:
    check_globals(plan, conducts)
    for op in plan.ops():
        if op.behaviour is None or op not in plan.running:
            continue
        for value in op.operands if isinstance(op.behaviour, Return) else conducts.lent(plan, op):
            if value.buffered and any(root.is_staged for root in _roots(plan, value)):
                raise rejection(plan, op, "hands out the memref that the program has copied a tensor from", value)
        for value in conducts.lent(plan, op):
            _check_loan(plan, conducts, op, value)
        for slot in conducts.conducts[callee].late if (callee := conducts.callee(plan, op)) else ():
            if any(changes(plan, conducts, op, root) for root in _roots(plan, op.operands[slot])):
                raise rejection(plan, op, "changes a memref in which it still needs a tensor", op.operands[slot])
        for value in op.results if op.name == "memref.alloca_scope" else ():
            roots = _roots(plan, value) if value in plan.places else ()
            if any(root.origin is Origin.FOREIGN and op.body.encloses(root.block) for root in roots):
                raise rejection(plan, op, "gives a tensor in memory that it frees", value)


def changes(plan: Plan, conducts: Conducts, op: Op, root: Root) -> bool:
    """Whether the op may write or free one of the program's memrefs or globals, by another name than this root."""
    source = plan.function.op.source
    if root.origin is Origin.GLOBAL:
        calls = op.behaviour is None or isinstance(op.behaviour, Call)
        uses = conducts.memory(plan).globals_of(op) if calls and root.writable else set()
        return not uses.isdisjoint([(root.key, True), (None, True)])
    if root.origin is not Origin.FOREIGN or source is None or getattr(op.behaviour, "exclusive", False):
        return False
    memory = conducts.memory(plan)
    is_its_own = op.name == "insert" and plan.places[op.operands[1]].root is root  # Also if its piece is there already.
    return not is_its_own and memory.meet(source, conducts.changed(plan, op), memory.of([root.key]))


def _check_loan(plan: Plan, conducts: Conducts, op: Op, value: Value) -> None:
    place, roots = plan.places[value], _roots(plan, value)
    is_stored, is_returned, is_freed = conducts.fate(plan, op)
    if any(root in plan.suballocations for root in roots):
        raise rejection(plan, op, "hands out a buffer whose memory others use too", value)
    if is_freed:
        is_alone = place is place.root and place.root.origin in _OURS and place.root.block is op.block
        if not (is_alone and value in plan.written(op)):
            raise rejection(plan, op, "hands out a buffer that the program may not free", value)
    if (is_stored or is_returned) and plan.function.is_called:
        results = (result for result in plan.function.body.terminator.operands if result.buffered)
        is_result = any(root.origin in _OURS for result in results for root in roots & _roots(plan, result))
        is_borrowed = value in conducts.borrowed.get(plan, ())
        if is_result or any(r.origin is Origin.GLOBAL or (r.origin is Origin.FOREIGN and is_borrowed) for r in roots):
            raise rejection(plan, op, "hands out a buffer that a caller may overwrite", value)

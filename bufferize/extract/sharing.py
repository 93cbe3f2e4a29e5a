"""Find the places that the program's own memrefs rule out: those that it frees, keeps, or writes during a call."""

from collections.abc import Iterator

from bufferize.cost.lifetimes import OWN
from bufferize.egraph.facts import repeats
from bufferize.extract.accesses import Accesses
from bufferize.extract.placement import Placement
from bufferize.extract.problem import Node, Violation, violation
from ir_bridge.emit.summaries import borrowings, outlives_call
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Call
from ir_bridge.model.effects import outlives
from ir_bridge.model.memory import memrefs
from ir_bridge.model.places import Origin, Place, leaves
from ir_bridge.model.plan import Plan, lends


def shared_memory(accesses: Accesses, placement: Placement) -> Iterator[Violation]:
    plan = accesses.plan
    for op in accesses.timeline.ops:
        if op.name == "memref.alloca_scope":
            yield from _stack(plan, placement, op)
        elif isinstance(op.behaviour, Access) and op in plan.running:
            runs = accesses.problem.runs[op]
            for value in lends(op):
                for path, message in _loan(plan, placement, op, value):
                    yield violation([runs, *path], message, op)
            for path in _late(plan, placement, op) if isinstance(op.behaviour, Call) else ():
                yield violation([runs, *path], "it writes a memref in which it still needs a tensor", op)


def _late(plan: Plan, placement: Placement, op: Op) -> Iterator[list[Node]]:
    def is_written(place: Place) -> bool:
        return place.root.origin is Origin.FOREIGN and plan.function.memory.may_change(op, place.root.key)

    assert isinstance(op.behaviour, Call)
    for value, parameter in zip(op.operands, op.behaviour.summary.parameters, strict=True):
        if parameter and parameter.late and (path := placement.trace(value, is_written)):
            yield path


def _stack(plan: Plan, placement: Placement, op: Op) -> Iterator[Violation]:
    def is_local(place: Place) -> bool:
        return place.root.origin is Origin.FOREIGN and op.body.encloses(place.root.block)

    for value in op.results if op.behaviour else ():
        if value in plan.places and (path := placement.trace(value, is_local)):
            yield violation(path, "its result would lie in memory that it frees", op)


def _loan(plan: Plan, placement: Placement, op: Op, value: Value) -> Iterator[tuple[list[Node], str]]:
    function, place, loop = plan.function, plan.places[value], op.block
    assert loop is not None
    while loop.owner and loop.parent and not repeats(loop.owner):
        loop = loop.parent
    given, leaves_call = memrefs(op.results), outlives_call(plan, op)
    is_kept = loop.owner and (leaves_call or not given or any(outlives(memref, loop) for memref in given))
    if is_kept and (path := placement.trace(value, lambda p: p.root.writable and not loop.encloses(p.root.block))):
        yield path, "a later iteration could overwrite its operand"
    if path := placement.trace(value, lambda place: place.root.is_staged):
        yield path, "the program would get the memref that it has copied from"
    is_own = place is place.root and place.root.origin in OWN and place.root.block is op.block
    if not is_own and function.memory.fate(given).is_freed:
        yield placement.everything(value), "the program would free what is no allocation of its own"
    if leaves_call and function.is_called:
        outside = (Origin.FOREIGN, Origin.GLOBAL) if borrowings(plan, value) else (Origin.GLOBAL,)
        if placement.trace(value, lambda place: place.root.origin in outside):
            yield placement.everything(value), "a caller could overwrite its operand"
        roots = {leaf.root for leaf in leaves(place) if leaf.root.origin in OWN}
        for result in function.body.terminator.operands:
            if result.buffered and (path := placement.trace(result, lambda place: place.root in roots)):
                yield path + placement.everything(value), "a caller could overwrite or free its operand"

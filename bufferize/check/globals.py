"""A global may hold another tensor ahead of its store, but only while nothing can load it."""

from bufferize.check.blame import name_of, rejection
from bufferize.check.calls import Conducts
from ir_bridge.ir.ops import Op
from ir_bridge.model.behaviour import Call, Foreign, Hold, Insert
from ir_bridge.model.places import Origin, leaves
from ir_bridge.model.plan import Plan


def check_globals(plan: Plan, conducts: Conducts) -> None:
    if not any(place.root.origin is Origin.GLOBAL and place.root.writable for place in plan.places.values()):
        return
    early: dict[str, Op] = {}  # By global, the first op that has written it since it was stored.
    for op in (op for op in plan.ops() if op in plan.running):
        if isinstance(op.behaviour, Insert) and op.source and op.source.name == "ml_program.global_store":
            name = plan.places[op.operands[1]].root.key
            if name in early and early[name].ancestor(op.block):
                del early[name]
            continue
        for value in plan.written(op) if op.behaviour else ():
            roots = (leaf.root for leaf in leaves(plan.places[value]))
            early = {root.key: op for root in roots if root.origin is Origin.GLOBAL} | early
        for name in early.keys() & _seen(plan, conducts, op, set(early)) if early else ():
            raise rejection(plan, op, f"may load @{name}, which {name_of(early[name])} has written ahead of its store")


def _seen(plan: Plan, conducts: Conducts, op: Op, names: set[str]) -> set[object]:
    if isinstance(op.behaviour, Foreign):
        users = (user.behaviour for user, _ in plan.function.uses[op.result])
        return set() if all(isinstance(user, Hold) and user.pinned for user in users) else {op.behaviour.key}
    calls = op.behaviour is None or isinstance(op.behaviour, Call)
    used = {name for name, _ in conducts.memory(plan).globals_of(op)} if calls else set()
    return {*used, *(names if None in used else ())}

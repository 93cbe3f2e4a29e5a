"""Check that a region which may run after its op still finds its tensors then."""

from bufferize.check.blame import rejection
from ir_bridge.ir.ops import Op, Value, walk
from ir_bridge.model.behaviour import Keep, Loop
from ir_bridge.model.places import Origin
from ir_bridge.model.plan import Plan

_SYNCHRONOUS = ("scf", "affine", "linalg", "memref", "shape", "tensor", "vector")
_JOINS_ITS_THREADS = ("gpu.warp_", "omp.parallel", "omp.wsloop", "omp.loop_nest", "omp.simd", "omp.single")


def check_timing(plan: Plan) -> None:
    """`contents` checks that a kept tensor is intact. Here, that each is kept for long enough."""
    for op in plan.ops():
        if isinstance(op.behaviour, Loop) and op.behaviour.opaque and _may_run_later(op) and (used := _used(plan, op)):
            for value in used - _kept(plan, op):
                raise rejection(plan, op, "may run its region when a tensor that it uses is gone", value)


def _may_run_later(op: Op) -> bool:
    if op.name == "gpu.launch":
        return bool(op.results)
    return not (op.name.partition(".")[0] in _SYNCHRONOUS or op.name.startswith((*_JOINS_ITS_THREADS, "omp.critical")))


def _used(plan: Plan, op: Op) -> set[Value]:
    used: list[Value | None] = []
    for inner in walk(op.blocks):
        if inner in plan.running:
            used += inner.operands
        elif inner.results and inner.result in plan.forms:
            used.append(plan.forms[inner.result].source)
    outer = (v for v in used if v and v in plan.places and not any(block.encloses(v.block) for block in op.blocks))
    return {value for value in outer if plan.places[value].root.origin is not Origin.CONSTANT}


def _kept(plan: Plan, op: Op) -> set[Value]:
    """Until an op that awaits this one, or else until the function ends."""
    assert op.block is not None
    following, pending = plan.order[op.block], set(op.results)
    done = False
    kept: set[Value] = set()
    for later in following[following.index(op) + 1 :]:
        if later.name.startswith("async.") and pending.intersection(later.operands):
            done |= later.name.startswith("async.await")
            pending.update(later.operands[1:] if later.name == "async.add_to_group" else later.results)
        kept.update(later.operands if done and isinstance(later.behaviour, Keep) else ())
    body = plan.order[plan.function.body]
    last_effect = [other for other in body[:-1] if other in plan.function.effects][-1:]
    return kept.union(*(other.operands for other in last_effect if isinstance(other.behaviour, Keep)))

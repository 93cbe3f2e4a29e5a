"""What callers may know of a planned function."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ir_bridge.describe.functions import upstream
from ir_bridge.emit.buffers import declared_type
from ir_bridge.ir.ops import Op, Value, walk
from ir_bridge.ir.types import Layout, MemRefType
from ir_bridge.model.behaviour import Call, Outcome, Parameter, Summary
from ir_bridge.model.effects import base_of
from ir_bridge.model.layouts import may_overlap_itself
from ir_bridge.model.places import Origin, Root, leaves
from ir_bridge.model.plan import BORROWING, Plan, lends


def summarize(plan: Plan, unread: Collection[Value]) -> Summary:
    function = plan.function
    running = [op for op in plan.ops() if op in plan.running and op.behaviour]
    written = plan.hosts(value for op in running for value in plan.written(op))
    lent = plan.hosts(value for op in running for value in lends(op) if outlives_call(plan, op))
    late = plan.hosts(_used_late(plan)) if function.is_called else set()
    parameters: list[Parameter | None] = []
    for value in function.body.arguments:
        argument, root = function.arguments.get(value), plan.places.get(value)
        uses = (value not in unread, root in written, bool(argument and argument.offered), root in lent, root in late)
        parameters.append(Parameter(argument.type, *uses) if argument else None)
    terminator = function.body.terminator
    returned = terminator.operands if terminator.name == "func.return" else []
    firsts: dict[object, int] = {}
    outcomes = tuple(
        _outcome(plan, returned, n, firsts) if value.buffered else None for n, value in enumerate(returned)
    )
    loans = tuple((n, loan) for n, value in enumerate(returned) if (loan := _loan(plan, value, n, firsts)))
    has_effect = any(op in function.effects for op in function.body.ops[:-1])
    stores = any(_is_stored(plan, op) for op in running if lends(op))
    return Summary(tuple(parameters), outcomes, has_effect, stores, loans)


def _is_stored(plan: Plan, op: Op) -> bool:
    is_in_callee = isinstance(op.behaviour, Call) and op.behaviour.summary.stores
    return is_in_callee or plan.function.memory.fate(op.results).is_stored


def outlives_call(plan: Plan, op: Op) -> bool:
    """Whether what this op lends may be reached after the function returns."""
    return _is_stored(plan, op) or bool(plan.function.memory.fate(op.results).results)


def _used_late(plan: Plan) -> list[Value]:
    """The tensors that are used once a memref may have been written."""
    used: list[Value] = []
    has_written = False
    for outer in plan.order[plan.function.body]:
        if outer in plan.function.effects and outer.source is not plan.function.op.source:
            source = outer.source or outer
            has_written = has_written or any(map(plan.function.memory.writes, (source, *walk(source.blocks))))
        for op in (outer, *walk(outer.blocks)) if has_written else ():
            used += [value for value in (*op.operands, *op.results) if value in plan.places]
    return used


def _loan(plan: Plan, memref: Value, number: int, firsts: dict[object, int]) -> Outcome | None:
    """Where a returned memref lies, if it is surely a tensor's buffer. A caller then frees it as it would a tensor."""
    base = base_of(memref)
    if not (isinstance(memref.type, MemRefType) and (op := base.owner)):
        return None
    inner = Outcome(memref.type, frozenset([0])) if lends(op) else None
    if isinstance(op.behaviour, Call):
        inner = op.behaviour.summary.outcome(op.results.index(base))
    if inner is None:
        return None
    outcome = _located(plan, memref.type, [op.operands[slot] for slot in sorted(inner.arguments)], number, firsts)
    buffers = outcome.buffers | {firsts.setdefault((op, buffer), number) for buffer in inner.buffers}
    return None if outcome.foreign else replace(outcome, buffers=buffers, constants=outcome.constants + inner.constants)


def _located(plan: Plan, kind: MemRefType, values: list[Value], number: int, firsts: dict[object, int]) -> Outcome:
    found = [plan.host(root) for value in values for root in _roots(plan, value)]
    hosts = [host for host in found if isinstance(host, Root)]
    own = (host for host in found if not isinstance(host, Root) or host.origin in (Origin.BUFFER, Origin.RETURNED))
    return Outcome(
        kind,
        frozenset(plan.function.arguments[host.value].position for host in hosts if host.origin is Origin.ARGUMENT),
        frozenset(firsts.setdefault(host, number) for host in own),  # A result may be a whole arena.
        tuple(dict.fromkeys(host.key for host in hosts if host.origin is Origin.CONSTANT)),
        any(host.origin in (Origin.FOREIGN, Origin.GLOBAL) for host in hosts),
    )


def _roots(plan: Plan, value: Value) -> list[Root]:
    """In which a tensor may lie. A memref of the program may be a buffer that the function has handed out."""
    found = list(dict.fromkeys(leaf.root for leaf in leaves(plan.places[value])))
    for root in found:
        if root.origin is Origin.FOREIGN:
            memref = base_of(root.key)
            ops = [memref.owner] if _is_traced(plan, memref) else plan.ops()
            handed = [value for op in ops if op for value in lends(op)]
            found += {leaf.root: None for v in handed for leaf in leaves(plan.places[v]) if leaf.root not in found}
    return found


def _is_traced(plan: Plan, memref: Value) -> bool:
    """Whether it is known which memory this is."""
    if memref.owner is None:
        return memref in plan.function.body.arguments
    return memref.owner.name in ("memref.alloc", "bufferization.clone", "memref.get_global", "buffer")


def _outcome(plan: Plan, returned: Sequence[Value], number: int, firsts: dict[object, int]) -> Outcome:
    value, function = returned[number], plan.function
    place = plan.places[value]
    kind = declared_type(value, place)
    if function.result_layout == "identity":
        kind = MemRefType.plain(kind.shape, kind.element, kind.space)
    elif function.result_layout == "dynamic":
        kind = replace(kind, layout=Layout.unknown(len(kind.shape or ())))
    elif isinstance(kind.layout, Layout) and may_overlap_itself(kind) and not place.broadcasts:
        # A `?` that is at most 1 may have any stride, which would tell a caller that elements share their places.
        strides = (None if size is None else n for size, n in zip(kind.shape or (), kind.layout.strides, strict=True))
        kind = replace(kind, layout=Layout(kind.layout.offset, tuple(strides)))
    is_argument = place is place.root and place.root.origin is Origin.ARGUMENT
    outcome = _located(plan, kind, [value], number, firsts)
    sources = upstream(function, [value]) & function.arguments.keys() if function.is_called else set()
    return replace(
        outcome,
        is_argument=function.arguments[place.root.value].position if is_argument else None,
        is_result=next((n for n, other in enumerate(returned[:number]) if plan.places.get(other) is place), None),
        derives_from=frozenset(function.arguments[source].position for source in sources),
        borrows=bool(function.is_called and outcome.arguments and borrowings(plan, value)),
    )


def may_alias(plan: Plan, summary: Summary, number: int) -> list[str]:
    outcome, arguments = summary.outcomes[number], plan.function.body.arguments
    if outcome is None:
        return []
    positions, is_constant = set(outcome.arguments), bool(outcome.constants)
    for root in _roots(plan, plan.function.body.terminator.operands[number]):
        is_constant |= root.origin is Origin.GLOBAL
        if root.origin is Origin.FOREIGN:
            is_unknown = not _is_traced(plan, memref := base_of(root.key))
            is_constant |= is_unknown or bool(memref.owner and memref.owner.name == "memref.get_global")
            given = (n for n, argument in enumerate(arguments) if isinstance(argument.type, MemRefType))
            positions.update(n for n in given if is_unknown or arguments[n] is memref)
    earlier = [
        n
        for n, other in enumerate(summary.outcomes[:number])
        if other and (other.buffers & outcome.buffers or (other.foreign and outcome.foreign))
    ]
    return [f"arg {n}" for n in sorted(positions)] + [f"result {n}" for n in earlier] + ["constant"] * is_constant


def borrowings(plan: Plan, value: Value) -> list[Value]:
    """The tensors behind this one that lie elsewhere than the program has them, if any do."""
    found, pending, seen = [], [value], {value}
    while pending:
        value = pending.pop()
        form, root, op = plan.forms[value], plan.places[value].root, value.owner
        sources = [form.source] if form.source else []
        if op and isinstance(op.behaviour, Call) and (outcome := op.behaviour.summary.outcome(op.results.index(value))):
            sources = [op.operands[slot] for slot in outcome.arguments]
            found += [value] * outcome.borrows
        elif (join := plan.function.joins.get(value)) and not sources:
            sources = [join.follows] if join.follows else [source for source, _ in join.sources]
        elif op and not sources and root.origin is Origin.MERGE:
            sources = op.operands[:2]
        found += [value] * (form.kind in BORROWING or (root in plan.suballocations and root.value is value))
        pending += [source for source in sources if source not in seen and source in plan.forms]
        seen.update(sources)
    return found

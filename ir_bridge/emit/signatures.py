"""What callers may know of a planned function, and how its signature and its declarations look on memrefs."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from ir_bridge.attributes import dictionaries, quoted
from ir_bridge.behaviour import Access, Outcome, Parameter, Summary
from ir_bridge.describe.calls import LAYOUT
from ir_bridge.describe.functions import WRITABLE
from ir_bridge.effects import base_of
from ir_bridge.emit.buffers import declared_type
from ir_bridge.places import Origin, Root, leaves
from ir_bridge.plain import Op, Value
from ir_bridge.plan import Plan
from ir_bridge.read import SIGNATURE
from ir_bridge.types import Layout, MemRefType, Type

MAY_ALIAS, WORKSPACE, WORKSPACE_SIZE = "bufferize.may_alias", "bufferize.workspace", "bufferize.workspace_size"


def summarize(plan: Plan, unread: Collection[Value]) -> Summary:
    function = plan.function
    written = {
        plan.host(leaf.root)
        for op in plan.ops()
        if op in plan.running
        for value in plan.written(op)
        for leaf in leaves(plan.places[value])
    }
    parameters = []
    for value in function.body.arguments:
        argument = function.arguments.get(value)
        is_written = argument is not None and plan.places[value].root in written
        parameters.append(
            Parameter(argument.type, value not in unread, is_written, argument.offered) if argument else None
        )
    terminator = function.body.terminator
    returned = terminator.operands if terminator.name == "func.return" else []
    firsts: dict[object, int] = {}
    outcomes = tuple(
        _outcome(plan, returned, n, firsts) if value.buffered else None for n, value in enumerate(returned)
    )
    return Summary(tuple(parameters), outcomes, any(op in function.effects for op in function.body.ops[:-1]))


def _roots(plan: Plan, value: Value) -> list[Root]:
    """In which a tensor may lie. A memref of the program may be a buffer that the function has handed out."""
    found = list(dict.fromkeys(leaf.root for leaf in leaves(plan.places[value])))
    for root in found:
        if root.origin is Origin.FOREIGN:
            memref = base_of(root.key)
            ops = [memref.owner] if _is_traced(plan, memref) else plan.ops()
            handed = [op.operands[0] for op in ops if op and _hands_out(op)]
            found += {leaf.root: None for v in handed for leaf in leaves(plan.places[v]) if leaf.root not in found}
    return found


def _hands_out(op: Op) -> bool:
    return isinstance(op.behaviour, Access) and op.behaviour.escapes


def _is_traced(plan: Plan, memref: Value) -> bool:
    """Whether it is known which memory this is."""
    if memref.owner is None:
        return memref in plan.function.body.arguments
    return memref.owner.name in ("memref.alloc", "bufferization.clone", "memref.get_global") or _hands_out(memref.owner)


def _outcome(plan: Plan, returned: Sequence[Value], number: int, firsts: dict[object, int]) -> Outcome:
    value, function = returned[number], plan.function
    place = plan.places[value]
    hosts = [host for root in _roots(plan, value) if isinstance(host := plan.host(root), Root)]
    kind = declared_type(value, place)
    if function.result_layout == "identity":
        kind = MemRefType.plain(kind.shape, kind.element, kind.space)
    elif function.result_layout == "dynamic":
        kind = replace(kind, layout=Layout.unknown(len(kind.shape or ())))
    is_argument = place is place.root and place.root.origin is Origin.ARGUMENT
    return Outcome(
        kind,
        frozenset(function.arguments[host.value].position for host in hosts if host.origin is Origin.ARGUMENT),
        frozenset(firsts.setdefault(h, number) for h in hosts if h.origin in (Origin.BUFFER, Origin.RETURNED)),
        tuple(dict.fromkeys(host.key for host in hosts if host.origin is Origin.CONSTANT)),
        any(host.origin in (Origin.FOREIGN, Origin.GLOBAL) for host in hosts),
        function.arguments[place.root.value].position if is_argument else None,
        next((n for n, other in enumerate(returned[:number]) if plan.places.get(other) is place), None),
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


def signature(source: Op, summary: Summary) -> tuple[list[Type], list[Type]]:
    inputs, results = source.attributes[SIGNATURE]
    outcomes = summary.outcomes or [None] * len(results)
    return (
        [parameter.type if parameter else kind for kind, parameter in zip(inputs, summary.parameters, strict=True)],
        [outcome.type if outcome else kind for kind, outcome in zip(results, outcomes, strict=True)],
    )


def function_attributes(
    source: Op, summary: Summary, aliases: Sequence[list[str]] = (), workspace: MemRefType | None = None
) -> dict[str, Any]:
    inputs, results = signature(source, summary)
    attributes = {name: a for name, a in source.attributes.items() if name not in ("arg_attrs", "res_attrs")}
    arguments = [
        {name: mark for name, mark in marks.items() if not (parameter and name in (WRITABLE, LAYOUT))}
        for marks, parameter in zip(dictionaries(source, "arg_attrs", len(inputs)), summary.parameters, strict=True)
    ]
    if workspace and workspace.shape:
        inputs, arguments = [*inputs, workspace], [*arguments, {WORKSPACE: "unit"}]
        attributes[WORKSPACE_SIZE] = f"{workspace.shape[0]} : i64"
    returned = dictionaries(source, "res_attrs", len(results))
    for marks, names in zip(returned, aliases, strict=False):
        marks.update({MAY_ALIAS: [quoted(name) for name in names]} if names else {})
    lists = {name: entries for name, entries in (("arg_attrs", arguments), ("res_attrs", returned)) if any(entries)}
    return attributes | lists | {SIGNATURE: (inputs, results)}

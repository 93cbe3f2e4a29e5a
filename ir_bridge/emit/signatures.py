"""How a function's signature and its declarations look on memrefs."""

from collections.abc import Sequence
from typing import Any

from ir_bridge.describe.functions import WRITABLE
from ir_bridge.describe.symbol_tables import LAYOUT
from ir_bridge.emit.freestanding import caller_facts
from ir_bridge.ir.attributes import dictionaries, quoted
from ir_bridge.ir.ops import Op
from ir_bridge.ir.types import BYTE, MemRefType, Type
from ir_bridge.mlir.read import SIGNATURE
from ir_bridge.model.behaviour import Summary
from ir_bridge.model.plan import Plan

MAY_ALIAS, WORKSPACE, WORKSPACE_SIZE = "bufferize.may_alias", "bufferize.workspace", "bufferize.workspace_size"
WORKSPACE_ALIGNMENT = "bufferize.workspace_alignment"


def signature(source: Op, summary: Summary) -> tuple[list[Type], list[Type]]:
    inputs, results = source.attributes[SIGNATURE]
    inputs = inputs + [None] * (len(summary.parameters) - len(inputs))  # The buffers for results.
    outcomes = summary.outcomes or [None] * len(results)
    return (
        [parameter.type if parameter else kind for kind, parameter in zip(inputs, summary.parameters, strict=True)],
        [outcome.type if outcome else kind for kind, outcome in zip(results, outcomes, strict=True)],
    )


def function_attributes(
    source: Op, summary: Summary, aliases: Sequence[list[str]] = (), plan: Plan | None = None
) -> dict[str, Any]:
    inputs, results = signature(source, summary)
    attributes = {name: a for name, a in source.attributes.items() if name not in ("arg_attrs", "res_attrs")}
    arguments = [
        {name: mark for name, mark in marks.items() if not (parameter and name in (WRITABLE, LAYOUT))}
        for marks, parameter in zip(
            dictionaries(source, "arg_attrs", len(inputs)) + [{}] * len(inputs), summary.parameters, strict=False
        )
    ]
    if plan and plan.function.settings.freestanding and plan.function.is_public:
        for position, facts in caller_facts(plan.function, summary).items():
            arguments[position] |= facts
    for space, (size, alignment) in plan.workspaces().items() if plan else ():
        stricter = {WORKSPACE_ALIGNMENT: f"{alignment} : i64"} if plan and alignment > (plan.alignment or 1) else {}
        inputs = [*inputs, MemRefType.plain((size,), BYTE, space)]
        arguments = [*arguments, {WORKSPACE: "unit"} | stricter]
        attributes |= {} if space else {WORKSPACE_SIZE: f"{size} : i64"}
    returned = dictionaries(source, "res_attrs", len(results))
    for marks, names in zip(returned, aliases, strict=False):
        marks.update({MAY_ALIAS: [quoted(name) for name in names]} if names else {})
    lists = {name: entries for name, entries in (("arg_attrs", arguments), ("res_attrs", returned)) if any(entries)}
    return attributes | lists | {SIGNATURE: (inputs, results)}

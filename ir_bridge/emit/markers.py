"""Write the results of an analysis into the input, in the form that One-Shot Bufferize gives its own."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ir_bridge.ir.attributes import dictionaries
from ir_bridge.ir.ops import Op, walk
from ir_bridge.ir.types import TensorType
from ir_bridge.mlir.build import build
from ir_bridge.mlir.read import Module, read
from ir_bridge.model.behaviour import Summary
from ir_bridge.model.provenance import Definition, Operand

_ACCESSES = {(False, False): "none", (True, False): "read", (False, True): "write", (True, True): "read-write"}


class Conflict(NamedTuple):
    definition: Definition
    write: Operand
    read: Operand


@dataclass
class Analysis:
    out_of_place: set[Operand] = field(default_factory=set)
    conflicts: list[Conflict] = field(default_factory=list)
    not_writable: list[Definition] = field(default_factory=list)
    summaries: dict[Op, Summary] = field(default_factory=dict)  # By function.


def marked(module: Module, analysis: Analysis) -> Any:
    """A new MLIR module. It is read afresh, since planning has dropped the dead ops from `module`."""
    whole = read(module.op.original, module.name)
    twins = {op.original: op for op in walk(whole.op.blocks) if op.has_tensors}

    def mark(op: Op, name: str) -> None:
        twins[op.original].attributes[name] = "unit"

    moved = {(op.original, slot) for op, slot in analysis.out_of_place}
    for original, op in twins.items():
        states = [
            '"none"' if not isinstance(value.type, TensorType) else '"false"' if (original, slot) in moved else '"true"'
            for slot, value in enumerate(op.operands)
        ]
        if any(state != '"none"' for state in states):
            op.attributes["__inplace_operands_attr__"] = states
    for number, conflict in enumerate(analysis.conflicts):
        mark(conflict.definition.op, f"C_{number}[DEF: {_named(conflict.definition)}]")
        mark(conflict.write.op, f"C_{number}[CONFL-WRITE: {conflict.write.slot}]")
        mark(conflict.read.op, f"C_{number}[READ: {conflict.read.slot}]")
    for number, definition in enumerate(analysis.not_writable):
        mark(definition.op, f"W_{number}[NOT-WRITABLE: {_named(definition)}]")
    for function, summary in analysis.summaries.items():
        _mark_boundary(twins[function.original], summary)
    return build(whole)


def _named(definition: Definition) -> str:
    return f"{'bbArg' if definition.is_argument else 'result'} {definition.position}"


def _mark_boundary(function: Op, summary: Summary) -> None:
    marks = dictionaries(function, "arg_attrs", len(summary.parameters))
    for own, parameter in zip(marks, summary.parameters, strict=True):
        if parameter:
            own.setdefault("bufferization.access", f'"{_ACCESSES[parameter.reads, parameter.writes]}"')
    if any(marks):
        function.attributes["arg_attrs"] = marks
    equivalents = [outcome.is_argument if outcome else None for outcome in summary.outcomes]
    if function.blocks and any(position is not None for position in equivalents):
        positions = [-1 if position is None else position for position in equivalents]
        function.body.terminator.attributes["__equivalent_func_args__"] = str(positions)

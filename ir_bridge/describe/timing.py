"""Regions that may run after their op, and the tensors that must stay intact until they have."""

from dataclasses import replace

from ir_bridge.describe.describer import Describer
from ir_bridge.ir.attributes import string
from ir_bridge.ir.ops import Block, Op, Value, captured, used_values
from ir_bridge.model.behaviour import Constant
from ir_bridge.model.effects import awaited_by, has_effect, runs_at_once

_HINT = "compute what it needs ahead of it, or pass --allow-unknown-ops to keep it on tensors"


def is_terminator(op: Op) -> bool:
    return op.name == "scf.reduce"


def _tensors(d: Describer, op: Op) -> list[Value]:
    values = (d.renamed.get(value, value) for value in captured(op) if value not in d.poison)
    return [v for v in values if v.buffered and not (v.owner and isinstance(v.owner.behaviour, Constant))]


def ahead_of_terminator(d: Describer, op: Op) -> Op:
    """Nothing can be freed after a terminator. So what its regions compute without their arguments goes first."""
    if all(value.block is not d.block for value in _tensors(d, op)):
        return op
    regions = []
    for block in op.blocks:
        varying, staying = set(block.arguments), []
        for child in block.ops:
            if child is block.terminator or has_effect(child) or not varying.isdisjoint(used_values(child)):
                varying.update(child.results)
                staying.append(child)
            else:
                d.describe([child])
        regions.append([Block(block.arguments, staying)])
    return replace(op, regions=regions)


def keep_for_regions(d: Describer, op: Op) -> tuple[str, str] | None:
    """Keep what the regions use until they are done. If that cannot be, the reason and a hint."""
    tensors = _tensors(d, op)
    if is_terminator(op) and any(value.block is d.block for value in tensors):
        return "its region needs a tensor of one iteration, which could not be freed", _HINT
    if runs_at_once(op) or not tensors:
        return None
    until = awaited_by(op, op.block.ops if op.block else ())
    if until is None:
        if any(value.block and value.block.depth > 1 for value in tensors):
            return "its region may run later, when the block that defines one of its tensors has ended", _HINT
        is_called = string(d.function, "sym_name") in d.environment.table.called
        is_lasting = not is_called and all(value.owner is None for value in tensors)
        has_handle = any(value.type.text.startswith("!") for value in d.function.body.terminator.operands)
        if (op.name == "async.execute" or has_handle) and not is_lasting:
            return "its region may still use a tensor when the function has returned", "await it in the same block"
    d.kept.setdefault(until or d.function, []).extend(tensors)
    return None

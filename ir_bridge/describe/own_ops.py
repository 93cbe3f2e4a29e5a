"""Ops of a user's dialect, as a TOML file describes them. docs/own-ops.md has the format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ir_bridge.describe.describer import Describer, Model
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.settings_files import Schema, read_settings
from ir_bridge.ir.types import Layout, TensorType
from ir_bridge.model.behaviour import Access, Read, Write

_RESULT: Schema = {"destination": int, "like": int, "reads": bool, "covers": bool, "pointwise": list}
_OP: Schema = {"memref_name": str, "strided": bool, "pure": bool, "results": [_RESULT]}


@dataclass(frozen=True)
class _Result:
    destination: int | None = None  # The operand that it updates.
    like: int | None = None  # Otherwise it gets one more operand, with the dynamic sizes of this one.
    reads: bool = True
    covers: bool = False
    pointwise: Sequence[int] = ()


@dataclass(frozen=True)
class _OwnOp:
    path: str
    memref_name: str | None = None
    strided: bool = False
    pure: bool = False
    results: tuple[_Result, ...] = ()


def load_models(paths: Iterable[Path]) -> dict[str, Model]:
    models: dict[str, Model] = {}
    for path in map(str, paths):
        for name, entry in read_settings(path, "op file", {"ops": {...: _OP}}).get("ops", {}).items():
            results = tuple(_Result(**table) for table in entry.get("results", ()))
            if any(None not in (result.destination, result.like) for result in results):
                raise BufferizeError(f"a result of '{name}' has both 'destination' and 'like'", path)
            if "." not in entry.get("memref_name", "."):
                raise BufferizeError(f"the memref_name of '{name}' must have the form 'dialect.op'", path)
            models[name] = partial(_describe, _OwnOp(path, **entry | {"results": results}))
    return models


def _describe(own: _OwnOp, d: Describer, op: Op) -> None:
    tensors = [result for result in op.results if isinstance(result.type, TensorType)]
    if len(tensors) != len(own.results) or any(child.has_tensors for block in op.blocks for child in block.ops):
        raise d.refuse(f"{own.path} describes {len(own.results)} tensor results, and no tensors in regions")
    operands = [d.get(operand) for operand in op.operands]

    def tensor(slot: object) -> Value:
        if not (type(slot) is int and 0 <= slot < len(op.operands) and operands[slot].buffered):
            raise d.refuse(f"{own.path} names operand {slot!r}, which is no tensor")
        return operands[slot]

    def layout(value: Value) -> Layout | None:
        return None if own.strided else Layout.row_major(value.tensor.shape or ())

    access, slots = Access(has_effect=not own.pure), []
    for result, entry in zip(tensors, own.results, strict=True):
        if entry.destination is None:
            like = None if entry.like is None else tensor(entry.like)
            shape = like.shape if like else result.tensor.shape
            if shape is None or None in shape or len(shape) != len(result.tensor.shape or ()):
                raise d.refuse(f"{own.path} must say with 'like' which operand has the shape of its result")
            operands.append(d.empty(result.tensor, tuple(size or 0 for size in shape), like.space if like else None))
        elif tensor(entry.destination).type != result.type or entry.destination in slots:
            raise d.refuse(f"operand {entry.destination} cannot be this result's destination, as {own.path} has it")
        slots.append(len(operands) - 1 if entry.destination is None else entry.destination)
    operands = [d.hold(value) if value.buffered else value for value in operands]
    access.reads = [Read(n, layout=layout(v)) for n, v in enumerate(operands) if v.buffered and n not in slots]
    renamed: dict[Value, Value] = {}
    for result, entry, slot in zip(tensors, own.results, slots, strict=True):
        held, is_new = operands[slot], entry.destination is None
        pointwise = tuple(n for n in entry.pointwise if tensor(n).shape == held.shape)
        renamed[result] = updated = d.like(held)
        access.writes.append(
            Write(slot, updated, entry.covers or is_new, entry.reads and not is_new, None, pointwise, layout(held))
        )
        d.bind(result, updated)
    described = d.op(
        own.memref_name or op.name, operands, [renamed.get(v, v) for v in op.results], access, op.attributes
    )
    described.regions = op.regions
    d.append(described)

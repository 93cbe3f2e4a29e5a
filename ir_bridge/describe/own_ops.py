"""Ops of a user's dialect, as a TOML file describes them. docs/own-ops.md has the format."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ir_bridge.describe.describer import Describer, Model
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import Layout, TensorType
from ir_bridge.model.behaviour import Access, Read, Write

VERSION = 1
_OP_KEYS = {"memref_name": str, "strided": bool, "pure": bool, "results": list}
_RESULT_KEYS = {"destination": int, "like": int, "reads": bool, "covers": bool, "pointwise": list}


@dataclass(frozen=True)
class _Result:
    destination: int | None = None  # The operand that it updates.
    like: int | None = None  # Otherwise it gets one more operand, with the dynamic sizes of this one.
    reads: bool = True
    covers: bool = False
    pointwise: tuple[int, ...] = ()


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
        import tomllib  # Most runs need no TOML parser.

        try:
            document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise BufferizeError(f"cannot read the op file: {getattr(error, 'strerror', error)}", path) from None
        _check(document, {"version": int, "ops": dict}, "the file", path)
        if document.get("version") != VERSION:
            raise BufferizeError(f"the op file must start with `version = {VERSION}`", path)
        for name, entry in document.get("ops", {}).items():
            _check(entry, _OP_KEYS, f"'{name}'", path)
            results = tuple(_result(table, name, path) for table in entry.get("results", ()))
            models[name] = partial(_describe, _OwnOp(path, **entry | {"results": results}))
    return models


def _check(table: Any, keys: dict[str, type], subject: str, path: str) -> None:
    if not isinstance(table, dict):
        raise BufferizeError(f"{subject} must be a table", path)
    for key, value in table.items():
        if key not in keys:
            raise BufferizeError(f"{subject} has the unknown key '{key}'; known are {', '.join(keys)}", path)
        if type(value) is not keys[key]:
            raise BufferizeError(f"'{key}' of {subject} must be of type {keys[key].__name__}", path)


def _result(table: Any, name: str, path: str) -> _Result:
    _check(table, _RESULT_KEYS, f"a result of '{name}'", path)
    if "destination" in table and "like" in table:
        raise BufferizeError(f"a result of '{name}' has both 'destination' and 'like'", path)
    return _Result(**table | {"pointwise": tuple(table.get("pointwise", ()))})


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

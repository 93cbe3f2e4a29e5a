"""Attributes as plain data, and the text of the attributes that we write."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ir_bridge.ir.ops import Op, Value

DYNAMIC = -(2**63)  # MLIR's mark for an entry that an operand supplies.


class Affine(NamedTuple):
    """An affine expression: a constant, a variable (dimensions first, then symbols) or a binary operation."""

    kind: str  # "constant", "variable", "+", "*" or "other"
    number: int = 0
    operands: tuple["Affine", ...] = ()


class AffineMap(NamedTuple):
    dimensions: int
    results: tuple[Affine, ...]
    text: str


def projection(dimensions: int, results: Iterable[int | None]) -> AffineMap:
    """The map that picks these dimensions; None picks the constant 0."""
    picked = [Affine("constant", 0) if result is None else Affine("variable", result) for result in results]
    inputs = ", ".join(f"d{number}" for number in range(dimensions))
    outputs = ", ".join(f"d{e.number}" if e.kind == "variable" else "0" for e in picked)
    return AffineMap(dimensions, tuple(picked), f"affine_map<({inputs}) -> ({outputs})>")


def loops_in(expression: Affine) -> set[int]:
    return {expression.number} if expression.kind == "variable" else set().union(*map(loops_in, expression.operands))


def integers(op: Op, name: str) -> list[int]:
    return [int(entry) for entry in op.attributes.get(name, ())]


def mixed(op: Op, name: str, operands: Iterable[Value]) -> list[int | Value]:
    """A list that is split between an attribute and operands. Takes only the operands that it needs."""
    remaining = iter(operands)
    return [next(remaining) if entry == DYNAMIC else entry for entry in integers(op, name)]


def segments(op: Op) -> list[list[Value]]:
    groups, start = [], 0
    for size in integers(op, "operandSegmentSizes"):
        groups.append(op.operands[start : start + size])
        start += size
    return groups


def string(op: Op, name: str, default: str = "") -> str:
    return str(op.attributes[name].value) if name in op.attributes else default


def dictionaries(op: Op, name: str, count: int) -> list[dict[str, Any]]:
    """A function's `arg_attrs` or `res_attrs`."""
    if name not in op.attributes:
        return [{} for _ in range(count)]
    return [dict(d) if isinstance(d, dict) else {entry.name: entry.attr for entry in d} for d in op.attributes[name]]


def is_donor(marks: dict[str, Any]) -> bool:
    """Whether an argument's attributes donate it, as JAX writes that."""
    return "tf.aliasing_output" in marks or bool(marks.get("jax.buffer_donor"))


def discardable(op: Op, inherent: Iterable[str] = ()) -> dict[str, Any]:
    """The attributes that an op of another name can carry on."""
    dropped = {"operandSegmentSizes", *inherent}
    return {name: value for name, value in op.attributes.items() if name not in dropped}


def array(numbers: Iterable[int], width: int = 64) -> str:
    listed = ", ".join(map(str, numbers))
    return f"array<i{width}: {listed}>" if listed else f"array<i{width}>"


def segment_sizes(*groups: Sequence[object]) -> dict[str, Any]:
    return {"operandSegmentSizes": array(map(len, groups), 32)}


def quoted(text: str) -> str:
    """An MLIR string literal."""
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in text.encode()) + '"'

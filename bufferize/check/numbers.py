"""Check a constant that a rewrite has made: compute the tensor that it replaces, by gathering at each position."""

from itertools import product
from typing import Any

import numpy as np

from bufferize.check.elements import moved_from
from bufferize.check.formulas import Undecided, operation
from ir_bridge.ir.attributes import Affine
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Constant, Hold, Insert, Loops
from ir_bridge.model.constants import DTYPES, elements_of, scalar_in
from ir_bridge.model.indices import is_static
from ir_bridge.model.places import Box

Array = Any
_OF_FLOATS = {
    "addf": lambda a, b: a + b, "subf": lambda a, b: a - b, "mulf": lambda a, b: a * b, "divf": lambda a, b: a / b,
    "negf": lambda a: -a, "absf": abs, "sqrt": np.sqrt, "floor": np.floor, "ceil": np.ceil, "roundeven": np.round,
    "maximumf": lambda a, b: np.where((a == 0) & (b == 0), a + b, np.maximum(a, b)),
    "minimumf": lambda a, b: np.where((a == 0) & (b == 0), -(-a - b), np.minimum(a, b)),
    "extf": lambda a: a, "truncf": lambda a: a, "fptosi": lambda a: np.trunc(a).astype("int64"),
}  # fmt: skip
# On 64 bits, which are cut to the result's width afterwards. A name with "ui" gets its operands without their signs.
_OF_INTEGERS = {
    "addi": lambda a, b: a + b, "subi": lambda a, b: a - b, "muli": lambda a, b: a * b,
    "andi": lambda a, b: a & b, "ori": lambda a, b: a | b, "xori": lambda a, b: a ^ b,
    "shli": lambda a, b: a << b, "shrsi": lambda a, b: a >> b, "shrui": lambda a, b: a >> b,
    "maxsi": np.maximum, "maxui": np.maximum, "minsi": np.minimum, "minui": np.minimum,
    **dict.fromkeys(["extsi", "extui", "trunci", "sitofp", "uitofp"], lambda a: a),
}  # fmt: skip
# For each predicate's number, the signs of the difference for which it holds. No operand is a NaN.
_FLOAT_ORDERS = ["", "=", ">", ">=", "<", "<=", "<>", "<=>", "=", ">", ">=", "<", "<=", "<>", "", "<=>"]
_INTEGER_ORDERS = ["=", "<>", "<", "<=", ">", ">=", "<", "<=", ">", ">="]


def first_difference(old: Value, new: Value) -> str:
    """Empty if they are equal bit for bit. Undefined elements count as 0."""
    with np.errstate(all="ignore"):
        wanted, found = _tensor(old), _tensor(new)
    if wanted.shape != found.shape:
        return f"its shape is {list(found.shape)}, not {list(wanted.shape)}"
    differs = wanted.view(f"u{wanted.itemsize}") != found.view(f"u{found.itemsize}")
    if not differs.any():
        return ""
    position = tuple(map(int, np.unravel_index(differs.argmax(), differs.shape)))
    return f"element {list(position)} would be {found[position]}, not {wanted[position]}"


def _operands(value: Value) -> list[Value]:
    if value.owner is None or not is_static(value.shape or ()) or value.tensor.element.text not in DTYPES:
        raise Undecided
    if moved := moved_from(value):
        return [moved[0]]
    access = value.owner.behaviour
    unread = (
        [write.slot for write in access.writes if write.covers and not write.reads]
        if isinstance(access, Access)
        else []
    )
    return [operand for slot, operand in enumerate(value.owner.operands) if operand.buffered and slot not in unread]


def _tensor(value: Value) -> Array:
    known: dict[Value, Array] = {}
    for one in post_order([value], _operands):
        known[one] = np.asarray(_computed(one, known), DTYPES[one.tensor.element.text])
    return known[value]


def _computed(value: Value, known: dict[Value, Array]) -> Array:
    op = value.owner
    assert op is not None
    if moved := moved_from(value):
        source, step = known[moved[0]], moved[1]
        if isinstance(step, Box):
            return np.broadcast_to(source[_positions(step)], value.sizes)
        return source.reshape(value.sizes)
    match op.behaviour:
        case Constant(attribute) if (elements := elements_of(attribute, value.tensor)) is not None:
            return elements
        case Hold():
            return np.zeros(value.sizes)
        case Insert(Box() as window):
            result = known[op.operands[1]].copy()
            positions = np.broadcast_arrays(*_positions(window), piece := known[op.operands[0]])[:-1]
            result[tuple(positions)] = piece
            return result
        case Access(loops=Loops(uses_index=False) as nest, repeats_body=False, writes=[_]):
            return _run(op, nest, known)
    raise Undecided


def _positions(box: Box) -> tuple[Array, ...]:
    if not is_static(box.indices):
        raise Undecided
    grids = np.indices([size for size in box.shape if isinstance(size, int)], sparse=True)
    columns: Any = zip(box.offsets, box.strides, box.axes, strict=True)
    return tuple(offset if axis is None else offset + stride * grids[axis] for offset, stride, axis in columns)


def _run(op: Op, nest: Loops, known: dict[Value, Array]) -> Array:
    value, outputs = op.result, nest.maps[-1].results
    result = np.array(known.get(op.operands[-1], np.zeros(value.sizes, DTYPES[value.tensor.element.text])))
    grids = np.indices(value.sizes, sparse=True)
    spanned = {e.number: [grid] for e, grid in zip(outputs, grids, strict=True) if e.kind == "variable"}
    sizes: Any = nest.sizes
    for point in product(*(spanned.get(loop) or range(size) for loop, size in enumerate(sizes))):
        scalars = {op.body.arguments[-1]: result}
        for argument, operand, mapping in zip(op.body.arguments[:-1], op.operands, nest.maps, strict=False):
            position = tuple(_index(expression, point) for expression in mapping.results)
            scalars[argument] = known[operand][position] if operand.buffered else _scalar(operand, {})
        for inner in op.body.ops[:-1]:
            if inner.name != "arith.constant":
                scalars[inner.result] = _applied(inner, [_scalar(operand, scalars) for operand in inner.operands])
        result = np.broadcast_to(_scalar(op.body.terminator.operands[0], scalars), value.sizes)
    return result


def _index(expression: Affine, point: tuple[Array, ...]) -> Array:
    if not expression.operands:
        return expression.number if expression.kind == "constant" else point[expression.number]
    if expression.kind == "other":
        raise Undecided
    a, b = (_index(operand, point) for operand in expression.operands)
    return a + b if expression.kind == "+" else a * b


def _scalar(value: Value, known: dict[Value, Array]) -> Array:
    if value in known:
        return np.asarray(known[value])
    if not (value.owner and value.owner.name == "arith.constant" and value.type.text in DTYPES):
        raise Undecided
    return scalar_in(value.owner.attributes["value"], value.type.text)


def _widened(array: Array, is_unsigned: bool) -> Array:
    if is_unsigned:
        return array.view(f"u{array.itemsize}").astype("uint64")
    return np.asarray(array.astype("int64") * (-1 if array.dtype == bool else 1))


def _applied(op: Op, operands: list[Array]) -> Array:
    name, kind = op.name.partition(".")[2], DTYPES.get(op.result.type.text)
    if kind is None or any(key != "predicate" for key, _ in operation(op)[1]):
        raise Undecided
    if name == "select":
        return np.where(*operands)
    if name in ("cmpf", "cmpi"):
        number = int(op.attributes["predicate"])
        a, b = operands if name == "cmpf" else (_widened(operand, number >= 6) for operand in operands)
        order = (_FLOAT_ORDERS if name == "cmpf" else _INTEGER_ORDERS)[number]
        return ((a < b) & ("<" in order)) | ((a == b) & ("=" in order)) | ((a > b) & (">" in order))
    if name in _OF_INTEGERS:
        operands = [_widened(operand, "ui" in name) for operand in operands]
    if (function := _OF_INTEGERS.get(name) or _OF_FLOATS.get(name)) is None:
        raise Undecided
    result = np.asarray(function(*operands))  # type: ignore[operator]
    if result.dtype.kind == "f" and np.isnan(result).any():
        raise Undecided
    return np.asarray(result % 2 if kind == "bool" else result).astype(kind)

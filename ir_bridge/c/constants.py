"""The bits of constants, and globals as C arrays."""

import re
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ir_bridge.c.code import POINTER, Atoms, Code, Unit, Unsupported, external_name, writes
from ir_bridge.c.kinds import Scalar, element_size, lanes, parts, scalar
from ir_bridge.ir.attributes import string
from ir_bridge.ir.ops import Op
from ir_bridge.ir.types import MemRefType
from ir_bridge.mlir.bindings import ir
from ir_bridge.mlir.printing import to_text

_PER_LINE = 16


def elements(unit: Unit, attribute: Any, one: Scalar, count: int) -> NDArray[Any]:
    """As unsigned words. They come from the attribute's text, since the bindings open only some types."""
    text = str(attribute).rpartition(" : ")[0] or str(attribute)
    if resource := re.fullmatch(r"dense_resource<(.*)>", text):
        if resource[1] not in (blobs := _resources(unit)):
            raise Unsupported(f"the input lacks the contents of {text}", "export the model with its weights")
        words = _words(blobs[resource[1]][8:], one)  # Its alignment comes first.
    elif text.startswith('dense<"0x'):
        words = _words(text[9:-2], one)
    elif text.startswith("sparse"):
        raise Unsupported("its elements are sparse")
    else:
        tokens = re.findall(r"[-\w.+]+", text.removeprefix("dense"))
        words = np.array([_bits(token, one) % (1 << 8 * one.size) for token in tokens], f"<u{one.size}")
    return words if len(words) == count else np.tile(words, count // max(1, len(words)))


def _words(digits: str, one: Scalar) -> NDArray[Any]:
    """MLIR keeps an element in as few bytes as it can, but an `index` in 8, whatever the data layout says."""
    width = 8 if one.name == "index" else -(-one.width // 8)
    raw = np.frombuffer(bytes.fromhex(digits), np.uint8).reshape(-1, width)[:, : one.size]
    return np.pad(raw, ((0, 0), (0, one.size - raw.shape[1]))).view(f"<u{one.size}").ravel()


def _bits(token: str, one: Scalar) -> int:
    if token in ("true", "false"):
        return token == "true"
    if not one.is_float or token.startswith("0x"):
        return int(token, 0)
    if one.name == "bf16":
        return (int(np.float32(token).view(np.uint32)) + 0x8000) >> 16  # The digits only just tell the value.
    if one.name not in ("f16", "f32", "f64"):
        raise Unsupported(f"C99 has nothing like {one.name}")
    return int(np.array(float(token), f"f{one.size}").view(f"u{one.size}"))


def _resources(unit: Unit) -> dict[str, str]:
    if unit.resources is None:
        trailer = to_text(unit.module.op.original).rpartition("{-#")[2]
        unit.resources = dict(re.findall(r'(?m)^ *(.+?): "0x(\w*)",?$', trailer))
    return unit.resources


@writes("arith.constant", "complex.constant")
def _constant(c: Code, op: Op) -> list[Atoms]:
    one, value = scalar(c, op.result.type), op.attributes["value"]
    if op.name == "complex.constant":
        return [[one.literal(int(elements(c.unit, part, one, 1)[0])) for part in value]]
    return [[one.literal(int(bits)) for bits in elements(c.unit, value, one, prod(lanes(op.result.type)))]]


@writes("ub.poison")
def _poison(c: Code, op: Op) -> list[Atoms]:
    return [["0"] * len(parts(c, op.result.type))]


def initializer(words: NDArray[Any]) -> str:
    """Bytes in decimal, and wider words in hexadecimal, which keeps each bit of a float."""
    if not words.any():
        return "{0}"
    items = [*map(str, words.view(np.int8).tolist())] if words.itemsize == 1 else [*map(hex, words.tolist())]
    rows = (",".join(items[start : start + _PER_LINE]) for start in range(0, len(items), _PER_LINE))
    return "{\n  " + ",\n  ".join(rows) + "}"


@writes("memref.get_global")
def _global(c: Code, op: Op) -> list[Atoms]:
    kind, symbol = op.result.type, string(op, "name")
    assert isinstance(kind, MemRefType)
    if symbol not in c.unit.names:
        c.unit.names[symbol] = _defined(c, c.unit.symbols[symbol], kind)
    return [[c.unit.names[symbol], *parts(c, kind)[1:]]]


def _defined(c: Code, op: Op, kind: MemRefType) -> str:
    unit, one, value = c.unit, scalar(c, kind.element), op.attributes.get("initial_value")
    size = prod(size or 0 for size in kind.shape or ()) * element_size(kind.element)
    has_value = value is not None and not isinstance(value, ir.UnitAttr)
    words = elements(unit, value, one, size // one.size) if has_value else np.zeros(size // one.size, f"u{one.size}")
    is_private = string(op, "sym_visibility") == "private" and value is not None
    is_constant, name = "constant" in op.attributes, string(op, "sym_name")
    name = f"bz_global{len(unit.names)}" if is_private else external_name(name)
    storage = "static " if is_private else "extern " if value is None else ""
    array = f"{'int8_t' if one.size == 1 else f'uint{8 * one.size}_t'} $[{max(1, len(words))}]"
    start, pointer = initializer(words), f"({POINTER}){name}"
    if one.size == 1 and is_private:  # Bytes may be viewed as wider elements.
        array, start = f"union {{ {array.replace('$', 'at')}; int64_t aligned; }} $", f"{{{start}}}"
        pointer += ".at"
    definition = f"{storage}{'const ' * is_constant}{array.replace('$', name)}"
    unit.definitions[name] = f"{definition};" if value is None else f"{definition} = {start};"
    unit.constant_bytes[name] = size if is_constant and value is not None else 0
    if is_constant and has_value:
        unit.contents[pointer] = words
    return pointer

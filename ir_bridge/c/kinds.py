"""How C holds each of MLIR's types, and reads and writes it in memory."""

import re
from dataclasses import dataclass
from functools import cache
from math import prod

import numpy as np

from ir_bridge.c.code import POINTER, SIZE, Atoms, Code, Unsupported, literal, number, plus
from ir_bridge.ir.types import Layout, MemRefType, OtherType, Type


@dataclass(frozen=True)
class Scalar:
    """An integer is held with its sign extended to 32 or 64 bits, and an `i1` as 0 or 1. A float that C lacks is
    held as its bits."""

    name: str
    width: int

    @property
    def is_native_float(self) -> bool:
        return self.name in ("f32", "f64")

    @property
    def is_float(self) -> bool:
        return self.name.startswith(("f", "bf", "tf"))

    @property
    def size(self) -> int:
        return 1 << max(0, (self.width - 1).bit_length() - 3)

    @property
    def word(self) -> int:
        return 32 if self.width <= 32 else 64

    @property
    def held(self) -> str:
        return {"f32": "float", "f64": "double"}.get(self.name, f"int{self.word}_t")

    @property
    def stored(self) -> str:
        return self.name if self.is_native_float else f"i{8 * self.size}"

    def signed(self, atom: str) -> str:
        return f"-{atom}" if self.width == 1 else atom

    def bits(self, atom: str) -> str:
        """As an unsigned word, in which arithmetic wraps. Only the low `width` bits count."""
        return f"(uint{self.word}_t){atom}"

    def unsigned(self, atom: str) -> str:
        return self.bits(atom) if self.width in (1, self.word) else f"({self.bits(atom)} & {(1 << self.width) - 1:#x}u)"

    def wrapped(self, expression: str) -> str:
        """The integer that has the low bits of any other."""
        if self.width in (8, 16, 32, 64):
            return f"(int{self.width}_t)({expression})"
        low, sign = f"({self.held})(({expression}) & {(1 << self.width) - 1:#x})", 1 << (self.width - 1)
        return low if self.width == 1 else f"({low} ^ {sign:#x}LL) - {sign:#x}LL"

    def literal(self, bits: int) -> str:
        bits %= 1 << self.width
        if not self.is_native_float:
            return literal(bits if self.width == 1 else bits - (bits >> (self.width - 1) << self.width))
        value = float(np.array(bits, f"u{self.size}").view(f"f{self.size}"))
        if not np.isfinite(value):
            return f"bz_{self.name}({bits:#x}u)"
        return f"({re.sub(r'[.]?0*p', 'p', value.hex()) if value else value}{'f' * (self.width == 32)})"


def scalar(c: Code, kind: Type) -> Scalar:
    """That of each atom of a scalar, a complex number or a vector."""
    return _scalar(kind.text, c.unit.index_bits)


@cache
def _scalar(text: str, index_bits: int) -> Scalar:
    found = re.fullmatch(r"(?:complex<|vector<(?:\d+x)*)?(index|(?:[su]?i|b?f)(\d+)(?:E\w+)?)>?", text)
    if not found or not 0 < (width := int(found[2] or index_bits)) <= 64:
        raise Unsupported(f"C99 has nothing like {text}")
    return Scalar(found[1], width)


def lanes(kind: Type) -> tuple[int, ...]:
    assert isinstance(kind, OtherType)
    return (2,) if kind.text.startswith("complex") else tuple(size or 0 for size in kind.lanes)


@dataclass(frozen=True)
class Buffer:
    pointer: str  # To bytes.
    offset: str  # In elements, as the strides are.
    sizes: Atoms
    strides: Atoms

    @property
    def atoms(self) -> Atoms:
        return [self.pointer, self.offset, *self.sizes, *self.strides]


def buffer(atoms: Atoms) -> Buffer:
    rank = len(atoms) // 2 - 1
    return Buffer(atoms[0], atoms[1], atoms[2 : 2 + rank], atoms[2 + rank :])


def parts(c: Code, kind: Type) -> list[str]:
    """For each atom of a value, its C type, or its literal if the type tells it."""
    if not isinstance(kind, MemRefType):
        return [scalar(c, kind).held] * prod(lanes(kind))
    if kind.shape is None:
        raise Unsupported(f"{kind.text} has no rank")
    if not isinstance(kind.layout, Layout):
        raise Unsupported(f"{kind.text} has no strides", "pass --normalize-memrefs")
    numbers = (kind.layout.offset, *kind.shape, *kind.layout.strides)
    return [POINTER, *(SIZE if known is None else literal(known) for known in numbers)]


def variables(c: Code, kind: Type) -> Atoms:
    return [part if number(part) is not None else c.variable(part) for part in parts(c, kind)]


def element_size(kind: OtherType) -> int:
    if kind.size is None:
        raise Unsupported(f"the size of {kind.text} is not known")
    return kind.size


def _lane_offsets(c: Code, kind: OtherType) -> list[str]:
    """The rows of a vector are padded as LLVM pads them."""
    one, shape = scalar(c, kind), lanes(kind) or (1,)
    if kind.lanes and one.width != 8 * one.size:
        raise Unsupported(f"the lanes of {kind.text} are not whole bytes")
    row = element_size(kind) // prod(shape[:-1])
    return [str(lane // shape[-1] * row + lane % shape[-1] * one.size) for lane in range(prod(shape))]


def address(pointer: str, *offsets: str) -> str:
    offset = plus(*offsets)
    return pointer if offset == "0" else f"{pointer} + ({offset})" if " + " in offset else f"{pointer} + {offset}"


def load(c: Code, kind: OtherType, pointer: str, offset: str) -> Atoms:
    one = scalar(c, kind)
    loads = [f"bz_load_{one.stored}({address(pointer, offset, lane)})" for lane in _lane_offsets(c, kind)]
    return [c.let(one.held, read if one.width == 8 * one.size else one.wrapped(read)) for read in loads]


def store(c: Code, kind: OtherType, pointer: str, offset: str, atoms: Atoms) -> None:
    for lane, atom in zip(_lane_offsets(c, kind), atoms, strict=True):
        c.say(f"bz_store_{scalar(c, kind).stored}({address(pointer, offset, lane)}, {atom});")

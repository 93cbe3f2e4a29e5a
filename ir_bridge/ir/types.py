"""MLIR types as plain data. `text` is what MLIR parses."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

StaticShape = tuple[int | None, ...]  # None stands for `?`.


class Layout(NamedTuple):
    """Where a memref's elements lie. None stands for a number that is known only at run time."""

    offset: int | None
    strides: tuple[int | None, ...]
    identity: bool = False  # The type spells no layout.
    spelling: str = ""  # The affine map as which the type spells it, if it does.

    @staticmethod
    def row_major(shape: StaticShape) -> "Layout":
        strides: list[int | None] = []
        stride: int | None = 1
        for size in reversed(shape):
            strides.append(stride)
            stride = None if stride is None or not size else stride * size
        return Layout(0, tuple(reversed(strides)), True)

    @staticmethod
    def unknown(rank: int) -> "Layout":
        return Layout(None, (None,) * rank)

    @property
    def text(self) -> str:
        offset = "" if self.offset == 0 else f", offset: {_number(self.offset)}"
        return self.spelling or f"strided<[{', '.join(map(_number, self.strides))}]{offset}>"


@dataclass(frozen=True)
class AffineLayout:
    """A layout map that strides cannot express, such as a tiled one."""

    text: str


Factors = tuple[tuple[int, int], ...]  # Sizes and strides, outermost first.


@dataclass(frozen=True)
class Folded:
    """A static reshape of a strided view: an axis runs along several strides. Only a split loop can walk it."""

    offset: int | None
    axes: tuple[Factors, ...]


@dataclass(frozen=True)
class Impossible:
    """No view gives these elements in this order."""


AnyLayout = Layout | AffineLayout | Folded | Impossible


@dataclass(frozen=True)
class OtherType:
    """Any type but a tensor or a memref."""

    text: str
    # Bytes as an element of a buffer, where known. For `index` that depends on the module.
    size: int | None = field(default=None, compare=False)
    lanes: StaticShape = ()  # A vector's shape, with None where it is scalable.


@dataclass(frozen=True)
class TensorType:
    shape: StaticShape | None  # None when unranked.
    element: OtherType
    encoding: str | None = None

    @cached_property
    def text(self) -> str:
        return f"tensor<{_dimensions(self.shape)}{self.element.text}{f', {self.encoding}' if self.encoding else ''}>"


@dataclass(frozen=True)
class MemRefType:
    shape: StaticShape | None
    element: OtherType
    layout: Layout | AffineLayout
    space: str | None = None

    @staticmethod
    def plain(shape: StaticShape | None, element: OtherType, space: str | None = None) -> "MemRefType":
        return MemRefType(shape, element, Layout.row_major(shape or ()), space)

    @property
    def is_identity(self) -> bool:
        return isinstance(self.layout, Layout) and self.layout.identity

    @cached_property
    def text(self) -> str:
        layout = "" if self.is_identity or self.shape is None else f", {self.layout.text}"
        space = f", {self.space}" if self.space else ""
        return f"memref<{_dimensions(self.shape)}{self.element.text}{layout}{space}>"


Type = OtherType | TensorType | MemRefType

INDEX = OtherType("index", 8)
BOOLEAN = OtherType("i1", 1)
BYTE = OtherType("i8", 1)


def _number(number: int | None) -> str:
    return "?" if number is None else str(number)


def _dimensions(shape: StaticShape | None) -> str:
    return "*x" if shape is None else "".join(f"{_number(size)}x" for size in shape)

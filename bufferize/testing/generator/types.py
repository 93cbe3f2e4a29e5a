"""The generator's view of values: it knows every size, including those that a type hides."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

Shape = tuple[int, ...]
LOOPS = "ijklmnop"  # One name for each axis that a tensor may have.


@dataclass(frozen=True)
class TensorType:
    shape: Shape
    element: str
    dynamic: tuple[bool, ...]

    def __str__(self) -> str:
        sizes = ("?" if hidden else size for size, hidden in zip(self.shape, self.dynamic, strict=True))
        return f"tensor<{''.join(f'{size}x' for size in sizes)}{self.element}>"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def shown(self) -> tuple[int | None, ...]:
        return tuple(None if hidden else size for size, hidden in zip(self.shape, self.dynamic, strict=True))

    @property
    def given_shape(self) -> str | None:
        """What a caller must be told about an argument of this type."""
        return "x".join(map(str, self.shape)) if any(self.dynamic) else None

    @property
    def tensor(self) -> "TensorType":
        """The ranked tensor with these sizes and elements."""
        return TensorType(self.shape, self.element, self.dynamic)

    def in_memory(self, layout: str = "") -> "MemrefType":
        return MemrefType(self.shape, self.element, self.dynamic, layout)

    @property
    def any_layout(self) -> str:
        return f"strided<[{listed('?' * self.rank)}], offset: ?>"

    def with_shape(self, shape: Sequence[int]) -> "TensorType":
        return replace(self, shape=tuple(shape), dynamic=(False,) * len(shape))

    def with_axes(self, axes: Sequence[int]) -> "TensorType":
        return replace(self, shape=tuple(self.shape[a] for a in axes), dynamic=tuple(self.dynamic[a] for a in axes))

    def with_size(self, axis: int, size: int, dynamic: bool) -> "TensorType":
        shape, flags = list(self.shape), list(self.dynamic)
        shape[axis], flags[axis] = size, dynamic
        return replace(self, shape=tuple(shape), dynamic=tuple(flags))


@dataclass(frozen=True)
class MemrefType(TensorType):
    layout: str = ""

    def __str__(self) -> str:
        return f"memref{super().__str__().removeprefix('tensor')[:-1]}{self.layout and ', '}{self.layout}>"


@dataclass(frozen=True)
class UnrankedType(TensorType):
    def __str__(self) -> str:
        return f"tensor<*x{self.element}>"


@dataclass(eq=False)
class Value:
    """A tensor or a memref, or else a scalar or vector of the type's shape and element."""

    name: str
    type: TensorType
    label: int
    used: bool = False

    def __str__(self) -> str:
        return self.name

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def typed(self) -> str:
        return f"{self.name} : {self.type}"


@dataclass(frozen=True)
class Window:
    """A slice of any tensor with the shape `within`."""

    within: Shape
    text: str
    type: TensorType


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def types_of(values: Iterable[Value]) -> str:
    return listed(value.type for value in values)


def with_types(values: Sequence[Value]) -> str:
    return f"{listed(values)} : {types_of(values)}"


def literal(number: int, element: str) -> str:
    if element == "i1":
        return "true" if number % 2 else "false"
    return f"{number}.0" if element.startswith("f") else str(number)

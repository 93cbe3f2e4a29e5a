"""Scalars, vectors and tensors as NumPy values that remember which of their elements are undefined."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ir_bridge.execute.errors import Halt

GARBAGE_BYTE = 0xA5
Index = tuple[Any, ...]  # An integer or an array of integers per dimension; () is everything.


@dataclass(frozen=True)
class Partial:
    """A value with undefined elements. It may be moved around, but not used."""

    data: Any
    undefined: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    def __index__(self) -> NoReturn:
        raise Halt("uninitialized-read", "an index or a condition is uninitialized")

    __int__ = __bool__ = __index__


def data_of(value: Any) -> Any:
    return value.data if isinstance(value, Partial) else value


def undefined_of(value: Any) -> Any:
    return value.undefined if isinstance(value, Partial) else np.zeros(np.shape(value), bool)


def combine(data: Any, undefined: Any) -> Any:
    return Partial(data, np.broadcast_to(undefined, np.shape(data))) if np.count_nonzero(undefined) else data


def garbage(shape: Sequence[int], dtype: np.dtype[Any]) -> Any:
    element = np.frombuffer(bytes([GARBAGE_BYTE]) * dtype.itemsize, dtype)[0]
    return combine(np.full(shape, element), np.ones(shape, bool))


def rearrange(move: Callable[..., Any], *values: Any) -> Any:
    """Apply a function that only moves elements, so that undefined ones stay so."""
    data = move(*map(data_of, values))
    if not any(isinstance(value, Partial) for value in values):
        return data
    return combine(data, move(*map(undefined_of, values)))


def check_bounds(index: Index, shape: Sequence[int]) -> None:
    for axis, (positions, size) in enumerate(zip(index, shape, strict=False)):
        if isinstance(positions, np.ndarray):
            outside = bool(np.count_nonzero(positions.astype(np.uint64) >= size))
        else:
            outside = not 0 <= int(positions) < size
        if outside:
            raise Halt("out-of-bounds", f"an index lies outside dimension {axis}, of size {size}")


def check_window(offsets: Sequence[int], sizes: Sequence[int], steps: Sequence[int], shape: Sequence[int]) -> None:
    for axis, (offset, size, step, extent) in enumerate(zip(offsets, sizes, steps, shape, strict=True)):
        if size < 0 or (size and not (0 <= offset < extent and 0 <= offset + (size - 1) * step < extent)):
            window = f"offset {offset}, size {size} and stride {step}"
            raise Halt("out-of-bounds", f"a slice with {window} leaves dimension {axis}, of size {extent}")


class Scratch:
    """A private copy of a value, read and written like a buffer."""

    def __init__(self, value: Any) -> None:
        self.data = np.array(data_of(value))
        self.undefined = np.array(undefined_of(value))
        self.shape = self.data.shape

    def read(self, index: Index = ()) -> Any:
        check_bounds(index, self.shape)
        return combine(self.data[index].copy(), self.undefined[index].copy())

    def write(self, value: Any, index: Index = ()) -> None:
        check_bounds(index, self.shape)
        self.data[index] = data_of(value)
        self.undefined[index] = isinstance(value, Partial) and value.undefined

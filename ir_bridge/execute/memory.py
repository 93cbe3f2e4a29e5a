"""Memory with shadow state: each access is checked against what is known of the bytes that it touches."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ir_bridge.execute.errors import CannotRun, FaultKind, Halt
from ir_bridge.execute.program import DYNAMIC, Type
from ir_bridge.execute.values import GARBAGE_BYTE, Index, Partial, check_bounds, combine, data_of

Origin = Literal["heap", "stack", "argument", "read-only argument", "global", "constant", "tensor"]
LARGEST_ALLOCATION = 2**31
_NOBODY, _SEVERAL = 0, -1


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def lay_out(wanted: Type, shape: Sequence[int]) -> tuple[tuple[int, ...], int, int]:
    """Strides, offset and length in elements of the storage for a buffer of this type and shape."""
    static_strides, static_offset = wanted.layout or ((DYNAMIC,) * len(shape), 0)
    strides: list[int] = []
    span = 1
    for size, stride in zip(reversed(shape), reversed(static_strides), strict=True):
        strides.insert(0, span if stride == DYNAMIC else stride)
        span += strides[0] * (size - 1)
    offset = 0 if static_offset == DYNAMIC else static_offset
    return tuple(strides), offset, offset + span if all(shape) else 0


@dataclass(eq=False)
class Allocation:
    origin: Origin
    name: str
    address: int
    data: np.ndarray
    undefined: np.ndarray
    freed: bool = False


@dataclass(eq=False)
class ParallelLoop:
    """Which iteration of a running parallel loop has read, and which has written, each byte.

    An `async` region and the code that it overlaps count as two iterations.
    """

    iteration: int = _NOBODY
    accesses: dict[Allocation, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def races(self, buffer: "Buffer", index: Index, writes: bool) -> bool:
        if buffer.allocation not in self.accesses:
            size = buffer.allocation.data.size
            self.accesses[buffer.allocation] = np.zeros(size, np.int32), np.zeros(size, np.int32)
        readers, writers = map(buffer.overlay, self.accesses[buffer.allocation])
        read_by_others, written_by_others = (
            (table[index] != _NOBODY) & (table[index] != self.iteration) for table in (readers, writers)
        )
        if writes:
            writers[index] = self.iteration
        else:
            readers[index] = np.where(read_by_others, _SEVERAL, self.iteration)
        return bool(written_by_others.any() or (writes and read_by_others.any()))


class Memory:
    def __init__(self, report: Callable[[FaultKind, str], None]) -> None:
        self.report = report
        self.live: dict[Allocation, None] = {}
        self.parallel_loops: list[ParallelLoop] = []
        self.allocations = self.allocated_bytes = self.copied_bytes = self.live_bytes = self.peak_bytes = 0
        self._next_address = 4096
        self._freed_addresses: dict[int, list[int]] = {}

    def allocate(self, origin: Origin, name: str, wanted: Type, shape: Sequence[int]) -> "Buffer":
        if any(size < 0 for size in shape):
            raise Halt("abort", f"an allocation has the shape {list(shape)}")
        strides, offset, length = lay_out(wanted, shape)
        size = length * wanted.dtype.itemsize
        if size > LARGEST_ALLOCATION:
            raise CannotRun(f"a buffer of {size} bytes is too large to monitor")
        address = self._address(origin, size)
        allocation = Allocation(origin, name, address, np.full(size, GARBAGE_BYTE, np.uint8), np.ones(size, bool))
        if origin in ("heap", "stack"):
            self.live[allocation] = None
            self.allocations += 1
            self.allocated_bytes += size
            self.live_bytes += size
            self.peak_bytes = max(self.peak_bytes, self.live_bytes)
        return Buffer(self, allocation, wanted.dtype, 0, offset, tuple(shape), strides)

    def _address(self, origin: Origin, size: int) -> int:
        # As with malloc, addresses come back, so that a comparison with a dangling pointer goes wrong here too.
        if origin == "heap" and self._freed_addresses.get(size):
            return self._freed_addresses[size].pop()
        address = self._next_address
        self._next_address += (size // 4096 + 1) * 4096
        return address

    def holding(self, origin: Origin, name: str, wanted: Type, contents: np.ndarray) -> "Buffer":
        buffer = self.allocate(origin, name, wanted, contents.shape)
        buffer.data[...] = contents
        buffer.undefined[...] = False
        return buffer

    def free(self, allocation: Allocation) -> None:
        if allocation.origin == "tensor" and not allocation.freed:  # The program may free a `to_buffer`, or leave that.
            allocation.freed = True
        elif allocation.origin != "heap":
            self.report("invalid-free", f"{allocation.name} is freed")
        elif allocation.freed:
            self.report("double-free", f"{allocation.name} is freed again")
        else:
            self.release(allocation)
            self._freed_addresses.setdefault(allocation.data.size, []).append(allocation.address)

    def release(self, allocation: Allocation) -> None:
        allocation.freed = True
        del self.live[allocation]
        self.live_bytes -= allocation.data.size

    def check_access(self, buffer: "Buffer", index: Index, writes: bool) -> None:
        check_bounds(index, buffer.shape)
        allocation = buffer.allocation
        if not all(buffer.shape):
            return
        if allocation.freed:
            self.report("use-after-free", f"{allocation.name} is {'written' if writes else 'read'} after its free")
        if writes and allocation.origin == "read-only argument":
            self.report("read-only-write", f"{allocation.name} is written")
        if writes and allocation.origin == "constant":
            self.report("constant-write", f"{allocation.name} is written")
        for loop in self.parallel_loops:
            if loop.races(buffer, index, writes):
                self.report("race", f"parallel iterations or tasks share a part of {allocation.name} that one writes")


@dataclass(frozen=True, eq=False)
class Buffer:
    """A memref descriptor."""

    memory: Memory
    allocation: Allocation
    dtype: np.dtype[Any]
    base: int  # In bytes from the start of the allocation; only `memref.view` moves it.
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @cached_property
    def data(self) -> np.ndarray:
        return self._view(self.allocation.data, self.dtype)

    @cached_property
    def undefined(self) -> np.ndarray:
        return self.overlay(self.allocation.undefined)

    @property
    def size_in_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def overlay(self, table: np.ndarray) -> np.ndarray:
        """Of a table with an entry per byte of the allocation, the entry of each element's first byte."""
        return self._view(table, table.dtype)

    def _view(self, table: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
        if not all(self.shape):
            return np.empty(self.shape, dtype)
        start = (self.base + self.offset * self.dtype.itemsize) * table.itemsize
        strides = [stride * self.dtype.itemsize * table.itemsize for stride in self.strides]
        try:
            return np.ndarray(self.shape, dtype, table, start, strides)
        except (TypeError, ValueError):
            raise Halt("out-of-bounds", f"a view reaches outside {self.allocation.name}") from None

    def read(self, index: Index = ()) -> Any:
        self.memory.check_access(self, index, writes=False)
        return combine(self.data[index].copy(), self.undefined[index].copy())

    def write(self, value: Any, index: Index = ()) -> None:
        self.memory.check_access(self, index, writes=True)
        self.data[index] = data_of(value)
        self.undefined[index] = isinstance(value, Partial) and value.undefined

    def overlaps(self, other: "Buffer") -> bool:
        return self.allocation is other.allocation and np.shares_memory(self.data, other.data)

    def coincides(self, other: "Buffer") -> bool:
        """Whether each element of one is the same element of the other."""
        return (
            (self.allocation, self.dtype, self.shape) == (other.allocation, other.dtype, other.shape)
            and self.data.ctypes.data == other.data.ctypes.data
            and all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, other.strides, strict=True))
        )

    def conforms(self, wanted: Type) -> bool:
        """Whether what a type states is true of this buffer. Compiled code takes the type's word."""
        if not wanted.admits(self.shape):
            return False
        if wanted.shape is None or not all(self.shape):
            return True
        strides, offset = wanted.layout or (row_major(self.shape), 0)
        stated = zip(self.shape, strides, self.strides, strict=True)
        return offset in (DYNAMIC, self.offset) and all(n == 1 or s in (DYNAMIC, actual) for n, s, actual in stated)

"""Estimate which buffers the planner will use."""

from collections.abc import Iterable
from dataclasses import dataclass

from bufferize.cost.lifetimes import live_bytes
from ir_bridge.ir.ops import Value


@dataclass(slots=True)
class Buffer:
    size: int
    start: int  # The first step that is known to need it.
    end: int  # The step after the last.


class Ledger:
    """It is told the steps from the last one backwards."""

    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        self.changes: list[tuple[int, int, int]] = []  # From a step and before another, so many more bytes are live.
        self._ends: dict[Value, int] = {}
        self._hosts: dict[Value, Buffer] = {}

    def use(self, value: Value, step: int, host: Buffer | None = None) -> bool:
        """Whether this is its last use. It then lies in `host`."""
        if value in self._ends:
            return False
        self._ends[value] = step
        if host:
            self._hosts[value] = host
        return True

    def define(self, value: Value, step: int, size: int) -> Buffer:
        buffer = self._hosts.get(value)
        if buffer is None or buffer.size < size:
            end = self._ends.get(value, step) + 1
            self.buffers.append(buffer := Buffer(size, end, end))
        self.changes.append((step, buffer.start, buffer.size))
        buffer.start = min(step, buffer.start)
        return buffer


def summed(changes: Iterable[tuple[int, int, int]], steps: int) -> list[int]:
    """Each change ends before its second step."""
    return live_bytes(((start, end - 1, size) for start, end, size in changes if start < end), steps)[:steps]

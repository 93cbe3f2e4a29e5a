"""The text of the function that is being written. Whatever is left unused is removed afterwards, by MLIR."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np


@dataclass(eq=False)
class Block:
    depth: int
    lines: list[str] = field(default_factory=list)
    shared: dict[str, str] = field(default_factory=dict)  # The result of each op that need be written only once.

    def __str__(self) -> str:
        return "\n".join(self.lines)


class Writer:
    def __init__(self) -> None:
        self.entry = self.block = Block(0)
        self.origin = "main"  # The node that is being lowered, which becomes the location of its ops.
        self.weights: dict[str, np.ndarray] = {}  # By the name of their resource. They never pass through text.
        self.atoms: dict[Any, Any] = {}
        self.numbers = count()


_writer: ContextVar[Writer] = ContextVar("writer")
current = _writer.get


@contextmanager
def writing() -> Iterator[Writer]:
    token = _writer.set(Writer())
    try:
        yield current()
    finally:
        _writer.reset(token)


@contextmanager
def inside(block: Block | None = None) -> Iterator[Block]:
    """Write to this block, or to a new one. The op that holds it is written afterwards."""
    writer = current()
    outer = writer.block
    writer.block = block or Block(outer.depth + 1)
    try:
        yield writer.block
    finally:
        writer.block = outer


def fresh() -> str:
    return f"%v{next(current().numbers)}"


def write(text: str, results: int = 0) -> list[str]:
    names, writer = [fresh() for _ in range(results)], current()
    writer.block.lines.append(f"{', '.join(names)}{' = ' if names else ''}{text} loc({quoted(writer.origin)})")
    return names


def value(text: str) -> str:
    return write(text, 1)[0]


def shared_value(text: str, block: Block) -> str:
    if text not in block.shared:
        with inside(block):
            block.shared[text] = value(text)
    return block.shared[text]


def terminate(terminator: str, names: Iterable[str], types: Iterable[str]) -> None:
    operands = ", ".join(names)
    write(f"{terminator} {operands} : {', '.join(types)}" if operands else terminator)


def quoted(text: str) -> str:
    characters = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}" for byte in text.encode())
    return f'"{"".join(characters)}"'

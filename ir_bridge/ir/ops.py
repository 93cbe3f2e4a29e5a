"""MLIR's structure as plain Python objects: the input, the described program and the output all use them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ir_bridge.ir.types import TensorType, Type


@dataclass(eq=False, slots=True, repr=False)
class Value:
    type: Type
    owner: Op | None = None  # None for a block argument.
    block: Block | None = None
    number: int = -1  # Unique among the values and ops of a described function.
    # The rest is set only for a tensor that is to get a buffer.
    buffered: bool = False
    shape: tuple[Any, ...] | None = None  # Of `model.indices`. None when even the rank is unknown.
    space: str | None = None

    @property
    def tensor(self) -> TensorType:
        assert isinstance(self.type, TensorType)
        return self.type

    @property
    def sizes(self) -> tuple[Any, ...]:
        assert self.shape is not None
        return self.shape

    def __repr__(self) -> str:
        return f"%{self.number}"


@dataclass(eq=False, slots=True, repr=False)
class Op:
    name: str
    operands: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)  # MLIR attributes, or their text.
    regions: list[list[Block]] = field(default_factory=list)
    location: Any = None  # An MLIR location.
    successors: tuple[Block, ...] = ()
    original: Any = None  # The MLIR op, where this one is to be cloned and not rebuilt.
    has_tensors: bool = False  # Among its operands and results, or anywhere inside.
    label: str = ""  # What users call it: its number in the input function, then a part if it was split.
    source: Op | None = None  # The op of the input that it stands for.
    source_part: int = 0  # Which of the ops that stand for it, from 1 on.
    behaviour: object = None  # One of `model.behaviour`, if the op is described and has tensors.
    block: Block | None = None
    number: int = -1

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def body(self) -> Block:
        return self.regions[0][0]

    @property
    def blocks(self) -> list[Block]:
        return [block for region in self.regions for block in region]

    @property
    def own_blocks(self) -> list[Block]:
        """Without those that a described op shares with the input, since they hold no tensors."""
        return [block for region in self.regions for block in region if block.owner is self]

    def ancestor(self, block: Block | None) -> Op | None:
        """The op of that block which is or contains this one."""
        op: Op | None = self
        while op is not None and op.block is not block:
            op = op.block.owner if op.block else None
        return op

    def __repr__(self) -> str:
        return f"{self.name}#{self.label}"


@dataclass(eq=False, slots=True, repr=False)
class Block:
    arguments: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    owner: Op | None = None
    depth: int = 0
    numbers: range | None = None  # In a described function, those of all that it contains.

    @property
    def terminator(self) -> Op:
        return self.ops[-1]

    @property
    def parent(self) -> Block | None:
        return self.owner.block if self.owner else None

    def encloses(self, other: Block | None) -> bool:
        """Whether `other` is this block or lies inside it."""
        if self.numbers and other and other.numbers:
            return other.numbers.stop - 1 in self.numbers
        while other is not None and other.depth > self.depth:
            other = other.parent
        return other is self


def walk(blocks: list[Block]) -> Iterator[Op]:
    """Every op in these blocks, parents first."""
    pending = [op for block in reversed(blocks) for op in reversed(block.ops)]
    while pending:
        op = pending.pop()
        yield op
        if op.regions:
            pending += [child for block in reversed(op.blocks) for child in reversed(block.ops)]


def used_values(op: Op) -> Iterator[Value]:
    """The operands of the op and of all that it contains."""
    yield from op.operands
    if op.regions:
        for child in walk(op.blocks):
            yield from child.operands


def captured(op: Op) -> list[Value]:
    """The values from outside that its regions use."""
    nested = list(walk(op.blocks))
    inner = {argument for owner in (op, *nested) for block in owner.blocks for argument in block.arguments}
    inner.update(result for child in nested for result in child.results)
    return list(dict.fromkeys(value for child in nested for value in child.operands if value not in inner))


def label_ops(function: Op) -> None:
    """Number them as the input has them. Those that have a label keep it."""
    for number, op in enumerate(walk(function.blocks)):
        op.label = op.label or str(number)

"""A rewrite as plain data: tensors of the input, and the terms that take their place.

The terms are those of `rules/core/terms.egg`. Their sizes and offsets are in the symbols of the function as written.
Those of `rules/ops/structured.egg` have become these:

- `Structured`: a new `op`, on its operands. Further ones are the tensors that its body loads from, and its words are
  the body's names for those
- `Constant`: a scalar `op`
- `Early`: its operand, whose element type is its word
- `Loop`: the inits, each `State` and their next values. Its words are the counter, the limit, a block's size, and
  the states' element types. `Result`: the one of that loop whose position is its word
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.places import Box, Step


@dataclass(frozen=True, eq=False, slots=True)
class Term:
    kind: str  # Its constructor. `With` and `Again` are gone: they only give a `Compute` other operands.
    operands: tuple[Term, ...] = ()  # Of `Compute`, one for each operand of its op.
    step: Step | None = None  # The view, the window or the shape.
    value: Value | None = None  # Of `Value`: one of the input. Of `Compute`: the tensor, as it is described.
    loop: Op | None = None  # Of `Carried` and `First`: one of the input.
    words: tuple[Any, ...] = ()  # Its constructor's other columns.
    op: Op | None = None

    def parts(self) -> Iterator[Term]:
        """Itself and all that it is made of, each once."""
        return iter(post_order([self], lambda term: term.operands))


class Change(NamedTuple):
    target: Value  # Of the input.
    term: Term
    after: Op | None = None  # The op of the input from which on it holds. None for wherever the target is defined.


@dataclass(eq=False)
class Rewrite:
    identifier: str  # Of its decision.
    rule: str  # That offers it.
    rules: tuple[str, ...]  # All that made its terms.
    op: Op  # Of the input, where it stands.
    changes: list[Change]
    continuations: dict[Term, Term] = field(default_factory=dict)  # The next value of each `Carried`.
    builds_ops: bool = False  # It has arithmetic of its own, and not just pieces of the input's.


class Replacement(NamedTuple):
    """What a change has become in a described function. The checker must show that the two are equal."""

    old: Value
    new: Value
    rewrite: Rewrite
    assertions: tuple[Op, ...] = ()  # They were in the body of the old one's op, and the new one's must have them.


class Piece(NamedTuple):
    """What a rewrite's op computes of an op as written."""

    label: tuple[Op, int]  # The op of the input, and which of its structured ops.
    window: Box
    scalar_ops: int  # For each point of its loops.
    loops: int  # How many are around that op.
    elements: float  # The least that its whole result has.


class Malformed(Exception):
    """A term makes no program anywhere."""


class Unbuildable(Exception):
    """A term does not make a program where it is to stand."""

    def __init__(self, message: str, rewrites: Sequence[Rewrite] = ()) -> None:
        super().__init__(message)
        self.rewrites = rewrites  # Those at fault, if that is known.


class Mistyped(Unbuildable):
    """A part of a term has another rank, size or element type than its place calls for, wherever it would stand."""

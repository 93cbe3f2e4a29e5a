"""What each op of a described function does with buffers. Nothing downstream looks at an op's name.

Wherever a tensor must be in a buffer that suits an op (a destination, a loop's init, a returned value), a `Hold`
comes first. All placement decisions belong to holds; every other op works where its operands lie.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ir_bridge.ir.attributes import AffineMap
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import AffineLayout, Layout, MemRefType
from ir_bridge.model.indices import Index, Shape
from ir_bridge.model.places import Box, Step


@dataclass(slots=True)
class Hold:
    """Gives its operand's contents a buffer. Without an operand the contents are undefined."""

    user: Op | None = None  # The op that asked for it.
    pinned: bool = False  # It must be the operand's own buffer.
    anchored: bool = False  # It should be, at any price, unless that buffer may not be written.
    explicit: bool = False  # The program asked for a new buffer and a copy.
    escapes: bool = False  # The program gets the buffer as a memref.
    layout: Layout | AffineLayout | None = None  # Of a new buffer, where its user does not take a dense one.
    unguarded: bool = False  # We added it, so nothing keeps its sizes from being negative.


@dataclass(slots=True)
class View:
    step: Step | None  # None for a cast.


@dataclass(slots=True)
class Alias:
    """The same buffer with another rank, where one of the two ranks is unknown."""

    needs_identity: bool = False


@dataclass(slots=True)
class Constant:
    value: Any
    splat: Value | None


@dataclass(slots=True)
class Foreign:
    """A tensor that lies in a memref of the program, or in a global."""

    key: Value | str
    type: MemRefType
    writable: bool
    is_staged: bool = False  # The program copies it from there, and is free to change the memref afterwards.


@dataclass(slots=True)
class Spelled:
    """An op without a destination. Each operand is one way to spell it with destinations."""

    pieces: tuple[Value, ...] = ()  # Of a concatenation.
    axis: int = 0


@dataclass(slots=True)
class Read:
    slot: int
    part: Box | None = None
    layout: Layout | AffineLayout | None = None  # What the op demands of the buffer.
    contents: bool = True  # False where only that demand is left.


@dataclass(slots=True)
class Write:
    slot: int
    result: Value | None
    covers: bool  # It writes every element.
    reads: bool = False  # It uses the old value of an element that it writes.
    part: Box | None = None
    pointwise: tuple[int, ...] = ()  # Slots, its own too, read only at the element being written.
    layout: Layout | AffineLayout | None = None


@dataclass(slots=True)
class Loops:
    """The loop nest of a structured op."""

    inputs: int
    maps: list[AffineMap]  # One per operand.
    sizes: list[Index | None]
    axes: list[list[int | None]] | None  # Per operand and axis, the loop that walks it, if each has at most one.
    uses_index: bool
    keeps_operands: bool  # It names a library function, which expects these operands and loops.


@dataclass(slots=True)
class Access:
    """Reads and writes its tensor operands where they lie."""

    reads: list[Read] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    loops: Loops | None = None
    fill: Value | None = None  # The scalar that every element of the result equals.
    remap: tuple[int, Box | None] | None = None  # The result equals this view of this slot; None for a plain copy.
    copies: bool = False  # It does nothing but copy one operand.
    repeats_body: bool = False  # Its region works on tensors, once per element.
    lends: tuple[int, ...] = ()  # Slots whose buffers it hands out, as memrefs or to an op that stays on tensors.
    has_effect: bool = False
    needs_unit_stride: bool = False  # No view may give the last axis of an operand another stride.


@dataclass(slots=True)
class Insert:
    """Moves operand 0 into a window of operand 1. In a parallel loop, it has no result."""

    window: Box | None  # None for the whole destination.
    keeps_copy: bool = False
    exclusive: bool = True  # Nothing else reaches the destination, so it may be written early.


@dataclass(slots=True)
class Join:
    """A tensor that control flow hands over: a block argument, or a result of a loop or a branch."""

    op: Op
    sources: list[tuple[Value, Op]]  # Each with the op that hands it over.
    carried: bool = False  # A loop's argument: the init, then the value from the iteration before, if any.
    follows: Value | None = None  # For the result of a counted loop: its argument.
    spare_for: Value | None = None  # A second buffer without contents, to alternate with this carried tensor.
    contentless: bool = False


@dataclass(slots=True)
class BufferSwap:
    """The spare buffer of the next iteration. The operands: the carried buffer, the spare, and the next value."""


@dataclass(slots=True)
class Loop:
    parallel: bool = False
    trips: int | None = None
    induction: tuple[Index, int] | None = None  # The variable and its constant step.
    limits: tuple[Index, Index] | None = None  # The variable's first value, and the one that it stays below.
    hoists: bool = True  # Its scratch buffers may be allocated outside.
    opaque: bool = False  # It is any op that only contains tensor code.
    sealed: bool = False  # Of the tensors outside, it may use only those that it names: no other is kept for it.


@dataclass(slots=True)
class Branch:
    """Runs at most one of its regions, once."""


@dataclass(frozen=True, slots=True)
class Parameter:
    type: MemRefType
    reads: bool
    writes: bool
    offered: bool  # The callee's program uses it as a destination.
    lent: bool = False  # A memref of its buffer may outlive the call.
    late: bool = False  # Its buffer is used after the callee may have written a memref.


@dataclass(frozen=True, slots=True)
class Outcome:
    """Where a function's tensor result may lie."""

    type: MemRefType
    arguments: frozenset[int] = frozenset()
    buffers: frozenset[int] = frozenset()  # New ones, named by the first result that may lie in them.
    constants: tuple[Any, ...] = ()
    foreign: bool = False
    is_argument: int | None = None  # It is this argument's buffer, always and wholly.
    is_result: int | None = None  # Likewise for an earlier result.
    derives_from: frozenset[int] = frozenset()  # The arguments that it is a view or an update of, as written.
    borrows: bool = False  # It may lie in an argument by our choice.


@dataclass(frozen=True, slots=True)
class Summary:
    """What a caller knows of a function. Entries that are no tensors are None."""

    parameters: tuple[Parameter | None, ...]
    outcomes: tuple[Outcome | None, ...]
    effects: bool
    stores: bool = False  # What it lends may be kept even if its results are dropped.
    loans: tuple[tuple[int, Outcome], ...] = ()  # By position, the memref results that are surely tensors' buffers.

    def outcome(self, number: int) -> Outcome | None:
        """Of a tensor or a memref."""
        return self.outcomes[number] or dict(self.loans).get(number)


@dataclass(slots=True)
class Call(Access):
    summary: Summary = field(kw_only=True)


@dataclass(slots=True)
class Return(Access):
    pass


@dataclass(slots=True)
class Keep(Access):
    """Stands where a region that runs later is done with its operands. It becomes no code."""


@dataclass(slots=True)
class Size:
    """Gives a size of a tensor, without touching its buffer. With several, the operand chooses."""

    sizes: Shape


@dataclass(slots=True)
class Yield:
    """A terminator that hands tensors to joins."""


Behaviour = (
    Hold | View | Alias | Constant | Foreign | Spelled | Access | Insert | BufferSwap | Loop | Branch | Size | Yield
)

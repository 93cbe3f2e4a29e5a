"""A plan: a described function in its final order, with a place for each tensor. It is plain data."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from math import prod
from typing import Any, NamedTuple

from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.model.behaviour import Access, Hold, Insert
from ir_bridge.model.function import Function
from ir_bridge.model.indices import Index
from ir_bridge.model.lanes import Lane
from ir_bridge.model.places import Box, Place, Root, Step, leaves


class Kind(StrEnum):
    """The primitives that the checker and the emitter know. `rules/core/vocabulary.egg` explains each."""

    NEW_BUFFER = "NewBuffer"
    HOISTED_BUFFER = "HoistedBuffer"
    IN_PLACE = "InPlace"
    OVERWRITE = "Overwrite"
    INTO = "Into"

    ALREADY_THERE = "AlreadyThere"
    COPY = "Copy"
    FILL = "Fill"
    COPY_AROUND = "CopyAround"
    FILL_AROUND = "FillAround"
    DISCARD = "Discard"
    READ_AS_INPUT = "ReadAsInput"
    SHIFT = "Shift"

    COMPUTED = "Computed"
    SAME = "Same"
    VIEW_OF = "ViewOf"
    ARRANGED = "Arranged"
    STAY = "Stay"
    PASS = "Pass"
    RELEASE = "Release"
    UNUSED = "Unused"

    # These only steer the extractor.
    VIA = "Via"
    VIA_ALL = "ViaAll"
    FOUND = "Found"
    RUNS = "Runs"
    BEFORE = "Before"


COPYING = (Kind.COPY, Kind.COPY_AROUND, Kind.SHIFT)
FILLING = (Kind.FILL, Kind.FILL_AROUND)
AROUND = (Kind.COPY_AROUND, Kind.FILL_AROUND)
STAND_INS = (Kind.SAME, Kind.VIEW_OF, Kind.ARRANGED)
BORROWING = (*STAND_INS, Kind.INTO, Kind.OVERWRITE)  # They put a tensor where the program does not.
Term = tuple[Any, ...]  # Of the e-graph: a constructor's name, then numbers and terms.


@dataclass(eq=False, slots=True, repr=False)
class Primitive:
    kind: Kind
    op: Op
    source: Value | None = None  # The tensor whose place or contents it takes; for a fill, the scalar.
    steps: tuple[Step, ...] = ()  # The views that lead from the source's place to its own.
    rules: tuple[str, ...] = ()
    name: str = ""  # Unique among the options of its decision.
    term: Term = ()
    transpose: Op | None = None  # For `Into`, the one in whose result it lies.

    def __repr__(self) -> str:
        return f"{self.op.label}={self.name}"


@dataclass(eq=False, slots=True)
class Arena:
    block: Block
    space: str | None
    size: int = 0
    on_stack: bool = False
    takes_guests: bool = False  # It has buffers of the default memory space too, which are cheaper here.
    unit: int = 1  # Each offset in it is a multiple of this, and its own address must be.
    ends: tuple[Index, ...] = ()  # If any, their greatest is its size on entry. `size` is a bound or a guess.
    passed_at: int | None = None  # Its offset in the workspace, if it lies in the one that the caller passes.
    lanes: tuple[Lane, ...] = ()  # There, each iteration of these parallel loops has a copy of it.

    @property
    def stride(self) -> int:
        """From one copy to the next."""
        return -(-self.size // self.unit) * self.unit

    @property
    def footprint(self) -> int:
        return self.size + self.stride * (prod(lane.most_trips for lane in self.lanes) - 1)


class Workspace(NamedTuple):
    size: int
    alignment: int


@dataclass(frozen=True, slots=True)
class Suballocation:
    """A buffer that is not allocated on its own: it is a range of an arena, or of another buffer."""

    host: Arena | Root
    offset: int = 0  # In a buffer of bytes, wider elements start at the next address that suits them.
    rule: str = ""
    starts: tuple[Index, ...] = ()  # If any, the offset is their greatest, and `offset` is an estimate.


STORAGE = ("OnStack", "InArena", "OnHeap", "InSpace")  # Of these the first one counts.
PERMISSIONS = ("RunEarly", "SplitLoops", "Lend", "AtBound", "ShareArms", "HoldOneSlab", "Retype", *STORAGE)


@dataclass(frozen=True)
class Permissions:
    """What the rules let the later stages do, by the number of an op or a tensor. Most give the rules behind it."""

    runs_early: dict[int, tuple[str, ...]]
    splits: dict[int, tuple[str, ...]]
    lends: dict[int, tuple[str, ...]]
    slabs: dict[int, tuple[int, tuple[str, ...]]]  # With the bytes of the least slab.
    retypes: dict[tuple[int, int], str]  # By hold and input, a rule.
    storage: dict[int, tuple[str, str | None, str]]  # The constructor, a memory space, and a rule.
    at_bound: dict[int, tuple[str, ...]]
    arms: dict[int, tuple[str, ...]]


@dataclass(eq=False)
class Plan:
    function: Function
    order: dict[Block, list[Op]]  # The ops that run, and those whose result another tensor stands in for.
    running: set[Op]
    forms: dict[Value, Primitive]  # For a hold, its destination.
    arrivals: dict[Op, Primitive]
    places: dict[Value, Place]
    moves: list[Primitive] = field(default_factory=list)
    splits: dict[Op, dict[int, tuple[int, ...]]] = field(default_factory=dict)  # Per op and loop, its factors.
    suballocations: dict[Root, Suballocation] = field(default_factory=dict)
    steps: dict[Op, int] = field(default_factory=dict)  # Ops that run on so many parts of their result, one by one.
    alignment: int = 64  # Bytes; 0 leaves it to the allocator.
    workspace: Arena | None = None  # The first arena that the caller passes in the default memory space.

    def arenas(self) -> list[Arena]:
        return list(dict.fromkeys(one.host for one in self.suballocations.values() if isinstance(one.host, Arena)))

    def workspaces(self) -> dict[str | None, Workspace]:
        """What the caller passes, by memory space. The default space comes first, even if nothing lies in it."""
        found: dict[str | None, Workspace] = {}
        for arena in self.arenas():
            if arena.passed_at is not None:
                size, alignment = found.get(arena.space, (0, 1))
                found[arena.space] = Workspace(max(size, arena.passed_at + arena.footprint), max(alignment, arena.unit))
        spaces = [None, *sorted(filter(None, found))] if self.function.takes_workspace else []
        return {space: found.get(space, Workspace(0, self.alignment or 1)) for space in spaces}

    def room(self, root: Root) -> Index | None:
        """The bytes that a buffer needs in an arena, if they are known when the function is entered."""
        width = root.value.tensor.element.size
        return None if root.shape is None or width is None else self.function.sizes.room(root.shape, width)

    def ops(self) -> Iterator[Op]:
        """In the order of the emitted text."""
        pending = self.order[self.function.body][::-1]
        while pending:
            yield (op := pending.pop())
            for block in reversed(op.blocks) if op.regions else ():
                pending += reversed(self.order.get(block, ()))

    def operands(self, op: Op) -> list[tuple[int, Value]]:
        """Each operand with its slot. An init that is read as an input comes once more, at the end."""
        operands = list(enumerate(op.operands))
        for slot, value in enumerate(op.operands):
            arrival = value.owner and self.arrivals.get(value.owner)
            if arrival and arrival.kind is Kind.READ_AS_INPUT and arrival.source:
                operands.append((slot, arrival.source))
        return operands

    def written(self, op: Op) -> list[Value]:
        """The tensors into whose places a running op writes."""
        if isinstance(op.behaviour, Access):
            return [op.operands[write.slot] for write in op.behaviour.writes]
        moves = op in self.arrivals and self.arrivals[op].kind in (*COPYING, *FILLING)
        if moves and self.arrivals[op].kind in AROUND:
            moves = bool(frame(next_window(op), op.result))
        return [self.transfer(op)[1]] if moves else []

    def host(self, root: Root) -> Root | Arena:
        """What is really allocated for a buffer."""
        return self.suballocations[root].host if root in self.suballocations else root

    def hosts(self, values: Iterable[Value]) -> set[Root | Arena]:
        """Of all the buffers in which any of these tensors may lie."""
        seen: set[Root] = set()
        return {self.host(leaf.root) for value in values for leaf in leaves(self.places[value], seen)}

    def transfer(self, op: Op) -> tuple[Value | None, Value, Box | None]:
        """What a hold or an insertion moves, into which tensor, and into which window of it."""
        if isinstance(op.behaviour, Insert):
            return op.operands[0], op.operands[1], op.behaviour.window
        return op.operands[0] if op.operands else None, op.result, None


def next_window(hold: Op) -> Box:
    """The window of the insertion that asked for this hold."""
    assert isinstance(hold.behaviour, Hold) and hold.behaviour.user is not None
    insert = hold.behaviour.user.behaviour
    assert isinstance(insert, Insert) and insert.window is not None
    return insert.window


def frame(window: Box, whole: Value) -> list[Box]:
    """The strips that cover everything but a window with unit strides, each element once."""
    offsets: list[Index] = [0] * len(whole.sizes)
    sizes, strips = list(whole.sizes), []
    for axis, (start, extent) in enumerate(zip(window.offsets, window.extents, strict=True)):
        for first, size in ((0, start), (start + extent, whole.sizes[axis] - start - extent)):
            if size != 0:
                strips.append(
                    Box.window(
                        [*offsets[:axis], first, *offsets[axis + 1 :]], [*sizes[:axis], size, *sizes[axis + 1 :]]
                    )
                )
        offsets[axis], sizes[axis] = start, extent
    return strips


def lends(op: Op) -> list[Value]:
    """The tensors whose buffers can still be reached after the op, by other names."""
    return [op.operands[slot] for slot in op.behaviour.lends] if isinstance(op.behaviour, Access) else []

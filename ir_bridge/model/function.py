"""A described function: its ops with their behaviour, and what is known of it as a whole."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ir_bridge.ir.detours import Detour
from ir_bridge.ir.errors import Rejection, SourceLocation
from ir_bridge.ir.ops import Block, Op, Value, walk
from ir_bridge.ir.types import MemRefType
from ir_bridge.mlir.read import Module
from ir_bridge.model.behaviour import Join
from ir_bridge.model.indices import Index
from ir_bridge.model.integers import Described
from ir_bridge.model.memory import Memory
from ir_bridge.model.settings import BoundaryLayout, Settings
from ir_bridge.model.sizes import Sizes
from ir_bridge.model.terms import Piece, Replacement, Rewrite

FREE_TENSOR = "bufferization.dealloc_tensor"


@dataclass(slots=True)
class Argument:
    position: int
    type: MemRefType
    writable: bool | None  # None until the program's own use of it has decided.
    offered: bool = False  # The program uses it as a destination.
    result: int | None = None  # The input has no such argument: callers pass the buffer for this result.
    is_spare: bool = False  # It does not, but only callers in the module can tell whether it is written.


class Unbounded(NamedTuple):
    """Why the bytes that are allocated at one time have no bound."""

    location: SourceLocation
    fact: str
    remedy: str
    spaces: frozenset[str | None] = frozenset()  # The memory spaces that it may concern.


class Usage(NamedTuple):
    """What one call does, with its callees."""

    allocations: int = 0
    allocated: int = 0
    copied: int = 0
    price: int = 0  # Apart from the peak.
    peak: int = 0
    returned: tuple[int, ...] = ()  # For each result, the bytes of the allocation that it may lie in.
    kept: int = 0  # The other bytes that may still be allocated afterwards.
    spaces: tuple[tuple[str | None, int], ...] = ()  # The peak in each memory space.
    stack: int = 0  # Further bytes that an op leaves allocated, until its function returns.
    unbounded: tuple[Unbounded, ...] = ()  # If any, the peak is only an estimate.
    recurs: frozenset[Op] = frozenset()  # Callees that are not counted yet, since they lead back to the caller.
    held: int = 0  # The most bytes that are allocated while one of those runs.
    is_assumed: bool = False  # Its sums rest on an assumed trip count.

    def plus(self, other: "Usage", times: int) -> "Usage":
        sums = (own + times * theirs for own, theirs in zip(self[:4], other[:4], strict=True))
        return self._replace(**dict(zip(self._fields, sums, strict=False)))  # type: ignore[arg-type]


@dataclass(eq=False)
class Function:
    name: str
    op: Op
    module: Module
    settings: Settings
    is_public: bool
    is_called: bool
    result_layout: BoundaryLayout
    arguments: dict[Value, Argument]
    joins: dict[Value, Join]
    memory: Memory
    label: str = ""  # What identifiers call it: its name, with a suffix if a function of another module has that too.
    ops: list[Op] = field(default_factory=list)  # Parents first; nothing from inside an op without tensors.
    tensors: list[Value] = field(default_factory=list)
    uses: dict[Value, list[tuple[Op, int]]] = field(default_factory=dict)
    ends: dict[Block, int] = field(default_factory=dict)  # The last number inside each block.
    indices: dict[Value, Index] = field(default_factory=dict)  # What its integers are known to be.
    effects: set[Op] = field(default_factory=set)  # These keep their order.
    always: set[Op] = field(default_factory=set)  # These run whenever their block does.
    measured: set[Value] = field(default_factory=set)  # Tensors whose sizes only their own buffer tells.
    watched: set[Value] = field(default_factory=set)  # Tensors at home in memory that others can see.
    anchored: set[Value] = field(default_factory=set)  # Those of them whose updates are meant to land there.
    usages: dict[Op, Usage] = field(default_factory=dict)  # Of its calls, and of the program's own allocations.
    trips: dict[Op, Any] = field(default_factory=dict)  # The cost model's bounds for its loops, once asked for.
    described: dict[Value, Value] = field(default_factory=dict)  # What each tensor of the input has become.
    requested: set[Value] = field(default_factory=set)  # Tensors whose buffers the program has asked for.
    replacements: list[Replacement] = field(default_factory=list)
    added: dict[Op, Rewrite] = field(default_factory=dict)  # The ops that rewrites have made.
    pieces: dict[Value, list[Piece]] = field(default_factory=dict)  # By the results of those that compute.
    doubts: dict[Rewrite, Rejection] | None = None  # The checker's verdict on them, once it has one.
    _shared: list[tuple[Op | Value, Block | None, int, Op | None]] = field(default_factory=list)

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes(Described(self.op, self.ops, self.tensors, self.indices, self.joins))

    @cached_property
    def names(self) -> dict[Value, Value]:
        """The first tensor of the input that each described one stands for."""
        return {value: name for name, value in reversed(self.described.items())}

    @cached_property
    def loops(self) -> dict[Op, Op]:
        """The counted, sequential ones, by their ops in the input."""
        return {op.source: op for op in self.ops if op.source and op.name in ("scf.for", "affine.for") and op.behaviour}

    @cached_property
    def homes(self) -> dict[Op, Block]:
        """The block of each op of the input that has tensors."""
        return {op.source: op.block for op in self.ops[::-1] if op.source and op.block and op.source_part == 1}

    @cached_property
    def replaced(self) -> dict[Value, Value]:
        return {replacement.new: replacement.old for replacement in self.replacements}

    def remember_scalars(self) -> None:
        values = (v for op in self.ops for v in (*op.results, *(a for b in op.own_blocks for a in b.arguments)))
        scalars = [value for value in (*self.body.arguments, *values) if not value.buffered]
        self._shared = [(value, value.block, value.number, value.owner) for value in scalars]
        self._shared += [(op, op.block, op.number, None) for op in self.ops if op.behaviour is None]

    def reclaim_scalars(self) -> None:
        """All descriptions of one function share its scalars, which know their place in only one."""
        for thing, block, number, owner in self._shared:
            thing.block, thing.number = block, number
            if isinstance(thing, Value):
                thing.owner = owner

    @property
    def body(self) -> Block:
        return self.op.body

    @property
    def detours(self) -> tuple[Detour, ...]:
        return self.module.detours.get(self.op.source or self.op, ())

    @cached_property
    def frees(self) -> bool:
        """MLIR's deallocation refuses a function that frees anything, so such a one must free all its buffers."""
        ops = walk((self.op.source or self.op).blocks) if self.settings.bufferizes(FREE_TENSOR) else ()
        return self.settings.dealloc or any(op.name == FREE_TENSOR for op in ops)

    @cached_property
    def takes_workspace(self) -> bool:
        """Whether its caller passes its arena. A call inside the module has none to pass."""
        if not (self.settings.workspace_arg and self.is_public) or self.is_called:
            return False
        calls = self.memory.calls
        return self.op.source not in calls.called and not any(self.op.source in some for some in calls.taken.values())

    def locate(self, op: Op | None) -> SourceLocation:
        return self.module.locate(op or self.op)

    def definer(self, value: Value) -> Op:
        assert value.block is not None
        return value.owner or value.block.owner or self.op

    def sees(self, op: Op, value: Value) -> bool:
        """Whether the value's definition dominates the op."""
        return value.block is not None and value.number < op.number <= self.ends.get(value.block, -1)

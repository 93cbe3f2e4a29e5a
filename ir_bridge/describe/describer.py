"""The tools with which an op's model builds its part of the described function."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ir_bridge.describe.scalars import Scalars
from ir_bridge.describe.symbol_tables import SymbolTable
from ir_bridge.ir.dialects import SPARSE
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import OtherType, TensorType, Type
from ir_bridge.mlir.read import Module
from ir_bridge.model.behaviour import Behaviour, Hold, Insert, Join, Keep, Read, Spelled, Summary, View
from ir_bridge.model.indices import Index, Shape, Symbol, static_shape, symbols, variable
from ir_bridge.model.memory import Memory
from ir_bridge.model.places import Box, Step
from ir_bridge.model.settings import Settings
from ir_bridge.model.terms import Piece, Replacement, Rewrite

Model = Callable[["Describer", Op], None]
MODELS: dict[str, Model] = {}  # By op name; `dialect.*` stands for the rest of a dialect, and `*` for all else.
_PARTS_OF_FORALL = ("scf.forall.in_parallel", "tensor.parallel_insert_slice")  # They go with their loop.


def describes(*names: str) -> Callable[[Model], Model]:
    def register(model: Model) -> Model:
        MODELS.update(dict.fromkeys(names, model))
        return model

    return register


@dataclass
class Environment:
    """What surrounds the function."""

    module: Module
    table: SymbolTable  # Of the module that holds it.
    donated: Callable[[str, int], bool]
    settings: Settings
    models: dict[str, Model]  # Of the user's own ops.
    labels: dict[Op, str]
    has_spares: bool  # A private function may overwrite arguments that are no destinations, and take further ones.
    summaries: dict[str, Summary] = field(default_factory=dict)
    recursive: set[str] = field(default_factory=set)
    out_results: set[int] = field(default_factory=set)  # Of the function at hand: those whose buffers callers pass.

    @cached_property
    def memory(self) -> Memory:
        return Memory(self.table.symbols)


class Describer:
    def __init__(self, environment: Environment, function: Op, varying: set[Value]) -> None:
        self.environment, self.settings, self.function = environment, environment.settings, function
        self.varying = varying  # Carried tensors of the input that are known to change size.
        self.writes_memory = False  # The function may change or free a memref.
        self.scalars = Scalars()
        self.block = Block()
        self.source = Op("")
        self.joins: dict[Value, Join] = {}
        self.opaque: set[Value] = set()  # Tensors of the input that stay tensors.
        self.poison: set[Value] = set()
        self.explicit: set[Value] = set()  # Buffers that the program allocated itself, and their views.
        self.materialized: list[Value] = []
        self.kept: dict[Op, list[Value]] = {}  # What regions that run later use, by the op that ends that.
        self.steps: dict[Op, Callable[[], object]] = {}  # What a rewrite does in place of describing an op.
        self.taken_over: dict[Op, Callable[[], object]] = {}  # Ops on memrefs that stand for ops on tensors.
        self.replacements: list[Replacement] = []
        self.added: dict[Op, Rewrite] = {}  # The outermost ops that rewrites have made.
        self.pieces: dict[Value, list[Piece]] = {}
        self.renamed: dict[Value, Value] = {}
        self._awaiting: list[Hold] = []

    def describe(self, ops: Sequence[Op]) -> None:
        outer = self.source
        for op in ops:
            if op in self.steps:
                self.steps[op]()
            elif op.has_tensors and op not in self.taken_over:
                # Not through `describe_op`: the deepest nesting leaves no Python frame for it.
                self.source = op
                self._model(op.name)(self, op)
            else:
                self.describe_op(op, op)
            if op in self.kept:
                self.keep(op)
        self.source = outer

    def describe_op(self, op: Op, stand_in: Op) -> None:
        if op in self.taken_over:
            self.taken_over[op]()
        elif op.has_tensors:
            self._model(op.name)(self, stand_in)
        else:
            self.append(op)
            self.scalars.note(op)

    def step(self, action: Callable[[], object]) -> Op:
        """An op that only stands for doing this."""
        self.steps[op := Op("step")] = action
        return op

    def open_blocks(self) -> Iterator[Block]:
        block: Block | None = self.block
        while block:
            yield block
            block = block.parent

    def keep(self, until: Op) -> None:
        self.source, values = until, self.kept.pop(until)
        self.add("keep", values, [], Keep([Read(slot) for slot in range(len(values))], has_effect=True))

    def _model(self, name: str) -> Model:
        if not self.settings.bufferizes(name) and name not in _PARTS_OF_FORALL:
            return MODELS["stay"]
        general = MODELS.get(f"{name.partition('.')[0]}.*") or MODELS["*"]
        return self.environment.models.get(name) or MODELS.get(name) or general

    def new_space(self, kind: TensorType) -> str | None:
        """The memory space of a tensor that no other tensor gives one."""
        if self.settings.must_infer_memory_space:
            raise self.refuse("could not infer its memory space")
        return self.settings.memory_space(kind)

    def refuse(self, reason: str, hint: str = "") -> BufferizeError:
        location = self.environment.module.locate(self.source)
        return BufferizeError(f"cannot bufferize '{self.source.name}': {reason}", location, hint)

    def append(self, op: Op) -> Op:
        op.block = self.block
        self.block.ops.append(op)
        for result in op.results:
            result.owner, result.block = op, self.block
        return op

    def op(
        self,
        name: str,
        operands: Sequence[Value],
        results: Sequence[Value],
        behaviour: Behaviour | None,
        attributes: dict[str, Any] | None = None,
    ) -> Op:
        """An op that is not in its block yet. The holds made since the last one are its own."""
        op = Op(name, list(operands), list(results), attributes or {}, [], self.source.location)
        op.source, op.behaviour, op.has_tensors, op.block = self.source, behaviour, behaviour is not None, self.block
        if not isinstance(behaviour, Hold):
            for hold in self._awaiting:
                hold.user = op
            self._awaiting.clear()
        return op

    def add(
        self,
        name: str,
        operands: Sequence[Value],
        results: Sequence[Value],
        behaviour: Behaviour | None,
        attributes: dict[str, Any] | None = None,
    ) -> Op:
        return self.append(self.op(name, operands, results, behaviour, attributes))

    def scalar(
        self, name: str, operands: Sequence[Value], kind: Type, attributes: dict[str, Any] | None = None
    ) -> Value:
        op = self.append(Op(name, list(operands), [Value(kind)], attributes or {}, [], self.source.location))
        self.scalars.note(op)
        return op.result

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        outer, self.block = self.block, block
        with self.scalars.scope():
            yield
        self.block = outer

    def region(self, owner: Op, arguments: Sequence[Value]) -> Block:
        block = Block(list(arguments), [], owner, self.block.depth + 1)
        owner.regions.append([block])
        for argument in arguments:
            argument.owner, argument.block = None, block
        return block

    def index(self, entry: Value | int) -> Index:
        return entry if isinstance(entry, int) else self.scalars.index(entry)

    def is_visible(self, shape: Shape | None) -> bool:
        """Whether these sizes can be computed in the current block."""
        return shape is not None and all(
            symbol.value and symbol.value.block and symbol.value.block.encloses(self.block) for symbol in symbols(shape)
        )

    def get(self, value: Value) -> Value:
        """What a value of the input has become."""
        if value in self.poison:
            return self.empty(value.tensor, tuple(size or 0 for size in value.tensor.shape or ()))
        if value in self.opaque:
            self.new_space(value.tensor)
        return self.renamed.get(value, value)

    def bind(self, source: Value, value: Value) -> None:
        if source.type != value.type:
            value = self.view(value, None, source.tensor, value.shape)
        self.renamed[source] = value

    def new(self, kind: TensorType, shape: Shape | None, space: str | None = None) -> Value:
        """A tensor value. Without a shape, only its own buffer tells its dynamic sizes."""
        if kind.encoding and "sparse_tensor" in kind.encoding:
            raise self.refuse(*SPARSE)
        value = Value(kind, buffered=True, shape=shape, space=space)
        if kind.shape is not None:
            value.shape = tuple(
                size if size is not None else shape[axis] if shape else variable(Symbol(value, axis, low=0))
                for axis, size in enumerate(kind.shape)
            )
        return value

    def like(self, value: Value) -> Value:
        return self.new(value.tensor, value.shape, value.space)

    def shaped(self, element: OtherType, shape: Shape, space: str | None) -> Value:
        return self.new(TensorType(static_shape(shape), element), shape, space)

    def empty(self, kind: TensorType, shape: Shape, space: str | None = None, unguarded: bool = False) -> Value:
        return self.add("hold", [], [self.new(kind, shape, space)], Hold(unguarded=unguarded)).result

    def empty_of(self, element: OtherType, shape: Shape, space: str | None) -> Value:
        return self.empty(TensorType(static_shape(shape), element), shape, space)

    def hold(self, value: Value, for_next_op: bool = True, result: Value | None = None, **flags: Any) -> Value:
        hold = Hold(None, **flags)
        if for_next_op:
            self._awaiting.append(hold)
        held = self.add("hold", [value], [result or self.like(value)], hold).result
        if value in self.explicit:
            self.explicit.add(held)
        return held

    def view(
        self,
        source: Value,
        step: Step | None,
        kind: TensorType,
        shape: Shape | None,
        attributes: dict[str, Any] | None = None,
    ) -> Value:
        result = self.add("view", [source], [self.new(kind, shape, source.space)], View(step), attributes).result
        if source in self.explicit:
            self.explicit.add(result)
        return result

    def insert(self, piece: Value, destination: Value, window: Box | None, **flags: bool) -> Value:
        held = self.hold(destination)
        return self.add("insert", [piece, held], [self.like(held)], Insert(window, **flags)).result

    def spell(self, spellings: Sequence[Value], pieces: Sequence[Value] = (), axis: int = 0) -> None:
        """Define the current op's result as equal to each of these values."""
        first = spellings[0]
        result = self.new(self.source.result.tensor, first.shape, first.space)
        self.add("spelled", spellings, [result], Spelled(tuple(pieces), axis))
        self.bind(self.source.result, result)

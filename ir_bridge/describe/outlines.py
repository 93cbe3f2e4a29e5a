"""The outline of an op on tensors of static shape: its loops, and which elements of its operands each index reads."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from math import prod
from typing import NamedTuple

from ir_bridge.describe.symbol_tables import LAYOUT
from ir_bridge.ir.attributes import DYNAMIC, Affine, dictionaries, integers
from ir_bridge.ir.detours import TILE_LOOP
from ir_bridge.ir.ops import Block, Op, Value, captured, used_values, walk
from ir_bridge.ir.types import INDEX, MemRefType, TensorType
from ir_bridge.mlir.read import MAPS
from ir_bridge.model.effects import has_effect

_SEQUENTIAL = ("scf.for", "scf.if", "scf.while", "affine.for", "affine.if")
_VIEWS = ("tensor.extract_slice", "tensor.cast", "tensor.collapse_shape", "tensor.expand_shape")
_WITH_OWN_BODY = (
    "linalg.generic",
    "linalg.map",
    "linalg.reduce",
)  # The name of any other structured op gives its body.
_MOST_ELEMENTS = 2**56  # So that every offset fits an index.


class Form(Enum):
    COMPUTES = auto()
    PADS = auto()
    JOINS = auto()
    SLICES = auto()
    EXPANDS = auto()
    COLLAPSES = auto()
    UNIFORM = auto()
    UNKNOWN = auto()  # It makes static tensors from static tensors, and we know no more.
    OPAQUE = auto()


class Link(NamedTuple):
    """Index `i` of the loop reads `reach` elements of the axis, from `scale * i + shift` on."""

    loop: int
    axis: int
    scale: int = 1
    shift: int = 0
    reach: int = 1


@dataclass(eq=False, slots=True)
class Outline:
    form: Form = Form.OPAQUE
    extents: tuple[int, ...] = ()  # Of its loops. Those of an op that is not structured are the axes of its result.
    written: list[dict[int, int]] = field(default_factory=list)  # For each result, the loop along each axis.
    walks: dict[int, list[Link]] = field(default_factory=dict)  # For each tensor operand that it reads.
    groups: list[list[int]] = field(default_factory=list)  # For each axis of a collapse, those of its source.
    captured: list[Value] = field(default_factory=list)  # The values that its regions use.
    inits: range = range(0)
    destinations: list[int | None] = field(default_factory=list)  # The operand that each result updates or views.
    reduced: tuple[int, ...] = ()  # The loops of its reduction, outermost first.
    stuck: set[int] = field(default_factory=set)  # Loops whose windows are no windows of the operands.
    pointwise: list[int] = field(default_factory=list)  # The operands that its first result can overwrite.
    only_moves: bool = False  # A fill, a copy, a transpose or a broadcast.
    calls_library: bool = False
    is_barrier: bool = False  # It has effects or sees memory, so no op moves past it.
    is_given: bool = False  # Its result lies in memory that the function does not allocate.


def shape_of(value: Value) -> tuple[int, ...]:
    return value.type.shape  # type: ignore[union-attr, return-value]


def is_tensor(value: Value) -> bool:
    return type(value.type) is TensorType


def sequential_blocks(op: Op) -> Iterator[Block]:
    """Its own, and those of the loops and branches on tensors within."""
    for block in op.blocks:
        yield block
        for child in block.ops:
            yield from sequential_blocks(child) if child.name in _SEQUENTIAL and child.has_tensors else ()


def outlines(function: Op, described: Container[str]) -> dict[Op, Outline]:
    """Of the ops in its sequential blocks. `described` has the names of the user's own ops."""
    marks = dictionaries(function, "arg_attrs", len(arguments := function.body.arguments))
    anchored = {value for value, own in zip(arguments, marks, strict=True) if LAYOUT in own}
    found = {}
    for block in sequential_blocks(function):
        for op in block.ops:
            is_anchored = op.name.startswith("bufferization.") or not anchored.isdisjoint(op.operands)
            found[op] = own = outline(op, is_described=op.name in described)
            if own.form is Form.COMPUTES and own.inits:
                is_anchored = any(op.operands[n] in anchored for n in own.inits) or (is_anchored and own.only_moves)
            if is_anchored:
                found[op] = outline(op, is_anchored=True)
                anchored.update(filter(is_tensor, (*op.results, *(a for inner in op.blocks for a in inner.arguments))))
        found[block.terminator].is_barrier = True
    return found


def outline(op: Op, is_anchored: bool = False, is_described: bool = False) -> Outline:
    """The result of an anchored op lies in memory that the program has asked for, so the op stays as it is."""
    sees_memory = any(type(value.type) is MemRefType for value in used_values(op))
    own = Outline(captured=captured(op) if op.regions else [], is_barrier=sees_memory or has_effect(op))
    own.is_given = op.name in ("arith.constant", "bufferization.to_tensor")
    tensors = [value for value in (*op.operands, *op.results) if is_tensor(value)]
    is_kept = is_anchored or sees_memory or own.is_given or (own.is_barrier and not is_described)
    if op.results and all(map(_is_plain, (*op.results, *tensors))) and not is_kept:
        (_structured if MAPS in op.attributes else _unstructured)(op, own)
    if own.form in (Form.OPAQUE, Form.UNKNOWN):
        own.walks = {slot: [] for slot, operand in enumerate(op.operands) if is_tensor(operand)}
    own.destinations = [*own.inits] or _destinations(op)
    return own


def _destinations(op: Op) -> list[int | None]:
    if op.name in ("tensor.insert_slice", "tensor.insert", "vector.transfer_write") and op.results:
        return [1]
    if op.name in _VIEWS:
        return [0]
    if op.name.startswith(("linalg.", "scf.for", "affine.for")) and 0 < len(op.results) <= len(op.operands):
        slots = range(len(op.operands) - len(op.results), len(op.operands))
        return [slot if is_tensor(op.operands[slot]) else None for slot in slots]
    return [None] * len(op.results)


def _is_as_large(a: Value, b: Value) -> bool:
    return (prod(shape_of(a)), a.tensor.element.size) == (prod(shape_of(b)), b.tensor.element.size)


def _is_plain(value: Value) -> bool:
    kind = value.type
    is_static = isinstance(kind, TensorType) and kind.shape is not None and all(kind.shape) and not kind.encoding
    return is_static and prod(shape_of(value)) <= _MOST_ELEMENTS


def _terms(expression: Affine) -> dict[int | None, int] | None:
    """The factor of each loop, and under None the constant; or None unless it is a sum with no negative factor."""
    if expression.kind in ("constant", "variable"):
        number = expression.number
        return {number: 1} if expression.kind == "variable" else {None: number} if number >= 0 else None
    left, right = map(_terms, expression.operands)
    if left is None or right is None or expression.kind == "other":
        return None
    if expression.kind == "+":
        return {loop: left.get(loop, 0) + right.get(loop, 0) for loop in left | right}
    return {loop: factor * right[None] for loop, factor in left.items()} if set(right) == {None} else None


def _structured(op: Op, own: Outline) -> None:
    maps = op.attributes[MAPS]
    inputs, sums = len(op.operands) - len(op.results), [[_terms(e) for e in mapping.results] for mapping in maps]
    shapes = [shape_of(operand) if is_tensor(operand) else () for operand in op.operands]
    axes = [list(zip(mapping.results, shape, strict=False)) for mapping, shape in zip(maps, shapes, strict=True)]
    extents = {e.number: size for some in axes for e, size in some if e.kind == "variable"}
    written = [{n: e.number for n, (e, _) in enumerate(some) if e.kind == "variable"} for some in axes[inputs:]]
    loops = set(written[0].values())
    is_whole = all(e.kind == "variable" or (e.kind == "constant" and n == 1) for some in axes[inputs:] for e, n in some)
    if not is_whole or any(sorted(some.values()) != sorted(loops) for some in written):
        return
    if len(extents) < maps[0].dimensions or any(None in some for some in sums):
        return
    # A tile must add its start to each index, which takes a body that can be changed.
    may_shift = op.name in _WITH_OWN_BODY and not any(child.regions for child in op.body.ops)
    if len(op.body.arguments) != len(op.operands) or not (may_shift or all(map(_is_no_index, walk(op.blocks)))):
        return
    own.calls_library = "library_call" in op.attributes
    used = {value for child in op.body.ops for value in used_values(child)}
    own.form, own.written, own.inits = Form.COMPUTES, written, range(inputs, len(op.operands))
    own.extents = tuple(extents[loop] for loop in range(len(extents)))
    own.reduced = tuple(loop for loop, extent in enumerate(own.extents) if loop not in loops and extent > 1)
    for slot, operand in enumerate(op.operands):
        if is_tensor(operand) and (slot < inputs or op.body.arguments[slot] in used):
            own.walks[slot] = [link for axis, terms in enumerate(sums[slot]) for link in _links(own, axis, terms or {})]
    walks = {slot: {link.loop for link in links if own.extents[link.loop] > 1} for slot, links in own.walks.items()}
    same = (slot for slot in own.walks if _is_as_large(op.operands[slot], op.results[0]))
    every = {loop for loop in loops if own.extents[loop] > 1}
    own.pointwise = [slot for slot in same if slot == inputs or (not own.reduced and walks[slot] == every)][::-1]
    own.only_moves = len(op.results) == len(op.body.ops) == 1 and not (own.reduced or own.calls_library)


def _is_no_index(op: Op) -> bool:
    return op.name != "linalg.index"


def _links(own: Outline, axis: int, terms: dict[int | None, int]) -> Iterator[Link]:
    loops = {loop: factor for loop, factor in terms.items() if loop is not None and factor and own.extents[loop] > 1}
    if len(loops) > 1:
        parallel = set(loops).difference(own.reduced)
        own.stuck.update(loops if len(parallel) > 1 else set(loops) - parallel)
    for loop, factor in loops.items():
        others = sum(other * (own.extents[n] - 1) for n, other in loops.items() if n != loop)
        yield Link(loop, axis, factor, 0, terms.get(None, 0) + others + 1)


def _unstructured(op: Op, own: Outline) -> None:
    shape = shape_of(op.results[0])
    slots, axes = [slot for slot, operand in enumerate(op.operands) if is_tensor(operand)], range(len(shape))
    is_alike = not op.regions and all(shape_of(result) == shape for result in op.results)
    links, form = [Link(axis, axis) for axis in axes], Form.UNKNOWN if is_alike else Form.OPAQUE
    match op.name:
        case "tensor.empty" | "tensor.splat":
            form = Form.UNIFORM
        case "tensor.pad" if _is_plain_pad(op):
            form, low = Form.PADS, integers(op, "static_low")
            links = [Link(axis, axis, 1, -low[axis]) for axis in axes]
        case "tensor.concat":
            form, own.stuck = Form.JOINS, {int(op.attributes["dim"])}
        case "tensor.extract_slice" if len(op.operands) == 1 and min(integers(op, "static_strides"), default=1) > 0:
            form, offsets, strides = Form.SLICES, integers(op, "static_offsets"), integers(op, "static_strides")
            links = [Link(n, axis, strides[axis], offsets[axis]) for n, axis in enumerate(kept_axes(op))]
        case "tensor.collapse_shape":
            form, links, own.groups = Form.COLLAPSES, [], _groups(op)
        case "tensor.expand_shape" if len(op.operands) == 1:
            form, links = Form.EXPANDS, []
            for axis, group in enumerate(_groups(op)):
                outer, *inner = [n for n in group if shape[n] > 1] or group
                links.append(Link(outer, axis, size := prod(shape[n] for n in inner), 0, size))
                own.stuck.update(inner)
        case "linalg.softmax":
            form, own.stuck, own.inits, slots = Form.COMPUTES, {int(op.attributes["dimension"])}, range(1, 2), [0]
        case name if name.startswith(("arith.", "math.")) and slots:
            form = Form.COMPUTES
            own.pointwise = [slot for slot in slots if _is_as_large(op.operands[slot], op.results[0])]
    if form is not Form.OPAQUE:
        own.form, own.extents, own.walks = form, shape, dict.fromkeys(slots, links)
        own.written = [{axis: axis for axis in axes}] * len(op.results)


def _groups(op: Op) -> list[list[int]]:
    return [[int(axis) for axis in group] for group in op.attributes["reassociation"]]


def shifted(body: Block, start: Callable[[int], Value | None]) -> Block:
    """The body for a tile that starts there along each loop, since `linalg.index` counts from the start of the tile."""
    ops = []
    for op in body.ops:
        if op.name == "linalg.index" and (offset := start(int(op.attributes["dim"]))):
            ops.append(inner := replace(op, results=[Value(INDEX)]))
            op = Op("arith.addi", [inner.result, offset], op.results, {TILE_LOOP: "unit"}, location=op.location)
        ops.append(op)
    return Block(body.arguments, ops)


def kept_axes(op: Op) -> list[int]:
    """The axes of a slice's source that its result has."""
    kept: list[int] = []
    shape = shape_of(op.result)
    for axis, size in enumerate(integers(op, "static_sizes")):
        if len(kept) < len(shape) and size == shape[len(kept)]:
            kept.append(axis)
    return kept


def _is_plain_pad(op: Op) -> bool:
    widths = integers(op, "static_low") + integers(op, "static_high")
    is_constant = set(op.body.arguments).isdisjoint(value for child in op.body.ops for value in used_values(child))
    return is_constant and "nofold" not in op.attributes and DYNAMIC not in widths and min(widths, default=0) >= 0

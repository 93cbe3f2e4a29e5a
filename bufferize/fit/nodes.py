"""What an op reads to compute a window of its results."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from math import prod
from typing import NamedTuple

from bufferize.cost.arithmetic import scalar_ops, written_arithmetic
from bufferize.cost.work import UNKNOWN_ELEMENT, UNKNOWN_SIZE
from bufferize.fit.windows import Window, Windows, unfolded
from ir_bridge.ir.attributes import DYNAMIC, Affine, integers
from ir_bridge.ir.ops import Op, Value, captured, used_values, walk
from ir_bridge.ir.types import MemRefType, TensorType
from ir_bridge.mlir.read import MAPS
from ir_bridge.model.effects import has_effect


class Form(Enum):
    COMPUTES = auto()
    PADS = auto()
    JOINS = auto()
    SLICES = auto()
    EXPANDS = auto()
    COLLAPSES = auto()
    UNIFORM = auto()
    OPAQUE = auto()


class Link(NamedTuple):
    """Index `i` of the loop reads `reach` elements of the axis, from `scale * i + shift` on."""

    loop: int
    axis: int
    scale: int = 1
    shift: int = 0
    reach: int = 1


@dataclass(eq=False, slots=True)
class Node:
    op: Op
    form: Form = Form.OPAQUE
    extents: tuple[int, ...] = ()  # Of its loops. Those of an op that is not structured are the axes of its result.
    written: list[dict[int, int]] = field(default_factory=list)  # For each result, the loop along each axis.
    links: dict[int, list[Link]] = field(default_factory=dict)  # For each tensor operand that it reads.
    captured: list[Value] = field(default_factory=list)  # The values that its regions use.
    inits: range = range(0)
    reduced: tuple[int, ...] = ()  # The loops of its reduction, outermost first.
    stuck: set[int] = field(default_factory=set)  # Loops whose windows are no windows of the operands.
    pointwise: list[int] = field(default_factory=list)  # The operands that its first result can overwrite.
    arithmetic: int = 0
    only_moves: bool = False  # A fill, a copy, a transpose or a broadcast.
    is_copy: bool = False  # It computes again what an earlier op did.
    is_barrier: bool = False  # It has effects or sees memory, so no op moves past it.
    liberties: dict[tuple[str | int, ...], str] = field(default_factory=dict)  # What the rules allow, and which does.

    @property
    def inputs(self) -> list[Value]:
        return [*self.op.operands, *self.captured]

    def pull(self, slot: int, loops: Windows) -> Windows:
        """The windows of an operand that these windows of the loops need."""
        shape = shape_of(self.op.operands[slot])
        if self.form is Form.COLLAPSES:
            groups = groups_of(self.op)
            parts = ((groups[n], unfolded(w, tuple(shape[axis] for axis in groups[n]))) for n, w in loops.items())
            return {group[axis]: window for group, some in parts for axis, window in some.items()}
        needs: dict[int, Window] = {}
        for loop, axis, scale, shift, reach in self.links[slot]:
            if window := loops.get(loop):
                window = window if (scale, shift, reach) == (1, 0, 1) else window.scaled(scale, shift, reach)
                if window.length < shape[axis]:
                    needs[axis] = window.within(shape[axis]) if self.form is Form.PADS else window
        return needs

    def borders(self, loops: Windows) -> list[tuple[int, int]]:
        """For a pad: how much of the border before and after the source these windows ever reach, along each axis."""
        found = []
        for (loop, _, _, shift, _), size in zip(self.links[0], shape_of(self.op.operands[0]), strict=True):
            window = loops.get(loop)
            start, end = (window.low, window.high + window.length) if window else (0, self.extents[loop])
            found.append((max(0, -shift - start), max(0, end + shift - size)))
        return found

    def padded(self, loops: Windows) -> Windows:
        """For a pad: its source's windows with those borders around them, as windows of its result."""
        links, borders = self.links[0], self.borders(loops)
        return {
            axis: window.scaled(1, -links[axis].shift - borders[axis][0], 1 + sum(borders[axis]))
            for axis, window in self.pull(0, loops).items()
        }

    def is_all_border(self, loops: Windows) -> bool:
        """Whether it is a pad, and these windows never reach its source."""
        if self.form is not Form.PADS:
            return False
        shape, windows = shape_of(self.op.operands[0]), ((n, w, self.links[0][n].shift) for n, w in loops.items())
        return any(w.high + w.length + shift <= 0 or w.low + shift >= shape[n] for n, w, shift in windows)

    def follows(self, loop: int, window: Window) -> bool:
        """Whether it can compute just that window."""
        if self.form is Form.COLLAPSES:  # The window must be exactly what the source's windows hold.
            shape, parts = shape_of(self.op.operands[0]), self.pull(0, {loop: window})
            return prod(parts[n].length if n in parts else shape[n] for n in groups_of(self.op)[loop]) == window.length
        if self.form is Form.PADS:
            return window.length < shape_of(self.op.operands[0])[loop]
        return loop not in self.stuck


def shape_of(value: Value) -> tuple[int, ...]:
    return value.type.shape  # type: ignore[union-attr, return-value]


def bytes_of(value: Value, windows: Windows | None = None) -> int:
    if not isinstance(kind := value.type, TensorType):
        return 0
    size = kind.element.size or UNKNOWN_ELEMENT
    for axis, extent in enumerate(kind.shape or ()):
        size *= windows[axis].length if windows and axis in windows else UNKNOWN_SIZE if extent is None else extent
    return size


def groups_of(op: Op) -> list[list[int]]:
    return [[int(axis) for axis in group] for group in op.attributes["reassociation"]]


def is_tensor(value: Value) -> bool:
    return type(value.type) is TensorType


def node_of(op: Op, is_anchored: bool = False) -> Node:
    """The result of an anchored op lies in memory that the program has asked for, so the op stays as it is."""
    sees_memory = any(type(value.type) is MemRefType for value in used_values(op))
    node = Node(op, captured=captured(op) if op.regions else [], is_barrier=sees_memory or has_effect(op))
    node.arithmetic = written_arithmetic(op)
    tensors = [value for value in (*op.operands, *op.results) if is_tensor(value)]
    if op.results and all(map(_is_plain, (*op.results, *tensors))) and not (is_anchored or node.is_barrier):
        (_structured if MAPS in op.attributes else _unstructured)(node)
    if node.form is Form.OPAQUE:
        node.links = {slot: [] for slot, operand in enumerate(op.operands) if is_tensor(operand)}
    return node


def _is_plain(value: Value) -> bool:
    kind = value.type
    return isinstance(kind, TensorType) and kind.shape is not None and all(kind.shape) and not kind.encoding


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


def _structured(node: Node) -> None:
    op, maps = node.op, node.op.attributes[MAPS]
    inputs, sums = len(op.operands) - len(op.results), [[_terms(e) for e in mapping.results] for mapping in maps]
    shapes = [shape_of(operand) if is_tensor(operand) else () for operand in op.operands]
    axes = [list(zip(mapping.results, shape, strict=False)) for mapping, shape in zip(maps, shapes, strict=True)]
    extents = {e.number: size for some in axes for e, size in some if e.kind == "variable"}
    written = [{n: e.number for n, (e, _) in enumerate(some) if e.kind == "variable"} for some in axes[inputs:]]
    loops = set(written[0].values())
    is_whole = all(e.kind == "variable" or (e.kind == "constant" and n == 1) for some in axes[inputs:] for e, n in some)
    if not is_whole or any(sorted(some.values()) != sorted(loops) for some in written):
        return
    is_nested = any(child.regions for child in op.body.ops) and any(o.name == "linalg.index" for o in walk(op.blocks))
    if len(extents) < maps[0].dimensions or any(None in some for some in sums) or is_nested:
        return
    if "library_call" in op.attributes or len(op.body.arguments) != len(op.operands):
        return
    used = {value for child in op.body.ops for value in used_values(child)}
    node.form, node.written, node.inits = Form.COMPUTES, written, range(inputs, len(op.operands))
    node.extents = tuple(extents[loop] for loop in range(len(extents)))
    node.reduced = tuple(loop for loop, extent in enumerate(node.extents) if loop not in loops and extent > 1)
    for slot, operand in enumerate(op.operands):
        if is_tensor(operand) and (slot < inputs or op.body.arguments[slot] in used):
            node.links[slot] = [
                link for axis, terms in enumerate(sums[slot]) for link in _links(node, axis, terms or {})
            ]
    walks = {slot: {link.loop for link in links if node.extents[link.loop] > 1} for slot, links in node.links.items()}
    same = (slot for slot in node.links if bytes_of(op.operands[slot]) == bytes_of(op.results[0]))
    every = {loop for loop in loops if node.extents[loop] > 1}
    node.pointwise = [slot for slot in same if slot == inputs or (not node.reduced and walks[slot] == every)][::-1]
    node.only_moves = len(op.results) == 1 and not (scalar_ops(op) or node.reduced) and len(op.body.ops) == 1


def _links(node: Node, axis: int, terms: dict[int | None, int]) -> Iterator[Link]:
    loops = {loop: factor for loop, factor in terms.items() if loop is not None and factor and node.extents[loop] > 1}
    if len(loops) > 1:
        parallel = set(loops).difference(node.reduced)
        node.stuck.update(loops if len(parallel) > 1 else set(loops) - parallel)
    for loop, factor in loops.items():
        others = sum(other * (node.extents[n] - 1) for n, other in loops.items() if n != loop)
        yield Link(loop, axis, factor, 0, terms.get(None, 0) + others + 1)


def _unstructured(node: Node) -> None:
    op, shape = node.op, shape_of(node.op.results[0])
    slots, axes = [slot for slot, operand in enumerate(op.operands) if is_tensor(operand)], range(len(shape))
    links, form = [Link(axis, axis) for axis in axes], Form.OPAQUE
    match op.name:
        case "tensor.empty" | "tensor.splat":
            form = Form.UNIFORM
        case "tensor.pad" if _is_plain_pad(op):
            form, low = Form.PADS, integers(op, "static_low")
            links = [Link(axis, axis, 1, -low[axis]) for axis in axes]
        case "tensor.concat":
            form, node.stuck = Form.JOINS, {int(op.attributes["dim"])}
        case "tensor.extract_slice" if len(op.operands) == 1 and min(integers(op, "static_strides"), default=1) > 0:
            form, offsets, strides = Form.SLICES, integers(op, "static_offsets"), integers(op, "static_strides")
            links = [Link(n, axis, strides[axis], offsets[axis]) for n, axis in enumerate(kept_axes(op))]
        case "tensor.collapse_shape":
            form, links = Form.COLLAPSES, []
        case "tensor.expand_shape" if len(op.operands) == 1:
            form, links = Form.EXPANDS, []
            for axis, group in enumerate(groups_of(op)):
                outer, *inner = [n for n in group if shape[n] > 1] or group
                links.append(Link(outer, axis, size := prod(shape[n] for n in inner), 0, size))
                node.stuck.update(inner)
        case "linalg.softmax":
            form, node.stuck, node.inits, slots = Form.COMPUTES, {int(op.attributes["dimension"])}, range(1, 2), [0]
        case name if name.startswith(("arith.", "math.")) and slots:
            form = Form.COMPUTES
            node.pointwise = [slot for slot in slots if bytes_of(op.operands[slot]) == bytes_of(op.results[0])]
    if form is not Form.OPAQUE:
        node.form, node.extents, node.links = form, shape, dict.fromkeys(slots, links)
        node.written = [{axis: axis for axis in axes}] * len(op.results)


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

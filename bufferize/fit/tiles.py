"""Write the ops that compute one tile of each tensor of a chain. Every tile has a static shape."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import Any

from bufferize.fit.graph import Graph
from bufferize.fit.nodes import Node
from bufferize.fit.passes import cut_loops, result_windows
from bufferize.fit.windows import Digit, Window, Windows, corners, widened
from ir_bridge.describe.outlines import Form, is_tensor, kept_axes, shape_of, shifted
from ir_bridge.ir.attributes import DYNAMIC, array, integers
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import INDEX, TensorType

Tile = tuple[Value, Windows]  # With where it lies in its tensor.


def tile_type(value: Value, windows: Windows) -> TensorType:
    shape = tuple(windows[axis].length if axis in windows else size for axis, size in enumerate(shape_of(value)))
    return replace(value.tensor, shape=shape)


class Tiles:
    """`counters` has each loop's counter and its count of runs. `carried` has each output as it is so far."""

    def __init__(
        self,
        graph: Graph,
        counters: Sequence[tuple[Value, int]],
        constant: Callable[[int], Value],
        carried: dict[Value, Value],
    ) -> None:
        self.graph, self.counters, self.constant, self.carried = graph, counters, constant, carried
        self.location: Any = None
        self.ops: list[Op] = []
        self.computed: dict[Value, Tile] = {}  # The tile that stands for a tensor.
        self._known: dict[object, Value] = {}

    def add(self, name: str, operands: list[Value], kind: Any, attributes: dict[str, Any]) -> Value:
        self.ops.append(Op(name, operands, [result := Value(kind)], attributes, location=self.location))
        return result

    def empty(self, kind: TensorType) -> Value:
        return self.add("tensor.empty", [], kind, {})

    def index(self, name: str, left: Value, right: Value | int) -> Value:
        key = name, left, (right := self.constant(right) if isinstance(right, int) else right)
        if key not in self._known:
            self._known[key] = self.add(f"arith.{name}", [left, right], INDEX, {})
        return self._known[key]

    def reshape(self, value: Value, shape: tuple[int, ...]) -> Value:
        """To one axis, or from one."""
        rank, kind = max(len(shape), len(shape_of(value))), replace(value.tensor, shape=shape)
        attributes: dict[str, Any] = {"reassociation": f"[{list(range(rank))}]"}
        attributes |= {"static_output_shape": array(shape)} if len(shape) > 1 else {}
        name = "tensor.expand_shape" if len(shape) > 1 else "tensor.collapse_shape"
        return self.add(name, [value], kind, attributes) if rank > 1 else value

    def flat(self, value: Value) -> Value:
        return self.reshape(value, (prod(shape_of(value)),))

    def digit(self, digit: Digit) -> Value:
        value, count = self.counters[digit.loop]
        value = self.index("divui", value, digit.unit) if digit.unit > 1 else value
        return self.index("remui", value, digit.base) if digit.unit * digit.base < count else value

    def start(self, window: Window) -> Value:
        if window.is_fixed:
            return self.constant(window.low)
        value = self.digit(window.digit)
        value = self.index("muli", value, window.step) if window.step != 1 else value
        value = self.index("addi", value, window.first) if window.first else value
        value = self.index("maxsi", value, window.low) if window.first < window.low else value
        is_past = max(window.low, window.step * (window.digit.base - 1) + window.first) > window.high
        return self.index("minsi", value, window.high) if is_past else value

    def offset(self, window: Window, around: Window | None) -> Value | int:
        if around is None:
            return window.low if window.is_fixed else self.start(window)
        distances = {window.start(run) - around.start(run) for run in corners(window, around)}
        return distances.pop() if len(distances) == 1 else self.index("subi", self.start(window), self.start(around))

    def box(self, kind: TensorType, windows: Windows, around: Windows) -> tuple[list[Value], dict[str, Any]]:
        """The operands and attributes that say where a tile lies in another."""
        offsets = [self.offset(windows[n], around.get(n)) if n in windows else 0 for n in range(len(kind.shape or ()))]
        attributes = {
            "static_offsets": array(offset if isinstance(offset, int) else DYNAMIC for offset in offsets),
            "static_sizes": array(size or 0 for size in kind.shape or ()),
            "static_strides": array(1 for _ in offsets),
        }
        return [offset for offset in offsets if isinstance(offset, Value)], attributes

    def narrow(self, tile: Value, around: Windows, kind: TensorType, windows: Windows) -> Value:
        offsets, attributes = self.box(kind, windows, around) if windows != around else ([], {})
        if kind == tile.type and not offsets:
            return tile
        attributes["operandSegmentSizes"] = array((1, len(offsets), 0, 0), 32)
        return self.add("tensor.extract_slice", [tile, *offsets], kind, attributes)

    def insert(self, tile: Value, windows: Windows, into: Value, around: Windows) -> Value:
        offsets, attributes = self.box(tile.tensor, windows, around)
        attributes["operandSegmentSizes"] = array((1, 1, len(offsets), 0, 0), 32)
        return self.add("tensor.insert_slice", [tile, into, *offsets], into.type, attributes)

    def tile(self, value: Value, windows: Windows) -> Value:
        view, key = self.graph.floating.get(value), (value, *sorted(windows.items()))
        if key not in self._known:
            if view and value not in self.computed and (loops := cut_loops(view, windows)):
                ((tile, around),) = self.compute(view, loops)
            else:
                tile, around = self.computed.get(value, (value, {})) if windows else (value, {})
            self._known[key] = self.narrow(tile, around, tile_type(value, windows), windows)
        return self._known[key]

    def compute(self, node: Node, loops: Windows) -> list[Tile]:
        op, windows = node.op, [result_windows(node, loops, number) for number in range(len(node.op.results))]
        kinds = [tile_type(result, some) for result, some in zip(op.results, windows, strict=True)]
        if node.outline.form is Form.PADS:
            return [self.pad(node, loops)]
        operands, attributes = list(op.operands), dict(op.attributes)
        for slot in (slot for slot, operand in enumerate(op.operands) if is_tensor(operand)):
            if slot not in node.reads:
                operands[slot] = self.empty(kinds[slot - node.outline.inits[0]])
            elif slot in node.outline.inits and any(loop in node.outline.reduced for loop in loops):
                operands[slot] = self.carried[op.result]
            else:
                operands[slot] = self.tile(op.operands[slot], node.pull(slot, loops))
        if node.outline.form is Form.EXPANDS:
            attributes["static_output_shape"] = array(size or 0 for size in kinds[0].shape or ())
        if node.outline.form is Form.SLICES:
            cut = {axis: loops[loop].length for loop, axis in enumerate(kept_axes(op)) if loop in loops}
            for name, entries in (("static_offsets", dict.fromkeys(cut, 0)), ("static_sizes", cut)):
                attributes[name] = array(entries.get(axis, entry) for axis, entry in enumerate(integers(op, name)))
        regions = [[shifted(op.body, lambda n: self.start(loops[n]) if n in loops else None)]] if op.regions else []
        self.ops.append(made := replace(op, operands=operands, attributes=attributes, regions=regions, original=None))
        made.results = [Value(kind, made) for kind in kinds]
        return list(zip(made.results, windows, strict=True))

    def pad(self, node: Node, loops: Windows, axis: int = 0, room: int = 0) -> Tile:
        """The source's tile gets as much of the border as the window ever reaches, and more `room` before that."""
        op, around, read = node.op, node.padded(loops), node.pull(0, loops)
        (source,), borders = op.operands, node.borders(loops)
        tile = self.empty(tile_type(source, read)) if node.is_all_border(loops) else self.tile(source, read)
        if room:
            around, loops = widened(around, axis, room), widened(loops, axis, room)
            borders[axis] = borders[axis][0] + room, borders[axis][1]
        if any(map(any, borders)):
            widths = {"static_low": array(low for low, _ in borders), "static_high": array(high for _, high in borders)}
            padded = Value(tile_type(op.result, around))
            self.ops.append(Op(op.name, [tile], [tile := padded], op.attributes | widths, op.regions, op.location))
        return self.narrow(tile, around, tile_type(op.result, loops), loops), loops

    def after_halo(self, node: Node, loops: Windows, halo: Value, axis: int) -> Tile:
        """The tile of its result, with the halo before it."""
        length = shape_of(halo)[axis]
        if node.outline.form is Form.PADS:  # Its own border has room. A pad inside a concatenation is harder to place.
            tile, both = self.pad(node, loops, axis, length)
            return self.insert(halo, {}, tile, {}), both
        ((tile, windows),) = self.compute(node, loops)
        kind = tile_type(node.op.result, both := widened(windows, axis, length))
        return self.add("tensor.concat", [halo, tile], kind, {"dim": f"{axis} : i64"}), both

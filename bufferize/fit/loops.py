"""Write a chain as a nest of `scf.for` loops on tensors. Every tile has a static shape."""

from dataclasses import replace
from typing import Any

from bufferize.fit.chains import Growth, Role, cut_loops, result_windows
from bufferize.fit.nodes import Form, Node, is_tensor, kept_axes, shape_of
from bufferize.fit.windows import Digit, Window, Windows
from ir_bridge.ir.attributes import DYNAMIC, array, integers
from ir_bridge.ir.detours import TILE_LOOP
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import INDEX, TensorType


def loop_nest(growth: Growth) -> tuple[list[Op], Op]:
    """The ops that prepare the outermost loop, and that loop. Its results are the chain's outputs themselves."""
    return _Nest(growth).write()


def _tile_type(value: Value, windows: Windows) -> TensorType:
    shape = tuple(windows[axis].length if axis in windows else size for axis, size in enumerate(shape_of(value)))
    return replace(value.tensor, shape=shape)


class _Nest:
    def __init__(self, growth: Growth) -> None:
        self.growth, self.graph = growth, growth.graph
        self.location = self.graph.steps[growth.seed.step].op.location
        self.ahead: list[Op] = []
        self.body: list[Op] = []
        self.counters = [Value(INDEX) for _ in growth.counts]
        self.computed: dict[Value, tuple[Value, Windows]] = {}  # The tile that stands for a tensor.
        self.carried = {output: Value(output.type) for output in growth.outputs}
        self._known: dict[object, Value] = {}

    def write(self) -> tuple[list[Op], Op]:
        growth, containers = self.growth, self.growth.containers()
        self.computed |= {value: (self.carried[output], {}) for output, value in containers.items()}
        inits = dict(containers)
        for step in sorted(step for step, role in growth.roles.items() if role is Role.INSIDE):
            node, loops = self.graph.steps[step], growth.loops[step]
            self.location = node.op.location
            if any(loop in node.reduced for loop in loops):
                inits[node.op.result] = node.op.operands[-1]
            self.computed.update(zip(node.op.results, self.compute(node, loops), strict=True))
        yielded = [self.insert(output, windows) for output, windows in growth.outputs.items()]
        given = [inits.get(output) or self.empty(self.ahead, output.tensor) for output in growth.outputs]
        return self.ahead, self.nest(0, given, list(growth.outputs), yielded)

    def nest(self, depth: int, inits: list[Value], results: list[Value], yielded: list[Value]) -> Op:
        if depth + 1 == len(self.counters):
            arguments, ops = list(self.carried.values()), self.body
        else:
            arguments, inner = ([Value(result.type) for result in results] for _ in range(2))
            ops, yielded = [self.nest(depth + 1, arguments, inner, yielded)], inner
        block = Block([self.counters[depth], *arguments], [*ops, Op("scf.yield", yielded, location=self.location)])
        bounds = [self.constant(number) for number in (0, self.growth.counts[depth], 1)]
        return Op("scf.for", bounds + inits, results, {TILE_LOOP: "unit"}, [[block]], self.location)

    def add(self, ops: list[Op], name: str, operands: list[Value], kind: Any, attributes: dict[str, Any]) -> Value:
        ops.append(Op(name, operands, [result := Value(kind)], attributes, location=self.location))
        return result

    def empty(self, ops: list[Op], kind: TensorType) -> Value:
        return self.add(ops, "tensor.empty", [], kind, {})

    def constant(self, number: int) -> Value:
        if number not in self._known:
            self._known[number] = self.add(self.ahead, "arith.constant", [], INDEX, {"value": f"{number} : index"})
        return self._known[number]

    def index(self, name: str, left: Value, right: Value | int) -> Value:
        key = name, left, (right := self.constant(right) if isinstance(right, int) else right)
        if key not in self._known:
            self._known[key] = self.add(self.body, f"arith.{name}", [left, right], INDEX, {})
        return self._known[key]

    def digit(self, digit: Digit) -> Value:
        value, count = self.counters[digit.loop], self.growth.counts[digit.loop]
        value = self.index("divui", value, digit.unit) if digit.unit > 1 else value
        return self.index("remui", value, digit.base) if digit.unit * digit.base < count else value

    def start(self, window: Window) -> Value:
        value = self.digit(window.digit)
        value = self.index("muli", value, window.step) if window.step != 1 else value
        value = self.index("addi", value, window.first) if window.first else value
        value = self.index("maxsi", value, window.low) if window.first < window.low else value
        is_past = max(window.low, window.step * (window.digit.base - 1) + window.first) > window.high
        return self.index("minsi", value, window.high) if is_past else value

    def offset(self, window: Window, around: Window | None) -> Value | int:
        if around is None:
            return self.start(window)
        distances = {own - other for own, other in zip(window.starts, around.starts, strict=True)}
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
        if windows == around:
            return tile
        offsets, attributes = self.box(kind, windows, around)
        attributes["operandSegmentSizes"] = array((1, len(offsets), 0, 0), 32)
        return self.add(self.body, "tensor.extract_slice", [tile, *offsets], kind, attributes)

    def insert(self, output: Value, windows: Windows) -> Value:
        tile = self.computed[output][0]
        if not windows:
            return tile
        offsets, attributes = self.box(tile.tensor, windows, {})
        attributes["operandSegmentSizes"] = array((1, 1, len(offsets), 0, 0), 32)
        return self.add(
            self.body, "tensor.insert_slice", [tile, self.carried[output], *offsets], output.type, attributes
        )

    def tile(self, value: Value, windows: Windows) -> Value:
        view, key = self.graph.floating.get(value), (value, *sorted(windows.items()))
        if key not in self._known:
            if view and (loops := cut_loops(view, windows)):
                ((tile, around),) = self.compute(view, loops)
            else:
                tile, around = self.computed.get(value, (value, {})) if windows else (value, {})
            self._known[key] = self.narrow(tile, around, _tile_type(value, windows), windows)
        return self._known[key]

    def compute(self, node: Node, loops: Windows) -> list[tuple[Value, Windows]]:
        op, windows = node.op, [result_windows(node, loops, number) for number in range(len(node.op.results))]
        kinds = [_tile_type(result, some) for result, some in zip(op.results, windows, strict=True)]
        operands, attributes = list(op.operands), dict(op.attributes)
        for slot in (slot for slot, operand in enumerate(op.operands) if is_tensor(operand)):
            if slot not in node.links:
                operands[slot] = self.empty(self.body, kinds[slot - node.inits[0]])
            elif slot in node.inits and any(loop in node.reduced for loop in loops):
                operands[slot] = self.carried[op.result]
            else:
                operands[slot] = self.tile(op.operands[slot], node.pull(slot, loops))
        if node.form is Form.PADS:
            return [(self.pad(node, operands[0], loops), loops)]
        if node.form is Form.EXPANDS:
            attributes["static_output_shape"] = array(size or 0 for size in kinds[0].shape or ())
        if node.form is Form.SLICES:
            cut = {axis: loops[loop].length for loop, axis in enumerate(kept_axes(op)) if loop in loops}
            for name, entries in (("static_offsets", dict.fromkeys(cut, 0)), ("static_sizes", cut)):
                attributes[name] = array(entries.get(axis, entry) for axis, entry in enumerate(integers(op, name)))
        regions = [[self.shifted(op.body, loops)]] if op.regions else []
        self.body.append(made := Op(op.name, operands, [*map(Value, kinds)], attributes, regions, op.location))
        return list(zip(made.results, windows, strict=True))

    def pad(self, node: Node, source: Value, loops: Windows) -> Value:
        """The source's tile gets the whole border. Only at an edge does the window reach into it."""
        op, around = node.op, node.padded(loops)
        padded = Value(_tile_type(op.result, around))
        self.body.append(Op(op.name, [source], [padded], op.attributes, op.regions, op.location))
        return self.narrow(padded, around, _tile_type(op.result, loops), loops)

    def shifted(self, body: Block, loops: Windows) -> Block:
        """`linalg.index` counts from the start of the tile."""
        ops = []
        for op in body.ops:
            if op.name == "linalg.index" and (window := loops.get(int(op.attributes["dim"]))):
                ops.append(inner := replace(op, results=[Value(INDEX)]))
                op = Op("arith.addi", [inner.result, self.start(window)], op.results, location=op.location)
            ops.append(op)
        return Block(body.arguments, ops)

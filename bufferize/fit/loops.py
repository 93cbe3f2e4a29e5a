"""Write a chain as a nest of `scf.for` loops on tensors."""

from dataclasses import replace
from math import prod
from typing import NamedTuple

from bufferize.fit.chains import Growth
from bufferize.fit.passes import Pass, result_windows
from bufferize.fit.rolling import RollingGrowth
from bufferize.fit.tiles import Tiles, tile_type
from bufferize.fit.windows import Windows, fixed, stretch
from ir_bridge.describe.outlines import shape_of
from ir_bridge.ir.detours import TILE_LOOP
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import INDEX

Carried = dict[Value, Value]  # By the tensor of the chain that each stands for.


class _State(NamedTuple):
    outputs: Carried
    halos: Carried

    @property
    def values(self) -> list[Value]:
        return [*self.outputs.values(), *self.halos.values()]

    def renewed(self) -> "_State":
        return _State(*({key: Value(value.type) for key, value in some.items()} for some in self))


def loop_nest(growth: Growth) -> list[Op]:
    """They define the chain's outputs themselves."""
    return _Nest(growth).write()


class _Nest:
    def __init__(self, growth: Growth) -> None:
        self.growth, self.graph, self.containers = growth, growth.graph, growth.containers()
        self.flat = [output for output, value in self.containers.items() if output.type != value.type]
        self.halos = growth.halos if isinstance(growth, RollingGrowth) else {}
        self.location = self.graph.steps[growth.seed.step].op.location
        self.counters = [(Value(INDEX), count) for count in growth.counts]
        self.constants: dict[int, Value] = {}
        self.ahead = self.tiles({})

    def write(self) -> list[Op]:
        ahead, behind = self.ahead, self.tiles({})
        inits = {v: ahead.flat(value) if v in self.flat else value for v, value in self.containers.items()}
        for step, loops in self.growth.body.loops.items():
            if any(loop in (node := self.graph.steps[step]).outline.reduced for loop in loops):
                view = self.graph.floating.get(init := node.op.operands[-1])  # A shared fill would have to last.
                inits[node.op.result] = ahead.compute(view, {})[0][0] if view and view.outline.only_moves else init
        ops, finals = self.nest(0, {v: inits.get(v) or ahead.empty(v.tensor) for v in self.growth.outputs})
        for output in self.flat:
            windows = {0: fixed(0, 0, prod(shape_of(output)))}
            start = behind.narrow(finals[output], {}, tile_type(finals[output], windows), windows)
            finals[output] = behind.reshape(start, shape_of(output))
        names = {final: output for output, final in finals.items()}

        def renamed(values: list[Value]) -> list[Value]:
            return [names.get(value, value) for value in values]

        ops += behind.ops
        return ahead.ops + [replace(op, operands=renamed(op.operands), results=renamed(op.results)) for op in ops]

    def tiles(self, carried: Carried) -> Tiles:
        tiles = Tiles(self.graph, self.counters, self.constant, carried)
        tiles.location = self.location
        for output, value in (entry for entry in self.containers.items() if entry[0] in carried):
            whole = tiles.reshape(carried[output], shape_of(value)) if output in self.flat else carried[output]
            tiles.computed[value] = whole, {}
        return tiles

    def constant(self, number: int) -> Value:
        if number not in self.constants:
            self.constants[number] = self.ahead.add("arith.constant", [], INDEX, {"value": f"{number} : index"})
        return self.constants[number]

    def nest(self, depth: int, outputs: Carried) -> tuple[list[Op], Carried]:
        """The ops from that loop inwards, and what the outputs are after them."""
        growth, start = self.growth, _State(outputs, {})
        if depth + 1 < len(self.counters):
            ops, yielded = self.nest(depth + 1, (arguments := start.renewed()).outputs)
            loop, end = self.loop(depth, start, arguments, ops, _State(yielded, {}))
            return [loop], end.outputs
        head, tail = list[Op](), list[Op]()
        if isinstance(growth, RollingGrowth):
            head, start = self.run(growth.head, start, {value: halo.at(0) for value, halo in self.halos.items()})
        handed_on = {value: halo.handed_on() for value, halo in self.halos.items()}
        loop, end = self.loop(depth, start, arguments := start.renewed(), *self.run(growth.body, arguments, handed_on))
        if isinstance(growth, RollingGrowth):
            tail, end = self.run(growth.tail, end, {})
        return [*head, loop, *tail], end.outputs

    def loop(self, depth: int, start: _State, arguments: _State, ops: list[Op], yielded: _State) -> tuple[Op, _State]:
        (counter, count), end = self.counters[depth], start.renewed()
        block = Block([counter, *arguments.values], [*ops, Op("scf.yield", yielded.values, location=self.location)])
        bounds = [self.constant(number) for number in (0, count, 1)]
        return Op("scf.for", bounds + start.values, end.values, {TILE_LOOP: "unit"}, [[block]], self.location), end

    def run(self, one: Pass, given: _State, wanted: dict[Value, Windows]) -> tuple[list[Op], _State]:
        """`wanted` has the windows of the halos that it leaves."""
        tiles, halos, outputs = self.tiles(given.outputs), Carried(), dict(given.outputs)
        last = self.growth.counts[-1]  # A tail may need no more of a tensor than its halo.
        tiles.computed |= {value: (halo, self.halos[value].at(last)) for value, halo in given.halos.items()}
        delivered: dict[Value, Windows] = {}
        for step, loops in sorted(one.loops.items()):
            node = self.graph.steps[step]
            first, tiles.location = node.op.result, node.op.location
            if first in given.halos:
                tiles.computed[first] = tiles.after_halo(node, loops, given.halos[first], self.halos[first].axis)
            else:
                tiles.computed.update(zip(node.op.results, tiles.compute(node, loops), strict=True))
            if first in wanted:  # At once and in a buffer of its own, so that the tile need not last.
                halo = tiles.tile(first, wanted[first])
                home = given.halos.get(first) or tiles.empty(halo.tensor)
                halos[first] = tiles.add("bufferization.materialize_in_destination", [halo, home], halo.type, {})
            delivered |= {v: result_windows(node, loops, n) for n, v in enumerate(node.op.results) if v in outputs}
        for output, windows in reversed(delivered.items()):
            if output in self.flat and (window := stretch(windows, shape_of(output))):
                outputs[output] = tiles.insert(
                    tiles.flat(tiles.tile(output, windows)), {0: window}, outputs[output], {}
                )
            elif windows:
                outputs[output] = tiles.insert(tiles.tile(output, windows), windows, outputs[output], {})
            else:
                outputs[output] = tiles.computed[output][0]
        return tiles.ops, _State(outputs, {value: halos[value] for value in wanted})

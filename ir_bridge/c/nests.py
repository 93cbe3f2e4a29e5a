"""A structured op as a nest of loops, with the bytes by which each operand moves along each."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ir_bridge.c.code import POINTER, Atoms, Code, number, plus, times
from ir_bridge.c.kinds import address, buffer, element_size
from ir_bridge.c.memory import memref_type, size
from ir_bridge.ir.attributes import Affine, segments
from ir_bridge.ir.ops import Block, Op, Value, captured, walk
from ir_bridge.ir.types import MemRefType, OtherType
from ir_bridge.mlir.decode import affine_map

Position = dict[int, tuple[str, int]]  # For each loop, by its number: an atom, plus a constant.


@dataclass(frozen=True)
class Operand:
    argument: Value  # Of the body.
    element: OtherType
    pointer: str
    start: str  # In bytes.
    steps: Atoms

    def offset(self, position: Position) -> str:
        moves = (times(part, self.steps[loop]) for loop, (at, more) in position.items() for part in (at, str(more)))
        return plus(self.start, *moves)

    def moves(self, loop: int) -> bool:
        return self.steps[loop] != "0"


@dataclass(frozen=True)
class Nest:
    extents: Atoms
    loops: list[int]  # Those that run more than once, outermost first.
    inputs: list[Operand]
    outputs: list[Operand]
    body: Block
    outer: dict[Value, Atoms]  # What else the body uses.
    sums: (
        bool  # Each element of the outputs has the loops that do not move them to itself, in which nothing else shows.
    )
    start: Atoms | None = None  # What the one output is taken to hold, in place of a fill.

    @property
    def operands(self) -> list[Operand]:
        return [*self.inputs, *self.outputs]

    @property
    def reductions(self) -> list[int]:
        return [loop for loop in self.loops if not any(output.moves(loop) for output in self.outputs)]

    @property
    def parallel(self) -> list[int]:
        return [loop for loop in self.loops if loop not in self.reductions]


def linear(expression: Affine) -> dict[int, int] | None:
    """The factor of each loop, and at -1 the constant."""
    if expression.kind in ("constant", "variable"):
        return {-1: expression.number} if expression.kind == "constant" else {expression.number: 1}
    left, right = map(linear, expression.operands)
    if left is None or right is None or expression.kind == "other":
        return None
    if expression.kind == "+":
        return {loop: left.get(loop, 0) + right.get(loop, 0) for loop in left | right}
    return {loop: factor * right[-1] for loop, factor in left.items()} if set(right) == {-1} else None


def is_linear(op: Op) -> bool:
    return all(linear(e) is not None for own in op.attributes["indexing_maps"] for e in affine_map(own).results)


def generic_nest(c: Code, op: Op) -> Nest:
    maps = [affine_map(own) for own in op.attributes["indexing_maps"]]
    extents, operands = ["?"] * maps[0].dimensions, list[Operand]()
    outer = {value: c[value] for value in captured(op)}
    for value, argument, own in zip(op.operands, op.body.arguments, maps, strict=True):
        if not isinstance(value.type, MemRefType):
            outer[argument] = c[value]
            continue
        operands.append(_operand(c, value, argument, [linear(e) or {} for e in own.results], len(extents)))
        for expression, extent in zip(own.results, buffer(c[value]).sizes, strict=True):
            loop = expression.number
            if expression.kind == "variable" and (extents[loop] == "?" or number(extent) is not None):
                extents[loop] = extent
    count = len(segments(op)[1])
    written = [[e.number if e.kind == "variable" else None for e in own.results] for own in maps[-count:]]
    is_pure = all(inner.name.startswith(("arith.", "math.", "complex.", "linalg.")) for inner in walk(op.blocks))
    is_plain = all(e.kind in ("variable", "constant") for own in maps[-count:] for e in own.results)
    sums = is_pure and is_plain and all(set(axes) == set(written[0]) for axes in written)
    return _simplified(Nest(extents, [], operands[:-count], operands[-count:], op.body, outer, sums))


def copy_nest(c: Code, op: Op) -> Nest:
    extents, element = buffer(c[op.operands[0]]).sizes, memref_type(op.operands[0]).element
    body = Block(arguments := [Value(element), Value(element)], [Op("linalg.yield", arguments[:1])])
    axes = [{loop: 1} for loop in range(len(extents))]
    source, target = (_operand(c, *pair, axes, len(axes)) for pair in zip(op.operands, arguments, strict=True))
    return _simplified(Nest(extents, [], [source], [target], body, {}, True))


def _operand(c: Code, memref: Value, argument: Value, axes: Sequence[dict[int, int]], loops: int) -> Operand:
    whole, element = buffer(c[memref]), memref_type(memref).element
    width = str(element_size(element))

    def step(loop: int) -> str:
        pairs = zip(axes, whole.strides, strict=True)
        return size(c, plus(*(times(str(axis.get(loop, 0)), stride, width) for axis, stride in pairs)))

    start = plus(times(whole.offset, width), step(-1))
    return Operand(argument, element, whole.pointer, start, [*map(step, range(loops))])


def _simplified(nest: Nest) -> Nest:
    """Neighbouring loops that walk on evenly through each operand become one."""
    extents, loops = list(nest.extents), list[int]()
    counts = any(op.name == "linalg.index" for op in walk([nest.body]))
    for loop in (loop for loop, extent in enumerate(extents) if extent != "1"):
        may_join = loops and not counts and None not in (number(extents[loop]), number(extents[loops[-1]]))
        if may_join and all(one.steps[loops[-1]] == times(one.steps[loop], extents[loop]) for one in nest.operands):
            extents[loop] = times(extents[loop], extents[loops.pop()])
        loops.append(loop)
    return replace(nest, extents=extents, loops=loops)


@contextmanager
def kernel(c: Code, nest: Nest, *further: tuple[str, str]) -> Iterator[tuple[Code, Nest]]:
    """A function of its own, and the nest as that sees it. `further` has the types and values of its first
    parameters. Equal functions are written once."""
    inner, passed = Code(c.unit), list[str]()
    names: dict[str, str] = {}

    def given(kind: str, expression: str) -> str:
        passed.append(expression)
        return inner.parameter(kind)

    def seen(atoms: Atoms) -> Atoms:
        for atom in atoms:
            if atom in c.types and atom not in names:
                names[atom] = given(c.types[atom], atom)
        return [names.get(atom, atom) for atom in atoms]

    def operand(one: Operand) -> Operand:
        steps = seen([step if loop in nest.loops else "0" for loop, step in enumerate(one.steps)])
        return replace(one, pointer=given(POINTER, address(one.pointer, one.start)), start="0", steps=steps)

    for kind, expression in further:
        given(kind, expression)
    inputs = [operand(one) for one in nest.inputs if is_read(nest, one)]
    outputs = [*map(operand, nest.outputs)]
    outer = {value: seen(atoms) for value, atoms in nest.outer.items()}
    inner.values |= outer
    start = nest.start and seen(nest.start)
    yield inner, replace(nest, extents=seen(nest.extents), inputs=inputs, outputs=outputs, outer=outer, start=start)
    name = c.unit.share("kernel", inner.text(f"BZ_KERNEL {inner.signature('$')}"))
    c.say(f"{name}({', '.join(passed)});")


def is_read(nest: Nest, operand: Operand) -> bool:
    return any(operand.argument in op.operands for op in walk([nest.body]))

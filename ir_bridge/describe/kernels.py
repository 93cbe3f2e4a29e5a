"""The structured op of a `Compute` term: a piece of an op as written, or several in one loop nest."""

from dataclasses import dataclass

from ir_bridge.describe.linalg import as_generic, identity, loops_missing_from, reductions
from ir_bridge.ir.attributes import AffineMap, loops_in, projection
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import TensorType
from ir_bridge.mlir.read import MAPS
from ir_bridge.model.behaviour import Access, Loops
from ir_bridge.model.indices import at_least, product, static_shape
from ir_bridge.model.places import Box
from ir_bridge.model.terms import Piece, Term, Unbuildable
from ir_bridge.model.windows import operand_window

Axes = frozenset[int]


@dataclass
class Operand:
    term: Term
    kind: TensorType | None  # None for a scalar.
    window: Box | None  # Of the operand as written.
    map: AffineMap
    argument: Value


@dataclass
class Kernel:
    op: Op  # As it is described. It gives the name, the attributes and the loops.
    operands: list[Operand]  # The init last.
    ops: list[Op]
    pieces: list[Piece]
    is_generic: bool = False

    def as_op(self, operands: list[Value]) -> Op:
        maps, loops = [operand.map for operand in self.operands], loops_of(self.op)
        body = Block([operand.argument for operand in self.operands], self.ops)
        if not self.is_generic:
            return Op(self.op.name, operands, [], self.op.attributes, [[body]])
        if loops_missing_from(maps, loops):  # MLIR takes a loop's size from an operand, and merging drops operands.
            raise Unbuildable("no operand would give one of its loops a size")
        attributes = as_generic(self.op, maps, reductions(self.op, loops), len(operands) - 1) | {MAPS: maps}
        return Op("linalg.generic", operands, [], attributes, [[body]])


def loops_of(op: Op) -> Loops:
    assert isinstance(op.behaviour, Access) and op.behaviour.loops
    return op.behaviour.loops


def loops_around(op: Op) -> int:
    count, block = 0, op.block
    while block and block.owner:
        count, block = count + (getattr(block.owner.behaviour, "trips", 1) != 1), block.parent
    return count


def window_of(op: Op, slot: int, window: Box) -> Box | None:
    loops, shapes = loops_of(op), (op.result.sizes, op.operands[slot].sizes)
    return operand_window((loops.maps[-1], loops.maps[slot]), shapes, loops.sizes, window)


def is_elementwise(op: Op) -> bool:
    """Whether it has one point for each element of its result, and calls none of its loops a reduction."""
    loops = loops_of(op)
    return loops.axes is not None and set(loops.axes[-1]) - reductions(op, loops) >= set(range(len(loops.sizes)))


def kernel(term: Term) -> Kernel:
    if term.kind != "Compute" or not (term.value and (op := term.value.owner) and isinstance(term.step, Box)):
        raise Unbuildable("only a structured op can be merged into another")
    assert op.source is not None
    loops, elements = loops_of(op), at_least(product(op.result.sizes))
    piece = Piece((op.source, op.source_part), term.step, len(op.body.ops) - 1, loops_around(op), elements)
    made = Kernel(op, [], list(op.body.ops), [piece])
    for slot, (given, part) in enumerate(zip(op.operands, term.operands, strict=True)):
        window = window_of(op, slot, term.step) if given.buffered else None
        if given.buffered and window is None:
            raise Unbuildable("its op cannot be cut to that window")
        kind = None if window is None else TensorType(_declared(given, window), given.tensor.element)
        operand, is_input = Operand(part, kind, window, loops.maps[slot], op.body.arguments[slot]), slot < loops.inputs
        if part.kind == "Inline" and is_input:
            slots = (n for n, other in enumerate(term.operands) if other is part and loops.maps[n] == operand.map)
            if (twins := list(slots))[0] == slot:
                _merge(made, operand, [op.body.arguments[n] for n in twins])
        elif part.kind == "Fill" and is_input and is_elementwise(op):
            scalar = Operand(part.operands[0], None, None, projection(len(loops.sizes), []), operand.argument)
            made.operands.append(scalar)
            made.is_generic = True
        else:
            made.operands.append(operand)
    return made


def _declared(value: Value, window: Box) -> tuple[int | None, ...]:
    """An axis that is not cut keeps its declared size, so that the op verifies as it did."""
    columns = zip(value.tensor.shape or (), value.sizes, window.shape, static_shape(window.shape), strict=True)
    return tuple(declared if size == extent else known for declared, size, extent, known in columns)


def _merge(consumer: Kernel, operand: Operand, arguments: list[Value]) -> None:
    """Its producer's result takes the place of these arguments of the body."""
    producer, axes = kernel(operand.term.operands[0]), _axes(operand.map)
    *inputs, init = producer.operands
    if not is_elementwise(producer.op) or len(axes) != len(init.map.results):
        raise Unbuildable("only an elementwise op can be merged into another")
    loops = dict(zip(_axes(init.map), axes, strict=True))
    renamed: dict[Value, Value] = {}
    is_read = any(init.argument in op.operands for op in producer.ops)
    for given in [*inputs, init] if is_read else inputs:
        renamed[given.argument] = Value(given.argument.type)
        mapping = projection(operand.map.dimensions, [None if n is None else loops[n] for n in _axes(given.map)])
        consumer.operands.append(Operand(given.term, given.kind, given.window, mapping, renamed[given.argument]))
    *ops, terminator = cloned(producer.ops, renamed)
    consumer.ops = ops + cloned(consumer.ops, dict.fromkeys(arguments, terminator.operands[0]))
    consumer.pieces += producer.pieces
    consumer.is_generic = True


def axes_read(operand: AffineMap, result: AffineMap, wanted: Axes) -> Axes:
    """Along which axes an op reads only a part of an operand, if it gives only a part of its result along these."""
    loops = {loop for axis in wanted for loop in loops_in(result.results[axis])}
    return frozenset(axis for axis, expression in enumerate(operand.results) if loops & loops_in(expression))


def reoriented(op: Op, transpose: Box, aligned: list[int]) -> Op:
    """An elementwise op that gives that transpose of its result, from the same of the operands in these slots."""
    loops, rank = loops_of(op), len(transpose.shape)
    assert loops.axes is not None
    turned = dict(zip(loops.axes[-1], transpose.axes, strict=True)) | {None: None}
    maps = [projection(rank, map(turned.__getitem__, axes)) for axes in loops.axes]
    maps = [identity(rank) if slot in (*aligned, len(maps) - 1) else mapping for slot, mapping in enumerate(maps)]
    attributes = as_generic(op, maps, frozenset(), len(maps) - 1) | {MAPS: maps}
    return Op("linalg.generic", [], [], attributes, [[Block(list(op.body.arguments), list(op.body.ops))]])


def _axes(mapping: AffineMap) -> list[int | None]:
    if any(e.operands or (e.kind == "constant" and e.number) for e in mapping.results):
        raise Unbuildable("only ops with plain maps can be merged")
    return [e.number if e.kind == "variable" else None for e in mapping.results]


def cloned(ops: list[Op], renamed: dict[Value, Value]) -> list[Op]:
    clones = []
    for op in ops:
        operands = [renamed.get(operand, operand) for operand in op.operands]
        clones.append(clone := Op(op.name, operands, [], op.attributes, [], op.location))
        clone.results = [renamed.setdefault(result, Value(result.type, clone)) for result in op.results]
    return clones

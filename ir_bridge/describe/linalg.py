"""Structured ops, which are all one case: their behaviour follows from their maps and their body."""

from collections.abc import Sequence
from typing import Any

from ir_bridge.describe.describer import MODELS, Describer, describes
from ir_bridge.ir.attributes import AffineMap, array, discardable, projection
from ir_bridge.ir.ops import Block, Op, Value, used_values
from ir_bridge.ir.types import MemRefType, OtherType, TensorType
from ir_bridge.mlir.read import MAPS
from ir_bridge.model.behaviour import Access, Loops, Read, Spelled, Write
from ir_bridge.model.indices import Index, bounds
from ir_bridge.model.places import Box

_OF_NAMED_OPS = ("strides", "dilations", "cast", "kind", "dimensions", "permutation")


@describes("linalg.*")
def _linalg(d: Describer, op: Op) -> None:
    if MAPS not in op.attributes or any(isinstance(operand.type, MemRefType) for operand in op.operands):
        return MODELS["*"](d, op)
    for source, result in zip(op.results, structured(d, op), strict=True):
        d.bind(source, result)


def structured(d: Describer, op: Op) -> list[Value]:
    inputs = len(op.operands) - len(op.body.terminator.operands)
    operands = [d.get(operand) for operand in op.operands]
    operands[inputs:] = [d.hold(init) for init in operands[inputs:]]
    loops = _loops(op, operands, inputs)
    used = {value for child in op.body.ops for value in used_values(child)}
    is_read = [argument in used for argument in op.body.arguments]
    access = Access([Read(slot) for slot in range(inputs) if operands[slot].buffered and is_read[slot]], [], loops)
    walks = [_walk(loops, mapping, operand) for mapping, operand in zip(loops.maps, operands, strict=True)]
    for slot in range(inputs, len(operands)):
        others = [size for loop, size in enumerate(loops.sizes) if loop not in (walks[slot] or ())]
        covers = walks[slot] is not None and all(size is not None and bounds(size)[0] > 0 for size in others)
        once = covers and all(size == 1 for size in others)
        pointwise = tuple(n for n, walk in enumerate(walks) if once and walk == walks[slot] and operands[n].buffered)
        access.writes.append(Write(slot, d.like(operands[slot]), covers, is_read[slot], None, pointwise))
    if len(access.writes) == 1 and len(op.body.ops) == 1 and access.writes[0].covers:
        _recognize_moves(d, op, operands, access, walks)
    described = d.op(op.name, operands, [w.result for w in access.writes if w.result], access, op.attributes)
    access.repeats_body = any(child.has_tensors for child in op.body.ops)
    if access.repeats_body:
        with d.inside(d.region(described, op.body.arguments)):
            d.describe(op.body.ops)
    else:
        described.regions = op.regions
    return d.append(described).results


def _loops(op: Op, operands: list[Value], inputs: int) -> Loops:
    maps: list[AffineMap] = op.attributes[MAPS]
    sizes: list[Index | None] = [None] * maps[0].dimensions
    simple = True
    for mapping, operand in zip(maps, operands, strict=True):
        for expression, size in zip(mapping.results, operand.shape or (), strict=False):
            if expression.kind != "variable":
                simple &= expression.kind == "constant" and expression.number == 0
            elif not isinstance(sizes[expression.number], int):
                sizes[expression.number] = size
    axes = [[e.number if e.kind == "variable" else None for e in m.results] for m in maps] if simple else None
    indexed = any(child.name == "linalg.index" or child.regions for child in op.body.ops)
    return Loops(inputs, maps, sizes, axes, indexed, "library_call" in op.attributes)


def reductions(op: Op, loops: Loops) -> frozenset[int]:
    """As the op declares them. A named op reduces along the loops that its outputs lack."""
    if op.name == "linalg.generic":
        return frozenset(loop for loop, kind in enumerate(op.attributes["iterator_types"]) if "reduction" in str(kind))
    return loops_missing_from(loops.maps[loops.inputs :], loops)


def loops_missing_from(maps: list[AffineMap], loops: Loops) -> frozenset[int]:
    """Those that are not by themselves an axis of any of these maps."""
    present = {e.number for mapping in maps for e in mapping.results if e.kind == "variable"}
    return frozenset(range(len(loops.sizes))) - present


def as_generic(op: Op, maps: list[AffineMap], reduced: frozenset[int], inputs: int) -> dict[str, Any]:
    """The attributes of the `linalg.generic` that stands for a structured op."""
    return discardable(op, () if op.name == "linalg.generic" else _OF_NAMED_OPS) | _attributes(maps, reduced, inputs)


def _walk(loops: Loops, mapping: AffineMap, operand: Value) -> tuple[int | None, ...] | None:
    """The loop along each axis, None for a unit axis; or None unless the op visits every element."""
    walk: list[int | None] = []
    for expression, size in zip(mapping.results, operand.shape or (), strict=False):
        if expression.kind == "variable" and expression.number not in walk:
            walk.append(None if loops.sizes[expression.number] == 1 else expression.number)
        elif expression.kind == "constant" and size == 1:
            walk.append(None)
        else:
            return None
    return tuple(walk)


def _recognize_moves(
    d: Describer, op: Op, operands: list[Value], access: Access, walks: list[tuple[int | None, ...] | None]
) -> None:
    """A body that only yields makes the op a fill, a copy, a transpose or a broadcast."""
    yielded, output = op.body.terminator.operands[0], walks[-1]
    slot = op.body.arguments.index(yielded) if yielded in op.body.arguments else None
    if slot is None or not operands[slot].buffered:
        access.fill = yielded if slot is None else operands[slot]
    elif slot < len(operands) - 1 and access.writes[0].pointwise and (walk := walks[slot]) is not None:
        assert output is not None
        box = Box.remap([None if loop is None else output.index(loop) for loop in walk], operands[-1].sizes)
        access.copies = walk == output
        if operands[-1] in d.explicit or operands[-1].space != operands[slot].space:
            access.writes[0].pointwise = ()  # The program asked for this copy.
        else:
            access.remap = (slot, None if walk == output else box)


def generic(
    d: Describer,
    operands: Sequence[Value],
    maps: list[AffineMap],
    body: Block,
    attributes: dict[str, Any] | None = None,
) -> list[Value]:
    """Describe a `linalg.generic` of our own making, with parallel loops only."""
    outputs = len(body.terminator.operands)
    own = _attributes(maps, frozenset(), len(operands) - outputs) | {MAPS: maps}
    return structured(d, Op("linalg.generic", list(operands), [], own | (attributes or {}), [[body]]))


def built(maps: list[AffineMap], body: Block) -> Op:
    """A structured op without its operands, which reduces along the loops that its one output lacks."""
    reduced = frozenset(range(maps[0].dimensions)) - {expression.number for expression in maps[-1].results}
    attributes = _attributes(maps, reduced, len(maps) - 1) | {MAPS: maps}
    return Op("linalg.generic", [], [], attributes, [[body]])


def _attributes(maps: list[AffineMap], reduced: frozenset[int], inputs: int) -> dict[str, Any]:
    kinds = ["reduction" if loop in reduced else "parallel" for loop in range(maps[0].dimensions)]
    return {
        "indexing_maps": maps,
        "iterator_types": [f"#linalg.iterator_type<{kind}>" for kind in kinds],
        "operandSegmentSizes": f"array<i32: {inputs}, {len(maps) - inputs}>",
    }


def identity(rank: int) -> AffineMap:
    return projection(rank, range(rank))


def yielding(arguments: list[Value], ops: list[Op], values: Sequence[Value], location: Any) -> Block:
    return Block(arguments, [*ops, Op("linalg.yield", list(values), location=location)])


def fill(d: Describer, scalar: Value, destination: Value) -> Value:
    rank, arguments = len(destination.sizes), [Value(scalar.type), Value(scalar.type)]
    attributes = {"operandSegmentSizes": "array<i32: 1, 1>", MAPS: [projection(rank, []), identity(rank)]}
    body = yielding(arguments, [], arguments[:1], d.source.location)
    return structured(d, Op("linalg.fill", [scalar, destination], [], attributes, [[body]]))[0]


def rearrange(d: Describer, source: Value, axes: Sequence[int], destination: Value) -> Value:
    """Copy `source` into `destination`, where its axes become these."""
    arguments = [Value(source.tensor.element), Value(source.tensor.element)]
    body = yielding(arguments, [], arguments[:1], d.source.location)
    return generic(d, [source, destination], [projection(len(axes), axes), identity(len(axes))], body)[0]


@describes("linalg.softmax")
def _softmax(d: Describer, op: Op) -> None:
    source, init = d.get(op.operands[0]), d.hold(d.get(op.operands[1]))
    result = d.like(init)
    d.add(op.name, [source, init], [result], Access([Read(0)], [Write(1, result, covers=True)]), op.attributes)
    d.bind(op.result, result)


@describes("arith.*", "math.*", "tensor.bitcast")
def elementwise(d: Describer, op: Op) -> None:
    tensors = [d.get(operand) for operand in op.operands if isinstance(operand.type, TensorType)]
    if not tensors or any(value.shape is None for value in tensors):
        raise d.refuse("an elementwise op needs ranked operands")
    shape, space = tensors[0].sizes, tensors[0].space
    inits = [d.empty(result.tensor, shape, space) for result in op.results]
    arguments = [Value(value.tensor.element) for value in tensors + inits]
    elements = iter(arguments)
    operands = [next(elements) if isinstance(operand.type, TensorType) else operand for operand in op.operands]
    ops = _scalar_ops(op, operands, [Value(init.tensor.element) for init in inits])
    body = yielding(arguments, ops, ops[-1].results, op.location)
    results = generic(d, tensors + inits, [identity(len(shape))] * len(arguments), body)
    for source, result in zip(op.results, results, strict=True):
        d.bind(source, d.add("spelled", [result], [d.like(result)], Spelled()).result)


def _scalar_ops(op: Op, operands: list[Value], results: list[Value]) -> list[Op]:
    if op.name != "tensor.bitcast":
        return [Op(op.name, operands, results, op.attributes, [], op.location)]
    if not any(value.type.text.startswith(("si", "ui")) for value in operands + results):
        return [Op("arith.bitcast", operands, results, discardable(op), [], op.location)]
    # `arith.bitcast` takes no signed or unsigned integers, but a vector of one lane may have them.
    before, after = (Value(OtherType(f"vector<1x{value.type.text}>", lanes=(1,))) for value in operands + results)
    return [
        Op("vector.broadcast", operands, [before], {}, [], op.location),
        Op("vector.bitcast", [before], [after], discardable(op), [], op.location),
        Op("vector.extract", [after], results, {"static_position": array([0])}, [], op.location),
    ]

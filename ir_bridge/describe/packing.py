"""Ops that have no form on memrefs, spelled as views, fills, structured ops and loops."""

from collections.abc import Sequence

from ir_bridge.describe.describer import Describer, describes
from ir_bridge.describe.linalg import fill, generic, rearrange, yielding
from ir_bridge.describe.tensor import reshape
from ir_bridge.ir.attributes import integers, mixed, projection
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import INDEX, TensorType
from ir_bridge.model.indices import Index, Shape, product, static_shape
from ir_bridge.model.places import Box, Groups, Reshape


def _tiling(op: Op, packed: Value, rank: int) -> tuple[list[int], Groups, Shape]:
    """The packed axes in the order of the plain tensor's elements, how they pair up, and the padded shape."""
    outer = integers(op, "outer_dims_perm") or list(range(rank))
    tiled = integers(op, "inner_dims_pos")
    order: list[int] = []
    groups = []
    for axis in range(rank):
        parts = [outer.index(axis), *([rank + tiled.index(axis)] if axis in tiled else [])]
        groups.append(((axis,), tuple(range(len(order), len(order) + len(parts)))))
        order += parts
    return order, tuple(groups), tuple(product(packed.sizes[order[p]] for p in parts) for _, parts in groups)


def _typed(like: Value, shape: Shape) -> TensorType:
    return TensorType(static_shape(shape), like.tensor.element)


@describes("linalg.pack")
def _pack(d: Describer, op: Op) -> None:
    source, packed = d.get(op.operands[0]), d.get(op.operands[1])
    order, groups, padded = _tiling(op, packed, len(source.sizes))
    tiles = sum(isinstance(size, Value) for size in mixed(op, "static_inner_tiles", op.operands))
    if len(op.operands) - tiles > 2 and padded != source.shape:
        border = fill(d, op.operands[2], d.empty_of(source.tensor.element, padded, source.space))
        source = d.insert(source, border, Box.window([0] * len(padded), source.sizes))
    split = tuple(packed.sizes[axis] for axis in order)
    expanded = reshape(d, source, Reshape(split, groups), _typed(source, split))
    d.spell([rearrange(d, expanded, order, packed)])


@describes("linalg.unpack")
def _unpack(d: Describer, op: Op) -> None:
    packed, destination = d.get(op.operands[0]), d.get(op.operands[1])
    rank = len(destination.sizes)
    order, groups, padded = _tiling(op, packed, rank)
    split = d.empty_of(packed.tensor.element, tuple(packed.sizes[axis] for axis in order), destination.space)
    split = rearrange(d, packed, [order.index(axis) for axis in range(len(order))], split)
    merged = Reshape(padded, tuple((parts, axis) for axis, parts in groups))
    whole = reshape(d, split, merged, _typed(packed, padded))
    cropped = d.view(whole, Box.window([0] * rank, destination.sizes), destination.tensor, destination.shape)
    d.spell([rearrange(d, cropped, range(rank), destination)])


class _Body:
    """Ops of the tensor level, written as the input would have them."""

    def __init__(self, d: Describer) -> None:
        self.location = d.source.location
        self.ops: list[Op] = []

    def add(self, name: str, operands: Sequence[Value], result: Value, **attributes: str) -> Value:
        op = Op(name, list(operands), [result], attributes, [], self.location, has_tensors=name.startswith("tensor."))
        self.ops.append(op)
        return result

    def constant(self, number: int) -> Value:
        return self.add("arith.constant", [], Value(INDEX), value=f"{number} : index")

    def positions(
        self, indices: Value, loops: Sequence[Value], axes: list[int], rank: int, slab_rank: int
    ) -> list[Value]:
        """The position in the large tensor of the element that these loop indices name in the gathered one."""
        batch = len(indices.sizes) - 1
        within = iter(loops[batch:])
        position = []
        for axis in range(rank):
            own = next(within) if axis not in axes or slab_rank == rank else None
            if axis in axes:
                where = [indices, *loops[:batch], self.constant(axes.index(axis))]
                own = self.add("tensor.extract", where, Value(indices.tensor.element))
                own = own if own.type == INDEX else self.add("arith.index_cast", [own], Value(INDEX))
            assert own is not None
            position.append(own)
        return position


@describes("tensor.gather")
def _gather(d: Describer, op: Op) -> None:
    source, indices, kind = d.get(op.operands[0]), d.get(op.operands[1]), op.result.tensor
    axes, rank = integers(op, "gather_dims"), len(kind.shape or ())
    slab_rank = rank - len(indices.sizes) + 1
    kept = [axis for axis in range(len(source.sizes)) if axis not in axes or slab_rank == len(source.sizes)]
    shape: list[Index] = [*indices.sizes[:-1], *(1 if axis in axes else source.sizes[axis] for axis in kept)]
    body = _Body(d)
    loops = [body.add("linalg.index", [], Value(INDEX), dim=f"{loop} : i64") for loop in range(rank)]
    position = body.positions(indices, loops, axes, len(source.sizes), slab_rank)
    element = body.add("tensor.extract", [source, *position], Value(kind.element))
    block = yielding([Value(kind.element)], body.ops, [element], op.location)
    d.spell(generic(d, [d.empty(kind, tuple(shape), source.space)], [projection(rank, range(rank))], block))


@describes("tensor.scatter")
def _scatter(d: Describer, op: Op) -> None:
    source, destination, indices = map(d.get, op.operands)
    rank, kind = len(source.sizes), destination.tensor
    loops, carried = [Value(INDEX) for _ in range(rank)], [Value(kind) for _ in range(rank)]
    body = _Body(d)
    position = body.positions(
        indices, loops, integers(op, "scatter_dims"), len(destination.sizes), rank - len(indices.sizes) + 1
    )
    element = body.add("tensor.extract", [source, *loops], Value(kind.element))
    inits = [destination, *carried]
    result = body.add("tensor.insert", [element, inits[-1], *position], Value(kind))
    for axis in reversed(range(rank)):
        block = Block([loops[axis], carried[axis]], [*body.ops, Op("scf.yield", [result], location=op.location)])
        body = _Body(d)
        size = body.add("tensor.dim", [source, body.constant(axis)], Value(INDEX))
        result = body.add("scf.for", [body.constant(0), size, body.constant(1), inits[axis]], Value(kind))
        body.ops[-1].regions, body.ops[-1].has_tensors = [[block]], True
    d.describe(body.ops)
    d.spell([d.get(result)])

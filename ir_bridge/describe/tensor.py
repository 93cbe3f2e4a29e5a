"""The `tensor` dialect, and tensor constants."""

from collections.abc import Iterable, Sequence
from typing import Any

from ir_bridge.describe.describer import Describer, describes
from ir_bridge.describe.linalg import fill, generic, identity, yielding
from ir_bridge.ir.attributes import discardable, mixed, segments
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import INDEX, Layout, TensorType
from ir_bridge.mlir.decode import splat_value
from ir_bridge.model.behaviour import Access, Alias, Constant, Hold, Insert, Read, Size, Spelled, Write
from ir_bridge.model.indices import Index, Shape, product, static_shape, symbols
from ir_bridge.model.places import Box, Reshape

_WINDOW = ("static_offsets", "static_sizes", "static_strides")


def new_empty(d: Describer, kind: TensorType, dynamic: Iterable[Value]) -> Value:
    return d.empty(kind, sizes_from(d, kind, dynamic), d.new_space(kind))


def sizes_from(d: Describer, kind: TensorType, dynamic: Iterable[Value]) -> Shape:
    remaining = iter(dynamic)
    return tuple(d.index(next(remaining)) if size is None else size for size in kind.shape or ())


@describes("arith.constant")
def _constant(d: Describer, op: Op) -> None:
    kind, value = op.result.tensor, op.attributes["value"]
    element = splat_value(value)
    splat = None if element is None else d.scalar("arith.constant", [], kind.element, {"value": element})
    constant = d.add(
        op.name, [], [d.new(kind, None, d.new_space(kind))], Constant(value, splat), discardable(op, ["value"])
    )
    d.bind(op.result, constant.result)


@describes("ub.poison")
def _poison(d: Describer, op: Op) -> None:
    d.poison.add(op.result)


@describes("tensor.empty")
def _empty(d: Describer, op: Op) -> None:
    d.bind(op.result, empty := new_empty(d, op.result.tensor, op.operands))
    assert empty.owner is not None
    empty.owner.attributes = discardable(op)


@describes("tensor.dim")
def _dim(d: Describer, op: Op) -> None:
    source, axis = d.get(op.operands[0]), d.index(op.operands[1])
    if source.shape is None:
        d.add("memref.dim", [source, op.operands[1]], op.results, Access(), op.attributes)
    elif isinstance(axis, int) and 0 <= axis < len(source.shape):
        d.add("size", [], op.results, Size((source.shape[axis],)))
        d.scalars.known[op.result] = source.shape[axis]
    else:
        d.add("size", op.operands[1:], op.results, Size(source.shape or (0,)))


@describes("tensor.rank")
def _rank(d: Describer, op: Op) -> None:
    source = d.get(op.operands[0])
    if source.shape is None:
        d.add("memref.rank", [source], op.results, Access(), op.attributes)
    else:
        d.add("size", [], op.results, Size((len(source.shape),)))


def _element(d: Describer, indices: Sequence[Value]) -> Box:
    return Box.window([d.index(index) for index in indices], [1] * len(indices))


@describes("tensor.extract")
def _extract(d: Describer, op: Op) -> None:
    source, *indices = op.operands
    d.add("memref.load", [d.get(source), *indices], op.results, Access([Read(0, _element(d, indices))]), op.attributes)


@describes("tensor.insert")
def _insert(d: Describer, op: Op) -> None:
    scalar, destination, *indices = op.operands
    held = d.hold(d.get(destination))
    write = Write(1, result := d.like(held), product(held.sizes) == 1, part=_element(d, indices))
    d.add("memref.store", [scalar, held, *indices], [result], Access([], [write]), op.attributes)
    d.bind(op.result, result)


def window_of(d: Describer, op: Op, slice_type: TensorType) -> Box:
    offsets, sizes, strides = (mixed(op, name, group) for name, group in zip(_WINDOW, segments(op)[-3:], strict=True))
    kept, axes = list(slice_type.shape or ()), list[int | None]()
    shape: list[Index] = []
    for size in sizes:
        is_kept = len(shape) < len(kept) and kept[len(shape)] == (size if isinstance(size, int) else None)
        axes.append(len(shape) if is_kept else None)
        shape += [d.index(size)] * is_kept
    for symbol in symbols(shape):
        symbol.is_part |= symbol.axis is None
    return Box.of([*map(d.index, offsets)], [*map(d.index, strides)], axes, tuple(shape))


@describes("tensor.extract_slice")
def _extract_slice(d: Describer, op: Op) -> None:
    box = window_of(d, op, op.result.tensor)
    view = d.view(d.get(op.operands[0]), box, op.result.tensor, box.shape, discardable(op, _WINDOW))
    d.bind(op.result, d.hold(view, for_next_op=False))  # Copying the slice can spare a copy of the whole.


@describes("tensor.insert_slice", "tensor.parallel_insert_slice")
def _insert_slice(d: Describer, op: Op) -> None:
    piece, destination, window = d.get(op.operands[0]), d.get(op.operands[1]), window_of(d, op, op.operands[0].tensor)
    if op.results:
        d.bind(op.result, d.insert(piece, destination, window))
    else:
        if not (piece.owner and isinstance(piece.owner.behaviour, Hold)):
            piece = d.hold(piece)  # The destination cannot move out of its way.
        d.add("insert", [piece, destination], [], Insert(window))
    d.block.ops[-1].attributes = discardable(op, _WINDOW)


def reshape(
    d: Describer, source: Value, step: Reshape, kind: TensorType, attributes: dict[str, Any] | None = None
) -> Value:
    return d.view(d.hold(source), step, kind, step.shape, attributes)


def _reassociation(op: Op) -> list[tuple[int, ...]]:
    return [tuple(int(axis) for axis in group) for group in op.attributes["reassociation"]]


def _refined(kind: TensorType, shape: Iterable[Index]) -> Shape:
    return tuple(size if known is None else known for known, size in zip(kind.shape or (), shape, strict=True))


@describes("tensor.collapse_shape")
def _collapse(d: Describer, op: Op) -> None:
    source, groups = d.get(op.operands[0]), _reassociation(op)
    shape = _refined(op.result.tensor, (product(source.sizes[axis] for axis in group) for group in groups))
    step = Reshape(shape, tuple((group, (axis,)) for axis, group in enumerate(groups)) or None)
    d.bind(op.result, reshape(d, source, step, op.result.tensor, discardable(op, ["reassociation"])))


@describes("tensor.expand_shape")
def _expand(d: Describer, op: Op) -> None:
    shape = _refined(op.result.tensor, map(d.index, mixed(op, "static_output_shape", op.operands[1:])))
    step = Reshape(shape, tuple(((axis,), group) for axis, group in enumerate(_reassociation(op))) or None)
    attributes = discardable(op, ["reassociation", "static_output_shape"])
    d.bind(op.result, reshape(d, d.get(op.operands[0]), step, op.result.tensor, attributes))


@describes("tensor.reshape")
def _reshape(d: Describer, op: Op) -> None:
    source, sizes, kind = d.get(op.operands[0]), op.operands[1], op.result.tensor
    if source.shape is None or kind.shape is None:
        operands = [d.hold(source), d.hold(d.get(sizes))]
        result = d.new(kind, None, source.space)
        d.add("memref.reshape", operands, [result], Alias(needs_identity=True), op.attributes)
    else:
        shape = tuple(_listed_size(d, sizes, axis) if size is None else size for axis, size in enumerate(kind.shape))
        result = reshape(d, source, Reshape(shape), kind, op.attributes)
    d.bind(op.result, result)


def _listed_size(d: Describer, sizes: Value, axis: int) -> Index:
    if sizes.owner and sizes.owner.name == "tensor.from_elements":
        size = sizes.owner.operands[axis]
    else:
        position, size = (
            d.scalar("arith.constant", [], INDEX, {"value": f"{axis} : index"}),
            Value(sizes.tensor.element),
        )
        d.add("memref.load", [d.get(sizes), position], [size], Access([Read(0)]))
    return d.index(size if size.type == INDEX else d.scalar("arith.index_cast", [size], INDEX))


@describes("tensor.cast")
def _cast(d: Describer, op: Op) -> None:
    source, kind = d.get(op.operands[0]), op.result.tensor
    if kind.shape is None or (source.shape is not None and len(source.shape) == len(kind.shape)):
        d.bind(op.result, d.view(source, None, kind, source.shape, op.attributes))
    else:
        d.bind(op.result, d.add("memref.cast", [source], [d.new(kind, None, source.space)], Alias()).result)


def generate(d: Describer, body: Block, destination: Value) -> Value:
    """Fill `destination` with what the body yields for each position."""
    *ops, terminator = body.ops
    yielded = terminator.operands[0]
    if yielded not in body.arguments and all(op.name == "arith.constant" and not op.has_tensors for op in ops):
        d.describe(ops)
        return fill(d, yielded, destination)
    where = d.source.location
    indices = [Op("linalg.index", [], [v], {"dim": f"{n} : i64"}, [], where) for n, v in enumerate(body.arguments)]
    block = yielding([Value(yielded.type)], indices + ops, [yielded], where)
    return generic(d, [destination], [identity(len(indices))], block)[0]


def _carry_attributes(d: Describer, spelling: Value, inherent: Iterable[str] = ()) -> Value:
    assert spelling.owner is not None
    spelling.owner.attributes = spelling.owner.attributes | discardable(d.source, inherent)
    return spelling


@describes("tensor.generate")
def _generate(d: Describer, op: Op) -> None:
    empty = new_empty(d, op.result.tensor, op.operands)
    d.spell([_carry_attributes(d, generate(d, op.body, empty))])


@describes("tensor.splat")
def _splat(d: Describer, op: Op) -> None:
    empty = new_empty(d, op.result.tensor, op.operands[1:])
    d.spell([_carry_attributes(d, fill(d, op.operands[0], empty))])


@describes("tensor.from_elements")
def _from_elements(d: Describer, op: Op) -> None:
    held = d.hold(new_empty(d, op.result.tensor, []))
    write = Write(0, result := d.like(held), covers=True)
    d.add("stores", [held, *op.operands], [result], Access([], [write]), op.attributes)
    d.spell([result])


@describes("tensor.pad")
def _pad(d: Describer, op: Op) -> None:
    source, (_, lows, highs) = d.get(op.operands[0]), segments(op)
    low, high = ([*map(d.index, mixed(op, *pair))] for pair in (("static_low", lows), ("static_high", highs)))
    shape = tuple(before + size + after for before, size, after in zip(low, source.sizes, high, strict=True))
    border = generate(d, op.body, d.empty(op.result.tensor, shape, source.space))
    if any(map(_cut, low + high)):
        source, low = _cropped(d, source, low, high), [before + _cut(before) for before in low]
    window = Box.window(low, source.sizes)
    padded = d.insert(source, border, window, keeps_copy="nofold" in op.attributes)
    d.spell([_carry_attributes(d, padded, ["static_low", "static_high", "nofold"])])


def _cut(padding: Index) -> int:
    """The elements that a negative constant takes away."""
    return max(-padding, 0) if isinstance(padding, int) else 0


def _cropped(d: Describer, source: Value, low: Sequence[Index], high: Sequence[Index]) -> Value:
    sizes = tuple(
        size - _cut(before) - _cut(after) for before, size, after in zip(low, source.sizes, high, strict=True)
    )
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise d.refuse("a negative padding takes away more elements than its source has")
    kind = TensorType(static_shape(sizes), source.tensor.element)
    return d.hold(d.view(source, Box.window([*map(_cut, low)], sizes), kind, sizes), for_next_op=False)


@describes("tensor.concat")
def _concat(d: Describer, op: Op) -> None:
    pieces, axis = [d.get(operand) for operand in op.operands], int(op.attributes["dim"])
    spellings = [_joined(d, pieces, axis)]
    if len(pieces) > 2:
        # Nothing computes this prefix: the second spelling is of use only if an earlier tensor equals it.
        prefix = d.shaped(pieces[0].tensor.element, _joined_shape(pieces[:-1], axis), pieces[0].space)
        d.add("spelled", [], [prefix], Spelled(tuple(pieces[:-1]), axis))
        spellings.append(_joined(d, [prefix, pieces[-1]], axis))
    d.spell([_carry_attributes(d, spelling, ["dim"]) for spelling in spellings], pieces, axis)


def _joined_shape(pieces: Sequence[Value], axis: int) -> Shape:
    columns = list(zip(*(piece.sizes for piece in pieces), strict=True))
    known = [next((size for size in sizes if isinstance(size, int)), sizes[0]) for sizes in columns]
    return (*known[:axis], sum(columns[axis]), *known[axis + 1 :])


def _joined(d: Describer, pieces: Sequence[Value], axis: int) -> Value:
    shape = _joined_shape(pieces, axis)
    result = d.empty_of(pieces[0].tensor.element, shape, pieces[0].space)
    offsets: list[Index] = [0] * len(shape)
    for piece in pieces:
        result = d.insert(piece, result, Box.window(offsets, (*shape[:axis], piece.sizes[axis], *shape[axis + 1 :])))
        offsets[axis] += piece.sizes[axis]
    return result


def row_major(value: Value) -> Layout:
    return Layout.row_major(value.tensor.shape or ())

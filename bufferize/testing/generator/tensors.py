"""Steps that write ops of the tensor and vector dialects."""

import itertools
import math
from dataclasses import replace

from bufferize.testing.generator.builder import Builder, used
from bufferize.testing.generator.structured import captured, converted, fold, update
from bufferize.testing.generator.types import LOOPS, Shape, TensorType, Value, Window, listed, types_of
from bufferize.testing.generator.writer import braced


def may_grow(shape: Shape) -> bool:
    return bool(shape) and math.prod(filter(None, shape)) <= 81


def sliceable(shape: Shape) -> bool:
    return bool(shape) and all(shape)


def constant(b: Builder) -> None:
    b.constant(b.any_tensor().type if b.one_in(2) else b.new_type())


def splat(b: Builder) -> None:
    type_ = b.any_tensor().type if b.one_in(2) else b.new_type()
    sizes = f"[{b.dynamic_sizes(type_)}]" if any(type_.dynamic) else ""
    b.define(f"tensor.splat {b.scalar(type_.element)}{sizes} : {type_}", type_)


def from_elements(b: Builder) -> None:
    type_ = b.new_type(lambda shape: 0 < math.prod(shape) <= 4)
    type_ = type_.with_shape(type_.shape)
    elements = listed(b.scalar(type_.element) for _ in range(math.prod(type_.shape)))
    b.define(f"tensor.from_elements {elements} : {type_}", type_)


def _body(b: Builder, type_: TensorType, varies: bool) -> str:
    """The region of a `generate` or a `pad`."""
    indices, element = [b.name("i") for _ in type_.shape], type_.element
    lines: list[str] = []
    terms = [b.scalar(element)] if not varies or b.one_in(2) else []
    if varies:
        reads = not indices or b.one_in(2)
        terms.append(
            captured(b, lines, element, type_.shape, indices)
            if reads
            else converted(b, lines, b.pick(indices), "index", element)
        )
    result = fold(b, lines, terms, element)
    return braced([*lines, f"tensor.yield {result} : {element}"], f"^bb0({listed(f'{i}: index' for i in indices)}):")


def generate(b: Builder) -> None:
    type_ = b.any_tensor(bool).type if b.one_in(2) else b.new_type(bool)
    b.define(f"tensor.generate {b.dynamic_sizes(type_)} {_body(b, type_, varies=not b.one_in(6))} : {type_}", type_)


def pad(b: Builder) -> None:
    source = b.any_tensor(may_grow)
    result, low, high = source.type, [], []
    for axis, size in enumerate(source.shape):
        before, after, hidden = b.pick([0, 1, 1, 2]), b.pick([1, 0, 1]), b.one_in(8)
        low.append(b.index(before) if hidden else str(before))
        high.append(after)
        result = result.with_size(axis, before + size + after, hidden or source.type.dynamic[axis])
    amounts = f"{'nofold ' * b.one_in(8)}low[{listed(low)}] high[{listed(high)}]"
    b.define(f"tensor.pad {source} {amounts} {_body(b, result, b.one_in(4))} : {source.type} to {result}", result)


def concat(b: Builder) -> None:
    first = b.any_tensor(may_grow)
    axis, pieces = b.below(first.type.rank), [first]
    for _ in range(b.pick([1, 1, 2])):
        size = b.pick([first.shape[axis], first.shape[axis], 1, 2])
        piece = b.of_type(first.type.with_size(axis, size, first.type.dynamic[axis]))
        pieces.insert(0 if b.one_in(2) else len(pieces), piece)
    joined(b, pieces, axis)


def joined(b: Builder, pieces: list[Value], axis: int) -> Value:
    like = pieces[0].type
    result = like.with_size(axis, sum(piece.shape[axis] for piece in pieces), like.dynamic[axis])
    return b.define(f"tensor.concat dim({axis}) {listed(pieces)} : ({types_of(pieces)}) -> {result}", result)


def read_element(b: Builder, source: Value) -> Value:
    scalar = b.value(source.type.with_shape([]), "s")
    b.write(f"{scalar} = tensor.extract {used(source)}[{b.position(source.shape)}] : {source.type}")
    b.scope.scalars.append(scalar)
    return scalar


def write_element(b: Builder, scalar: str, target: Value) -> Value:
    return b.define(f"tensor.insert {scalar} into {target}[{b.position(target.shape)}] : {target.type}", target.type)


def extract(b: Builder) -> None:
    read_element(b, b.any_tensor(all))


def insert(b: Builder) -> None:
    target = b.any_tensor(all)
    write_element(b, b.scalar(target.type.element), target)


def extract_slice(b: Builder) -> None:
    whole = b.any_tensor(sliceable)
    b.extract(whole, b.any_window(whole))


def insert_slice(b: Builder) -> None:
    whole = b.any_tensor(sliceable)
    window = b.any_window(whole)
    b.insert(b.of_type(window.type), whole, window)


def update_slice(b: Builder) -> None:
    """Take a slice, work on it, and put it back: mostly in the same place of the same tensor."""
    whole = b.any_tensor(sliceable)
    window = b.any_window(whole)
    part = update(b, b.extract(whole, window))
    b.take_nested_steps()
    b.insert(part, b.of_type(whole.type) if b.one_in(4) else whole, window)


def assemble(b: Builder) -> None:
    """Two insertions that together cover an empty tensor. The half-defined one between them is never offered."""
    first = b.any_tensor(lambda shape: may_grow(shape) and all(shape))
    first = b.cast(first, first.type.with_shape(first.shape))
    axis, interleaved = b.below(first.type.rank), b.one_in(3)
    whole = b.empty(first.type.with_size(axis, 2 * first.shape[axis], dynamic=False))
    for half, part in enumerate([first, b.of_type(first.type)]):
        offsets = [half * (1 if interleaved else n) * (other == axis) for other, n in enumerate(first.shape)]
        strides = [2 if interleaved and other == axis else 1 for other in range(first.type.rank)]
        text = f"[{listed(offsets)}] [{listed(first.shape)}] [{listed(strides)}]"
        whole = b.insert(part, whole, Window(whole.shape, text, first.type))
        if half == 0:
            b.scope.tensors.remove(whole)


def collapse_shape(b: Builder) -> None:
    source = b.any_tensor(lambda shape: len(shape) > 1)
    collapsed(b, source, b.below(source.type.rank - 1))


def collapsed(b: Builder, source: Value, axis: int) -> Value:
    """The tensor with this axis and the next as one."""
    rank = source.type.rank
    groups = [[other, other + 1] if other == axis else [other] for other in range(rank) if other != axis + 1]
    merged = source.type.with_size(axis, math.prod(source.shape[axis : axis + 2]), any(source.type.dynamic[axis:][:2]))
    result = merged.with_axes([group[0] for group in groups])
    return b.define(f"tensor.collapse_shape {source} {groups} : {source.type} into {result}", result)


def expand_shape(b: Builder) -> None:
    source = b.any_tensor(lambda shape: 0 < len(shape) < 5)
    axis, rank = b.below(source.type.rank), source.type.rank
    size = source.shape[axis]
    inner = b.pick([factor for factor in (2, 3, 4, 1) if size % factor == 0])
    split = source.type.with_axes([*range(axis + 1), *range(axis, rank)]).with_size(axis + 1, inner, dynamic=False)
    result = split.with_size(axis, size // inner, source.type.dynamic[axis])
    groups = [[other, other + 1] if other == axis else [other + (other > axis)] for other in range(rank)]
    sizes = listed(b.size(n) if hidden else n for n, hidden in zip(result.shape, result.dynamic, strict=True))
    b.define(f"tensor.expand_shape {source} {groups} output_shape [{sizes}] : {source.type} into {result}", result)


def reshape(b: Builder) -> None:
    source = b.any_tensor(bool)
    count = math.prod(source.shape)
    shape = b.pick([(count,), source.shape[::-1], (2, count // 2) if count % 2 == 0 else (count, 1)])
    result, sizes_type = TensorType(shape, source.type.element, (b.one_in(3),) * len(shape)), f"tensor<{len(shape)}x"
    if b.one_in(2):
        sizes_type += "index>"
        sizes = b.auxiliary(f"tensor.from_elements {listed(map(b.index, shape))} : {sizes_type}")
    else:
        sizes_type += "i64>"
        sizes = b.auxiliary(f"arith.constant dense<{list(shape)}> : {sizes_type}")
    b.define(f"tensor.reshape {source}({sizes}) : ({source.type}, {sizes_type}) -> {result}", result)


def cast(b: Builder) -> None:
    source = b.any_tensor(bool)
    axis = b.below(source.type.rank)
    b.cast(source, source.type.with_size(axis, source.shape[axis], not source.type.dynamic[axis])).used = False


def _selection(b: Builder, whole: Value) -> tuple[list[int], str, str, TensorType]:
    """The indexed axes, a constant with distinct positions on them, its type, and the type of the slices there."""
    rank = whole.type.rank
    axes = sorted({b.below(rank) for _ in range(1 + b.below(2))})
    free = list(itertools.product(*(range(whole.shape[axis]) for axis in axes)))
    positions = [list(free.pop(b.below(len(free)))) for _ in range(min(b.pick([2, 1, 3]), len(free)))]
    type_ = f"tensor<{len(positions)}x{len(axes)}x{b.pick(['index', 'i32'])}>"
    indices = b.auxiliary(f"arith.constant dense<{positions}> : {type_}")
    keeps_units = rank < 3 and b.one_in(2)
    sizes = [1 if axis in axes else size for axis, size in enumerate(whole.shape) if keeps_units or axis not in axes]
    return axes, indices, type_, whole.type.with_shape([len(positions), *sizes])


def _static(b: Builder) -> Value:
    whole = b.any_tensor(sliceable)
    return b.cast(whole, whole.type.with_shape(whole.shape))


def gather(b: Builder) -> None:
    source = _static(b)
    axes, indices, type_, result = _selection(b, source)
    b.define(f"tensor.gather {source}[{indices}] gather_dims({axes}) : ({source.type}, {type_}) -> {result}", result)


def scatter(b: Builder) -> None:
    target = _static(b)
    axes, indices, type_, slices = _selection(b, target)
    text = f"tensor.scatter {b.of_type(slices)} into {target}[{indices}] scatter_dims({axes}) unique"
    b.define(f"{text} : ({slices}, {target.type}, {type_}) -> {target.type}", target.type)


def _vector_type(shape: Shape, element: str) -> str:
    return f"vector<{'x'.join(map(str, shape))}x{element}>"


def _transfer(b: Builder, tensor: Value, lanes: Shape) -> tuple[str, str, str]:
    """The indices, mask and attributes of a transfer on the last dimensions of a tensor."""
    leading = tensor.type.rank - len(lanes)
    transposed = len(lanes) == 2 and b.one_in(6)
    spans = (1,) * leading + (lanes[::-1] if transposed else lanes)
    origin = [b.below(size) if b.one_in(4) else 0 for size in tensor.shape]
    inside = [start + span <= size for start, span, size in zip(origin, spans, tensor.shape, strict=True)][leading:]
    claims = [str(holds and not b.one_in(6)).lower() for holds in (inside[::-1] if transposed else inside)]
    attributes = f"in_bounds = [{listed(claims)}]"
    if transposed:
        loops = LOOPS[: tensor.type.rank]
        attributes += f", permutation_map = affine_map<({listed(loops)}) -> ({loops[-1]}, {loops[-2]})>"
    mask = ""
    if b.one_in(3):
        bounds = listed(b.index(b.below(span + 1)) for span in spans[leading:])
        mask = ", " + b.auxiliary(f"vector.create_mask {bounds} : {_vector_type(spans[leading:], 'i1')}", "m")
    return listed(b.index(start) if start else b.constant_index(0) for start in origin), mask, attributes


def _vector(b: Builder, type_: TensorType) -> Value:
    known = [value for scope in b.frame.scopes for value in scope.vectors if value.type == type_]
    if b.one_in(2) and (chosen := b.pick_value(known)):
        return chosen
    vector, vector_type = b.value(type_, "v"), _vector_type(type_.shape, type_.element)
    if b.one_in(2):
        source = b.any_tensor(lambda shape: all(shape) and len(shape) >= type_.rank, type_.element)
        (origin, mask, attributes), padding = _transfer(b, source, type_.shape), b.scalar(type_.element)
        operands = f"{source}[{origin}], {padding}{mask}"
        b.write(f"{vector} = vector.transfer_read {operands} {{{attributes}}} : {source.type}, {vector_type}")
    else:
        b.write(f"{vector} = arith.constant {b.dense(type_.shape, type_.element)} : {vector_type}")
    b.scope.vectors.append(vector)
    return vector


def vector_write(b: Builder) -> None:
    # A vector of i1 is packed in memory, unlike a buffer of i1, so a transfer between them has no one meaning.
    target = b.any_tensor(sliceable)
    if target.type.element == "i1":
        target = b.source(replace(target.type, element="i8"))
    lanes = tuple(b.pick([size, size, 2, 4]) for size in target.shape[-b.pick([1, 2]) :])
    vector, vector_type = _vector(b, target.type.with_shape(lanes)), _vector_type(lanes, target.type.element)
    origin, mask, attributes = _transfer(b, target, lanes)
    operands = f"{vector}, {target}[{origin}]{mask}"
    b.define(f"vector.transfer_write {operands} {{{attributes}}} : {vector_type}, {target.type}", target.type)

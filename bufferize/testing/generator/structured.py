"""Steps that write linalg ops and elementwise arithmetic."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from bufferize.testing.generator.builder import Builder, used
from bufferize.testing.generator.palette import ELEMENTS
from bufferize.testing.generator.types import LOOPS, MemrefType, Shape, Value, listed, types_of, with_types
from bufferize.testing.generator.writer import braced

Access = tuple[Value, Sequence[str]]  # An operand, and the expression that indexes each of its dimensions.


def operator(b: Builder, element: str) -> str:
    if element.startswith("f"):
        return b.pick(["arith.addf", "arith.subf", "arith.addf", "arith.mulf"])
    return "arith.xori" if element == "i1" else b.pick(["arith.addi", "arith.subi", "arith.xori"])


def fold(b: Builder, lines: list[str], terms: Sequence[str], element: str) -> str:
    """Append scalar ops that combine all terms."""
    total = terms[0]
    for term in terms[1:]:
        name = b.name("x")
        lines.append(f"{name} = {operator(b, element)} {total}, {term} : {element}")
        total = name
    return total


def converted(b: Builder, lines: list[str], scalar: str, source: str, target: str) -> str:
    """Append the conversion of a scalar. A float becomes an integer by its bits, which is never undefined."""

    def cast(op: str, wanted: str) -> None:
        nonlocal scalar, source
        name = b.name("x")
        lines.append(f"{name} = arith.{op} {scalar} : {source} to {wanted}")
        scalar, source = name, wanted

    if source == "index":
        cast("index_cast", target if target[0] == "i" else "i32")
    if source[0] != target[0]:
        cast(*(("sitofp", target) if target[0] == "f" else ("bitcast", f"i{source[1:]}")))
    if (source, target) == ("f64", "f16"):  # In one step, native code would need a compiler's runtime library.
        cast("truncf", "f32")
    if source != target:
        widens = int(source[1:]) < int(target[1:])
        cast({"f": ("truncf", "extf"), "i": ("trunci", "extsi")}[target[0]][widens], target)
    return scalar


def captured(b: Builder, lines: list[str], element: str, shape: Shape, indices: Sequence[str]) -> str:
    """Append a read of an outer tensor: at the given indices, at their mirror image, or at a fixed place."""
    tensor = b.any_tensor(all, element)
    if tensor.shape == shape and indices and not b.one_in(3):
        place = list(indices)
        if b.one_in(2):
            place[0] = b.name("i")
            lines.append(f"{place[0]} = arith.subi {b.constant_index(shape[0] - 1)}, {indices[0]} : index")
        position = listed(place)
    else:
        position = b.position(tensor.shape)
    name = b.name("x")
    lines.append(f"{name} = tensor.extract {tensor}[{position}] : {tensor.type}")
    return name


def _loops(rank: int) -> list[str]:
    return list(LOOPS[:rank])


def _generic(
    b: Builder,
    extents: Shape,
    inputs: Sequence[Access],
    outputs: Sequence[Access],
    reads_init: bool,
    declared_reduction: str = "",
) -> list[Value]:
    loops, element = _loops(len(extents)), outputs[0][0].type.element
    arguments = [(b.name("x"), value.type.element) for value, _ in [*inputs, *outputs]]
    lines: list[str] = []
    terms = [converted(b, lines, name, type_, element) for name, type_ in arguments[: len(inputs)]]
    extra = b.below(8)
    on_memrefs = isinstance(outputs[0][0].type, MemrefType)
    if extra >= 6 or on_memrefs:
        indices = [b.name("i") for _ in loops] if b.one_in(2) else []
        lines += [f"{name} = linalg.index {loop} : index" for loop, name in enumerate(indices)]
        terms.append(captured(b, lines, element, extents, indices))
    elif extra == 5 or not terms:
        terms.append(b.scalar(element))
    yielded = []
    for position, (init, _) in enumerate(arguments[len(inputs) :]):
        yielded.append(fold(b, lines, terms[position:] + [init] * reads_init or terms, element))
    lines.append(f"linalg.yield {listed(yielded)} : {listed([element] * len(yielded))}")

    maps = listed(f"affine_map<({listed(loops)}) -> ({listed(index)})>" for _, index in [*inputs, *outputs])
    parallel = set(loops).intersection(*("".join(index) for _, index in outputs)) - {declared_reduction}
    iterators = listed('"parallel"' if loop in parallel else '"reduction"' for loop in loops)
    sources, inits = [value for value, _ in inputs], [value for value, _ in outputs]
    operands = (f"ins({with_types(sources)}) " if sources else "") + f"outs({with_types(inits)})"
    body = braced(lines, f"^bb0({listed(f'{name}: {type_}' for name, type_ in arguments)}):")
    results = types_of(inits) if len(inits) == 1 else f"({types_of(inits)})"
    header = f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}"
    text = f"{header}\n    {operands} {body}"
    return b.define_all(text, []) if on_memrefs else b.define_all(f"{text} -> {results}", [i.type for i in inits])


def _input(b: Builder, like: Value) -> Access:
    """An input for the loops over a tensor: pointwise, transposed, broadcast or reversed."""
    axes, loops, style = list(range(like.type.rank)), _loops(like.type.rank), b.below(8)
    if style == 5:
        axes.reverse()
    elif style == 6:
        axes = axes[1:] if b.one_in(2) else axes[:-1]
    index = [loops[axis] for axis in axes]
    if style == 7 and axes and all(like.shape):
        index[0] = f"{like.shape[0] - 1} - {index[0]}"
    return b.shaped_like(like.type.with_axes(axes)), index


def generic(b: Builder) -> None:
    first = b.any_tensor()
    loops, reads_init = _loops(first.type.rank), b.one_in(3)
    inputs = [_input(b, first) for _ in range(b.pick([0, 1, 1, 2]))]
    if b.one_in(2):
        inputs, inits = [(first, loops), *inputs], [b.of_type(first.type) if reads_init else b.destination(first.type)]
    else:
        inits = [first]
    if b.one_in(6):
        inits.append(b.of_type(first.type) if reads_init else b.destination(first.type))
    _generic(b, first.shape, inputs, [(init, loops) for init in inits], reads_init)


def update(b: Builder, init: Value) -> Value:
    """Some op with this destination."""
    loops = _loops(init.type.rank)
    return _generic(b, init.shape, [_input(b, init)], [(used(init), loops)], b.one_in(2))[0]


def overwrite(b: Builder, init: Value) -> Value:
    """Some op that reads nothing of this destination, and leaves nothing of it."""
    return _generic(b, init.shape, [_input(b, init)], [(used(init), _loops(init.type.rank))], reads_init=False)[0]


def mirrored(b: Builder, source: Value) -> Value:
    """Some op that reads this tensor both forwards and backwards, so that it cannot write over it."""
    loops = _loops(source.type.rank)
    inputs = [(used(source), loops), (source, [f"{source.shape[0] - 1} - {loops[0]}", *loops[1:]])]
    return _generic(b, source.shape, inputs, [(b.destination(source.type), loops)], reads_init=False)[0]


def mix(b: Builder, first: Value, second: Value) -> Value:
    loops = _loops(first.type.rank)
    return _generic(b, first.shape, [(used(second), loops)], [(used(first), loops)], reads_init=True)[0]


def from_captured(b: Builder, memref: Value) -> None:
    """An op on this memref whose body reads a tensor."""
    _generic(b, memref.shape, [], [(memref, _loops(memref.type.rank))], reads_init=b.one_in(2))


def mixed_reduction(b: Builder) -> None:
    """An elementwise result of an op with a reduction loop, which a second result may need. The init often lives on."""
    init = b.any_tensor(bool)
    axis, loops = b.below(init.type.rank), _loops(init.type.rank)
    kept = [other for other in range(init.type.rank) if other != axis]
    inputs, outputs = [_input(b, init) for _ in range(b.pick([1, 0, 2]))], [(init, loops)]
    if not b.one_in(3):
        outputs.insert(b.below(2), (b.of_type(init.type.with_axes(kept)), [loops[other] for other in kept]))
    _generic(b, init.shape, inputs, outputs, not b.one_in(6), declared_reduction=loops[axis])
    init.used = b.one_in(4)


def convert(b: Builder) -> None:
    source = b.any_tensor()
    init, loops = b.destination(replace(source.type, element=b.pick(ELEMENTS[7:]))), _loops(source.type.rank)
    _generic(b, source.shape, [(source, loops)], [(init, loops)], reads_init=False)


def scatter(b: Builder) -> None:
    """One loop whose output map leaves a part of the init alone: a diagonal, a row, every other element."""
    init = b.any_tensor(lambda shape: bool(shape) and min(shape) > 1)
    index = [b.pick(["i", "0", "i", "i * 2", "i + 1", "1"]) for _ in init.shape]
    if not any("i" in expression for expression in index):
        index[0] = "i + 1"
    plain = {size for size, expression in zip(init.shape, index, strict=True) if expression == "i"}
    trips = {"i": lambda n: n, "i * 2": lambda n: (n + 1) // 2, "i + 1": lambda n: n - 1}
    extent = min(trips[e](size) for size, e in zip(init.shape, index, strict=True) if e in trips)
    if plain - {extent}:  # A dimension that the loop indexes plainly must have the loop's extent.
        index = ["0" if e == "i" and size != extent else e for size, e in zip(init.shape, index, strict=True)]
    source = b.shaped_like(init.type.with_shape([extent]))
    _generic(b, (extent,), [(source, ["i"])], [(init, index)], b.one_in(4))


def map_(b: Builder) -> None:
    first, reads_init = b.any_tensor(), b.one_in(3)
    inputs = [first] + [b.of_type(first.type) for _ in range(b.below(2))]
    init, element = b.of_type(first.type) if reads_init else b.destination(first.type), first.type.element
    arguments = [b.name("x") for _ in range(len(inputs) + 1)]
    lines: list[str] = []
    result = fold(b, lines, arguments if reads_init else arguments[:-1], element)
    body = braced([*lines, f"linalg.yield {result} : {element}"])
    signature = listed(f"{name}: {element}" for name in arguments)
    b.define(f"linalg.map ins({with_types(inputs)}) outs({init.typed}) ({signature}) {body}", init.type)


def named(b: Builder, op: str, inputs: Sequence[Value], init: Value) -> Value:
    return b.define(f"linalg.{op} ins({with_types(inputs)}) outs({init.typed}) -> {init.type}", init.type)


def binary(b: Builder) -> None:
    left = b.any_tensor()
    op = b.pick(["add", "mul"] if left.type.element == "i1" else ["add", "sub", "mul"])
    named(b, op, [left, b.shaped_like(left.type)], b.destination(left.type))


def copy(b: Builder) -> None:
    source = b.any_tensor()
    named(b, "copy", [source], b.destination(source.type))


def fill(b: Builder) -> None:
    b.fill(b.empty(b.any_tensor().type) if b.one_in(2) else b.any_tensor())


def arith(b: Builder) -> None:
    left = b.any_tensor()
    b.define(f"{operator(b, left.type.element)} {left}, {b.of_type(left.type).typed}", left.type)


def transpose(b: Builder) -> None:
    result = transposed(b, b.any_tensor(lambda shape: len(shape) > 1))
    if b.one_in(3):  # Rules that cancel or merge ops look for one that repeats.
        _permuted(b, used(result), b.permutations[result.type.rank])


def transposed(b: Builder, source: Value) -> Value:
    order = b.pick(list(itertools.permutations(range(source.type.rank)))[1:])
    order = b.permutations[len(order)] = b.permutations.get(len(order), order) if b.one_in(3) else order
    return _permuted(b, source, order)


def _permuted(b: Builder, source: Value, order: tuple[int, ...]) -> Value:
    init = b.destination(source.type.with_axes(order))
    return b.define(
        f"linalg.transpose ins({source.typed}) outs({init.typed}) permutation = [{listed(order)}]", init.type
    )


def broadcast(b: Builder) -> None:
    broadcast_from(b, b.any_tensor(lambda shape: len(shape) < 5 and math.prod(shape) <= 64))


def broadcast_from(b: Builder, source: Value) -> Value:
    axis = b.below(source.type.rank + 1)
    shape, dynamic = list(source.shape), list(source.type.dynamic)
    shape.insert(axis, b.pick([2, 4, 1]))
    dynamic.insert(axis, False)
    init = b.destination(replace(source.type, shape=tuple(shape), dynamic=tuple(dynamic)))
    return b.define(f"linalg.broadcast ins({source.typed}) outs({init.typed}) dimensions = [{axis}]", init.type)


def reduce(b: Builder) -> None:
    reduce_from(b, b.any_tensor(bool))


def reduce_from(b: Builder, source: Value) -> None:
    axis, loops = b.below(source.type.rank), _loops(source.type.rank)
    kept = [other for other in range(source.type.rank) if other != axis]
    init = b.of_type(source.type.with_axes(kept))
    if b.one_in(2):
        _generic(b, source.shape, [(source, loops)], [(init, [loops[other] for other in kept])], not b.one_in(6))
    else:
        combiner = operator(b, source.type.element)
        text = f"linalg.reduce {{ {combiner} }} ins({source.typed}) outs({init.typed}) dimensions = [{axis}]"
        b.define(text, init.type)


def matmul(b: Builder) -> None:
    """One product, or a chain of two. Half of them start from zeros."""
    left, is_plain = b.any_tensor(lambda shape: len(shape) == 2), b.one_in(2)
    for _ in range(b.pick([1, 1, 2])):
        (rows, inner), columns = left.shape, b.pick([[left.shape[1]], [left.shape[0]], [2], []])
        right, result = b.shaped_like(left.type.with_shape([inner, *columns])), left.type.with_shape([rows, *columns])
        init = used(b.fill(b.empty(result), b.number(0, result.element))) if is_plain else b.shaped_like(result)
        left = named(b, "matmul" if columns else "matvec", [used(left), right], init)
        if not columns:
            return


def convolution(b: Builder) -> None:
    image = b.any_tensor(lambda shape: len(shape) in (1, 2) and min(shape) > 1)
    kernel = b.shaped_like(image.type.with_shape([2] * image.type.rank))
    init = b.shaped_like(image.type.with_shape([size - 1 for size in image.shape]))
    named(b, f"conv_{image.type.rank}d", [image, kernel], init)

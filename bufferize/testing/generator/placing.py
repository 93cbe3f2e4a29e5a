"""Steps in which it matters how a buffer lies: in which order of axes, and in whose bytes."""

import re
from dataclasses import replace

from bufferize.testing.generator import memory
from bufferize.testing.generator.builder import Builder, Kind, used
from bufferize.testing.generator.control import called
from bufferize.testing.generator.structured import converted, mirrored, mix, named, transposed, update
from bufferize.testing.generator.tensors import sliceable
from bufferize.testing.generator.types import TensorType, Value, Window, listed
from bufferize.testing.generator.writer import braced


def _doubled(b: Builder, source: Value) -> Value:
    return named(b, "add", [used(source), source], b.empty(source.type))


def _rows(whole: TensorType, start: object, count: object, type_: TensorType) -> Window:
    rest = whole.shape[1:]
    text = f"[{listed([start, *[0] * len(rest)])}] [{listed([count, *rest])}] [{listed([1] * whole.rank)}]"
    return Window(whole.shape, text, type_)


def _for(b: Builder, counter: str, end: str, step: int, carried: Value, initial: Value, lines: list[str]) -> Value:
    bounds = f"{counter} = {b.constant_index(0)} to {end} step {b.constant_index(step)}"
    text = f"scf.for {bounds} iter_args({carried} = {used(initial)}) -> ({carried.type}) {braced(lines)}"
    return b.define(text, carried.type)


def transposed_result(b: Builder) -> None:
    """A transpose of what has just been computed, in a line, a branch or a loop."""
    source = b.any_tensor(lambda shape: len(shape) > 1)
    with b.privately():
        result = _either(b, source) if b.one_in(3) else _doubled(b, source)
        result = _stepped(b, result) if b.one_in(4) else result
        result = update(b, result) if b.one_in(2) else result
    transposed(b, used(result))


def _either(b: Builder, source: Value, depth: int = 1) -> Value:
    arms, condition = [], b.condition()
    for region in range(2):
        with b.block() as arm:
            b.take_nested_steps(region)
            result = _either(b, source, depth - 1) if depth and b.one_in(4) else _doubled(b, source)
            result = mirrored(b, result) if sliceable(result.shape) and b.one_in(3) else result
            arm.lines.append(f"scf.yield {used(result).typed}")
        arms.append(braced(arm.lines))
    return b.define(f"scf.if {condition} -> ({source.type}) {arms[0]} else {arms[1]}", source.type)


def fresh_arms(b: Builder) -> None:
    """Each arm of a branch computes a new tensor, and an op that cannot work in place reads the chosen one."""
    mirrored(b, _either(b, b.any_tensor(sliceable)))


def _stepped(b: Builder, initial: Value) -> Value:
    trips, counter, carried = b.index(b.pick([2, 3, 4, 1, 0])), b.name("i"), b.value(initial.type)
    with b.block([carried]) as body:
        result = mirrored(b, carried) if sliceable(carried.shape) and not b.one_in(6) else update(b, carried)
        body.lines.append(f"scf.yield {used(result).typed}")
    return _for(b, counter, trips, 1, carried, initial, body.lines)


def stepped_tiles(b: Builder) -> None:
    """A loop over tiles, parallel or not, with a loop inside that cannot update its tile in place."""
    initial = b.any_tensor(lambda shape: sliceable(shape) and shape[0] > 1)
    counter, whole, is_parallel = b.name("i"), b.value(initial.type), b.one_in(2)
    tile, trips = initial.type.with_shape([2, *initial.shape[1:]]), initial.shape[0] // 2
    with b.block() as body:
        window = _rows(initial.type, b.auxiliary(f"affine.apply affine_map<(i) -> (i * 2)>({counter})", "i"), 2, tile)
        result = used(_stepped(b, b.source(tile) if b.one_in(3) else b.extract(whole, window)))
        if is_parallel:
            insertion = f"tensor.parallel_insert_slice {result} into {whole}{window.text} : {tile} into {whole.type}"
            body.lines.append(f"scf.forall.in_parallel {braced([insertion])}")
        else:
            body.lines.append(f"scf.yield {b.insert(result, whole, window).typed}")
    if is_parallel:
        header = f"scf.forall ({counter}) in ({trips}) shared_outs({whole} = {initial}) -> ({initial.type})"
        b.define(f"{header} {braced(body.lines)}", initial.type)
    else:
        _for(b, counter, b.index(trips), 1, whole, initial, body.lines)


def ragged_tiles(b: Builder) -> None:
    """Tiles of up to 3 rows, each of which needs a scratch tensor of its own size."""
    source = b.any_tensor(sliceable)
    initial, counter, whole, rows = b.of_type(source.type), b.name("i"), b.value(source.type), b.index(source.shape[0])
    tile = source.type.with_shape(source.shape).with_size(0, 3, dynamic=True)
    with b.block() as body:
        count = b.auxiliary(f"affine.min affine_map<(i)[n] -> (3, n - i)>({counter})[{rows}]", "d")
        window = _rows(source.type, counter, count, tile)
        given, old = (b.extract(value, window) for value in (source, whole))
        scratch = named(b, "add", [given, given], b.define(f"tensor.empty({count}) : {tile}", tile))
        other = named(b, "mul", [given, old], b.define(f"tensor.empty({count}) : {tile}", tile))
        result = named(b, "add", [named(b, "mul", [scratch, other], scratch), other], old)
        body.lines.append(f"scf.yield {b.insert(result, whole, window).typed}")
    _for(b, counter, rows, 3, whole, initial, body.lines)


def staged_load(b: Builder) -> None:
    """Copy a memref, or some rows of it, into a new one that becomes a tensor. The source may change afterwards."""
    like = b.any_tensor(sliceable).type
    type_ = like.in_memory()
    if memory.runs_once(b) and not b.one_in(3):
        source, frees = memory.memref_argument(b, memory.memref_type(b, like)), False
    else:
        source, frees = b.define(f"memref.alloc({b.dynamic_sizes(like)}) : {type_}", type_), True
        memory.store_tensor(b, b.of_type(like), source, restrict=False)
    local = b.define(f"memref.alloc({b.dynamic_sizes(like)}) : {type_}", type_)
    sides = [source, local]
    if b.one_in(3):
        fill = f"linalg.fill ins({b.scalar(like.element)} : {like.element}) outs({local.typed})"
        is_guarded, count = b.one_in(2), max(1, like.shape[0] - 1)
        b.write(f"scf.if {b.auxiliary('arith.constant true', 'p')} {braced([fill])}" if is_guarded else fill)
        part = like.with_shape([count, *like.shape[1:]])
        window, part = _rows(like, 0, count, part), part.in_memory(like.any_layout)
        loose = like.in_memory(like.any_layout)
        sides[0] = source if source.type == loose else b.define(f"memref.cast {source.typed} to {loose}", loose)
        strides = listed(_stride(like, axis) for axis in range(like.rank))
        types = part, replace(part, layout=f"strided<[{strides}]>")
        sides = [
            b.define(f"memref.subview {side}{window.text} : {side.type} to {kind}", kind)
            for side, kind in zip(sides, types, strict=True)
        ]
    b.write(f"memref.copy {sides[0]}, {sides[1]} : {sides[0].type} to {sides[1].type}")
    with b.privately():
        tensor = memory.as_tensor(b, local, writable=True)
        early = _doubled(b, tensor) if b.one_in(2) else tensor
        if b.one_in(3):
            memory.store_element(b, source)
        elif b.one_in(3):
            memory.store_tensor(b, early, source, restrict=b.one_in(3))
        late = mix(b, early, tensor) if b.one_in(2) else early
    _doubled(b, late)
    for memref in (local, source)[: 1 + frees]:
        b.write(f"memref.dealloc {memref.typed}")


def _stride(type_: TensorType, axis: int) -> object:
    stride = 1
    for size in type_.shape[axis + 1 :]:
        stride *= size
    return "?" if any(type_.dynamic[axis + 1 :]) else stride


def global_by_helper(b: Builder) -> None:
    """A callee updates the tensor that was loaded from a global. It may load or store that global itself."""
    if not memory.runs_once(b):
        return memory.alloc_copy(b)
    like = memory.some_type(b)
    type_ = like.with_shape(like.shape)
    name = "@g" + re.sub(r"\W", "", str(type_).removeprefix("tensor"))
    declaration = f"ml_program.global private mutable {name}({b.dense(type_.shape, type_.element)} : {type_}) : {type_}"
    b.globals.setdefault(type_, declaration + "\n")

    def helper(old: Value) -> list[Value]:
        if b.one_in(5):
            b.write(f"ml_program.global_store {name} = {b.constant(type_).typed}")
        new = update(b, old)
        return [mix(b, new, b.define(f"ml_program.global_load {name} : {type_}", type_)) if b.one_in(4) else new]

    with b.privately():
        loaded = b.define(f"ml_program.global_load {name} : {type_}", type_)
    (new,) = called(b, b.pick([1, 2]), [loaded], helper)
    b.write(f"ml_program.global_store {name} = {new.typed}")
    b.define(f"ml_program.global_load {name} : {type_}", type_)
    return None


def _as(b: Builder, source: Value, element: str) -> Value:
    init, given, lines = b.empty(replace(source.type, element=element)), b.name("x"), list[str]()
    lines.append(f"linalg.yield {converted(b, lines, given, source.type.element, element)} : {element}")
    arguments = f"({given}: {source.type.element}, {b.name('x')}: {element})"
    return b.define(f"linalg.map ins({used(source).typed}) outs({init.typed}) {arguments} {braced(lines)}", init.type)


def widths(b: Builder) -> None:
    """A chain of temporaries with several widths, from a part of an argument that they may outlive and move into."""
    large = TensorType(b.pick([(32, 16), (1, 37, 16), (8, 16)]), b.pick(["i8", "i32", "i8"]), ())
    large = large.with_shape(large.shape)
    with b.privately():
        value = b.argument(large) if b.frame.is_main else b.fill(b.empty(large))
        value = mix(b, value, value) if b.one_in(2) else value
        if large.shape[0] > 1 and b.one_in(2):
            part = large.with_shape([b.pick([2, 4]), *large.shape[1:]])
            value = b.extract(value, _rows(large, b.pick([0, 4]), part.shape[0], part))
        first = value
        for _ in range(b.pick([3, 2, 5])):
            value = mirrored(b, value) if b.one_in(3) else _as(b, value, b.pick(["i32", "i8", "i64", "i8"]))
        value = mirrored(b, mix(b, value, first) if b.one_in(3) else value)  # No rewrite narrows that to the sample.
    sample = value.type.with_shape([min(size, 2) for size in value.shape])
    offsets, strides = [0] * sample.rank, [max(1, size - 1) for size in value.shape]
    b.extract(value, Window(value.shape, f"{offsets} {list(sample.shape)} {strides}", sample))


KINDS: dict[str, tuple[Kind, int]] = {
    "transposed-result": (transposed_result, 4),
    "fresh-arms": (fresh_arms, 3),
    "stepped-tiles": (stepped_tiles, 3),
    "ragged-tiles": (ragged_tiles, 2),
    "staged-load": (staged_load, 4),
    "global-by-helper": (global_by_helper, 2),
    "widths": (widths, 3),
}

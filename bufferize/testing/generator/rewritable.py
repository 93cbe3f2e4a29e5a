"""Steps whose ops a rewrite can improve. Their inner tensors are private, or another step would keep them alive."""

from bufferize.testing.generator.builder import Builder, used
from bufferize.testing.generator.idioms import along, box, has_long_axis, long_axis
from bufferize.testing.generator.structured import convolution, matmul, mix, named, reduce_from, transposed, update
from bufferize.testing.generator.tensors import (
    collapsed,
    expand_shape,
    joined,
    may_grow,
    pad,
    read_element,
    sliceable,
    write_element,
)
from bufferize.testing.generator.types import TensorType, Value, Window, listed
from bufferize.testing.generator.writer import Frame, braced


def elementwise(b: Builder, source: Value) -> Value:
    if b.one_in(3):
        return mix(b, b.of_type(source.type), source)
    return named(b, b.pick(["add", "mul"]), [used(source), b.shaped_like(source.type)], b.empty(source.type))


def _last(b: Builder) -> Value:
    return used(b.scope.tensors[-1])


def _offer(b: Builder, value: Value) -> None:
    b.scope.tensors.append(value)


def sliced_result(b: Builder) -> None:
    """Only a slice or two of a chain of ops is read."""
    with b.privately():
        if b.one_in(2):
            b.pick([matmul, convolution])(b)
        else:
            elementwise(b, b.any_tensor(sliceable))
        value = _last(b)
        for style in (b.below(5) for _ in range(b.below(3))):
            if style == 0 and value.type.rank > 1:
                value = used(collapsed(b, value, 0) if b.one_in(2) else transposed(b, value))
            elif style == 1 and value.type.rank > 1:
                reduce_from(b, value)
                value = _last(b)
            else:
                value = used(elementwise(b, value))
    for _ in range(b.pick([1, 1, 2]) * sliceable(value.shape)):
        b.extract(value, b.any_window(value))


def _assembly(b: Builder) -> Value:
    if b.one_in(3):
        pad(b)
        return _last(b)
    first = b.any_tensor(may_grow)
    axis = b.below(first.type.rank)
    sizes = (b.pick([1, 2]) for _ in range(b.pick([1, 1, 2])))
    others = [b.of_type(first.type.with_size(axis, size, first.type.dynamic[axis])) for size in sizes]
    return used(joined(b, [first, *others], axis))


def use_assembly(b: Builder) -> None:
    """A concat or a pad that only an elementwise op reads, or a slice, or that is partly overwritten."""
    with b.privately():
        whole, style = _assembly(b), b.below(4)
        if style < 2 or not sliceable(whole.shape):
            result = elementwise(b, whole)
        elif style == 2:
            result = b.extract(whole, b.any_window(whole))
        else:
            window = b.any_window(whole)
            result = b.insert(b.of_type(window.type), whole, window)
    _offer(b, result)


def reassemble(b: Builder) -> None:
    """Split a tensor, change one part, and join the parts again."""
    with b.privately():
        whole = used(elementwise(b, b.any_tensor(has_long_axis)))
        axis, origin = long_axis(b, whole), (0,) * whole.type.rank
        seam = 1 + b.below(whole.shape[axis] - 1)
        cuts = [(0, seam), (seam, whole.shape[axis] - seam)]
        windows = [box(whole, along(axis, start, origin), along(axis, size, whole.shape)) for start, size in cuts]
        parts, changed = [used(b.extract(whole, window)) for window in windows], b.below(2)
        parts[changed] = used(elementwise(b, parts[changed]))
        result = joined(b, parts[::-1] if b.one_in(6) else parts, axis)
    _offer(b, result)


def reshape_chain(b: Builder) -> None:
    with b.privately():
        value = used(collapsed(b, used(transposed(b, b.any_tensor(lambda shape: len(shape) == 2))), 0))
        b.scope.tensors[-1].used = False
        expand_shape(b)
        result = transposed(b, _last(b) if b.scope.tensors[-1].type.rank else value)
    _offer(b, result)


def _small_update(b: Builder, whole: Value) -> Value:
    if b.one_in(2):
        return used(write_element(b, b.scalar(whole.type.element), used(whole)))
    window = b.any_window(whole)
    piece = b.of_type(window.type)
    return used(b.insert(elementwise(b, piece) if b.one_in(3) else piece, whole, window))


def guarded_update(b: Builder) -> None:
    old = b.any_tensor(sliceable)
    with b.privately():
        new = used(mix(b, old, b.of_type(old.type))) if b.one_in(4) else _small_update(b, old)
        sides = [_small_update(b, new) if b.one_in(4) else new, _small_update(b, old) if b.one_in(6) else old]
    b.define(f"arith.select {b.condition()}, {listed(sides[:: b.pick([1, -1])])} : {old.type}", old.type)


def loop(b: Builder, counter: str, trips: int, carried: list[tuple[Value, Value]], lines: list[str]) -> list[Value]:
    bounds = f"{b.constant_index(0)} to {b.index(trips)} step {b.constant_index(1)}"
    types, bindings = [inner.type for inner, _ in carried], listed(f"{inner} = {init}" for inner, init in carried)
    return b.define_all(
        f"scf.for {counter} = {bounds} iter_args({bindings}) -> ({listed(types)}) {braced(lines)}", types
    )


def nudge(b: Builder) -> None:
    """An update that is only read, of a tensor that lives on; often in a loop."""
    old = used(update(b, b.any_tensor(sliceable)))
    total = b.of_type(old.type)
    if b.one_in(2):
        with b.privately():
            result = mix(b, total, _small_update(b, old))
        _offer(b, result)
    else:
        counter, inner = b.name("i"), b.value(old.type)
        with b.block() as body:
            body.counters.append((counter, 1))
            read_element(b, old)
            body.lines.append(f"scf.yield {mix(b, inner, _small_update(b, old)).typed}")
        loop(b, counter, b.pick([2, 1, 2, 0]), [(inner, total)], body.lines)
    old.used = False


def rows(b: Builder) -> tuple[Value, TensorType]:
    whole = b.any_tensor(lambda shape: len(shape) == 2 and all(shape))
    return whole, whole.type.with_shape(whole.shape[1:])


def row_window(whole: Value, row: TensorType, counter: str) -> Window:
    return Window(whole.shape, f"[{counter}, 0] [1, {row.shape[0]}] [1, 1]", row)


def stacking_for(b: Builder) -> None:
    """A loop that stacks a row on each trip: its state, a row of another tensor, or what a callee returns."""
    source, row = rows(b)
    counter, style, trips = b.name("i"), b.below(4), source.shape[0]
    is_blank = b.one_in(2)
    inits = [b.empty(source.type) if is_blank else b.of_type(source.type), *([b.of_type(row)] if style < 2 else [])]
    inner, window = [b.value(init.type) for init in inits], row_window(source, row, counter)
    with b.block() as body:
        piece = used(b.extract(source, window))
        if style < 2:
            piece = used(named(b, "add", [inner[1], piece], b.empty(row)))
        elif style == 2:
            piece = used(b.define(f"func.call {_doubling(b, row)}({piece}) : ({row}) -> {row}", row))
        results = [b.insert(piece, inner[0], window), piece][: len(inits)]
        body.lines.append(f"scf.yield {listed(results)} : {listed(value.type for value in results)}")
    final = loop(b, counter, trips - (not is_blank and b.one_in(4)), list(zip(inner, inits, strict=True)), body.lines)
    final[-1].used = style == 0


def _doubling(b: Builder, type_: TensorType) -> str:
    name, outer, b.frame = f"@double{len(b.functions)}", b.frame, Frame(is_main=False)
    argument = b.value(type_)
    b.scope.lines.append(f"return {named(b, 'add', [argument, argument], b.empty(type_)).typed}")
    b.functions.append(b.frame.text(f"func.func private {name}({argument}: {type_}) -> {type_}"))
    b.frame = outer
    return name


def sweep_below(b: Builder) -> None:
    """Each row is mixed into those below it."""
    whole, row = rows(b)
    outer_counter, counter, outer, inner = b.name("i"), b.name("i"), b.value(whole.type), b.value(whole.type)
    with b.block() as outer_body:
        pivot = used(b.extract(outer, row_window(whole, row, outer_counter)))
        first = b.auxiliary(f"arith.addi {outer_counter}, {b.constant_index(b.pick([1, 1, 0]))} : index", "i")
        with b.block() as body:
            window = row_window(whole, row, counter)
            body.lines.append(f"scf.yield {b.insert(mix(b, b.extract(inner, window), pivot), inner, window).typed}")
        bounds = f"{first} to {b.constant_index(whole.shape[0])} step {b.constant_index(1)}"
        header = f"scf.for {counter} = {bounds} iter_args({inner} = {outer}) -> ({whole.type})"
        outer_body.lines.append(f"scf.yield {b.define(f'{header} {braced(body.lines)}', whole.type).typed}")
    loop(b, outer_counter, whole.shape[0], [(outer, whole)], outer_body.lines)


def reflect(b: Builder) -> None:
    """A slice that runs backwards, written to some place of its own tensor."""
    whole = used(update(b, b.any_tensor(has_long_axis)))
    axis, origin = long_axis(b, whole), (0,) * whole.type.rank
    size = 1 + b.below(whole.shape[axis] - 1)
    sizes, last = along(axis, size, whole.shape), size - 1 + b.below(whole.shape[axis] - size + 1)
    text = f"[{listed(along(axis, last, origin))}] [{listed(sizes)}] [{listed(along(axis, -1, (1,) * len(sizes)))}]"
    part = b.extract(whole, Window(whole.shape, text, whole.type.with_shape(sizes)))
    b.insert(part, whole, box(whole, along(axis, b.pick([0, whole.shape[axis] - size]), origin), sizes))


def convert_in_between(b: Builder) -> None:
    """Integers become floats of the same width."""
    source = b.any_tensor(all, "i32")
    reals = TensorType(source.shape, "f32", source.type.dynamic)
    with b.privately():
        counts = used(named(b, "add", [source, source], b.empty(source.type)))
        converted = used(b.define(f"arith.sitofp {counts} : {counts.type} to {reals}", reals))
    if b.one_in(2):
        read_element(b, converted)
    else:
        b.extra_results += [converted] if len(b.frame.scopes) == 1 and b.frame.is_main else []

"""Steps that write loops, branches and calls. The steps that follow one fill its regions."""

from collections.abc import Callable, Sequence

from bufferize.testing.generator.builder import Builder, Callee, fits, used
from bufferize.testing.generator.structured import mix, update
from bufferize.testing.generator.tensors import read_element, write_element
from bufferize.testing.generator.types import TensorType, Value, Window, listed, types_of, with_types
from bufferize.testing.generator.writer import Frame, braced

TRIPS = [2, 1, 3, 0, 2, 3]


def _some_tensors(b: Builder) -> list[Value]:
    """One to three, often of one type, so that they can trade places."""
    values = [b.any_tensor()]
    for _ in range(b.pick([0, 1, 0, 1, 2])):
        values.append(b.any_tensor() if b.one_in(3) else b.of_type(values[0].type))
    return values


def _absorb(b: Builder, value: Value, into: Value) -> Value:
    if value.shape == into.shape:
        return used(mix(b, into, value))
    if fits(value.shape, into.shape):
        return used(b.insert(value, into, b.window_for(value.type, into.shape)))
    if all(value.shape) and all(into.shape):
        return used(write_element(b, used(read_element(b, value)).name, into))
    return into


def region_results(b: Builder, types: Sequence[TensorType], region: int = 0, start: Value | None = None) -> list[Value]:
    """Fill the current block, and choose what it yields so that little of its work is dead.

    With `start`, the one result is an update of that.
    """
    arguments = len(b.scope.tensors)
    b.take_nested_steps(region)
    results = [used(update(b, start))] if start else [b.of_type(type_) for type_ in types]
    if b.one_in(3):
        results[0] = used(update(b, results[0]))
    for value in [value for value in b.scope.tensors[arguments:] if not value.used]:
        alike = [position for position, type_ in enumerate(types) if type_.element == value.type.element]
        if alike and not b.one_in(8):
            position = b.pick(alike)
            results[position] = _absorb(b, value, results[position])
    return results


def _bindings(arguments: Sequence[object], initial: Sequence[object]) -> str:
    return listed(f"{argument} = {value}" for argument, value in zip(arguments, initial, strict=True))


def _counted_loop(b: Builder, dialect: str) -> None:
    initial, trips, counter = _some_tensors(b), b.pick(TRIPS), b.name("i")
    types = [value.type for value in initial]
    bounds = f"0 to {trips}"
    if dialect == "scf":
        bounds = f"{b.constant_index(0)} to {b.counter(3) or b.index(trips)} step {b.constant_index(1)}"
        trips = 3 if " to %i" in bounds else trips
    carried = [b.value(type_) for type_ in types]
    with b.block(carried) as body:
        body.counters.append((counter, max(trips - 1, 0)))
        results = region_results(b, types)
        body.lines.append(f"{dialect}.yield {with_types(results)}")
    header = f"{dialect}.for {counter} = {bounds} iter_args({_bindings(carried, initial)}) -> ({listed(types)})"
    b.define_all(f"{header} {braced(body.lines)}", types)


def for_(b: Builder) -> None:
    _counted_loop(b, "scf")


def affine_for(b: Builder) -> None:
    _counted_loop(b, "affine")


def resizing_for(b: Builder) -> None:
    """A loop whose tensor gains or loses a row on each trip."""
    first = b.any_tensor(lambda shape: bool(shape) and shape[0] <= 6 and all(shape[1:]))
    type_, grows = first.type.with_shape(first.shape).with_size(0, first.shape[0], dynamic=True), b.one_in(2)
    initial, carried = b.cast(first, type_), b.name()
    trips = b.pick(TRIPS) if grows else min(b.pick(TRIPS), first.shape[0])
    bounds = f"{b.constant_index(0)} to {b.index(trips)} step {b.constant_index(1)}"
    with b.block() as body:
        if grows:
            row = b.of_type(type_.with_size(0, 1, dynamic=False))
            pieces = [(carried, type_), (row.name, row.type)][:: b.pick([1, 1, -1])]
            names, types = (listed(column) for column in zip(*pieces, strict=True))
            result = b.auxiliary(f"tensor.concat dim(0) {names} : ({types}) -> {type_}", "t")
        else:
            rows = b.auxiliary(f"tensor.dim {carried}, %c0 : {type_}", "d")
            fewer, rest = b.auxiliary(f"arith.subi {rows}, %c1 : index", "d"), first.shape[1:]
            window = (
                f"[{listed([b.below(2), *[0] * len(rest)])}] [{listed([fewer, *rest])}] [{listed([1] * type_.rank)}]"
            )
            result = b.auxiliary(f"tensor.extract_slice {carried}{window} : {type_} to {type_}", "t")
        body.lines.append(f"scf.yield {result} : {type_}")
    header = f"scf.for {b.name('i')} = {bounds} iter_args({carried} = {initial}) -> ({type_})"
    final = type_.with_size(0, first.shape[0] + (trips if grows else -trips), dynamic=True)
    b.define(f"{header} {braced(body.lines)}", final)


def while_(b: Builder) -> None:
    """The two regions carry the same types, or now and then different ones."""
    initial, trips = _some_tensors(b), b.pick(TRIPS)
    types, limit = [value.type for value in initial], b.index(trips)
    forwarded_types = [b.any_tensor().type] if b.one_in(4) else types
    tested, counter, carried = b.name("i"), b.name("i"), [b.value(type_) for type_ in types]
    with b.block(carried) as before:
        before.counters.append((tested, trips))
        passes_on = forwarded_types == types and not b.one_in(2)
        forwarded = carried if passes_on else region_results(b, forwarded_types, region=1)
        proceed = b.name("p")
        before.lines.append(f"{proceed} = arith.cmpi slt, {tested}, {limit} : index")
        before.lines.append(f"scf.condition({proceed}) {tested}, {listed(forwarded)} : index, {types_of(forwarded)}")
    received = [b.value(type_) for type_ in forwarded_types]
    with b.block(received) as after:
        after.counters.append((counter, max(trips - 1, 0)))
        results, following = region_results(b, types), b.name("i")
        after.lines.append(f"{following} = arith.addi {counter}, {b.constant_index(1)} : index")
        after.lines.append(f"scf.yield {following}, {listed(results)} : index, {listed(types)}")
    bindings = _bindings([tested, *carried], [b.constant_index(0), *initial])
    signature = f"(index, {listed(types)}) -> (index, {listed(forwarded_types)})"
    label = f"^bb0({counter}: index, {listed(value.typed for value in received)}):"
    final = [b.value(type_) for type_ in forwarded_types]
    loop = f"scf.while ({bindings}) : {signature} {braced(before.lines)} do {braced(after.lines, label)}"
    b.write(f"{b.name('i')}, {listed(final)} = {loop}")
    b.scope.tensors += final


def forall(b: Builder) -> None:
    """Each iteration owns one tile of the shared tensor, and sees no other part of it."""
    initial = b.any_tensor(lambda shape: bool(shape) and all(shape))
    axis, counter, shared = b.below(initial.type.rank), b.name("i"), b.value(initial.type)
    tile = b.pick([size for size in (1, 2) if size <= initial.shape[axis]])
    trips = initial.shape[axis] // tile - b.one_in(6)
    bound = b.index(trips) if b.one_in(4) else trips
    tile_type = initial.type.with_shape(initial.shape).with_size(axis, tile, dynamic=False)
    with b.block() as body:
        body.counters.append((counter, max(trips - 1, 0)))
        start = counter if tile == 1 else b.auxiliary(f"affine.apply affine_map<(i) -> (i * {tile})>({counter})", "i")
        offsets = listed(start if other == axis else 0 for other in range(tile_type.rank))
        text = f"[{offsets}] [{listed(tile_type.shape)}] [{listed([1] * tile_type.rank)}]"
        window = Window(initial.shape, text, tile_type)
        body.windows.append(window)
        if not b.one_in(4):
            b.extract(shared, window)
        if b.one_in(2):
            b.extract(initial if b.one_in(2) else b.shaped_like(initial.type), window)
        (result,) = region_results(b, [tile_type])
        insertion = f"tensor.parallel_insert_slice {result} into {shared}{text} : {tile_type} into {shared.type}"
        body.lines.append(f"scf.forall.in_parallel {braced([insertion])}")
    header = f"scf.forall ({counter}) in ({bound}) shared_outs({shared} = {initial}) -> ({initial.type})"
    b.define(f"{header} {braced(body.lines)}", initial.type)


def _arms(b: Builder, count: int, terminator: str) -> tuple[list[TensorType], list[list[str]]]:
    types, arms = [value.type for value in _some_tensors(b)], []
    for region in range(count):
        with b.block() as arm:
            arm.lines.append(terminator.format(with_types(region_results(b, types, region))))
        arms.append(arm.lines)
    return types, arms


def if_(b: Builder) -> None:
    condition = b.condition()
    types, (then, otherwise) = _arms(b, 2, "scf.yield {}")
    b.define_all(f"scf.if {condition} -> ({listed(types)}) {braced(then)} else {braced(otherwise)}", types)


def index_switch(b: Builder) -> None:
    selector = b.counter(99) or b.index(b.below(3))
    types, (*cases, default) = _arms(b, 2 + b.below(2), "scf.yield {}")
    spelled = "".join(f"case {number} {braced(case)}\n" for number, case in enumerate(cases))
    b.define_all(f"scf.index_switch {selector} -> {listed(types)}\n{spelled}default {braced(default)}", types)


def cf_branch(b: Builder) -> None:
    condition = b.condition()
    types, (then, otherwise) = _arms(b, 2, "cf.br ^join({})")
    joined = [b.value(type_) for type_ in types]
    lines = [f"cf.cond_br {condition}, ^then, ^else", "^then:", *then, "^else:", *otherwise]
    lines += [f"^join({listed(value.typed for value in joined)}):", f"scf.yield {with_types(joined)}"]
    b.define_all(f"scf.execute_region -> ({listed(types)}) {braced(lines)}", types)


def execute_region(b: Builder) -> None:
    types, (body,) = _arms(b, 1, "scf.yield {}")
    b.define_all(f"scf.execute_region -> ({listed(types)}) {braced(body)}", types)


def select(b: Builder) -> None:
    first = b.any_tensor()
    b.define(f"arith.select {b.condition()}, {first}, {b.of_type(first.type).typed}", first.type)


def _new_callee(b: Builder, inputs: list[TensorType]) -> Callee:
    caller, b.frame = b.frame, Frame(is_main=False)
    parameters = [b.value(type_) for type_ in inputs]
    b.scope.tensors += parameters
    b.take_nested_steps()
    results = [value for value in b.scope.tensors[len(parameters) :] if not value.used][-2:]
    if not results or b.one_in(3):
        results.append(update(b, b.any_tensor()) if b.one_in(2) else b.any_tensor())
    b.scope.lines.append(f"return {with_types(results)}")
    name = f"@f{len(b.callees)}"
    header = f"func.func private {name}({listed(f'{p}: {p.type}' for p in parameters)}) -> ({types_of(results)})"
    b.callees.append(Callee(name, inputs, [result.type for result in results], b.frame.text(header)))
    b.frame = caller
    return b.callees[-1]


def call(b: Builder) -> None:
    if b.one_in(2) and b.callees:
        callee = b.pick(b.callees)
        arguments = [b.of_type(type_) for type_ in callee.inputs]
    else:
        arguments = _some_tensors(b)
        callee = _new_callee(b, [argument.type for argument in arguments])
    signature = f"({listed(callee.inputs)}) -> ({listed(callee.outputs)})"
    b.define_all(f"func.call {callee.name}({listed(arguments)}) : {signature}", callee.outputs)


def called(b: Builder, depth: int, arguments: Sequence[Value], body: Callable[..., Sequence[Value]]) -> list[Value]:
    """What the body makes of the arguments, this many calls away from here."""
    if not depth:
        return list(body(*arguments))
    caller, b.frame = b.frame, Frame(is_main=False)
    parameters = [b.value(argument.type) for argument in map(used, arguments)]
    results = called(b, depth - 1, parameters, body)
    b.scope.lines.append(f"return {with_types(results)}" if results else "return")
    name = f"@h{len(b.functions)}"
    header = f"func.func private {name}({listed(f'{p}: {p.type}' for p in parameters)}) -> ({types_of(results)})"
    b.functions.append(b.frame.text(header))
    b.frame = caller
    text = f"func.call {name}({listed(arguments)}) : ({types_of(arguments)}) -> ({types_of(results)})"
    return b.define_all(text, [result.type for result in results])


def one_of(b: Builder, first: Value, second: Value) -> Value:
    """The first or the second, by way of a select, a branch or a loop."""
    type_, style = first.type, b.below(3)
    if style == 0:
        return b.define(f"arith.select {b.condition()}, {first}, {second.typed}", type_)
    if style == 1:
        then, otherwise = (braced([f"scf.yield {value.typed}"]) for value in (first, second))
        return b.define(f"scf.if {b.condition()} -> ({type_}) {then} else {otherwise}", type_)
    carried = [b.value(type_, "x") for _ in range(2)]
    bounds = f"{b.name('i')} = {b.constant_index(0)} to {b.index(b.pick(TRIPS))} step {b.constant_index(1)}"
    header = f"scf.for {bounds} iter_args({_bindings(carried, [first, second])}) -> ({type_}, {type_})"
    return b.define_all(f"{header} {braced([f'scf.yield {with_types(carried[::-1])}'])}", [type_] * 2)[0]


def recursion(b: Builder) -> None:
    """A function that calls itself until a counter reaches zero, with work before and after the call."""
    arguments, depth, number = _some_tensors(b), b.pick(TRIPS), len(b.functions)
    types, remaining = [argument.type for argument in arguments], b.name("i")
    b.functions.append("")  # Nested steps may add more.

    def call_with(counter: str, operands: Sequence[Value]) -> None:
        signature = f"(index, {listed(types)}) -> ({listed(types)})"
        b.define_all(f"func.call @r{number}({counter}, {listed(operands)}) : {signature}", types)

    caller, b.frame = b.frame, Frame(is_main=False)
    parameters = [b.value(type_) for type_ in types]
    b.scope.tensors += parameters
    b.scope.counters.append((remaining, depth))
    done = b.auxiliary(f"arith.cmpi eq, {remaining}, {b.constant_index(0)} : index", "p")
    with b.block() as base:
        base.lines.append(f"scf.yield {with_types(_mostly(b, parameters))}")
    with b.block() as deeper:
        fewer = b.auxiliary(f"arith.subi {remaining}, {b.constant_index(1)} : index", "i")
        call_with(fewer, region_results(b, types) if b.one_in(2) else _mostly(b, parameters))
        returned = [used(value) for value in deeper.tensors[-len(types) :]]
        if b.one_in(2):
            returned[0] = mix(b, returned[0], parameters[0]) if b.one_in(2) else update(b, returned[0])
        deeper.lines.append(f"scf.yield {with_types(returned)}")
    results = b.define_all(
        f"scf.if {done} -> ({listed(types)}) {braced(base.lines)} else {braced(deeper.lines)}", types
    )
    b.scope.lines.append(f"return {with_types(results)}")
    declared = listed(f"{parameter}: {parameter.type}" for parameter in parameters)
    header = f"func.func private @r{number}({remaining}: index, {declared}) -> ({listed(types)})"
    b.functions[number], b.frame = b.frame.text(header), caller
    call_with(b.index(depth), arguments)


def _mostly(b: Builder, values: Sequence[Value]) -> list[Value]:
    return [b.of_type(value.type) if b.one_in(3) else value for value in values]


def also_return(b: Builder) -> None:
    """Return a value that is used elsewhere too: an argument, a constant, an overwritten init, another result."""
    value = b.any_tensor()
    if b.frame.is_main and value in b.frame.scopes[0].tensors:
        b.extra_results += [value] * (1 + b.one_in(6))
    else:
        value.used = False

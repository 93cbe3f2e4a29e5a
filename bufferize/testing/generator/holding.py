"""Steps that hold memory where no tensor shows it: in the program's own buffers, and in callees that pass scalars.

Each part takes an i32 and gives one, and has a further part inside it. So any may come to stand in a function that has
no tensors, in a loop, or in a recursion.
"""

from collections.abc import Callable

from bufferize.testing.generator.builder import Builder
from bufferize.testing.generator.control import TRIPS
from bufferize.testing.generator.structured import converted
from bufferize.testing.generator.tensors import write_element
from bufferize.testing.generator.types import TensorType
from bufferize.testing.generator.writer import Frame, braced

Inner = Callable[[str], str]
_SIZES = [4, 16, 7, 40]
_UNARY = "(i32) -> i32"


def holding(b: Builder) -> None:
    parts = [b.pick(_PARTS) for _ in range(1 + b.below(4))]

    def nested(depth: int, scalar: str) -> str:
        return parts[depth](b, scalar, lambda given: nested(depth + 1, given)) if depth < len(parts) else scalar

    result = nested(0, b.scalar("i32"))
    if b.one_in(2) or len(b.frame.scopes) > 1 or not b.frame.is_main:
        target = b.any_tensor(all)
        write_element(b, converted(b, b.scope.lines, result, "i32", target.type.element), target)
    else:
        b.scope.scalars.append(kept := b.value(TensorType((), "i32", ()), "s"))
        b.write(f"{kept} = arith.addi {result}, {result} : i32")


def _function(b: Builder, parameters: list[str], results: str, body: Callable[..., str]) -> str:
    """`body` gets the function's name and arguments, and gives what it returns."""
    name, number, arguments = f"@m{len(b.functions)}", len(b.functions), [b.name("x") for _ in parameters]
    b.functions.append("")
    caller, b.frame = b.frame, Frame(is_main=False)
    returned = body(name, *arguments)
    b.scope.lines.append(f"return {returned} : {results}" if results else "return")
    declared = ", ".join(f"{argument}: {type_}" for argument, type_ in zip(arguments, parameters, strict=True))
    b.functions[number], b.frame = b.frame.text(f"func.func private {name}({declared}) -> ({results})"), caller
    return name


def _filled(b: Builder, op: str, scalar: str, type_: str) -> str:
    memref = b.auxiliary(f"{op}() : {type_}", "b")
    b.write(f"linalg.fill ins({scalar} : i32) outs({memref} : {type_})")
    return memref


def _added(b: Builder, scalar: str, memref: str, type_: str) -> str:
    element = b.auxiliary(f"memref.load {memref}[{b.constant_index(0)}] : {type_}")
    return b.auxiliary(f"arith.addi {scalar}, {element} : i32")


def _either(b: Builder, type_: str, first: Callable[[], str], second: Callable[[], str], condition: str = "") -> str:
    condition, regions = condition or b.condition(), []
    for make in (first, second):
        with b.block() as body:
            body.lines.append(f"scf.yield {make()} : {type_}")
        regions.append(braced(body.lines))
    return b.auxiliary(f"scf.if {condition} -> ({type_}) {regions[0]} else {regions[1]}")


def _for(b: Builder, initial: str, type_: str, step: Inner) -> str:
    carried, bounds = b.name("x"), f"{b.constant_index(0)} to {b.index(b.pick(TRIPS))} step {b.constant_index(1)}"
    with b.block() as body:
        body.lines.append(f"scf.yield {step(carried)} : {type_}")
    return b.auxiliary(
        f"scf.for {b.name('i')} = {bounds} iter_args({carried} = {initial}) -> ({type_}) {braced(body.lines)}"
    )


def _on_heap(b: Builder, scalar: str, inner: Inner) -> str:
    """A callee or a branch may allocate it, a loop may replace it, and a callee may free it."""
    type_, origin = f"memref<{b.pick(_SIZES)}xi32>", b.below(4)

    def new(value: str = scalar) -> str:
        return _filled(b, "memref.alloc", value, type_)

    def replace(old: str) -> str:
        following = new(_added(b, scalar, old, type_))
        free(old)
        return following

    def free(memref: str) -> str:
        b.write(f"memref.dealloc {memref} : {type_}")
        return ""

    if origin == 1:
        maker = _function(b, ["i32"], type_, lambda _, given: new(given))
        memref = b.auxiliary(f"func.call {maker}({scalar}) : (i32) -> {type_}", "b")
    else:
        memref = _either(b, type_, new, new) if origin == 2 else _for(b, new(), type_, replace) if origin else new()
    result = _added(b, inner(scalar), memref, type_)
    if b.one_in(3):
        b.write(f"func.call {_function(b, [type_], '', lambda _, given: free(given))}({memref}) : ({type_}) -> ()")
    else:
        free(memref)
    return result


def _on_stack(b: Builder, scalar: str, inner: Inner) -> str:
    type_ = f"memref<{b.pick(_SIZES)}xi32>"
    memref = _filled(b, "memref.alloca", scalar, type_)
    return _added(b, inner(scalar), memref, type_)


def _scoped(b: Builder, scalar: str, inner: Inner) -> str:
    with b.block() as body:
        body.lines.append(f"memref.alloca_scope.return {_on_stack(b, scalar, inner)} : i32")
    return b.auxiliary(f"memref.alloca_scope -> (i32) {braced(body.lines)}")


def _computed(b: Builder, scalar: str, size: int) -> str:
    splat = b.auxiliary(f"tensor.splat {scalar} : tensor<{size}xi32>", "t")
    return b.auxiliary(f"arith.muli {splat}, {splat} : tensor<{size}xi32>", "t")


def _in_tensor(b: Builder, scalar: str, inner: Inner) -> str:
    """The inner part needs one element of it, and another is read afterwards."""
    tensor = _computed(b, scalar, size := b.pick(_SIZES))

    def element(position: int) -> str:
        return b.auxiliary(f"tensor.extract {tensor}[{b.index(position)}] : tensor<{size}xi32>")

    return b.auxiliary(f"arith.addi {inner(element(0))}, {element(1)} : i32")


def _lent(b: Builder, scalar: str, inner: Inner) -> str:
    """A tensor's buffer, which a callee may return, and a loop may replace in each iteration."""
    size, style = b.pick(_SIZES), b.below(4)
    type_ = f"memref<{size}xi32>"

    def new(value: str) -> str:
        return b.auxiliary(f"bufferization.to_buffer {_computed(b, value, size)} : tensor<{size}xi32> to {type_}", "b")

    def replace(old: str) -> str:
        following = new(scalar)
        total = _added(b, inner(scalar), old, type_)
        b.write(f"memref.store {total}, {following}[{b.constant_index(0)}] : {type_}")
        return following

    if style > 1:
        return _added(b, scalar, _for(b, new(scalar), type_, replace), type_)
    if style:
        maker = _function(b, ["i32"], type_, lambda _, given: new(given))
        memref = b.auxiliary(f"func.call {maker}({scalar}) : (i32) -> {type_}", "b")
        result = _added(b, inner(scalar), memref, type_)
        b.write(f"memref.dealloc {memref} : {type_}")
        return result
    memref = new(scalar)
    return _added(b, inner(scalar), memref, type_)


def _looped(b: Builder, scalar: str, inner: Inner) -> str:
    return _for(b, scalar, "i32", inner)


def _guarded(b: Builder, scalar: str, inner: Inner) -> str:
    return _either(b, "i32", lambda: inner(scalar), lambda: scalar)


def _callee(b: Builder, inner: Inner) -> str:
    return _function(b, ["i32"], "i32", lambda _, given: inner(given))


def _called(b: Builder, scalar: str, inner: Inner) -> str:
    return b.auxiliary(f"func.call {_callee(b, inner)}({scalar}) : {_UNARY}")


def _called_by_value(b: Builder, scalar: str, inner: Inner) -> str:
    """The value may be one of two functions, and may be called by a third."""

    def call(value: str, given: str) -> str:
        return b.auxiliary(f"func.call_indirect {value}({given}) : {_UNARY}")

    value = b.auxiliary(f"func.constant {_callee(b, inner)} : {_UNARY}", "f")
    if b.one_in(2):
        other = b.auxiliary(f"func.constant {_callee(b, lambda given: _in_tensor(b, given, str))} : {_UNARY}", "f")
        value = b.auxiliary(f"arith.select {b.condition()}, {other}, {value} : {_UNARY}", "f")
    if not b.one_in(3):
        return call(value, scalar)
    applier = _function(b, ["i32", _UNARY], "i32", lambda _, given, function: call(function, given))
    return b.auxiliary(f"func.call {applier}({scalar}, {value}) : (i32, {_UNARY}) -> i32")


def _in_structured_body(b: Builder, scalar: str, inner: Inner) -> str:
    callee, type_ = _callee(b, inner), "tensor<2xi32>"
    source, empty = _computed(b, scalar, 2), b.auxiliary(f"tensor.empty() : {type_}", "e")
    element, result = b.name("x"), b.name("x")
    body = braced([f"{result} = func.call {callee}({element}) : {_UNARY}", f"linalg.yield {result} : i32"],
                  f"^bb0({element}: i32, {b.name('x')}: i32):")  # fmt: skip
    nest = '{indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}'
    mapped = b.auxiliary(
        f"linalg.generic {nest} ins({source} : {type_}) outs({empty} : {type_}) {body} -> {type_}", "t"
    )
    return b.auxiliary(f"tensor.extract {mapped}[{b.index(1)}] : {type_}")


def _recursive(b: Builder, scalar: str, inner: Inner) -> str:
    """Each level may hold a buffer across its call, which may pass through a second function."""
    signature, around = "(i32, index) -> i32", b.pick([None, _in_tensor, _on_heap, _on_stack])

    def level(name: str, given: str, left: str) -> str:
        def call(callee: str, value: str, count: str) -> str:
            return b.auxiliary(f"func.call {callee}({value}, {count}) : {signature}")

        def deeper(value: str) -> str:
            done = b.auxiliary(f"arith.cmpi eq, {left}, {b.constant_index(0)} : index", "p")
            fewer = b.auxiliary(f"arith.subi {left}, {b.constant_index(1)} : index", "i")
            callee = _function(b, ["i32", "index"], "i32", lambda _, *both: call(name, *both)) if b.one_in(3) else name
            return _either(b, "i32", lambda: value, lambda: call(callee, value, fewer), done)

        return around(b, inner(given), deeper) if around else deeper(inner(given))

    function = _function(b, ["i32", "index"], "i32", level)
    return b.auxiliary(f"func.call {function}({scalar}, {b.index(b.pick(TRIPS))}) : {signature}")


_PARTS: list[Callable[[Builder, str, Inner], str]] = [
    *(_on_heap, _on_stack, _in_tensor, _lent, _looped, _called, _called_by_value) * 2,
    *(_scoped, _guarded, _in_structured_body, _recursive),
]

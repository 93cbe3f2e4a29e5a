"""Steps that write the `bufferization` dialect's explicit requests, and memref arguments.

A request that cannot be met is an invalid program, so each destination here is out of every other step's reach.
"""

import re

from bufferize.testing.generator.builder import Builder, used
from bufferize.testing.generator.structured import named, update
from bufferize.testing.generator.tensors import write_element
from bufferize.testing.generator.types import MemrefType, TensorType, Value

_MATERIALIZE = "bufferization.materialize_in_destination"


def runs_once(b: Builder) -> bool:
    return b.frame.is_main and len(b.frame.scopes) == 1


def memref_type(b: Builder, type_: TensorType) -> MemrefType:
    return type_.in_memory(type_.any_layout if b.one_in(4) else "")


def memref_argument(b: Builder, type_: MemrefType) -> Value:
    """A new argument of @main."""
    memref = b.value(type_)
    b.parameter(f"{memref}: {type_}", type_.given_shape)
    return memref


def as_tensor(b: Builder, memref: Value, writable: bool, restrict: bool = True) -> Value:
    marks, type_ = " restrict" * restrict + " writable" * writable, memref.type.tensor
    return b.define(f"bufferization.to_tensor {memref}{marks} : {memref.type} to {type_}", type_)


def as_buffer(b: Builder, source: Value, read_only: bool) -> Value:
    type_ = memref_type(b, source.type)
    return b.define(f"bufferization.to_buffer {source}{' read_only' * read_only} : {source.type} to {type_}", type_)


def load(b: Builder, memref: Value) -> str:
    return b.auxiliary(f"memref.load {memref}[{b.position(memref.shape)}] : {memref.type}")


def store_element(b: Builder, memref: Value) -> None:
    b.write(f"memref.store {b.scalar(memref.type.element)}, {memref}[{b.position(memref.shape)}] : {memref.type}")


def store_tensor(b: Builder, source: Value, memref: Value, restrict: bool) -> None:
    marks = "restrict writable" if restrict else "writable"
    b.write(f"{_MATERIALIZE} {used(source)} in {marks} {memref} : ({source.type}, {memref.type}) -> ()")


def some_type(b: Builder) -> TensorType:
    return b.pick(b.tensors).type if b.one_in(2) and b.tensors else b.new_type()


def to_tensor(b: Builder) -> None:
    type_ = some_type(b)
    if runs_once(b):
        as_tensor(b, memref_argument(b, memref_type(b, type_)), writable=b.one_in(2))
    else:
        b.source(type_).used = False


def alloc_copy(b: Builder) -> None:
    source = b.any_tensor()
    b.define(f"bufferization.alloc_tensor() copy({source}) : {source.type}", source.type)


def other_space(b: Builder) -> None:
    """Work on a copy in another memory space, and bring the result back. Control flow cannot join two spaces."""
    source = b.any_tensor()
    with b.privately():
        text = f"bufferization.alloc_tensor() copy({source}) {{memory_space = 1 : i64}} : {source.type}"
        far = update(b, b.define(text, source.type))
    named(b, "copy", [far], b.destination(source.type))


def to_buffer(b: Builder) -> None:
    """Read an element of a tensor's buffer, or change one and take the buffer as a tensor again."""
    source, read_only = b.any_tensor(all), b.one_in(2)
    memref = as_buffer(b, source, read_only)
    if read_only:
        write_element(b, load(b, memref), source)
    else:
        store_element(b, memref)
        as_tensor(b, memref, writable=b.one_in(2))


def global_(b: Builder) -> None:
    """Load a mutable global, store to it, and load it again."""
    if not runs_once(b):
        return alloc_copy(b)
    like = some_type(b)
    type_ = like.with_shape(like.shape)
    name = "@g" + re.sub(r"\W", "", str(type_).removeprefix("tensor"))
    declaration = f"ml_program.global private mutable {name}({b.dense(type_.shape, type_.element)} : {type_}) : {type_}"
    b.globals.setdefault(type_, declaration + "\n")
    loaded = b.define(f"ml_program.global_load {name} : {type_}", type_)
    b.take_nested_steps()
    b.write(f"ml_program.global_store {name} = {(update(b, loaded) if b.one_in(2) else b.of_type(type_)).typed}")
    b.define(f"ml_program.global_load {name} : {type_}", type_)


def _private_destination(b: Builder, type_: TensorType, defined: bool) -> Value:
    value = b.value(type_)
    if b.one_in(2) and runs_once(b):
        value = b.value(type_, "a")
        b.parameter(f"{value}: {type_} {{bufferization.writable = true}}", type_.given_shape)
    elif defined:
        b.write(f"{value} = bufferization.alloc_tensor() copy({b.of_type(type_)}) : {type_}")
    else:
        op = b.pick(["tensor.empty", "bufferization.alloc_tensor"])
        b.write(f"{value} = {op}({b.dynamic_sizes(type_)}) : {type_}")
    return value


def _materialize(b: Builder, source: Value, destination: Value) -> Value:
    return b.define(
        f"{_MATERIALIZE} {used(source)} in {destination} : ({source.type}, {source.type}) -> {source.type}", source.type
    )


def materialize(b: Builder) -> None:
    """Into a tensor: some other one, an update of the destination, or a piece for a slice of it."""
    like, style = b.any_tensor(), b.below(3)
    destination = _private_destination(b, like.type, defined=style > 0)
    if style == 2 and like.shape and all(like.shape):
        window = b.any_window(destination)
        piece = b.of_type(window.type)
        with b.privately():
            stored = _materialize(b, piece, b.extract(destination, window))
        b.insert(stored, destination, window)
    elif style == 1:
        with b.privately():
            updated = update(b, destination)
        _materialize(b, updated, destination)
    else:
        _materialize(b, like, destination)


def store(b: Builder) -> None:
    """Into a memref argument: any tensor, or an update of what the argument held."""
    if not runs_once(b):
        return materialize(b)
    if b.one_in(2):
        memref, restrict = memref_argument(b, memref_type(b, some_type(b))), False
        with b.privately():
            source = update(b, as_tensor(b, memref, writable=True))
    else:
        source, restrict = b.any_tensor(), not b.one_in(3)
        memref = memref_argument(b, memref_type(b, source.type))
    store_tensor(b, source, memref, restrict)

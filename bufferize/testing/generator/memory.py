"""Steps that write the `bufferization` dialect's explicit requests, and memref arguments.

A request that cannot be met is an invalid program, so each destination here is out of every other step's reach.
"""

import re

from bufferize.testing.generator.builder import Builder, used
from bufferize.testing.generator.structured import named, update
from bufferize.testing.generator.types import TensorType, Value, listed

_MATERIALIZE = "bufferization.materialize_in_destination"


def _runs_once(b: Builder) -> bool:
    return b.frame.is_main and len(b.frame.scopes) == 1


def _memref_type(b: Builder, type_: TensorType) -> str:
    layout = f", strided<[{listed('?' * type_.rank)}], offset: ?>" if b.one_in(4) else ""
    return f"memref{str(type_).removeprefix('tensor')[:-1]}{layout}>"


def _memref_argument(b: Builder, type_: TensorType) -> tuple[str, str]:
    """The name and type of a new argument of @main."""
    name, text = b.name("b"), _memref_type(b, type_)
    b.parameter(f"{name}: {text}", type_.given_shape)
    return name, text


def _to_tensor(b: Builder, memref: tuple[str, str], type_: TensorType, writable: bool) -> Value:
    name, text = memref
    return b.define(f"bufferization.to_tensor {name} restrict{' writable' * writable} : {text} to {type_}", type_)


def _some_type(b: Builder) -> TensorType:
    return b.pick(b.tensors).type if b.one_in(2) and b.tensors else b.new_type()


def to_tensor(b: Builder) -> None:
    type_ = _some_type(b)
    if _runs_once(b):
        _to_tensor(b, _memref_argument(b, type_), type_, writable=b.one_in(2))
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
    text = _memref_type(b, source.type)
    name = b.auxiliary(f"bufferization.to_buffer {source}{' read_only' * read_only} : {source.type} to {text}", "b")
    if read_only:
        element = b.auxiliary(f"memref.load {name}[{b.position(source.shape)}] : {text}")
        b.define(f"tensor.insert {element} into {source}[{b.position(source.shape)}] : {source.type}", source.type)
    else:
        b.write(f"memref.store {b.scalar(source.type.element)}, {name}[{b.position(source.shape)}] : {text}")
        _to_tensor(b, (name, text), source.type, writable=b.one_in(2))


def global_(b: Builder) -> None:
    """Load a mutable global, store to it, and load it again."""
    if not _runs_once(b):
        return alloc_copy(b)
    like = _some_type(b)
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
    if b.one_in(2) and _runs_once(b):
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
    if not _runs_once(b):
        return materialize(b)
    if b.one_in(2):
        type_ = _some_type(b)
        memref, restrict = _memref_argument(b, type_), ""
        with b.privately():
            source = update(b, _to_tensor(b, memref, type_, writable=True))
    else:
        source, restrict = b.any_tensor(), "" if b.one_in(3) else "restrict "
        memref = _memref_argument(b, source.type)
    b.write(f"{_MATERIALIZE} {source} in {restrict}writable {memref[0]} : ({source.type}, {memref[1]}) -> ()")

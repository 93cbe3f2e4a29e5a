"""Steps that write the `bufferization` dialect's explicit requests, and memref arguments.

A request that cannot be met is an invalid program, so each destination here is out of every other step's reach.
"""

from bufferize.testing.generator.builder import Builder, used
from bufferize.testing.generator.structured import update
from bufferize.testing.generator.types import TensorType, Value, listed

_MATERIALIZE = "bufferization.materialize_in_destination"


def _runs_once(b: Builder) -> bool:
    return b.frame.is_main and len(b.frame.scopes) == 1


def _memref_argument(b: Builder, type_: TensorType) -> tuple[str, str]:
    """The name and type of a new argument of @main."""
    layout = f", strided<[{listed('?' * type_.rank)}], offset: ?>" if b.one_in(4) else ""
    name, text = b.name("b"), f"memref{str(type_).removeprefix('tensor')[:-1]}{layout}>"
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

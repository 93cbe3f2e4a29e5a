"""Steps in which a tensor may share its storage with a memref, and one of the two changes while the other is needed.

Any part of such a step may happen in a callee. A memref is never written while its `restrict` tensor is in use.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from bufferize.testing.generator import memory
from bufferize.testing.generator.builder import Builder, used
from bufferize.testing.generator.control import called, one_of
from bufferize.testing.generator.structured import broadcast_from, from_captured, named, transposed, update
from bufferize.testing.generator.tensors import joined, write_element
from bufferize.testing.generator.types import TensorType, Value, listed

_DEPTHS = [0, 1, 1, 2]  # Of calls.


def _filled_type(b: Builder) -> TensorType:
    type_ = memory.some_type(b)
    return type_ if all(type_.shape) else b.new_type(all)


@contextmanager
def _memrefs(b: Builder, type_: TensorType, count: int) -> Iterator[list[Value]]:
    """Defined memrefs of one type: arguments, or allocations that the program frees at the end."""
    if b.one_in(2) and memory.runs_once(b):
        wanted = memory.memref_type(b, type_)
        yield [memory.memref_argument(b, wanted) for _ in range(count)]
        return
    wanted = type_.in_memory()
    memrefs = [b.define(f"memref.alloc({b.dynamic_sizes(type_)}) : {wanted}", wanted) for _ in range(count)]
    for memref in memrefs:
        if b.one_in(2):
            memory.store_tensor(b, b.of_type(type_), memref, restrict=False)
        else:
            _fill(b, memref)
    yield memrefs
    for memref in memrefs:
        called(b, b.pick([0, 0, 1]), [memref], lambda m: b.define_all(f"memref.dealloc {m.typed}", []))


def _fill(b: Builder, memref: Value) -> None:
    b.write(f"linalg.fill ins({b.scalar(memref.type.element)} : {memref.type.element}) outs({memref.typed})")


def _view(b: Builder, memref: Value) -> Value:
    """All of it with an unknown layout, or else without its first row."""
    type_ = memref.type.in_memory(memref.type.any_layout)
    if memref.type != type_:
        memref = b.define(f"memref.cast {memref.typed} to {type_}", type_)
    if b.one_in(3) or not type_.shape or type_.shape[0] < 2:
        return memref
    sizes = [type_.shape[0] - 1, *type_.shape[1:]]
    window, part = f"[{listed([1] + [0] * (type_.rank - 1))}] {sizes} {[1] * type_.rank}", type_.with_shape(sizes)
    return b.define(f"memref.subview {memref}{window} : {type_} to {part}", part)


def _alias(b: Builder, memref: Value, *others: Value) -> Value:
    """A memref that may be this one, or a part of it."""

    def route(first: Value, *rest: Value) -> list[Value]:
        either = one_of(b, first, rest[0]) if rest else first
        return [_view(b, either) if b.one_in(4) else either]

    return called(b, b.pick([0, 0, 1]), [memref, *others], route)[0]


def _change(b: Builder, memref: Value) -> None:
    def write(target: Value) -> list[Value]:
        style = b.below(4)
        if style == 3:
            memory.store_tensor(b, b.constant(target.type.tensor), target, restrict=False)
        else:
            (_fill if style == 1 else memory.store_element)(b, target)
        return []

    called(b, b.pick([0, 0, 1]), [memref], write)


def _copy(b: Builder, source: Value) -> Value:
    """A new tensor that a bufferizer may be tempted to replace by a view of this one."""
    type_, style = source.type, b.below(8)
    with b.privately():
        if style in (1, 2) and type_.rank > 1:
            return transposed(b, source)
        if style == 3 and type_.rank < 3:
            return broadcast_from(b, source)
        if style == 4 and type_.rank:
            return joined(b, [source], 0)
        if style == 5 and type_.rank:
            source = b.extract(source, b.any_window(source))
        if style == 6:
            return b.define(f"bufferization.alloc_tensor() copy({source}) : {type_}", type_)
        return named(b, "copy", [source], b.empty(source.type))


def _read_later(b: Builder, value: Value) -> Value:
    """Mostly an op that reads it, since a result is copied out of a memref in any case."""
    return value if b.one_in(4) else named(b, "add", [used(value), value], b.empty(value.type))


def _offer(b: Builder, value: Value) -> None:
    value.used = False
    b.scope.tensors += [value] * (value not in b.scope.tensors)


def copy_then_change(b: Builder) -> None:
    """Take a memref as a tensor, copy that, and then write or free the memref. The copy keeps the old values."""
    style, depth, restrict = b.below(4), b.pick(_DEPTHS), not b.one_in(6)
    with _memrefs(b, _filled_type(b), 1 + b.one_in(3)) as memrefs, b.privately():

        def tensor_of(memref: Value) -> Value:
            with b.privately():
                return memory.as_tensor(b, memref, restrict and b.one_in(4), restrict)

        def copy_and_change(tensor: Value, *targets: Value) -> list[Value]:
            copied = _copy(b, tensor)
            _change(b, _alias(b, *targets))
            return [_read_later(b, copied)]

        if style == 0:  # The callee copies.
            (result,) = called(b, depth, [tensor_of(memrefs[0])], lambda tensor: [_copy(b, tensor)])
            if not b.one_in(4):
                _change(b, _alias(b, *memrefs))
        elif style == 1:  # It copies and writes.
            (result,) = called(b, depth, [tensor_of(memrefs[0]), *memrefs], copy_and_change)
        elif style == 2:  # It does all, and gets the memref twice.
            (result,) = called(b, depth, [memrefs[0], *memrefs], lambda m, *rest: copy_and_change(tensor_of(m), *rest))
        else:  # It only makes the tensor, or hands it back.
            with b.privately():
                if b.one_in(2):
                    (tensor,) = called(b, depth, memrefs[:1], lambda memref: [tensor_of(memref)])
                else:
                    (tensor,) = called(b, depth, [tensor_of(memrefs[0])], lambda same: [same])
            (result,) = copy_and_change(tensor, *memrefs) if restrict else [tensor]
            if not restrict:
                _change(b, _alias(b, *memrefs))
    _offer(b, _read_later(b, result))


def store_then_change(b: Builder) -> None:
    """Materialize a tensor in a memref, and then write or free the memref. The tensor keeps its values."""
    source, depth = b.any_tensor(all), b.pick([0, 0, 0, 1])
    with _memrefs(b, source.type, 1 + (not b.one_in(4))) as memrefs:
        early = _alias(b, *memrefs) if b.one_in(3) else None

        def compute_and_store(operand: Value, memref: Value) -> list[Value]:
            value = update(b, operand) if b.one_in(3) else named(b, "add", [operand, operand], b.empty(operand.type))
            memory.store_tensor(b, value, memref, restrict=not b.one_in(6))
            return [value]

        (stored,) = called(b, depth, [source, memrefs[0]], compute_and_store)
        b.take_nested_steps()
        _change(b, early or _alias(b, *memrefs))
        if b.one_in(3):
            write_element(b, memory.load(b, memrefs[0]), source)
        result = _read_later(b, stored) if b.one_in(2) else None  # Before the free, or after it.
    _offer(b, result or _read_later(b, stored))


def returned_buffer(b: Builder) -> None:
    """Read a tensor's buffer after the tensor was updated, or was last used. The buffer keeps the old values."""
    source = b.any_tensor(all)
    if b.one_in(2):
        source = used(update(b, source))

    def buffer_of(tensor: Value) -> list[Value]:
        memref = memory.as_buffer(b, tensor, read_only=True)
        return [_view(b, memref) if b.one_in(3) else memref]

    (memref,) = called(b, b.pick(_DEPTHS), [source], buffer_of)
    b.take_nested_steps()
    later = b.fill(b.destination(source.type)) if b.one_in(3) else update(b, source)
    write_element(b, memory.load(b, memref), used(later))


def memref_body(b: Builder) -> None:
    """A structured op on a memref, whose body reads a tensor."""
    with _memrefs(b, _filled_type(b), 1) as (memref,):
        from_captured(b, memref)
        element = memory.load(b, memref)
    write_element(b, element, b.any_tensor(all, memref.type.element))

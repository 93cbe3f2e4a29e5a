"""Steps that write what a signature can ask for: layouts, external functions and unranked tensors."""

import math

from bufferize.testing.generator import memory
from bufferize.testing.generator.builder import Builder, used
from bufferize.testing.generator.control import called, one_of
from bufferize.testing.generator.structured import update
from bufferize.testing.generator.tensors import sliceable, write_element
from bufferize.testing.generator.types import Shape, UnrankedType, listed, types_of

_ACCESSES = ["", "read", "read", "read-write", "write", "none"]
_WRITABLE = ["", ", bufferization.writable = true", ", bufferization.writable = false"]


def _layout(b: Builder, shape: Shape, as_map: bool) -> str:
    """Row-major or column-major, often with gaps and an offset."""
    gap, offset, padded = b.pick([1, 2, 3]), b.pick([0, 2]), [size + b.one_in(3) for size in shape]
    is_transposed = b.one_in(2)
    strides = [gap * math.prod(padded[:axis] if is_transposed else padded[axis + 1 :]) for axis in range(len(shape))]
    if not as_map:
        return f"strided<{strides}, offset: {offset}>"
    terms = " + ".join(f"d{axis} * {stride}" for axis, stride in enumerate(strides))
    return f"affine_map<({listed(f'd{axis}' for axis in range(len(shape)))}) -> ({terms} + {offset})>"


def _layout_mark(b: Builder, shape: Shape) -> str:
    return f"bufferization.buffer_layout = {_layout(b, shape, as_map=True)}"


def layout(b: Builder) -> None:
    """A tensor argument with a layout, or a memref argument with one that is read or stored to."""
    like = memory.some_type(b)
    shape, style = like.shape if sliceable(like.shape) else (2, 4), b.below(4)
    type_ = like.with_shape(shape)
    if not memory.runs_once(b):
        b.source(type_).used = False
    elif style < 2:
        argument = b.value(type_, "a")
        b.parameter(f"{argument}: {type_} {{{_layout_mark(b, shape)}{b.pick(_WRITABLE)}}}", None)
        b.scope.tensors.append(argument)
        if style:
            update(b, argument)
    else:
        memref = memory.memref_argument(b, type_.in_memory(_layout(b, shape, as_map=b.one_in(2))))
        if style == 2:
            memory.as_tensor(b, memref, writable=b.one_in(2))
        else:
            memory.store_tensor(b, b.of_type(type_), memref, restrict=b.one_in(2))


def external(b: Builder) -> None:
    """Call a function without a body. The interpreters have a stand-in for it, which may return an argument."""
    arguments = [b.any_tensor()]
    arguments += [b.of_type(arguments[0].type) if b.one_in(2) else b.any_tensor() for _ in range(b.below(3))]
    parameters = []
    for argument in arguments:
        marks = [f'bufferization.access = "{access}"' for access in [b.pick(_ACCESSES)] if access]
        if b.one_in(6) and sliceable(argument.shape) and not any(argument.type.dynamic):
            marks.append(_layout_mark(b, argument.shape))
        parameters.append(f"{argument.type} {{{listed(marks)}}}" if marks else str(argument.type))
    likes = [b.new_type() if b.one_in(3) else b.pick(arguments).type for _ in range(b.pick([1, 0, 1, 2]))]
    results, name = [like.with_shape(like.shape) for like in likes], f"@x{len(b.functions)}"
    scalar = b.value(arguments[0].type.with_shape([]), "s")
    returned = listed([*results, scalar.type.element])
    b.functions.append(f"func.func private {name}({listed(parameters)}) -> ({returned})\n")
    values = [b.value(type_) for type_ in results]
    b.write(
        f"{listed([*values, scalar])} = func.call {name}({listed(arguments)}) : ({types_of(arguments)}) -> ({returned})"
    )
    b.scope.tensors += values
    b.scope.scalars.append(scalar)
    arguments[0].used = b.one_in(2)


def unranked(b: Builder) -> None:
    """Forget a tensor's rank, hand it through control flow or calls, and get the rank back."""
    source = b.any_tensor()
    hidden = UnrankedType(source.shape, source.type.element, source.type.dynamic)
    if b.one_in(4) and b.frame.is_main and source.shape:
        value = b.value(hidden, "a")
        b.parameter(f"{value}: {hidden}", "x".join(map(str, source.shape)))
    else:
        value = b.cast(source, hidden)
    if b.one_in(3):
        value = one_of(b, value, b.cast(b.of_type(source.type), hidden))
    (value,) = called(b, b.pick([0, 0, 1]), [value], lambda same: [same])
    if b.one_in(2):
        update(b, source)
    b.take_nested_steps()
    result = b.cast(value, source.type)
    if b.one_in(2) and all(source.shape):
        write_element(b, b.scalar(source.type.element), used(result))
    else:
        result.used = False

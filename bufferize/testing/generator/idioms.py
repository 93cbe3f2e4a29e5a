"""Steps that write several related ops, where independent choices would too seldom line up."""

import math

from bufferize.testing.generator.builder import Builder, used
from bufferize.testing.generator.structured import (
    broadcast_from,
    mix,
    named,
    overwrite,
    reduce_from,
    transposed,
    update,
)
from bufferize.testing.generator.tensors import collapsed, joined, may_grow, sliceable, write_element
from bufferize.testing.generator.types import Shape, TensorType, Value, Window, listed
from bufferize.testing.generator.writer import braced


def box(whole: Value, offsets: Shape, sizes: Shape) -> Window:
    text = f"[{listed(offsets)}] [{listed(sizes)}] [{listed([1] * len(sizes))}]"
    return Window(whole.shape, text, whole.type.with_shape(sizes))


def along(axis: int, entry: int, others: Shape) -> Shape:
    return (*others[:axis], entry, *others[axis + 1 :])


def long_axis(b: Builder, whole: Value) -> int:
    return b.pick([axis for axis, size in enumerate(whole.shape) if size > 1])


def has_long_axis(shape: Shape) -> bool:
    return sliceable(shape) and max(shape) > 1


def growing_concat(b: Builder) -> None:
    """Concatenations that each repeat the pieces of the last, and add one."""
    first = b.any_tensor(may_grow)
    axis, pieces = b.below(first.type.rank), [first]
    for _ in range(b.pick([2, 3])):
        pieces.append(b.of_type(first.type.with_size(axis, b.pick([1, 2]), first.type.dynamic[axis])))
        joined(b, pieces, axis)
        b.take_nested_steps()


def shift(b: Builder) -> None:
    """Move a slice within its own tensor, so that the two windows often overlap."""
    whole = b.any_tensor(has_long_axis)
    axis = long_axis(b, whole)
    distance = b.pick([1, min(2, whole.shape[axis] - 1)])
    origin, sizes = (0,) * whole.type.rank, along(axis, whole.shape[axis] - distance, whole.shape)
    windows = [box(whole, origin, sizes), box(whole, along(axis, distance, origin), sizes)]
    source, target = windows[::-1] if b.one_in(2) else windows
    b.insert(b.extract(whole, source), whole, target)


def equal_parts(b: Builder) -> None:
    """Write or read an axis in parts of one size, as an unrolled tile loop does. A remainder may be left over."""
    whole = b.any_tensor(has_long_axis)
    axis, origin = long_axis(b, whole), (0,) * whole.type.rank
    count = min(b.pick([2, 2, 3, 4]), whole.shape[axis])
    size, is_read = whole.shape[axis] // count, b.one_in(3)
    sizes = along(axis, size, tuple(max(1, n - 1) for n in whole.shape) if b.one_in(6) else whole.shape)
    windows = [box(whole, along(axis, number * size, origin), sizes) for number in range(count)]
    windows = windows[::-1] if b.one_in(6) else windows
    if is_read:
        joined(b, [used(b.extract(whole, window)) for window in windows], axis)
        return
    for window in windows:
        whole = b.insert(b.of_type(window.type), whole, window)


def update_nested_slice(b: Builder) -> None:
    """Take a slice of a slice, work on it, and put it back in one step."""
    whole = b.any_tensor(has_long_axis)
    axis, origin = long_axis(b, whole), (0,) * whole.type.rank
    start, outer_size = b.below(2), whole.shape[axis] - 1
    outer = used(b.extract(whole, box(whole, along(axis, start, origin), along(axis, outer_size, whole.shape))))
    offset = b.below(outer_size)
    sizes = along(axis, outer_size - offset, whole.shape)
    part = update(b, b.extract(outer, box(outer, along(axis, offset, origin), sizes)))
    b.insert(part, whole, box(whole, along(axis, start + offset, origin), sizes))


def reshaped_slice(b: Builder) -> None:
    """A structured op on a collapsed slice, whose elements are seldom evenly spaced."""
    whole = b.any_tensor(lambda shape: len(shape) in (2, 3) and min(shape[-2:]) > 2 and all(shape))
    sizes = tuple(b.pick([2, size - 1]) if size > 2 else size for size in whole.shape)
    window = b.window(whole.shape, sizes, (False,) * len(sizes), whole.type.with_shape(sizes))
    flat = used(collapsed(b, used(b.extract(whole, window)), len(sizes) - 2))
    style = b.below(3)
    if style == 0:
        mix(b, b.of_type(flat.type), flat)
    elif style == 1:
        reduce_from(b, flat)
    else:
        update(b, flat)


def remap_chain(b: Builder) -> None:
    """Transposes of transposes, often of a cube, whose type does not show whether they cancel."""
    value = b.any_tensor((lambda shape: len(shape) > 2 and len(set(shape)) == 1) if b.one_in(2) else bool)
    for _ in range(b.pick([2, 2, 3])):
        grows = value.type.rank == 1 or (value.type.rank == 2 and b.one_in(4))
        value = (broadcast_from if grows else transposed)(b, used(value))


def zero_stride(b: Builder) -> None:
    """Write into a slice that repeats one element along an axis. The write must reach only one of the repeats."""
    whole = b.any_tensor(sliceable)
    if not b.one_in(4):  # A constant or a read-only argument would be copied in any case.
        whole = used(update(b, whole))
    axis, rank = b.below(whole.type.rank), whole.type.rank
    offsets, sizes = along(axis, b.below(whole.shape[axis]), (0,) * rank), along(axis, b.pick([2, 4]), whole.shape)
    text = f"[{listed(offsets)}] [{listed(sizes)}] [{listed(along(axis, 0, (1,) * rank))}]"
    part, style = (
        used(b.extract(whole, Window(whole.shape, text, whole.type.with_shape(sizes)))),
        b.pick([0, 0, 1, 2, 3]),
    )
    b.take_nested_steps()
    if style == 0:
        changed = write_element(b, b.scalar(part.type.element), part)
    elif style == 1:
        changed = update(b, part)
    elif style == 2:
        window = b.any_window(part)
        changed = b.insert(b.of_type(window.type), part, window)
    else:
        changed = update(b, b.extract(part, b.any_window(part)))
    if not b.one_in(4):  # A result would be copied for its layout's sake.
        named(b, "add", [used(changed), changed], b.empty(changed.type))


def insert_empty(b: Builder) -> None:
    """Leave a window undefined, then define it."""
    whole = b.any_tensor(lambda shape: sliceable(shape) and math.prod(shape) <= 36)
    window = b.any_window(whole)
    piece = b.of_type(window.type)
    with b.privately():
        holed = b.insert(b.empty(window.type), whole, window)
    b.insert(piece, holed, window)


def _if(b: Builder, condition: str, type_: TensorType, arms: list[list[str]], swapped: bool) -> Value:
    then, otherwise = arms[::-1] if swapped else arms
    return b.define(f"scf.if {condition} -> ({type_}) {braced(then)} else {braced(otherwise)}", type_)


def if_empty(b: Builder) -> None:
    """One arm yields an empty tensor. The result is overwritten, or is read only under the same condition."""
    value, condition, swapped = b.any_tensor(), b.condition(), b.one_in(2)
    type_ = value.type
    with b.block() as defined:
        defined.lines.append(f"scf.yield {(value if b.one_in(2) else update(b, value)).typed}")
    with b.block() as undefined:
        undefined.lines.append(f"scf.yield {b.empty(type_).typed}")
    with b.privately():
        partial = _if(b, condition, type_, [defined.lines, undefined.lines], swapped)
    if b.one_in(2):
        overwrite(b, partial)
        return
    with b.block() as reading:
        reading.lines.append(f"scf.yield {update(b, partial).typed}")
    with b.block() as other:
        other.lines.append(f"scf.yield {b.of_type(type_).typed}")
    _if(b, condition, type_, [reading.lines, other.lines], swapped)


def large_temporaries(b: Builder) -> None:
    """Elementwise ops on tensors that are large enough to run in slabs. Only a sample of the result is offered."""
    sample = TensorType((4, 4), "f32", (False, False))
    large = sample.with_shape(b.pick([(128, 128), (96, 256)]))
    with b.privately():
        first, other = (b.argument(large) if b.frame.is_main else b.fill(b.empty(large)) for _ in range(2))
        for _ in range(b.pick([1, 2])):
            left = named(b, b.pick(["add", "sub"]), [first, other], b.empty(large))
            right = named(b, "mul", [first, b.pick([first, other])], b.empty(large))
            other = named(b, b.pick(["add", "sub"]), [left, right], b.pick([first, b.empty(large)]))
    strides = listed(size // 3 - 1 for size in large.shape)
    b.extract(other, Window(large.shape, f"[1, 2] [4, 4] [{strides}]", sample))

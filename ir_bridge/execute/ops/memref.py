"""Allocations, views, loads, stores and copies."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ir_bridge.execute.errors import CannotRun, Halt
from ir_bridge.execute.interpreter import Interpreter, Semantics
from ir_bridge.execute.memory import Buffer, Origin, row_major
from ir_bridge.execute.program import DYNAMIC, Op
from ir_bridge.execute.values import check_window

semantics = Semantics()


def result_shape(op: Op, dynamic_sizes: list[Any]) -> tuple[int, ...]:
    rest = iter(dynamic_sizes)
    return tuple(int(next(rest)) if size == DYNAMIC else size for size in op.types[0].shape or ())


def note_copy(machine: Interpreter, source: Buffer, target: Buffer) -> None:
    if source.shape != target.shape:
        raise Halt("out-of-bounds", f"a copy goes from shape {list(source.shape)} to {list(target.shape)}")
    if source.overlaps(target) and not source.coincides(target):
        machine.report("overlapping-copy", f"both sides of a copy share a part of {source.allocation.name}")
    machine.memory.copied_bytes += target.size_in_bytes


def _view(machine: Interpreter, op: Op, source: Buffer, **changes: Any) -> Buffer:
    view = replace(source, **changes)
    _ = view.data  # Halts unless the view lies inside its allocation.
    if not view.conforms(op.types[0]):
        actual = f"sizes {list(view.shape)}, strides {list(view.strides)} and offset {view.offset}"
        machine.report("invalid-view", f"'{op.name}' gives the type {op.types[0].text} to a buffer with {actual}")
    return view


def _allocation_name(op: Op) -> str:
    return f"the {op.types[0].text} allocated" + (f" on line {op.line}" if op.line else " earlier")


@semantics.of("memref.alloc", "memref.alloca")
def _allocate(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    origin: Origin = "heap" if op.name == "memref.alloc" else "stack"
    buffer = machine.memory.allocate(origin, _allocation_name(op), op.types[0], result_shape(op, operands))
    if origin == "stack":
        machine.stack_allocations.append(buffer.allocation)
    return buffer


@semantics.of("memref.dealloc")
def _deallocate(machine: Interpreter, op: Op, operands: list[Any]) -> None:
    machine.memory.free(operands[0].allocation)


@semantics.of("memref.get_global")
def _get_global(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    name = op.attributes["name"]
    if name not in machine.globals:
        attributes = machine.module.globals[name].attributes
        origin: Origin = "constant" if "constant" in attributes else "global"
        contents, description = attributes.get("initial_value"), f"the {origin} @{name}"
        if isinstance(contents, np.ndarray):
            machine.globals[name] = machine.memory.holding(origin, description, op.types[0], contents)
        elif contents == "unit":
            machine.globals[name] = machine.memory.allocate(origin, description, op.types[0], result_shape(op, []))
        else:
            raise CannotRun(f"{description} has no readable contents")
    return machine.globals[name]


@semantics.of("memref.load", "affine.load")
def _load(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return operands[0].read(op.attributes.get("map", tuple)(operands[1:]))


@semantics.of("memref.store", "affine.store")
def _store(machine: Interpreter, op: Op, operands: list[Any]) -> None:
    operands[1].write(operands[0], op.attributes.get("map", tuple)(operands[2:]))


@semantics.of("memref.copy")
def _copy(machine: Interpreter, op: Op, operands: list[Any]) -> None:
    source, target = operands
    note_copy(machine, source, target)
    target.write(source.read())


@semantics.of("bufferization.clone")
def _clone(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    clone = machine.memory.allocate("heap", _allocation_name(op), op.types[0], operands[0].shape)
    _copy(machine, op, [operands[0], clone])
    return clone


@semantics.of("memref.dim")
def dimension(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    shape, axis = operands[0].shape, int(operands[1])
    if not 0 <= axis < len(shape):
        raise Halt("out-of-bounds", f"'{op.name}' asks for dimension {axis} of {len(shape)}")
    return np.int64(shape[axis])


@semantics.of("memref.rank")
def rank(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return np.int64(len(operands[0].shape))


@semantics.of("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
def _cast(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return _view(machine, op, operands[0])


def kept_axes(op: Op) -> list[int]:
    """The axes of a slice that its result keeps. Which of two unit axes goes makes no difference."""
    shape = op.types[0].shape or ()
    kept: list[int] = []
    for axis, size in enumerate(op.attributes["static_sizes"]):
        if len(kept) < len(shape) and size == shape[len(kept)]:
            kept.append(axis)
    return kept


def window(op: Op, segments: list[list[Any]]) -> list[list[int]]:
    """The offsets, sizes and strides of a slicing op."""
    return list(map(op.mixed, ("static_offsets", "static_sizes", "static_strides"), segments[-3:]))


@semantics.of("memref.subview")
def _subview(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    source = operands[0]
    offsets, sizes, steps = window(op, op.segments(operands))
    check_window(offsets, sizes, steps, source.shape)
    offset = source.offset + sum(start * stride for start, stride in zip(offsets, source.strides, strict=True))
    strides = [step * stride for step, stride in zip(steps, source.strides, strict=True)]
    kept = kept_axes(op)
    shape = tuple(sizes[axis] for axis in kept)
    return _view(machine, op, source, offset=offset, shape=shape, strides=tuple(strides[axis] for axis in kept))


@semantics.of("memref.view")
def _typed_view(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    source, shift, dtype = operands[0], int(operands[1]), op.types[0].dtype
    shape = result_shape(op, operands[2:])
    if shift < 0 or shift + math.prod(shape) * dtype.itemsize > source.shape[0]:
        raise Halt("out-of-bounds", f"a {op.types[0].text} at byte {shift} ends past its {source.shape[0]} bytes")
    base = source.base + source.offset + shift
    if base % dtype.alignment:
        machine.report("invalid-view", f"a {op.types[0].text} at byte {base} is not aligned")
    return _view(machine, op, source, dtype=dtype, base=base, offset=0, shape=shape, strides=row_major(shape))


@semantics.of("memref.reinterpret_cast")
def _reinterpret_cast(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    (offset,), sizes, strides = window(op, op.segments(operands))
    return _view(machine, op, operands[0], offset=offset, shape=tuple(sizes), strides=tuple(strides))


@semantics.of("memref.collapse_shape")
def _collapse_shape(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    source = operands[0]
    shape, strides = [], []
    for group in op.attributes["reassociation"]:
        axes = [axis for axis in group if source.shape[axis] != 1] or group[-1:]
        sizes, innermost = [source.shape[axis] for axis in axes], source.strides[axes[-1]]
        if all(source.shape) and [source.strides[a] for a in axes] != [innermost * s for s in row_major(sizes)]:
            machine.report("invalid-view", f"'{op.name}' merges dimensions that are not contiguous")
        shape.append(math.prod(sizes))
        strides.append(innermost)
    return _view(machine, op, source, shape=tuple(shape), strides=tuple(strides))


@semantics.of("memref.expand_shape")
def _expand_shape(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    source, shape = operands[0], tuple(op.mixed("static_output_shape", operands[1:]))
    strides: list[int] = []
    for group, size, stride in zip(op.attributes["reassociation"], source.shape, source.strides, strict=True):
        sizes = [shape[axis] for axis in group]
        if math.prod(sizes) != size:
            raise Halt("out-of-bounds", f"'{op.name}' splits a dimension of size {size} into {sizes}")
        strides += [stride * inner for inner in row_major(sizes)]
    return _view(machine, op, source, shape=shape, strides=tuple(strides) or row_major(shape))


@semantics.of("memref.reshape")
def _reshape(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    source, sizes = operands
    shape = tuple(int(sizes.read((axis,))) for axis in range(sizes.shape[0]))
    if math.prod(shape) != math.prod(source.shape):
        raise Halt("out-of-bounds", f"'{op.name}' turns shape {list(source.shape)} into {list(shape)}")
    return _view(machine, op, source, shape=shape, strides=row_major(shape))


@semantics.of("memref.transpose")
def _transpose(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    source, permute = operands[0], op.attributes["permutation"]
    return _view(machine, op, source, shape=permute(source.shape), strides=permute(source.strides))


@semantics.of("memref.extract_strided_metadata")
def _metadata(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    source = operands[0]
    base = replace(source, offset=0, shape=(), strides=())
    return [base, *map(np.int64, (source.offset, *source.shape, *source.strides))]


@semantics.of("memref.extract_aligned_pointer_as_index")
def _pointer(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return np.int64(operands[0].allocation.address + operands[0].base)

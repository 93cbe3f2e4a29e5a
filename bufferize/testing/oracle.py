"""What a tensor program computes. Tensors are NumPy values that nothing ever overwrites; there are no buffers."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ir_bridge.execute import CannotRun, Report
from ir_bridge.execute.errors import Halt
from ir_bridge.execute.interpreter import Interpreter, Semantics
from ir_bridge.execute.memory import Buffer
from ir_bridge.execute.monitoring import interpret
from ir_bridge.execute.ops import SEMANTICS
from ir_bridge.execute.ops.control import forall_points
from ir_bridge.execute.ops.linalg import runs_on_arrays
from ir_bridge.execute.ops.memref import dimension, rank, result_shape, window
from ir_bridge.execute.program import Module, Op
from ir_bridge.execute.reader import read_module
from ir_bridge.execute.values import Index, Scratch, check_bounds, check_window, data_of, garbage, rearrange

# Scalars, control flow and the iteration of structured ops mean the same on tensors as on buffers.
semantics = Semantics(SEMANTICS)
semantics.update({"tensor.dim": dimension, "tensor.rank": rank, "tensor.bitcast": SEMANTICS["arith.bitcast"]})


def evaluate(text: str, arguments: Sequence[Any], function: str = "main") -> list[np.ndarray]:
    """The results of a tensor program. Raises CannotRun if it is undefined on these arguments."""
    report = run_oracle(read_module(text), function, arguments, timeout=600.0)
    if not report.finished:
        raise CannotRun(str(report.faults[-1]))
    return report.results


def run_oracle(
    module: Module, function: str, arguments: Sequence[Any], timeout: float, seed: int | None = None
) -> Report:
    return interpret(module, function, arguments, semantics, (), timeout, seed)


def _reshaped(value: Any, shape: Sequence[int]) -> Any:
    if math.prod(shape) != math.prod(value.shape):
        raise Halt("out-of-bounds", f"shape {list(value.shape)} cannot become {list(shape)}")
    return rearrange(lambda array: np.reshape(array, shape), value)


def _replaced(value: Any, index: Index, part: Any) -> Any:
    changed = Scratch(value)
    changed.write(part, index)
    return changed.read()


def _slice(op: Op, operands: list[Any], shape: Sequence[int]) -> tuple[Index, list[int]]:
    offsets, sizes, steps = window(op, op.segments(operands))
    check_window(offsets, sizes, steps, shape)
    axes = [offset + step * np.arange(size) for offset, size, step in zip(offsets, sizes, steps, strict=True)]
    return np.ix_(*(axes if all(sizes) else [axis[:0] for axis in axes])), sizes


@semantics.of("tensor.empty")
def _empty(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    shape = result_shape(op, operands)
    if any(size < 0 for size in shape):
        raise Halt("abort", f"a tensor has the shape {list(shape)}")
    return garbage(shape, op.types[0].dtype)


@semantics.of("bufferization.alloc_tensor")
def _alloc_tensor(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    sizes, copied, _ = op.segments(operands)
    return copied[0] if copied else _empty(machine, op, sizes)


@semantics.of("tensor.cast")
def _cast(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    if not op.types[0].admits(operands[0].shape):
        raise Halt("abort", f"shape {list(operands[0].shape)} is cast to {op.types[0].text}")
    return operands[0]


@semantics.of("bufferization.materialize_in_destination")
def _materialize(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    if not op.results:
        operands[1].write(operands[0])
    return operands[0]


@semantics.of("bufferization.to_tensor")
def _to_tensor(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    buffer = operands[0]
    contents = buffer.read()
    if "writable" in op.attributes:  # A bufferizer may or may not write there, until the program itself does.
        buffer.write(garbage(buffer.shape, op.types[0].dtype))
    return contents


@semantics.of("bufferization.to_buffer")
def _to_buffer(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    buffer = machine.memory.allocate("tensor", "a tensor's buffer", op.types[0], operands[0].shape)
    buffer.write(operands[0])
    return buffer


@semantics.of("bufferization.dealloc_tensor")
def _dealloc_tensor(machine: Interpreter, op: Op, operands: list[Any]) -> None:
    """A value has no storage to give back."""


def _global(machine: Interpreter, op: Op) -> Buffer:
    name = op.attributes["global"]
    if name not in machine.globals:
        attributes = machine.module.globals[name].attributes
        if not isinstance(attributes.get("value"), np.ndarray):
            raise CannotRun(f"the global @{name} has no readable contents")
        machine.globals[name] = machine.memory.holding("global", f"@{name}", attributes["type"], attributes["value"])
    return machine.globals[name]


@semantics.of("ml_program.global_load", "ml_program.global_load_const")
def _global_load(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return _global(machine, op).read()


@semantics.of("ml_program.global_store")
def _global_store(machine: Interpreter, op: Op, operands: list[Any]) -> None:
    _global(machine, op).write(operands[0])


@semantics.of("tensor.splat")
def _splat(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return rearrange(lambda element: np.full(result_shape(op, operands[1:]), element), operands[0])


@semantics.of("tensor.from_elements")
def _from_elements(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return _reshaped(rearrange(lambda *elements: np.array(elements), *operands), result_shape(op, []))


@semantics.of("tensor.extract")
def _extract(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    index = tuple(operands[1:])
    check_bounds(index, operands[0].shape)
    return rearrange(lambda array: array[index], operands[0])


@semantics.of("tensor.insert")
def _insert(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return _replaced(operands[1], tuple(operands[2:]), operands[0])


@semantics.of("tensor.extract_slice")
def _extract_slice(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    index, _ = _slice(op, operands, operands[0].shape)
    dynamic_sizes = op.segments(operands)[2]
    return _reshaped(rearrange(lambda array: array[index], operands[0]), result_shape(op, dynamic_sizes))


@semantics.of("tensor.insert_slice")
def _insert_slice(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    index, sizes = _slice(op, operands, operands[1].shape)
    part = _reshaped(operands[0], sizes)
    return _replaced(operands[1], index, part) if all(sizes) else operands[1]


def _indexed(indices: Any, axes: list[int], shape: Sequence[int]) -> Index:
    """For each row of the indices, the slice that it picks: one position on these axes, and all of the others."""
    picked = [1 if axis in axes else size for axis, size in enumerate(shape)]
    index = list(np.indices(picked, sparse=True))
    for axis, positions in zip(axes, np.moveaxis(data_of(indices), -1, 0), strict=True):
        index[axis] = positions.reshape(*positions.shape, *[1] * len(shape))
    return tuple(np.broadcast_arrays(*index))


@semantics.of("tensor.gather")
def _gather(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    (source, indices), axes = operands, op.attributes["gather_dims"]
    slices = Scratch(source).read(_indexed(indices, axes, source.shape))
    if len(slices.shape) == len(op.types[0].shape or ()):
        return slices
    return _reshaped(slices, [*indices.shape[:-1], *(n for axis, n in enumerate(source.shape) if axis not in axes)])


@semantics.of("tensor.scatter")
def _scatter(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    slices, destination, indices = operands
    index = _indexed(indices, op.attributes["scatter_dims"], destination.shape)
    return _replaced(destination, index, _reshaped(slices, index[0].shape))


@semantics.of("tensor.collapse_shape")
def _collapse_shape(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    shape = operands[0].shape
    return _reshaped(operands[0], [math.prod(shape[axis] for axis in g) for g in op.attributes["reassociation"]])


@semantics.of("tensor.expand_shape")
def _expand_shape(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return _reshaped(operands[0], op.mixed("static_output_shape", operands[1:]))


@semantics.of("tensor.reshape")
def _reshape(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    sizes = Scratch(operands[1])
    return _reshaped(operands[0], [int(sizes.read((axis,))) for axis in range(sizes.shape[0])])


@semantics.of("tensor.concat")
def _concat(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    axis = op.attributes["dim"]
    if len({(*piece.shape[:axis], *piece.shape[axis + 1 :]) for piece in operands}) > 1:
        raise Halt("abort", "the pieces of a 'tensor.concat' do not match")
    return rearrange(lambda *pieces: np.concatenate(pieces, axis), *operands)


def _generated(machine: Interpreter, op: Op, wanted: np.ndarray) -> Scratch:
    """A tensor whose wanted elements come from the op's body."""
    result = Scratch(garbage(wanted.shape, op.types[0].dtype))
    positions = np.argwhere(wanted)
    at_once = runs_on_arrays(op.body) and positions.size
    for index in [tuple(positions.T)] if at_once else map(tuple, positions):
        result.write(machine.run_block(op.body, index)[0], index)
    return result


@semantics.of("tensor.generate")
def _generate(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return _generated(machine, op, np.ones(result_shape(op, operands), bool)).read()


@semantics.of("tensor.pad")
def _pad(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    (source,), dynamic_low, dynamic_high = op.segments(operands)
    low, high = op.mixed("static_low", dynamic_low), op.mixed("static_high", dynamic_high)
    if any(amount < 0 for amount in low + high):
        raise Halt("abort", "a padding is negative")
    interior = np.ix_(*(before + np.arange(size) for before, size in zip(low, source.shape, strict=True)))
    border = np.ones([sum(parts) for parts in zip(low, source.shape, high, strict=True)], bool)
    border[interior] = False
    padded = _generated(machine, op, border)
    padded.write(source, interior)
    return padded.read()


@semantics.of("scf.forall")
def _forall(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    """Every iteration sees the initial tensors; their insertions meet only in the results."""
    initial = op.segments(operands)[-1]
    results = dict(zip(op.body.arguments[len(op.body.arguments) - len(initial) :], initial, strict=True))
    for point in forall_points(machine, op, operands):
        machine.run_block(op.body, point + initial)
        for insertion in op.body.ops[-1].body.ops:
            if insertion.name != "tensor.parallel_insert_slice":
                raise CannotRun(f"'{insertion.name}' cannot be interpreted")
            part, _, *position = machine.operands(insertion)
            shared = insertion.operands[1]
            results[shared] = _insert_slice(machine, insertion, [part, results[shared], *position])
    return list(results.values())


def _packed_positions(op: Op, packed_shape: Sequence[int]) -> list[np.ndarray]:
    """For each element of a packed tensor, its index in the plain one."""
    tiled = op.attributes["inner_dims_pos"]
    plain_rank = len(packed_shape) - len(tiled)
    order = op.attributes.get("outer_dims_perm") or list(range(plain_rank))
    grid = np.indices(packed_shape)
    index = [grid[order.index(axis)] for axis in range(plain_rank)]
    for inner, axis in zip(itertools.count(plain_rank), tiled):
        index[axis] = index[axis] * packed_shape[inner] + grid[inner]
    return index


def _correspondence(op: Op, plain: Any, packed: Any) -> tuple[Index, Index]:
    """The indices, in the plain tensor and in the packed one, of the elements that are no padding."""
    index = _packed_positions(op, packed.shape)
    inside = np.all([positions < size for positions, size in zip(index, plain.shape, strict=True)], axis=0)
    return tuple(positions[inside] for positions in index), np.nonzero(inside)


@semantics.of("linalg.pack")
def _pack(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    (plain,), (packed,), padding, _ = op.segments(operands)
    in_plain, in_packed = _correspondence(op, plain, packed)
    background = _replaced(packed, (), padding[0]) if padding else packed
    return _replaced(background, in_packed, Scratch(plain).read(in_plain))


@semantics.of("linalg.unpack")
def _unpack(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    packed, plain = operands[:2]
    in_plain, in_packed = _correspondence(op, plain, packed)
    return _replaced(plain, in_plain, Scratch(packed).read(in_packed))

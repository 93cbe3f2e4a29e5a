"""Transfers between vectors and buffers or tensors, and the vector ops that usually come with them."""

import itertools
from typing import Any

import numpy as np

from ir_bridge.execute.errors import CannotRun
from ir_bridge.execute.interpreter import Interpreter, Semantics
from ir_bridge.execute.ops.arithmetic import using
from ir_bridge.execute.ops.linalg import Storage, results_in, storage
from ir_bridge.execute.program import Op
from ir_bridge.execute.values import Index, Scratch, rearrange

semantics = Semantics()


def _lanes(
    op: Op, memory: Storage, origin: list[Any], shape: tuple[int, ...], masks: list[Any]
) -> tuple[np.ndarray, Index]:
    """Which lanes of a transfer touch memory, and the index that each of those touches."""
    axes = op.attributes["permutation_map"].plain_inputs
    lanes = np.indices(shape)
    index = [np.full(shape, int(start)) for start in origin]
    active = np.ones(shape, bool)
    for lane, axis, in_bounds in zip(lanes, axes, op.attributes["in_bounds"], strict=True):
        if axis is not None:
            index[axis] += lane
            active &= in_bounds or index[axis] < memory.shape[axis]
    for mask in masks:
        # A mask has the order of the memory's dimensions, and none for a broadcast.
        in_memory_order = sorted((axis, lane) for lane, axis in enumerate(axes) if axis is not None)
        if not isinstance(mask, np.ndarray):
            raise CannotRun("a transfer's mask is not fully defined")
        active &= mask[tuple(lanes[lane] for _, lane in in_memory_order)]
    return active, tuple(positions[active] for positions in index)


def _read(op: Op, operands: list[Any], outer_masks: list[Any]) -> Any:
    (source,), origin, (padding,), masks = op.segments(operands)
    memory, shape = storage(source), op.types[0].shape or ()
    active, index = _lanes(op, memory, origin, shape, masks + outer_masks)

    def gather(fill: Any, elements: Any) -> np.ndarray:
        vector = np.full(shape, fill)
        vector[active] = elements
        return vector

    return rearrange(gather, padding, memory.read(index) if active.any() else padding)


def _write(op: Op, operands: list[Any], outer_masks: list[Any]) -> list[Any]:
    (vector,), (target,), origin, masks = op.segments(operands)
    memory = storage(target)
    active, index = _lanes(op, memory, origin, vector.shape, masks + outer_masks)
    if active.any():
        memory.write(rearrange(lambda lanes: np.asarray(lanes)[active].squeeze(), vector), index)
    return results_in([memory])


_TRANSFERS = {"vector.transfer_read": _read, "vector.transfer_write": _write}


@semantics.of(*_TRANSFERS)
def _transfer(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return _TRANSFERS[op.name](op, operands, [])


@semantics.of("vector.mask")
def _mask(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    masked = op.body.ops[0]
    if masked.name not in _TRANSFERS or len(operands) > 1:
        raise CannotRun(f"a masked '{masked.name}' cannot be interpreted")
    return _TRANSFERS[masked.name](masked, machine.operands(masked), operands)


def _picked(origin: list[Any], offsets: Any, mask: Any) -> Index:
    """The index that each active lane of a gather or a scatter touches."""
    if not isinstance(offsets, np.ndarray) or not isinstance(mask, np.ndarray):
        raise CannotRun("the indices or the mask of a gather or a scatter are not fully defined")
    return (*origin[:-1], origin[-1] + offsets[mask])


@semantics.of("vector.gather")
def _gather(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    source, *origin, offsets, mask, others = operands
    vector = Scratch(others)
    vector.write(storage(source).read(_picked(origin, offsets, mask)), np.nonzero(mask))
    return vector.read()


@semantics.of("vector.scatter")
def _scatter(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    target, *origin, offsets, mask, vector = operands
    memory = storage(target)
    memory.write(Scratch(vector).read(np.nonzero(mask)), _picked(origin, offsets, mask))
    return results_in([memory])


@semantics.of("vector.create_mask", "vector.constant_mask")
def _create_mask(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    mask = np.zeros(op.types[0].shape or (), bool)
    mask[tuple(slice(max(0, int(size))) for size in op.attributes.get("mask_dim_sizes", operands))] = True
    return mask


@semantics.of("vector.broadcast")
def _broadcast(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return rearrange(lambda source: np.broadcast_to(source, op.types[0].shape or ()), *operands)


@semantics.of("vector.shape_cast")
def _shape_cast(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return rearrange(lambda source: source.reshape(op.types[0].shape), *operands)


@semantics.of("vector.transpose")
def _transpose(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return rearrange(lambda source: source.transpose(op.attributes["permutation"]), *operands)


@semantics.of("vector.extract")
def _extract(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return Scratch(operands[0]).read(tuple(op.mixed("static_position", operands[1:])))


@semantics.of("vector.insert")
def _insert(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    target = Scratch(operands[1])
    target.write(operands[0], tuple(op.mixed("static_position", operands[2:])))
    return target.read()


def _sum_of_products(op: Op, left: Any, right: Any, total: Any) -> Any:
    maps, total = op.attributes["indexing_maps"], np.array(total)
    sizes = dict(zip(maps[0].plain_inputs + maps[1].plain_inputs, left.shape + right.shape, strict=True))
    kept = maps[2].plain_inputs
    grids = dict(zip(kept, np.indices(total.shape), strict=True))
    for point in itertools.product(*([grids[n]] if n in kept else range(sizes[n]) for n in sorted(sizes))):
        total += left[maps[0](point)].astype(total.dtype) * right[maps[1](point)].astype(total.dtype)
    return total[()]


@semantics.of("vector.contract")
def _contract(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    if op.attributes["kind"] != "#vector.kind<add>" or op.types[0].element == "bf16":
        raise CannotRun("this kind of 'vector.contract' cannot be interpreted")
    return using(machine, op, _sum_of_products, operands)

"""Structured ops, on buffers and on values. Independent iterations run at once, as array operations."""

import itertools
from collections import Counter
from typing import Any

import numpy as np

from ir_bridge.execute.errors import Halt
from ir_bridge.execute.interpreter import Interpreter, Semantics
from ir_bridge.execute.memory import Buffer
from ir_bridge.execute.ops import arithmetic
from ir_bridge.execute.ops.memref import note_copy
from ir_bridge.execute.program import AffineMap, Block, Op
from ir_bridge.execute.values import Scratch

semantics = Semantics()
Storage = Buffer | Scratch
_ALSO_ELEMENTWISE = ("linalg.index", "memref.load", "tensor.extract")


def storage(value: Any) -> Storage:
    return value if isinstance(value, Buffer) else Scratch(value)


def results_in(outputs: list[Storage]) -> list[Any]:
    return [output.read() for output in outputs if isinstance(output, Scratch)]


def runs_on_arrays(body: Block) -> bool:
    """Whether one pass over the body, with arrays for its scalars, does the work of many iterations."""
    return all(
        (op.name in arithmetic.semantics or op.name in _ALSO_ELEMENTWISE) and op.types[0].kind == "scalar"
        for op in body.ops[:-1]
    )


def _extents(op: Op, maps: list[AffineMap], operands: list[Storage]) -> list[int]:
    extents: dict[int, int] = {}
    for indexing, operand in zip(maps, operands, strict=True):
        for loop, size in zip(indexing.plain_inputs, operand.shape, strict=True):
            if loop is not None and extents.setdefault(loop, size) != size:
                raise Halt("out-of-bounds", f"the operands of '{op.name}' disagree on the size of loop {loop}")
    return [extents[loop] for loop in range(maps[0].inputs)]


def _order_matters(touched: list[tuple[Any, AffineMap | None]], written: list[tuple[Storage, AffineMap]]) -> bool:
    """Whether an iteration may touch, under another name, what another one writes."""
    return any(
        other.overlaps(output) and not (other_map == output_map and other.coincides(output))
        for output, output_map in written
        for other, other_map in touched
        if isinstance(output, Buffer) and isinstance(other, Buffer)
    )


def _transposes(body: Block, maps: list[AffineMap], operands: list[Storage]) -> bool:
    """Whether each element of one input goes to one position of the output, unchanged."""
    (yielded, *others), inputs = body.ops[-1].operands, body.arguments[: len(operands) - 1]
    if others or len(body.ops) > 1 or yielded not in inputs or not isinstance(operands[inputs.index(yielded)], Buffer):
        return False
    walks = []
    for slot in (inputs.index(yielded), -1):
        axes = zip(maps[slot].plain_inputs, operands[slot].shape, strict=True)
        walks.append(Counter(loop for loop, size in axes if size != 1))
    return None not in walks[0] and walks[0] == walks[1]


@semantics.of("linalg.generic")
def _structured(machine: Interpreter, op: Op, values: list[Any]) -> Any:
    body, maps = op.body, op.attributes["indexing_maps"]
    operands = [storage(value) for value in values]
    accesses = list(zip(operands, maps, strict=True))
    yielded = body.ops[-1].operands
    written = accesses[-len(yielded) :]
    used = {operand for inner in op.walk() for operand in inner.operands}
    read = [access if argument in used else None for argument, access in zip(body.arguments, accesses, strict=False)]
    extents = _extents(op, maps, operands)

    source, target = operands[0], operands[-1]
    if len(operands) == 2 and maps[0] == maps[1] and yielded == body.arguments[:1]:
        if isinstance(source, Buffer) and isinstance(target, Buffer):
            note_copy(machine, source, target)
    elif isinstance(target, Buffer) and _transposes(body, maps, operands):
        machine.memory.copied_bytes += target.size_in_bytes

    loaded = [(machine.values.get(inner.operands[0]), None) for inner in body.ops if inner.name == "memref.load"]
    at_once: list[int] = []
    if runs_on_arrays(body) and not _order_matters([*filter(None, read), *loaded, *written], written):
        at_once = [loop for loop in range(len(extents)) if all(loop in m.plain_inputs for _, m in written)]
    grids = dict(zip(at_once, np.ix_(*(np.arange(extents[loop]) for loop in at_once)), strict=True))
    positions = [[grids[loop]] if loop in grids else np.arange(size) for loop, size in enumerate(extents)]

    outer_iteration = machine.iteration
    for point in itertools.product(*positions) if all(extents) else ():
        machine.iteration = point
        elements = [access and access[0].read(access[1](point)) for access in read]
        results = machine.run_block(body, elements)
        machine.line = op.line
        for (output, indexing), result in zip(written, results, strict=True):
            output.write(result, indexing(point))
    machine.iteration = outer_iteration
    return results_in([output for output, _ in written])


@semantics.of("linalg.index")
def _index(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return machine.iteration[op.attributes["dim"]]


def _softmax_values(op: Op, values: np.ndarray) -> np.ndarray:
    axis, values = op.attributes["dimension"], np.ascontiguousarray(values)
    powers: np.ndarray = np.exp(values - values.max(axis, keepdims=True, initial=-np.inf))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


@semantics.of("linalg.softmax")
def _softmax(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    source, target = map(storage, operands)
    target.write(arithmetic.using(machine, op, _softmax_values, [source.read()]))
    return results_in([target])

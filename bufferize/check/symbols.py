"""Show that a restructured function computes what the input does, by running both on symbols.

An element is a 64-bit hash of the scalar ops and the operands that made it, in their order. Tile loops are run, so this
needs no reasoning about windows. An op that is not understood is a function of all that it reads.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from hashlib import blake2b
from math import prod
from operator import add, floordiv, mod, mul, sub
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ir_bridge.ir.attributes import Affine, integers, mixed
from ir_bridge.ir.detours import TILE_LOOP
from ir_bridge.ir.ops import Block, Op, Value, used_values
from ir_bridge.ir.types import INDEX, MemRefType, TensorType
from ir_bridge.mlir.read import MAPS
from ir_bridge.model.effects import has_effect

MOST_ELEMENTS = 2**29  # Of one tensor.
_MASK = 2**64 - 1
_INDEX_OPS: dict[str, Callable[[int, int], int]] = {
    "arith.addi": add,
    "arith.subi": sub,
    "arith.muli": mul,
    "arith.maxsi": max,
    "arith.minsi": min,
    "arith.divui": floordiv,
    "arith.remui": mod,
}
Elements = NDArray[np.uint64]


class Position(NamedTuple):
    """A `linalg.index`, plus a known number."""

    loop: int
    offset: int


Meaning = Elements | int | bytes | Position  # A tensor of static shape, a known index, or the name of anything else.


class TooLarge(Exception):
    pass


class OutOfBounds(Exception):
    pass


def first_difference(written: Op, restructured: Op) -> str | None:
    """What sets two functions apart, if anything does."""
    numbers: dict[Hashable, int] = {}
    try:
        (old, effects), (new, others) = (_Run(numbers).function(op) for op in (written, restructured))
    except OutOfBounds as error:
        return f"a '{error}' goes out of bounds"
    for number, (one, other) in enumerate(zip(old, new, strict=True)):
        if _digest(one) != _digest(other):
            is_comparable = isinstance(one, np.ndarray) and isinstance(other, np.ndarray) and one.shape == other.shape
            where = f" at {np.argwhere(np.asarray(one != other))[0].tolist()}" if is_comparable else ""
            return f"result {number} differs{where}"
    return None if effects == others else "its side effects differ"


def _name(*parts: object) -> bytes:
    return blake2b(repr(parts).encode(), digest_size=8).digest()


def _digest(meaning: Meaning) -> bytes:
    if isinstance(meaning, np.ndarray):
        return _name(meaning.shape, blake2b(np.ascontiguousarray(meaning).data, digest_size=16).digest())
    return _name(meaning)


def _mixed(elements: Elements, name: bytes) -> Elements:
    """Another pseudo-random number for each, which also depends on the name."""
    result = np.array(elements, np.uint64, ndmin=1)
    result ^= np.uint64(int.from_bytes(name))
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        result *= np.uint64(factor)
        result ^= result >> np.uint64(31)
    return result.reshape(np.shape(elements))


def _uniform(name: bytes, shape: Sequence[int] = ()) -> Elements:
    return np.broadcast_to(np.uint64(int.from_bytes(name)), shape)


def _static_shape(value: Value) -> Any:
    shape = value.type.shape if isinstance(value.type, TensorType) else None
    if shape is None or not all(shape):
        return None
    if prod(size or 0 for size in shape) > MOST_ELEMENTS:
        raise TooLarge
    return shape


def _unknown(name: bytes, value: Value) -> Meaning:
    shape = _static_shape(value)
    return name if shape is None else _mixed(np.arange(prod(shape), dtype=np.uint64).reshape(shape), name)


def _evaluate(expression: Affine, loops: Sequence[Any]) -> Any:
    if expression.kind in ("constant", "variable"):
        return loops[expression.number] if expression.kind == "variable" else expression.number
    return (add if expression.kind == "+" else mul)(*(_evaluate(part, loops) for part in expression.operands))


def _is_linear(expression: Affine) -> bool:
    return expression.kind != "other" and all(map(_is_linear, expression.operands))


class _Run:
    def __init__(self, numbers: dict[Hashable, int]) -> None:
        self.numbers = numbers  # Of attributes. MLIR holds equal ones once, so even a large constant is not read.
        self.known: dict[Value, Meaning] = {}
        self.inputs: dict[Value, bytes] = {}  # A function's arguments get their elements only while they are read.
        self.private: set[Value] = set()  # Tensors to which a write is no effect.
        self.effects = b""  # All so far.
        self.depth = 0  # Of the regions that are run on unknown arguments.

    def function(self, function: Op) -> tuple[list[Meaning], bytes]:
        self.inputs = {argument: _name("argument", n) for n, argument in enumerate(function.body.arguments)}
        return self.block(function.body), self.effects

    def get(self, value: Value) -> Meaning:
        if value not in self.known:
            self.known[value] = _unknown(self.inputs[value], value)
        return self.known[value]

    def block(self, block: Block) -> list[Meaning]:
        """The operands of its terminator."""
        reads = [list(dict.fromkeys(used_values(op))) for op in block.ops]
        own = {*(result for op in block.ops for result in op.results), *self.inputs.keys() & block.arguments}
        left = Counter(value for values in reads for value in values if value in own)
        for op, values in zip(block.ops[:-1], reads, strict=False):
            self.known.update(zip(op.results, self.op(op), strict=True))
            left.subtract(values)
            for value in (value for value in values if value in own and not left[value]):
                self.known.pop(value, None)
        return [self.get(value) for value in block.terminator.operands]

    def op(self, op: Op) -> Sequence[Meaning]:
        operands: list[Any] = [self.get(value) for value in op.operands]
        if op.name == "scf.for" and TILE_LOOP in op.attributes and all(type(n) is int for n in operands[:3]):
            return self.loop(op, operands)
        if op.name == "bufferization.materialize_in_destination" and op.operands[1] in self.private:
            return operands[:1]
        if op.name == "tensor.empty":
            self.private.add(op.result)
        if op.name == "arith.constant" and op.result.type == INDEX:
            return [int(op.attributes["value"])]
        if op.name in _INDEX_OPS and type(operands[1]) is int:
            if type(operands[0]) is int and (op.name[-2:] != "ui" or operands[0] >= 0 < operands[1]):
                return [_INDEX_OPS[op.name](*operands)]
            if isinstance(operands[0], Position) and op.name == "arith.addi":
                return [operands[0]._replace(offset=operands[0].offset + operands[1])]
        tensors = [value for value in (*op.operands, *op.results) if isinstance(value.type, TensorType)]
        is_static = op.results and all(_static_shape(value) is not None for value in (*tensors, *op.results))
        return (is_static and not has_effect(op) and self.on_tensors(op, operands)) or self.opaque(op, operands)

    def loop(self, op: Op, operands: list[Any]) -> list[Meaning]:
        carried = operands[3:]
        self.private.update(op.body.arguments)
        for counter in range(*operands[:3]):
            self.known.update(zip(op.body.arguments, [counter, *carried], strict=True))
            carried = self.block(op.body)
        for argument in op.body.arguments:
            self.known.pop(argument, None)
        return carried

    def attributes(self, op: Op) -> list[tuple[str, int]]:
        listed = sorted(name for name in op.attributes if name != MAPS)
        return [(name, self.numbers.setdefault(op.attributes[name], len(self.numbers))) for name in listed]

    def regions(self, op: Op, name: bytes) -> Iterator[bytes]:
        """What each block yields for unknown arguments."""
        self.depth += 1
        for number, block in enumerate(op.blocks):
            self.known.update(
                {a: _unknown(_name(name, number, n, self.depth), a) for n, a in enumerate(block.arguments)}
            )
        yielded = [_name(*map(_digest, self.block(block))) for block in op.blocks]
        self.depth -= 1
        return iter(yielded)

    def opaque(self, op: Op, operands: list[Meaning]) -> list[Meaning]:
        kinds = [result.type.text for result in op.results]
        name = _name(op.name, self.attributes(op), kinds, *map(_digest, operands))
        is_ordered = has_effect(op) or any(isinstance(value.type, MemRefType) for value in op.operands)
        name = _name(name, self.effects * is_ordered, *self.regions(op, name))
        self.effects = _name(self.effects, name) if is_ordered else self.effects
        return [_unknown(_name(name, number), result) for number, result in enumerate(op.results)]

    def on_tensors(self, op: Op, operands: list[Any]) -> list[Elements] | None:
        """The results of an op that we understand."""
        shape = _static_shape(op.results[0])
        match op.name:
            case "tensor.empty":
                return [_uniform(_name("undefined"), shape)]
            case "tensor.splat":
                return [_uniform(_name(op.name, _digest(operands[0])), shape)]
            case "tensor.expand_shape" | "tensor.collapse_shape":
                return [operands[0].reshape(shape)]
            case "tensor.concat":
                return [np.concatenate(operands, int(op.attributes["dim"]))]
            case "tensor.extract_slice" if (box := self.box(op, 1)) is not None:
                return [np.asarray(operands[0][box]).reshape(shape)]
            case "tensor.insert_slice" if (box := self.box(op, 2)) is not None:
                result = np.array(operands[1])
                result[box] = operands[0].reshape(np.shape(result[box]))
                return [result]
            case "tensor.pad" if len(operands) == 1 and _is_constant(op):
                widths = list(zip(integers(op, "static_low"), integers(op, "static_high"), strict=True))
                if min((min(pair) for pair in widths), default=-1) >= 0:
                    result = np.array(_uniform(_name(*self.regions(op, b"")), shape))
                    result[tuple(slice(low, n - high) for (low, high), n in zip(widths, shape, strict=True))] = (
                        operands[0]
                    )
                    return [result]
            case "linalg.softmax":
                axis = int(op.attributes["dimension"])
                along = np.arange(shape[axis], dtype=np.uint64).reshape([-1] + [1] * (len(shape) - axis - 1))
                placed = _mixed(operands[0] + _mixed(along, _name("place")), _name(op.name))
                return [_mixed(placed + _mixed(placed.sum(axis, keepdims=True), _name("row")), _name(op.name))]
            case name if name.startswith(("arith.", "math.")) and operands:
                own = _name(name, self.attributes(op), [result.tensor.element for result in op.results])
                parts = (_mixed(_elements(operand), _name(own, slot)) for slot, operand in enumerate(operands))
                total = np.asarray(np.sum(np.broadcast_arrays(*parts), 0, np.uint64))
                return [_mixed(total, _name(own, number)) for number in range(len(op.results))]
            case _ if MAPS in op.attributes:
                return self.structured(op, operands)
        return None

    def box(self, op: Op, skipped: int) -> tuple[slice, ...] | None:
        given = iter(op.operands[skipped:])
        lists = [mixed(op, f"static_{name}", given) for name in ("offsets", "sizes", "strides")]
        numbers: list[list[Any]] = [[n if isinstance(n, int) else self.get(n) for n in some] for some in lists]
        if any(type(n) is not int for some in numbers for n in some) or min(numbers[2], default=1) < 1:
            return None
        box = tuple(
            slice(start, start + (size - 1) * step + 1, step) for start, size, step in zip(*numbers, strict=True)
        )
        if any(s.start < 0 or s.stop > n for s, n in zip(box, _static_shape(op.operands[skipped - 1]), strict=True)):
            return None  # Then it is like no other op.
        return box

    def body(self, op: Op) -> tuple[bytes, list[Position]]:
        """A name for what it computes from its arguments and from these positions."""
        positions: list[Position] = []
        self.depth += 1
        self.known.update({argument: _name("element", n, self.depth) for n, argument in enumerate(op.body.arguments)})
        for child in op.body.ops:
            if child.name == "linalg.index":
                self.known[child.result] = Position(int(child.attributes["dim"]), 0)
                continue
            is_shift = child.name == "arith.addi" and type(self.get(child.operands[1])) is int
            is_shift = is_shift and isinstance(self.get(child.operands[0]), Position)
            kept = {v: m for v in used_values(child) if isinstance(m := self.known.get(v), Position) and not is_shift}
            for value, position in kept.items():
                self.known[value] = _name("position", len(positions), self.depth)
                positions.append(position)
            if child is op.body.terminator:
                name = _name(op.name, self.attributes(op), *(_digest(self.get(value)) for value in child.operands))
            else:
                self.known.update(zip(child.results, self.op(child), strict=True))
            self.known.update(kept)
        self.depth -= 1
        return name, positions

    def structured(self, op: Op, operands: list[Any]) -> list[Elements] | None:
        """A reduction is a polynomial in its terms, so two pieces of its outermost loop give what the whole does."""
        maps, inputs = op.attributes[MAPS], len(operands) - len(op.results)
        operands = [_elements(operand) for operand in operands]
        axes = [list(zip(m.results, operand.shape, strict=False)) for m, operand in zip(maps, operands, strict=True)]
        extents = {e.number: size for some in axes for e, size in some if e.kind == "variable"}
        outputs = [[e.number for e, size in some if e.kind == "variable"] for some in axes[inputs:]]
        is_plain = all(e.kind == "variable" or size == 1 for some in axes[inputs:] for e, size in some)
        is_plain &= all(sorted(loops) == sorted(set(outputs[0])) for loops in outputs)
        is_plain &= len(extents) == maps[0].dimensions and len(op.body.arguments) == len(operands)
        if not (is_plain and all(_is_linear(e) for m in maps for e in m.results)):
            return None
        name, positions = self.body(op)
        rank, used = len(extents), {value for child in op.body.ops for value in used_values(child)}
        reduced = [loop for loop in range(rank) if loop not in outputs[0]]
        base, count = int.from_bytes(name) & ~7 | 5, prod(extents[loop] for loop in reduced)
        powers = np.cumprod(np.array([1] + [base] * (count - 1), np.uint64))[::-1].reshape(
            [extents[n] for n in reduced]
        )
        terms = [(_uniform(name), list[int]())]
        for slot, operand in enumerate(operands):
            if op.body.arguments[slot] in used and (slot < inputs or len(op.results) > 1):
                terms.append(_walked(op, _mixed(operand, _name(name, slot)), maps[slot].results, extents))
        for number, (loop, offset) in enumerate(positions):
            indices = (np.arange(extents[loop]) + offset).astype(np.uint64)
            terms.append((_mixed(indices, _name(name, "position", number)), [loop]))
        total = np.zeros([1] * rank, np.uint64)
        for elements, loops in terms:
            kept = [loop for loop in loops if loop not in reduced]
            part = np.einsum(elements, loops, powers, reduced, kept) if reduced else elements
            total = total + np.reshape(part, [extents[loop] if loop in kept else 1 for loop in range(rank)])
        total = np.broadcast_to(total, [1 if loop in reduced else extents[loop] for loop in range(rank)])
        shapes = [operand.shape for operand in operands[inputs:]]
        results = [
            total.transpose(loops + reduced).reshape(shape) for loops, shape in zip(outputs, shapes, strict=True)
        ]
        if len(results) > 1:
            return [_mixed(result, _name(name, "result", number)) for number, result in enumerate(results)]
        if op.body.arguments[-1] not in used:
            return results
        return [np.asarray(np.add(results[0], np.multiply(operands[-1], np.uint64(pow(base, count, _MASK + 1)))))]


def _elements(meaning: Meaning) -> Elements:
    return meaning if isinstance(meaning, np.ndarray) else _uniform(_digest(meaning))


def _is_constant(pad: Op) -> bool:
    return set(pad.body.arguments).isdisjoint(used_values(pad))


def _walked(
    op: Op, elements: Elements, results: Sequence[Affine], extents: dict[int, int]
) -> tuple[Elements, list[int]]:
    """An operand with one axis for each loop that it depends on, and those loops."""
    rank = len(extents)
    origin = [_evaluate(e, [0] * rank) for e in results]
    units = ([_evaluate(e, [int(n == loop) for n in range(rank)]) for e in results] for loop in range(rank))
    steps = [[number - start for number, start in zip(unit, origin, strict=True)] for unit in units]
    for axis, size in enumerate(elements.shape):
        reaches = [steps[loop][axis] * (extents[loop] - 1) for loop in range(rank)]
        if origin[axis] + sum(min(0, n) for n in reaches) < 0 or origin[axis] + sum(max(0, n) for n in reaches) >= size:
            raise OutOfBounds(op.name)
    loops = [loop for loop in range(rank) if any(steps[loop])]
    strides = [sum(map(mul, steps[loop], elements.strides)) for loop in loops]
    start = elements[tuple(slice(number, None) for number in origin)] if origin else elements
    return np.lib.stride_tricks.as_strided(start, [extents[loop] for loop in loops], strides), loops

"""Sums of products of bytes with constant bytes: the convolutions and matrix products of a quantized model.

Integers may be added in any order, so the weights are stored as they are read. Two outputs share each 16-bit half of a
word: it holds 256 times the second one's weight plus the first one's. One sum takes the halves as they are, and another
their low bytes. The difference is 256 times the second output, so only every other weight has to be unpacked.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ir_bridge.c.code import Code, number, plus, times
from ir_bridge.c.constants import initializer
from ir_bridge.c.kinds import address, load, store
from ir_bridge.c.loops import looping, pieces
from ir_bridge.c.nests import Nest, Operand, Position, kernel
from ir_bridge.ir.ops import Value

_OUTPUTS = 4  # At once. With their inputs, weights and pointers, they take all the registers of a Cortex-M.
_UNROLLED_QUADS = 4  # In one iteration of a loop.
_ROOM = 1 << 23  # For the second output's sum, above the low byte.
_SPREAD = 1.25  # The most that the weights may grow by, where tiles of them overlap.


@dataclass(frozen=True)
class _Dots:
    along: int  # The loop whose outputs read the same inputs.
    pixels: list[int]  # The parallel loops that read the same weights.
    groups: list[int]  # The other parallel loops.
    rows: list[int]  # The reduction loops outside the run.
    inner: list[int]  # The other ones.
    run: int  # The adjacent inputs that those read.
    is_signed: bool  # Of the inputs, as is the zero point.
    zero: int
    borrows: bool = True  # Whether the first weight is added to the half, and not just put into its low byte.
    spills: bool = False  # Whether a sum may outgrow its room.

    @property
    def largest_input(self) -> int:
        return 128 if self.is_signed else 255

    @property
    def mask(self) -> str:
        return "0xFFFFFFFFu" if self.borrows else "0xFF00FF00u"


class _Factor(NamedTuple):
    """A byte, extended to 32 bits, less a constant zero point."""

    operand: Operand
    is_signed: bool
    zero: int


def write_dots(c: Code, nest: Nest) -> bool:
    """Only if the nest is such a sum."""
    factors = _factors(nest)
    for inputs, weights in (factors, factors[::-1]) if factors else ():
        dots, tiles = _arranged(nest, inputs, weights.operand), _tiles(c, nest, weights.operand)
        if dots and tiles and (values := _weights(c, nest, dots, weights, tiles)) is not None:
            _write(c, replace(nest, inputs=[inputs.operand]), dots, values, weights.operand.start, tiles)
            return True
    return False


def _factors(nest: Nest) -> list[_Factor]:
    """Both, if the body adds their product to the output."""
    numbers = (*nest.extents, *(step for one in nest.inputs for step in one.steps))
    if not nest.sums or [one.element.text for one in nest.outputs] != ["i32"] or None in map(number, numbers):
        return []

    def operands(value: Value, *names: str) -> list[Value]:
        return value.owner.operands if value.owner in nest.body.ops and value.owner.name in names else []

    def factor(value: Value) -> _Factor | None:
        value, *zero = operands(value, "arith.subi") or [value]
        known = number(nest.outer.get(zero[0], ["?"])[0]) if zero else 0
        bytes_ = [one for one in nest.inputs if [one.argument] == operands(value, "arith.extsi", "arith.extui")]
        if not bytes_ or bytes_[0].element.text != "i8" or known is None:
            return None
        return _Factor(bytes_[0], bool(operands(value, "arith.extsi")), known)

    terms, total = operands(nest.body.terminator.operands[0], "arith.addi"), nest.outputs[0].argument
    product = next((term for term in terms if term is not total), None) if total in terms else None
    factors = [one for value in (operands(product, "arith.muli") if product else ()) if (one := factor(value))]
    return factors if len(factors) == 2 else []


def _arranged(nest: Nest, factor: _Factor, weights: Operand) -> _Dots | None:
    inputs = factor.operand
    shared = [loop for loop in nest.parallel if weights.moves(loop) and not inputs.moves(loop)]
    if not shared or not nest.reductions:
        return None
    along = max(shared, key=lambda loop: int(nest.extents[loop]))
    pixels = [loop for loop in nest.parallel if not weights.moves(loop)]
    groups = [loop for loop in nest.parallel if loop not in (*pixels, along)]
    rows, run = sorted(nest.reductions, key=lambda loop: -abs(number(inputs.steps[loop]) or 0)), 1
    order = list(rows)
    while rows and inputs.steps[rows[-1]] == str(run):
        run *= int(nest.extents[rows.pop()])
    return _Dots(along, pixels, groups, rows, order[len(rows) :], run, factor.is_signed, factor.zero)


def _tiles(c: Code, nest: Nest, weights: Operand) -> range | None:
    """The offsets at which the weights may start, if they are constant."""
    if weights.pointer not in c.unit.contents:
        return None
    starts, count = c.range(weights.start), prod(int(nest.extents[loop]) for loop in nest.loops if weights.moves(loop))
    if not starts or len(starts) * count > _SPREAD * len(c.unit.contents[weights.pointer]):
        return None
    return starts


def _weights(c: Code, nest: Nest, dots: _Dots, weights: _Factor, tiles: range) -> NDArray[Any] | None:
    """By tile and group, output, row and place in the run. None unless they are bytes without their zero point too."""
    offsets, steps = np.array(tiles), weights.operand.steps
    for loop in (*dots.groups, dots.along, *dots.rows, *dots.inner):
        offsets = np.add.outer(offsets, np.arange(int(nest.extents[loop])) * (number(steps[loop]) or 0))
    stored = c.unit.contents[weights.operand.pointer].view(np.int8 if weights.is_signed else np.uint8)
    # A branch may keep the op from the tiles at either end, which then need not lie inside the constant.
    values: NDArray[Any] = stored.take(offsets, mode="clip").astype(np.int64) - weights.zero
    shape = int(nest.extents[dots.along]), prod(int(nest.extents[loop]) for loop in dots.rows), dots.run
    return values.reshape(-1, *shape) if values.min() >= -128 and values.max() < 128 else None


def _write(c: Code, nest: Nest, dots: _Dots, values: NDArray[Any], start: str, tiles: range) -> None:
    outputs, largest = values.shape[1], dots.largest_input * np.abs(values).sum((2, 3)).max()
    dots = replace(dots, borrows=bool(values.min() > -128), spills=bool(largest >= _ROOM))
    blocks = [_packed(values[:, first : first + _OUTPUTS], dots) for first in range(0, outputs, _OUTPUTS)]
    words = np.concatenate(blocks, axis=1).ravel()
    table = c.unit.share("weights", f"static const uint32_t $[{len(words)}] = {initializer(words)};")
    c.unit.constant_bytes[table] = words.nbytes
    if len(tiles) > 1:
        table += f" + ({plus(start, str(-tiles.start))}) / {tiles.step} * {len(words) // len(tiles)}"
    with kernel(c, nest, ("const uint32_t *", table)) as (inner, seen), looping(inner, seen, dots.pixels, {}) as pixel:
        cursor = inner.variable("const uint32_t *", inner.parameters[0])
        with looping(inner, seen, dots.groups, pixel) as position:
            for first, stop, count in pieces(inner, str(outputs), _OUTPUTS):
                with inner.loop(stop, first, count) as counter:
                    _block(inner, seen, dots, [position | {dots.along: (counter, n)} for n in range(count)], cursor)


def _packed(values: NDArray[Any], dots: _Dots) -> NDArray[Any]:
    """The words of one block, for each group. What the inputs' zero point adds to each output comes last."""
    groups, outputs, rows, run = values.shape
    biases = (-dots.zero * values.sum((2, 3))).astype("<u4")[:, : outputs * bool(dots.zero)]
    values = np.pad(values, ((0, 0), (0, outputs % 2), (0, 0), (0, 0)))
    low, high = values[:, 0::2], values[:, 1::2]
    halves = (256 * high + (low if dots.borrows else low % 256)).transpose(0, 2, 3, 1)  # By place, then by pair.
    quads = halves[:, :, : run - run % 4].reshape(groups, rows, run // 4, 4, halves.shape[-1])
    quads = quads[:, :, :, [0, 2, 1, 3]].transpose(0, 1, 2, 4, 3)
    rest = np.pad(halves[:, :, run - run % 4 :], ((0, 0), (0, 0), (0, 0), (0, halves.shape[-1] % 2)))
    joined = np.concatenate([part.reshape(groups, rows, -1) for part in (quads, rest)], axis=2)
    words = np.ascontiguousarray(joined.astype("<i2")).view("<u4").reshape(groups, -1)
    return np.concatenate([words, biases], axis=1)


def _block(c: Code, nest: Nest, dots: _Dots, block: Sequence[Position], cursor: str) -> None:
    (inputs,), (output,) = nest.inputs, nest.outputs
    sums = [(c.variable("uint32_t"), c.variable("uint32_t")) for _ in block[::2]]
    kept = [c.variable("uint32_t") for _ in block] if dots.spills else []

    def totals() -> list[str]:
        second = "(uint32_t)((int32_t)({1} - {0}) >> 8)" if dots.borrows else "(uint32_t)((int32_t){1} >> 8)"
        return [total for pair in sums for total in (pair[0], second.format(*pair))][: len(block)]

    with looping(c, nest, dots.rows, block[0]) as position:
        most = (_ROOM - 1) // (128 * dots.largest_input) // 16 * 16 if dots.spills else dots.run
        for start, stop, length in pieces(c, str(dots.run), most):
            with c.loop(stop, start, length) as first:
                row = c.let("char *", address(inputs.pointer, inputs.offset(position), first))
                _run(c, dots, row, length, sums, cursor)
                for own, total in zip(kept, totals(), strict=False):
                    c.say(f"{own} += {total};")
                for low, both in sums if kept else ():
                    c.say(f"{low} = {both} = 0;")
    for n, (position, total) in enumerate(zip(block, kept or totals(), strict=True)):
        total += f" + {cursor}[{n}]" * bool(dots.zero)
        (before,) = nest.start or load(c, output.element, output.pointer, output.offset(position))
        result = c.let("int32_t", f"(int32_t)({f'(uint32_t){before} + ' * (before != '0')}{total})")
        store(c, output.element, output.pointer, output.offset(position), [result])
    if dots.zero:
        c.say(f"{cursor} += {len(block)};")


def _run(c: Code, dots: _Dots, row: str, length: int, sums: Sequence[tuple[str, str]], cursor: str) -> None:
    quads, rest = divmod(length, 4)
    for start, stop, count in pieces(c, str(quads), _UNROLLED_QUADS):
        with c.loop(stop, start, count) as first:
            for quad in range(count):
                x = c.let("bz_quad", f"bz_inputs({address(row, times(first, '4'), str(4 * quad))}, {dots.is_signed:d})")
                for pair, (low, both) in enumerate(sums):
                    at = 2 * (quad * len(sums) + pair)
                    c.say(f"bz_products(&{low}, &{both}, {x}, {cursor}[{at}], {cursor}[{at + 1}], {dots.mask});")
            c.say(f"{cursor} += {2 * count * len(sums)};")
    for place in range(length - rest, length):
        x = c.let("int32_t", f"bz_load_i8({address(row, str(place))})" + " & 255" * (not dots.is_signed))
        for pair, (low, both) in enumerate(sums):
            c.say(f"bz_product(&{low}, &{both}, {x}, {cursor}[{pair // 2}] >> {pair % 2 * 16}, {dots.mask});")
        c.say(f"{cursor} += {-(-len(sums) // 2)};")

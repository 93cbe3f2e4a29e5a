"""Sums of products of bytes with constant bytes: the convolutions and matrix products of a quantized model.

Integers may be added in any order, so the weights are stored as they are read. Two outputs share each 16-bit half of a
word: it holds 256 times the second one's weight plus the first one's. One sum takes the halves as they are, and another
their low bytes. The difference is 256 times the second output, so only every other weight has to be unpacked.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ir_bridge.c.code import Code, number, plus, times
from ir_bridge.c.constants import initializer
from ir_bridge.c.kinds import address, load, store
from ir_bridge.c.loops import looping, pieces
from ir_bridge.c.nests import Nest, Operand, Position, kernel

_OUTPUTS = 4  # At once. With their inputs, weights and pointers, they take all the registers of a Cortex-M.
_UNROLLED_QUADS = 4  # In one iteration of a loop.
_ROOM = 1 << 23  # For the second output's sum, above the low byte.
_SAFE_TERMS = 496  # So many products fit that room, whatever the weights.
_SPREAD = 1.25  # The most that the weights may grow by, where tiles of them overlap.


@dataclass(frozen=True)
class _Dots:
    along: int  # The loop whose outputs read the same inputs.
    pixels: list[int]  # The parallel loops that read the same weights.
    groups: list[int]  # The other parallel loops.
    rows: list[int]  # The reduction loops outside the run.
    inner: list[int]  # The other ones.
    run: int  # The adjacent inputs that those read.
    borrows: bool = True  # Whether the first weight is added to the half, and not just put into its low byte.
    spills: bool = False  # Whether a sum may outgrow its room.

    @property
    def mask(self) -> str:
        return "0xFFFFFFFFu" if self.borrows else "0xFF00FF00u"


def write_dots(c: Code, nest: Nest) -> bool:
    """Only if the nest is such a sum."""
    if not _sums_bytes(nest) or None in map(number, nest.extents):
        return False
    for inputs, weights in (nest.inputs, nest.inputs[::-1]):
        if (dots := _arranged(nest, inputs, weights)) and (tiles := _tiles(c, nest, weights)):
            _write(c, replace(nest, inputs=[inputs]), dots, weights, tiles)
            return True
    return False


def _sums_bytes(nest: Nest) -> bool:
    names = [op.name for op in nest.body.ops]
    kinds = [one.element.text for one in nest.operands]
    if (
        not nest.sums
        or kinds != ["i8", "i8", "i32"]
        or names[:-1] != [*["arith.extsi"] * 2, "arith.muli", "arith.addi"]
    ):
        return False
    first, second, product, total, done = nest.body.ops
    return (
        {*first.operands, *second.operands} == {one.argument for one in nest.inputs}
        and set(product.operands) == {first.result, second.result}
        and set(total.operands) == {product.result, nest.outputs[0].argument}
        and done.operands == total.results
        and all(number(step) is not None for one in nest.inputs for step in one.steps)
    )


def _arranged(nest: Nest, inputs: Operand, weights: Operand) -> _Dots | None:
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
    return _Dots(along, pixels, groups, rows, order[len(rows) :], run)


def _tiles(c: Code, nest: Nest, weights: Operand) -> range | None:
    """The offsets at which the weights may start, if they are constant."""
    if weights.pointer not in c.unit.contents:
        return None
    starts, count = c.range(weights.start), prod(int(nest.extents[loop]) for loop in nest.loops if weights.moves(loop))
    if not starts or len(starts) * count > _SPREAD * len(c.unit.contents[weights.pointer]):
        return None
    return starts


def _write(c: Code, nest: Nest, dots: _Dots, weights: Operand, tiles: range) -> None:
    offsets = np.array(tiles)
    for loop in (*dots.groups, dots.along, *dots.rows, *dots.inner):
        offsets = np.add.outer(offsets, np.arange(int(nest.extents[loop])) * (number(weights.steps[loop]) or 0))
    outputs = int(nest.extents[dots.along])
    rows = prod(int(nest.extents[loop]) for loop in dots.rows)
    # A branch may keep the op from the tiles at either end, which then need not lie inside the constant.
    values = c.unit.contents[weights.pointer].view(np.int8).take(offsets, mode="clip").astype(np.int64)
    values = values.reshape(-1, outputs, rows, dots.run)
    dots = replace(dots, borrows=bool(values.min() > -128), spills=128 * np.abs(values).sum((2, 3)).max() >= _ROOM)
    blocks = [_packed(values[:, first : first + _OUTPUTS], dots) for first in range(0, outputs, _OUTPUTS)]
    words = np.concatenate(blocks, axis=1).ravel()
    table = c.unit.share("weights", f"static const uint32_t $[{len(words)}] = {initializer(words)};")
    c.unit.constant_bytes[table] = words.nbytes
    if len(tiles) > 1:
        table += f" + ({plus(weights.start, str(-tiles.start))}) / {tiles.step} * {len(words) // len(tiles)}"
    with kernel(c, nest, ("const uint32_t *", table)) as (inner, seen), looping(inner, seen, dots.pixels, {}) as pixel:
        cursor = inner.variable("const uint32_t *", inner.parameters[0])
        with looping(inner, seen, dots.groups, pixel) as position:
            for start, stop, count in pieces(inner, str(outputs), _OUTPUTS):
                with inner.loop(stop, start, count) as counter:
                    _block(inner, seen, dots, [position | {dots.along: (counter, n)} for n in range(count)], cursor)


def _packed(values: NDArray[Any], dots: _Dots) -> NDArray[Any]:
    """From the weights of one block, by group, output, row and place in the run, to its words for each group."""
    groups, outputs, rows, run = values.shape
    values = np.pad(values, ((0, 0), (0, outputs % 2), (0, 0), (0, 0)))
    low, high = values[:, 0::2], values[:, 1::2]
    halves = (256 * high + (low if dots.borrows else low % 256)).transpose(0, 2, 3, 1)  # By place, then by pair.
    quads = halves[:, :, : run - run % 4].reshape(groups, rows, run // 4, 4, halves.shape[-1])
    quads = quads[:, :, :, [0, 2, 1, 3]].transpose(0, 1, 2, 4, 3)
    rest = np.pad(halves[:, :, run - run % 4 :], ((0, 0), (0, 0), (0, 0), (0, halves.shape[-1] % 2)))
    joined = np.concatenate([part.reshape(groups, rows, -1) for part in (quads, rest)], axis=2)
    return np.ascontiguousarray(joined.astype("<i2")).view("<u4").reshape(groups, -1)


def _block(c: Code, nest: Nest, dots: _Dots, block: Sequence[Position], cursor: str) -> None:
    (inputs,), (output,) = nest.inputs, nest.outputs
    sums = [(c.variable("uint32_t"), c.variable("uint32_t")) for _ in block[::2]]
    kept = [c.variable("uint32_t") for _ in block] if dots.spills else []

    def totals() -> list[str]:
        second = "(uint32_t)((int32_t)({1} - {0}) >> 8)" if dots.borrows else "(uint32_t)((int32_t){1} >> 8)"
        return [total for pair in sums for total in (pair[0], second.format(*pair))][: len(block)]

    with looping(c, nest, dots.rows, block[0]) as position:
        most = _SAFE_TERMS if dots.spills else dots.run
        for start, stop, length in pieces(c, str(dots.run), most):
            with c.loop(stop, start, length) as first:
                row = c.let("char *", address(inputs.pointer, inputs.offset(position), first))
                _run(c, dots, row, length, sums, cursor)
                for own, total in zip(kept, totals(), strict=False):
                    c.say(f"{own} += {total};")
                for low, both in sums if kept else ():
                    c.say(f"{low} = {both} = 0;")
    for position, total in zip(block, kept or totals(), strict=True):
        (before,) = nest.start or load(c, output.element, output.pointer, output.offset(position))
        result = c.let("int32_t", f"(int32_t)({f'(uint32_t){before} + ' * (before != '0')}{total})")
        store(c, output.element, output.pointer, output.offset(position), [result])


def _run(c: Code, dots: _Dots, row: str, length: int, sums: Sequence[tuple[str, str]], cursor: str) -> None:
    quads, rest = divmod(length, 4)
    for start, stop, count in pieces(c, str(quads), _UNROLLED_QUADS):
        with c.loop(stop, start, count) as first:
            for quad in range(count):
                x = c.let("bz_quad", f"bz_inputs({address(row, times(first, '4'), str(4 * quad))})")
                for pair, (low, both) in enumerate(sums):
                    at = 2 * (quad * len(sums) + pair)
                    c.say(f"bz_products(&{low}, &{both}, {x}, {cursor}[{at}], {cursor}[{at + 1}], {dots.mask});")
            c.say(f"{cursor} += {2 * count * len(sums)};")
    for place in range(length - rest, length):
        x = c.let("int32_t", f"bz_load_i8({address(row, str(place))})")
        for pair, (low, both) in enumerate(sums):
            c.say(f"bz_product(&{low}, &{both}, {x}, {cursor}[{pair // 2}] >> {pair % 2 * 16}, {dots.mask});")
        c.say(f"{cursor} += {-(-len(sums) // 2)};")

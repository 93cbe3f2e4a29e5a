"""`tosa.rescale` with constant scales, in the few 32-bit ops that those allow. Upstream shifts 64 bits."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.tosa.tensors import integer, known, mapped

Scale = Callable[..., Any]  # From a value, and its channel's parameters, to the scaled value with its zero point.
_ROOM = 1 << 17  # Below 2^31, for twice a zero point.


def lower_rescales(module: Any) -> None:
    for op in b.named(module, "tosa.rescale"):
        if _is_plain(op):
            b.replace(op, _lowered)


def _is_plain(op: Any) -> bool:
    flags = {name: op.attributes[name].value for name in ("scale32", "input_unsigned", "output_unsigned")}
    kinds = op.operands[0].type, op.result.type
    return (
        flags == {"scale32": True, "input_unsigned": False, "output_unsigned": False}
        and all(kind.has_rank and kind.rank and kind.shape[-1] > 0 for kind in kinds)
        and all(str(kind.element_type) in ("i8", "i16", "i32") for kind in kinds)
        and all(known(operand) is not None for operand in list(op.operands)[1:])
        and "INEXACT" not in str(op.attributes["rounding_mode"])
    )


def _lowered(op: Any) -> b.Values:
    tensor, element = op.operands[0], op.result.type.element_type
    multipliers, shifts, zero_in, zero_out = (np.asarray(known(operand)) for operand in list(op.operands)[1:])
    low, high = _limits(op)
    channels, scale = _scaling(op.attributes["rounding_mode"], multipliers, shifts, zero_out.item(), low)

    def compute(x: Any, *parameters: Any) -> Any:
        x = b.arith("subi", b.convert("arith.extsi", x, integer(32)), _word(zero_in.item()))
        clamped = b.arith("minsi", b.arith("maxsi", scale(x, *parameters), _word(low)), _word(high))
        return b.convert("arith.trunci", clamped, element)

    return [mapped(tensor, channels, element, compute)]


def _limits(op: Any) -> tuple[int, int]:
    """Of the result. If only a clamp reads it, the clamp's limits take the place of the type's, and it goes."""
    users = [use.owner.operation for use in op.result.uses]
    if [user.name for user in users] == ["tosa.clamp"] and users[0].result.type == op.result.type:
        low, high = (users[0].attributes[name].value for name in ("min_val", "max_val"))
        users[0].result.replace_all_uses_with(op.result)
        users[0].erase()
        return low, high
    sign = 1 << (op.result.type.element_type.width - 1)
    return -sign, sign - 1


def _scaling(
    mode: Any, multipliers: NDArray[Any], shifts: NDArray[Any], zero: int, low: int
) -> tuple[list[NDArray[Any]], Scale]:
    rounds_twice = "DOUBLE" in str(mode)
    if (multipliers >= 0).all() and ((shifts > 32) | ((shifts == 32) & (multipliers < 2**31 - _ROOM))).all():
        # Rounding twice differs for negative values. That does not show where all of them are clamped.
        needs_sign = rounds_twice and low < zero
        first = 31 if needs_sign or (shifts == 32).any() else 32

        def shrink(x: Any, multiplier: Any, shift: Any) -> Any:
            product = b.arith("muli", *(b.convert("arith.extsi", factor, integer(64)) for factor in (x, multiplier)))
            product = b.arith("addi", product, b.constant(rounds_twice << 30, integer(64)))
            y = b.convert("arith.trunci", b.arith("shrsi", product, b.constant(first, integer(64))), integer(32))
            y = b.arith("addi", y, b.arith("shrsi", x, _word(31))) if needs_sign else y
            halves = b.arith("shrsi", y, b.convert("arith.extsi", shift, integer(32)))
            return b.arith("shrsi", b.arith("addi", halves, _word(2 * zero + 1)), _word(1))

        return [multipliers, (shifts - (first + 1)).astype(np.int8)], shrink
    if (multipliers == 1 << 30).all() and (shifts <= 30).all():
        return [30 - shifts.astype(np.int32)], lambda x, shift: b.arith("addi", b.arith("shli", x, shift), _word(zero))

    def scale(x: Any, multiplier: Any, shift: Any) -> Any:
        scaled = b.create("tosa.apply_scale", [x, multiplier, shift], [x.type], rounding_mode=mode).result
        return b.arith("addi", scaled, _word(zero))

    return [multipliers, shifts], scale


def _word(number: int) -> Any:
    return b.constant(number, integer(32))

"""Seeded arguments for a function, from its signature alone."""

import math
import re
from collections.abc import Iterator, Mapping

import numpy as np

from ir_bridge.execute.errors import CannotRun
from ir_bridge.execute.program import DYNAMIC, Function, Type

# The size of dynamic dimensions and the bound on integers. Later pairs suit programs that index with their inputs.
_SCALES = ((4, 100), (3, 100), (8, 100), (4, 4), (8, 4), (16, 4), (4, 2), (8, 2), (16, 2), (1, 1))


def candidate_arguments(function: Function, given: Mapping[int, str], seed: int) -> Iterator[list[np.ndarray]]:
    """Argument lists to try. `given` fixes, by number, a scalar's value or a tensor's shape, such as "2x3"."""
    for number in given:
        if not 0 <= number < len(function.inputs):
            raise CannotRun(f"@{function.name} has no argument {number}")
    for attempt, (size, bound) in enumerate(_SCALES):
        arguments = []
        for number, wanted in enumerate(function.inputs):
            random = np.random.default_rng([seed, attempt, number])
            if wanted.kind == "scalar" and number in given:
                arguments.append(_scalar(number, wanted, given[number]))
            elif wanted.text == "i1":
                # Two attempts in a row take both sides of each branch.
                arguments.append(np.array((np.random.default_rng([seed, number]).integers(2) + attempt) % 2, bool))
            else:
                shape = _shape(number, wanted, given.get(number), size)
                arguments.append(
                    _contents(random, wanted, shape, min(size, bound) if wanted.text == "index" else bound)
                )
        yield arguments


def _scalar(number: int, wanted: Type, text: str) -> np.ndarray:
    try:
        return np.array(float(text) if wanted.dtype.kind == "f" else int(text), wanted.dtype)
    except (ValueError, OverflowError):
        raise CannotRun(f"argument {number} is {wanted.text}, so it cannot be {text!r}") from None


def _shape(number: int, wanted: Type, text: str | None, size: int) -> tuple[int, ...]:
    if text is None:
        return (size,) if wanted.shape is None else tuple(size if n == DYNAMIC else n for n in wanted.shape)
    if re.fullmatch(r"\d+(x\d+)*", text) and wanted.admits(shape := tuple(map(int, text.split("x")))):
        return shape
    raise CannotRun(f"argument {number} is {wanted.text}, so it cannot have the shape {text!r}")


def _contents(random: np.random.Generator, wanted: Type, shape: tuple[int, ...], bound: int) -> np.ndarray:
    if wanted.dtype.kind in "biu" and wanted.element != "bf16":
        return np.array(random.integers(0, 2 if wanted.element == "i1" else bound, shape), wanted.dtype)
    if len(shape) < 2:  # Positive, since these are often variances.
        values = random.integers(64, 256, shape) / 128
    else:  # Scaled as weights are, so that deep networks stay finite.
        values = random.integers(-128, 128, shape) / 2 ** (6 + math.prod(shape[1:]).bit_length() // 2)
    if wanted.element == "bf16":
        return np.array(np.array(values, np.float32).view(np.uint32) >> 16, wanted.dtype)
    return np.array(values, wanted.dtype)

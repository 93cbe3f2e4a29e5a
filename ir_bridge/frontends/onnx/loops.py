"""Counted loops and branches of `scf`, from Python functions. What they carry keeps its type and its sizes."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ir_bridge.frontends.onnx import sizes
from ir_bridge.frontends.onnx import writer as w
from ir_bridge.frontends.onnx.scalars import Scalar
from ir_bridge.frontends.onnx.sizes import Size
from ir_bridge.frontends.onnx.tensors import Tensor, static

Carried = Scalar | Tensor

_MOST_UNROLLED = 4  # Terms of a sum, as of a bilinear interpolation.


def loop(count: Size, inits: Sequence[Carried], step: Callable[..., Sequence[Carried]]) -> list[Any]:
    """`step` takes the number of the iteration, and what is carried."""
    if count == 0:
        return list(inits)
    counter, arguments = w.fresh(), [_like(init, w.fresh()) for init in inits]
    pairs = ", ".join(f"{argument.name} = {init.name}" for argument, init in zip(arguments, inits, strict=True))
    with w.inside() as body:
        yielded(step(sizes.variable(counter), *arguments))
    zero, stop, one = map(sizes.name_of, (0, count, 1))
    text = f"scf.for {counter} = {zero} to {stop} step {one} iter_args({pairs}) -> ({types(inits)}) {{\n{body}\n}}"
    return list(map(_like, inits, w.write(text, len(inits))))


def nest(counts: Sequence[Size], inits: Sequence[Carried], step: Callable[..., Sequence[Carried]]) -> list[Any]:
    """`step` takes the position, and what is carried."""

    def level(at: list[Size], carried: Sequence[Carried]) -> list[Any]:
        if len(at) == len(counts):
            return list(step(at, *carried))
        if counts[len(at)] == 1:
            return level([*at, 0], carried)
        return loop(counts[len(at)], carried, lambda number, *inner: level([*at, number], inner))

    return level([], inits)


def total(counts: Sequence[Size], zero: Scalar, term: Callable[[list[Size]], Scalar]) -> Scalar:
    if (numbers := static(counts)) is not None and 0 < np.prod(numbers) <= _MOST_UNROLLED:
        return reduce(Scalar.__add__, (term(list(at)) for at in np.ndindex(*numbers)))
    summed: Scalar = nest(counts, [zero], lambda at, so_far: [so_far + term(at)])[0]
    return summed


def only_if(condition: Scalar, otherwise: Sequence[Carried], then: Callable[[], Sequence[Carried]]) -> list[Any]:
    with w.inside() as first:
        yielded(then())
    with w.inside() as second:
        yielded(otherwise)
    text = f"scf.if {condition.name} -> ({types(otherwise)}) {{\n{first}\n}} else {{\n{second}\n}}"
    return list(map(_like, otherwise, w.write(text, len(otherwise))))


def yielded(values: Sequence[Carried]) -> None:
    w.terminate("scf.yield", [value.name for value in values], [types(values)])


def types(values: Sequence[Carried]) -> str:
    return ", ".join(value.type if isinstance(value, Tensor) else value.element.text for value in values)


def _like(value: Carried, name: str) -> Carried:
    return Tensor(value.element, value.shape, name) if isinstance(value, Tensor) else Scalar(value.element, None, name)

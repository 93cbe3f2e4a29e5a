"""A tensor while a model is lowered: a value of the function, or contents that are written once an op needs them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ir_bridge.frontends.onnx import sizes
from ir_bridge.frontends.onnx import writer as w
from ir_bridge.frontends.onnx.elements import BOOL, I64, Element
from ir_bridge.frontends.onnx.errors import require
from ir_bridge.frontends.onnx.scalars import Scalar, computed, scalar
from ir_bridge.frontends.onnx.sizes import Size

Shape = tuple[Size, ...]

MOST_LISTED = 16  # Up to this many known elements are computed on one by one. That covers shapes and pads.


@dataclass(eq=False)
class Tensor:
    element: Element
    shape: Shape
    written: str = ""
    contents: np.ndarray | None = None  # Numbers, or `Scalar`s if some are known only at run time.

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> str:
        return type_of(self.shape, self.element.text)

    @property
    def name(self) -> str:
        if self.written or self.contents is None:
            return self.written
        if (only := self.splat) is not None and self.contents.size > 1:
            return filled(self.shape, only).name
        if self.contents.dtype == object:
            return w.value(f"tensor.from_elements {', '.join(x.name for x in self.contents.flat)} : {self.type}")
        self.written = w.shared_value(
            f"arith.constant {self._attribute(self.contents)} : {self.type}", w.current().entry
        )
        return self.written

    @property
    def splat(self) -> Scalar | None:
        """The one known element that fills it."""
        if self.contents is None or not self.contents.size:
            return None
        is_uniform = all(n == 1 or step == 0 for n, step in zip(self.shape, self.contents.strides, strict=True))
        return self.at([0] * self.rank) if is_uniform else None

    def at(self, position: Sequence[Size]) -> Scalar:
        if self.contents is not None and self.contents.size:
            fixed = tuple(0 if step == 0 else p for p, step in zip(position, self.contents.strides, strict=True))
            if all(isinstance(p, int) for p in fixed):
                entry = self.contents[fixed]  # type: ignore[index]
                return entry if isinstance(entry, Scalar) else scalar(entry.item(), self.element)
        indices = ", ".join(map(sizes.name_of, position))
        return computed(f"tensor.extract {self.name}[{indices}] : {self.type}", self.element)

    def scalars(self) -> list[Scalar]:
        shape = static(self.shape)
        require(shape is not None, "the length of an input that lists sizes, axes or factors must be static")
        return [self.at(position) for position in np.ndindex(*shape or ())]

    def item(self) -> Scalar:
        for size in self.shape:
            sizes.expect_equal(size, 1, "an input that must be a scalar has several elements")
        return self.at([0] * self.rank)

    def sizes(self) -> list[Size]:
        return [x.size() for x in self.scalars()]

    def _attribute(self, array: np.ndarray) -> str:
        if self.element == BOOL or not array.size:
            return f"dense<{str(array.tolist()).lower() if array.size else ''}>"
        if array.size <= MOST_LISTED:
            return f'dense<"0x{array.tobytes().hex()}">'
        weights = w.current().weights
        weights[key := f"onnx_{len(weights)}"] = array
        return f"dense_resource<{key}>"


def type_of(shape: Shape, element: str) -> str:
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def static(shape: Sequence[Size]) -> tuple[int, ...] | None:
    numbers = tuple(size for size in shape if isinstance(size, int))
    return numbers if len(numbers) == len(shape) else None


def is_short(shape: Sequence[Size]) -> bool:
    return (numbers := static(shape)) is not None and math.prod(numbers) <= MOST_LISTED


def known(contents: Any, element: Element) -> Tensor:
    array = np.asarray(contents)
    if array.dtype == object and all(x.is_number for x in array.flat):
        array = np.array([x.known for x in array.flat], element.dtype).reshape(array.shape)
    return Tensor(element, array.shape, "", array)


def listed(scalars: Sequence[Scalar], element: Element, shape: Sequence[int] = (-1,)) -> Tensor:
    return known(np.array(scalars, object).reshape(shape), element)


def of_sizes(numbers: Sequence[Size]) -> Tensor:
    return listed([scalar(number) for number in numbers], I64)


def of_scalar(x: Scalar) -> Tensor:
    return listed([x], x.element, ())


def empty(shape: Sequence[Size], element: Element) -> Tensor:
    require(all(size >= 0 for size in shape if isinstance(size, int)), f"a result would have the shape {list(shape)}")
    dynamic = ", ".join(sizes.name_of(size) for size in shape if not isinstance(size, int))
    return result(f"tensor.empty({dynamic}) : ", shape, element)


def filled(shape: Sequence[Size], x: Scalar) -> Tensor:
    """A new tensor that may be written to."""
    init = empty(shape, x.element)
    return result(f"linalg.fill ins({x.name} : {x.element.text}) outs({init.name} : {init.type}) -> ", shape, x.element)


def full(shape: Sequence[Size], x: Scalar) -> Tensor:
    if (numbers := static(shape)) is None:
        return filled(shape, x)
    one = np.array(x.known, x.element.dtype) if x.is_number else np.array(x, object)
    return Tensor(x.element, numbers, "", np.broadcast_to(one, numbers))


def result(text: str, shape: Sequence[Size], element: Element) -> Tensor:
    """Of an op whose text ends with its result's type, which is added here."""
    return Tensor(element, tuple(shape), w.value(text + type_of(tuple(shape), element.text)))


def measured(name: str, shape: Sequence[Size | None], element: Element, is_from_data: bool = True) -> Tensor:
    """A value whose sizes are read from it, where none is given."""
    kind = f"tensor<{''.join(f'{size}x' if isinstance(size, int) else '?x' for size in shape)}{element.text}>"

    def measure(axis: int) -> Size:
        return sizes.variable(w.value(f"tensor.dim {name}, {sizes.name_of(axis)} : {kind}"), True, is_from_data)

    return Tensor(element, tuple(measure(axis) if size is None else size for axis, size in enumerate(shape)), name)


def cast(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """To sizes that are known to be equal."""
    if type_of(tuple(shape), x.element.text) == x.type:
        return x if x.shape == tuple(shape) else Tensor(x.element, tuple(shape), x.name)
    return result(f"tensor.cast {x.name} : {x.type} to ", shape, x.element)


def conformed(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """To the sizes that it must have."""
    complaint = f"a tensor of shape {list(x.shape)} must have the shape {list(shape)}"
    require(x.rank == len(shape), complaint)
    for size, wanted in zip(x.shape, shape, strict=True):
        sizes.expect_equal(size, wanted, complaint)
    return cast(x, shape)


def inserted(x: Scalar, target: Tensor, position: Sequence[Size]) -> Tensor:
    indices = ", ".join(map(sizes.name_of, position))
    return result(f"tensor.insert {x.name} into {target.name}[{indices}] : ", target.shape, target.element)

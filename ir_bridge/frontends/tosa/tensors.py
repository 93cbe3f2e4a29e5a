"""Constants as arrays, and the few ops on tensors that the lowerings of TOSA share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ir_bridge.frontends import builder as b
from ir_bridge.mlir.bindings import ir

_READABLE = ("i8", "i16", "i32", "i64", "f32")


def integer(width: int) -> Any:
    return ir.IntegerType.get_signless(width)


def known(value: Any) -> NDArray[Any] | None:
    """The elements of a constant."""
    op = b.producer(value, "tosa.const")
    if op is None or str(value.type.element_type) not in _READABLE:
        return None
    elements = op.attributes["values"]
    return np.array(elements) if isinstance(elements, ir.DenseElementsAttr) else None


def array(elements: NDArray[Any]) -> Any:
    attribute = ir.DenseElementsAttr.get(np.ascontiguousarray(elements))
    return b.create("tosa.const", [], [attribute.type], values=attribute).result


def empty(shape: Sequence[int], element: Any, like: Any) -> Any:
    """Each dynamic size is that of the same axis of `like`."""
    kind = ir.RankedTensorType.get(list(shape), element)
    dynamic = [b.size(like, axis) for axis in range(kind.rank) if kind.is_dynamic_dim(axis)]
    return b.create("tensor.empty", dynamic, [kind]).result


def mapped(tensor: Any, channels: Sequence[Any], element: Any, compute: Callable[..., Any]) -> Any:
    """`compute` gets each element, then those of the vectors in `channels` at its position along the last axis."""
    axes = list(range(tensor.type.rank))
    operands = [(tensor, axes), *((vector, axes[-1:]) for vector in channels)]
    return b.generic([*operands, (empty(tensor.type.shape, element, tensor), axes)], lambda *xs: compute(*xs[:-1]))

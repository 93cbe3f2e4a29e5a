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


def reshaped(tensor: Any, kind: Any) -> Any:
    sizes = np.array([max(-1, size) for size in kind.shape], np.int64)
    values = ir.DenseElementsAttr.get(sizes, type=ir.IndexType.get())
    shape = b.create("tosa.const_shape", [], [ir.Type.parse(f"!tosa.shape<{kind.rank}>")], values=values).result
    return b.create("tosa.reshape", [tensor, shape], [kind]).result


def joined(tensor: Any) -> Any:
    """With its last two axes as one."""
    *outer, first, second = tensor.type.shape
    kind = ir.RankedTensorType.get([*outer, first * second], tensor.type.element_type)
    return b.create("tensor.collapse_shape", [tensor], [kind], reassociation=_last_two(len(outer))).result


def _last_two(others: int) -> Any:
    return ir.Attribute.parse(str([*([axis] for axis in range(others)), [others, others + 1]]))


def mapped(tensor: Any, channels: Sequence[NDArray[Any]], element: Any, compute: Callable[..., Any]) -> Any:
    """`compute` gets each element, then those of `channels` at its position along the last axis. If that axis was
    joined from two, the op goes before the join, next to the op that made its input."""
    join = b.producer(tensor, "tensor.collapse_shape")
    is_joined = join is not None and join.attributes["reassociation"] == _last_two(tensor.type.rank - 1)
    count = 2 if is_joined and tensor.type.shape[-1] > 0 else 1
    source = join.operands[0] if count == 2 else tensor
    axes, shape = list(range(source.type.rank)), source.type.shape
    vectors = [array(np.broadcast_to(own, tensor.type.shape[-1]).reshape(shape[-count:])) for own in channels]
    operands = [(source, axes), *((vector, axes[-count:]) for vector in vectors), (empty(shape, element, source), axes)]
    result = b.generic(operands, lambda *scalars: compute(*scalars[:-1]))
    return joined(result) if count == 2 else result

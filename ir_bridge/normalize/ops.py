"""Create small ops at the current insertion point."""

from collections.abc import Sequence
from typing import Any

from ir_bridge.mlir.bindings import ir


def index_op(name: str, operands: Sequence[Any], **attributes: Any) -> Any:
    return ir.Operation.create(name, [ir.IndexType.get()], list(operands), attributes).result


def constant(number: int) -> Any:
    return index_op("arith.constant", [], value=ir.IntegerAttr.get(ir.IndexType.get(), number))


def evaluate(expression: Any, dimensions: Sequence[Any]) -> Any:
    if isinstance(expression, ir.AffineDimExpr):
        return dimensions[expression.position]
    if isinstance(expression, ir.AffineConstantExpr):
        return constant(expression.value)
    mapping = ir.AffineMap.get(len(dimensions), 0, [expression])
    return index_op("affine.apply", dimensions, map=ir.AffineMapAttr.get(mapping))


def apply(mapping: Any, dimensions: Sequence[Any]) -> list[Any]:
    return [evaluate(result, dimensions) for result in mapping.results]


def attributes_of(op: Any) -> dict[str, Any]:
    return {name: op.attributes[name] for name in op.attributes}


def replace(op: Any, results: Sequence[Any]) -> None:
    for old, new in zip(op.results, results, strict=True):
        old.replace_all_uses_with(new)
    op.erase()

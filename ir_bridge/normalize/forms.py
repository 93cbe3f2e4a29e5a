"""The identity-layout type that stands for a memref type with a layout."""

import math
from dataclasses import dataclass
from typing import Any

from ir_bridge.mlir import bindings as mlir
from ir_bridge.mlir.bindings import ir


class NoNormalForm(Exception):
    """Says why."""


@dataclass(frozen=True)
class Form:
    original: Any
    type: Any
    sizes: list[Any]  # For each dynamic size of `type`, an affine expression in the sizes of `original`.

    @property
    def layout(self) -> Any:
        return _without_symbols(self.original.affine_map)

    def after(self, indexing: Any) -> Any:
        """The map that applies `indexing` and then the layout."""
        results = [result.compose(indexing) for result in self.layout.results]
        return ir.AffineMap.get(indexing.n_dims, indexing.n_symbols, results)

    def untiled_axis(self, axis: int) -> int | None:
        """The new axis that is this one unchanged, if there is one."""
        axes = plain_dimensions(self.layout)
        return axes.index(axis) if axis in axes else None

    @property
    def has_gaps(self) -> bool:
        """Whether the new buffer may have elements that are not the old one's."""
        return not self.type.has_static_shape or math.prod(self.type.shape) != math.prod(self.original.shape)


Forms = dict[Any, Form]  # Of the values and signature slots that change.


def plain_dimensions(mapping: Any) -> list[int | None]:
    return [result.position if isinstance(result, ir.AffineDimExpr) else None for result in mapping.results]


def has_layout(kind: Any) -> bool:
    return isinstance(kind, ir.MemRefType) and kind.layout != ir.AffineMapAttr.get(ir.AffineMap.get_identity(kind.rank))


def leaves(expression: Any) -> list[Any]:
    is_binary = isinstance(expression, ir.AffineBinaryExpr)
    return leaves(expression.lhs) + leaves(expression.rhs) if is_binary else [expression]


def _without_symbols(layout: Any) -> Any:
    """A map may declare symbols that it does not use."""
    return ir.AffineMap.get(layout.n_dims, 0, list(layout.results))


def normal_form(kind: Any) -> Form:
    if any(isinstance(leaf, ir.AffineSymbolExpr) for result in kind.affine_map.results for leaf in leaves(result)):
        raise NoNormalForm("the layout is known only at run time")
    layout = _without_symbols(kind.affine_map)
    largest = [math.inf if size < 0 else max(size - 1, 0) for size in kind.shape]
    if any(_bounds(result, largest)[0] < 0 for result in layout.results):
        raise NoNormalForm("the layout may give a negative index")
    respelled = ir.MemRefType.get(kind.shape, kind.element_type, ir.AffineMapAttr.get(layout), kind.memory_space)
    normal = _upstream_type(respelled if kind.affine_map.n_symbols else kind)
    if has_layout(normal):
        raise NoNormalForm("no shape follows from the layout")
    sizes = [_dynamic_size(result) for result, size in zip(layout.results, normal.shape, strict=True) if size < 0]
    return Form(kind, normal, sizes)


def _upstream_type(kind: Any) -> Any:
    """MLIR's bounds are not the tightest, and callers rely on them, so its pass gets a lone declaration to convert."""
    module = ir.Module.create()
    attributes = {
        "sym_name": ir.StringAttr.get("probe"),
        "sym_visibility": ir.StringAttr.get("private"),
        "function_type": ir.TypeAttr.get(ir.FunctionType.get([kind], [])),
    }
    ir.Operation.create("func.func", attributes=attributes, regions=1, ip=ir.InsertionPoint(module.body))
    mlir.run_passes(module, "normalize-memrefs")
    return module.body.operations[0].attributes["function_type"].value.inputs[0]


def _dynamic_size(result: Any) -> Any:
    match result:
        case ir.AffineDimExpr():
            return result
        case ir.AffineModExpr():
            return result.rhs
        case ir.AffineFloorDivExpr() if isinstance(result.lhs, ir.AffineDimExpr):
            return ir.AffineExpr.get_ceil_div(result.lhs, result.rhs)
    raise NoNormalForm(f"no dynamic size follows from '{result}'")


def _bounds(expression: Any, largest: list[float]) -> tuple[float, float]:
    """Bounds on an expression without symbols, whose dimensions run from 0 to `largest`."""
    if isinstance(expression, ir.AffineDimExpr):
        return 0, largest[expression.position]
    if isinstance(expression, ir.AffineConstantExpr):
        return expression.value, expression.value
    (low, high), (right_low, right_high) = _bounds(expression.lhs, largest), _bounds(expression.rhs, largest)
    if isinstance(expression, ir.AffineAddExpr):
        return low + right_low, high + right_high
    if isinstance(expression, ir.AffineMulExpr):
        return min(low * right_low, high * right_low), max(low * right_low, high * right_low)
    if right_low <= 0:
        raise NoNormalForm("the layout divides by a number that is not positive")
    if isinstance(expression, ir.AffineModExpr):
        return 0, right_low - 1
    rounding = right_low - 1 if isinstance(expression, ir.AffineCeilDivExpr) else 0
    low, high = (bound if math.isinf(bound) else (bound + rounding) // right_low for bound in (low, high))
    return low, high

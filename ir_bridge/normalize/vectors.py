"""Rewrite `affine.vector_load` and `affine.vector_store`, whose lanes a layout may set apart."""

from itertools import product
from typing import Any

from ir_bridge.mlir.bindings import ir
from ir_bridge.normalize.forms import Form, Forms, leaves
from ir_bridge.normalize.ops import replace


def remap_vector(op: Any, forms: Forms) -> None:
    is_load = op.name == "affine.vector_load"
    vector, place = (op.result, list(op.operands)) if is_load else (op.operands[0], list(op.operands)[1:])
    form, start = forms[place[0]], op.attributes["map"].value
    if vector.type.rank == 1 and _keeps_rows_whole(form):
        op.attributes["map"] = ir.AffineMapAttr.get(form.after(start))
        return
    element, loaded = vector.type.element_type, []
    for lane in product(*map(range, vector.type.shape)):
        steps = (*[0] * (len(start.results) - len(lane)), *lane)[-len(start.results) :]
        indices = [index + step for index, step in zip(start.results, steps, strict=True)]
        mapping = {"map": ir.AffineMapAttr.get(form.after(ir.AffineMap.get(start.n_dims, start.n_symbols, indices)))}
        if is_load:
            loaded.append(ir.Operation.create("affine.load", [element], place, mapping).result)
        else:
            position = {"static_position": ir.DenseI64ArrayAttr.get(list(lane))}
            scalar = ir.Operation.create("vector.extract", [element], [vector], position).result
            ir.Operation.create("affine.store", [], [scalar, *place], mapping)
    replace(op, ir.Operation.create("vector.from_elements", [vector.type], loaded).results if is_load else [])


def _keeps_rows_whole(form: Form) -> bool:
    """Whether neighbours along the last axis are neighbours in the new buffer."""
    column = ir.AffineDimExpr.get(form.layout.n_dims - 1)
    *outer, last = form.layout.results
    if isinstance(last, ir.AffineModExpr) and last.lhs == column and outer:
        is_whole = outer.pop() == ir.AffineExpr.get_floor_div(column, last.rhs)
    else:
        is_whole = column in _addends(last) and leaves(last).count(column) == 1
    return is_whole and not any(column in leaves(result) for result in outer)


def _addends(expression: Any) -> list[Any]:
    is_sum = isinstance(expression, ir.AffineAddExpr)
    return _addends(expression.lhs) + _addends(expression.rhs) if is_sum else [expression]

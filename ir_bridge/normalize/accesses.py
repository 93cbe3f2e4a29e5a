"""Rewrite the ops that access one element of a buffer, ask for its shape or allocate it."""

from collections.abc import Callable
from typing import Any

from ir_bridge.mlir.bindings import ir
from ir_bridge.normalize.forms import Form, Forms
from ir_bridge.normalize.ops import apply, attributes_of, constant, evaluate, index_op, replace
from ir_bridge.normalize.sizes import original_size, queried_axis

_EQUAL = 0  # The predicate of `arith.cmpi`.


def _remap_indices(op: Any, forms: Forms) -> None:
    operands = list(op.operands)
    first_index = 1 + next(position for position, operand in enumerate(operands) if operand in forms)
    indices = apply(forms[operands[first_index - 1]].layout, operands[first_index:])
    types = [result.type for result in op.results]
    replace(op, ir.Operation.create(op.name, types, operands[:first_index] + indices, attributes_of(op)).results)


def _compose_map(op: Any, forms: Forms) -> None:
    (form,) = (forms[operand] for operand in op.operands if operand in forms)
    op.attributes["map"] = ir.AffineMapAttr.get(form.after(op.attributes["map"].value))


def _answer_dim(op: Any, forms: Forms) -> None:
    (buffer, asked), axis = op.operands, queried_axis(op)
    size = original_size(buffer, axis or 0, forms)
    for other in range(1, buffer.type.rank) if axis is None else ():
        predicate = {"predicate": ir.IntegerAttr.get(ir.IntegerType.get_signless(64), _EQUAL)}
        matches = ir.Operation.create(
            "arith.cmpi", [ir.IntegerType.get_signless(1)], [asked, constant(other)], predicate
        )
        size = index_op("arith.select", [matches.result, original_size(buffer, other, forms), size])
    replace(op, [size])


def _answer_rank(op: Any, _forms: Forms) -> None:
    replace(op, [constant(op.operands[0].type.rank)])


REMAPPERS: dict[str, Callable[[Any, Forms], None]] = {
    **dict.fromkeys(["memref.load", "memref.store", "memref.atomic_rmw", "memref.prefetch"], _remap_indices),
    **dict.fromkeys(["affine.load", "affine.store", "affine.prefetch"], _compose_map),
    "memref.dim": _answer_dim,
    "memref.rank": _answer_rank,
}


def reallocate(op: Any, form: Form) -> None:
    """Give an allocation the dynamic sizes of its new type."""
    if not form.sizes:
        return
    given = iter(op.operands)
    original = [next(given) if size < 0 else constant(size) for size in form.original.shape]
    sizes = [evaluate(size, original) for size in form.sizes]
    attributes = attributes_of(op) | {"operandSegmentSizes": ir.DenseI32ArrayAttr.get([len(sizes), 0])}
    replace(op, ir.Operation.create(op.name, [form.type], sizes, attributes).results)

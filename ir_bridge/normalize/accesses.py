"""Rewrite the ops that access one element of a buffer, ask for its shape or allocate it."""

from collections.abc import Callable
from typing import Any

from ir_bridge.mlir.bindings import ir
from ir_bridge.normalize.forms import Form, Forms
from ir_bridge.normalize.ops import apply, attributes_of, constant, evaluate, index_op, replace
from ir_bridge.normalize.sizes import original_size, queried_axis
from ir_bridge.normalize.vectors import remap_vector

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


def _remap_dma(op: Any, forms: Forms) -> None:
    """A transfer runs through memory from its first element, whatever the layout."""
    position = 0
    for name in ("src_map", "dst_map", "tag_map") if op.name == "affine.dma_start" else ("tag_map",):
        buffer, indexing = op.operands[position], op.attributes[name].value
        if buffer in forms:
            op.attributes[name] = ir.AffineMapAttr.get(forms[buffer].after(indexing))
        position += 1 + indexing.n_inputs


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
    **dict.fromkeys(["affine.vector_load", "affine.vector_store"], remap_vector),
    **dict.fromkeys(["affine.dma_start", "affine.dma_wait"], _remap_dma),
    "memref.dim": _answer_dim,
    "memref.rank": _answer_rank,
}


def reallocate(op: Any, form: Form) -> None:
    """Give an allocation the dynamic sizes of its new type, and no symbols."""
    if not len(op.operands):
        return
    given = iter(op.operands)
    original = [next(given) if size < 0 else constant(size) for size in form.original.shape] if form.sizes else []
    sizes = [evaluate(size, original) for size in form.sizes]
    attributes = attributes_of(op) | {"operandSegmentSizes": ir.DenseI32ArrayAttr.get([len(sizes), 0])}
    replace(op, ir.Operation.create(op.name, [form.type], sizes, attributes).results)


def reinterpret(op: Any, form: Form) -> None:
    """The new type has the old one's offset and gaps inside it, so the view starts at the base and is dense."""

    attributes = attributes_of(op) | {
        "static_offsets": ir.DenseI64ArrayAttr.get([0]),
        "static_sizes": ir.DenseI64ArrayAttr.get(form.type.shape),
        "static_strides": ir.DenseI64ArrayAttr.get(form.type.get_strides_and_offset()[0]),
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get([1, 0, 0, 0]),
    }
    replace(op, ir.Operation.create(op.name, [form.type], [op.operands[0]], attributes).results)

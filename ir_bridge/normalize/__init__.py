"""Replace buffers that have a layout by buffers that have none, and apply the layout at each access.

Before:

    %b = memref.alloc() : memref<8xf32, affine_map<(i) -> (i floordiv 4, i mod 4)>>
    affine.store %x, %b[%i] : memref<8xf32, affine_map<(i) -> (i floordiv 4, i mod 4)>>

After:

    %b = memref.alloc() : memref<2x4xf32>
    affine.store %x, %b[%i floordiv 4, %i mod 4] : memref<2x4xf32>
"""

from typing import Any

from ir_bridge.mlir import bindings as mlir
from ir_bridge.mlir.bindings import ir
from ir_bridge.mlir.decode import file_location
from ir_bridge.normalize.accesses import REMAPPERS, reallocate, reinterpret
from ir_bridge.normalize.buffers import Buffers, Slot, signature_slots
from ir_bridge.normalize.flow import ALLOCATIONS, REINTERPRET, find_buffers
from ir_bridge.normalize.forms import Forms
from ir_bridge.normalize.sizes import is_recoverable
from ir_bridge.normalize.structured import has_known_extents, remap_structured

__all__ = ["normalize_memrefs"]


def normalize_memrefs(module: Any, file_name: str) -> list[str]:
    """Rewrite the module in place. Returns a remark for each buffer that keeps its layout."""
    with module.context, ir.Location.unknown():
        buffers, accesses = find_buffers(module)
        forms = buffers.normal_forms()
        _keep_where_sizes_are_lost(buffers, accesses, forms)
        remarks = [f"{file_location(where, file_name)}: remark: {text}" for where, text in buffers.remarks()]
        # Accesses go first, since they read the shapes that the program sees from the old types.
        for op in accesses:
            if any(operand in forms for operand in op.operands):
                with ir.InsertionPoint(op), op.location:
                    REMAPPERS.get(op.name, remap_structured)(op, forms)
        _retype(module, forms)
    return remarks


def _keep_where_sizes_are_lost(buffers: Buffers, accesses: list[Any], forms: Forms) -> None:
    """A tiled buffer knows only how many tiles it has."""
    for op in accesses:
        if not _has_needed_sizes(op, forms):
            for operand in op.operands:
                if operand in forms and not operand.type.has_static_shape:
                    for member in buffers.keep(operand, op, f"'{op.name}' needs a size that the new shape would lose"):
                        del forms[member]


def _has_needed_sizes(op: Any, forms: Forms) -> bool:
    if op.name == "memref.dim":
        return is_recoverable(op, forms)
    return op.name in REMAPPERS or has_known_extents(op, forms)


def _retype(module: Any, forms: Forms) -> None:
    for member, form in forms.items():
        if not isinstance(member, Slot):
            member.set_type(form.type)
    ops = list(mlir.walk(module))
    for function in (op for op in ops if op.name == "func.func"):
        sides = ([forms[s].type if s in forms else s.type for s in side] for side in signature_slots(function))
        function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(*sides))
    for op in [op for op in ops if op.name in (*ALLOCATIONS, REINTERPRET) and op.result in forms]:
        with ir.InsertionPoint(op), op.location:
            (reinterpret if op.name == REINTERPRET else reallocate)(op, forms[op.result])

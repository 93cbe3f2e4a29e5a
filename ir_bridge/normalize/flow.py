"""Follow each buffer that has a layout through calls, branches and loops, to the ops that access it."""

from collections.abc import Iterable
from typing import Any

from ir_bridge.mlir import bindings as mlir
from ir_bridge.mlir.bindings import ir
from ir_bridge.normalize.accesses import REMAPPERS
from ir_bridge.normalize.buffers import Buffers, signature_slots
from ir_bridge.normalize.forms import has_layout
from ir_bridge.normalize.structured import is_structured

ALLOCATIONS = ("memref.alloc", "memref.alloca")
REINTERPRET = "memref.reinterpret_cast"
_INDIFFERENT = ("memref.dealloc", "bufferization.dealloc", "memref.extract_aligned_pointer_as_index")
_BRANCHES = ("scf.if", "scf.index_switch", "scf.execute_region", "affine.if", "memref.alloca_scope")
_LOOPS = ("scf.for", "affine.for")
_YIELDS = ("scf.yield", "affine.yield", "memref.alloca_scope.return")

Functions = dict[tuple[Any, str], Any]  # By module and name.


def find_buffers(module: Any) -> tuple[Buffers, list[Any]]:
    """The buffers, and the ops whose indices or sizes depend on their layouts."""
    ops = [op.operation for op in mlir.walk(module)]
    functions = {(op.parent, op.attributes["sym_name"].value): op for op in ops if op.name == "func.func"}
    buffers, accesses = Buffers(), []
    for op in ops:
        if op.name == "func.func":
            _enter_function(buffers, op)
        elif op.name == "func.constant":
            for side in signature_slots(_referenced(functions, op, "value")):
                _keep_all(buffers, side, op, "its function is used as a value")
        elif not any(has_layout(value.type) for value in _touched(op)) or op.name in _INDIFFERENT:
            continue
        elif op.name in ALLOCATIONS:
            buffers.add_origin(op.result, op.location)
        elif op.name == REINTERPRET:
            _enter_view(buffers, op)
        elif op.name in REMAPPERS or is_structured(op):
            accesses.append(op)
        elif (rows := _handed_over(op, functions)) is not None:
            for tied in rows:
                buffers.tie(*tied)
        else:
            _keep_all(buffers, _touched(op), op, f"'{op.name}' cannot be remapped")
            for result in filter(_has_layout_map, op.results):
                buffers.add_origin(result, op.location)
    return buffers, accesses


def _has_layout_map(value: Any) -> bool:
    """Strides are how views and private functions address a part of a buffer, and are worth no remark there."""
    return isinstance(value.type, ir.MemRefType) and isinstance(value.type.layout, ir.AffineMapAttr)


def _keep_all(buffers: Buffers, members: Iterable[Any], op: Any, reason: str) -> None:
    for member in members:
        buffers.keep(member, op, reason)


def _touched(op: Any) -> list[Any]:
    blocks = [*op.successors, *(region.blocks[0] for region in op.regions if len(region.blocks))]
    return [*op.operands, *op.results, *(argument for block in blocks for argument in block.arguments)]


def _enter_view(buffers: Buffers, op: Any) -> None:
    """The view takes only its source's base, so each of the two changes on its own."""
    if not op.result.type.has_static_shape:
        buffers.keep(op.result, op, f"'{op.name}' cannot be remapped")
    elif not any(is_structured(use.owner.operation) for use in op.result.uses):  # Those are better off with strides.
        buffers.add_origin(op.result, op.location, is_view=True)


def _enter_function(buffers: Buffers, function: Any) -> None:
    inputs, results = signature_slots(function)
    blocks = function.regions[0].blocks
    is_private = "sym_visibility" in function.attributes and function.attributes["sym_visibility"].value == "private"
    for slot in inputs + results:
        if _has_layout_map(slot) or not (is_private and len(blocks)):
            buffers.add_origin(slot, function.location)
    if len(blocks):
        buffers.tie(inputs, blocks[0].arguments)


def _referenced(functions: Functions, op: Any, attribute: str) -> Any:
    name, scope = op.attributes[attribute].value, op.parent
    while (scope, name) not in functions:
        scope = scope.parent
    return functions[scope, name]


def _last(values: Iterable[Any], count: int) -> list[Any]:
    listed = list(values)
    return listed[len(listed) - count :]


def _handed_over(op: Any, functions: Functions) -> list[list[Iterable[Any]]] | None:
    """For an op that only passes buffers on, the rows of members that it ties together. None for any other."""
    operands, results, parent = list(op.operands), list(op.results), op.parent
    match op.name:
        case "func.call":
            inputs, outputs = signature_slots(_referenced(functions, op, "callee"))
            return [[inputs, operands], [outputs, results]]
        case "func.return":
            return [[signature_slots(parent)[1], operands]]
        case "arith.select":
            return [[results, operands[1:2], operands[2:]]]
        case "memref.assume_alignment" | "bufferization.clone" if operands[0].type == results[0].type:
            return [[results, operands]]
        case "memref.memory_space_cast":
            return [[results, operands]]
        case "cf.br" | "cf.cond_br":
            arguments = [argument for block in op.successors for argument in block.arguments]
            return [[arguments, _last(operands, len(arguments))]]
        case "scf.while":
            before, after = (region.blocks[0].arguments for region in op.regions)
            return [[operands, before], [results, after]]
        case "scf.condition":
            return [[parent.results, operands[1:]]]
        case "scf.yield" if parent.name == "scf.while":
            return [[parent.operands, operands]]
        case name if name in _LOOPS:
            carried = op.regions[0].blocks[0].arguments
            return [[results, _last(operands, len(results)), _last(carried, len(results))]]
        case name if name in _YIELDS and parent.name in _BRANCHES + _LOOPS:
            return [[parent.results, operands]]
        case name if name in _BRANCHES:
            return []
    return None

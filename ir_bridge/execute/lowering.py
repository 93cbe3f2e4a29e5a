"""Lower memref IR to the LLVM dialect, for a JIT that has no runtime library."""

from collections.abc import Collection
from typing import Any

from ir_bridge.execute.errors import CannotRun
from ir_bridge.execute.half_floats import HELPERS
from ir_bridge.execute.reader import first_diagnostic, parse
from ir_bridge.mlir import bindings as mlir
from ir_bridge.mlir.bindings import ir

_TO_LLVM = """
    scf-forall-to-for, convert-linalg-to-loops,
    func.func(lower-vector-mask, lower-vector-multi-reduction), convert-vector-to-scf{full-unroll=true},
    expand-strided-metadata, lower-affine, convert-math-to-funcs, convert-scf-to-cf, convert-complex-to-standard,
    arith-expand{include-bf16=true}, convert-vector-to-llvm, convert-math-to-llvm, convert-math-to-libm,
    finalize-memref-to-llvm, convert-to-llvm, reconcile-unrealized-casts"""
_COPY_BEFORE_WRITE = """
    convert-elementwise-to-linalg,
    one-shot-bufferize{copy-before-write bufferize-function-boundaries allow-return-allocs-from-loops
        function-boundary-type-conversion=identity-layout-map}"""


def lower(module: Any) -> None:
    if any("f16" in str(kind) for kind in {value.type for op in mlir.walk(module) for value in op.operands}):
        for helper in ir.Module.parse(HELPERS, module.context).body.operations:
            helper.clone(ip=ir.InsertionPoint(module.body))
    _run(module, "convert-bufferization-to-memref, expand-realloc")
    for op in mlir.walk(module):
        if op.name == "memref.copy" and any(map(_is_strided, op.operands)):
            _replace_by_linalg_copy(op)
    _run(module, _TO_LLVM)
    for op in mlir.walk(module):
        if not op.name.startswith("llvm."):
            raise CannotRun(f"'{op.name}' cannot be compiled")


def copy_before_write(text: str) -> str:
    """MLIR's own bufferization that needs no analysis: a reference for programs that cannot be interpreted."""
    return transformed(text, _COPY_BEFORE_WRITE)


def transformed(text: str, pipeline: str) -> str:
    module = parse(text)
    _run(module, pipeline)
    return str(module)


def with_read_only_arguments(text: str, name: str, numbers: Collection[int]) -> str:
    """Mark these arguments of a function, for a bufferizer that would otherwise overwrite them."""
    module = parse(text)
    with module.context:
        function = ir.SymbolTable(module.operation)[name]
        unmarked = [()] * len(function.regions[0].blocks[0].arguments)
        known = function.attributes["arg_attrs"] if "arg_attrs" in function.attributes else unmarked  # noqa: SIM401
        marks = [{mark.name: mark.attr for mark in argument} for argument in known]
        for number in numbers:
            marks[number]["bufferization.writable"] = ir.BoolAttr.get(False)
        function.attributes["arg_attrs"] = ir.ArrayAttr.get([ir.DictAttr.get(argument) for argument in marks])
    return str(module)


def _run(module: Any, pipeline: str) -> None:
    try:
        mlir.run_passes(module, pipeline)
    except ir.MLIRError as error:
        raise CannotRun(first_diagnostic(error)) from None


def _is_strided(buffer: Any) -> bool:
    """MLIR lowers a copy of such a buffer, as of an empty one, to a call into its runtime library."""
    if not isinstance(buffer.type, ir.MemRefType):
        raise CannotRun("a copy of an unranked memref cannot be compiled")
    layout = buffer.type.layout
    identity = ir.AffineMap.get_identity(buffer.type.rank, buffer.context)
    return 0 in buffer.type.shape or layout != ir.AffineMapAttr.get(identity)


def _replace_by_linalg_copy(copy: Any) -> None:
    operands = list(copy.operands)
    with copy.context, copy.location:
        attributes = {"operandSegmentSizes": ir.DenseI32ArrayAttr.get([1, 1])}
        loops = ir.Operation.create("linalg.copy", [], operands, attributes, regions=1, ip=ir.InsertionPoint(copy))
        body = loops.regions[0].blocks.append(*(operand.type.element_type for operand in operands))
        ir.Operation.create("linalg.yield", [], [body.arguments[0]], ip=ir.InsertionPoint(body))
    copy.erase()

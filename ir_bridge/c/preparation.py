"""Leave to MLIR's passes all that they can do, so that few ops remain to be written."""

from typing import Any

from ir_bridge.c.nests import is_linear
from ir_bridge.c.scalars import INTEGER_PREDICATES
from ir_bridge.c.structured import absorb_fills
from ir_bridge.ir.ops import Op, walk
from ir_bridge.mlir.bindings import ir, run_passes
from ir_bridge.mlir.parse import first_diagnostic
from ir_bridge.mlir.read import Module, read

# Structured ops stay whole, since their maps tell how to block them.
_PASSES = """
    symbol-dce, scf-forall-to-for, linalg-generalize-named-ops, convert-bufferization-to-memref,
    convert-complex-to-standard, convert-math-to-funcs, math-expand-ops{ops=clampf}, expand-strided-metadata,
    affine-expand-index-ops, lower-affine, canonicalize"""
_INDEX_OPS = {"casts": "index_cast", "castu": "index_castui", "constant": "constant", "bool.constant": "constant"}


def prepared(module: Module) -> Module:
    copy: Any = module.op.original.clone(ip=False).operation
    try:
        run_passes(copy, _PASSES)
        for function in read(copy, module.name).op.body.ops:
            if not all(is_linear(op) for op in walk(function.blocks) if op.name == "linalg.generic"):
                run_passes(function.original, "convert-linalg-to-loops, lower-affine")
    except ir.MLIRError as error:
        raise first_diagnostic(error, module.name, "cannot prepare this for C: ") from None
    lowered = read(copy, module.name)
    for op in walk(lowered.op.blocks):
        if op.name.startswith("index."):
            _as_arith(op)
        for block in op.blocks:
            absorb_fills(block)
    return lowered


def _as_arith(op: Op) -> None:
    """MLIR lowers the `index` dialect only to LLVM's."""
    name = op.name.removeprefix("index.")
    op.name = f"arith.{_INDEX_OPS.get(name, name + 'i')}"
    if name == "cmp":
        op.attributes["predicate"] = INTEGER_PREDICATES.index(str(op.attributes["pred"]).rstrip(">").split()[-1])

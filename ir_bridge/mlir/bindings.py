"""The one module that imports the MLIR bindings, whose wheel tracks LLVM's main branch."""

from collections.abc import Iterator
from typing import Any

from torch_mlir import ir as ir


def new_context() -> Any:
    """A context without threads of its own: they cost start-up time and make a fork unsafe."""
    context = ir.Context()
    context.enable_multithreading(False)
    return context


def run_passes(module: Any, pipeline: str) -> None:
    from torch_mlir.passmanager import PassManager

    passes = PassManager.parse(f"builtin.module({' '.join(pipeline.split())})", context=module.context)
    passes.run(module.operation)


def compile_module(module: Any, opt_level: int) -> Any:
    from torch_mlir.execution_engine import ExecutionEngine

    return ExecutionEngine(module, opt_level=opt_level)


def indexing_maps(op: Any) -> Any:
    """The maps of a structured op, or None for any other. The public `dialects.linalg` takes 0.2 s to import."""
    from torch_mlir._mlir_libs._mlirDialectsLinalg import get_indexing_maps

    return get_indexing_maps(op)


def walk(root: Any) -> Iterator[Any]:
    """The ops nested in `root`, parents first. The caller may insert or erase ops that it was already given."""
    found: list[Any] = []

    def visit(op: Any) -> Any:
        found.append(op)
        return ir.WalkResult.ADVANCE

    root.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    return iter(found[1:])


def skip_op_classes() -> None:
    """Spare the 0.1 s or more that the dialects' Python classes take to import. It holds for the whole process."""
    from torch_mlir._mlir_libs._mlir import globals as registry

    registry.dialect_search_modules = []

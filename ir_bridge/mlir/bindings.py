"""The one module that imports the MLIR bindings, whose wheel tracks LLVM's main branch."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from torch_mlir import ir as ir

LLVM_VERSION = 24


def new_context(with_exporters: bool = False) -> Any:
    """A context without threads of its own: they cost start-up time and make a fork unsafe."""
    context = ir.Context()
    context.enable_multithreading(False)
    if with_exporters:
        _load_exporter_dialects(context)
    return context


def _load_exporter_dialects(context: Any) -> None:
    """The bindings register neither `tm_tensor` nor `chlo`, but a pass loads the dialects whose ops it may make."""
    from torch_mlir._mlir_libs import _torchMlir

    _torchMlir.register_dialect(context)
    _stablehlo().register_dialect(context)
    passes = "func.func(convert-torch-to-tmtensor, stablehlo-complex-math-expander)"
    run_passes(ir.Module.parse("", context), passes)


@cache
def _stablehlo() -> Any:
    from torch_mlir._mlir_libs import _stablehlo

    _stablehlo.register_stablehlo_passes()
    return _stablehlo


def read_portable_artifact(contents: bytes) -> Any:
    """StableHLO from its versioned bytecode. Raises `ValueError` if that is damaged or too new."""
    return _stablehlo().deserialize_portable_artifact(new_context(with_exporters=True), contents)


def stablehlo_attribute(kind: str, attribute: Any) -> Any:
    """With the fields of that class, such as `DotDimensionNumbers`."""
    return getattr(_stablehlo(), kind)(attribute)


def quantized_types() -> tuple[Any, Any]:
    """The classes of uniform quantization: of a whole tensor, and along one axis."""
    from torch_mlir._mlir_libs import _mlirDialectsQuant as quant

    return quant.UniformQuantizedType, quant.UniformQuantizedPerAxisType


def run_passes(module: Any, pipeline: str) -> None:
    from torch_mlir.passmanager import PassManager

    passes = PassManager.parse(f"{module.operation.name}({' '.join(pipeline.split())})", context=module.context)
    passes.run(module.operation)


def compile_module(module: Any, opt_level: int) -> Any:
    from torch_mlir.execution_engine import ExecutionEngine

    return ExecutionEngine(module, opt_level=opt_level)


def indexing_maps(op: Any) -> Any:
    """The maps of a structured op, or None for any other. The public `dialects.linalg` takes 0.2 s to import."""
    from torch_mlir._mlir_libs._mlirDialectsLinalg import get_indexing_maps

    return get_indexing_maps(op)


def walk(root: Any, children_first: bool = False) -> Iterator[Any]:
    """The ops nested in `root`, by default parents first. The caller may insert ops, and erase those given."""
    found: list[Any] = []

    def visit(op: Any) -> Any:
        found.append(op)
        return ir.WalkResult.ADVANCE

    root.operation.walk(visit, ir.WalkOrder.POST_ORDER if children_first else ir.WalkOrder.PRE_ORDER)
    return iter(found[:-1] if children_first else found[1:])


def skip_op_classes() -> None:
    """Spare the 0.1 s or more that the dialects' Python classes take to import. It holds for the whole process."""
    from torch_mlir._mlir_libs._mlir import globals as registry

    registry.dialect_search_modules = []

"""The whole way from tensor IR to memref IR."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Generic, TypeVar, overload

from bufferize.check import check_output
from bufferize.options import Options
from bufferize.pipeline.display import html_listing, html_table
from bufferize.pipeline.functions import Chooser
from bufferize.pipeline.planning import Planner
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.statistics import Statistics
from bufferize.steering.selections import PlanEntry
from ir_bridge.emit import Globals, assemble, emit_declaration, emit_function
from ir_bridge.emit.c_calls import extend_narrow_integers
from ir_bridge.emit.c_names import avoid_library_names
from ir_bridge.ir.ops import Op
from ir_bridge.mlir.build import build
from ir_bridge.mlir.parse import is_onnx, is_tflite, parse, read_file
from ir_bridge.mlir.printing import to_text
from ir_bridge.mlir.read import Module, is_module, read

Output = TypeVar("Output")


@dataclass(frozen=True)
class Result(Generic[Output]):
    output: Output
    plan: Mapping[str, PlanEntry]  # By the decision's identifier, wherever there was a choice.
    statistics: Statistics
    remarks: tuple[str, ...] = ()  # On what was left as it is.
    warnings: tuple[str, ...] = ()  # Each was also issued as a `BufferizeWarning`.

    def __repr__(self) -> str:
        return f"<Result: {self.statistics}>"

    def _repr_html_(self) -> str:
        notes = (html_listing(title, "\n".join(lines)) for title, lines in (("Warnings", self.warnings),) if lines)
        return html_table([self.statistics.headline()]) + "".join(notes) + html_listing("Output", str(self.output))


@overload
def bufferize(source: str | Path, options: Options | None = None, *, name: str = "<input>") -> Result[str]: ...
@overload
def bufferize(source: Any, options: Options | None = None, *, name: str = "<input>") -> Result[Any]: ...
def bufferize(source: Any, options: Options | None = None, *, name: str = "<input>") -> Result[Any]:
    """Bufferize MLIR text, a file, or a `torch_mlir.ir.Module`, which stays as it is and gives a module again.

    `name` stands for the input in errors and locations. Raises `BufferizeError` if the input cannot be bufferized.
    """
    options, stages = options or Options(), Stages()
    result = run(load(source, name, stages), options, stages)
    if is_module(source):
        return result
    return replace(result, output=to_text(result.output, options.print_generic, options.print_debuginfo))


def load(source: Any, name: str, stages: Stages) -> Module:
    with stages.timed("read"):
        folder = Path(source if isinstance(source, PathLike) else name).parent
        if isinstance(source, PathLike):
            name = fspath(source) if name == "<input>" else name
            source = read_file(Path(source))
        if isinstance(source, bytes) and is_tflite(source, name):
            from ir_bridge.frontends.tflite import read_tflite

            return read_tflite(source, name)
        if isinstance(source, bytes) and is_onnx(source, name):
            from ir_bridge.frontends.onnx import read_onnx

            return read_onnx(source, name, folder)
        return read(source if is_module(source) else parse(source, name), name)


def run(module: Module, options: Options, stages: Stages, choose: Chooser | None = None) -> Result[Any]:
    # The other forms of output are imported only on request, to keep the command's start short.
    if options.emit == "tensor":
        from bufferize.pipeline.tensor_output import tensor_options

        options = tensor_options(options)
    planner = Planner(options, stages, choose)
    planner.plan_module(module)
    with stages.timed("emit"):
        output, remarks = _output(module, planner)
    return Result(output, planner.entries, planner.statistics, tuple(remarks))


def _output(module: Module, planner: Planner) -> tuple[Any, list[str]]:
    options = planner.options
    if options.emit == "tensor":
        from bufferize.pipeline.tensor_output import emit_tensor

        return emit_tensor(module, planner), []
    if options.emit == "analysis":
        from bufferize.pipeline.analysis_output import annotate

        return annotate(module, planner, options.print_conflicts), []
    output = emit(module, planner)
    if options.freestanding:
        avoid_library_names(output, module.name)
        extend_narrow_integers(output)
    if not options.normalize_memrefs:
        return output, []
    from ir_bridge.normalize import normalize_memrefs

    return output, normalize_memrefs(output, module.name)


def emit(module: Module, planner: Planner) -> Any:
    def convert(source: Op, globals_: Globals) -> Op | None:
        if planned := planner.planned.get(source):
            return emit_function(planned.plan, planned.summary, globals_, planner.options.dealloc)
        return emit_declaration(source, planner.declared[source]) if source in planner.declared else None

    output = replace(module, op=assemble(module.op, convert, planner.options.alignment, planner.options))
    check_output(output, {source: one.plan for source, one in planner.planned.items()}, planner.options)
    return build(output)

"""An ONNX model as linalg on tensors, through torch-mlir's importer and its pipelines."""

import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from ir_bridge.ir.dialects import IMPORTED
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.mlir.bindings import import_onnx_graph, ir
from ir_bridge.mlir.parse import parse
from ir_bridge.mlir.printing import serialize
from ir_bridge.mlir.read import Module, read

OLDEST_OPSET = 17  # The importer knows many operators only in their later forms.
_PASSES = ["--torch-onnx-to-torch-backend-pipeline", "--torch-backend-to-linalg-on-tensors-backend-pipeline"]


def read_onnx(contents: bytes, name: str, folder: Path) -> Module:
    """`folder` has the files of any weights that the model does not hold itself."""
    model = _model(contents, name, folder)
    try:
        imported = import_onnx_graph(model)
    except Exception as error:  # The importer raises whatever a model happens to break.
        raise BufferizeError(f"torch-mlir cannot import this ONNX model: {_first_line(error)}", name) from None
    module = parse(_lowered(imported, name), name)
    module.operation.attributes[IMPORTED] = ir.UnitAttr.get(module.context)
    return read(module, name)


def _model(contents: bytes, name: str, folder: Path) -> Any:
    try:
        import onnx
        import onnx.inliner

        from ir_bridge.frontends.onnx.shapes import with_shapes, without_rank
    except ImportError:
        hint = "in bufferize's folder, run `pip install '.[onnx]'` or `uv sync --extra onnx`"
        raise BufferizeError("reading an ONNX model needs the extra 'onnx'", name, hint) from None
    try:
        model = onnx.load_model_from_string(contents)
        onnx.load_external_data_for_model(model, str(folder))
        model.graph.name = "main"
        onnx.checker.check_model(model)
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        if any(opset.domain in ("", "ai.onnx") and opset.version < OLDEST_OPSET for opset in model.opset_import):
            model = onnx.version_converter.convert_version(model, OLDEST_OPSET)
        model = with_shapes(model)
    except Exception as error:  # Those of protobuf and of ONNX's C++ parts share no other base.
        raise BufferizeError(f"cannot read this ONNX model: {_first_line(error)}", name) from None
    if unranked := without_rank(model):  # The importer would take it for a scalar.
        hint = "give the model's inputs static shapes, or export it with the shapes of its tensors"
        raise BufferizeError(f"the rank of the ONNX tensor {unranked[0]!r} cannot be inferred", name, hint)
    return model


def _lowered(imported: Any, name: str) -> bytes:
    """In a process of its own, since these passes abort on some models that they do not support."""
    command = [sys.executable, "-P", "-m", "torch_mlir.tools.opt", *_PASSES, "--emit-bytecode"]
    done = subprocess.run(command, input=serialize(imported, True, False, False), capture_output=True, check=False)
    if done.returncode == 0:
        return done.stdout
    errors = done.stderr.decode(errors="replace")
    if operator := re.search(r'torch\.operator\b.*?"onnx\.(\w+)"', errors, re.DOTALL):
        hint = "export the model without that operator"
        raise BufferizeError(
            f"torch-mlir cannot lower the ONNX operator '{operator[1]}' as it is used here", name, hint
        )
    reason = found[1] if (found := re.search(r"error: (.*)", errors)) else "its passes crashed"
    raise BufferizeError(f"torch-mlir cannot lower this ONNX model: {reason[:300]}", name)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__

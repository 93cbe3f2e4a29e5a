"""An ONNX model as linalg on tensors, through torch-mlir's importer and its pipelines."""

import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from ir_bridge.ir.errors import BufferizeError
from ir_bridge.mlir.bindings import import_onnx_graph
from ir_bridge.mlir.parse import parse
from ir_bridge.mlir.printing import serialize
from ir_bridge.mlir.read import Module, read

OLDEST_OPSET = 17  # The importer knows many operators only in their later forms.
_PASSES = ["--torch-onnx-to-torch-backend-pipeline", "--torch-backend-to-linalg-on-tensors-backend-pipeline"]


def read_onnx(contents: bytes, name: str) -> Module:
    model = _model(contents, name)
    try:
        imported = import_onnx_graph(model)
    except Exception as error:  # The importer raises whatever a model happens to break.
        raise BufferizeError(f"torch-mlir cannot import this ONNX model: {_first_line(error)}", name) from None
    module = read(parse(_lowered(imported, name), name), name)
    module.is_onnx = True
    return module


def _model(contents: bytes, name: str) -> Any:
    try:
        import onnx
        import onnx.inliner
    except ImportError:
        hint = "in bufferize's folder, run `pip install '.[onnx]'` or `uv sync --extra onnx`"
        raise BufferizeError("reading an ONNX model needs the extra 'onnx'", name, hint) from None
    try:
        model = onnx.load_model_from_string(contents)
        onnx.load_external_data_for_model(model, str(Path(name).parent))
        model.graph.name = "main"
        onnx.checker.check_model(model)
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        if any(opset.domain in ("", "ai.onnx") and opset.version < OLDEST_OPSET for opset in model.opset_import):
            model = onnx.version_converter.convert_version(model, OLDEST_OPSET)
        return onnx.shape_inference.infer_shapes(model, data_prop=True)
    except Exception as error:  # Those of protobuf and of ONNX's C++ parts share no other base.
        raise BufferizeError(f"cannot read this ONNX model: {_first_line(error)}", name) from None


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

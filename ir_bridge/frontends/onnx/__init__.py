"""An ONNX model as linalg on tensors.

The operators are lowered here and not by torch-mlir, whose lowerings lose signs, attributes and inputs without a word.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ir_bridge.ir.dialects import IMPORTED
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.mlir.bindings import ir, new_context, run_passes, walk
from ir_bridge.mlir.read import Module, read

OLDEST_OPSET = 7  # Earlier ones broadcast by other rules.


def read_onnx(contents: bytes, name: str, folder: Path) -> Module:
    """`folder` has the files of any weights that the model does not hold itself."""
    model = _model(contents, name, folder)
    from ir_bridge.frontends.onnx.graphs import Refusal, main_function
    from ir_bridge.frontends.onnx.writer import writing

    with writing() as writer:
        try:
            text = main_function(model.graph, _opsets(model))
        except Refusal as refusal:
            raise BufferizeError(str(refusal), name, "docs/onnx.md says what is supported") from None
    context = new_context(with_exporters="= tm_tensor." in text)
    try:
        module = ir.Module.parse(text, context)
        _attach(writer.weights, module)
        run_passes(module, "canonicalize")
    except ir.MLIRError as error:
        found = error.error_diagnostics[0]
        origin = found.location.name_str if isinstance(found.location, ir.NameLoc) else "of this model"
        raise BufferizeError(f"cannot import the ONNX operator {origin}: {_first_line(found.message)}", name) from None
    module.operation.attributes[IMPORTED] = ir.UnitAttr.get(context)
    return read(module, name)


def _model(contents: bytes, name: str, folder: Path) -> Any:
    try:
        import onnx
        import onnx.inliner
    except ImportError:
        hint = "in bufferize's folder, run `pip install '.[onnx]'` or `uv sync --extra onnx`"
        raise BufferizeError("reading an ONNX model needs the extra 'onnx'", name, hint) from None
    try:
        model = onnx.load_model_from_string(contents)
        onnx.load_external_data_for_model(model, str(folder))
        model.graph.name = "main"
        onnx.checker.check_model(model)
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        if _opsets(model).get("", OLDEST_OPSET) < OLDEST_OPSET:
            model = onnx.version_converter.convert_version(model, OLDEST_OPSET)
    except Exception as error:  # Those of protobuf and of ONNX's C++ parts share no other base.
        raise BufferizeError(f"cannot read this ONNX model: {_first_line(error)}", name) from None
    return model


def _opsets(model: Any) -> dict[str, int]:
    return {"" if opset.domain == "ai.onnx" else opset.domain: opset.version for opset in model.opset_import}


def _attach(weights: dict[str, np.ndarray], module: Any) -> None:
    """Give each resource that the text only names its contents."""
    for op in walk(module):
        if op.name == "arith.constant" and (named := re.match(r"dense_resource<(\w+)>", str(op.attributes["value"]))):
            key = named[1]
            contents = np.require(weights[key], requirements=["C", "A"]).reshape(-1).view(np.uint8)
            op.attributes["value"] = ir.DenseResourceElementsAttr.get_from_buffer(
                contents, f"{key}_data", op.result.type, weights[key].itemsize, context=module.context
            )


def _first_line(error: object) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__

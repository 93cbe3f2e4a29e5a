"""A TFLite model as TOSA, through Arm's converter. It computes what TFLite Micro's reference kernels do."""

from importlib.util import find_spec

from ir_bridge.frontends import BatchOfOne
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.mlir.read import Module, read


def read_tflite(contents: bytes, name: str) -> Module:
    if not all(map(find_spec, ("tosa_converter_for_tflite", "tflite"))):
        hint = "in bufferize's folder, run `pip install '.[tflite]'` or `uv sync --extra tflite`"
        raise BufferizeError("reading a TFLite model needs the extra 'tflite'", name, hint)
    from ir_bridge.frontends.tflite.arena import workspace_aim
    from ir_bridge.frontends.tflite.conversion import Conversion
    from ir_bridge.frontends.tflite.model import read_model

    model = read_model(contents, name)
    aim, conversion = workspace_aim(model.graphs[0]), Conversion(model, name)
    closed = read(conversion.module(keeps_batch_open=False), name)
    return BatchOfOne(closed.op, name, closed.context, aim=aim, opened=lambda: read(conversion.module(True), name))

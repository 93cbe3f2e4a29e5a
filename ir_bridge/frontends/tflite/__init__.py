"""A TFLite model as TOSA, through Arm's converter."""

import re
import subprocess
import sys
from importlib.util import find_spec

from ir_bridge.ir.dialects import IMPORTED
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.mlir.bindings import ir
from ir_bridge.mlir.parse import parse
from ir_bridge.mlir.read import Module, read

_CONVERTER = "tosa_converter_for_tflite"


def read_tflite(contents: bytes, name: str) -> Module:
    if not all(map(find_spec, (_CONVERTER, "tflite"))):
        hint = "in bufferize's folder, run `pip install '.[tflite]'` or `uv sync --extra tflite`"
        raise BufferizeError("reading a TFLite model needs the extra 'tflite'", name, hint)
    module = parse(_converted(contents, name), name)
    module.operation.attributes[IMPORTED] = ir.UnitAttr.get(module.context)
    return read(module, name)


def _converted(contents: bytes, name: str) -> str:
    """In a process of its own, since it brings another MLIR, and aborts on some models."""
    command = [sys.executable, "-P", "-m", f"{_CONVERTER}.cli", "--text"]
    done = subprocess.run(command, input=contents, capture_output=True, check=False)
    if done.returncode == 0:
        return done.stdout.decode()
    reason = found[1] if (found := re.search(r"error: (.*)", done.stderr.decode(errors="replace"))) else "it crashed"
    raise BufferizeError(f"Arm's converter cannot lower this TFLite model: {reason[:300]}", name)

"""MLIR's own bufferizer, sound and sabotaged, as targets for the tests of the testing tools."""

import os
import re

from ir_bridge.execute.reader import parse
from ir_bridge.mlir import bindings as mlir

OPTIONS = (
    "bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map allow-return-allocs-from-loops"
)
COMMAND = f"mlir-opt-22 '--one-shot-bufferize={OPTIONS}'"
# Straight-line kinds of step that One-Shot does not miscompile.
PLAIN = {
    "operand",
    "return",
    "fill",
    "copy",
    "insert",
    "extract",
    "extract-slice",
    "insert-slice",
    "binary",
    "matmul",
    "pad",
    "concat",
}


def one_shot(text):
    module = parse(text)
    mlir.run_passes(module, f"one-shot-bufferize{{{OPTIONS}}}")
    return str(module)


def without_first_copy(text):
    return re.sub(r"memref\.copy .*", "", one_shot(text), count=1)


def dies_on_pad(text):
    if "tensor.pad" in text:
        os._exit(3)
    if "tensor.concat" in text:
        raise LookupError("no concat")
    return one_shot(text)

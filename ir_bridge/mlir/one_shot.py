"""MLIR's One-Shot Bufferize, as a peer to compare with. Nothing on the main path uses it."""

from ir_bridge.ir.errors import BufferizeError
from ir_bridge.mlir.bindings import ir, run_passes
from ir_bridge.mlir.parse import first_diagnostic, parse
from ir_bridge.mlir.printing import to_text

SETTINGS = {
    "bottom-up": "analysis-heuristic=bottom-up",
    "top-down": "analysis-heuristic=top-down",
    "bottom-up-from-terminators": "analysis-heuristic=bottom-up-from-terminators",
    "copy-before-write": "copy-before-write",
}
_PIPELINE = """
    convert-elementwise-to-linalg, eliminate-empty-tensors,
    one-shot-bufferize{{{setting} bufferize-function-boundaries allow-return-allocs-from-loops
        function-boundary-type-conversion=identity-layout-map}},
    canonicalize, cse, canonicalize, func.func(buffer-loop-hoisting),
    buffer-deallocation-pipeline, convert-bufferization-to-memref, func.func(optimize-allocation-liveness)"""


def one_shot(text: str, setting: str, name: str) -> str | BufferizeError:
    """The memref program, or why there is none. It may crash, so call it in a process of its own."""
    module = parse(text, name)
    try:
        run_passes(module, _PIPELINE.format(setting=SETTINGS[setting]))
    except ir.MLIRError as error:
        return first_diagnostic(error, name)
    return to_text(module)

"""The plans as tensor IR, for a pipeline that keeps One-Shot Bufferize and takes only our decisions."""

from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from bufferize.options import Options
from bufferize.pipeline.planning import Planner
from ir_bridge.emit.tensor import emit_tensor_function, with_functions
from ir_bridge.mlir.build import build
from ir_bridge.mlir.read import Module

# Strided views, overlapping moves, alternating buffers, borrowed storage and slabs have no form on tensors.
MEMREF_ONLY_RULES = ("remap", "orders", "shift", "swap", "reuse", "arms", "bounds", "slabs")
_OWN_RULES = Path(str(files("bufferize.rules") / "targets" / "tensor-output.egg"))


def tensor_options(options: Options) -> Options:
    """The options under which to plan for `emit_tensor`."""
    without = tuple(dict.fromkeys((*options.without, *MEMREF_ONLY_RULES)))
    return replace(options, without=without, rules=tuple(dict.fromkeys((*options.rules, _OWN_RULES))), arena=False)


def emit_tensor(module: Module, planner: Planner) -> Any:
    functions = {source: emit_tensor_function(planned.plan) for source, planned in planner.planned.items()}
    return build(replace(module, op=with_functions(module.op, functions)))

"""Turn checked plans into tensor IR that leads One-Shot Bufferize to the same buffers."""

from collections.abc import Mapping
from dataclasses import replace

from ir_bridge.emit.tensor.copies import with_copies
from ir_bridge.emit.tensor.straight import straight_function
from ir_bridge.emit.tensor.views import Inexpressible
from ir_bridge.ir.ops import Block, Op
from ir_bridge.model.plan import Plan

__all__ = ["emit_tensor_function", "with_functions"]


def emit_tensor_function(plan: Plan) -> Op:
    try:
        return straight_function(plan)
    except Inexpressible:
        return with_copies(plan)


def with_functions(op: Op, functions: Mapping[Op, Op]) -> Op:
    """The module with these functions replaced, at any depth. Globals and declarations stay on tensors."""
    if op in functions or not op.has_tensors:
        return functions.get(op, op)
    regions = [
        [Block(block.arguments, [with_functions(child, functions) for child in block.ops]) for block in region]
        for region in op.regions
    ]
    return replace(op, regions=regions)

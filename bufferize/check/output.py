"""Check what only the emitted ops can show: no tensor is left, and each loop has the kind that it had."""

import re
from collections.abc import Mapping

from ir_bridge.ir.errors import BufferizeError, CheckError
from ir_bridge.ir.ops import Op, walk
from ir_bridge.ir.types import MemRefType
from ir_bridge.mlir.read import Module
from ir_bridge.model.behaviour import Access
from ir_bridge.model.plan import Plan
from ir_bridge.model.settings import Settings

_TENSOR = re.compile(r"(?<![\w.])tensor<")


def check_output(output: Module, plans: Mapping[Op, Plan], settings: Settings) -> None:
    splits = {op: factors for plan in plans.values() for op, factors in plan.splits.items()}
    harmless: set[str] = set()
    for op in walk(output.op.blocks):
        if op.name == "linalg.generic" and op.source and (fault := _changed(op, op.source, splits.get(op.source, {}))):
            raise CheckError(f"the checker rejects the output: '{op.name}' {fault}", output.locate(op))
        values = (
            [*op.results, *(value for block in op.blocks for value in block.arguments)] if op.regions else op.results
        )
        for value in () if settings.may_leave_tensors else values:
            if type(value.type) is not MemRefType and value.type.text not in harmless:
                if _TENSOR.search(value.type.text):
                    hint = "pass --allow-unknown-ops to keep it on tensors"
                    raise BufferizeError(f"cannot bufferize '{op.name}': a tensor is left", output.locate(op), hint)
                harmless.add(value.type.text)


def _changed(made: Op, source: Op, splits: Mapping[int, tuple[int, ...]]) -> str:
    assert isinstance(source.behaviour, Access) and source.behaviour.loops
    loops = source.behaviour.loops
    if source.name == "linalg.generic":
        reduces = ["reduction" in str(kind) for kind in source.attributes["iterator_types"]]
        if lost := source.attributes.keys() - made.attributes.keys():
            return f"has lost its attribute '{min(lost)}'"
    else:
        outputs = [expression for mapping in loops.maps[loops.inputs :] for expression in mapping.results]
        reduces = [("variable", loop, ()) not in outputs for loop in range(len(loops.sizes))]
    expected = [kind for loop, kind in enumerate(reduces) for _ in splits.get(loop, (1,))]
    found = ["reduction" in kind for kind in made.attributes["iterator_types"]]
    return "" if found == expected else "has other iterator types than in the input"

"""What one call of each entry point uses, whether or not that function has tensors."""

from collections.abc import Mapping

from bufferize.cost.outside import Outside
from bufferize.options import Options
from bufferize.pipeline.planned import Planned, entry_points
from ir_bridge.describe.symbol_tables import is_public, symbol_tables
from ir_bridge.ir.ops import Op
from ir_bridge.mlir.read import Module
from ir_bridge.model.function import Usage
from ir_bridge.model.memory import Memory


def footprints(module: Module, planned: Mapping[Op, Planned], options: Options) -> dict[Op, Usage]:
    """For each function that is public or uncalled."""
    known, found = {source: one.best.usage for source, one in planned.items()}, dict[Op, Usage]()
    for table in symbol_tables(module, leaves_unknown=True):
        memory = Memory(table.symbols)
        outside, calls = Outside(module, memory, options, options.price, known), memory.calls
        found |= {op: outside.function(op) for op in calls.functions if is_public(op) or op not in calls.called}
    return found or {source: known[source] for source in entry_points(planned)}

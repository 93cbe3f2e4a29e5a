"""Keep the private functions that pins or a saved plan decide about, where they would otherwise be inlined."""

from bufferize.options import Options
from bufferize.steering.pins import pin_texts
from bufferize.steering.planfile import saved_options
from bufferize.steering.selections import function_of
from ir_bridge.describe.inlining import INLINED
from ir_bridge.describe.symbol_tables import SymbolTable, function_labels
from ir_bridge.ir.attributes import string
from ir_bridge.ir.ops import Op, walk
from ir_bridge.mlir.read import Module


def decided_helpers(module: Module, table: SymbolTable, options: Options) -> set[Op]:
    """Those with a decision of their own, or at a call. None, if the decisions are about an inlined program."""
    identifiers = [*(saved_options(options, module) or ()), *pin_texts(options), *options.forbid]
    sites = {(function_of(one), one.split("/")[-2].partition(".")[0]) for one in identifiers if "/" in one}
    if any(INLINED in op for _, op in sites):
        return set()
    labels, named = function_labels(module), {function for function, _ in sites}
    functions = [function for name in table.calls if (function := table.symbols[name]) in labels]
    ops = (op for f in functions for n, op in enumerate(walk(f.blocks)) if (labels[f], op.label or str(n)) in sites)
    called = {table.symbols[string(op, "callee")] for op in ops if op.name == "func.call"}
    return called | {function for function in functions if labels[function] in named}

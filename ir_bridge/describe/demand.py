"""Find the private functions of whose work only a slice is read. Once they are inlined, rules can narrow them."""

from collections.abc import Mapping

from ir_bridge.describe.symbol_tables import SymbolTable
from ir_bridge.ir.attributes import string
from ir_bridge.ir.ops import Op, Value, used_values
from ir_bridge.ir.types import TensorType
from ir_bridge.mlir.read import MAPS

_RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape", "tensor.cast")
_NO_WORK = ("arith.constant", "linalg.fill")


def partly_read_helpers(table: SymbolTable) -> set[Op]:
    """Those with a computed result that is only sliced, or that only slice a computed argument."""
    functions = {name: table.symbols[name] for names in table.components for name in names}  # Callees first.
    functions = {name: function for name, function in functions.items() if len(function.blocks) == 1}
    if not any(name in table.called for name in functions):
        return set()
    sliced: dict[str, set[int]] = {}  # The positions of the arguments of which each function reads only slices.
    for name, function in functions.items():
        partly = _partly_read(function, sliced, set())
        sliced[name] = {n for n, argument in enumerate(function.body.arguments) if argument in partly}
    found: set[Op] = set()
    results: dict[str, set[int]] = {name: set() for name in functions}
    fed: dict[str, set[int]] = {name: set() for name in functions}
    for name, function in reversed(functions.items()):
        returned, arguments = function.body.terminator.operands, function.body.arguments
        partly = _partly_read(function, sliced, {returned[n] for n in results[name]})
        computed = {arguments[n] for n in fed[name]}
        for op in function.body.ops:
            if _computes(op) or op.name == "func.call" or (op.name in _RESHAPES and op.operands[0] in computed):
                computed.update(op.results)
            if op.name == "func.call" and (callee := string(op, "callee")) in functions:
                results[callee] |= {n for n, result in enumerate(op.results) if result in partly}
                fed[callee] |= {n for n, operand in enumerate(op.operands) if operand in partly & computed}
        if fed[name] or any(returned[n] in partly and returned[n] in computed for n in results[name]):
            found.add(function)
    return found


def _computes(op: Op) -> bool:
    is_structured = MAPS in op.attributes or (op.name.startswith(("arith.", "math.")) and op.has_tensors)
    return is_structured and len(op.results) == 1 and op.name not in _NO_WORK


def _partly_read(function: Op, sliced: Mapping[str, set[int]], returned: set[Value]) -> set[Value]:
    """The tensors of its body all of whose uses lead to slices."""
    some, whole = set[Value](), set[Value]()
    for op in reversed(function.body.ops):
        passes_on = (_computes(op) or op.name in _RESHAPES) and op.result in some and op.result not in whole
        is_slice = op.name == "tensor.extract_slice" and op.result.type != op.operands[0].type
        parameters = sliced.get(string(op, "callee"), set()) if op.name == "func.call" else set()
        for slot, value in enumerate(used_values(op)):
            if isinstance(value.type, TensorType) and op.name != "tensor.dim":
                is_part = slot < len(op.operands) and (passes_on or is_slice or slot in parameters)
                (some if is_part or (op is function.body.terminator and value in returned) else whole).add(value)
    return some - whole

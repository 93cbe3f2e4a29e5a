"""Let the callers of public functions pass the buffers for their tensor results."""

from dataclasses import replace
from typing import Any

from ir_bridge.describe.calls import declared_type
from ir_bridge.describe.symbol_tables import SymbolTable, is_public
from ir_bridge.ir.attributes import dictionaries, string
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Block, Op, Value, walk
from ir_bridge.ir.types import BOOLEAN, INDEX, TensorType
from ir_bridge.mlir.bindings import ir
from ir_bridge.mlir.read import SIGNATURE, Module
from ir_bridge.model.settings import Settings
from ir_bridge.model.sizes import MAX_DIM, declared_bounds

RESULT = "bufferize.result"
CHECKS = "bufferize.checks"  # On the assertion of a result's size: the position of its out parameter.


def add_out_params(module: Module, table: SymbolTable, settings: Settings) -> None:
    """Each result becomes a request to materialize it, so the rules can produce it in place."""
    for name in list(table.calls):
        function = table.symbols[name]
        results = function.attributes[SIGNATURE][1]
        if len(function.blocks) == 1 and is_public(function) and any(isinstance(kind, TensorType) for kind in results):
            if any(isinstance(kind, TensorType) and kind.shape is None for kind in results):
                raise BufferizeError("an unranked result cannot be an out parameter", module.locate(function))
            if name in table.called:
                split_off_body(module, table, name)
            _redirect_results(function, settings)


def split_off_body(module: Module, table: SymbolTable, name: str) -> None:
    """Calls inside the module go on to a private function with the old signature."""
    function, inner = table.symbols[name], f"{name}_body"
    while inner in table.symbols:
        inner += "_"
    with module.context:
        names = {"sym_name": ir.StringAttr.get(inner), "sym_visibility": ir.StringAttr.get("private")}
        callee = ir.FlatSymbolRefAttr.get(inner)
    table.symbols[inner] = body = replace(function, attributes=function.attributes | names)
    body.body.owner = body
    if declared_bounds(function):  # They hold for callers outside the module.
        marks = dictionaries(function, "arg_attrs", 0)
        body.attributes["arg_attrs"] = [{key: mark for key, mark in own.items() if key != MAX_DIM} for own in marks]
    for op in walk(table.op.blocks):
        if op.name == "func.call" and string(op, "callee") == name:
            op.attributes["callee"] = callee
    table.calls = {caller: [inner if c == name else c for c in callees] for caller, callees in table.calls.items()}
    table.calls[inner], table.calls[name] = table.calls[name], [inner]
    arguments, results = ([Value(kind) for kind in kinds] for kinds in function.attributes[SIGNATURE])
    call = Op("func.call", arguments, results, {"callee": callee}, [], function.location, has_tensors=True)
    done = Op("func.return", list(results), location=function.location, has_tensors=True)
    function.regions = [[Block(list(arguments), [call, done], function)]]
    table.op.body.ops.insert(table.op.body.ops.index(function), body)


def _redirect_results(function: Op, settings: Settings) -> None:
    inputs, results = function.attributes[SIGNATURE]
    body, done = function.body, function.body.terminator
    marks, result_marks = (
        dictionaries(function, "arg_attrs", len(inputs)),
        dictionaries(function, "res_attrs", len(results)),
    )
    kept = [number for number, kind in enumerate(results) if not isinstance(kind, TensorType)]
    for number, value in enumerate(done.operands):
        if isinstance(value.type, TensorType):
            body.arguments.append(target := Value(declared_type(value.type, {}, settings)))
            marks.append(result_marks[number] | {RESULT: "unit"})
            if settings.freestanding:
                body.ops[-1:-1] = _size_checks(value, target, len(body.arguments) - 1, done)
            flags = {"restrict": "unit", "writable": "unit"}
            store = Op("bufferization.materialize_in_destination", [value, target], [], flags, [], done.location)
            store.has_tensors = True
            body.ops.insert(-1, store)
    done.operands, done.has_tensors = [done.operands[number] for number in kept], False
    signature = [argument.type for argument in body.arguments], [results[number] for number in kept]
    lists = {"arg_attrs": marks, "res_attrs": [result_marks[number] for number in kept]}
    function.attributes = function.attributes | lists | {SIGNATURE: signature}


def _size_checks(result: Value, target: Value, position: int, done: Op) -> list[Op]:
    ops: list[Op] = []

    def add(name: str, operands: list[Value], kind: Any, **attributes: Any) -> Value:
        ops.append(op := Op(name, operands, [Value(kind)], attributes, [], done.location))
        op.result.owner, op.has_tensors = op, result in operands
        return op.result

    with done.location.context:
        for axis in (axis for axis, size in enumerate(result.tensor.shape or ()) if size is None):
            at = add("arith.constant", [], INDEX, value=ir.IntegerAttr.get(ir.IndexType.get(), axis))
            sizes = [add("tensor.dim", [result, at], INDEX), add("memref.dim", [target, at], INDEX)]
            holds = add("arith.cmpi", sizes, BOOLEAN, predicate=ir.Attribute.parse("0 : i64"))
            message = ir.StringAttr.get(f"dimension {axis} of argument {position} must be that of the result")
            ops.append(Op("cf.assert", [holds], [], {"msg": message, CHECKS: f"{position} : i64"}, [], done.location))
    return ops

"""Change the attributes of a module that has been read, and leave the MLIR behind it as it is."""

from ir_bridge.ir.attributes import dictionaries
from ir_bridge.ir.ops import Op
from ir_bridge.mlir.bindings import ir
from ir_bridge.mlir.read import Module


def mark_writable(module: Module, function: Op, position: int) -> None:
    marks = [dict(own) for own in dictionaries(function, "arg_attrs", len(function.body.arguments))]
    with module.context:
        marks[position]["bufferization.writable"] = ir.BoolAttr.get(True)
        function.attributes["arg_attrs"] = ir.ArrayAttr.get([ir.DictAttr.get(own) for own in marks])


def set_flag(module: Module, op: Op, name: str, present: bool) -> None:
    if present:
        op.attributes[name] = ir.UnitAttr.get(module.context)
    else:
        op.attributes.pop(name, None)

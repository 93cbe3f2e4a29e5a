"""C extends a narrow integer to a whole register where it is passed or returned. LLVM does so only on request."""

from typing import Any

from ir_bridge.mlir.bindings import ir


def extend_narrow_integers(module: Any) -> None:
    """In all that goes to C: the single result of a definition, and the arguments of a declaration."""
    for op in (view.operation for view in module.operation.regions[0].blocks[0].operations):
        if op.name == "func.func":
            signature = op.attributes["function_type"].value
            with module.context:
                if not len(op.regions[0].blocks):
                    _mark(op, "arg_attrs", signature.inputs)
                elif len(signature.results) == 1 and "llvm.emit_c_interface" in op.attributes:
                    _mark(op, "res_attrs", signature.results)


def _mark(function: Any, name: str, kinds: list[Any]) -> None:
    marks = [{entry.name: entry.attr for entry in own} for own in function.attributes.get(name, [[]] * len(kinds))]
    for kind, own in zip(kinds, marks, strict=True):
        if isinstance(kind, ir.IntegerType) and kind.width < 32 and not own.keys() & {"llvm.signext", "llvm.zeroext"}:
            own["llvm.zeroext" if kind.is_unsigned or kind.width == 1 else "llvm.signext"] = ir.UnitAttr.get()
    if any(marks):
        function.attributes[name] = ir.ArrayAttr.get([ir.DictAttr.get(own) for own in marks])

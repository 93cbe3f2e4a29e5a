"""Run the front ends on a copy of a module, with their dialects loaded."""

import re
from collections.abc import Callable
from typing import Any

from ir_bridge.frontends.builder import named
from ir_bridge.frontends.refusals import Unsupported
from ir_bridge.frontends.scalars import scalarize_bodies
from ir_bridge.frontends.stablehlo import lower_stablehlo
from ir_bridge.frontends.tm_tensor import lower_tm_tensor
from ir_bridge.frontends.tosa import lower_tosa
from ir_bridge.ir.attributes import is_donor
from ir_bridge.ir.dialects import IMPORTED, NOT_LOWERED
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.mlir.bindings import ir, new_context
from ir_bridge.mlir.parse import first_diagnostic
from ir_bridge.mlir.printing import to_text
from ir_bridge.mlir.read import Module

_HIDDEN = "bufferize_kept."  # No pass touches an op of an unknown dialect.
_WRITABLE = "bufferization.writable"


def lower(
    module: Module,
    exported: set[str],
    kept: set[str],
    donates: Callable[[str, int], bool],
    bounded_axes: Callable[[str], set[int]],
    lower_elements: Callable[[Any], None] | None,
) -> Any:
    # A terminator goes with its op.
    dialects = {name.partition(".")[0] for name in exported - kept if not name.endswith((".yield", ".return"))}
    hidden = {name: _HIDDEN + name for name in kept if dialects}
    try:
        if dialects and (hidden or not all(map(module.context.is_registered_operation, exported))):
            copy = _moved(module.op.original, hidden, with_exporters=True)
        else:
            copy = module.op.original.clone(ip=False).operation
        with copy.context:
            if "tm_tensor" in dialects:
                lower_tm_tensor(copy)
            if "tosa" in dialects:
                lower_tosa(copy, bounded_axes)
            if dialects - {"tm_tensor", "tosa"}:
                lower_stablehlo(copy)
            if lower_elements:
                lower_elements(copy)
            scalarize_bodies(copy)
            if is_imported := IMPORTED in module.op.attributes:
                del copy.operation.attributes[IMPORTED]
            for function in named(copy, "func.func") if dialects or is_imported else ():
                _protect_arguments(function, donates)
        # Where its dialect is unknown, an op that `--ops` describes may take memrefs.
        return _moved(copy, {alias: name for name, alias in hidden.items()}, with_exporters=False) if kept else copy
    except ir.MLIRError as error:
        raise _refusal(first_diagnostic(error, module.name)) from None
    except Unsupported as error:
        raise error.in_file(module.name) from None


def _protect_arguments(function: Any, donates: Callable[[str, int], bool]) -> None:
    """An exported program updates nothing in place, even where a lowering has made an argument an init."""
    attributes, visibility = function.attributes, function.attributes.get("sym_visibility")
    if not len(function.regions[0].blocks) or (visibility is not None and visibility.value != "public"):
        return
    types = attributes["function_type"].value.inputs
    marks = [{entry.name: entry.attr for entry in own} for own in attributes.get("arg_attrs", [[]] * len(types))]
    for position, (kind, own) in enumerate(zip(types, marks, strict=True)):
        is_donated = is_donor(own) or donates(attributes["sym_name"].value, position)
        if isinstance(kind, ir.RankedTensorType) and not is_donated:
            own.setdefault(_WRITABLE, ir.BoolAttr.get(False))
    if any(marks):
        attributes["arg_attrs"] = ir.ArrayAttr.get([ir.DictAttr.get(own) for own in marks])


def _moved(module: Any, names: dict[str, str], with_exporters: bool) -> Any:
    """The module in a new context, with some ops renamed."""
    text = to_text(module, generic=True, debuginfo=True)
    text = re.sub(r'"([\w.]+)"\(', lambda found: f'"{names.get(found[1], found[1])}"(', text) if names else text
    context = new_context(with_exporters)
    context.allow_unregistered_dialects = True
    return ir.Module.parse(text, context)


def _refusal(error: BufferizeError) -> BufferizeError:
    if failed := re.match(r"failed to legalize operation '(\S+)'", error.message):
        return BufferizeError(f"cannot bufferize '{failed[1]}': {NOT_LOWERED[0]}", error.location, NOT_LOWERED[1])
    return error

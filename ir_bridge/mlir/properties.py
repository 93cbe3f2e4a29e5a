"""The properties, `<{…}>`, that the bindings do not list among an op's attributes.

Those are all properties of an unregistered op, and those of a registered one that are stored as plain C++ values, such
as the `nsw` of `llvm.add`. Only the op's text shows them.
"""

import re
from collections.abc import Sequence
from typing import Any

from ir_bridge.ir.attributes import quoted
from ir_bridge.mlir.bindings import ir

PROPERTIES = "bufferize.properties"  # Their text travels among the op's attributes, under this name.

_STRING = r'"(?:[^"\\]|\\.)*"'
_BEFORE_THEM = re.compile(rf"[^\"]*{_STRING}\([^)]*\)(?:\[[^\]]*\])? (?=<)")
_TOKEN = re.compile(rf"{_STRING}|->|[<>]= |[<>]")


def hides_properties(name: str, context: Any) -> bool:
    """A property that is no attribute always has a value, so even a blank op shows it."""
    if not context.is_registered_operation(name):
        return True
    blank = ir.Operation.create(name, loc=ir.Location.unknown(context), ip=False).operation
    text = _properties_text(blank)
    return bool(text) and any(entry.name not in blank.attributes for entry in ir.Attribute.parse(text[1:-1], context))


def read_properties(op: Any) -> dict[str, str]:
    """As an entry for the op's attributes, if it has any."""
    alone = op.clone(ip=False)  # In its place, it would number all the values of its function to print.
    text = _properties_text(alone)
    alone.erase()
    return {PROPERTIES: text} if text else {}


def _properties_text(op: Any) -> str:
    text: str = op.get_asm(print_generic_op_form=True, use_local_scope=True, skip_regions=True, assume_verified=True)
    depth = 0
    if before := _BEFORE_THEM.match(text):
        for token in _TOKEN.finditer(text, before.end()):
            if not (depth := depth + (token[0] == "<") - (token[0] == ">")):
                return text[before.end() : token.end()]
    return ""


def create_with_properties(
    properties: str,
    name: str,
    types: Sequence[Any],
    operands: Sequence[Any],
    attributes: dict[str, Any],
    successors: Sequence[Any],
    regions: int,
    location: Any,
    point: Any,
) -> Any:
    """Like `Operation.create`. The op is parsed with stand-ins for its operands and successors."""
    arguments = ", ".join(f"%a{n}: {operand.type}" for n, operand in enumerate(operands))
    uses = ", ".join(f"%a{n}" for n in range(len(operands)))
    targets = f"[{', '.join('^exit' for _ in successors)}]" if successors else ""
    bodies = f"({', '.join(['{}'] * regions)})" if regions else ""
    signature = ir.FunctionType.get([operand.type for operand in operands], list(types))
    text = f"{quoted(name)}({uses}){targets} {properties} {bodies} : {signature}"
    inputs = ir.FunctionType.get(signature.inputs, [])
    end = "llvm.unreachable"  # The context may allow no unregistered op.
    blocks = f"^entry({arguments}): {text} {f'^exit: {end}' if successors else end}"
    holder = ir.Operation.parse(
        f'"func.func"() <{{sym_name = "f", function_type = {inputs}}}> ({{ {blocks} }}) : () -> ()'
    )
    op = holder.regions[0].blocks[0].operations[0].operation
    for number, operand in enumerate(operands):
        op.operands[number] = operand
    for number, successor in enumerate(successors):
        op.successors[number] = successor
    for key, attribute in attributes.items():
        op.attributes[key] = attribute
    op.location = location or ir.Location.unknown()
    point.insert(op.detach_from_parent())
    return op

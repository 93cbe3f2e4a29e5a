"""The properties, `<{…}>`, of an unregistered op. The bindings reach them only through the op's text."""

import re
from collections.abc import Sequence
from typing import Any

from ir_bridge.ir.attributes import quoted
from ir_bridge.mlir.bindings import ir

PROPERTIES = "bufferize.properties"  # Their text travels among the op's attributes, under this name.

_STRING = r'"(?:[^"\\]|\\.)*"'
_BEFORE_THEM = re.compile(rf"[^\"]*{_STRING}\([^)]*\)(?:\[[^\]]*\])? (?=<)")
_TOKEN = re.compile(rf"{_STRING}|->|[<>]= |[<>]")


def read_properties(op: Any) -> dict[str, str]:
    """As an entry for the op's attributes, if it has any."""
    alone = op.clone(ip=False)  # In its place, it would number all the values of its function to print.
    text = alone.get_asm(print_generic_op_form=True, use_local_scope=True, skip_regions=True, assume_verified=True)
    alone.erase()
    depth = 0
    if before := _BEFORE_THEM.match(text):
        for token in _TOKEN.finditer(text, before.end()):
            if not (depth := depth + (token[0] == "<") - (token[0] == ">")):
                return {PROPERTIES: text[before.end() : token.end()]}
    return {}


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
    holder = ir.Operation.parse(
        f'"x.holder"() ({{ ^entry({arguments}): {text} ^exit: "x.end"() : () -> () }}) : () -> ()'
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

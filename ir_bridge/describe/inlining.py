"""Put the bodies of private functions in the place of their calls, so that one layout covers all their buffers."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from ir_bridge.describe.symbol_tables import SymbolTable, is_public
from ir_bridge.ir.attributes import string
from ir_bridge.ir.cloning import clone
from ir_bridge.ir.ops import Block, Op, Value, label_ops, walk
from ir_bridge.ir.types import TensorType
from ir_bridge.mlir.read import SIGNATURE
from ir_bridge.mlir.symbols import symbol_uses
from ir_bridge.model.sizes import declared_bounds

MOST_ADDED = 200_000  # Ops. Calls that nest can multiply a program's size.
INLINED = "+"  # In a label, between the call's and that of the op in the callee.


def has_dynamic_signature(function: Op) -> bool:
    inputs, results = function.attributes[SIGNATURE]
    return any(isinstance(kind, TensorType) and None in (kind.shape or ()) for kind in (*inputs, *results))


def inline_helpers(table: SymbolTable, is_wanted: Callable[[Op, Op, Op], bool]) -> list[tuple[Op, Op]]:
    """`is_wanted` gets a function, a call in it, and the callee. Returns the calls that have gone, with theirs."""
    inlined: dict[str, Op] = {}
    gone: list[tuple[Op, Op]] = []
    room = MOST_ADDED - sum(INLINED in op.label for op in walk(table.op.blocks))

    def chosen(function: Op, call: Op) -> Op | None:
        callee = inlined.get(string(call, "callee")) if call.name == "func.call" else None
        return callee if callee and is_wanted(function, call, callee) else None

    for names in table.components:
        for function in (table.symbols[name] for name in names):
            label_ops(function)
            renamed, used = dict[Value, Value](), list[Op]()
            for block in [block for op in (function, *walk(function.blocks)) for block in op.blocks]:
                room = _inline_calls(block, block is function.body, partial(chosen, function), renamed, used, room)
            gone += [(function, call) for call in used]
            for op in walk(function.blocks) if renamed else ():
                op.operands = [_resolved(operand, renamed) for operand in op.operands]
        if can_be_inlined(table, names):
            inlined[names[0]] = table.symbols[names[0]]
    _drop_unused(table, {string(call, "callee") for _, call in gone})
    return gone


def _resolved(value: Value, renamed: dict[Value, Value]) -> Value:
    while value in renamed:
        value = renamed[value]
    return value


def can_be_inlined(table: SymbolTable, component: list[str]) -> bool:
    """Not a recursive function. And some ops mean what they do only in a function of their own."""
    (name, *others), function = component, table.symbols[component[0]]
    if others or name in table.calls[name]:
        return False
    if is_public(function) or len(function.blocks) != 1 or function.body.terminator.name != "func.return":
        return False
    bound = (
        op.name == "memref.alloca" or (op.name == "bufferization.materialize_in_destination" and op.results)
        for op in walk(function.blocks)
    )
    return not ("no_inline" in function.attributes or declared_bounds(function) or any(bound))


def _inline_calls(
    block: Block,
    is_body: bool,
    chosen: Callable[[Op], Op | None],
    renamed: dict[Value, Value],
    used: list[Op],
    room: int,
) -> int:
    ops, block.ops = block.ops, []
    for op in ops:
        callee = chosen(op)
        inner = list(walk(callee.blocks)) if callee else []
        if not callee or len(inner) > room or "no_inline" in op.attributes or not (is_body or _may_nest(inner)):
            block.ops.append(op)
            continue
        room -= len(inner)
        used.append(op)
        values = dict(zip(callee.body.arguments, op.operands, strict=True))
        *copies, done = (clone(child, values) for child in callee.body.ops)
        renamed.update(zip(op.results, done.operands, strict=True))
        for copy in copies:
            copy.block = block
            for one in (copy, *walk(copy.blocks)):
                one.label = f"{op.label}{INLINED}{one.label}"
        block.ops += copies
        owner = block.owner if any(copy.has_tensors for copy in copies) else None
        while owner:
            owner.has_tensors, owner = True, owner.block.owner if owner.block else None
    return room


def _may_nest(ops: list[Op]) -> bool:
    """Affine loops and accesses take only values from the top of a function as symbols."""
    return not any(op.name.startswith("affine.") and not op.name.endswith((".apply", ".min", ".max")) for op in ops)


def _drop_unused(table: SymbolTable, inlined: set[str]) -> None:
    uses = Counter(symbol_uses(table.op) if inlined else ())
    for name in [name for names in reversed(table.components) for name in names if name in inlined]:
        if not uses[name]:
            uses.subtract(symbol_uses(function := table.symbols[name]))
            for block in table.op.blocks:
                block.ops = [op for op in block.ops if op is not function]

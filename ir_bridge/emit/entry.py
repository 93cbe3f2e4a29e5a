"""The function that is called from outside, and its name."""

from dataclasses import replace

from ir_bridge.describe.symbol_tables import is_public
from ir_bridge.ir.attributes import quoted, string
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Op
from ir_bridge.mlir.read import Module
from ir_bridge.mlir.symbols import symbol_uses
from ir_bridge.model.settings import Settings

C_ENTRY_NAME = "model"  # In C, `main` is taken.


def public_functions(module: Op) -> list[Op]:
    ops = (op for block in module.blocks for op in block.ops)
    return [op for op in ops if op.name == "func.func" and op.blocks and is_public(op)]


def _renaming(module: Op, settings: Settings) -> tuple[Op, str] | None:
    """`main`, or the only public function, with its new name."""
    functions = public_functions(module) if settings.entry_name or settings.freestanding else []
    main = next((function for function in functions if _name(function) == "main"), None)
    if not settings.entry_name:
        return (main, C_ENTRY_NAME) if main else None
    entry = main or (functions[0] if len(functions) == 1 else None)
    return (entry, settings.entry_name) if entry else None


def _name(op: Op) -> str:
    return "" if isinstance(op.attributes.get("sym_name"), str) else string(op, "sym_name")


def check_entry_name(module: Module, settings: Settings) -> None:
    if (renaming := _renaming(module.op, settings)) is None:
        if settings.entry_name:
            raise BufferizeError("--entry-name needs a public 'main', or only one public function", module.locate(None))
        return
    entry, name = renaming
    if name == _name(entry):
        return
    if rival := next((op for op in module.op.body.ops if _name(op) == name), None):
        hint = "give another name with --entry-name"
        raise BufferizeError(f"cannot name the entry point '{name}': that name is taken", module.locate(rival), hint)
    if _name(entry) in symbol_uses(module.op):
        raise BufferizeError(f"cannot rename '{_name(entry)}': the module refers to it", module.locate(entry))


def rename_entry(module: Op, settings: Settings) -> None:
    if renaming := _renaming(module, settings):
        entry, name = renaming
        renamed = replace(entry, attributes=entry.attributes | {"sym_name": quoted(name)}, original=None)
        module.body.ops[module.body.ops.index(entry)] = renamed

"""An MLIR module as text."""

from typing import Any


def to_text(module: Any, generic: bool = False, debuginfo: bool = False) -> str:
    text: str = module.operation.get_asm(
        print_generic_op_form=generic, enable_debug_info=debuginfo, assume_verified=True
    )
    return text if text.endswith("\n") else text + "\n"

"""An MLIR module as text or bytecode."""

from io import BytesIO
from typing import Any


def to_text(module: Any, generic: bool = False, debuginfo: bool = False) -> str:
    text: str = module.operation.get_asm(
        print_generic_op_form=generic, enable_debug_info=debuginfo, assume_verified=True
    )
    return text if text.endswith("\n") else text + "\n"


def serialize(module: Any, bytecode: bool, generic: bool, debuginfo: bool) -> memoryview:
    """Piece by piece into one buffer, so that large constants are held only once more."""
    output = BytesIO()
    if bytecode:
        module.operation.write_bytecode(output)
    else:
        flags = {"print_generic_op_form": generic, "enable_debug_info": debuginfo, "assume_verified": True}
        module.operation.print(file=output, binary=True, **flags)
        output.write(b"" if bytes(output.getbuffer()[-1:]) == b"\n" else b"\n")
    return output.getbuffer()

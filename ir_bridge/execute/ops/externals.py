"""A stand-in for external functions, which does all that `bufferization.access` allows.

Its results, and what it writes, are a hash of what it reads. On tensors and on their buffers it gives the same.
"""

import zlib
from typing import Any

import numpy as np

from ir_bridge.execute.interpreter import Interpreter
from ir_bridge.execute.memory import Buffer
from ir_bridge.execute.program import DYNAMIC, Function, Type
from ir_bridge.execute.values import Partial, garbage

_INVENTED_SIZE = 2


def _mixed_in(digest: int | None, value: Any) -> int | None:
    """None once anything undefined was read."""
    if digest is None or isinstance(value, Partial):
        return None
    return zlib.crc32(np.where(value == value, value, np.zeros_like(value)).tobytes(), digest)  # NaNs are all alike.


def _invented(digest: int | None, salt: int, wanted: Type, shape: tuple[int, ...]) -> Any:
    if digest is None:
        return garbage(shape, wanted.dtype)
    return (
        np.random.default_rng([digest, salt])
        .integers(0, 2 if wanted.element == "i1" else 16, shape, np.int8)
        .astype(wanted.dtype)[()]
    )


def call_external(machine: Interpreter, callee: Function, operands: list[Any]) -> list[Any]:
    digest: int | None = zlib.crc32(callee.name.encode())
    returnable: list[tuple[Type, Any]] = []
    # One argument after the other, so that it shows if a written one shares its buffer with a later one.
    for number, (wanted, value) in enumerate(zip(callee.inputs, operands, strict=True)):
        access = machine.module.externals[callee.name][number]
        if "read" in access:
            digest = _mixed_in(digest, value.read() if isinstance(value, Buffer) else value)
        if "write" in access and isinstance(value, Buffer):
            value.write(_invented(digest, number, wanted, value.shape))
        elif "write" in access:
            value = _invented(digest, number, wanted, value.shape)
        if access != "none" and wanted.kind in ("tensor", "memref"):
            returnable.append((wanted, value))

    results = []
    for number, wanted in enumerate(callee.outputs):
        alike = [value for given, value in returnable if given.element == wanted.element and wanted.admits(value.shape)]
        if alike and wanted.kind != "scalar" and zlib.crc32(callee.name.encode(), number) % 3:
            result = alike[0]
        else:
            sizes = (_INVENTED_SIZE if size == DYNAMIC else size for size in wanted.shape or ())
            result = _invented(digest, len(operands) + number, wanted, alike[0].shape if alike else tuple(sizes))
        results.append(_returned(machine, callee, wanted, result))
        returnable += [(wanted, results[-1])] * (wanted.kind in ("tensor", "memref"))
    return results


def _returned(machine: Interpreter, callee: Function, wanted: Type, value: Any) -> Any:
    """A buffer is returned as it is wherever the result's type can describe it."""
    if isinstance(value, Buffer) and wanted.kind == "memref" and value.conforms(wanted):
        return value
    contents = value.read() if isinstance(value, Buffer) else value
    if wanted.kind != "memref":
        return contents
    buffer = machine.memory.allocate("heap", f"a result of @{callee.name}", wanted, value.shape)
    buffer.write(contents)
    return buffer

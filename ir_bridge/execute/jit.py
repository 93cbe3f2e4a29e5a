"""Compile memref IR and call it in this process. Only a Worker should: bad IR takes the process with it."""

import ctypes
import functools
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ir_bridge.execute.errors import CannotRun
from ir_bridge.execute.lowering import lower
from ir_bridge.execute.memory import lay_out
from ir_bridge.execute.program import Module, Type
from ir_bridge.execute.reader import describe, parse
from ir_bridge.mlir import bindings as mlir

_GLOBAL_SENTINEL = 0xDEADBEEF  # The allocated pointer that MLIR's lowering gives to a global.
_ALIGNMENT = 64


@dataclass(frozen=True)
class Outcome:
    results: list[np.ndarray]
    arguments: list[np.ndarray]  # Their contents after the call.
    seconds: float


@functools.lru_cache(maxsize=1)
def _compiled(text: str, opt_level: int) -> tuple[Module, Any]:
    module = parse(text)
    described = describe(module, text)
    if described.has_tensors:
        raise CannotRun("the program still has tensors")
    for op in (op for function in described.functions.values() for op in function.op.walk()):
        if op.name == "func.call" and not described.functions[op.attributes["callee"]].op.regions[0]:
            raise CannotRun(f"@{op.attributes['callee']} is an external function")
    lower(module)
    return described, mlir.compile_module(module, opt_level)


def prepare(text: str, opt_level: int, name: str) -> None:
    _entry_point(text, opt_level, name)


def _entry_point(text: str, opt_level: int, name: str) -> Any:
    """The function behind the JIT's uniform signature: an array of pointers to its arguments and its result."""
    module, engine = _compiled(text, opt_level)
    function = module.function(name)
    for boundary in function.inputs + function.outputs:
        if boundary.shape is None or boundary.kind == "vector":
            raise CannotRun(f"{boundary.text} cannot be passed to or from native code")
    address = engine.raw_lookup(name)
    if not address:
        raise CannotRun(f"@{name} does not link")
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)


def call(text: str, opt_level: int, name: str, arguments: Sequence[Any]) -> Outcome:
    entry_point = _entry_point(text, opt_level, name)
    function = _compiled(text, opt_level)[0].function(name)
    arrays = function.convert(arguments)
    cells: list[np.ndarray] = []
    not_ours = {_GLOBAL_SENTINEL}
    for number, wanted in enumerate(function.inputs):
        if wanted.kind == "memref":
            arrays[number], descriptor = _place(arrays[number], wanted)
            cells += [np.array(word, np.int64) for word in descriptor]
            not_ours.add(descriptor[0])
        else:
            cells.append(arrays[number])
    fields = [(f"result{number}", _result_dtype(output)) for number, output in enumerate(function.outputs)]
    returned = np.zeros((), np.dtype(fields, align=True))
    pointers = np.array([cell.ctypes.data for cell in [*cells, returned]], np.uintp)
    address = pointers.ctypes.data

    start = time.perf_counter()
    entry_point(address)
    seconds = time.perf_counter() - start

    results, allocated = [], set()
    for (field, _), output in zip(fields, function.outputs, strict=True):
        result = returned[field]
        if output.kind == "memref":
            allocated.add(int(result[0]))
            result = _contents(result.tolist(), output.dtype)
        # LLVM defines only the lowest bit of a stored i1.
        results.append(np.array(result.view(np.uint8) & 1, bool) if output.element == "i1" else np.array(result))
    for pointer in allocated - not_ours:
        _c_library().free(ctypes.c_void_p(pointer))
    return Outcome(results, [np.array(array) for array in arrays], seconds)


def call_afresh(text: str, opt_level: int, name: str, arguments: Sequence[Any]) -> Outcome:
    """Compiles again, so that mutable globals start from their initial values."""
    _compiled.cache_clear()
    return call(text, opt_level, name, arguments)


def time_calls(text: str, opt_level: int, name: str, arguments: Sequence[Any], repeats: int) -> list[float]:
    return [call(text, opt_level, name, arguments).seconds for _ in range(repeats)]


@functools.cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


def _result_dtype(output: Type) -> np.dtype[Any]:
    return np.dtype((np.int64, 3 + 2 * len(output.shape or ()))) if output.kind == "memref" else output.dtype


def _place(contents: np.ndarray, wanted: Type) -> tuple[np.ndarray, list[int]]:
    """The contents in aligned storage of the wanted layout, and the descriptor of that."""
    strides, offset, length = lay_out(wanted, contents.shape)
    size = contents.itemsize
    storage = np.zeros((offset + length) * size + _ALIGNMENT, np.uint8)
    padding = -storage.ctypes.data % _ALIGNMENT
    byte_strides = [stride * size if length else 0 for stride in strides]
    array: np.ndarray = np.ndarray(contents.shape, contents.dtype, storage, padding + offset * size, byte_strides)
    array[...] = contents
    address = storage.ctypes.data + padding
    return array, [address, address, offset, *contents.shape, *strides]


def _contents(descriptor: list[int], dtype: np.dtype[Any]) -> np.ndarray:
    _, aligned, offset, *rest = descriptor
    shape, strides = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    if not all(shape):
        return np.empty(shape, dtype)
    first_bytes = (ctypes.c_uint8 * dtype.itemsize).from_address(aligned + offset * dtype.itemsize)
    first = np.ctypeslib.as_array(first_bytes).view(dtype)
    return np.lib.stride_tricks.as_strided(first, shape, [stride * dtype.itemsize for stride in strides]).copy()

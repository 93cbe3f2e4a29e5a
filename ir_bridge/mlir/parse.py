"""Parse MLIR text or bytecode, with one clear error for whatever is wrong."""

import re
import shlex
from pathlib import Path
from typing import Any

from ir_bridge.ir.dialects import EXPORTED, lowering_for
from ir_bridge.ir.errors import BufferizeError, SourceLocation
from ir_bridge.mlir.bindings import LLVM_VERSION, ir, new_context, read_portable_artifact
from ir_bridge.mlir.decode import file_location
from ir_bridge.mlir.limits import DEEPEST_NESTING as DEEPEST_NESTING
from ir_bridge.mlir.limits import MOST_OPS as MOST_OPS
from ir_bridge.mlir.limits import screen
from ir_bridge.mlir.old_spellings import spelling_hint

BYTECODE = b"ML\xefR"


def is_onnx(contents: bytes, name: str) -> bool:
    """A model starts with the tag of its IR version, which is no character of any text."""
    return contents.startswith(b"\x08") or name.lower().endswith(".onnx")


def is_tflite(contents: bytes, name: str) -> bool:
    """The file's identifier follows the offset of its root table."""
    return contents[4:8] == b"TFL3" or name.lower().endswith(".tflite")


def decode(contents: bytes, name: str) -> str | bytes:
    """Bytecode and models stay as they are."""
    if contents.startswith(BYTECODE) or is_onnx(contents, name) or is_tflite(contents, name):
        return contents
    try:
        return contents.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        where = SourceLocation(name, contents.count(b"\n", 0, error.start) + 1, 1)
        raise BufferizeError("the input is neither UTF-8 text nor MLIR bytecode", where) from None


def parse(source: str | bytes, name: str, may_be_empty: bool = False) -> Any:
    source = decode(source, name) if isinstance(source, bytes) else source.removeprefix("\ufeff")
    if isinstance(source, bytes):
        return _parse_bytecode(source, name)
    screen(source, name, may_be_empty)
    try:
        return _parse(source)
    except ir.MLIRError as error:
        raise first_diagnostic(error, name) from None


def _parse(source: str | bytes, with_exporters: bool = False) -> Any:
    """The exporters' dialects are loaded only for an input that cannot be read without them."""
    context = new_context(with_exporters)
    context.allow_unregistered_dialects = True
    try:
        return ir.Module.parse(source, context)
    except ir.MLIRError as error:
        lacks_one = rf"[Dd]ialect [`']({'|'.join(EXPORTED)})'"
        if with_exporters or not any(re.search(lacks_one, found.message) for found in error.error_diagnostics):
            raise
    return _parse(source, with_exporters=True)


def _parse_bytecode(source: bytes, name: str) -> Any:
    if not source.startswith(BYTECODE):
        model = "a TFLite" if is_tflite(source, name) else "an ONNX"
        raise BufferizeError(f"this is {model} model, where MLIR is needed", name)
    producer = source[len(BYTECODE) + 1 : 64].partition(b"\0")[0].decode(errors="replace")
    problem = f"this bytecode from {producer!r} is damaged, or of a version that the bundled MLIR cannot read"
    hint = "convert it to text with the tool that wrote it"
    try:
        if producer.startswith("StableHLO_v"):
            return read_portable_artifact(source)
        # An exporter's ops keep their attributes in a form that only their dialect can read, and nothing tells so.
        return _parse(source, any(f"{dialect}\0".encode() in source for dialect in EXPORTED))
    except ValueError:
        raise BufferizeError(problem, name, hint) from None
    except ir.MLIRError as error:
        if (release := re.match(r"MLIR(\d+)\.", producer)) and int(release[1]) != LLVM_VERSION:
            problem = (
                f"this bytecode is of LLVM version {release[1]}, and the bundled LLVM {LLVM_VERSION} cannot read it"
            )
            hint = f"convert it to text with that version: `mlir-opt-{release[1]} {shlex.quote(name)} -o text.mlir`"
        raise BufferizeError(f"{problem}: {first_diagnostic(error, name).message}", name, hint) from None


def first_diagnostic(error: Any, name: str, prefix: str = "") -> BufferizeError:
    if not error.error_diagnostics:
        return BufferizeError(prefix + str(error.message), SourceLocation(name, 1, 1))
    diagnostic = error.error_diagnostics[0]
    message = " ".join(diagnostic.message.split())
    where = file_location(ir.Location.from_attr(diagnostic.location.attr, diagnostic.location.context), name)
    if missing := re.match(r"Dialect `(\w+)' not found for custom op '(\S+)'", message):
        if hint := lowering_for(missing[1]):
            return BufferizeError(f"cannot bufferize '{missing[2]}': it is not lowered to linalg yet", where, hint)
        return BufferizeError(message, where, "an op of an unknown dialect must be written in generic form")
    return BufferizeError(prefix + message, where if where.line else SourceLocation(name, 1, 1), spelling_hint(message))


def read_file(path: Path) -> str | bytes:
    """Text, or bytecode."""
    try:
        return decode(path.read_bytes(), str(path))
    except OSError as error:
        raise BufferizeError(f"cannot read the input: {error.strerror}", str(path)) from None

"""Parse MLIR text or bytecode, with one clear error for whatever is wrong."""

import re
from array import array
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from ir_bridge.ir.dialects import lowering_for
from ir_bridge.ir.errors import BufferizeError, SourceLocation
from ir_bridge.mlir.bindings import ir, new_context
from ir_bridge.mlir.decode import file_location

MOST_OPS = 500_000
DEEPEST_NESTING = 256
BYTECODE = b"ML\xefR"

_DEEPEST_BRACKETS = 4 * DEEPEST_NESTING  # A region in generic form takes two, and attributes take more.
_IGNORED = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"|//[^\r\n]*|->|>=|<=')
_DEFINITION = re.compile(r"^[ \t]*%[^\s=]+ =", re.MULTILINE)
_STEPS = bytes(1 if byte in b"([{<" else 255 if byte in b")]}>" else 0 for byte in range(256))


def decode(contents: bytes, name: str) -> str | bytes:
    """Bytecode stays as it is."""
    try:
        return contents if contents.startswith(BYTECODE) else contents.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        where = SourceLocation(name, contents.count(b"\n", 0, error.start) + 1, 1)
        raise BufferizeError("the input is neither UTF-8 text nor MLIR bytecode", where) from None


def parse(source: str | bytes, name: str, may_be_empty: bool = False) -> Any:
    source = decode(source, name) if isinstance(source, bytes) else source.removeprefix("\ufeff")
    if isinstance(source, str):
        _screen(source, name, may_be_empty)
    context = new_context()
    context.allow_unregistered_dialects = True
    try:
        return ir.Module.parse(source, context)
    except ir.MLIRError as error:
        if isinstance(source, str):
            raise first_diagnostic(error, name) from None
        producer = source[len(BYTECODE) + 1 : 64].partition(b"\0")[0].decode(errors="replace")
        message = f"this bytecode from {producer!r} is damaged, or of a version that the bundled MLIR cannot read"
        hint = "convert it to text with the mlir-opt that wrote it"
        raise BufferizeError(f"{message}: {first_diagnostic(error, name).message}", name, hint) from None


def past_limit(limit: str, where: SourceLocation) -> BufferizeError:
    return BufferizeError(f"the input exceeds the limit of {limit}", where)


def _screen(text: str, name: str, may_be_empty: bool) -> None:
    """MLIR's parser would overflow its stack on deep nesting, and take long over too many ops."""
    code, start = _IGNORED.sub("", text), SourceLocation(name, 1, 1)
    if not (may_be_empty or code.strip()):
        raise BufferizeError("the input is empty", start)
    if next(islice(_DEFINITION.finditer(code), MOST_OPS, None), None):
        raise past_limit(f"{MOST_OPS:,} ops", start)
    steps = array("b", code.encode(errors="replace").translate(_STEPS).replace(b"\0", b""))
    if max(accumulate(steps), default=0) > _DEEPEST_BRACKETS:
        raise past_limit(f"{DEEPEST_NESTING} nested regions, or {_DEEPEST_BRACKETS:,} nested brackets", start)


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
    return BufferizeError(prefix + message, where if where.line else SourceLocation(name, 1, 1))


def read_file(path: Path) -> str | bytes:
    """Text, or bytecode."""
    try:
        return decode(path.read_bytes(), str(path))
    except OSError as error:
        raise BufferizeError(f"cannot read the input: {error.strerror}", str(path)) from None

"""Read the input and write the output, with `-` for the standard streams."""

import os
import stat
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bufferize import BufferizeError
from ir_bridge.mlir.parse import decode, read_file

STANDARD = "-"


def display_name(path: str) -> str:
    return "<stdin>" if path == STANDARD else path


def overwrites(path: str, source: str, output: str) -> bool:
    """Whether a further file that a command writes would take the place of its input or its output."""
    if path == STANDARD:
        return output == STANDARD
    return any(other != STANDARD and Path(path).resolve() == Path(other).resolve() for other in (source, output))


def read_input(path: str) -> str | bytes:
    """Text, or bytecode."""
    return decode(sys.stdin.buffer.read(), display_name(path)) if path == STANDARD else read_file(Path(path))


def write_output(path: str, contents: bytes | memoryview) -> None:
    """An existing file is replaced only by a complete new one."""
    if path == STANDARD:
        sys.stdout.buffer.write(contents)
        return
    try:
        target = Path(path)
        if target.exists() and not target.is_file():  # Such as /dev/null or a pipe.
            target.write_bytes(contents)
            return
        target = target.resolve()
        with TemporaryDirectory(dir=target.parent, prefix=".bufferize-") as folder:
            (draft := Path(folder, target.name)).write_bytes(contents)
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            os.replace(draft, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BufferizeError(f"cannot write the output: {error.strerror}", path) from None

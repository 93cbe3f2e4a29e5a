"""Read the input and write the output, with `-` for the standard streams."""

import os
import stat
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bufferize import BufferizeError
from ir_bridge.mlir.parse import decode, read_file

STANDARD = "-"
_MOST_LINKS = 40  # As many as Linux follows.


def display_name(path: str) -> str:
    return "<stdin>" if path == STANDARD else path


def overwrites(path: str, source: str, output: str) -> bool:
    """Whether a further file that a command writes would take the place of its input or its output."""
    if path == STANDARD:
        return output == STANDARD
    return any(other != STANDARD and os.path.realpath(path) == os.path.realpath(other) for other in (source, output))


def read_input(path: str) -> str | bytes:
    """Text with `\\n` at the ends of its lines, or bytecode."""
    source = _read_standard_input() if path == STANDARD else read_file(Path(path))
    return source if isinstance(source, bytes) else source.replace("\r\n", "\n").replace("\r", "\n")


def _read_standard_input() -> str | bytes:
    try:
        return decode(sys.stdin.buffer.read(), display_name(STANDARD))
    except OSError as error:
        raise BufferizeError(f"cannot read the input: {error.strerror}", display_name(STANDARD)) from None


def write_output(path: str, contents: bytes | memoryview) -> None:
    """An existing file is replaced only by a complete new one."""
    try:
        if path == STANDARD:
            sys.stdout.buffer.write(contents)
            sys.stdout.buffer.flush()
        elif (descriptor := _descriptor(Path(path))) is not None:
            with open(descriptor, "wb", closefd=False) as stream:  # Opened anew, a redirected file would be cut.
                stream.write(contents)
        else:
            _replace(Path(path), contents)
    except BrokenPipeError:
        raise
    except OSError as error:
        where = "<stdout>" if path == STANDARD else path
        raise BufferizeError(f"cannot write the output: {error.strerror}", where) from None


def _descriptor(path: Path) -> int | None:
    """The open file that a path such as /dev/stdout or /dev/fd/3 stands for."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name) if path.exists() else None
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _replace(target: Path, contents: bytes | memoryview) -> None:
    try:
        mode = target.stat().st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):  # Such as /dev/null or a pipe.
        target.write_bytes(contents)
        return
    target = target.resolve()
    with TemporaryDirectory(dir=target.parent, prefix=".bufferize-") as folder:
        (draft := Path(folder, target.name)).write_bytes(contents)
        if mode is not None:
            draft.chmod(stat.S_IMODE(mode))
        os.replace(draft, target)

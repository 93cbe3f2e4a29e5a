"""Make the process's standard streams write everything or raise, however it was started."""

import os
import sys
from contextlib import suppress
from io import TextIOWrapper


def prepare_streams() -> None:
    # A closed one gets a descriptor that fails when it is used, so that no file that we open takes its number.
    if sys.stdin is None:
        sys.stdin = open(os.open(os.devnull, os.O_WRONLY))  # noqa: SIM115
    if sys.stdout is None:
        sys.stdout = open(os.open(os.devnull, os.O_RDONLY), "w")  # noqa: SIM115
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if isinstance(given := sys.stdout, TextIOWrapper) and given.write_through:
        # PYTHONUNBUFFERED takes away the buffer, which is what completes a short write.
        sys.stdout = open(given.fileno(), "w", 1, given.encoding, given.errors, closefd=False)  # noqa: SIM115


def settle_streams() -> None:
    """Drop what cannot be written. Python would try once more on exit, and print a traceback."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

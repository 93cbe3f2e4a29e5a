"""The ways in which a run goes wrong."""

from dataclasses import dataclass
from typing import Literal

FaultKind = Literal[
    "leak",
    "double-free",
    "invalid-free",
    "result-ownership",
    "use-after-free",
    "uninitialized-read",
    "read-only-write",
    "constant-write",
    "out-of-bounds",
    "invalid-view",
    "overlapping-copy",
    "race",
    "abort",
    "timeout",
]


@dataclass(frozen=True)
class Fault:
    """Something that the executed program must not do."""

    kind: FaultKind
    message: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}" + (f" (line {self.line})" if self.line else "")


class Halt(Exception):
    """A fault after which the interpreter cannot go on."""

    def __init__(self, kind: FaultKind, message: str) -> None:
        self.kind, self.message = kind, message


class CannotRun(Exception):
    """The program or its arguments are invalid, or beyond this way of running it."""


class InvalidIR(CannotRun):
    """The text does not parse or does not verify."""


class Crashed(Exception):
    """The process that did the work died."""


class TimedOut(Crashed):
    """The process that did the work was stopped at its time limit."""

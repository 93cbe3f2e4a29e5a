"""Errors that reach the user, in the form that compilers print them."""

from typing import NamedTuple


class SourceLocation(NamedTuple):
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class BufferizeError(Exception):
    """Input that cannot be bufferized. `str()` gives `file:line:column: error: …`."""

    def __init__(self, message: str, location: SourceLocation | str | None = None, hint: str = "") -> None:
        super().__init__(message, location, hint)
        self.message, self.location, self.hint = message, location, hint

    def __str__(self) -> str:
        text = f"{self.location or 'bufferize'}: error: {self.message}"
        return f"{text}\n  hint: {self.hint}" if self.hint else text


class CheckError(BufferizeError):
    """The checker rejected a plan: a rule, or bufferize itself, is at fault."""

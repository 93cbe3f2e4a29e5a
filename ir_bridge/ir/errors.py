"""Errors that reach the user, in the form that compilers print them."""

from collections.abc import Iterable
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


class Rejection(CheckError):
    """With the e-graph's terms that led to it and the rules that offered those, until the rules at fault are known."""

    def __init__(
        self,
        message: str,
        location: SourceLocation | None,
        function: str,
        terms: Iterable[tuple[object, ...]] = (),
        rules: Iterable[str] = (),
    ) -> None:
        super().__init__(message, location)
        self.function, self.terms, self.rules = function, set(terms), list(dict.fromkeys(rules))
        self.is_refuted = False  # Of an equality: it is false, and not just undecided.


class Undecidable(CheckError):
    """The checker can neither prove nor refute what these rules of the user's state."""

    rules: tuple[str, ...] = ()


class BufferizeWarning(UserWarning):
    """A promise that could not be shown to hold. `str()` gives `file:line:column: warning: …`."""

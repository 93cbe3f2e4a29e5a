"""Load and call a user's Python functions. What goes wrong in one becomes an error that names it."""

import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from ir_bridge.ir.did_you_mean import nearest_hint
from ir_bridge.ir.errors import BufferizeError, CheckError


class OwnFunctionError(CheckError):
    """A mistake in a user's extractor or cost. Like a rejected plan, it is no reason to search on."""


@dataclass(frozen=True)
class FunctionInFile:
    """It carries the file's text, so that a worker on another machine can call it."""

    path: str
    name: str
    source: bytes = field(repr=False)

    def __str__(self) -> str:
        return f"{self.path}:{self.name}"

    def __call__(self, argument: Any) -> Any:
        return self.loaded()(argument)

    def loaded(self) -> Callable[[Any], Any]:
        names = vars(_module(self.path, self.source))
        if not callable(function := names.get(self.name)):
            own = [name for name, value in names.items() if callable(value)]
            raise BufferizeError(f"it defines no function '{self.name}'", self.path, nearest_hint(self.name, own, 0))
        return function  # type: ignore[no-any-return]


def names_function(text: str) -> bool:
    return text.endswith(".py") or ".py:" in text


def load_function(text: str, folder: Path = Path()) -> FunctionInFile:
    """From `FILE.py:NAME`. This runs the file."""
    path, _, name = text.rpartition(":")
    if not (path and name.isidentifier()):
        raise BufferizeError(f"expected a file and a function in it, such as mine.py:choose, not '{text}'")
    try:
        function = FunctionInFile(str(folder / path), name, (folder / path).read_bytes())
    except OSError as error:
        raise BufferizeError(f"cannot read it: {error.strerror}", str(folder / path)) from None
    function.loaded()
    return function


@cache
def _module(path: str, source: bytes) -> ModuleType:
    module = ModuleType(f"bufferize_own_{len(sys.modules)}")
    module.__file__, sys.modules[module.__name__] = path, module  # A dataclass looks its module up there.
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        where = _line_in(path, error)
        if isinstance(error, SyntaxError) and error.filename == path and error.lineno:
            where = f"{path}:{error.lineno}"
        raise BufferizeError(f"cannot load it: {_described(error)}", where or path) from error
    return module


def name_of(function: object) -> str:
    inner = getattr(function, "func", function)  # Of a `functools.partial`.
    return inner.name if isinstance(inner, FunctionInFile) else getattr(inner, "__name__", type(inner).__name__)


def call_own(role: str, function: Callable[[Any], Any], argument: object) -> Any:
    """A generator is run to its end, so that its mistakes show here too."""
    try:
        answer = function(argument)
        return list(answer) if hasattr(answer, "__next__") else answer
    except BufferizeError:
        raise
    except (Exception, SystemExit) as error:
        raise mistake(role, function, f"raised {_described(error)}", error) from error


def mistake(role: str, function: object, what: str, error: BaseException | None = None) -> OwnFunctionError:
    """At the last line of the function's file that `error` came through, or else at the function."""
    inner = getattr(function, "func", function)
    inner = inner.loaded() if isinstance(inner, FunctionInFile) else inner
    code = getattr(inner, "__code__", None) or getattr(getattr(type(inner), "__call__", None), "__code__", None)  # noqa: B004
    where = code and ((error and _line_in(code.co_filename, error)) or f"{code.co_filename}:{code.co_firstlineno}")
    return OwnFunctionError(f"the {role} '{name_of(function)}' {what}", where)


def _line_in(path: str, error: BaseException) -> str | None:
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == path]
    return f"{path}:{lines[-1]}" if lines else None


def _described(error: BaseException) -> str:
    text = ""
    with suppress(Exception):  # Its `__str__` is the user's code too.
        text = error.msg if isinstance(error, SyntaxError) else str(error)
    return type(error).__name__ + f": {text}" * bool(text)

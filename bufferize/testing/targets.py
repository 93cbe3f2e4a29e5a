"""Run the bufferizer under test, so that whatever it does is only an outcome."""

import pickle
import shlex
import subprocess
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import cloudpickle

from bufferize.testing.verification import Problem
from ir_bridge.execute import CannotRun, Crashed, TimedOut
from ir_bridge.execute.worker import Worker, describe_exit
from ir_bridge.ir.errors import BufferizeWarning

# A command that filters standard input, or a function of the text that returns text or our Result.
Target = str | Callable[[str], Any]


class Tensor(NamedTuple):
    shape: tuple[int | None, ...]  # None for a dynamic size.
    element: str
    op: str  # That has it as an operand or a result.


@dataclass(frozen=True)
class Output:
    text: str
    rules_fired: dict[str, int] = field(default_factory=dict)
    rules_chosen: dict[str, int] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    # By each rule of the user's, if the target tells:
    premises: dict[str, int] = field(default_factory=dict)  # How many of its first ones hold together.
    tensors: dict[str, set[Tensor]] = field(default_factory=dict)  # Of the ops for which it offers something.
    rewriting: frozenset[str] = frozenset()  # Those of the rules that offer a rewrite.

    @property
    def applied(self) -> set[str]:
        """The rules that fired, but for those that are known to have offered nothing."""
        return {rule for rule in self.rules_fired if self.tensors.get(rule) != set()}

    @staticmethod
    def of(result: Any) -> "Output":
        figures = result.statistics
        return Output(result.output, dict(figures.rules_fired), dict(figures.rules_chosen), result.warnings)


@dataclass(frozen=True)
class Unplanned:
    """The program was not bufferized: none of the user's rules fires on it, or all that they offer is proved right."""

    premises: dict[str, int]
    tensors: dict[str, set[Tensor]] = field(default_factory=dict)  # By each rule whose rewrites are proved.

    @property
    def applied(self) -> set[str]:
        return set(self.tensors)


class Refused(Exception):
    """A target raises it for a program that it does not take."""


@dataclass(frozen=True)
class Refusal:
    message: str


def run_command(command: str, text: str, timeout: float) -> Output | Refusal | Problem:
    try:
        words = shlex.split(command)
        if not words:
            raise ValueError("it is empty")
        done = subprocess.run(
            words, input=text, capture_output=True, timeout=timeout, encoding="utf-8", errors="replace"
        )
    except subprocess.TimeoutExpired:
        return Problem("target-hang", f"still running after {timeout:g} s")
    except (OSError, ValueError) as error:
        raise CannotRun(f"cannot start the target {command!r}: {error}") from None
    lines = done.stderr.strip().splitlines()
    if done.returncode == 0:
        return Output(done.stdout)
    if "Traceback (most recent call last)" in done.stderr:
        return Problem("target-crash", lines[-1])
    if not 0 < done.returncode < 128:  # A shell reports a signal as 128 and up.
        return Problem("target-crash", ": ".join([describe_exit(done.returncode), *lines[:1]]))
    return Refusal(lines[0].rpartition("error: ")[2] if lines else describe_exit(done.returncode))


def portable(target: Target) -> str | bytes:
    """A function as another process can load it: by value, if it is a lambda or was defined interactively."""
    try:
        return target if isinstance(target, str) else cloudpickle.dumps(target)
    except (TypeError, pickle.PicklingError) as error:
        raise CannotRun(f"the target cannot be sent to another process: {error}") from None


_loaded = lru_cache(maxsize=1)(pickle.loads)


def _call(pickled: bytes, text: str) -> Output | Unplanned | Refusal | Problem:
    function = _loaded(pickled)
    try:
        with warnings.catch_warnings(action="ignore", category=BufferizeWarning):  # The result has them too.
            result = function(text)
    except Refused as error:
        return Refusal(str(error))
    except Exception as error:
        return Problem(type(error).__name__, str(error))
    if isinstance(result, str):
        return Output(result)
    return result if isinstance(result, (Output, Unplanned)) else Output.of(result)


def run_target(
    target: str | bytes, text: str, worker: Worker, timeout: float
) -> Output | Unplanned | Refusal | Problem:
    """Every generated program is valid, so an error from a function is a finding, unless it is `Refused`."""
    if isinstance(target, str):
        return run_command(target, text, timeout)
    try:
        return worker.call(_call, target, text, timeout=timeout)
    except Crashed as error:
        return Problem("target-hang" if isinstance(error, TimedOut) else "target-crash", str(error))

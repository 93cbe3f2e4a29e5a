"""Run memref IR as machine code, in a helper process, so that a crash or a hang spares the caller."""

import atexit
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ir_bridge.execute import jit
from ir_bridge.execute.worker import Worker

_shared_worker = Worker()
atexit.register(_shared_worker.close)


def run(
    text: str, arguments: Sequence[Any], function: str = "main", *, opt_level: int = 0, timeout: float = 600.0
) -> list[np.ndarray]:
    """The results of one call on copies of the arguments. Raises CannotRun, Crashed or TimedOut."""
    return _shared_worker.call(jit.call_afresh, text, opt_level, function, arguments, timeout=timeout).results


class Executable:
    """A function that is compiled once and called many times. Close it, or use it in a `with`."""

    def __init__(self, text: str, function: str = "main", *, opt_level: int = 2, timeout: float = 600.0) -> None:
        self._function, self._timeout = (text, opt_level, function), timeout
        self._worker = Worker()
        try:
            self._worker.call(jit.prepare, *self._function, timeout=timeout)
        except BaseException:
            self.close()
            raise

    def call(self, arguments: Sequence[Any]) -> jit.Outcome:
        """The results, the arguments' final contents and the time of one call on copies of the arguments."""
        return self._worker.call(jit.call, *self._function, arguments, timeout=self._timeout)

    def time(self, arguments: Sequence[Any], repeats: int = 10) -> list[float]:
        """The seconds that each of several calls takes. Copying the arguments and freeing results do not count."""
        return self._worker.call(jit.time_calls, *self._function, arguments, repeats, timeout=self._timeout)

    def close(self) -> None:
        self._worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

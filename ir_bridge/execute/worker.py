"""A helper process for calls that may crash or hang. It is spawned, since a fork after importing egglog can hang."""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, Self, TypeVar

from ir_bridge.execute.errors import Crashed, TimedOut

Result = TypeVar("Result")
_BOOTSTRAP = "import sys; sys.path[:] = sys.argv[1:]; from ir_bridge.execute.worker import serve; serve()"


def describe_exit(status: int) -> str:
    return f"killed by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exit status {status}"


class Worker:
    """Starts on the first call, and again after a crash."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._one_call = threading.Lock()

    def call(self, function: Callable[..., Result], *arguments: Any, timeout: float) -> Result:
        """What the function returns or raises in the helper. It must be importable, and its data picklable."""
        request = pickle.dumps((function, arguments))
        with self._one_call:
            try:
                succeeded, value = self._exchange(request, timeout)
            except BaseException:
                self.close()
                raise
        if not succeeded:
            raise value
        result: Result = value
        return result

    def _exchange(self, request: bytes, timeout: float) -> Any:
        if self._process is None:
            command = [sys.executable, "-c", _BOOTSTRAP, *sys.path]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        process, expired = self._process, threading.Event()
        assert process.stdin and process.stdout

        def expire() -> None:
            expired.set()
            process.kill()

        timer = threading.Timer(timeout, expire)
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            pickle.load(process.stdout)  # The helper has done its imports, which do not count as the call's time.
            timer.start()
            return pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = process.wait()
            if expired.is_set():
                raise TimedOut(f"still running after {timeout:g} s") from None
            raise Crashed(describe_exit(status)) from None
        finally:
            timer.cancel()

    def interrupt(self) -> None:
        """From another thread, end the running call as a crash."""
        if process := self._process:
            process.kill()

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The caller decides what Ctrl-C means.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever the called code prints must stay out of the answers.
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        # On a thread of its own, so that even a hung call ends with the caller.
        with contextlib.suppress(EOFError, pickle.UnpicklingError), os.fdopen(os.dup(0), "rb") as pipe:
            while True:
                requests.put(pickle.load(pipe))
        os._exit(0)

    def answer(value: object) -> None:
        answers.write(pickle.dumps(value))
        answers.flush()

    threading.Thread(target=listen, daemon=True).start()
    while True:
        function, arguments = pickle.loads(requests.get())
        answer("started")
        try:
            answer((True, function(*arguments)))
        except Exception as error:
            answer((False, error))

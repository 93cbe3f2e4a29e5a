"""Where cells run: on local processes, or on a Dask cluster. Both are a `concurrent.futures.Executor`."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from bufferize import BufferizeError

T = TypeVar("T")


class WorkerDied(Exception):
    """Of a crash or a lack of memory, while it ran this call."""


class LocalProcesses(Executor):
    """Each process is a pool of its own, so that its death fails only the call that it was running.

    They are spawned, since a fork after egglog is loaded can hang, and they never outlive their parent.
    """

    def __init__(self, jobs: int | None = None) -> None:
        self._context = multiprocessing.get_context("spawn")
        self._lifeline, self._held_end = self._context.Pipe(duplex=False)
        self._threads = ThreadPoolExecutor(jobs or os.cpu_count())
        self._pools: dict[int, ProcessPoolExecutor] = {}  # By thread.

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return self._threads.submit(self._call, fn, args, kwargs)

    def _call(self, function: Callable[..., T], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> T:
        if (thread := threading.get_ident()) not in self._pools:
            self._pools[thread] = ProcessPoolExecutor(1, self._context, _follow, (self._lifeline,))
            try:
                self._pools[thread].submit(int).result()
            except BrokenProcessPool:
                self._pools.pop(thread).shutdown()
                hint = 'a script must start its sweep under `if __name__ == "__main__":`'
                raise BufferizeError("cannot start a worker process", hint=hint) from None
        try:
            return self._pools[thread].submit(function, *arguments, **keywords).result()
        except BrokenProcessPool:
            self._pools.pop(thread).shutdown()
            raise WorkerDied from None

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Without `wait`, it also ends the calls that are running."""
        self._threads.shutdown(wait, cancel_futures=cancel_futures or not wait)
        if not wait:
            self._held_end.close()
            self._threads.shutdown()
        for pool in self._pools.values():
            pool.shutdown()
        self._held_end.close()
        self._lifeline.close()


def _follow(lifeline: Connection) -> None:
    """Leave Ctrl-C to the parent, and end when its side of the pipe closes."""

    def watch() -> None:
        lifeline.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def local_processes(jobs: int | None) -> Iterator[Executor]:
    executor = LocalProcesses(jobs)
    try:
        yield executor
    finally:
        executor.shutdown(wait=False)


@contextmanager
def dask_cluster(address: str) -> Iterator[Executor]:
    from distributed import Client

    connect: Any = Client
    try:
        client = connect(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BufferizeError(f"cannot reach the Dask scheduler at '{address}': {error}") from None
    with client:
        yield client.get_executor(pure=False)


def is_death(error: BaseException) -> bool:
    """Dask is optional, so its error is known by name."""
    return isinstance(error, WorkerDied) or type(error).__name__ == "KilledWorker"

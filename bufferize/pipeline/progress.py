"""Time each stage, and tell whoever watches that work goes on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter

STAGES = ("read", "encode", "saturate", "extract", "lay out", "check", "emit")


class Stages:
    def __init__(self, watcher: Callable[[str], object] = lambda _stage: None) -> None:
        self.seconds = dict.fromkeys(STAGES, 0.0)
        self._watcher, self._current = watcher, ""

    def tick(self) -> None:
        self._watcher(self._current)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        self._current, start = stage, perf_counter()
        self.tick()
        yield
        self.seconds[stage] = self.seconds.get(stage, 0) + perf_counter() - start

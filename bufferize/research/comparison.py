"""Set our strategies beside One-Shot's heuristics, by what their outputs do when they run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, get_args

from bufferize.options import Options, Strategy
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load, run
from ir_bridge.ir.errors import BufferizeError, CheckError
from ir_bridge.ir.own_functions import name_of
from ir_bridge.mlir.one_shot import SETTINGS, one_shot
from ir_bridge.mlir.printing import to_text
from ir_bridge.mlir.read import Module

if TYPE_CHECKING:
    from ir_bridge.execute import Report

ONE_SHOT_SECONDS = 600.0


@dataclass(frozen=True)
class Counts:
    """From one call under the memory monitor."""

    allocations: int
    allocated_bytes: int
    copied_bytes: int
    peak_bytes: int


@dataclass(frozen=True)
class Contender:
    tool: str  # "bufferize", "yours" for the extractor in the options, or "one-shot".
    strategy: str
    output: str | None  # None if it refused the program, or crashed.
    counts: Counts | None  # None too if the output could not be run to its end.
    notes: tuple[str, ...] = ()  # Why there are no counts; memory faults; results that differ.


@dataclass(frozen=True)
class Comparison:
    function: str
    contenders: tuple[Contender, ...]


def compare(
    source: Any,
    options: Options | None = None,
    *,
    function: str | None = None,
    inputs: Mapping[int, str] | None = None,
    name: str = "<input>",
) -> Comparison:
    """Bufferize in each way and run each output on the same seeded inputs. `inputs` fixes scalars and shapes."""
    stages = Stages()
    module = load(source, name, stages)
    return compare_module(module, options or Options(), function, inputs or {}, stages)


def compare_module(
    module: Module, options: Options, function: str | None, inputs: Mapping[int, str], stages: Stages
) -> Comparison:
    from bufferize.research import running  # It brings in NumPy, which `explain` and `explore` do without.
    from ir_bridge.execute import CannotRun, monitor

    ours = list(_ours(module, options, stages))
    assert ours[0].output is not None
    with running.reporting():
        entry = running.entry_point(ours[0].output, function)
        arguments, reference = running.first_run(ours[0].output, entry, inputs)
    known = {ours[0].output: _judged(reference, reference)}
    contenders = []
    for contender in (*ours, *_theirs(module, stages.tick)):
        stages.tick()
        if (output := contender.output) and output not in known:
            try:
                known[output] = _judged(monitor(output, arguments, entry.name, timeout=running.TIMEOUT), reference)
            except CannotRun as error:
                known[output] = None, (f"cannot be run: {error}",)
        contenders.append(replace(contender, counts=known[output][0], notes=known[output][1]) if output else contender)
    return Comparison(entry.name, tuple(contenders))


def _ours(module: Module, options: Options, stages: Stages) -> Iterator[Contender]:
    for strategy in (*get_args(Strategy), *filter(callable, [options.strategy])):
        name = strategy if isinstance(strategy, str) else name_of(strategy)
        try:
            output = to_text(run(module, replace(options, strategy=strategy), stages).output)
        except BufferizeError as error:
            if strategy == "optimal" or isinstance(error, CheckError):
                raise
            yield Contender(
                "bufferize" if name is strategy else "yours", name, None, None, (f"refused: {error.message}",)
            )
        else:
            yield Contender("bufferize" if name is strategy else "yours", name, output, None)


def _theirs(module: Module, tick: Callable[[], object]) -> Iterator[Contender]:
    from ir_bridge.execute import Crashed
    from ir_bridge.execute.worker import Worker

    text = to_text(module.op.original)
    with Worker() as worker:
        for setting in SETTINGS:
            tick()
            try:
                answer = worker.call(one_shot, text, setting, module.name, timeout=ONE_SHOT_SECONDS)
            except Crashed as error:
                yield Contender("one-shot", setting, None, None, (f"crashed: {error}",))
                continue
            if isinstance(answer, str):
                yield Contender("one-shot", setting, answer, None)
            else:
                yield Contender("one-shot", setting, None, None, (f"refused: {answer.message}",))


def _judged(report: Report, reference: Report) -> tuple[Counts | None, tuple[str, ...]]:
    import numpy as np

    if not report.finished:
        return None, (f"stopped: {report.faults[-1]}",)
    # Only our outputs say which results the caller owns.
    notes: list[str] = [*dict.fromkeys(fault.kind for fault in report.faults if fault.kind != "result-ownership")]
    for number, (found, expected) in enumerate(zip(report.results, reference.results, strict=False)):
        defined = ~reference.undefined[number]
        if found.shape != expected.shape or not np.array_equal(found[defined], expected[defined], equal_nan=True):
            notes.append(f"result {number} differs from the first row's")
    return Counts(report.allocations, report.allocated_bytes, report.copied_bytes, report.peak_bytes), tuple(notes)

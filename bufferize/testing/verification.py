"""Run a tensor program and its bufferization on the same inputs, and compare."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from bufferize.testing.iterators import lost_reductions
from bufferize.testing.oracle import run_oracle
from bufferize.testing.permissions import Donated, read_only_arguments
from ir_bridge.execute import CannotRun, Crashed, Executable, Report
from ir_bridge.execute.errors import InvalidIR
from ir_bridge.execute.inputs import candidate_arguments
from ir_bridge.execute.lowering import copy_before_write
from ir_bridge.execute.monitoring import interpret
from ir_bridge.execute.ops import SEMANTICS
from ir_bridge.execute.program import Function, Module
from ir_bridge.execute.reader import read_module
from ir_bridge.execute.worker import Worker

ORACLE = "the NumPy interpreter for tensors"
COPY_BEFORE_WRITE = "MLIR's copy-before-write bufferization, run natively"
_OWNERSHIP_FAULTS = ("leak", "result-ownership")


class Tolerance(NamedTuple):
    """A float may be off by `absolute + relative * abs(expected)`. Integers, infinities and NaNs must agree."""

    relative: float = 0
    absolute: float = 0


EXACT = Tolerance()


@dataclass(frozen=True)
class Problem:
    kind: str
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


@dataclass
class Verdict:
    """The check passed if there are no `problems`."""

    reference: str = ORACLE
    unmonitored: str | None = None  # Why memory was not monitored, if it was not.
    runs: int = 0
    problems: list[Problem] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)  # The monitor's, one per run.


class _Unsuitable(Exception):
    """The original program is undefined on these inputs, or they would show no difference."""


class _NoSuitableInputs(CannotRun):
    pass


def verify(
    source: str,
    output: str,
    *,
    function: str | None = None,
    inputs: Mapping[int, str] | None = None,
    seed: int = 0,
    runs: int = 3,
    allow_leaks: bool = False,
    donated: Donated = (),
    engine: Literal["auto", "monitor", "native"] = "auto",
    timeout: float = 60.0,
    tolerance: Tolerance = EXACT,
) -> Verdict:
    """Check one function, or else every public one. Raises CannotRun if any of them cannot be checked."""
    original = read_module(source)
    entries = [original.function(function)] if function else [f for f in original.functions.values() if f.is_entry]
    if not entries:
        raise CannotRun("the module has no public function")
    try:
        bufferized = read_module(output)
    except InvalidIR as error:
        return Verdict(problems=[Problem("invalid-output", str(error))])
    if problem := next(_visible_problems(original, entries, bufferized), None):
        return Verdict(problems=[problem])
    # The input says what an external function may do. One that only the output calls has a job that we cannot mimic.
    kept = {
        name: access
        for name, access in original.externals.items()
        if _same_signature(original.functions[name], bufferized)
    }
    bufferized = replace(bufferized, externals=kept)

    comparison = _Comparison(original, entries, inputs or {}, seed, runs, donated, timeout, tolerance)
    if engine == "native":
        return comparison.natively(source, output, "native execution was asked for")
    try:
        return comparison.monitored(bufferized, allow_leaks, may_give_up=engine == "auto")
    except CannotRun as error:
        if engine == "monitor" or isinstance(error, _NoSuitableInputs):
            raise
        return comparison.natively(source, output, str(error))


def _visible_problems(original: Module, entries: list[Function], bufferized: Module) -> Iterator[Problem]:
    """Those that show without a run."""
    if bufferized.has_tensors:
        makers = (op for op in bufferized.walk() if any(result.kind == "tensor" for result in op.types))
        where = next((f"'{op.name}' (line {op.line})" for op in makers), "a declaration")
        yield Problem("tensors-left", f"the output still has tensors, first in {where}")
    for entry in entries:
        if not _same_signature(entry, bufferized):
            yield Problem("signature", f"the output lacks @{entry.name}, or has changed its type")
    for op in lost_reductions(original, bufferized):
        yield Problem("iterator-types", f"a reduction of '{op.name}' has become parallel (line {op.line})")


def _same_signature(entry: Function, bufferized: Module) -> bool:
    """A result may state more of its sizes than it did, as those of One-Shot Bufferize do."""
    other = bufferized.functions.get(entry.name)
    if (
        other is None
        or bool(other.op.regions[0]) != bool(entry.op.regions[0])
        or len(other.outputs) != len(entry.outputs)
    ):
        return False
    inputs, other_inputs = ([(t.element, t.shape) for t in function.inputs] for function in (entry, other))
    outputs = zip(entry.outputs, other.outputs, strict=True)
    return inputs == other_inputs and all(
        old.element == new.element and old.admits(new.shape or ()) for old, new in outputs
    )


@dataclass(frozen=True)
class _Comparison:
    original: Module
    entries: list[Function]
    inputs: Mapping[int, str]
    seed: int
    runs: int
    donated: Donated
    timeout: float
    tolerance: Tolerance

    def read_only(self, entry: Function) -> list[int]:
        return read_only_arguments(self.original, entry, self.donated)

    def repeat(self, verdict: Verdict, compare: Callable[[Function, list[np.ndarray]], list[Problem]]) -> Verdict:
        for entry in self.entries:
            done, objections = 0, []
            for arguments in candidate_arguments(entry, self.inputs, self.seed):
                try:
                    verdict.problems = compare(entry, arguments)
                except _Unsuitable as objection:
                    objections.append(str(objection))
                    continue
                done += 1
                verdict.runs += 1
                if verdict.problems:
                    return verdict
                if done == self.runs:
                    break
            if not done:
                raise _NoSuitableInputs(f"no generated input suits @{entry.name}: {objections[0]}")
        return verdict

    def monitored(self, bufferized: Module, allow_leaks: bool, may_give_up: bool) -> Verdict:
        verdict = Verdict()

        def compare(entry: Function, arguments: list[np.ndarray]) -> list[Problem]:
            order = self.seed + verdict.runs
            expected = run_oracle(self.original, entry.name, arguments, self.timeout, order)
            if not expected.finished:
                stop = expected.faults[-1]
                raise CannotRun(f"the interpreter is {stop.message}") if stop.kind == "timeout" else _Unsuitable(stop)
            _require_numbers(expected.results)
            actual = interpret(bufferized, entry.name, arguments, SEMANTICS, self.read_only(entry), self.timeout, order)
            if may_give_up and not actual.finished and actual.faults[-1].kind == "timeout":
                raise CannotRun(f"the monitor is {actual.faults[-1].message}")
            verdict.reports.append(actual)
            # A bufferization cannot mend what the original does wrong, such as computing with an empty tensor.
            excused = {fault.kind for fault in expected.faults}.union(_OWNERSHIP_FAULTS if allow_leaks else ())
            problems = [
                Problem(fault.kind, str(fault).removeprefix(f"{fault.kind}: "))
                for fault in actual.faults
                if fault.kind not in excused or not actual.finished
            ]
            if actual.finished:
                problems += _result_differences(self.tolerance, entry, expected, actual)
                problems += _buffer_differences(
                    self.tolerance,
                    entry,
                    expected.arguments,
                    actual.arguments,
                    expected.undefined_arguments,
                    actual.undefined_arguments,
                )
            return problems

        return self.repeat(verdict, compare)

    def natively(self, source: str, output: str, reason: str) -> Verdict:
        with contextlib.ExitStack() as stack:
            try:
                reference = stack.enter_context(Worker()).call(copy_before_write, source, timeout=10 * self.timeout)
            except (CannotRun, Crashed) as error:
                raise CannotRun(f"{reason}, and MLIR's copy-before-write gives no reference: {error}") from None
            compiled: dict[str, list[Executable]] = {}

            def compare(entry: Function, arguments: list[np.ndarray]) -> list[Problem]:
                if entry.name not in compiled:
                    stack.close()
                    compiled[entry.name] = [stack.enter_context(self.compile(t, entry)) for t in (reference, output)]
                return self.compare_natively(entry, arguments, *compiled[entry.name])

            return self.repeat(Verdict(COPY_BEFORE_WRITE, unmonitored=reason), compare)

    def compile(self, text: str, entry: Function) -> Executable:
        try:
            return Executable(text, entry.name, opt_level=0, timeout=10 * self.timeout)
        except Crashed as error:
            raise CannotRun(f"compiling @{entry.name} failed: {error}") from None

    def compare_natively(
        self, entry: Function, arguments: list[np.ndarray], reference: Executable, candidate: Executable
    ) -> list[Problem]:
        try:
            expected = reference.call(arguments)
        except Crashed as error:
            raise _Unsuitable(f"the reference crashed, {error}") from None
        _require_numbers(expected.results)
        try:
            actual = candidate.call(arguments)
        except Crashed as error:
            return [Problem("abort", f"@{entry.name} crashed, {error}")]
        problems = [
            Problem("read-only-write", f"read-only argument {number} is written")
            for number in self.read_only(entry)
            if actual.arguments[number].tobytes() != arguments[number].tobytes()
        ]
        for number, pair in enumerate(zip(expected.results, actual.results, strict=True)):
            problems += _difference(self.tolerance, f"result {number} of @{entry.name}", *pair)
        return problems + _buffer_differences(self.tolerance, entry, expected.arguments, actual.arguments)


def _require_numbers(results: Sequence[np.ndarray]) -> None:
    filled = [result for result in results if result.size]
    if filled and all(result.dtype.kind == "f" and np.isnan(result).all() for result in filled):
        raise _Unsuitable("every result is NaN")


def _result_differences(tolerance: Tolerance, entry: Function, expected: Report, actual: Report) -> list[Problem]:
    pairs = zip(expected.results, actual.results, expected.undefined, actual.undefined, strict=True)
    return [
        p
        for number, pair in enumerate(pairs)
        for p in _difference(tolerance, f"result {number} of @{entry.name}", *pair)
    ]


def _buffer_differences(tolerance: Tolerance, entry: Function, *columns: list[np.ndarray]) -> list[Problem]:
    """What a function leaves in its memref arguments is a result too. The columns are those of `_difference`."""
    buffers = [number for number, wanted in enumerate(entry.inputs) if wanted.kind == "memref"]
    return [
        p for n in buffers for p in _difference(tolerance, f"argument {n} of @{entry.name}", *(c[n] for c in columns))
    ]


def _difference(
    tolerance: Tolerance,
    what: str,
    expected: np.ndarray,
    actual: np.ndarray,
    unspecified: np.ndarray | np.bool_ = np.False_,
    uninitialized: np.ndarray | np.bool_ = np.False_,
) -> list[Problem]:
    if expected.shape != actual.shape:
        return [Problem("wrong-value", f"{what} has the shape {list(actual.shape)}, not {list(expected.shape)}")]
    same = expected == actual
    if expected.dtype.kind == "f":
        same = (same & (np.signbit(expected) == np.signbit(actual))) | (np.isnan(expected) & np.isnan(actual))
        if any(tolerance):
            same |= np.isclose(actual.astype(np.float64), expected.astype(np.float64), *tolerance)
    wrong = np.argwhere((~same | uninitialized) & ~unspecified)
    if not len(wrong):
        return []
    first = tuple(wrong[0])
    found = "uninitialized" if np.broadcast_to(uninitialized, actual.shape)[first] else actual[first]
    extent = f"{len(wrong)} of {expected.size} elements differ"
    return [Problem("wrong-value", f"{what} at {wrong[0].tolist()} is {found}, not {expected[first]} ({extent})")]

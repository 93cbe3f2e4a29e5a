"""Call a bufferized program on seeded inputs, to count or to time what it does."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from statistics import median

import numpy as np

from ir_bridge.execute import CannotRun, Crashed, Executable, Report, monitor
from ir_bridge.execute.inputs import candidate_arguments
from ir_bridge.execute.program import DYNAMIC, Function
from ir_bridge.execute.reader import read_module
from ir_bridge.ir.did_you_mean import nearest_hint
from ir_bridge.ir.errors import BufferizeError

ROUNDS, REPEATS = 5, 3  # Programs take turns, so that a change in the machine's load hits them all.
TIMEOUT = 120.0  # Seconds for one call.


@contextmanager
def reporting() -> Iterator[None]:
    try:
        yield
    except (CannotRun, Crashed) as error:
        raise BufferizeError(f"cannot run the program: {error}") from None


def entry_point(output: str, function: str | None) -> Function:
    functions = read_module(output).functions
    public = [name for name, one in functions.items() if one.is_entry]
    name = function or (public[0] if len(public) == 1 else "main")
    if name in public:
        return functions[name]
    if function or not public:
        raise BufferizeError(f"the module has no public function '{name}'", hint=nearest_hint(name, public, 0))
    raise BufferizeError(f"choose a function with --function: {', '.join(public)}")


def first_run(output: str, entry: Function, inputs: Mapping[int, str]) -> tuple[list[np.ndarray], Report]:
    """The first seeded arguments on which the program runs to its end. Sizes and indices must fit each other."""
    faults = []
    for arguments in candidate_arguments(entry, inputs, seed=0):
        report = monitor(output, arguments, entry.name, timeout=TIMEOUT)
        if report.finished:
            return arguments, report
        faults.append(report.faults[-1])
        if faults[-1].kind == "timeout":
            break
    raise BufferizeError(f"no generated input suits '{entry.name}': {faults[0]}", hint="fix arguments with --input")


def measure(
    outputs: Sequence[str], *, function: str | None = None, inputs: Mapping[int, str] | None = None
) -> list[float]:
    """The median seconds of one call of each program, as machine code. They must all have one signature."""
    with reporting(), ExitStack() as stack:
        entry = entry_point(outputs[0], function)
        if all(t.dtype.kind == "f" and t.shape is not None and DYNAMIC not in t.shape for t in entry.inputs):
            # No size or index can be wrong, and the monitor is slow.
            arguments = next(candidate_arguments(entry, inputs or {}, seed=0))
        else:
            arguments, _ = first_run(outputs[0], entry, inputs or {})
        programs = [stack.enter_context(Executable(output, entry.name)) for output in outputs]
        rounds = [[program.time(arguments, REPEATS) for program in programs] for _ in range(ROUNDS)]
    return [median(seconds for times in own for seconds in times) for own in zip(*rounds, strict=True)]

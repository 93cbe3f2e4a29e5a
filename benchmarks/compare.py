"""Compare this bufferizer with One-Shot Bufferize and its companion passes, in a Markdown table and a plot.

Each of One-Shot's figures is its best over three heuristics; with and without empty-tensor elimination, decomposed
pads and concats, and deallocation. It may overwrite the same arguments as we may, and an output with other results
than ours does not count. Bytes are counted by the memory monitor, in one call. Compile time is from text to text,
after imports and a warm-up, and includes deallocation. Run time is the median call of machine code at -O2, with the
programs taking turns; One-Shot's is the better of its outputs with the fewest copies and with the lowest peak.
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
from contenders import DEALLOCATE, one_shot_pipelines, run_bufferize, run_passes
from figures import Figures, Pair, plot, table
from kernels import heat_stencil, leapfrog, tiled_matmul
from networks import cnn, training_step, transformer

from bufferize import BufferizeError
from bufferize.testing.permissions import read_only_arguments
from ir_bridge.execute import CannotRun, Crashed, Executable, Report, monitor
from ir_bridge.execute.inputs import candidate_arguments
from ir_bridge.execute.lowering import with_read_only_arguments
from ir_bridge.execute.program import Function
from ir_bridge.execute.reader import read_module
from ir_bridge.execute.worker import Worker

TIMEOUT, CALLS_PER_ROUND = 600.0, 3


@dataclass(frozen=True)
class Output:
    text: str
    report: Report


def generated_set() -> dict[str, str]:
    return {
        "cnn": cnn(blocks=4, channels=16, size=32),
        "transformer": transformer(layers=4, tokens=32, width=64),
        "training_step": training_step(layers=4, batch=32, width=128),
        "tiled_matmul": tiled_matmul(size=128, tile=32),
        "heat_stencil": heat_stencil(size=256, steps=50),
        "leapfrog": leapfrog(size=65536, steps=50),
    }


def first_run(text: str, entry: Function) -> tuple[list[np.ndarray], Output]:
    for arguments in candidate_arguments(entry, {}, seed=0):
        if (report := monitor(text, arguments, entry.name, timeout=TIMEOUT)).finished:
            return arguments, Output(text, report)
    raise CannotRun(f"no generated input suits @{entry.name}")


def agrees(report: Report, reference: Report) -> bool:
    return report.finished and all(
        found.shape == expected.shape and found[~undefined].tobytes() == expected[~undefined].tobytes()
        for found, expected, undefined in zip(report.results, reference.results, reference.undefined, strict=True)
    )


def one_shot_outputs(source: str, worker: Worker) -> Iterator[tuple[str, float]]:
    for pipeline in one_shot_pipelines(source):
        with suppress(CannotRun, Crashed):
            leaking, seconds = worker.call(run_passes, source, pipeline, timeout=TIMEOUT)
            try:
                freeing, more = worker.call(run_passes, leaking, DEALLOCATE, timeout=TIMEOUT)
            except (CannotRun, Crashed):
                freeing, more = leaking, 0.0
            yield freeing, seconds + more
            if freeing.count("memref.copy") > leaking.count("memref.copy"):  # It clones what may be an argument.
                yield leaking, seconds + more


def run_seconds(texts: list[str], entry: Function, arguments: list[np.ndarray], rounds: int) -> list[float]:
    with ExitStack() as stack:
        programs = [stack.enter_context(Executable(text, entry.name)) for text in texts]
        timings = [[program.time(arguments, CALLS_PER_ROUND) for program in programs] for _ in range(rounds)]
    return [median(seconds for calls in own for seconds in calls) for own in zip(*timings, strict=True)]


def compare(source: str, worker: Worker, rounds: int) -> Pair:
    module = read_module(source)
    entries = [function for function in module.functions.values() if function.is_entry]
    if len(entries) != 1:
        raise CannotRun(f"it has {len(entries)} public functions, not one")
    entry = entries[0]
    text, seconds = worker.call(run_bufferize, source, timeout=TIMEOUT)
    arguments, ours = first_run(text, entry)

    protected = with_read_only_arguments(source, entry.name, read_only_arguments(module, entry, ()))
    compiled = list(one_shot_outputs(protected, worker))
    theirs = []
    for text in dict.fromkeys(text for text, _ in compiled):
        with suppress(CannotRun):
            if agrees(report := monitor(text, arguments, entry.name, timeout=TIMEOUT), ours.report):
                theirs.append(Output(text, report))
    if not theirs:
        raise CannotRun("One-Shot refuses it, or gives other results")
    fewest = min(theirs, key=lambda output: (output.report.copied_bytes, output.report.peak_bytes))
    lowest = min(theirs, key=lambda output: (output.report.peak_bytes, output.report.copied_bytes))
    own, *others = run_seconds([ours.text, *dict.fromkeys([fewest.text, lowest.text])], entry, arguments, rounds)
    return Pair(
        Figures(ours.report.copied_bytes, ours.report.peak_bytes, seconds, own),
        Figures(fewest.report.copied_bytes, lowest.report.peak_bytes, min(s for _, s in compiled), min(others)),
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, help="of .mlir files (default: a generated set)")
    parser.add_argument("-o", dest="stem", default="comparison", help="write STEM.md and STEM.svg (%(default)s)")
    parser.add_argument("--rounds", type=int, default=5, help=f"of {CALLS_PER_ROUND} timed calls each (%(default)s)")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.mlir")) if arguments.folder else []
    if arguments.folder and not paths:
        parser.error(f"{arguments.folder} has no .mlir file")
    if arguments.rounds < 1 or not Path(f"{arguments.stem}.md").parent.is_dir():
        parser.error("--rounds must be positive, and the folder of -o must exist")
    sources = {path.stem: path.read_text(encoding="utf-8-sig") for path in paths} or generated_set()
    pairs, skipped = {}, {}
    with Worker() as worker:
        worker.call(run_bufferize, leapfrog(), timeout=TIMEOUT)
        for name, source in sources.items():
            print(name, file=sys.stderr)
            try:
                pairs[name] = compare(source, worker, arguments.rounds)
            except (BufferizeError, CannotRun, Crashed) as error:
                skipped[name] = str(error).splitlines()[0]
    print(text := table(pairs, skipped), end="")
    Path(f"{arguments.stem}.md").write_text(text, encoding="utf-8")
    if pairs:
        plot(pairs, Path(f"{arguments.stem}.svg"))
    return 0 if pairs else 1


if __name__ == "__main__":
    sys.exit(main())

"""Write short MLIR programs, bufferize them, and run the output against the oracle under the memory monitor."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bufferize import Options, Statistics, bufferize
from bufferize.testing import verify

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"

HALF, ROW, MATRIX = 32, 64, 1024  # The bytes of !h, !v and !m.
ALIASES = {
    "!h": "tensor<8xf32>",
    "!v": "tensor<16xf32>",
    "!m": "tensor<16x16xf32>",
    "!d": "tensor<?xf32>",
    "READ_ONLY": "{bufferization.writable = false}",
    "WRITABLE": "{bufferization.writable = true}",
}


def spelled_out(text):
    return re.sub(r"(?:![hvmd]|READ_ONLY|WRITABLE)\b", lambda found: ALIASES[found[0]], text)


def function(*lines):
    """The first line is the name and the signature. The ALIASES are known, `%cN` is an index, and `%fN` an f32."""
    header, body = "\n".join(lines).split("\n", 1)
    constants = [
        f"  %{kind}{n} = arith.constant " + (f"{n} : index" if kind == "c" else f"{n}.0 : f32")
        for kind, n in dict.fromkeys(re.findall(r"%([cf])(\d+)\b", body))
    ]
    return spelled_out("\n".join([f"func.func {header} {{", *constants, body.strip("\n").rstrip(), "}\n"]))


def main(*lines):
    return function("@main" + "\n".join(lines))


def example(name):
    return (EXAMPLES / f"{name}.mlir").read_text()


@dataclass
class Outcome:
    """The counts are those of the execution: the greatest of each, over the inputs tried."""

    output: str
    statistics: Statistics
    copied: int
    peak: int
    allocations: int
    allocated: int


_unread = {}  # Outputs, with the tests that made them.


def assert_llvm_reads_the_outputs():
    """All in one process, which takes longer to start than most programs take to bufferize."""

    def errors(text):
        done = subprocess.run(["mlir-opt-22", "--split-input-file"], input=text, capture_output=True, text=True)
        return done.returncode and (done.stderr or "it crashed")

    outputs = _unread.copy()
    _unread.clear()
    if outputs and errors("\n// -----\n".join(outputs)):
        raise AssertionError([f"{test}: {found}" for output, test in outputs.items() if (found := errors(output))])


def bufferized(source, **options):
    """The result. The released LLVM must accept its output, once the tests of the file have run."""
    result = bufferize(source, Options(**options))
    _unread.setdefault(result.output, os.environ.get("PYTEST_CURRENT_TEST"))
    assert "tensor<" not in re.sub(r"dense(_resource)?<.*", "", result.output)
    return result


def executed(source, result, inputs=None, donated=()):
    verdict = verify(source, result.output, inputs=inputs, donated=donated, engine="monitor", runs=2)
    assert verdict.problems == [], result.output
    counts = ("copied_bytes", "peak_bytes", "allocations", "allocated_bytes")
    greatest = (max(getattr(report, count) for report in verdict.reports) for count in counts)
    return Outcome(result.output, result.statistics, *greatest)


def checked(source, inputs=None, **options):
    """Fails unless the output has the oracle's values, keeps its read-only arguments, and has no memory fault."""
    return executed(source, bufferized(source, **options), inputs, options.get("donate", ()))

"""Plant each fault in turn, and print a Markdown table of how the fuzzer or the checker catches it.

Exits with 1 unless each is caught in time, by a small program on which the sound bufferizer is right.
"""

import argparse
import functools
import sys
from time import monotonic

from faults import FAULTS, faulty_bufferize

from bufferize import bufferize
from bufferize.testing import Finding, fuzz, verify

MOST_PROGRAMS, MOST_OPS = 2000, 10
EMPTY_PROGRAM = "func.func @main() { return }"


def hunt(
    name: str, seed: int, checked: bool = True, seconds: float = 30, **limits: int
) -> tuple[Finding | None, float]:
    """The shrunk finding, and the seconds until then."""
    faulty_bufferize(name, EMPTY_PROGRAM)  # A fault that cannot be planted is an error, not a catch.
    start = monotonic()
    target = functools.partial(faulty_bufferize, name, checked=checked)
    summary = fuzz(target, seed=seed, examples=MOST_PROGRAMS, shrink_seconds=seconds, **limits)
    return next(iter(summary.findings), None), monotonic() - start


def is_due_to_fault(finding: Finding) -> bool:
    text = finding.program.text
    return not verify(text, bufferize(text).output, inputs=finding.program.inputs).problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fault", action="append", choices=FAULTS, metavar="NAME", help="only: %(choices)s")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--unchecked", action="store_true", help="switch the checker off, so that only a run can tell")
    parser.add_argument("--show", action="store_true", help="print each shrunk program on standard error")
    arguments, missed = parser.parse_args(), []
    print("| Fault | Stage | Caught by | Programs tried | Seconds, with shrinking | Ops |\n|---|---|---|--:|--:|--:|")
    for name in arguments.fault or FAULTS:
        finding, seconds = hunt(name, arguments.seed, not arguments.unchecked)
        if finding is None or not is_due_to_fault(finding):
            cells = ["nothing" if finding is None else "another bug", "", f"{seconds:.0f}", ""]
            missed.append(name)
        else:
            catcher = "the checker" if finding.problem.kind == "CheckError" else f"the fuzzer: `{finding.problem.kind}`"
            cells = [catcher, str(finding.example + 1), f"{seconds:.0f}", str(finding.program.ops)]
            missed += [name] * (finding.program.ops > MOST_OPS)
        print("| " + " | ".join([f"`{name}`", FAULTS[name].stage, *cells]) + " |", flush=True)
        if finding and arguments.show:
            print(f"{finding.program.text}// {finding.problem}\n", file=sys.stderr)
    if missed:
        print(
            f"error: not caught within {MOST_PROGRAMS} programs and {MOST_OPS} ops: {', '.join(missed)}",
            file=sys.stderr,
        )
    return bool(missed)


if __name__ == "__main__":
    sys.exit(int(main()))

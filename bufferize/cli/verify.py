"""Run a program and its bufferization on seeded inputs, and report the first difference or memory fault."""

import argparse
import math
import sys
from contextlib import suppress
from pathlib import Path

from bufferize import BufferizeError, Options
from bufferize.cli.flags import add_option_flags, options_from
from bufferize.cli.tables import numbered_value, positive
from bufferize.testing import CannotRun, Problem, Tolerance, Verdict, verify
from bufferize.testing.permissions import Donated
from bufferize.testing.targets import Refusal, run_command
from bufferize.testing.trusting import bufferize_on_trial
from ir_bridge.execute.reader import parse


def seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a positive number of seconds, not {text!r}")
    return float(text)


def _tolerance(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number from 0 up, such as 1e-5, not {text!r}")


def _seed(text: str) -> int:
    return 0 if text == "0" else positive(text)


def add_target_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that `verify` and `fuzz` share."""
    parser.add_argument("--target", metavar="COMMAND", help="another bufferizer: a command from stdin to stdout")
    parser.add_argument("--allow-leaks", action="store_true", help="ignore leaks, for a bufferizer that never frees")
    parser.add_argument("--seed", type=_seed, default=0, help="of the random choices (default: 0)")
    for flag, kind in (("--rtol", "relative"), ("--atol", "absolute")):
        parser.add_argument(flag, type=_tolerance, default=0, metavar="X", help=f"{kind} error that a float may have")
    add_option_flags(parser)


def donated_arguments(arguments: argparse.Namespace, options: Options) -> Donated:
    """Another tool has promised nothing about unmarked arguments."""
    donated: Donated = options.donate or ("unmarked" if arguments.target is not None else ())
    return donated


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN.mlir", help="the tensor program, or - for standard input")
    parser.add_argument("output", metavar="OUT.mlir", nargs="?", help="its bufferization (default: make one now)")
    parser.add_argument("--function", metavar="NAME", help="check only this function (default: each public one)")
    parser.add_argument(
        "--input",
        type=numbered_value,
        action="append",
        default=[],
        metavar="N=VALUE",
        help="give argument N this value if it is a scalar, or else this shape, such as 3x4",
    )
    parser.add_argument("--runs", type=positive, default=3, help="sets of inputs per function, at most 10 (default: 3)")
    parser.add_argument("--native", action="store_true", help="run machine code: faster, but finds no memory faults")
    parser.add_argument("--timeout", type=seconds, default=60.0, metavar="SECONDS", help="per run (default: 60)")
    add_target_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.output is not None and arguments.target is not None:
        print("error: give OUT.mlir or --target, not both", file=sys.stderr)
        return 2
    try:
        verdict = _verdict(arguments)
    except BufferizeError as error:
        print(error, file=sys.stderr)
        return 1
    except CannotRun as error:
        print(f"{arguments.source}: error: not verified: {error}", file=sys.stderr)
        return 1
    if verdict.runs:
        print(f"reference: {verdict.reference}")
        print("memory: " + (f"not monitored, since {verdict.unmonitored}" if verdict.unmonitored else "monitored"))
    if verdict.problems:
        print(f"FAILED: {verdict.problems[0]}")
        return 1
    within = f", within --rtol {arguments.rtol:g} --atol {arguments.atol:g}" * bool(arguments.rtol or arguments.atol)
    print(f"passed: {verdict.runs} {'run' if verdict.runs == 1 else 'runs'}{within}")
    return 0


def _read(name: str) -> str:
    try:
        return sys.stdin.read() if name == "-" else Path(name).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise CannotRun(f"cannot read {name}: {error}") from None


def _verdict(arguments: argparse.Namespace) -> Verdict:
    source, options = _read(arguments.source), options_from(arguments)
    parse(source)
    if arguments.output is not None:
        output = _read(arguments.output)
    elif arguments.target is None:
        output = bufferize_on_trial(source, options).output
    else:
        answer = run_command(arguments.target, source, arguments.timeout)
        if isinstance(answer, Refusal):
            raise CannotRun(f"the target refused the program: {answer.message}")
        if isinstance(answer, Problem):
            return Verdict(problems=[answer])
        output = answer.text
    return verify(
        source,
        output,
        function=arguments.function,
        inputs=dict(arguments.input),
        seed=arguments.seed,
        runs=arguments.runs,
        allow_leaks=arguments.allow_leaks,
        donated=donated_arguments(arguments, options),
        engine="native" if arguments.native else "auto",
        timeout=arguments.timeout,
        tolerance=Tolerance(arguments.rtol, arguments.atol),
    )

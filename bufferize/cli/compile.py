"""Turn an MLIR tensor program into a memref program, with few copies and little memory.

A plan says which buffer each tensor lies in. The peak is the most memory that one call needs at a time.
"""

import argparse
import json
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from time import perf_counter
from typing import Any

from bufferize import BufferizeError, Options, Result, UsageError
from bufferize.cli.figures import table
from bufferize.cli.files import STANDARD, display_name, overwrites, read_input, write_output
from bufferize.cli.flags import add_option_flags, options_from
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load
from bufferize.pipeline.run import run as run_pipeline
from ir_bridge.mlir.parse import parse
from ir_bridge.mlir.printing import serialize
from ir_bridge.mlir.read import read

QUIET_SECONDS = 1.0  # A shorter run shows no progress.
C_ALIGNMENT = 8  # The C file reads single elements, so more would only waste a small device's memory.
_C_ROWS = {
    "ram_bytes": "total RAM: {} bytes of workspace, inputs, outputs and variables, without the C stack",
    "constant_bytes": "constants: {} bytes",
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_arguments: object, **_keywords: object) -> None:
        from importlib.metadata import version  # Slow to import.

        print(f"bufferize {version('bufferize')}")
        parser.exit()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="IN.mlir", nargs="?", default=STANDARD, help="default: standard input, also as -")
    add("-o", dest="output", metavar="OUT.mlir", help="default: standard output, also as -; with --emit-c, none")
    add(
        "--stats",
        action="store_const",
        const="table",
        help="print bytes copied, peak and more to stderr; also --stats=json",
    )
    add("--stats=json", "--stats=table", dest="stats", action=_Format, nargs=0, help=argparse.SUPPRESS)
    add("--save-plan", metavar="PLAN.json", help="also write the plan, for --replay")
    add("--emit-header", metavar="FILE.h", help="also write a C header, and give the output its interface")
    add("--emit-c", metavar="FILE.c", help="write the program as C99, with that interface")
    add("--emit-bytecode", action="store_true", help="write bytecode, in the bundled MLIR's version")
    add("--split-input-file", action="store_true", help="treat each part between `// -----` lines as a file")
    add("--allow-unregistered-dialect", action="store_true", help=argparse.SUPPRESS)  # As in mlir-opt; always on here.
    add("--version", action=_Version, nargs=0, help="print the version")
    add_option_flags(parser)


class _Format(argparse.Action):
    """An optional value would swallow the file name that follows `--stats`."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        namespace.stats = (option_string or "").partition("=")[2]


def run(arguments: argparse.Namespace) -> int:
    if arguments.output is None and not arguments.emit_c:
        arguments.output = STANDARD
    if is_for_c := bool(arguments.emit_header or arguments.emit_c):
        _prepare_for_c(arguments)
    options, name = options_from(arguments), display_name(arguments.source)
    if arguments.save_plan and _is_taken(arguments.save_plan, arguments.source, arguments.output):
        raise UsageError("--save-plan needs a file of its own, apart from the input and the output")
    if arguments.split_input_file and (arguments.save_plan or options.replay or arguments.emit_bytecode):
        raise UsageError("--split-input-file cannot be used with a saved plan or bytecode, which are for one module")
    if arguments.split_input_file:
        return _run_parts(arguments, options, name)
    with interruptible(), progress() as stages:
        module = load(read_input(arguments.source), name, stages)
        result = run_pipeline(module, options, stages)
        output = _serialize(result, options, arguments.emit_bytecode) if arguments.output is not None else b""
        files, figures = _for_c(arguments, result, options, stages) if is_for_c else ({}, {})
    for path, text in files.items():
        write_output(path, text.encode())
    if arguments.save_plan:
        from bufferize.steering.planfile import plan_text  # Its hashing is slow to import.

        write_output(arguments.save_plan, plan_text(module, result.plan).encode())
    if arguments.output is not None:
        write_output(arguments.output, output)
    _report(result, arguments.stats, **figures)
    return 0


def _is_taken(path: str, source: str, *outputs: str | None) -> bool:
    is_source = path != STANDARD and overwrites(path, source, STANDARD)
    return is_source or any(overwrites(path, source, output) for output in outputs if output)


def _prepare_for_c(arguments: argparse.Namespace) -> None:
    arguments.results_to_out_params = arguments.workspace_arg = arguments.freestanding = True
    if arguments.emit_c and "alignment" not in arguments:
        arguments.alignment = C_ALIGNMENT
    taken = [arguments.output, arguments.save_plan]
    for flag, path in (("--emit-header", arguments.emit_header), ("--emit-c", arguments.emit_c)):
        if path and _is_taken(path, arguments.source, *taken):
            raise UsageError(f"{flag} needs a file of its own, apart from the input and the other outputs")
        taken.append(path)
    if arguments.split_input_file:
        raise UsageError("a header or a C file describes one module, so it excludes --split-input-file")


def _for_c(
    arguments: argparse.Namespace, result: Result[Any], options: Options, stages: Stages
) -> tuple[dict[str, str], dict[str, int | None]]:
    """The text of each file, and further statistics."""
    from ir_bridge.c import c_source, global_bytes  # Most runs need none of it.
    from ir_bridge.emit.header import c_header, interfaces

    with stages.timed("write C"):
        module = read(result.output, display_name(arguments.source))
        functions = interfaces(module, options.alignment)
        files = {arguments.emit_header: c_header(functions, declares=bool(arguments.emit_c))}
        constants, variables = global_bytes(module)
        if arguments.emit_c:
            files[arguments.emit_c], constants = c_source(module, functions)
    passed = [function.bytes for function in functions if function.bytes is not None]
    ram = max(passed) + variables if len(passed) == len(functions) else None
    return {path: text for path, text in files.items() if path}, {"ram_bytes": ram, "constant_bytes": constants}


def _run_parts(arguments: argparse.Namespace, options: Options, name: str) -> int:
    """A part that fails does not stop the others, but no file gets an incomplete output."""
    source, outputs, lines, failed = read_input(arguments.source), list[bytes | memoryview](), 0, False
    for part in [source] if isinstance(source, bytes) else re.split(r"(?m)^[ \t]*// -----[ \t\r]*$", source):
        padded = part if isinstance(part, bytes) else "\n" * lines + part  # So that its lines keep their numbers.
        lines += 0 if isinstance(part, bytes) else part.count("\n")
        try:
            with interruptible(), progress() as stages:
                result = run_pipeline(load(parse(padded, name, may_be_empty=True), name, stages), options, stages)
            outputs.append(_serialize(result, options))
            _report(result, arguments.stats)
        except BufferizeError as error:
            if isinstance(error, UsageError):
                raise
            print(error, file=sys.stderr)
            outputs.append(b"")
            failed = True
    if not failed or arguments.output == STANDARD:
        write_output(arguments.output, b"// -----\n".join(outputs))
    return int(failed)


def _serialize(result: Result[Any], options: Options, as_bytecode: bool = False) -> memoryview:
    return serialize(result.output, as_bytecode, options.print_generic, options.print_debuginfo)


def _report(result: Result[Any], stats: str | None, **further: int | None) -> None:
    for remark in result.remarks:
        print(remark, file=sys.stderr)
    if stats == "json":
        print(json.dumps(asdict(result.statistics) | further), file=sys.stderr)
    elif stats:
        rows = [_C_ROWS[name].format("unbounded" if size is None else f"{size:,}") for name, size in further.items()]
        print(table(result.statistics), *rows, sep="\n", file=sys.stderr)


@contextmanager
def interruptible() -> Iterator[None]:
    """Python's own handler would wait for MLIR, egglog or CP-SAT to return. Nothing is written in the meantime."""
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


@contextmanager
def progress() -> Iterator[Stages]:
    start, shown = perf_counter(), []

    def show(stage: str) -> None:
        if sys.stderr.isatty() and (elapsed := perf_counter() - start) > QUIET_SECONDS:
            print(f"\r\x1b[Kbufferize: {stage} ({elapsed:.0f} s)", end="", file=sys.stderr, flush=True)
            shown.append(stage)

    try:
        yield Stages(show)
    finally:
        print("\r\x1b[K" * bool(shown), end="", file=sys.stderr, flush=True)

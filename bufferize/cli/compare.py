"""Bufferize with each of our strategies and with One-Shot, run each output once, and count copies and memory."""

import argparse
import json
from dataclasses import asdict

from bufferize.cli.compile import progress
from bufferize.cli.files import display_name, read_input
from bufferize.cli.flags import add_option_flags, options_from
from bufferize.cli.tables import JSON_VERSION, add_call_flags, format_table
from bufferize.pipeline.run import load
from bufferize.research.comparison import compare_module


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN.mlir", help="the tensor program, or - for standard input")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_call_flags(parser)
    add_option_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    options = options_from(arguments)
    with progress() as stages:
        module = load(read_input(arguments.source), display_name(arguments.source), stages)
        comparison = compare_module(module, options, arguments.function, dict(arguments.input), stages)
    if arguments.json:
        contenders = [{k: v for k, v in asdict(one).items() if k != "output"} for one in comparison.contenders]
        print(json.dumps({"version": JSON_VERSION, "function": comparison.function, "contenders": contenders}))
        return 0
    rows = [[f"one call of @{comparison.function}", "copied", "peak", "allocations", "allocated", ""]]
    for one in comparison.contenders:
        c = one.counts
        figures = [f"{n:,}" for n in (c.copied_bytes, c.peak_bytes, c.allocations, c.allocated_bytes)] if c else "----"
        rows.append([f"{one.tool} {one.strategy}", *figures, "; ".join(one.notes)])
    print(format_table(rows))
    return 0

"""Write one HTML page: input beside output, buffers over time, the reason for each copy, and other plans."""

import argparse

from bufferize.cli.compile import interruptible, progress
from bufferize.cli.files import STANDARD, display_name, read_input, write_output
from bufferize.cli.flags import add_option_flags, options_from
from bufferize.cli.invocation import add_runs_flag, invocation_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN.mlir", help="the tensor program, or - for standard input")
    parser.add_argument("-o", dest="output", metavar="REPORT.html", default=STANDARD, help="default: standard output")
    add_runs_flag(parser)
    add_option_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from bufferize.report.assemble import page  # Here, so that --help works without the `report` extra.

    options, source = options_from(arguments), read_input(arguments.source)
    with interruptible(), progress() as stages:
        html = page(source, options, display_name(arguments.source), stages, invocation_of(arguments), arguments.runs)
    write_output(arguments.output, html.encode(errors="replace"))
    return 0

"""Export the e-graph, as the JSON that egglog's visualizer and extraction-gym read, or as Graphviz."""

import argparse

from bufferize import UsageError
from bufferize.cli.compile import interruptible
from bufferize.cli.files import STANDARD, display_name, read_input, write_output
from bufferize.cli.flags import add_option_flags, options_from
from bufferize.inspection import egraph, raw_egraph, to_dot, to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="IN.mlir", help="the tensor program, or - for standard input")
    add("-o", dest="output", metavar="FILE", default=STANDARD, help="default: standard output")
    add("--format", choices=("json", "dot"), help="default: dot for a FILE that ends in .dot or .gv, else json")
    add("--depth", type=int, default=1, metavar="N", help="with --around: how many edges away (default: 1)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--around", metavar="OP", help="only the part near one op, such as main/3")
    add("--raw", metavar="FUNCTION", help="egglog's whole database for one function, with facts and without costs")
    add_option_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.depth < 0:
        raise UsageError("the depth cannot be negative")
    options, source, name = options_from(arguments), read_input(arguments.source), display_name(arguments.source)
    is_dot = arguments.format == "dot" if arguments.format else arguments.output.endswith((".dot", ".gv"))
    with interruptible():
        if arguments.raw is not None:
            text = raw_egraph(source, options, function=arguments.raw, format="dot" if is_dot else "json", name=name)
        else:
            graph = egraph(source, options, name=name)
            graph = graph if arguments.around is None else graph.around(arguments.around, arguments.depth)
            text = to_dot(graph) if is_dot else to_json(graph)
    write_output(arguments.output, text.encode())
    return 0

"""The flags that stand for `Options`."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import get_args

from bufferize.options import Objective, Options, Strategy, Weights


def _donated(text: str) -> str | tuple[int | str, ...]:
    entries = text.split(",")
    if text != "all" and not all(entry.rpartition(":")[2].isdecimal() for entry in entries):
        raise argparse.ArgumentTypeError(f"expected 'all', or positions such as 0,2 or main:1, not {text!r}")
    return text if text == "all" else tuple(int(entry) if entry.isdecimal() else entry for entry in entries)


def _weights(path: str) -> Weights:
    from bufferize.costfile import load_weights  # Most runs need no TOML parser.

    return load_weights(path)


def add_option_flags(parser: argparse.ArgumentParser) -> None:
    defaults = Options()
    add = parser.add_argument_group("search").add_argument
    add("--strategy", choices=get_args(Strategy), default=defaults.strategy, help="default: %(default)s")
    add(
        "--budget",
        type=float,
        default=defaults.budget,
        metavar="UNITS",
        help="solver work per function (default: %(default)s)",
    )
    add("--objective", choices=get_args(Objective), default=defaults.objective, help="default: %(default)s")
    add("--cost", type=_weights, metavar="FILE.toml", help="weights, in place of the objective's")
    add("--pin", action="append", default=[], metavar="DECISION=OPTION", help="the plan must have this option")
    add("--forbid", action="append", default=[], metavar="DECISION=OPTION", help="the plan must lack this option")
    add("--replay", type=Path, metavar="PLAN.json", help="take the plan that --save-plan wrote")
    add("--rules", type=Path, action="append", default=[], metavar="FILE", help="add a rule file")
    add("--without", action="append", default=[], metavar="NAME", help="drop a rule file or a rule")
    add = parser.add_argument_group("memory").add_argument
    add("--memory-limit", type=int, metavar="BYTES", help="the cheapest plan whose peak fits")
    add("--donate", type=_donated, default=(), metavar="all|N,…", help="arguments that may be overwritten")
    add("--no-arena", dest="arena", action="store_false", help="keep allocations separate")
    add("--alignment", type=int, default=defaults.alignment, metavar="BYTES", help="default: %(default)s")
    add("--no-dealloc", dest="dealloc", action="store_false", help="free nothing")
    add = parser.add_argument_group("output").add_argument
    add("--print-generic", action="store_true", help="print ops in their generic form")
    add("--print-debuginfo", action="store_true", help="print source locations")


def options_from(arguments: argparse.Namespace) -> Options:
    return Options(**{f.name: getattr(arguments, f.name) for f in fields(Options) if hasattr(arguments, f.name)})

"""Spell the options of a subcommand out again, for the commands that it prints."""

import argparse

from bufferize.cli.flags import add_option_flags
from bufferize.research.commands import Invocation


def add_runs_flag(parser: argparse.ArgumentParser) -> None:
    help_ = "how many other settings to try for the Pareto front (default: fewer for a larger program)"
    parser.add_argument("--runs", type=_count, metavar="N", help=help_)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number from 0 up, not {text!r}")
    return int(text)


def invocation_of(arguments: argparse.Namespace) -> Invocation:
    add_option_flags(parser := argparse.ArgumentParser(add_help=False))
    flags = []
    for action in (action for action in parser._actions if action.dest in arguments):
        flag, value = action.option_strings[0], getattr(arguments, action.dest)
        if action.nargs == 0:
            flags += [flag] * (value == action.const)
        else:
            values = value if isinstance(value, list) else [value]
            flags += [f"{flag}={','.join(map(str, one)) if isinstance(one, tuple) else one}" for one in values]
    return Invocation(arguments.source, flags)

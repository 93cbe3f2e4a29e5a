"""What the subcommands share: text tables, and the flags that say how to run a program."""

import argparse
from collections.abc import Sequence

JSON_VERSION = 1


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def numbered_value(text: str) -> tuple[int, str]:
    number, _, value = text.partition("=")
    if not (number.isdecimal() and value):
        raise argparse.ArgumentTypeError(f"expected NUMBER=VALUE, such as 2=5 or 0=3x4, not {text!r}")
    return int(number), value


def add_call_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--function", metavar="NAME", help="the function to run (default: main, or the only public one)")
    help_ = "give argument N this value if it is a scalar, or else this shape, such as 3x4"
    add("--input", type=numbered_value, action="append", default=[], metavar="N=VALUE", help=help_)


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """The first and the last column are text. Those between hold figures."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:-1], widths[1:]), row[-1]] for row in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)

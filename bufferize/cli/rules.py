"""List the rules, and what each does. Given a program, count how often each fired and was chosen."""

import argparse
import json
from dataclasses import asdict
from itertools import groupby

from bufferize.cli.compile import interruptible
from bufferize.cli.files import display_name, read_input
from bufferize.cli.flags import add_option_flags, options_from
from bufferize.inspection import RuleInfo, list_rules


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN.mlir", nargs="?", help="a program to count on, or - for standard input")
    parser.add_argument("--json", action="store_true", help="print JSON, with each rule's line and whole comment")
    add_option_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    source = None if arguments.source is None else read_input(arguments.source)
    with interruptible():
        rules = list_rules(source, options_from(arguments), name=display_name(arguments.source or ""))
    print(json.dumps([asdict(rule) for rule in rules], indent=1) if arguments.json else _table(rules))
    return 0


def _table(rules: list[RuleInfo]) -> str:
    width = max(len(rule.name) for rule in rules)
    is_counted = rules[0].fired is not None
    lines = [f"  {'rule':{width}}" + f" {'fired':>9} {'chosen':>7}" * is_counted + "  reason"]
    for (file, required), group in groupby(rules, lambda rule: (rule.file, rule.required)):
        lines.append(file + " (required)" * required)
        for rule in group:
            counts = f" {rule.fired:>9,} {rule.chosen:>7,}" if is_counted else ""
            sentence, stop, _ = rule.reason.partition(". ")
            lines.append(f"  {rule.name:{width}}{counts}  {sentence}{stop}".rstrip())
    return "\n".join(lines)

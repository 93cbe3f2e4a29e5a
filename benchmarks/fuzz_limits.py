"""Bufferize generated programs under drawn memory limits: each must be refused, or be right and within its limit.

Exits with 1 if any fails.
"""

import argparse
import random
import sys
import traceback
from collections import Counter

from bufferize import Options
from bufferize.egraph.rulebook import FIT, load, rule_files
from bufferize.testing.generator import build
from bufferize.testing.generator.networks import random_network
from bufferize.testing.limits import under_drawn_limit
from bufferize.testing.recipes import random_recipe


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--examples", type=int, default=20_000, help="default: %(default)s")
    parser.add_argument("--start", type=int, default=0, help="number of the first program")
    parser.add_argument("--networks", type=int, default=4, metavar="N", help="every Nth is a network (default: 4)")
    parser.add_argument("--budget", type=float, default=1, help="default: %(default)s")
    arguments, counts = parser.parse_args(), Counter[str]()
    for number in range(arguments.start, arguments.start + arguments.examples):
        if number % arguments.networks:
            program = build(random_recipe(arguments.seed, number, 4))
            text, inputs, share = program.text, program.inputs, 1.0
        else:
            text, inputs, share = random_network(arguments.seed, number), {}, 1 / 8
        try:
            figures = under_drawn_limit(text, Options(budget=arguments.budget), random.Random(number), inputs, share)
        except Exception:
            print(f"program {number}, with inputs {inputs}:\n{text}\n{traceback.format_exc()}", flush=True)
            counts["failed"] += 1
        else:
            counts["refused" if figures is None else "restructured" if figures.detours else "as written"] += 1
            counts.update(figures.rules_chosen.keys() if figures else ())
        if (done := number + 1 - arguments.start) % 250 == 0 or done == arguments.examples:
            rules = (name for name, rule in load(rule_files()).rules.items() if rule.ruleset == FIT)
            names = ("failed", "refused", "as written", "restructured", *rules)
            print(f"{done:,} programs: " + ", ".join(f"{name} {counts[name]:,}" for name in names), flush=True)
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(int(main()))

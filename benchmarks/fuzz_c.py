"""Take generated programs through the C back end, and run them under the undefined-behaviour sanitizer.

Each must give what its memref program gives. Exits with 1 if any does not, or if only the C back end refuses it.
Every third is built with -O2 instead, where the compiler has further warnings.
"""

import argparse
import sys
import warnings
from collections import Counter

from bufferize import BufferizeError, Options
from bufferize.testing import CannotRun
from bufferize.testing.c_programs import SANITIZED, Failed, c_differences
from bufferize.testing.generator import build
from bufferize.testing.recipes import random_recipe


def outcome(seed: int, number: int, max_steps: int) -> tuple[str, str]:
    program = build(random_recipe(seed, number, max_steps))
    options = Options(strategy="greedy", objective="balanced" if number % 4 else "peak", stack_limit=64 * (number % 2))
    try:
        problems = c_differences(program.text, program.arguments(), options, SANITIZED if number % 3 else ["-O2"])
    except BufferizeError as error:
        if " in C: " not in error.message and " for C: " not in error.message:
            return "can have no header", ""
        problems = [str(error)]
    except CannotRun:
        return "cannot be interpreted", ""
    except Failed as error:
        problems = [str(error)]
    return ("differ", "\n".join(problems)) if problems else ("agree", "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--examples", type=int, default=1000, help="default: %(default)s")
    parser.add_argument("--start", type=int, default=0, help="number of the first program")
    parser.add_argument("--max-steps", type=int, default=12, help="default: %(default)s")
    arguments, counts = parser.parse_args(), Counter[str]()
    warnings.simplefilter("ignore")
    for number in range(arguments.start, arguments.start + arguments.examples):
        kind, problem = outcome(arguments.seed, number, arguments.max_steps)
        counts[kind] += 1
        if problem:
            print(f"program {number}: {problem[:1000]}", flush=True)
    print(", ".join(f"{count:,} {kind}" for kind, count in counts.most_common()))
    return int(bool(counts["differ"]))


if __name__ == "__main__":
    sys.exit(main())

"""Bufferize generated programs under each value of --rewrite, and verify each distinct output.

A value is left out where it cannot change the output. Exits with 1 at the first program that fails.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator

from bufferize import Options
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load
from bufferize.research.bench import Bench
from bufferize.testing import verify
from bufferize.testing.generator import build
from bufferize.testing.recipes import random_recipe


def planned(text: str, budget: float) -> Iterator[Bench]:
    def plan(rewrite: str) -> Bench:
        return Bench.plan(load(text, "<input>", Stages()), Options(rewrite=rewrite, budget=budget, strict=True))

    yield (widest := plan("fuse,recompute"))
    offered = {one.rewrite.rule for function in widest.planned.values() for one in function.considered}
    if offered:
        yield from map(plan, ["", *(["fuse", "recompute"] if "fuse-producer" in widest.statistics.rules_fired else [])])
    if offered or "hold-one-slab" in widest.statistics.rules_fired:
        yield plan("none")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--examples", type=int, default=20_000, help="default: %(default)s")
    parser.add_argument("--start", type=int, default=0, help="number of the first program, to go on after a failure")
    parser.add_argument("--max-steps", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--budget", type=float, default=5, help="default: %(default)s")
    arguments, outputs, fired, chosen = parser.parse_args(), 0, Counter[str](), Counter[str]()
    for number in range(arguments.start, arguments.start + arguments.examples):
        program = build(random_recipe(arguments.seed, number, arguments.max_steps))
        try:
            benches = list(planned(program.text, arguments.budget))
            fired.update(benches[0].statistics.rules_fired.keys())
            chosen.update(benches[0].statistics.rules_chosen.keys())
            for output in dict.fromkeys(bench.output for bench in benches):
                outputs += 1
                for problem in verify(program.text, output, inputs=program.inputs, runs=1, engine="monitor").problems:
                    raise RuntimeError(problem)
        except Exception as error:
            error.add_note(f"program {number}: {program!r}")
            raise
    print("| File | Rule | Programs on which it fires | In whose plan it has a part |\n|---|---|--:|--:|")
    for name, rule in benches[0].planner.engine.book.rules.items():
        if rule.file.path.startswith("rules/rewrites/"):
            print(f"| `{rule.file.name}` | `{name}` | {fired[name]:,} | {chosen[name]:,} |")
    print(f"\n{arguments.examples:,} programs, {outputs:,} distinct outputs: all pass")
    return 0


if __name__ == "__main__":
    sys.exit(main())

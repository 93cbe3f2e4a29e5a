"""Run generated programs, and compare each one's peak with the printed one. Exits with 1 if any is printed too low."""

import argparse
import sys
import traceback
from collections import Counter

from bufferize import BufferizeError, Options
from bufferize.testing.peaks import MODES, holding_program, printed_and_measured
from ir_bridge.execute import CannotRun
from ir_bridge.ir.errors import CheckError


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--examples", type=int, default=5000, help="default: %(default)s")
    parser.add_argument("--start", type=int, default=0, help="number of the first program")
    arguments, counts = parser.parse_args(), Counter[str]()
    for number in range(arguments.start, arguments.start + arguments.examples):
        program, mode = holding_program(arguments.seed, number), list(MODES)[number % len(MODES)]
        options = Options(budget=number % 7 == 0, **MODES[mode])  # type: ignore[arg-type]
        try:
            figures, measured = printed_and_measured(program, options, is_bounded=number % 3 > 0)
            order = "equal" if figures.peak_bytes == measured else "above" if figures.peak_bytes > measured else "below"
            outcome, detail = "no bound" if figures.unbounded else order, f"{figures.peak_bytes} for {measured} bytes"
        except Exception as error:
            is_refusal = isinstance(error, BufferizeError) and not isinstance(error, CheckError)
            outcome = "refused" if is_refusal else "not run" if isinstance(error, CannotRun) else "crashed"
            detail = traceback.format_exc() if outcome == "crashed" else str(error)
        counts[outcome] += 1
        if outcome in ("below", "crashed"):
            print(f"program {number} ({mode}), {outcome}: {detail}\n{program}", flush=True)
        elif outcome in ("refused", "not run"):
            print(f"program {number} ({mode}), {outcome}: {detail.splitlines()[0]}", flush=True)
        if counts.total() % 250 == 0 or counts.total() == arguments.examples:
            print(f"{counts.total():,} programs: {dict(counts.most_common())}", flush=True)
    return bool(counts["below"] or counts["crashed"])


if __name__ == "__main__":
    sys.exit(int(main()))

"""Print the results of ablation.toml as a Markdown table: python benchmarks/ablation.py RESULTS.csv"""

import sys
from pathlib import Path
from statistics import geometric_mean

from bufferize.sweep import Row, read_results

HEADINGS = ("Taken away", "Programs that cost more", "Cost", "Bytes copied", "Bytes allocated", "Peak bytes")


def table(rows: list[Row]) -> str:
    if failed := next((row for row in rows if row.status != "ok"), None):
        raise SystemExit(f"{' × '.join(failed.key)} failed: {failed.error}")
    variants: dict[str, dict[str, Row]] = {}
    for row in rows:
        if row.strategy == "optimal":
            name = "Nothing" if row.rule_set == "all" else f"`{row.rule_set.removeprefix('no-')}.egg`"
            variants.setdefault(name, {})[row.program] = row
    variants["`optimal`, for `greedy`"] = {r.program: r for r in rows if (r.strategy, r.rule_set) == ("greedy", "all")}
    lines = [HEADINGS, ("---", *["---:"] * 5)]
    for name, own in variants.items():
        ratios = [(own[program].cost or 1) / (best.cost or 1) for program, best in variants["Nothing"].items()]
        sums = (sum(getattr(r, f"{kind}_bytes") for r in own.values()) for kind in ("copied", "allocated", "peak"))
        dearer = sum(ratio > 1 for ratio in ratios)
        lines.append((name, f"{dearer} of {len(own)}", f"{geometric_mean(ratios):.3f}×", *(f"{n:,}" for n in sums)))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    print(table(read_results(Path(sys.argv[1]))))

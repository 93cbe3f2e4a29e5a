"""Sum up a sweep over its programs: one line for each strategy, rule set and cost."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import geometric_mean

from bufferize.sweep.results import Row

HEADINGS = ("Programs that cost more", "Failed", "Cost", "Bytes copied", "Bytes allocated", "Peak bytes")
_Cells = dict[str, Row]  # By program.


@dataclass(frozen=True)
class Total:
    """Against the first line with its cost, over the programs for which that one has a plan."""

    name: str
    programs: int
    dearer: int
    failed: int
    cost_ratio: float | None  # The geometric mean. Like the sums, it is None if a program failed.
    copied_bytes: int | None
    allocated_bytes: int | None
    peak_bytes: int | None
    is_same: bool  # It is not that first line, but has its figures on each program.


def totals(rows: Iterable[Row]) -> list[Total]:
    variants: dict[tuple[str, ...], _Cells] = {}
    for row in rows:
        variants.setdefault(row.key[1:], {})[row.program] = row
    firsts = {key[-1]: cells for key, cells in reversed(variants.items())}
    varying = [axis for axis in range(3) if len({key[axis] for key in variants}) > 1] or [0]
    return [_total(", ".join(key[axis] for axis in varying), cells, firsts[key[-1]]) for key, cells in variants.items()]


def _total(name: str, cells: _Cells, first: _Cells) -> Total:
    solved = {program: row for program, row in cells.items() if row.status == "ok"}
    compared = [row for row in first.values() if row.status == "ok"]
    pairs = [(solved[row.program], row) for row in compared if row.program in solved]
    ratios = [(own.cost or 1) / (other.cost or 1) for own, other in pairs]
    is_whole = bool(pairs) and len(pairs) == len(compared)
    kinds = ("copied_bytes", "allocated_bytes", "peak_bytes")
    copied, allocated, peak = (sum(getattr(own, kind) for own, _ in pairs) if is_whole else None for kind in kinds)
    is_same = cells is not first and len(solved) == len(pairs) == len(compared)
    is_same &= all(getattr(own, kind) == getattr(other, kind) for own, other in pairs for kind in ("cost", *kinds))
    dearer, ratio = sum(ratio > 1 for ratio in ratios), geometric_mean(ratios) if is_whole else None
    return Total(name, len(compared), dearer, len(cells) - len(solved), ratio, copied, allocated, peak, is_same)


def table(rows: Iterable[Row]) -> str:
    """In Markdown. The lines that would repeat the first are only named, below it."""
    found = totals(rows)
    lines: list[tuple[str, ...]] = [("Variant", *HEADINGS)]
    for one in (one for one in found if not one.is_same):
        ratio = "–" if one.cost_ratio is None else f"{one.cost_ratio:.3f}×"
        sums = ("–" if n is None else f"{n:,}" for n in (one.copied_bytes, one.allocated_bytes, one.peak_bytes))
        lines.append((one.name.replace("|", "\\|"), f"{one.dearer} of {one.programs}", str(one.failed), ratio, *sums))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ("-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])))
    text = [f"| {' | '.join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])} |" for line in lines]
    same = [one.name for one in found if one.is_same]
    return "\n".join(text + ["", f"No difference: {'; '.join(same)}"] * bool(same))

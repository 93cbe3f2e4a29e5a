"""The comparison's table and plot."""

import re
from collections.abc import Mapping
from math import log
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple
from xml.etree.ElementTree import Element, ElementTree, SubElement

TITLES = ("Bytes copied", "Peak bytes", "Compile time", "Run time")
ROW, PANEL = 22, 190  # Pixels.
EXTREME = 100  # Ratios are held between its inverse and it, so that a zero cannot decide a mean.


class Figures(NamedTuple):
    copied: int
    peak: int
    compile_seconds: float
    run_seconds: float


class Pair(NamedTuple):
    ours: Figures
    theirs: Figures

    def ratio(self, column: int) -> float:
        ours, theirs = self.ours[column], self.theirs[column]
        return min(max(ours / theirs, 1 / EXTREME), EXTREME) if theirs else EXTREME if ours else 1


def _literal(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))


def _milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.0f}" if seconds >= 0.1 else f"{1000 * seconds:.3g}"


def table(pairs: Mapping[str, Pair], skipped: Mapping[str, str]) -> str:
    rows = [["Program", *TITLES], ["---", *["--:"] * len(TITLES)]]
    for name, pair in pairs.items():
        sizes = [f"{pair.ours[column]:,} / {pair.theirs[column]:,}" for column in (0, 1)]
        times = [f"{_milliseconds(pair.ours[column])} / {_milliseconds(pair.theirs[column])} ms" for column in (2, 3)]
        rows.append([_literal(name), *sizes, *times])
    if pairs:
        means = (geometric_mean(pair.ratio(column) for pair in pairs.values()) for column in range(len(TITLES)))
        rows.append(["Geometric mean of the ratios", *(f"{mean:.2f}" for mean in means)])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    lines += ["", f"Each cell is ours / One-Shot's. A ratio counts as at least {1 / EXTREME} and at most {EXTREME}."]
    lines += [f"\nNot compared, {_literal(name)}: {_literal(reason)}" for name, reason in skipped.items()]
    return "\n".join(lines) + "\n"


def plot(pairs: Mapping[str, Pair], path: Path) -> None:
    """An SVG file with one panel of ratios for each figure, on a logarithmic scale."""
    left, bottom = 20 + 7 * max(map(len, pairs)), ROW * (len(pairs) + 1.5)
    size = {"width": f"{left + PANEL * len(TITLES)}", "height": f"{bottom + 2.5 * ROW}"}
    root = Element("svg", size, xmlns="http://www.w3.org/2000/svg", style="font: 12px sans-serif")

    def draw(shape: str, text: str = "", **attributes: object) -> None:
        SubElement(root, shape, {key.replace("_", "-"): str(value) for key, value in attributes.items()}).text = text

    draw("rect", fill="white", **size)
    for row, name in enumerate(pairs, start=2):
        draw("text", name, x=left - 10, y=ROW * row, text_anchor="end")
    for column, title in enumerate(TITLES):
        middle, reach = left + PANEL * (column + 0.5), 0.4 * PANEL
        draw("text", title, x=middle, y=0.8 * ROW, text_anchor="middle", font_weight="bold")
        for side in (-1, 0, 1):
            x = middle + side * reach
            draw("line", x1=x, x2=x, y1=1.2 * ROW, y2=bottom, stroke="#ccc" if side else "black")
            draw("text", f"{EXTREME**side:g}", x=x, y=bottom + 0.7 * ROW, text_anchor="middle")
        for row, pair in enumerate(pairs.values(), start=2):
            length = round(reach * log(ratio := pair.ratio(column), EXTREME), 1)
            colour, anchor, gap = ("#d9731a", "end", -4) if length > 0 else ("#2673b8", "start", 4)
            draw("rect", x=middle + min(length, 0), y=ROW * row - 12, width=abs(length), height=15, fill=colour)
            draw("text", f"{ratio:.2f}", x=middle + gap, y=ROW * row, text_anchor=anchor)
    draw("text", "Ours divided by One-Shot's best; lower is better", x=left, y=bottom + 1.9 * ROW)
    ElementTree(root).write(path, encoding="utf-8")

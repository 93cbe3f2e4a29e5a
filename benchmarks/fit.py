"""The lowest peaks that tiles and recomputation reach, beside One-Shot's and IREE's, and what they cost in time.

IREE's column needs `iree-compile` on the path, from the package iree-base-compiler.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import geometric_mean
from time import process_time
from xml.etree.ElementTree import Element, ElementTree, SubElement

from compare import TIMEOUT, agrees, first_run, one_shot_outputs, run_seconds
from networks import cnn, training_step, transformer

from bufferize import BufferizeError, Options, Statistics, bufferize
from ir_bridge.execute import CannotRun, monitor
from ir_bridge.execute.reader import read_module
from ir_bridge.execute.worker import Worker

NETWORKS = {
    "cnn": lambda: cnn(blocks=4, channels=16, size=64),
    "transformer": lambda: transformer(layers=4, tokens=128, width=64),
    "training_step": lambda: training_step(layers=8, batch=512, width=64),
}
IREE = (
    "iree-compile - --iree-hal-target-device=local --iree-hal-local-target-device-backends=llvm-cpu --compile-to=stream"
)
WIDTH, HEIGHT, MARGIN = 560, 300, 55  # Pixels.


def iree_peak(source: str) -> int | None:
    """Its transient memory and its results, which are all allocated at once: the better of its two schedules."""
    peaks = []
    for favor in ("min-peak-memory", "max-concurrency") if shutil.which("iree-compile") else ():
        command = [*IREE.split(), f"--iree-stream-partitioning-favor={favor}"]
        text = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
        peaks.append(sum(map(int, re.findall(r"stream\.resource\.alloca .*!stream\.resource<\w+>\{%c(\d+)", text))))
    return min(peaks, default=None)


def peak_row(name: str, source: str, worker: Worker, rounds: int) -> list[str]:
    entry = read_module(source).function("main")
    arguments, default = first_run(bufferize(source).output, entry)
    lowest = [bufferize(source, Options(objective="peak", max_recompute=percent)).output for percent in (0, 25)]
    reports = [monitor(text, arguments, entry.name, timeout=TIMEOUT) for text in lowest]
    if not all(agrees(report, default.report) for report in reports):
        raise RuntimeError(f"{name} gives other results")
    theirs = []
    for text in dict.fromkeys(text for text, _ in one_shot_outputs(source, worker)):
        with suppress(CannotRun):
            if agrees(report := monitor(text, arguments, entry.name, timeout=TIMEOUT), default.report):
                theirs.append(report.peak_bytes)
    peaks = [default.report.peak_bytes, *(report.peak_bytes for report in reports), min(theirs), iree_peak(source)]
    own, *others = run_seconds([default.text, *lowest], entry, arguments, rounds)
    cells = ["" if peak is None else f"{peak:,}" for peak in peaks]
    return [f"`{name}`", *cells, " / ".join(f"{seconds / own:.2f}" for seconds in others)]


def goal_rows(goals: Path, rounds: int) -> Iterator[list[str]]:
    ratios = []
    for name, goal in json.loads(goals.read_text(encoding="utf-8-sig")).items():
        source = goals.with_name(name).read_text(encoding="utf-8-sig")
        entry, start = read_module(source).function("main"), process_time()
        fitted = bufferize(source, Options(memory_limit=goal["peak"]))
        seconds, (arguments, default) = process_time() - start, first_run(bufferize(source).output, entry)
        own, other = run_seconds([default.text, fitted.output], entry, arguments, rounds)
        ratios.append(other / own)
        peaks = (f"{peak:,}" for peak in (default.report.peak_bytes, goal["peak"], fitted.statistics.peak_bytes))
        yield [
            f"`{Path(name).stem}`",
            *peaks,
            f"{extra(fitted.statistics):.0f}%",
            f"{seconds:.0f}",
            f"{ratios[-1]:.2f}",
        ]
    yield ["Geometric mean", *[""] * 5, f"{geometric_mean(ratios):.2f}"]


def extra(figures: Statistics) -> float:
    return 100 * (figures.arithmetic_emitted / figures.arithmetic_written - 1)


def curve(source: str) -> list[Statistics]:
    """Each limit lies a tenth below the peak that the one before it gave."""
    points = [bufferize(source).statistics]
    with suppress(BufferizeError):
        while True:
            points.append(bufferize(source, Options(memory_limit=points[-1].peak_bytes * 9 // 10)).statistics)
    return points


def draw_curve(points: list[Statistics], path: Path) -> None:
    root = Element("svg", width=str(2 * WIDTH), height=str(HEIGHT), xmlns="http://www.w3.org/2000/svg")
    root.set("style", "font: 12px sans-serif; background: white")

    def draw(shape: str, text: str = "", **attributes: object) -> None:
        SubElement(root, shape, {key.replace("_", "-"): str(value) for key, value in attributes.items()}).text = text

    draw("title", "What each peak costs")
    peaks = [point.peak_bytes / 1000 for point in points]
    panels = {"Extra arithmetic, %": map(extra, points), "Copied, kB": (point.copied_bytes / 1000 for point in points)}
    for number, (title, found) in enumerate(panels.items()):
        left, bottom, values = number * WIDTH + MARGIN, HEIGHT - MARGIN, list(found)
        across, up = (WIDTH - 2 * MARGIN) / max(peaks), (HEIGHT - 2 * MARGIN) / (max(values) or 1)
        draw("text", title, x=left, y=MARGIN - 22, font_weight="bold")
        draw("text", "Peak, kB", x=left + WIDTH / 2 - MARGIN, y=bottom + 40, text_anchor="middle")
        for tick in range(5):
            peak, value = max(peaks) * tick / 4, max(values) * tick / 4
            draw(
                "line",
                x1=left,
                x2=left + WIDTH - 2 * MARGIN,
                y1=bottom - up * value,
                y2=bottom - up * value,
                stroke="#ddd",
            )
            draw("text", f"{value:,.0f}", x=left - 6, y=bottom - up * value + 4, text_anchor="end")
            draw("text", f"{peak:,.0f}", x=left + across * peak, y=bottom + 18, text_anchor="middle")
        spots = [(round(left + across * p, 1), round(bottom - up * v, 1)) for p, v in zip(peaks, values, strict=True)]
        draw("polyline", points=" ".join(f"{x},{y}" for x, y in spots), fill="none", stroke="#2673b8")
        for x, y in spots:
            draw("circle", cx=x, cy=y, r=3.5, fill="#2673b8")
    ElementTree(root).write(path, encoding="utf-8")


def print_table(titles: list[str], rows: Iterator[list[str]]) -> None:
    print(f"| {' | '.join(titles)} |\n|---|{'--:|' * (len(titles) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--goals", type=Path, metavar="FILE.json", help='files beside it, as {"x.mlir": {"peak": N}}')
    parser.add_argument("--curve", nargs=2, type=Path, metavar=("IN.mlir", "OUT.svg"), help="draw what each peak costs")
    parser.add_argument("--rounds", type=int, default=5, help="of timed calls (default: %(default)s)")
    arguments = parser.parse_args()
    if arguments.curve:
        draw_curve(points := curve(arguments.curve[0].read_text(encoding="utf-8-sig")), arguments.curve[1])
        rows = ([f"{p.peak_bytes:,}", f"{extra(p):.0f}%", f"{p.copied_bytes:,}", f"{p.cost:,}"] for p in points)
        print_table(["Peak", "Extra arithmetic", "Copied", "Cost"], rows)
    elif arguments.goals:
        titles = ["Model", "Default peak", "Limit", "Peak", "Extra arithmetic", "Compile time, CPU s", "Run time"]
        print_table(titles, goal_rows(arguments.goals, arguments.rounds))
    else:
        with Worker() as worker:
            titles = ["Network", "Default", "No extra arithmetic", "25% extra", "One-Shot", "IREE", "Run time"]
            print_table(titles, (peak_row(name, make(), worker, arguments.rounds) for name, make in NETWORKS.items()))
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""Say why each copy and allocation remains, largest first, and what would remove it."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict

from bufferize.cli.compile import interruptible, progress
from bufferize.cli.files import display_name, read_input
from bufferize.cli.flags import add_option_flags, options_from
from bufferize.cli.tables import JSON_VERSION, counted, positive
from bufferize.pipeline.run import load
from bufferize.research.bench import Bench
from bufferize.research.detours import UsedDetour, added_arithmetic
from bufferize.research.explanation import Entry, Explanation, explain_bench
from bufferize.research.summit import Summit

MOST_OPS = 8  # That are named for a tile loop or a recomputation.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="IN.mlir", help="the tensor program, or - for standard input")
    add("--top", type=positive, metavar="N", help="show only the N largest (default: all)")
    add("--only", choices=("copy", "allocation"), help="show only copies, or only allocations")
    add("--peak", action="store_true", help="show the buffers that are live at the peak instead")
    add("--json", action="store_true", help="print JSON")
    add_option_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    options = options_from(arguments)
    with interruptible(), progress() as stages:
        module = load(read_input(arguments.source), display_name(arguments.source), stages)
        explanation = explain_bench(Bench.plan(module, options, stages))
    entries = [entry for entry in explanation.entries if arguments.only in (None, entry.kind)][: arguments.top]
    if arguments.json:
        figures = asdict(explanation.statistics)
        rows = {"entries": [*map(asdict, entries)], "rewrites": [*map(asdict, explanation.rewrites)]}
        rows["detours"] = [*map(asdict, explanation.detours)]
        rows["idle_rules"] = [*map(asdict, explanation.idle_rules)]
        moments = {"summit": _summit_record(explanation.summit), "peak": _summit_record(explanation.peak)}
        print(json.dumps({"version": JSON_VERSION, **rows, **moments, "statistics": figures}))
        return 0
    print(_summary(explanation))
    if arguments.peak:
        for moment in dict.fromkeys([explanation.peak, explanation.summit]):
            print("", *(_summit_lines(moment, arguments.top) if moment else ["nothing is live"]), sep="\n")
        return 0
    for detour in explanation.detours:
        print("", *_detour_lines(detour), sep="\n")
    for used in explanation.rewrites:
        print(f"\n{used.location}: rewrite of '{used.op}'")
        print(f"  decision: {used.identifier}={used.rule}, by rule {', '.join(used.rules)}\n  why:      {used}")
    for entry in entries:
        print("", *_lines(entry), sep="\n")
    if hidden := len(explanation.entries) - len(entries):
        print(f"\n{hidden:,} more not shown")
    for number, idle in enumerate(explanation.idle_rules):
        print(
            "\n" * (not number)
            + f"rule '{idle.rule}' fired {counted(idle.fired, 'time')} and was never chosen: {idle.reason}"
        )
    return 0


def _summary(explanation: Explanation) -> str:
    figures, copies = explanation.statistics, sum(entry.kind == "copy" for entry in explanation.entries)
    buffers = counted(len(explanation.entries) - copies, "buffer")
    arithmetic = f"; {figures.arithmetic_emitted:,} scalar ops, {added_arithmetic(figures)} against the input"
    return (
        f"{counted(copies, 'copy', 'copies')} of {figures.copied_bytes:,} bytes in all; "
        f"{buffers} in {counted(figures.allocations, 'allocation')} of {figures.allocated_bytes:,} bytes in all"
        + arithmetic
        * (bool(explanation.detours) or figures.arithmetic_emitted != figures.arithmetic_written)
    )


def _summit_record(summit: Summit | None) -> dict[str, object] | None:
    if summit is None:
        return None
    return asdict(summit) | {"buffers": [asdict(buffer) | {"why": buffer.reason} for buffer in summit.buffers]}


def _summit_lines(summit: Summit, top: int | None) -> Iterator[str]:
    sizes = f"{summit.allocated_bytes:,} bytes allocated, {summit.live_bytes:,} of them live"
    what = "peaks" if summit.step == summit.peak_step else "has most bytes live"
    yield f"{summit.site.location}: @{summit.function} {what} at step {summit.step}, in '{summit.site.op}': {sizes}"
    for buffer in summit.buffers[:top]:
        yield f"  {buffer.bytes:,} bytes for {buffer.site}: {buffer.reason}"
    if hidden := len(summit.buffers) - len(summit.buffers[:top]):
        yield f"  {hidden:,} more not shown"


def _detour_lines(detour: UsedDetour) -> Iterator[str]:
    yield f"{detour.sites[0].location}: {detour.kind}: {detour}"
    ops = [f"'{site.op}' on line {site.location.line}" for site in detour.sites]
    yield f"  ops:      {', '.join(ops[:MOST_OPS])}" + f" and {len(ops) - MOST_OPS:,} more" * (len(ops) > MOST_OPS)
    yield f"  why:      it lowers the peak, by rule {', '.join(detour.rules)}"


def _lines(entry: Entry) -> Iterator[str]:
    times = f" in {entry.times:,} runs" if entry.times != 1 else ""
    yield f"{entry.site.location}: {entry.kind} of {entry.bytes:,} bytes{times} for '{entry.site.op}'"
    yield f"  decision: {entry.identifier}={entry.option}, by rule {', '.join(entry.rules)}"
    if entry.storage:
        yield f"  lies in:  {entry.storage}"
    yield f"  why:      {entry.reason}"
    for other in entry.alternatives[1:]:
        yield f"  also:     {other}"
    if fix := entry.suggestion:
        saved = f"{fix.saved_copied_bytes:,} bytes copied and {fix.saved_allocated_bytes:,} allocated"
        yield f"  fix:      {fix.change} at {fix.location}; tested, it saves {saved}"

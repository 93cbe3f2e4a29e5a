"""Gather what the page shows, and put it into one file with its scripts."""

import json
from dataclasses import asdict, replace
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from plotly.offline import get_plotlyjs

from bufferize.inspection.egraph import ENode, graph_of
from bufferize.options import Options, Work
from bufferize.pipeline.planned import entry_points
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load
from bufferize.report.buffers import chart
from bufferize.report.limits import limit_of, plan_or_lowest
from bufferize.report.listings import input_listing, linkable, output_listing
from bufferize.research.bench import Bench
from bufferize.research.commands import Invocation
from bufferize.research.detours import added_arithmetic
from bufferize.research.explanation import explain_bench
from bufferize.research.exploration import Candidate, Exploration, check_request, explore_front
from bufferize.research.front import front, glance

MOST_CHANGES = 200  # That are shown for a plan of the front.
SCRIPTS = ("common", "listings", "buffers", "front", "entries", "limit", "egraph", "main")


def report(
    source: str | bytes, options: Options | None = None, *, runs: int | None = None, name: str = "<input>"
) -> str:
    """The HTML page for MLIR text or bytecode. `runs` is as for the front of `explore`."""
    return page(source, options or Options(), name, Stages(), runs=runs)


def page(
    source: str | bytes,
    options: Options,
    name: str,
    stages: Stages,
    invocation: Invocation | None = None,
    runs: int | None = None,
) -> str:
    """Without an `invocation`, the page's commands lack the flags for `options`, and it says so."""
    check_request(None, True, runs)
    data = _gather(source, options, name, stages, invocation or Invocation(name), runs)
    data["lacks_flags"] = invocation is None and options != Options()
    script = "\n".join(_part(f"{one}.js") for one in SCRIPTS)
    # Without a "<", no text of the input can end the element that holds the data.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    parts = {"style": _part("css"), "data": text, "plotly": get_plotlyjs(), "script": script}
    return Template(_part("html")).substitute(parts, title=escape(name))


def _part(ending: str) -> str:
    return (files("bufferize.report") / f"page.{ending}").read_text(encoding="utf-8")


def _gather(
    source: str | bytes, options: Options, name: str, stages: Stages, invocation: Invocation, runs: int | None
) -> dict[str, Any]:
    text, is_reprinted = linkable(source, name)
    name += " (reprinted)" * is_reprinted
    module = load(text, name, stages)
    shown = input_listing(text, module)
    bench, invocation, refusal = plan_or_lowest(module, options, stages, invocation)
    output = output_listing(load(bench.emitted, name, stages), shown)
    entries = entry_points(bench.planned)
    order = sorted(bench.planned, key=lambda source: (source not in entries, -bench.planned[source].best.usage.peak))
    charts = [asdict(chart(bench.planned[source])) for source in order]
    found = None if options.is_replay else glance(bench) if runs is None else front(bench, runs)
    limit = limit_of(options, bench, refusal, found)
    explanation = explain_bench(bench)
    return {
        "name": name,
        "units": _units(options),
        "reprinted": is_reprinted,
        "statistics": asdict(replace(bench.statistics, seconds={})),  # The same input gives the same page.
        "input": asdict(shown),
        "output": asdict(output),
        "charts": charts,
        "decisions": _decisions(bench),
        "entries": [asdict(entry) for entry in explanation.entries],
        "rewrites": [asdict(used) | {"saving": str(used)} for used in explanation.rewrites],
        "detours": [asdict(detour) | {"text": str(detour)} for detour in explanation.detours],
        "added": added_arithmetic(bench.statistics),
        "front": found and _front(explore_front(bench, found), invocation),
        "limit": limit and asdict(limit),
    }


def _units(options: Options) -> str:
    if options.plan_cost:
        return "The cost is in the units of your --plan-cost."
    works = {"copied": Work(copied=1), "allocated": Work(allocated=1), "of the peak": Work(peak=1)}
    prices = ", ".join(f"{options.price(work):,} for a byte {name}" for name, work in works.items())
    return f"Cost units are a weighted sum, with {prices}."


def _decisions(bench: Bench) -> list[tuple[object, ...]]:
    """As rows, and with numbers for names, since a large program has tens of thousands."""
    classes = {name: one for name, one in graph_of(bench.planned.values()).classes.items() if one.kind != "reach"}
    numbers = {name: number for number, name in enumerate(classes)}

    def row(node: ENode) -> tuple[object, ...]:
        return node.option, node.cost, node.chosen, node.rules, [numbers[n] for n in node.children if n in numbers]

    return [(name, one.op_name, one.location.line, [*map(row, one.nodes)]) for name, one in classes.items()]


def _front(front: Exploration, invocation: Invocation) -> dict[str, Any]:
    def point(plan: Candidate) -> dict[str, Any]:
        return {
            "figures": plan.figures and plan.figures._asdict(),
            "added": added_arithmetic(plan.statistics),
            "command": invocation.command(plan.flags),
            "is_shown": not plan.flags,
            "changes": [asdict(change) for change in plan.changes[:MOST_CHANGES]],
            "more": len(plan.changes[MOST_CHANGES:]),
        }

    assert front.given is not None
    return {
        "proved": front.proved,
        "runs": front.runs,
        "plans": [*map(point, front.plans)],
        "given": point(front.given),
    }

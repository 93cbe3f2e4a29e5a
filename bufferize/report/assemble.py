"""Gather what the page shows, and put it into one file with its scripts."""

import json
from dataclasses import asdict, replace
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from plotly.offline import get_plotlyjs

from bufferize.inspection.egraph import graph_of
from bufferize.options import Options
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import emit, load
from bufferize.report.buffers import chart
from bufferize.report.listings import input_listing, linkable, output_listing
from bufferize.research.bench import Bench
from bufferize.research.explanation import explain_bench
from bufferize.research.exploration import explore_bench

MOST_DIFFERENCES = 30  # That are shown for a plan of the front.


def report(source: str | bytes, options: Options | None = None, *, name: str = "<input>") -> str:
    """The HTML page for MLIR text or bytecode."""
    return page(source, options or Options(), name, Stages())


def page(source: str | bytes, options: Options, name: str, stages: Stages) -> str:
    data = _gather(source, options, name, stages)
    folder = files("bufferize.report")
    html, style, script = ((folder / f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js"))
    # Without a "<", no text of the input can end the element that holds the data.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return Template(html).substitute(title=escape(name), style=style, data=text, plotly=get_plotlyjs(), script=script)


def _gather(source: str | bytes, options: Options, name: str, stages: Stages) -> dict[str, Any]:
    text, is_reprinted = linkable(source, name)
    name += " (reprinted)" * is_reprinted
    bench = Bench.plan(load(text, name, stages), options, stages)
    shown = input_listing(text, bench.module)
    output = output_listing(load(emit(bench.module, bench.planner), name, stages), shown)
    explanation = explain_bench(bench)
    return {
        "reprinted": is_reprinted,
        "statistics": asdict(replace(bench.statistics, seconds={})),  # The same input gives the same page.
        "input": asdict(shown),
        "output": asdict(output),
        "charts": [asdict(chart(one)) for one in bench.planned.values()],
        "classes": {name: asdict(eclass) for name, eclass in graph_of(bench.planned.values()).classes.items()},
        "entries": [asdict(entry) for entry in explanation.entries],
        "rewrites": [asdict(used) | {"saving": str(used)} for used in explanation.rewrites],
        "front": None if options.is_replay else _front(bench),
    }


def _front(bench: Bench) -> dict[str, Any]:
    front = explore_bench(bench, pareto=True)
    plans = [
        {
            "peak": plan.statistics.peak_bytes,
            "copied": plan.statistics.copied_bytes,
            "cost": plan.statistics.cost,
            "differences": [asdict(difference) for difference in plan.differences[:MOST_DIFFERENCES]],
            "more": len(plan.differences[MOST_DIFFERENCES:]),
        }
        for plan in front.plans
    ]
    return {"proved": front.proved, "plans": plans}

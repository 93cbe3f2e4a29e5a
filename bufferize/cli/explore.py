"""List other ways to bufferize a program: the cheapest, or those that trade peak memory for arithmetic and copies."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from bufferize import BufferizeError
from bufferize.cli.compile import interruptible, progress
from bufferize.cli.files import display_name, read_input, write_output
from bufferize.cli.flags import add_option_flags, options_from
from bufferize.cli.invocation import add_runs_flag, invocation_of
from bufferize.cli.tables import JSON_VERSION, add_call_flags, counted, format_table, positive
from bufferize.pipeline.run import load
from bufferize.research.bench import Bench
from bufferize.research.commands import Invocation
from bufferize.research.detours import added_arithmetic
from bufferize.research.exploration import DEFAULT_TOP, Candidate, Exploration, check_request, explore_bench
from bufferize.steering.pins import pin_text
from bufferize.steering.planfile import plan_text
from ir_bridge.mlir.read import Module

MOST_DIFFERENCES = 6  # In the table, for each plan.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, which = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("source", metavar="IN.mlir", help="the tensor program, or - for standard input")
    which("--top", type=positive, metavar="K", help=f"the K cheapest plans (default: {DEFAULT_TOP})")
    which("--pareto", action="store_true", help="the plans that no other beats in peak, arithmetic and copies")
    add_runs_flag(parser)
    add("-o", dest="output", type=Path, metavar="DIR", help="write plan-N.mlir and plan-N.json for each plan")
    add("--measure", action="store_true", help="compile each plan, and time it")
    add("--json", action="store_true", help="print JSON")
    add_call_flags(parser)
    add_option_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    options, request = options_from(arguments), (arguments.top, arguments.pareto, arguments.runs)
    check_request(*request)
    with interruptible(), progress() as stages:
        module = load(read_input(arguments.source), display_name(arguments.source), stages)
        exploration = explore_bench(Bench.plan(module, options, stages), *request)
    if arguments.output:
        _write(arguments.output, module, exploration.plans)
    seconds: Sequence[float | None] = [None] * len(exploration.plans)
    if arguments.measure:
        from bufferize.research.running import measure  # It brings in NumPy.

        outputs = [plan.output for plan in exploration.plans]
        seconds = measure(outputs, function=arguments.function, inputs=dict(arguments.input))
    if arguments.json:
        print(_json(exploration, seconds, invocation_of(arguments)))
    else:
        print(
            _front(exploration, seconds, invocation_of(arguments)) if arguments.pareto else _table(exploration, seconds)
        )
    return 0


def _write(folder: Path, module: Module, plans: Sequence[Candidate]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BufferizeError(f"cannot make the folder: {error.strerror}", str(folder)) from None
    for number, plan in enumerate(plans, 1):
        write_output(str(folder / f"plan-{number}.mlir"), plan.output.encode())
        write_output(str(folder / f"plan-{number}.json"), plan_text(module, plan.plan).encode())
    if (stale := folder / f"plan-{len(plans) + 1}.mlir").exists():
        print(f"{stale}: warning: this plan and any after it are from an earlier run", file=sys.stderr)


def _json(exploration: Exploration, seconds: Sequence[float | None], invocation: Invocation) -> str:
    def record(plan: Candidate, time: float | None = None) -> dict[str, object]:
        differing = {"differences": [*map(asdict, plan.differences)], "changes": [*map(asdict, plan.changes)]}
        command = invocation.command(plan.flags) if plan.options else None
        return {
            "statistics": asdict(plan.statistics),
            **differing,
            "command": command,
            "figures": plan.figures and plan.figures._asdict(),
            "seconds": time,
        }

    plans = [*map(record, exploration.plans, seconds)]
    front = {"given": record(exploration.given), "runs": exploration.runs} if exploration.given else {}
    return json.dumps({"version": JSON_VERSION, "proved": exploration.proved, "plans": plans, **front})


def _table(exploration: Exploration, seconds: Sequence[float | None]) -> str:
    timed = ["measured µs"] * (seconds[0] is not None)
    rows = [["plan", "cost", *timed, "copied", "peak", "allocations", "allocated", "differs from the cheapest in"]]
    for number, (plan, time) in enumerate(zip(exploration.plans, seconds, strict=True), 1):
        s = plan.statistics
        figures = [f"{n:,}" for n in (s.cost, s.copied_bytes, s.peak_bytes, s.allocations, s.allocated_bytes)]
        figures[1:1] = [] if time is None else [f"{time * 1e6:,.1f}"]
        first, *others = _differences(plan) or [""]
        rows += [[str(number), *figures, first], *([""] * (len(figures) + 1) + [other] for other in others)]
    return f"{format_table(rows)}\n{_verdict(exploration, 'the cheapest for this cost')}"


def _front(exploration: Exploration, seconds: Sequence[float | None], invocation: Invocation) -> str:
    timed = ["measured µs"] * (seconds[0] is not None)
    rows, notes = [["plan", "peak", "arithmetic", "added", "copied", "in tiles", "extra ops", *timed, "command"]], []
    listed = [(str(number), *pair) for number, pair in enumerate(zip(exploration.plans, seconds, strict=True), 1)]
    if exploration.given and all(plan.flags for plan in exploration.plans):
        listed.append(("beaten", exploration.given, None))
    for label, plan, time in listed:
        assert plan.figures is not None
        peak, arithmetic, *others = (f"{figure:,}" for figure in plan.figures)
        measured = ["-" if time is None else f"{time * 1e6:,.1f}"] * len(timed)
        rows.append(
            [
                label,
                peak,
                arithmetic,
                added_arithmetic(plan.statistics),
                *others,
                *measured,
                invocation.command(plan.flags),
            ]
        )
        if plan.flags:
            lines = _shortened([*map(str, plan.changes)]) or ["only in its layout"]
            notes += ["", f"plan {label} differs from that of the given options:", *(f"  {line}" for line in lines)]
    verdict = _verdict(exploration, "the whole front")
    more = "" if exploration.proved else f", after {counted(exploration.runs, 'further run')}; --runs sets how many"
    return "\n".join([format_table(rows), *notes, *[""] * bool(notes), verdict + more])


def _verdict(exploration: Exploration, claim: str) -> str:
    verdict = f"proved to be {claim}, over these rules" if exploration.proved else f"not proved to be {claim}"
    return f"{counted(len(exploration.plans), 'plan')}: {verdict}"


def _differences(plan: Candidate) -> list[str]:
    """An option that the plan has comes in the form that `--pin` takes."""
    taken = (d for d in plan.differences if d.option)
    lines = [pin_text(d.identifier, d.option or "") + (f" (not {d.best})" if d.best else "") for d in taken]
    lines += [f"no {d.identifier}" for d in plan.differences if not d.option]
    return _shortened(lines)


def _shortened(lines: list[str]) -> list[str]:
    hidden = len(lines) - MOST_DIFFERENCES
    return [*lines[:MOST_DIFFERENCES], f"and {hidden:,} more"] if hidden > 1 else lines

"""List the cheapest plans of a program, or those that trade its peak against arithmetic and copies."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from typing import Any

from bufferize.extract.problem import Problem
from bufferize.options import Options, UsageError
from bufferize.pipeline.display import html_listing, html_table
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load
from bufferize.pipeline.search import is_alone
from bufferize.pipeline.statistics import Statistics
from bufferize.research.bench import Bench
from bufferize.research.changes import Change, changes, traits
from bufferize.research.commands import flags_for
from bufferize.research.front import Figures, Front, Point, front
from bufferize.research.programs import other_programs
from bufferize.research.ranking import Ranking
from bufferize.steering.selections import PlanEntry
from ir_bridge.ir.ops import Op

DEFAULT_TOP = 5
MOST_REPEATS = 40  # For each plan that is asked for: twins of those that are listed already.


@dataclass(frozen=True)
class Difference:
    identifier: str
    best: str | None  # None where a plan does not need the decision.
    option: str | None

    def __str__(self) -> str:
        return f"{self.identifier}={self.option or '(not needed)'}"


@dataclass(frozen=True)
class Candidate:
    output: str
    plan: Mapping[str, PlanEntry]
    statistics: Statistics
    differences: tuple[Difference, ...]  # From the cheapest plan of the list.
    changes: tuple[Change, ...] = ()  # In terms of the input, from the plan that the given options choose.
    # Only on a front:
    options: Options | None = None  # Those under which `bufferize` gives this plan.
    flags: tuple[str, ...] = ()  # What they add to the given ones.
    figures: Figures | None = None

    def __repr__(self) -> str:
        return f"<Candidate: {self.statistics}>"

    def _repr_html_(self) -> str:
        return html_table([self.statistics.headline()]) + html_listing("Output", self.output)


@dataclass(frozen=True)
class Exploration:
    plans: tuple[Candidate, ...]  # By cost; on a front, by peak.
    proved: bool  # The rules allow no plan that belongs in the list and is missing from it.
    # Only on a front:
    given: Candidate | None = None  # The plan of the given options. It is one of `plans`, unless one of them beats it.
    runs: int = 0  # Beyond that one.

    def to_records(self) -> list[dict[str, object]]:
        """One for each plan, as `pandas.DataFrame` takes them."""
        return [
            {"plan": number, **one.statistics.headline(), "differences": ", ".join(map(str, one.differences))}
            | (one.figures._asdict() | {"flags": " ".join(one.flags)} if one.figures else {})
            for number, one in enumerate(self.plans, 1)
        ]

    def __repr__(self) -> str:
        costs = [plan.statistics.cost for plan in self.plans]
        return f"<Exploration: {len(costs)} plans, cost {min(costs):,} to {max(costs):,}, proved={self.proved}>"

    def _repr_html_(self) -> str:
        return html_table(self.to_records())


def explore(
    source: Any,
    options: Options | None = None,
    *,
    top: int | None = None,
    pareto: bool = False,
    runs: int | None = None,
    name: str = "<input>",
) -> Exploration:
    """The `top` cheapest plans (5) that differ in a figure or a buffer, or the front that so many `runs` find."""
    check_request(top, pareto, runs)
    return explore_bench(Bench.plan(load(source, name, Stages()), options or Options()), top, pareto, runs)


def check_request(top: int | None, pareto: bool, runs: int | None) -> None:
    if pareto and top is not None:
        raise UsageError("ask for the cheapest plans or for the front, not both")
    if top is not None and top < 1:
        raise UsageError(f"the number of plans must be at least 1, not {top}")
    if runs is not None and not pareto:
        raise UsageError("--runs needs --pareto")
    if runs is not None and runs < 0:
        raise UsageError("the number of runs cannot be negative")


def explore_bench(bench: Bench, top: int | None = None, pareto: bool = False, runs: int | None = None) -> Exploration:
    if bench.options.is_replay:
        raise UsageError("a replay leaves nothing to explore")
    if pareto:
        return explore_front(bench, front(bench, runs))
    benches, proved = _cheapest(bench, top or DEFAULT_TOP)
    best, given = benches[0].planner.entries, traits(bench)
    plans = [one.planner.entries for one in benches]
    candidates = (
        Candidate(one.output, plan, one.statistics, _differences(best, plan), changes(given, traits(one)))
        for one, plan in zip(benches, plans, strict=True)
    )
    # A callee's plan changes the options of its callers, and functions are searched one at a time.
    has_calls = not all(is_alone(one.problem) for one in bench.planned.values())
    has_rewrites = any(one.considered for one in bench.planned.values())  # Not all sets of them are planned.
    return Exploration(tuple(candidates), proved and not (has_calls or has_rewrites or bench.module.detours))


def explore_front(bench: Bench, found: Front) -> Exploration:
    best = min(found.points, key=lambda p: (p.options.objective != bench.options.objective, p.statistics.cost)).plan

    def candidate(point: Point) -> Candidate:
        differing = _differences(best, point.plan), changes(found.given.traits, point.traits)
        return Candidate(
            point.output,
            point.plan,
            point.statistics,
            *differing,
            point.options,
            flags_for(point.overrides),
            point.figures,
        )

    return Exploration(tuple(map(candidate, found.points)), found.proved, candidate(found.given), found.runs)


def _cheapest(start: Bench, top: int) -> tuple[list[Bench], bool]:
    """Each step takes the next plan of the function that was varied last, or the second of a later one."""
    tickets = count()
    rankings: dict[Problem, Ranking] = {}
    heap: list[tuple[int, int, Bench, Bench, int, int]] = []

    def push(parent: Bench, position: int, rank: int) -> None:
        one = parent.planned[source := _variable(parent)[position]]
        if one.problem not in rankings:
            rankings[one.problem] = Ranking(one, start.options, start.planner.stages.tick)
        for tried in range(rank, rank + MOST_REPEATS):
            if (solution := rankings[one.problem].get(tried)) is None:
                return
            if bench := parent.vary(source, solution):
                return heappush(heap, (bench.statistics.cost, next(tickets), bench, parent, position, tried))
        rankings[one.problem].proved = False

    for other in other_programs(start, 2 * (top - 1)):
        heappush(heap, (other.statistics.cost, next(tickets), other, other, -1, 0))
    found = {start.outline: start}
    bench, parent, position, rank = start, start, -1, 0
    for _ in range(top * MOST_REPEATS):
        if len(found) == top:
            break
        if position >= 0:
            push(parent, position, rank + 1)
        for later in range(position + 1, len(_variable(bench))):
            push(bench, later, 1)
        if not heap:
            break
        _, _, bench, parent, position, rank = heappop(heap)
        if all(bench.output != other.output for other in found.values()):
            found.setdefault(bench.outline, bench)
    else:
        return _by_cost(found.values()), False
    proved = all(ranking.proved for ranking in rankings.values()) and (bool(rankings) or start.statistics.proved)
    return _by_cost(found.values()), proved


def _variable(bench: Bench) -> list[Op]:
    """The functions that have a choice. A recursive one keeps its plan, on which its own options depend."""
    return [
        source
        for source, one in bench.planned.items()
        if any(len(decision.options) > 1 for decision in one.problem.decisions) and not one.is_recursive
    ]


def _by_cost(benches: Iterable[Bench]) -> list[Bench]:
    return sorted(benches, key=lambda bench: bench.statistics.cost)


def _differences(best: Mapping[str, PlanEntry], plan: Mapping[str, PlanEntry]) -> tuple[Difference, ...]:
    def option(decided: Mapping[str, PlanEntry], identifier: str) -> str | None:
        return decided[identifier].option if identifier in decided else None

    pairs = (Difference(key, option(best, key), option(plan, key)) for key in {**plan, **best})
    return tuple(pair for pair in pairs if pair.best != pair.option)

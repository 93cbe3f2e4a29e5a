"""The front of peak against arithmetic, copies and tiles. Each point is a whole run, so a command gives it again."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from bufferize.options import Options
from bufferize.pipeline.search import is_alone
from bufferize.pipeline.statistics import Statistics
from bufferize.research.bench import MOST_EXACT, MOST_REPLANNED, MOST_TINY, Bench, is_tiny
from bufferize.research.changes import Traits, traits
from bufferize.research.detours import used_detours
from bufferize.research.sites import as_written
from bufferize.research.summit import Summit, at_peak, highest
from bufferize.research.tradeoffs import every_plan
from bufferize.steering.pins import pin_text, pin_texts
from bufferize.steering.selections import PlanEntry
from ir_bridge.ir.errors import BufferizeError, CheckError

# Up to so many decisions, so many further runs. A larger program gets none.
RUNS_BY_SIZE = ((MOST_TINY, 8), (MOST_EXACT, 4), (MOST_REPLANNED, 2))
FEW_RUNS = 4  # With no more than these, none is spent on the fewest copies, which the default plan seldom misses.
STEP_DOWN = 3 / 4  # Of the peak: the limit that a glance tries.


class Figures(NamedTuple):
    """What is traded."""

    peak_bytes: int
    arithmetic: int  # Scalar ops, as emitted.
    copied_bytes: int
    tiled_bytes: int  # That are computed in tile loops, which are slower than whole ops.
    extra_ops: int  # How many more times than once those ops run.

    @staticmethod
    def of(bench: Bench) -> "Figures":
        detours = used_detours(bench)
        tiling = sum(detour.tiled_bytes for detour in detours), sum(detour.extra_ops for detour in detours)
        figures = bench.statistics
        return Figures(figures.peak_bytes, figures.arithmetic_emitted, figures.copied_bytes, *tiling)

    def matches(self, other: "Figures") -> bool:
        """Whether it is at least as good in each."""
        return all(own <= theirs for own, theirs in zip(self, other, strict=True))


@dataclass(frozen=True)
class Point:
    overrides: Mapping[str, Any]  # Fields of `Options`. Pins come on top of those that are given.
    options: Options
    output: str
    plan: Mapping[str, PlanEntry]
    statistics: Statistics
    traits: Traits
    figures: Figures
    peak: Summit | None

    @staticmethod
    def of(bench: Bench, overrides: Mapping[str, Any]) -> "Point":
        plan, top = bench.planner.entries, highest(bench)
        described = bench.statistics, traits(bench), Figures.of(bench), at_peak(top) if top else None
        return Point(overrides, bench.options, bench.output, plan, *described)


@dataclass(frozen=True)
class Front:
    points: list[Point]  # Lowest peak first.
    given: Point  # That of the options as they are, whether or not it is on the front.
    proved: bool
    runs: int


def default_runs(bench: Bench) -> int:
    return next((runs for most, runs in RUNS_BY_SIZE if bench.size <= most), 0)


def front(start: Bench, runs: int | None = None) -> Front:
    """`start` is only read, so it makes no difference what it is asked before or after."""
    search, runs = _Search(start), default_runs(start) if runs is None else runs
    search.descend(runs)
    is_complete = bool(runs) and not (start.module.detours or start.options.plan_cost) and search.complete()
    proved = is_complete and not any(point.statistics.detours for point in search.points)  # Only a search finds those.
    return Front(_undominated(search.points), search.points[0], proved, search.runs)


def glance(start: Bench) -> Front:
    """Finding a model's lowest peak takes ten times as long as its plan, so this tries one mild limit instead."""
    if start.size <= MOST_TINY or start.options.has_limit:
        return front(start)
    search = _Search(start)
    if start.size <= MOST_REPLANNED and (limit := int(start.statistics.peak_bytes * STEP_DOWN)):
        search.run(memory_limit=limit)
    return Front(_undominated(search.points), search.points[0], False, search.runs)


class _Search:
    def __init__(self, start: Bench) -> None:
        self.start, self.runs = start, 0
        self.points = [Point.of(start, {})]

    def descend(self, runs: int) -> None:
        """The two ends, then limits that fall by equal ratios from the one to the other."""
        given, options = self.points[0].statistics, self.start.options
        is_weighed = options.cost is None and options.plan_cost is None  # So that an objective has a say.
        ends = ["peak"] * bool(given.peak_bytes) + ["copies"] * (given.copied_bytes > 0 and runs > FEW_RUNS)
        for objective in [end for end in ends if end != options.objective and is_weighed][:runs]:
            self.run(objective=objective)
        cheapest = {} if options.objective == "balanced" else {"objective": "balanced"}
        peaks = [point.statistics.peak_bytes for point in self.points]
        above, lowest = max(peaks), min(peaks) if is_weighed else given.peak_lower_bound
        while self.runs < runs and above > lowest:
            limit = max(lowest, min(above - 1, int(above * (lowest / above) ** (1 / (runs - self.runs + 1)))))
            if (point := self.run(memory_limit=limit, **cheapest)) is None:
                return
            above = point.statistics.peak_bytes

    def complete(self) -> bool:
        """Where every plan can be listed, find options for each that is missing. Returns whether none is."""
        if not all(
            is_tiny(one.problem) and is_alone(one.problem) and not one.considered for one in self.start.planned.values()
        ):
            return False
        bench = self.plan(self.start.options)
        variable = [s for s, one in bench.planned.items() if any(len(d.options) > 1 for d in one.problem.decisions)]
        if len(variable) != 1:
            return not variable
        if (solutions := every_plan(bench.planned[variable[0]].problem, bench.options.budget)) is None:
            return False
        plans = filter(None, (bench.vary(variable[0], solution) for solution in solutions))
        ranked = sorted(plans, key=lambda plan: (Figures.of(plan), plan.statistics.cost))
        return all([self.reach(plan) for plan in ranked])  # noqa: C419 (One that fails must not stop the others.)

    def reach(self, wanted: Bench) -> bool:
        def is_reached() -> bool:
            return any(point.figures.matches(Figures.of(wanted)) for point in self.points)

        for overrides in () if is_reached() else self.ways_to(wanted):
            if self.run(**overrides) and is_reached():
                break
        return is_reached()

    def ways_to(self, wanted: Bench) -> Iterator[dict[str, Any]]:
        """From the shortest command to the longest."""
        limit, given, entries = wanted.statistics.peak_bytes, self.points[0].plan, wanted.planner.entries
        yield {"memory_limit": limit}
        for keys in ([key for key, entry in entries.items() if given.get(key) != entry], entries):
            yield {"memory_limit": limit, "pin": tuple(pin_text(key, entries[key].option) for key in keys)}

    def run(self, **overrides: Any) -> Point | None:
        self.runs += 1
        options, fields = self.start.options, dict(overrides)
        if "pin" in fields:
            fields["pin"] = (*pin_texts(options), *fields["pin"])
        try:
            self.points.append(Point.of(self.plan(replace(options, **fields)), overrides))
        except CheckError:
            raise
        except BufferizeError:
            return None
        return self.points[-1]

    def plan(self, options: Options) -> Bench:
        return Bench.plan(as_written(self.start.module), options, self.start.planner.stages)


def _undominated(points: Iterable[Point]) -> list[Point]:
    """Of equal ones, the given plan stays, or else one that has its objective."""
    kept: list[Point] = []
    for point in sorted(points, key=lambda p: (p.figures, bool(p.overrides), "objective" in p.overrides)):
        if not any(other.figures.matches(point.figures) for other in kept):
            kept.append(point)
    return kept

"""What a bufferization is predicted to do."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from bufferize.cost.arithmetic import described_arithmetic
from bufferize.cost.lifetimes import live_bytes
from bufferize.cost.price import detour_work
from bufferize.cost.trips import PARALLEL
from bufferize.options import Options
from bufferize.pipeline.assumptions import assumed_figures, unbounded
from bufferize.pipeline.footprints import footprints
from bufferize.pipeline.planned import Planned, entry_points
from ir_bridge.ir.ops import Op, Value, walk
from ir_bridge.mlir.read import Module
from ir_bridge.model.behaviour import Access, Insert
from ir_bridge.model.function import Usage
from ir_bridge.model.plan import Arena, Kind
from ir_bridge.model.settings import ALL_THREADS


@dataclass(frozen=True)
class SpaceStatistics:
    peak_bytes: int
    arena_bytes: int
    workspace_bytes: int


@dataclass(frozen=True, kw_only=True)
class Statistics:
    """For one call of each function that nothing else calls. docs/command.md says how each figure is counted."""

    allocations: int = 0
    allocated_bytes: int = 0
    copied_bytes: int = 0
    peak_bytes: int = 0
    peak_lower_bound: int = 0
    arena_bytes: int = 0
    arena_live_bytes: int = 0  # The most of them that are in use at one time.
    in_place: int = 0
    out_of_place: int = 0
    cost: int = 0
    lower_bound: int = 0
    proved: bool = True  # The price is the least that the rules allow.
    seconds: Mapping[str, float] = field(default_factory=dict)  # By stage.
    rules_fired: Mapping[str, int] = field(default_factory=dict)
    rules_chosen: Mapping[str, int] = field(default_factory=dict)
    spaces: Mapping[str, SpaceStatistics] = field(default_factory=dict)  # By memory space. "0" is the default one.
    arithmetic_written: int = 0  # Scalar ops inside the ops on tensors.
    arithmetic_emitted: int = 0
    detours: tuple[str, ...] = ()  # What runs in tiles, again or in another order, for a lower peak.
    assumed: tuple[str, ...] = ()  # The figures above that rest on an assumed size or trip count.
    unbounded: tuple[str, ...] = ()  # If any, the peak has no bound, for these reasons.
    threads: int | None = None  # The peak counts so many iterations of a parallel loop. None for all, or without one.
    trusted: tuple[str, ...] = ()  # The rules that were taken on the user's word.

    def headline(self) -> dict[str, object]:
        names = ("cost", "copied_bytes", "peak_bytes", "allocations", "allocated_bytes", "lower_bound", "proved")
        return {name: getattr(self, name) for name in names}

    def __str__(self) -> str:
        mark = " (for assumed sizes)" * bool(self.assumed)
        return f"cost {self.cost:,}, {self.copied_bytes:,} bytes copied, peak {self.peak_bytes:,}{mark}"


def gather(planned: Mapping[Op, Planned], seconds: Mapping[str, float], module: Module, options: Options) -> Statistics:
    everyone, entries = list(planned.values()), [planned[source] for source in entry_points(planned)]
    usages = list(footprints(module, planned, options).values())
    forms = [one.plan.forms[value].kind for one in everyone for value in _destinations(one)]
    fresh = sum(kind in (Kind.NEW_BUFFER, Kind.HOISTED_BUFFER) for kind in forms)
    arenas = [sizes for one in everyone for sizes in _arenas(one)]
    is_bounded = not options.plan_cost  # Nothing is known of the plans that such a cost has not seen.
    cost, bound = sum(one.best.price for one in entries), _bound(planned) * is_bounded
    arithmetic = _arithmetic(planned)
    return Statistics(
        allocations=sum(usage.allocations for usage in usages),
        allocated_bytes=sum(usage.allocated for usage in usages),
        copied_bytes=sum(usage.copied for usage in usages),
        peak_bytes=max((usage.peak for usage in usages), default=0),
        peak_lower_bound=max((one.bounds.peak for one in entries), default=0),
        arena_bytes=sum(size for size, _ in arenas),
        arena_live_bytes=sum(live for _, live in arenas),
        in_place=len(forms) - fresh,
        out_of_place=fresh,
        cost=cost,
        lower_bound=bound,
        proved=is_bounded and cost <= bound,
        seconds=dict(seconds),
        rules_fired=dict(sorted(sum((one.fired for one in everyone), Counter[str]()).items())),
        rules_chosen=dict(sorted(Counter(rule for one in everyone for rule in _chosen_rules(one)).items())),
        spaces=_spaces(everyone, entries, usages),
        arithmetic_written=sum(arithmetic[source][0] for source in entry_points(planned)),
        arithmetic_emitted=sum(arithmetic[source][1] for source in entry_points(planned)),
        detours=tuple(str(detour) for one in everyone for detour in one.plan.function.detours),
        assumed=tuple(sorted(assumed_figures(planned, usages))),
        unbounded=tuple(dict.fromkeys(f"{one.location}: {one.fact}" for one in unbounded(planned, usages))),
        threads=_threads(module, options),
        trusted=tuple(sorted(set(options.trust))),
    )


def _threads(module: Module, options: Options) -> int | None:
    has_loop = options.threads != ALL_THREADS and any(op.name in PARALLEL for op in walk(module.op.blocks))
    return options.threads if has_loop else None


def _arithmetic(planned: Mapping[Op, Planned]) -> dict[Op, tuple[int, int]]:
    """As written and as emitted, in one call of each function."""
    found: dict[Op, tuple[int, int]] = {}
    for source, one in planned.items():
        runs, plan = one.problem.costs.runs, one.plan
        emitted = sum(runs[op.block] * described_arithmetic(op) for op in plan.running if op.behaviour)
        whole = sum(runs[op.block] * described_arithmetic(op) for op in plan.function.ops if op.behaviour)
        written = whole if one.arithmetic is None else one.arithmetic
        written -= sum(work.repeated for work in detour_work(one.problem.costs))
        for op, callee in one.calls(planned):
            theirs = found.get(callee, (0, 0))
            written, emitted = written + runs[op.block] * theirs[0], emitted + runs[op.block] * theirs[1]
        found[source] = written, emitted
    return found


def _spaces(everyone: list[Planned], entries: list[Planned], usages: list[Usage]) -> dict[str, SpaceStatistics]:
    peaks = [entry for usage in usages for entry in usage.spaces]
    arenas = [arena for one in everyone for arena in one.plan.arenas()]
    passed = [entry for one in entries for entry in one.plan.workspaces().items()]
    return {
        space or "0": SpaceStatistics(
            max(peak for other, peak in peaks if other == space),
            sum(arena.footprint for arena in arenas if arena.space == space),
            max((workspace.size for other, workspace in passed if other == space), default=0),
        )
        for space in sorted({space for space, _ in peaks}, key=lambda space: space or "")
    }


def _bound(planned: Mapping[Op, Planned]) -> int:
    """A callee adds the least that its ops compute, for each call that every plan makes."""
    callees: dict[Op, int] = {}
    for source, one in planned.items():
        calls = ((op, callee) for op, callee in one.calls(planned) if op in one.plan.function.usages)
        callees[source] = sum(
            one.problem.costs.runs[op.block] * (callees[callee] + planned[callee].bounds.work)
            for op, callee in calls
            if one.problem.runs[op].is_given and not one.considered
        )
    return sum(planned[source].bounds.price + callees[source] for source in entry_points(planned))


def _destinations(one: Planned) -> Iterator[Value]:
    for op in one.best.lifetimes.timeline.ops:
        if op in one.plan.running and isinstance(op.behaviour, Access):
            yield from one.plan.written(op)
        elif op in one.plan.running and isinstance(op.behaviour, Insert) and op.results:
            yield op.operands[1]


def _arenas(one: Planned) -> Iterator[tuple[int, int]]:
    lifetimes, suballocations = one.best.lifetimes, one.plan.suballocations
    for arena in dict.fromkeys(
        suballocation.host for suballocation in suballocations.values() if isinstance(suballocation.host, Arena)
    ):
        spans = [lifetimes.spans[root] for root, suballocation in suballocations.items() if suballocation.host is arena]
        yield arena.footprint, max(live_bytes([(s.start, s.end, s.size) for s in spans], lifetimes.timeline.length))


def _chosen_rules(one: Planned) -> Iterator[str]:
    for option in one.best.solution.chosen.values():
        yield from option.rules
    yield from (rule for considered in one.considered if considered.is_chosen for rule in considered.rewrite.rules)
    yield from (rule for detour in one.plan.function.detours for rule in detour.rules)
    permissions = one.problem.permissions
    yield from (rule for op in one.plan.splits for rule in permissions.splits[op.number])
    yield from (suballocation.rule for suballocation in one.plan.suballocations.values() if suballocation.rule)

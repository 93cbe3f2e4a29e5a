"""What a bufferization is predicted to do."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from bufferize.cost.lifetimes import live_bytes
from bufferize.extract.floor import peak_floor
from bufferize.extract.problem import Problem
from bufferize.layout.slabs import may_run_in_slabs, slab_sizes
from bufferize.layout.storage import allocations
from bufferize.pipeline.planning import Planned
from ir_bridge.ir.attributes import string
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Insert
from ir_bridge.model.places import Origin
from ir_bridge.model.plan import Arena, Kind, Primitive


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
    proved: bool = True  # The cost is the least that the rules allow.
    seconds: Mapping[str, float] = field(default_factory=dict)  # By stage.
    rules_fired: Mapping[str, int] = field(default_factory=dict)
    rules_chosen: Mapping[str, int] = field(default_factory=dict)


@dataclass
class _Figures:
    allocations: int = 0
    allocated: int = 0
    copied: int = 0
    peak: int = 0


def gather(planned: Mapping[Op, Planned], seconds: Mapping[str, float]) -> Statistics:
    figures: dict[Op, _Figures] = {}
    for source, one in planned.items():
        figures[source] = _figures(one, figures)
    everyone = list(planned.values())
    entries = entry_points(planned)
    forms = [one.plan.forms[value].kind for one in everyone for value in _destinations(one)]
    fresh = sum(kind in (Kind.NEW_BUFFER, Kind.HOISTED_BUFFER) for kind in forms)
    arenas = [sizes for one in everyone for sizes in _arenas(one)]
    cost, bound = (
        sum(one.extraction.solution.cost for one in everyone),
        sum(one.extraction.lower_bound for one in everyone),
    )
    return Statistics(
        allocations=sum(figures[source].allocations for source in entries),
        allocated_bytes=sum(figures[source].allocated for source in entries),
        copied_bytes=sum(figures[source].copied for source in entries),
        peak_bytes=max((figures[source].peak for source in entries), default=0),
        peak_lower_bound=max((_floor(planned[source].problem) for source in entries), default=0),
        arena_bytes=sum(size for size, _ in arenas),
        arena_live_bytes=sum(live for _, live in arenas),
        in_place=len(forms) - fresh,
        out_of_place=fresh,
        cost=cost,
        lower_bound=bound,
        proved=cost <= bound,
        seconds=dict(seconds),
        rules_fired=dict(sorted(sum((one.fired for one in everyone), Counter[str]()).items())),
        rules_chosen=dict(sorted(Counter(rule for one in everyone for rule in _chosen_rules(one)).items())),
    )


def entry_points(planned: Mapping[Op, Planned]) -> list[Op]:
    """The functions that are public or uncalled; failing that, the last one planned."""
    entries = [s for s, one in planned.items() if one.plan.function.is_public or not one.plan.function.is_called]
    return entries or list(planned)[-1:]


def moving_choices(one: Planned) -> Iterator[Primitive]:
    """The plan's choices that may copy or write: its arrivals, and the ops that run."""
    plan, runs = one.plan, one.problem.runs
    yield from plan.arrivals.values()
    yield from (runs[op] for op in plan.ops() if op in plan.running and isinstance(op.behaviour, Access))


def _figures(one: Planned, known: Mapping[Op, _Figures]) -> _Figures:
    lifetimes, costs, total = one.lifetimes, one.problem.costs, _Figures()
    made = allocations(lifetimes, one.plan.suballocations)
    for allocation in made:
        host = allocation.host
        if host is not one.plan.workspace and (isinstance(host, Arena) or host.origin is Origin.BUFFER):
            total.allocations += costs.runs[host.block]
            recurs = not isinstance(host, Arena) and lifetimes.spans[host].recurs
            total.allocated += costs.runs[host.block] * allocation.size // (1 + recurs)
    total.copied = sum(work.copied for choice in moving_choices(one) if (work := costs.work(choice)))
    profile = live_bytes([(a.start, a.end, a.size) for a in made], lifetimes.timeline.length)
    total.peak = max(profile)
    for op in lifetimes.timeline.ops:
        if op.name == "func.call" and (callee := known.get(one.table.symbols.get(string(op, "callee"), op))):
            times, time = costs.runs[op.block], lifetimes.timeline.starts[op]
            total.allocations += times * callee.allocations
            total.allocated += times * callee.allocated
            total.copied += times * callee.copied
            returned = sum(span.size for root, span in lifetimes.own.items() if root.value.owner is op)
            total.peak = max(total.peak, profile[time] - returned + callee.peak)
    return total


def _floor(problem: Problem) -> int:
    slab = max(slab_sizes(problem).values(), default=0)
    return peak_floor(problem, lambda op: not (slab and may_run_in_slabs(op, slab)))


def _destinations(one: Planned) -> Iterator[Value]:
    for op in one.lifetimes.timeline.ops:
        if op in one.plan.running and isinstance(op.behaviour, Access):
            yield from one.plan.written(op)
        elif op in one.plan.running and isinstance(op.behaviour, Insert) and op.results:
            yield op.operands[1]


def _arenas(one: Planned) -> Iterator[tuple[int, int]]:
    lifetimes, suballocations = one.lifetimes, one.plan.suballocations
    for arena in dict.fromkeys(
        suballocation.host for suballocation in suballocations.values() if isinstance(suballocation.host, Arena)
    ):
        spans = [lifetimes.spans[root] for root, suballocation in suballocations.items() if suballocation.host is arena]
        yield arena.size, max(live_bytes([(s.start, s.end, s.size) for s in spans], lifetimes.timeline.length))


def _chosen_rules(one: Planned) -> Iterator[str]:
    for option in one.extraction.solution.chosen.values():
        yield from option.rules
    for op in one.plan.splits:
        yield from one.problem.permissions["SplitLoops", op.number]
    sizes = slab_sizes(one.problem) if one.plan.slab_buffers else {}
    for root in one.plan.slab_buffers:
        yield from one.problem.permissions["HoldOneSlab", root.value.number, sizes[root.value.number]]
    yield from (suballocation.rule for suballocation in one.plan.suballocations.values() if suballocation.rule)

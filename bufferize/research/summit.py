"""The steps at which a function has the most bytes allocated, and the most live: which buffers, and why each is."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from bufferize.cost.lifetimes import live_bytes
from bufferize.cost.price import allocations, profile_of
from bufferize.egraph.facts import repeats
from bufferize.pipeline.planned import Planned, entry_points
from bufferize.research.bench import Bench
from bufferize.research.sites import Site, site_of
from ir_bridge.ir.detours import TILE_LOOP
from ir_bridge.ir.ops import Op
from ir_bridge.model.behaviour import Return
from ir_bridge.model.places import Origin, Root, leaves
from ir_bridge.model.plan import Arena


@dataclass(frozen=True)
class LiveBuffer:
    bytes: int
    site: Site  # The op that it is made for, as in the entries of `explain`.
    identifier: str  # Of that decision. Empty for what a call or the program itself allocates.
    why: str  # One sentence, in which "{}" stands for `user`.
    user: Site | None = None
    is_result: bool = False

    @property
    def reason(self) -> str:
        return self.why.format(self.user)


@dataclass(frozen=True)
class Summit:
    """One step of a function, and the buffers that are live in it."""

    function: str
    step: int
    site: Site  # The op that runs then.
    live_bytes: int
    allocated_bytes: int  # At that step. An arena counts in full.
    peak_bytes: int
    peak_step: int  # The same step, unless an arena that is partly idle makes the peak elsewhere.
    buffers: tuple[LiveBuffer, ...]  # Largest first. They add up to `live_bytes`.


@dataclass(frozen=True)
class Profile:
    """Bytes at each step, with those of callees."""

    live: list[int]
    allocated: list[int]
    arenas: list[int]


def highest(bench: Bench) -> Planned | None:
    """The function that sets the program's peak."""
    entries = (bench.planned[source] for source in entry_points(bench.planned))
    return max(entries, key=lambda one: one.best.usage.peak, default=None)


def profile(one: Planned) -> Profile:
    lifetimes = one.best.lifetimes
    made, length = allocations(lifetimes, one.plan.suballocations), lifetimes.timeline.length
    live = [(start, end, size) for _, start, end, size in _live_ranges(one)] + lifetimes.others
    arenas = [(a.start, a.end, a.size) for a in made if isinstance(a.host, Arena)]
    return Profile(live_bytes(live, length), profile_of(lifetimes, made), live_bytes(arenas, length))


def summit(one: Planned) -> Summit | None:
    """Where most bytes are live. None if nothing is allocated."""
    sizes = profile(one)
    return _at(one, sizes, max(range(len(sizes.live)), key=lambda step: (sizes.live[step], sizes.allocated[step])))


def at_peak(one: Planned) -> Summit | None:
    """Where most bytes are allocated, and of such steps that with the most live."""
    sizes = profile(one)
    return _at(one, sizes, _peak_step(sizes))


def _peak_step(sizes: Profile) -> int:
    return max(range(len(sizes.live)), key=lambda step: (sizes.allocated[step], sizes.live[step]))


def _at(one: Planned, sizes: Profile, step: int) -> Summit | None:
    timeline, function = one.best.lifetimes.timeline, one.plan.function
    if not (peak := max(sizes.allocated)):
        return None
    uses, made = _uses(one), makers(one)
    buffers = [
        LiveBuffer(size, *made[root], *_why_live(one, root, uses[root], step), one.best.lifetimes.own[root].is_returned)
        for root, start, end, size in _live_ranges(one)
        if start <= step <= end
    ]
    for op, size, stay in one.best.lifetimes.held:
        if size * stay.count and stay.start <= step <= stay.end:
            why = "the callee has allocated it" if "call" in op.name else "the program allocates and frees it itself"
            buffers.append(LiveBuffer(size * stay.count, site_of(function, op), "", why))
    running = [op for op in timeline.ops if timeline.starts[op] <= step <= timeline.ends[op]]
    return Summit(
        function.name,
        step,
        site_of(function, running[-1] if running else function.op),
        sizes.live[step],
        sizes.allocated[step],
        peak,
        _peak_step(sizes),
        tuple(sorted(buffers, key=lambda buffer: -buffer.bytes)),
    )


def makers(one: Planned) -> dict[Root, tuple[Site, str]]:
    """For each buffer that is laid out, the op that it is made for, and that decision's identifier."""
    problem, solution = one.problem, one.best.solution
    found = {}
    for root in solution.lifetimes.own:
        option = solution.chosen.get(problem.forms[root.value]) if root.origin is Origin.BUFFER else None
        op = option.op if option else problem.function.definer(root.value)
        identifier = problem.identifier(option.decision) if option else ""
        found[root] = site_of(problem.function, op), identifier
    return found


def _live_ranges(one: Planned) -> Iterator[tuple[Root, int, int, int]]:
    """Each byte counts once, and none that lies in an argument: those are the caller's."""
    spans, suballocations = one.best.lifetimes.own, one.plan.suballocations
    sharing: dict[object, list[Root]] = defaultdict(list)
    for root in spans:
        host = one.plan.host(root)
        if isinstance(host, Arena) or host in spans:
            sharing[host, suballocations[root].offset if root in suballocations else 0].append(root)
    for roots in sharing.values():
        roots.sort(key=lambda root: spans[root].start)
        # An op that converts in place ends one buffer and starts the next in the same bytes.
        taken = {later: spans[earlier].end for earlier, later in pairwise(roots)}
        for root in roots:
            span = spans[root]
            if (start := max(span.start, taken.get(root, -1) + 1)) <= span.end:
                yield root, start, span.end, span.size


def _uses(one: Planned) -> dict[Root, list[tuple[Op, bool]]]:
    """The ops that need each buffer, in their order, and whether they write it."""
    plan, lifetimes = one.plan, one.best.lifetimes
    uses = defaultdict(list)
    for op in lifetimes.timeline.ops:
        if op.behaviour and op in plan.running:
            written = plan.written(op)
            for value in sorted(lifetimes.used_by(op), key=lambda value: value not in written):
                for leaf in leaves(plan.places[value]):
                    uses[leaf.root].append((op, value in written))
    return uses


def _why_live(one: Planned, root: Root, uses: list[tuple[Op, bool]], step: int) -> tuple[str, Site | None]:
    function, timeline, span = one.plan.function, one.best.lifetimes.timeline, one.best.lifetimes.spans[root]
    for op, writes in uses:
        if timeline.ends[op] >= step:
            if isinstance(op.behaviour, Return):
                return "{} hands it to the caller", site_of(function, op)
            verb = "writes" if writes or root.value.owner is op else "reads"
            when = "now" if timeline.starts[op] <= step else "later"
            return f"{{}} {verb} it {when}", site_of(function, op)
    if span.escapes:
        return "the program holds it as a memref", None
    around = (op for op in timeline.ops if timeline.starts[op] <= step <= timeline.ends[op] <= span.end)
    if loop := next((op for op in around if op.regions and repeats(op)), None):
        who = "the tile loop around {}" if TILE_LOOP in loop.attributes else "{}"
        return f"{who} needs it in each iteration", site_of(function, loop)
    return "{} hands it on", site_of(function, span.last[0])

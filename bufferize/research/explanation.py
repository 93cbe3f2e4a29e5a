"""Say why each copy and allocation of a plan remains."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from bufferize.options import Options
from bufferize.pipeline.display import html_table
from bufferize.pipeline.planned import Planned
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load
from bufferize.pipeline.statistics import Statistics
from bufferize.research import causes
from bufferize.research.bench import Bench
from bufferize.research.detours import UsedDetour, used_detours
from bufferize.research.expenses import Expense, expenses
from bufferize.research.obstacles import Obstacle, find_obstacles
from bufferize.research.rewrites import IdleRule, UsedRewrite, idle_rules, used_rewrites
from bufferize.research.sites import Site, site_of
from bufferize.research.suggestions import Suggestion, suggest
from bufferize.research.summit import Summit, at_peak, highest, summit
from bufferize.steering.selections import PlanEntry
from ir_bridge.ir.ops import Op
from ir_bridge.model.places import leaves


@dataclass(frozen=True)
class Conflict:
    """The write would destroy a tensor between its definition and a read."""

    definition: Site | None
    write: Site
    read: Site


@dataclass(frozen=True)
class Alternative:
    """An option that would avoid the copy or the buffer, with the rest of the plan as it is."""

    option: str
    pin: str  # For `--pin`, which also optimizes the rest again.
    rules: tuple[str, ...]
    obstacle: str  # Why it is not valid; empty if it is.
    conflict: Conflict | None
    extra_cost: int | None  # None if it is not valid.
    tested: bool  # If not, `extra_cost` is an estimate without memory, and the option may be invalid.
    effect: str = ""  # If it is valid, what it would change for the worse.

    def __str__(self) -> str:
        if self.extra_cost is None:
            return f"'{self.option}' is ruled out: {self.obstacle}"
        if not self.tested:
            guess = f"it would change the cost by about {self.extra_cost:+,} units"
            return f"'{self.option}' was not tried, since the function is too large to try every option; {guess}"
        if self.extra_cost < 0:
            return (
                f"'{self.option}' would cost {-self.extra_cost:,} units less, but the search ended before it found that"
            )
        if not self.extra_cost:
            return f"'{self.option}' would gain nothing: {self.effect}"
        return f"'{self.option}' is valid, but would cost {self.extra_cost:,} units more: {self.effect}"


@dataclass(frozen=True)
class Entry:
    kind: Literal["copy", "allocation"]
    bytes: int  # In one call of the program: over all `times`.
    times: int
    site: Site
    identifier: str  # Of its decision.
    option: str
    rules: tuple[str, ...]  # Those that placed it.
    storage: str  # For an allocation: where the layout put the buffer.
    reason: str  # One sentence.
    alternatives: tuple[Alternative, ...]  # The most telling first.
    suggestion: Suggestion | None = None
    callee_write: Site | None = None  # For the operand of a call: the op in a callee that overwrites it.

    @property
    def conflict(self) -> Conflict | None:
        return self.alternatives[0].conflict if self.alternatives else None


@dataclass(frozen=True)
class Explanation:
    entries: tuple[Entry, ...]  # Largest first. The copies add up to `statistics.copied_bytes`.
    output: str
    plan: Mapping[str, PlanEntry]
    statistics: Statistics
    rewrites: tuple[UsedRewrite, ...] = ()
    idle_rules: tuple[IdleRule, ...] = ()
    summit: Summit | None = None  # The step with the most bytes live. None if nothing is allocated.
    detours: tuple[UsedDetour, ...] = ()
    peak: Summit | None = None  # The step with the most bytes allocated.

    def to_records(self) -> list[dict[str, object]]:
        names = ("kind", "bytes", "times", "identifier", "option", "reason")
        return [{"site": str(entry.site), **{name: getattr(entry, name) for name in names}} for entry in self.entries]

    def __repr__(self) -> str:
        return f"<Explanation of {len(self.entries):,} copies and buffers: {self.statistics}>"

    def _repr_html_(self) -> str:
        return html_table(self.to_records())


def explain(source: Any, options: Options | None = None, *, name: str = "<input>") -> Explanation:
    """Bufferize MLIR text or a module, and give the reason for each copy and each buffer of the result."""
    return explain_bench(Bench.plan(load(source, name, Stages()), options or Options()))


def explain_bench(bench: Bench) -> Explanation:
    found, top = expenses(bench), highest(bench)
    obstacles, suggestions = find_obstacles(found, bench.options, bench.planner.stages.tick), suggest(bench, found)
    entries = [replace(_entry(bench, one, obstacles[one]), suggestion=suggestions.get(one)) for one in found]
    rules = tuple(used_rewrites(bench)), tuple(idle_rules(bench))
    most_live, peak = (summit(top), at_peak(top)) if top else (None, None)
    planned = bench.output, bench.planner.entries, bench.statistics
    return Explanation(tuple(entries), *planned, *rules, summit=most_live, detours=used_detours(bench), peak=peak)


def _entry(bench: Bench, expense: Expense, obstacles: list[Obstacle]) -> Entry:
    option, function = expense.option, expense.planned.plan.function
    alternatives = tuple(
        sorted(_alternatives(expense, obstacles), key=lambda a: (bool(a.obstacle), not a.conflict, a.extra_cost or 0))
    )
    write = _callee_write(bench, expense.planned, option.op)
    through = f"; the callee writes it, with {write}" if write else ""
    return Entry(
        expense.kind,
        expense.bytes,
        expense.times,
        site_of(function, option.op),
        expense.identifier,
        option.name,
        option.rules,
        expense.storage,
        (str(alternatives[0]) if alternatives else causes.inherent_reason(expense)) + through,
        alternatives,
        callee_write=write,
    )


def _callee_write(bench: Bench, one: Planned, hold: Op) -> Site | None:
    """Where a callee, or one that it calls, writes into the buffer that this hold gives it."""
    call, value, seen = getattr(hold.behaviour, "user", None), hold.results[0] if hold.results else None, set()
    while call and value and call not in seen and (callee := dict(one.calls(bench.planned)).get(call)):
        seen.add(call)
        one = bench.planned[callee]
        plan, root = one.plan, one.plan.places[one.plan.function.body.arguments[call.operands.index(value)]]
        writes = ((op, v) for op in plan.ops() if op in plan.running for v in plan.written(op))
        inside = [(op, v) for op, v in writes if any(leaf.root is root for leaf in leaves(plan.places[v]))]
        call, value = min(inside, key=lambda write: write[0].name == "func.call", default=(None, None))
    return site_of(one.plan.function, call) if seen and call else None


def _alternatives(expense: Expense, obstacles: list[Obstacle]) -> Iterator[Alternative]:
    problem = expense.planned.problem
    function = problem.function
    for obstacle in obstacles:
        option, clash, conflict, message = obstacle.option, obstacle.clash, None, ""
        if clash and (immovable := causes.immovable_source(expense.planned.plan, option.op)):
            message = immovable
        elif clash and clash.op and clash.read:
            definition = site_of(function, clash.definition) if clash.definition else None
            conflict = Conflict(definition, site_of(function, clash.op), site_of(function, clash.read))
            tensor = f"the tensor from {definition}" if definition else "a tensor"
            tensor = f"an argument of @{function.name}" if clash.definition is function.op else tensor
            message = f"{conflict.write} would overwrite {tensor}, which {conflict.read} still reads"
        elif clash:
            message = causes.obstacle(expense.planned.plan, option, clash)
        pin = f"{problem.identifier(option.decision)}={option.name}"
        yield Alternative(
            option.name, pin, option.rules, message, conflict, obstacle.extra_cost, obstacle.tested, obstacle.effect
        )

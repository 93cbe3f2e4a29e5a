"""Which rewrites a plan uses and what each saves; and why a rule that fires has no part in it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from bufferize.egraph.rulebook import REWRITES
from bufferize.extract.problem import Node
from bufferize.pipeline.planned import Considered, Planned
from bufferize.pipeline.planning import Planner
from bufferize.research.bench import MOST_REPLANNED, Bench, is_small
from bufferize.research.causes import obstacle
from bufferize.research.obstacles import Trials
from bufferize.research.sites import site_of
from bufferize.steering.rewrites import Wishes
from ir_bridge.ir.errors import BufferizeError, SourceLocation

MOST_MEASURED, MOST_MEASURED_IF_LARGE, MOST_OPTIONS = 16, 2, 8


@dataclass(frozen=True)
class UsedRewrite:
    identifier: str  # Of its decision.
    rule: str
    rules: tuple[str, ...]  # All that made its ops.
    op: str
    location: SourceLocation
    # Against the cheapest plan with all the other rewrites. None if that was not planned, or there is none.
    saved_cost: int | None = None
    saved_copied_bytes: int | None = None
    saved_peak_bytes: int | None = None

    def __str__(self) -> str:
        if self.saved_cost is None:
            return "what it saves alone was not measured"
        copied, peak = self.saved_copied_bytes or 0, self.saved_peak_bytes or 0
        return f"it saves {copied:,} bytes copied, {peak:,} bytes of the peak, and {self.saved_cost:,} cost units"


@dataclass(frozen=True)
class IdleRule:
    rule: str
    fired: int
    reason: str


def used_rewrites(bench: Bench) -> Iterator[UsedRewrite]:
    planned = bench.planned.values()
    measured = MOST_MEASURED if all(is_small(one.problem) for one in planned) else MOST_MEASURED_IF_LARGE
    # Without the limit, a restructured module would be laid out otherwise.
    measured *= bench.size <= MOST_REPLANNED and not bench.module.detours
    chosen = [(one, considered.rewrite) for one in planned for considered in one.considered if considered.is_chosen]
    for number, (one, rewrite) in enumerate(chosen):
        site = site_of(one.plan.function, rewrite.op)
        used = UsedRewrite(rewrite.identifier, rewrite.rule, rewrite.rules, site.op, site.location)
        others = ((other.identifier, other.rule) for _, other in chosen if other is not rewrite)
        if number < measured and (without := _planned_with(bench, dict(others))):
            theirs, ours = without.statistics, bench.statistics
            used = replace(
                used,
                saved_cost=theirs.cost - ours.cost,
                saved_copied_bytes=theirs.copied_bytes - ours.copied_bytes,
                saved_peak_bytes=theirs.peak_bytes - ours.peak_bytes,
            )
        yield used


def _planned_with(bench: Bench, rewrites: dict[str, str]) -> Bench | None:
    options = replace(bench.options, results_to_out_params=False, pin=(), forbid=(), replay=None, memory_limit=None)
    planner = Planner(options, bench.planner.stages, None, bench.planner.variant, Wishes.of_plan(rewrites))
    try:
        planner.plan_module(bench.module)
    except BufferizeError:
        return None
    return Bench(bench.module, planner, planner.choose)


def idle_rules(bench: Bench) -> Iterator[IdleRule]:
    """The user's rules, and those that offer a rewrite."""
    figures, planned = bench.statistics, list(bench.planned.values())
    for name, rule in bench.planner.engine.book.rules.items():
        offers = [
            c for one in planned for c in one.considered if name in c.rewrite.rules[: 1 if rule.file.shipped else None]
        ]
        if name in figures.rules_fired and name not in figures.rules_chosen and (offers or not rule.file.shipped):
            reason = _why_not_rewritten(offers) if rule.ruleset == REWRITES else _why_not_placed(bench, planned, name)
            yield IdleRule(name, figures.rules_fired[name], reason)


def _why_not_rewritten(offers: list[Considered]) -> str:
    if not offers:
        return "it proposes no replacement for a tensor of the input that can be built there and could save anything"
    best = max(offers, key=lambda one: (one.saving is not None, one.saving or 0, bool(one.obstacle)))
    name = f"'{best.rewrite.identifier}={best.rewrite.rule}'"
    if best.obstacle:
        return f"{name} is ruled out: {best.obstacle}"
    if best.saving is None:
        return f"{name} was not tried, since it would save little or another rewrite excludes it; --pin forces it"
    if best.saving > 0:
        return f"{name} would save {best.saving:,} units, but not beside the rewrites that are chosen"
    return f"{name} is valid, but " + (f"would cost {-best.saving:,} units more" if best.saving else "saves nothing")


def _why_not_placed(bench: Bench, planned: list[Planned], rule: str) -> str:
    for one in planned:
        chosen = one.best.solution.chosen
        offered = [option for option in one.problem.options if rule in option.rules]
        if needed := list(islice((option for option in offered if option.decision in chosen), MOST_OPTIONS)):
            trials = Trials(one, bench.options)
            best = min(map(trials.run, needed), key=lambda found: (found.clash is not None, found.extra_cost or 0))
            if best.clash:
                return f"{_pin(one, best.option)} is ruled out: {obstacle(one.plan, best.option, best.clash)}"
            change = "about " * (not best.tested) + f"{best.extra_cost or 0:+,}"
            return f"{_pin(one, best.option)} is valid, and would change the cost by {change} units"
        if offered:
            return f"the plan does without the decision of {_pin(one, offered[0])}"
    return "it only derives facts, or what it offers or permits cannot be used in this program"


def _pin(one: Planned, option: Node) -> str:
    return f"'{one.problem.identifier(option.decision)}={option.name}'"

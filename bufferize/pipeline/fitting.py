"""Restructure a module until its plan fits a limit, or until its peak is the lowest within reach."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, Protocol, TypeVar

from bufferize.check.symbols import MOST_ELEMENTS, TooLarge, first_difference
from bufferize.cost.work import size_of
from bufferize.egraph.rulebook import Rulebook
from bufferize.fit.restructure import Ladder, functions_of
from bufferize.options import Options
from bufferize.pipeline.limits import OverLimit, over_limit
from bufferize.pipeline.planned import Bounds, Planned, entry_points
from bufferize.pipeline.progress import Stages
from ir_bridge.ir.errors import BufferizeError, CheckError, SourceLocation
from ir_bridge.ir.ops import Op, Value
from ir_bridge.mlir.build import build
from ir_bridge.mlir.read import Module, read

DOUBT = 1.1  # A rung is planned unless its estimate exceeds the limit by this factor.
WITHIN_REACH = 0.88  # If the limit is at least this share of the peak, placement alone is searched first.
MOST_SEARCHED = 600  # Decisions. Up to so many, it is also searched before a refusal or repeated arithmetic.
MOST_COMPARED = 8000  # Decisions. So many are planned on further rungs, for a lower price, once a plan fits.
GLANCE = 0.05  # The share of the budget for that, if a rung fits already.


class Planning(Protocol):
    planned: dict[Op, Planned]


P = TypeVar("P", bound=Planning)


@dataclass
class Fitted(Generic[P]):
    module: Module
    planning: P
    target: int | None = None  # Of its rung. None for the module as written.
    undecided: list[tuple[str, SourceLocation]] = field(default_factory=list)

    @property
    def highest(self) -> Planned | None:
        return max(self.planning.planned.values(), key=lambda one: one.best.usage.peak, default=None)

    @property
    def peak(self) -> int:
        return self.highest.best.usage.peak if self.highest else 0

    @property
    def price(self) -> int:
        return sum(self.planning.planned[source].best.price for source in entry_points(self.planning.planned))

    @property
    def decisions(self) -> int:
        return sum(len(one.problem.decisions) for one in self.planning.planned.values())

    @property
    def repeats(self) -> bool:
        return any(detour.repeated > 0 for some in self.module.detours.values() for detour in some)

    @cached_property
    def is_exact(self) -> bool:
        """A limit changes how dynamic sizes and recursion are counted."""
        return all(
            not one.is_recursive and all(map(_is_static, one.plan.function.tensors))
            for one in self.planning.planned.values()
        )


def _is_static(value: Value) -> bool:
    return value.shape is not None and None not in (value.tensor.shape or ())


@dataclass
class Fitting(Generic[P]):
    """`plan` plans a module. If it is told to be brief, it neither searches for a lower peak nor refuses a limit."""

    source: Module
    options: Options
    book: Rulebook
    stages: Stages
    plan: Callable[[Module, Options, bool], P]
    _refused: OverLimit | None = None  # The module as written.
    _lowest_missed: Fitted[P] | None = None

    @cached_property
    def ladder(self) -> Ladder:
        options = self.options
        price = replace(options, objective="balanced").price if options.objective == "peak" else options.price
        with self.stages.timed("fit"):
            return Ladder(read(build(self.source), self.source.name), self.book, price, options.max_recompute / 100)

    def run(self) -> Fitted[P]:
        limit = self.options.memory_limit
        free = Fitted(self.source, self.plan(self.source, replace(self.options, memory_limit=None), False))
        first = self._lowest(free) if self.options.objective == "peak" and (limit is None or free.is_exact) else free
        if limit is None or (free.is_exact and first.peak <= limit):
            return self.checked(first, free)
        self._lowest_missed = first if free.is_exact else None
        return self.checked(self._meeting(limit, free), free)

    def _meeting(self, limit: int, free: Fitted[P]) -> Fitted[P]:
        is_near = limit >= WITHIN_REACH * free.peak
        best = self._placed() if is_near or not (free.is_exact and self.ladder.targets) else None
        if best is None or best.price > free.price:
            best = self._cheapest(limit, free, best)
        if best and best.target is None:
            return best
        is_bounded = any(limit < one.bounds.peak for one in free.planning.planned.values())
        may_place = free.decisions <= MOST_SEARCHED and not (self._refused or is_bounded)
        if may_place and (best is None or best.repeats) and (placed := self._placed(GLANCE if best else 1)):
            return placed
        if best is None:
            raise self._refusal(limit, free)
        return self._polished(best, limit)

    def _placed(self, share: float = 1) -> Fitted[P] | None:
        """The module as written, if a search of its placements meets the limit."""
        options = replace(self.options, budget=self.options.budget * share)
        try:
            return Fitted(self.source, self.plan(self.source, options, False))
        except OverLimit as refusal:
            self._refused = refusal
            return None

    def _cheapest(self, limit: int, free: Fitted[P], best: Fitted[P] | None) -> Fitted[P] | None:
        """The estimate of what a rung adds to the price is seldom too high, so it tells when to stop."""
        ladder, work = self.ladder, MOST_COMPARED
        hopeful = [target for target in ladder.targets if ladder.estimate(target) <= limit * DOUBT]
        for target in hopeful or ladder.targets[-1:]:
            if best and (
                (work := work - best.decisions) < 0 or ladder.added(target) > (best.price - free.price) * DOUBT
            ):
                break
            if (fitted := self._planned(target, limit)) is None:
                continue
            if fitted.peak > limit:
                self._lowest_missed = min(self._lowest_missed or fitted, fitted, key=lambda one: one.peak)
            elif best is None or (fitted.price < best.price and not (fitted.repeats and best.target is None)):
                best = fitted
        return best

    def _within(self, limit: int) -> Options:
        options = replace(self.options, memory_limit=limit)
        # The lowest peak is that of the plans that limits get, at its own price.
        return replace(options, objective="balanced", cost=options.price) if options.objective == "peak" else options

    def _planned(self, target: int, limit: int) -> Fitted[P] | None:
        """Greedy tells whether a rung fits, in a fraction of the solver's time."""
        with self.stages.timed("fit"):
            module = self.ladder.module_at(target)
        try:
            return Fitted(module, self.plan(module, replace(self._within(limit), strategy="greedy"), True), target)
        except CheckError:
            raise
        except BufferizeError:  # The options may forbid what a rung needs, such as a loop that allocates.
            return None

    def _polished(self, fitted: Fitted[P], limit: int) -> Fitted[P]:
        other = replace(fitted, planning=self.plan(fitted.module, self._within(limit), True))
        return min(other, fitted, key=lambda one: (max(one.peak, limit), one.price))

    def _lowest(self, best: Fitted[P]) -> Fitted[P]:
        """It tries each rung that a limit below the result would."""
        for target in reversed(self.ladder.targets):
            if self.ladder.estimate(target) < best.peak * DOUBT:
                best = min(best, self._planned(target, 0) or best, key=lambda one: one.peak)
        return best if best.target is None else self._polished(best, best.peak)

    def _floor(self, free: Fitted[P]) -> int:
        """The results are live at the end, and only so much of them can lie in the arguments."""
        functions = [one.plan.function for one in free.planning.planned.values()]
        writable = [value for f in functions for value, argument in f.arguments.items() if argument.writable]
        is_known = not any(f.watched for f in functions) and all(map(_is_static, writable))
        return max(0, self.ladder.results - sum(map(size_of, writable))) if is_known else 0

    def _refusal(self, limit: int, free: Fitted[P]) -> OverLimit:
        refused, missed = self._refused, self._lowest_missed
        if refused and not self.ladder.targets:
            return refused
        summits = [(refused.peak, refused.lifetimes)] if refused else []
        summits += [(missed.peak, missed.highest.best.lifetimes)] if missed and missed.highest else []
        peak, lifetimes = min(summits, key=lambda summit: summit[0])
        error = over_limit(lifetimes, limit, peak, self._floor(free))
        error.hint += (
            f"\n  hint: wherever tile loops start and end, about {min(peak, self.ladder.whole):,} bytes stay whole; "
            f"--max-recompute is {self.options.max_recompute:g}"
        )
        return error

    def checked(self, fitted: Fitted[P], free: Fitted[P] | None = None) -> Fitted[P]:
        """Raises `CheckError` unless it computes what the source does."""
        if fitted.target is None:
            return fitted
        with self.stages.timed("check"):
            for written, function in zip(functions_of(self.ladder.module), functions_of(fitted.module), strict=True):
                if function.has_tensors and len(function.blocks) == 1:
                    fitted.undecided += self._check(written, function, fitted.module)
        fired: Mapping[str, int] = self.ladder.fired
        for one in fitted.planning.planned.values():  # Its own bounds hold only for this rung.
            one.bounds = Bounds(0, self._floor(free) if free and one is fitted.highest else 0, 0)
            one.fired, fired = one.fired + Counter(fired), {}
        return fitted

    def _check(self, written: Op, function: Op, module: Module) -> Iterator[tuple[str, SourceLocation]]:
        detours = module.detours.get(function, ())
        rules = sorted({rule for detour in detours for rule in detour.rules})
        own = [rule for rule in rules if not self.book.rules[rule].file.shipped]
        blamed = ", ".join(f"'{rule}'" for rule in own or rules) or "the rules of rules/fit"
        where = detours[0].locations[0] if detours else module.locate(function)
        try:
            if difference := first_difference(written, function):
                raise CheckError(f"with {blamed}, the function computes other values: {difference}", where)
        except TooLarge:
            yield f"cannot show that {blamed} keep the values: a tensor has over {MOST_ELEMENTS:,} elements", where

"""Restructure a module where slabs pay, until its plan fits a limit, or until its peak is the lowest within reach."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Generic

from bufferize.egraph.rulebook import Rulebook
from bufferize.fit.nodes import bytes_of
from bufferize.fit.restructure import Chosen, Restructurer, Slabs
from bufferize.fit.writer import functions_of
from bufferize.options import Options
from bufferize.pipeline.chooser import Chooser
from bufferize.pipeline.fitted import Fitted, P
from bufferize.pipeline.limits import OverLimit, over_limit
from bufferize.pipeline.planned import Bounds
from bufferize.pipeline.progress import Stages
from bufferize.steering.restructuring import Asked
from bufferize.tuning import CORRECTIONS, MOST_COUPLED, PEAK_PRECISION, TILE_DOUBTS, WITHIN_REACH
from ir_bridge.describe.outlines import is_tensor
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.mlir.read import Module

Names = frozenset[tuple[str, str]]


@dataclass
class Fitting(Generic[P]):
    """`plan` plans a module. If it is told to be brief, it neither searches for a lower peak nor refuses a limit."""

    source: Module
    options: Options
    asked: Asked
    book: Rulebook
    stages: Stages
    plan: Callable[[Module, Options, bool], P]

    def __post_init__(self) -> None:
        self._drafts: dict[Names, tuple[Restructurer, Chosen, Options]] = {}
        self._refused: OverLimit | None = None  # The module as written.

    def restructurer(self, slabs: Slabs | None = None) -> Restructurer:
        with self.stages.timed("fit"):
            return Restructurer(self.source, self.book, self.options, slabs, self.asked.forbidden)

    @cached_property
    def tiler(self) -> Restructurer:
        return self.restructurer()

    def refuse_hopeless(self) -> None:
        """Before anything is planned."""
        limit, returns = self.options.memory_limit, (f.body.terminator for f in functions_of(self.source) if f.blocks)
        if limit is not None and any(sum(map(bytes_of, filter(is_tensor, op.operands))) > limit for op in returns):
            floor, function = self.restructurer().floor
            if function and floor > limit:
                raise BufferizeError(
                    f"found no plan for '{function.attributes['sym_name'].value}' within {limit:,} bytes: "
                    f"none has fewer than {floor:,} bytes live, which its results need",
                    self.source.locate(function),
                    "pass their buffers with --results-to-out-params, or let them lie in arguments with --donate",
                )

    def as_asked(self) -> Fitted[P]:
        """With just the loops and schedules that pins or a saved plan name."""
        restructurer = self.restructurer({} if self.asked.is_slabs else None)
        return self.planned(restructurer, restructurer.decided(self.asked.wanted), self.options, False)

    def planned(self, restructurer: Restructurer, chosen: Chosen, options: Options, is_brief: bool) -> Fitted[P]:
        from bufferize.pipeline.verdict import check_restructured  # It imports NumPy, and slabs seldom pay.

        with self.stages.timed("fit"):
            written = restructurer.written(chosen, options.trust)
        written.module.written = self.source.input  # Its ops are named as the input does.
        written.module.inlined = self.source.inlined
        with self.stages.timed("check"):
            check_restructured(written, self.book, options.trust)
        fitted = Fitted(written.module, self.plan(written.module, options, is_brief))
        fired, floor, highest = restructurer.fired, restructurer.floor[0], fitted.highest
        for one in fitted.planning.planned.values():  # Its own bounds hold only for this program.
            one.bounds = Bounds(0, floor * (one is highest), 0)
            one.fired, fired = one.fired + fired, Counter()
        return fitted

    def _chooser(
        self, start: Fitted[P] | None, rank: Callable[[Fitted[P]], tuple[float, ...]]
    ) -> Chooser[tuple[str, str], Fitted[P]]:
        def plan(names: Names) -> Fitted[P]:
            if not names and start is None:
                raise BufferizeError("the program as written has no plan")
            return self.planned(*self._drafts[names], True) if names or start is None else start

        return Chooser(frozenset(), plan, rank)

    def _draft(self, restructurer: Restructurer, target: int, options: Options) -> tuple[Names, int]:
        """The cheapest restructuring for that peak, or else the lowest; and its estimate."""
        with self.stages.timed("fit"):
            chosen = restructurer.within(target)
        self._drafts[names := restructurer.names(chosen)] = restructurer, chosen, options
        return names, restructurer.peak(chosen)

    def in_slabs(self, free: Fitted[P] | None, slabs: Slabs, share: float) -> Fitted[P] | None:
        """With slab loops if those cost less, and leave less than that share of the peak."""
        restructurer, options = self.restructurer(slabs), replace(self.options, memory_limit=None)
        highest = free.peak * share if free else inf
        chooser = self._chooser(free, lambda one: (one is not free and one.peak >= highest, one.price))
        for target in (restructurer.lowest, *[0] * bool(options.fast_spaces)):
            names, estimate = self._draft(restructurer, target, options)
            if estimate < min(highest / WITHIN_REACH, restructurer.peak({}) * share) and Asked(dict(names)).is_slabs:
                chooser.offer(names)
        return chooser.outcome(chooser.chosen)

    def _within(self, limit: int) -> Options:
        options = replace(self.options, memory_limit=limit)
        # The lowest peak is that of the plans that limits get, at its own price.
        return replace(options, objective="balanced", cost=options.price) if options.objective == "peak" else options

    def lowest(self, start: Fitted[P] | None) -> Fitted[P] | None:
        chooser = self._chooser(start, lambda one: (one.peak, one.price))
        self._descend(chooser, 0)
        return chooser.outcome(chooser.chosen)

    def _descend(self, chooser: Chooser[tuple[str, str], Fitted[P]], limit: int) -> None:
        """Most loops of the lowest estimate have tiles as long as it allows. If it is too low, theirs may be why."""
        enough = max(limit, self.tiler.lowest * (1 + 2 * PEAK_PRECISION))
        for doubt in TILE_DOUBTS:
            if doubt:
                self.tiler.doubt(doubt)
            chooser.offer(self._draft(self.tiler, self.tiler.lowest, self._within(limit))[0])
            if (best := chooser.outcome(chooser.chosen)) and best.peak <= enough:
                return

    def _approach(self, chooser: Chooser[tuple[str, str], Fitted[P]], limit: int, free: Fitted[P]) -> None:
        """Each estimate is corrected by the plan of the one before."""
        target = limit
        for _ in range(CORRECTIONS):
            names, estimate = self._draft(self.tiler, target, self._within(limit))
            fitted = chooser.offer(names)
            if fitted and fitted.peak <= limit:
                return
            if estimate > target:
                break
            target = estimate - max(1, (fitted or free).peak - limit)
        self._descend(chooser, limit)

    def aiming(self, aim: int, start: Fitted[P]) -> Fitted[P]:
        """As for a limit, but what comes closest will do."""
        chooser = self._chooser(start, lambda one: (max(one.peak, aim), one.price))
        self._approach(chooser, aim, start)
        return chooser.best

    def meeting(self, limit: int, start: Fitted[P] | None, free: Fitted[P]) -> Fitted[P]:
        """`free` is the default plan of the module as written. `start` is the best so far, if its peak is exact."""
        is_near = limit >= WITHIN_REACH * free.peak or not free.is_exact
        placed = self._placed() if is_near else None
        if placed and placed.price <= free.price:
            return placed
        chooser = self._chooser(
            placed or start, lambda one: (max(one.peak, limit), one.repeats * bool(placed), one.price)
        )
        self._approach(chooser, limit, free)
        best = chooser.outcome(chooser.chosen)
        is_open = not is_near and free.decisions <= MOST_COUPLED and limit >= free.floor
        if best and best.peak <= limit:
            plain = (
                Fitted(self.source, self.plan(self.source, self._within(limit), True))
                if is_open and best.repeats
                else best
            )
            return plain if plain.peak <= limit else best
        if is_open and (placed := self._placed()):
            return placed
        raise self._refusal(limit, best)

    def _placed(self) -> Fitted[P] | None:
        """The module as written, if a search of its placements meets the limit."""
        try:
            return Fitted(self.source, self.plan(self.source, self.options, False))
        except OverLimit as refusal:
            self._refused = refusal
            return None

    def _refusal(self, limit: int, best: Fitted[P] | None) -> BufferizeError:
        if best is None or best.highest is None or (self._refused and self._refused.peak <= best.peak):
            return self._refused or self._must_fail()
        error = over_limit(best.highest.best.lifetimes, limit, best.peak, self.tiler.floor[0])
        error.hint += (
            f"\n  hint: at most {self.options.max_recompute:g}% more arithmetic was allowed, by --max-recompute"
        )
        return error

    def _must_fail(self) -> BufferizeError:
        self._placed()
        assert self._refused is not None
        return self._refused

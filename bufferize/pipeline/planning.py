"""From a module to a checked plan for each of its functions."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from math import inf
from typing import TYPE_CHECKING, Any

from bufferize.check import check_module
from bufferize.egraph.culprits import Culprits
from bufferize.egraph.rulebook import rule_files
from bufferize.egraph.saturate import engine
from bufferize.egraph.terms import term_engine
from bufferize.extract import extract
from bufferize.options import Options, Work
from bufferize.pipeline.boundaries import prepare
from bufferize.pipeline.display import Decisions
from bufferize.pipeline.exports import lower_exports
from bufferize.pipeline.fitted import Fitted
from bufferize.pipeline.functions import Chooser, FunctionPlanner
from bufferize.pipeline.planned import Planned
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.promises import check_promises
from bufferize.pipeline.recursion import plan_recursive
from bufferize.pipeline.rewriting import Attempt
from bufferize.pipeline.slabs import slab_sizes
from bufferize.pipeline.statistics import Statistics, gather
from bufferize.pipeline.trust import check_trust, settle_doubts
from bufferize.pipeline.variants import Variant, cheapest_variant, passed_results
from bufferize.steering.layouts import layout_of
from bufferize.steering.restructuring import asked_restructuring
from bufferize.steering.rewrites import Wishes
from bufferize.steering.selections import INLINE, INLINING, PlanEntry, plan_entries
from bufferize.tuning import WITHIN_REACH, WORTH_SLABS
from ir_bridge.describe import Environment
from ir_bridge.describe.calls import external_summary
from ir_bridge.describe.own_ops import load_models
from ir_bridge.describe.symbol_tables import SymbolTable, function_labels, symbol_tables
from ir_bridge.ir.errors import BufferizeError, CheckError, Rejection
from ir_bridge.ir.ops import Op
from ir_bridge.mlir.read import Module, read
from ir_bridge.model.behaviour import Summary
from ir_bridge.model.function import Function, Usage

if TYPE_CHECKING:
    from bufferize.pipeline.fitting import Fitting

Plans = dict[Op, Planned]  # By the input's function, callees first.


class Planner:
    """`choose` replaces the extraction that the options ask for, and keeps to `variant` and `wishes`."""

    def __init__(
        self,
        options: Options,
        stages: Stages | None = None,
        choose: Chooser | None = None,
        variant: Variant = frozenset(),
        wishes: Wishes | None = None,
    ) -> None:
        options = options.with_threads()
        self.wishes = wishes or Wishes(is_closed=choose is not None)
        self.options, self.stages, self.variant = options, stages or Stages(), variant
        self.choose = choose or (lambda problem: extract(problem, options, self.stages.tick))
        self.module: Module
        self.planned: Plans = {}
        self.declared: dict[Op, Summary] = {}
        self._is_free, self._is_brief = choose is None, False
        self._known: dict[Hashable, Plans] = {}  # By all that the plans of some functions depend on.
        self._smaller: dict[str, str] = {}  # The plan that the shipped rules give alone.
        self._described: dict[Op, Function] = {}
        self._rules = rule_files(options.rules), tuple(options.without)
        with self.stages.timed("saturate"):
            self.engine = engine(*self._rules)
            if any(not file.shipped for file, _ in self.engine.book.rewriting):
                term_engine(self.engine.book)  # For the sake of its errors.

    @property
    def entries(self) -> Decisions:
        found = (plan_entries(one.problem, one.best.solution.chosen) for one in self.planned.values())
        detours = [detour for some in self.module.detours.values() for detour in some]
        rules: dict[str, set[str]] = defaultdict(set)
        for one in detours:
            rules[one.identifier].update(one.rules)
        restructuring = {one.identifier: PlanEntry(one.option, tuple(sorted(rules[one.identifier]))) for one in detours}
        helpers = {f"{call}/{INLINING}": PlanEntry(INLINE, ()) for call in self.module.inlined}
        plan = Decisions(entry for entries in (helpers, restructuring, *found) for entry in entries.items())
        plan.layout = layout_of([one.plan for one in self.planned.values()], self.options)
        return plan

    @property
    def statistics(self) -> Statistics:
        return gather(self.planned, self.stages.seconds, self.module, self.options)

    def plan_module(self, module: Module) -> None:
        """If it has to be restructured for a lower peak, `module` becomes the restructured one."""
        if (saved := self.options.replay) is not None:
            from bufferize.steering.planfile import load_plan  # Its hashing is slow to import.

            self.options = replace(
                self.options, replay=load_plan(saved, module, self.options, partial(self._anew, module))
            )
        options, self.module = self.options, module
        check_trust(options.trust, self._rules[0])
        with self.stages.timed("read"):
            lower_exports(module, options)
        prepare(module, partial(self._tables, module), options)
        if self._is_free and options.may_restructure and not (self.wishes.is_closed or module.detours):
            self._adopt(self._fitted(module))
        else:
            self._plan_as_it_is(module)
        self.check()

    def _anew(self, module: Module, options: Options) -> tuple[Decisions, int]:
        planner = Planner(options, self.stages)
        planner.plan_module(read(module.input, module.name))
        return planner.entries, planner.statistics.peak_bytes

    def _other(self, module: Module, options: Options, is_brief: bool) -> "Planner":
        planner = Planner(options, self.stages)
        planner._is_brief = is_brief
        planner._plan_as_it_is(module)
        return planner

    def _fitted(self, module: Module) -> "Fitted[Planner]":
        asked, options = asked_restructuring(self.options)
        limit, book = options.memory_limit, self.engine.book

        @cache
        def fitting() -> "Fitting[Planner]":
            from bufferize.pipeline.fitting import Fitting  # Most runs need none of it.

            return Fitting(module, options, asked, book, self.stages, self._other)

        def as_written(**changes: Any) -> Fitted[Planner]:
            return Fitted(module, self._other(module, replace(options, **changes), False))

        unsteered: dict[str, Any] = {"memory_limit": None, "pin": (), "forbid": (), "replay": None}
        if asked.wanted:
            with suppress(BufferizeError):  # That drops the dead ops, as it did when the loops were found.
                as_written(**unsteered, strategy="greedy", budget=0)
            return fitting().as_asked()
        if options.is_replay:
            return as_written()
        if limit is not None:
            fitting().refuse_hopeless()
        failure = None
        try:
            free = as_written(memory_limit=None)
        except BufferizeError as error:  # A pin may be about an op of a tile loop.
            if not options.pin or isinstance(error, CheckError):
                raise
            free, failure = as_written(**unsteered), error
        best = None if failure else free
        share = inf if options.fast_spaces else 1 if options.objective == "peak" else WORTH_SLABS
        if limit is not None and limit < free.peak and not options.fast_spaces:  # Then they serve only if they will do.
            share = min(1, limit / WITHIN_REACH / free.peak)
        if options.price(Work(peak=1)) and (slabs := slab_sizes(free.plans, book, share)):
            best = fitting().in_slabs(best, slabs, share)
        if options.objective == "peak" and (limit is None or free.is_exact):
            best = fitting().lowest(best)
        elif best and (aim := _aim(module, options)) is not None and aim < best.peak:
            best = fitting().aiming(aim, best)
        if limit is not None and not (best and free.is_exact and best.peak <= limit):
            return fitting().meeting(limit, best if free.is_exact else None, free)
        if best is None:
            raise failure  # type: ignore[misc]
        return best

    def _adopt(self, fitted: "Fitted[Planner]") -> None:
        module, chosen = self.module, fitted.planning
        if fitted.module is not module:
            module.written, module.detours = module.input, fitted.module.detours  # It names the ops as the input does.
            module.op = replace(fitted.module.op, original=module.op.original)
        self.planned, self.declared, self._described = chosen.planned, chosen.declared, chosen._described
        self.choose, self.variant, self.wishes = chosen.choose, chosen.variant, chosen.wishes
        for one in self.planned.values():
            one.plan.function.reclaim_scalars()

    def _plan_as_it_is(self, module: Module) -> None:
        options, self.module = self.options, module
        self._start_from_shipped_rules(module)
        with self._blaming():
            if self._is_free and options.is_steered:
                from bufferize.steering.steering import Steering  # Most runs need none of it.

                steering = Steering(module, options, self.stages.tick)
                self.wishes = steering.wishes
                self.variant |= passed_results(function_labels(module), steering.wanted)
                steering.run(partial(self._plan_with, module))
                self.choose = steering.choose
            else:
                self._plan_with(module, self.choose)

    def check(self) -> None:
        with self._blaming(), self.stages.timed("check"):
            doubts = check_module(one.plan for one in self.planned.values())
        settle_doubts(doubts, Culprits(*self._rules), list(self._described.values()), self.options.trust)
        check_promises(self.module, self.planned, self.options)

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except Rejection as rejection:
            raise Culprits(*self._rules).error(rejection, list(self._described.values())) from None

    def _start_from_shipped_rules(self, module: Module) -> None:
        """A rule that only adds options must not lead the search away from the plan that it would have found."""
        options = self.options
        if options.rules and options.strategy == "optimal" and options.emit != "tensor" and not options.is_replay:
            with suppress(BufferizeError):
                own = {name for file in self._rules[0] if not file.shipped for name in (file.name, f"{file.name}.egg")}
                own -= {name for file in self._rules[0] if file.shipped for name in (file.name, f"{file.name}.egg")}
                own.update(Culprits(self._rules[0], ()).own)
                plain = Planner(
                    replace(options, rules=(), without=[n for n in options.without if n not in own]), self.stages
                )
                plain._is_brief, plain.module = self._is_brief, module
                plain._plan_with(module, plain.choose)
                self._smaller = {identifier: entry.option for identifier, entry in plain.entries.items()}
                self.variant = plain.variant if self._is_free else self.variant

    def _tables(self, module: Module) -> Iterator[SymbolTable]:
        return symbol_tables(module, leaves_unknown=self.options.allow_unknown_ops or bool(self.options.dialects))

    def _plan_with(self, module: Module, choose: Chooser) -> None:
        options, labels, models = self.options, function_labels(module), load_models(self.options.ops)
        tables = [
            (table, Environment(module, table, options.donates, options, models, labels, options.emit == "memref"))
            for table in self._tables(module)
        ]
        self.choose, self._known, self._described = choose, {}, {}
        plan = partial(self._plan_variant, tables)
        try:
            self.planned = plan(self.variant)
        except BufferizeError as error:
            self.planned = self._plan_otherwise(plan, error)
        if self._is_free and options.strategy == "optimal" and options.budget > 0 and not options.is_replay:
            self.variant, planned = cheapest_variant(plan, self.variant, self.planned)
            self.planned = dict(planned)
        for one in self.planned.values():
            one.plan.function.reclaim_scalars()

    def _plan_otherwise(self, plan: Callable[[Variant], Plans], error: BufferizeError) -> Plans:
        """A pin or a limit may need callees that write every argument that they can, or none."""
        called = [(source, f.arguments.values()) for source, f in self._described.items() if f.is_called]
        for is_spare in (True, False) if self._is_free and not isinstance(error, CheckError) else ():
            variant = frozenset(
                (f, a.position) for f, some in called for a in some if a.writable and a.is_spare == is_spare
            )
            with suppress(BufferizeError):
                if variant:
                    planned, self.variant = plan(variant), variant
                    return planned
        raise error

    def _plan_variant(self, tables: list[tuple[SymbolTable, Environment]], variant: Variant) -> Plans:
        planned: Plans = {}
        usages: dict[Op, Usage] = {}
        changed: dict[Op, set[int]] = defaultdict(set)
        shared = self.options, self.stages, self.engine, self.choose, self.wishes, self._smaller, self._described
        planner = FunctionPlanner(*shared, self._is_brief)
        for source, position in variant:
            changed[source].add(position)
        for table, environment in tables:
            for names in table.components:
                sources = [table.symbols[name] for name in names]
                if not sources[0].blocks:
                    summary = self.declared[sources[0]] = external_summary(sources[0], self.options)
                    environment.summaries[names[0]] = summary
                    continue
                callees = [callee for name in names for callee in table.reached[name] if callee not in names]
                given = [(environment.summaries.get(callee), usages.get(table.symbols[callee])) for callee in callees]
                key = *((source, frozenset(changed[source])) for source in sources), *given

                def plan(source: Op, environment: Environment = environment) -> Attempt:
                    return planner.plan(source, environment, changed[source], usages)

                if key not in self._known:
                    self._known[key] = plan_recursive(table, names, environment, plan, self.options)
                for source, one in self._known[key].items():
                    planned[source], usages[source] = one, one.best.usage
                    environment.summaries[one.plan.function.name] = one.summary
        if not self.options.bufferizes("func.func"):
            self.declared.clear()
        return planned


def _aim(module: Module, options: Options) -> int | None:
    """A limit that may be missed. It is about the workspace, and a lower limit of the user's takes its place."""
    applies = options.workspace_arg and options.results_to_out_params and options.price(Work(peak=1))
    is_needless = options.memory_limit is not None and options.memory_limit <= (module.aim or 0)
    return module.aim if applies and not is_needless else None

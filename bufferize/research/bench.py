"""A planned module that can be questioned, and varied one function at a time."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

from bufferize.extract import Extraction
from bufferize.extract.evaluate import Solution
from bufferize.extract.problem import Problem
from bufferize.layout.storage import lay_out, peak_of
from bufferize.options import Options
from bufferize.pipeline.planning import Chooser, Planned, Planner
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import decisions, emit
from bufferize.pipeline.statistics import Statistics, gather
from bufferize.steering.pins import pins_of, resolve
from bufferize.steering.selections import restore
from ir_bridge.emit import summarize
from ir_bridge.ir.attributes import string
from ir_bridge.ir.errors import BufferizeError, CheckError
from ir_bridge.ir.ops import Op
from ir_bridge.mlir.printing import to_text
from ir_bridge.mlir.read import Module

MOST_EXACT = 600  # Decisions of a function. Past this many, a solver run for each question takes too long.
MOST_TINY = 120  # Up to this many, it takes no time to speak of.


@dataclass(eq=False)
class Bench:
    module: Module
    planner: Planner
    _search: Chooser  # For a function that has to be planned anew.

    @staticmethod
    def plan(module: Module, options: Options, stages: Stages | None = None, choose: Chooser | None = None) -> Bench:
        planner = Planner(options, stages, choose)
        planner.plan_module(module)
        return Bench(module, planner, planner.choose)

    @property
    def options(self) -> Options:
        return self.planner.options

    @property
    def planned(self) -> dict[Op, Planned]:
        return self.planner.planned

    @cached_property
    def statistics(self) -> Statistics:
        return gather(self.planned, self.planner.stages.seconds)

    @cached_property
    def output(self) -> str:
        return to_text(emit(self.module, self.planner), self.options.print_generic, self.options.print_debuginfo)

    def calls(self, one: Planned) -> Iterator[tuple[Op, Op]]:
        """Each call that the plan makes to a function with a body, and that function."""
        for op in one.extraction.solution.lifetimes.timeline.ops:
            if op.name == "func.call" and (callee := one.table.symbols[string(op, "callee")]) in self.planned:
                yield op, callee

    def vary(self, source: Op, solution: Solution) -> Bench | None:
        """With another plan for one function. None if it breaks a pin or the memory limit, or leaves a caller none."""
        one, limit = self.planned[source], self.options.memory_limit
        pins = resolve(one.problem, pins_of(self.options))
        if any(pin.wanted and option.decision not in solution.chosen for pin, option in pins.items()):
            return None
        plan = lay_out(one.problem, solution.lifetimes, self.options)
        if limit is not None and peak_of(solution.lifetimes.under(plan), plan.suballocations) > limit:
            return None
        extraction, summary = replace(one.extraction, solution=solution), summarize(plan, one.problem.unread)
        planner = copy(self.planner)
        planner.planned = self.planned | {source: replace(one, extraction=extraction, plan=plan, summary=summary)}
        varied = Bench(self.module, planner, self._search)
        if one.plan.function.is_called and summary != one.summary:
            return varied._replan_after(source)
        planner.check()
        return varied

    def _replan_after(self, last: Op) -> Bench | None:
        """Its callers now see other effects, so their options are others."""
        kept = list(self.planned)[: list(self.planned).index(last) + 1]
        chosen = {identifier: decided.option for identifier, decided in decisions(self.planner).items()}

        def choose(problem: Problem) -> Extraction:
            if (source := problem.function.op.source) not in kept:
                return self._search(problem)
            return Extraction(restore(problem, chosen), self.planned[source].extraction.lower_bound)

        try:
            return replace(Bench.plan(self.module, self.options, self.planner.stages, choose), _search=self._search)
        except CheckError:
            raise
        except BufferizeError:
            return None


def is_small(problem: Problem) -> bool:
    return len(problem.decisions) <= MOST_EXACT


def is_tiny(problem: Problem) -> bool:
    return len(problem.decisions) <= MOST_TINY

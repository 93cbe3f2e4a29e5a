"""A planned module that can be questioned, and varied one function at a time."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from bufferize.extract import Extraction
from bufferize.extract.evaluate import Solution
from bufferize.extract.problem import Problem
from bufferize.options import Options
from bufferize.pipeline.functions import Chooser
from bufferize.pipeline.planned import Planned
from bufferize.pipeline.planning import Planner
from bufferize.pipeline.priced import priced
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import emit
from bufferize.pipeline.statistics import Statistics
from bufferize.pipeline.tensor_output import tensor_options
from bufferize.steering.rewrites import Wishes
from bufferize.steering.selections import restore
from ir_bridge.emit import summarize
from ir_bridge.ir.errors import BufferizeError, CheckError, Undecidable
from ir_bridge.ir.ops import Op
from ir_bridge.mlir.printing import to_text
from ir_bridge.mlir.read import Module
from ir_bridge.model.places import Origin, Root, leaves
from ir_bridge.model.plan import FILLING, Plan

MOST_EXACT = 600  # Decisions of a function. Past this many, a solver run for each question takes too long.
MOST_REPLANNED = 10_000  # Decisions of a module. Past this many, so does planning it once more.
MOST_TINY = 120  # Up to this many, it takes no time to speak of.


@dataclass(eq=False)
class Bench:
    module: Module
    planner: Planner
    _search: Chooser  # For a function that has to be planned anew.

    @staticmethod
    def plan(module: Module, options: Options, stages: Stages | None = None) -> Bench:
        planner = Planner(tensor_options(options) if options.emit == "tensor" else options, stages)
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
        for one in self.planned.values():  # Another planning of this module may have taken them since.
            one.plan.function.reclaim_scalars()
        return self.planner.statistics

    @cached_property
    def size(self) -> int:
        """Its decisions, without the moves, which are made on demand."""
        return sum(decision.kind != "order" for one in self.planned.values() for decision in one.problem.decisions)

    @cached_property
    def emitted(self) -> Any:
        return emit(self.module, self.planner)

    @cached_property
    def output(self) -> str:
        return to_text(self.emitted, self.options.print_generic, self.options.print_debuginfo)

    @cached_property
    def outline(self) -> tuple[object, ...]:
        """Its figures, what writes, and which writes share a buffer. Plans that agree in that are twins."""
        numbers: dict[Root, int] = {}
        writes = [
            (op.label, frozenset(numbers.setdefault(leaf.root, len(numbers)) for leaf in leaves(plan.places[value])))
            for plan in (one.plan for one in self.planned.values())
            for op in plan.function.ops
            for value in (plan.written(op) if op in plan.running and not _only_fills(plan, op) else ())
        ]
        arguments = [(root.value.number, number) for root, number in numbers.items() if root.origin is Origin.ARGUMENT]
        return *self.statistics.headline().values(), *writes, *arguments

    def vary(self, source: Op, solution: Solution) -> Bench | None:
        """With another plan for one function. None if it breaks a pin or the memory limit, or leaves a caller none."""
        one = self.planned[source]
        best = priced(one.problem, solution, self.options)
        lacks_pin = any(pin.decision not in solution.chosen for pin in one.problem.pinned)
        if lacks_pin or best.excess(self.options):
            return None
        summary = summarize(best.plan, one.problem.unread)
        planner = copy(self.planner)
        planner.planned = self.planned | {source: replace(one, best=best, summary=summary)}
        varied = Bench(self.module, planner, self._search)
        if one.plan.function.is_called and (summary, best.usage) != (one.summary, one.best.usage):
            return varied._replan_after(source)
        try:
            planner.check()
        except BufferizeError as error:
            if is_fault(error):
                raise
            return None
        return varied

    def _replan_after(self, last: Op) -> Bench | None:
        """Its callers now see other effects or figures."""
        variant, kept = self.planner.variant, list(self.planned)[: list(self.planned).index(last) + 1]
        chosen = {identifier: decided.option for identifier, decided in self.planner.entries.items()}

        def choose(problem: Problem) -> Extraction:
            if problem.function.op.source not in kept:
                return self._search(problem)
            return Extraction([restore(problem, chosen)], is_final=True)

        try:
            options = replace(self.options, results_to_out_params=False)
            planner = Planner(options, self.planner.stages, choose, variant, Wishes.of_plan(chosen))
            planner.plan_module(self.module)
            return Bench(self.module, planner, self._search)
        except BufferizeError as error:
            if is_fault(error):
                raise
            return None


def is_fault(error: BufferizeError) -> bool:
    """Any other error only rules one plan out."""
    return isinstance(error, CheckError) and not isinstance(error, Undecidable)


def _only_fills(plan: Plan, op: Op) -> bool:
    """Whether a fill or its user's hold does that makes no difference."""
    return plan.arrivals[op].kind in FILLING if op in plan.arrivals else bool(getattr(op.behaviour, "fill", None))


def is_small(problem: Problem) -> bool:
    return len(problem.decisions) <= MOST_EXACT


def is_tiny(problem: Problem) -> bool:
    return len(problem.decisions) <= MOST_TINY

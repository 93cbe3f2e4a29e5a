"""A function with its plan."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from bufferize.extract.problem import Problem
from bufferize.pipeline.priced import Priced
from ir_bridge.ir.attributes import string
from ir_bridge.ir.ops import Op
from ir_bridge.model.behaviour import Call, Summary
from ir_bridge.model.places import Root
from ir_bridge.model.plan import Kind, Plan
from ir_bridge.model.terms import Rewrite


class Bounds(NamedTuple):
    price: int  # Apart from what the function's callees add.
    peak: int
    work: int  # Under its price, whatever its callers and callees do.


class Considered(NamedTuple):
    """A rewrite that the rules offer."""

    rewrite: Rewrite
    is_chosen: bool
    saving: int | None  # In the function's price. None if it was not tried apart from others.
    obstacle: str


@dataclass(eq=False)
class Planned:
    problem: Problem
    best: Priced
    bounds: Bounds
    summary: Summary
    fired: Counter[str]
    is_recursive: bool
    considered: tuple[Considered, ...] = ()
    arithmetic: int | None = None  # Of the function without its rewrites, if it has any.

    @property
    def plan(self) -> Plan:
        return self.best.plan

    @cached_property
    def copied_roots(self) -> set[Root]:
        plan = self.plan
        return {plan.places[a.source].root for a in plan.arrivals.values() if a.kind is Kind.COPY and a.source}

    def calls(self, planned: Mapping[Op, "Planned"]) -> Iterator[tuple[Op, Op]]:
        """Each call with tensors that the plan makes to a planned function, and that function."""
        symbols = self.plan.function.memory.symbols
        for op in self.best.lifetimes.timeline.ops:
            if isinstance(op.behaviour, Call) and (callee := symbols[string(op, "callee")]) in planned:
                yield op, callee


def entry_points(planned: Mapping[Op, Planned]) -> list[Op]:
    """The functions that are public or uncalled; failing that, the last one planned."""
    entries = [s for s, one in planned.items() if one.plan.function.is_public or not one.plan.function.is_called]
    return entries or list(planned)[-1:]


def call_counts(planned: Mapping[Op, Planned]) -> Counter[Op]:
    """How often each function runs if each entry point is called once. Recursion is not followed."""
    counts, done = Counter(entry_points(planned)), set[Op]()
    for source, one in reversed(list(planned.items())):
        done.add(source)
        for op, callee in one.calls(planned):
            counts[callee] += counts[source] * one.problem.costs.runs[op.block] * (callee not in done)
    return counts

"""A plan with its layout and its price, by which every search ranks it."""

from copy import copy
from dataclasses import dataclass
from numbers import Integral

from bufferize.cost.lifetimes import Lifetimes
from bufferize.cost.price import usage_of
from bufferize.extract.evaluate import Solution
from bufferize.extract.problem import Problem
from bufferize.layout.storage import lay_out
from bufferize.options import Options
from ir_bridge.ir.own_functions import call_own, mistake
from ir_bridge.model.function import Usage
from ir_bridge.model.plan import Plan


@dataclass(frozen=True, eq=False)
class Priced:
    solution: Solution
    plan: Plan  # Laid out.
    lifetimes: Lifetimes
    usage: Usage
    price: int
    penalty: int  # For updates that do not land in the program's own memory. It ranks ahead of the price.

    def excess(self, options: Options) -> int:
        """The bytes by which it misses the limits."""
        limit = options.memory_limit
        return sum(self.overfull(options).values()) + (0 if limit is None else max(0, self.usage.peak - limit))

    def overfull(self, options: Options) -> dict[str | None, int]:
        """By how many bytes each memory space is."""
        limits = ((space, peak, options.space_limits.get(space or "0", peak)) for space, peak in self.usage.spaces)
        return {space: peak - limit for space, peak, limit in limits if peak > limit}


def priced(problem: Problem, solution: Solution, options: Options, plan: Plan | None = None) -> Priced:
    """`plan` is the solution's, if that is laid out already."""
    if plan is None:
        plan, lifetimes = lay_out(solution.lifetimes, problem.permissions, problem.costs, options)
    else:
        (lifetimes := copy(solution.lifetimes)).plan = plan
    usage, penalty = usage_of(plan, lifetimes, problem.costs), sum(map(problem.costs.penalty, plan.forms.values()))
    price = usage.price + problem.costs.peak_price * usage.peak
    if cost := options.plan_cost:
        from bufferize.cost.whole import callee_price, whole_plan  # Most runs need none of it.

        own = call_own("plan cost", cost, whole_plan(plan, lifetimes, usage, problem.costs))
        if not isinstance(own, Integral) or int(own) < 0:
            raise mistake("plan cost", cost, f"must return a whole number from 0 up, but gave {own!r:.60}")
        usage = usage._replace(price=(price := int(own) + callee_price(plan, problem.costs)))
    return Priced(solution, plan, lifetimes, usage, price, penalty)

"""Keep a function within a memory limit."""

from dataclasses import replace

from bufferize.extract import Extraction
from bufferize.extract.floor import peak_floor
from bufferize.extract.optimal import optimize
from bufferize.extract.problem import Problem
from bufferize.layout.storage import lay_out, peak_of
from bufferize.options import Options
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.model.plan import Plan

MOST_ATTEMPTS = 8


def within_limit(problem: Problem, extraction: Extraction, plan: Plan, options: Options) -> tuple[Extraction, Plan]:
    """The cheapest plan that fits. Failing that, an error with the lowest peak found by bisection."""
    limit, solution = options.memory_limit, extraction.solution
    assert limit is not None
    lowest, bound, wanted = peak_of(solution.lifetimes.under(plan), plan.suballocations), peak_floor(problem), limit
    hopeless, budget = limit, options.budget if options.strategy == "optimal" else 0
    for _ in range(MOST_ATTEMPTS):
        if lowest <= limit:
            return extraction, plan
        search = optimize(problem, solution, budget, memory_limit=wanted)
        if search.best:
            solution = search.best
            laid_out = lay_out(problem, solution.lifetimes, options)
            if (peak := peak_of(solution.lifetimes.under(laid_out), laid_out.suballocations)) < lowest:
                lowest, plan = peak, laid_out
                extraction = replace(
                    extraction,
                    solution=solution,
                    lower_bound=search.bound if wanted == limit else extraction.lower_bound,
                )
        else:
            hopeless, bound = wanted, max(bound, wanted + 1) if search.exhausted else bound
        wanted = (hopeless + solution.lifetimes.peak) // 2
        if wanted <= hopeless:
            break
    if lowest <= limit:
        return extraction, plan
    message = (
        f"found no plan for '{problem.function.name}' within {limit:,} bytes: the lowest peak found is {lowest:,}, "
        f"and none has fewer than {min(bound, solution.lifetimes.peak):,} bytes live"
    )
    hint = "the bound leaves out slabs and the reuse of dead arguments"
    raise BufferizeError(message, problem.function.locate(None), hint)

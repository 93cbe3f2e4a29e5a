"""Choose one option for each decision that is needed, without conflicts, at least cost."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf

from bufferize.extract.evaluate import Solution
from bufferize.extract.floor import peak_floor
from bufferize.extract.greedy import Greedy
from bufferize.extract.optimal import optimize
from bufferize.extract.problem import Node, Problem, least_cost
from bufferize.options import Options
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.model.behaviour import Access, Hold, Insert
from ir_bridge.model.plan import Kind


@dataclass(frozen=True)
class Extraction:
    solution: Solution
    lower_bound: int


def extract(problem: Problem, options: Options, tick: Callable[[], object] = lambda: None) -> Extraction:
    if problem.function.name in options.copy_before_write_in:
        options = replace(options, strategy="copy-before-write")
    if options.strategy == "copy-before-write":
        start = _copy_before_write(problem, inf)
    else:
        start = _first_plan(problem, options)
    assert start is not None
    if options.strategy != "optimal":
        return Extraction(start, min(start.cost, least_cost(problem) + problem.costs.peak_price * peak_floor(problem)))
    search = optimize(problem, start, options.budget, options.objective == "peak", tick=tick)
    return Extraction(search.best or start, search.bound)


def _first_plan(problem: Problem, options: Options) -> Solution | None:
    """Greedy may give up an option that the only valid plans need, so its failure is not yet a refusal."""
    start, refusal = None, None
    try:
        start = Greedy(problem).solve()
    except BufferizeError as error:
        refusal = error
    with suppress(BufferizeError):
        start = _copy_before_write(problem, start.cost if start else inf) or start
    start = start or optimize(problem, None, options.budget if options.strategy == "optimal" else 0).best
    if refusal and not start:
        raise refusal
    return start


def _copy_before_write(problem: Problem, below: float) -> Solution | None:
    def is_allowed(option: Node) -> bool:
        """Every write gets a new buffer. Only what is not written is shared, and only what is not read is dropped."""
        hold = option.op.behaviour
        if option.safe or not isinstance(hold, Hold):
            return option.safe
        user = hold.user and hold.user.behaviour
        slots = [write.slot for write in user.writes] if isinstance(user, Access) else [1] * isinstance(user, Insert)
        is_written = hold.user and any(hold.user.operands[slot] is option.op.result for slot in slots)
        is_written = is_written or getattr(user, "parallel", False)
        return option.kind is Kind.DISCARD or (option.kind in (Kind.IN_PLACE, Kind.ALREADY_THERE) and not is_written)

    forbidden = dict.fromkeys(option for option in problem.options if not is_allowed(option))
    certain = (decision for decision in problem.decisions if decision.certain)
    least = sum(min((o.cost for o in decision.options if o not in forbidden), default=0) for decision in certain)
    return Greedy(problem, forbidden).solve(below) if least < below else None

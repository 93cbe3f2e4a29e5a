"""Choose one option for each decision that is needed, without conflicts, at least cost."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import inf

from bufferize.extract.evaluate import Solution
from bufferize.extract.greedy import Greedy
from bufferize.extract.optimal import optimize
from bufferize.extract.problem import Node, Problem
from bufferize.options import Options
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.model.behaviour import Access, Hold, Insert
from ir_bridge.model.plan import Kind, Plan


@dataclass(frozen=True)
class Extraction:
    candidates: list[Solution]
    is_final: bool = False  # No other plan may take their place.
    failure: BufferizeError | None = None  # Why they will not do, if they are the last that are asked for.
    laid_out: Plan | None = None  # The only candidate, as a saved plan has it.


def extract(problem: Problem, options: Options, tick: Callable[[], object] = lambda: None) -> Extraction:
    if options.copies_before_write(problem.function.name):
        return Extraction(list(filter(None, [_copy_before_write(problem, inf)])), is_final=True)
    if callable(options.strategy):  # It may ask for prices, so it is called where plans are laid out.
        return Extraction([])
    starts = _first_plans(problem, options)
    if options.strategy == "optimal":
        starts += optimize(problem, starts.pop(), options.budget, options.objective == "peak", tick=tick).valid
    return Extraction(starts)


def _first_plans(problem: Problem, options: Options) -> list[Solution]:
    """The cheapest last. Greedy may give up an option that the only valid plans need, so its failure is no refusal."""
    starts: list[Solution | None] = []
    try:
        starts.append(Greedy(problem).solve())
    except BufferizeError as error:
        refusal = error
    with suppress(BufferizeError):
        starts.append(_copy_before_write(problem, min((start.cost for start in starts if start), default=inf)))
    if not any(starts):
        starts.append(optimize(problem, None, options.budget if options.strategy == "optimal" else 0).best)
    if not any(starts):
        raise refusal
    return list(filter(None, starts))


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

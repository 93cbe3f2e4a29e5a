"""Lower the peak by using windows later: a piece that starts in its window makes all of the larger buffer live."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest

from bufferize.cost.work import size_of
from bufferize.extract.evaluate import Solution
from bufferize.extract.greedy import Greedy
from bufferize.extract.problem import Node, Problem
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.model.behaviour import Hold, Spelled, View
from ir_bridge.model.places import Root
from ir_bridge.model.plan import STAND_INS, Kind

MOST_TRIALS, TRIAL_DECISIONS = 48, 80_000  # Fewer trials for a large program: each one visits all its decisions.


def postpone_windows(problem: Problem, start: Solution, enough: int, given_up: Sequence[Node] = ()) -> Solution:
    """Give up options until at most `enough` bytes are live, or as few as can be; then take back what is not needed.

    It serves where the solver's constraints on the peak converge too slowly.
    """
    best, banned = start, list(given_up)
    trials = min(MOST_TRIALS, TRIAL_DECISIONS // (1 + len(problem.decisions)))

    def improves(bans: list[Node]) -> bool:
        nonlocal best, banned, trials
        with suppress(BufferizeError):
            found = Greedy(problem, bans).solve() if (trials := trials - 1) >= 0 else None
            if found and (max(found.lifetimes.peak, enough), found.cost) < (
                max(best.lifetimes.peak, enough),
                best.cost,
            ):
                best, banned = found, bans
                return True
        return False

    while best.lifetimes.peak > enough and any(improves(banned + bans) for bans in _proposals(problem, best)):
        pass
    for window in dict.fromkeys(option.target or option.op for option in banned):
        improves([option for option in banned if (option.target or option.op) is not window])
    return best


def _takes_window(option: Node) -> bool:
    """Before the larger buffer is needed, or after."""
    maker = option.source.owner if option.source and option.kind is Kind.OVERWRITE else None
    maker = maker.operands[0].owner if maker and isinstance(maker.behaviour, Hold) and maker.operands else maker
    is_shared = option.kind in STAND_INS and not option.safe
    return option.kind is Kind.INTO or is_shared or bool(maker and isinstance(maker.behaviour, View))


def _proposals(problem: Problem, solution: Solution) -> Iterator[list[Node]]:
    """The options to give up so that one buffer of each summit is born after it: the largest, then the next."""
    lifetimes, places = solution.lifetimes, solution.plan.places
    early: dict[Root, list[tuple[int, Node]]] = defaultdict(list)
    for value, place in places.items():
        options = [option for option in problem.forms[value].options if _takes_window(option)]
        if options and size_of(value) < size_of(place.root.value):
            early[place.root] += [(lifetimes.timeline.starts[option.op], option) for option in options]
    by_summit = [
        [
            options
            for root in sorted(roots, key=lambda root: -lifetimes.spans[root].size)
            if (options := [option for start, option in early[root] if start <= time])
        ]
        for time, roots in lifetimes.summits(lifetimes.peak - 1)
    ]
    grown = {o: None for root in early for _, o in early[root] if isinstance(o.op.behaviour, Spelled)}
    if any(option in grown for some in by_summit for options in some for option in options):
        yield list(grown)  # A concatenation that grows in place has its final size from the start.
    for rank in zip_longest(*by_summit, fillvalue=list[Node]()):
        yield (bans := [option for options in rank for option in options])
        windows = {option.target for option in bans}  # Failing that, the pieces are copied.
        yield [option for options in early.values() for _, option in options if option.target in windows]

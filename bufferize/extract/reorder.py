"""Lower the peak by order alone: finish with a buffer before the peak, or start on it afterwards."""

from collections import defaultdict
from collections.abc import Iterator

from bufferize.extract.evaluate import Solution, evaluate
from bufferize.extract.problem import Node, Problem
from ir_bridge.ir.ops import Op
from ir_bridge.model.places import Root, leaves

MOST_TRIALS, TRIAL_DECISIONS = 48, 20_000  # Fewer trials for a large program: each one visits all its decisions.
PATIENCE = 6  # Steps without a gain: what one step pulls forward may need the next to be freed.
SMALLEST_SHARE = 1 / 256  # Of the peak, for a buffer to be worth a move.


def lower_peak(problem: Problem, start: Solution) -> Solution:
    best = current = start
    trials, idle = min(MOST_TRIALS, TRIAL_DECISIONS // (1 + len(problem.decisions))), 0
    while idle < PATIENCE and current.lifetimes.peak:
        for moves in _proposals(problem, current):
            if (trials := trials - 1) < 0:
                return best
            outcome = evaluate(problem, current.chosen | {move.decision: move for move in moves})
            if isinstance(outcome, Solution):
                current = outcome
                break
        else:
            return best
        best, idle = (current, 0) if current.cost < best.cost else (best, idle + 1)
    return best


def _proposals(problem: Problem, solution: Solution) -> Iterator[list[Node]]:
    """Sets of moves, each of which takes some buffers away from the highest moment."""
    lifetimes, plan = solution.lifetimes, solution.plan
    timeline = lifetimes.timeline
    time, roots = next(lifetimes.summits(0, most=1))
    summit = next(op for op in reversed(timeline.ops) if timeline.starts[op] <= time)
    sizes = {root: lifetimes.spans[root].size for root in roots}
    wanted = [root for root in roots if sizes[root] >= lifetimes.peak * SMALLEST_SHARE]
    users: dict[Root, list[Op]] = defaultdict(list)
    first = min((lifetimes.spans[root].start for root in wanted), default=0)
    last = max((lifetimes.spans[root].end for root in wanted), default=0)
    for op in timeline.ops:
        if first <= timeline.starts[op] <= last and op.behaviour and op in plan.running:
            for value in lifetimes.used_by(op):
                for leaf in leaves(plan.places[value]):
                    users[leaf.root].append(op)
    # Ahead of the op that starts the summit's own buffers, so that those are not live in the meantime.
    own = [lifetimes.spans[root].first[0] for root in wanted if summit in users[root]]
    fronts = dict.fromkeys([*sorted(own, key=timeline.starts.__getitem__), summit])
    singles = []
    for root in sorted(wanted, key=lambda root: -sizes[root]):
        if summit in users[root]:
            continue
        later = [op for op in users[root] if timeline.starts[op] > time]
        earlier = [op for op in users[root] if timeline.starts[op] < time]
        attempts = [[(op, front) for op in later] for front in fronts] + [[(summit, op) for op in earlier]]
        for pairs in attempts:
            if pairs and all(problem.can_move(*pair) for pair in pairs):
                moves = [
                    move for pair in pairs if (move := problem.move(*pair)) and move.decision not in solution.chosen
                ]
                singles += [moves] if moves else []
                break
    if len(singles) > 1:
        yield [move for moves in singles for move in moves]
    yield from singles

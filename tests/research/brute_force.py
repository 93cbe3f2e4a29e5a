"""Every valid plan of a one-function program, from the product of all options. It uses no solver and no clause."""

from itertools import combinations, product
from math import prod

from bufferize import Options, Weights
from bufferize.extract.bound import every_order
from bufferize.extract.evaluate import Solution, evaluate
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load
from bufferize.research.bench import Bench

EXACT = {"fixed-order": Options(without=["order"]), "free-peak": Options(cost=Weights(peak=0))}


def selections(problem):
    decisions = [decision for decision in problem.decisions if decision.kind != "order"]
    found = {}
    for options in product(*(decision.options for decision in decisions)):
        chosen = problem.needed(dict(zip(decisions, options, strict=True)))
        taken = frozenset(chosen.values())
        if all(taken.issuperset(option.requires) and taken.isdisjoint(option.excludes) for option in taken):
            found[taken] = chosen
    return list(found.values())


def all_plans(source, options, most=300_000):
    """For each placement, the module under each valid order. None if there are too many."""
    bench = Bench.plan(load(source, "<input>", Stages()), options)
    ((function, one),) = bench.planned.items()
    problem = one.problem
    if prod(len(decision.options) for decision in problem.decisions) > most:
        return None
    placements, moves = selections(problem), None
    while moves != (moves := [move for move in problem.moves.values() if move]):
        if len(placements) * 2 ** len(moves) > most // 100:
            return None
        orders = [{m.decision: m for m in some} for n in range(len(moves) + 1) for some in combinations(moves, n)]
        outcomes = [[evaluate(problem, chosen | order) for order in orders] for chosen in placements]
    valid = (next((o for o in row if isinstance(o, Solution)), None) for row in outcomes)
    return [[bench.vary(function, o) for o in every_order(problem, one, most)] for one in valid if one]


def cheapest(plans):
    """The least cost of each program that has no twin before it, where each placement has its cheapest order."""
    costs, seen = [], set()
    for best in sorted((min(row, key=cost_of) for row in plans), key=cost_of):
        costs += [cost_of(best)] * seen.isdisjoint([best.output, best.outline])
        seen |= {best.output, best.outline}
    return costs


def front(plans):
    points = {(plan.statistics.peak_bytes, plan.statistics.copied_bytes) for row in plans for plan in row}
    return sorted(p for p in points if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points))


def cost_of(plan):
    return plan.statistics.cost

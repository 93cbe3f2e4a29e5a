"""The plans one step from a given one, for a cost that no solver can see into."""

from collections.abc import Iterator

from bufferize.extract.choices import Choices
from bufferize.extract.evaluate import Solution
from bufferize.extract.problem import Node, Problem, Selection, placements
from ir_bridge.model.behaviour import Access

MOST_LEAPS = 4  # An op is tried ahead of each of so many ops before it.


def steps_from(problem: Problem, solution: Solution) -> list[Node]:
    """The options that it might take instead or, for an order, as well."""
    others = [option for taken in placements(solution.chosen) for option in taken.decision.options]
    return [
        option for option in (*others, *_moves(problem, solution)) if solution.chosen.get(option.decision) is not option
    ]


def _moves(problem: Problem, solution: Solution) -> Iterator[Node]:
    for ops in solution.plan.order.values():
        working = [
            op for op in ops if op in solution.plan.running and (op.own_blocks or isinstance(op.behaviour, Access))
        ]
        for position, later in enumerate(working):
            yield from filter(
                None, (problem.move(later, op) for op in working[max(0, position - MOST_LEAPS) : position])
            )


def step(choices: Choices, chosen: Selection, option: Node) -> Solution | None:
    """None if that gives no legal plan."""
    switched = choices.switch(chosen, option)
    return None if switched is None or choices.conflicts(switched) else choices.solution(switched)

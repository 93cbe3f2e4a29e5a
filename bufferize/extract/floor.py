"""What any plan must spend on memory."""

from collections.abc import Callable

from bufferize.cost.work import size_of
from bufferize.extract.problem import Problem
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Hold, View


def peak_floor(problem: Problem, is_whole: Callable[[Op], bool] = lambda _: True) -> int:
    """No plan has fewer bytes live: some op that always runs needs its result and its largest input at once.

    It counts only tensors that must lie in buffers of the function's own, so any writable memory makes it zero.
    `is_whole` tells the ops that cannot run in slabs.
    """
    function = problem.function
    if function.watched or any(argument.writable for argument in function.arguments.values()):
        return 0
    floor = 0
    sizes: dict[Value, int] = {}
    for op in function.body.ops:
        access = op.behaviour
        if (
            isinstance(access, Access)
            and access.loops
            and op.results
            and op in problem.runs
            and problem.runs[op].is_given
        ):
            apart = [op.operands[read.slot] for read in access.reads if read.slot not in access.writes[0].pointwise]
            needed = size_of(op.result) + max((sizes.get(value, 0) for value in apart), default=0)
            floor = needed if needed > floor and is_whole(op) else floor
            sizes[op.result] = 0 if access.fill else size_of(op.result)
        elif (
            isinstance(access, (Hold, View))
            and op.operands
            and op.operands[0] in sizes
            and (isinstance(access, Hold) or len(problem.forms[op.result].options) == 1)
        ):
            sizes[op.result] = min(sizes[op.operands[0]], size_of(op.result))
    return floor

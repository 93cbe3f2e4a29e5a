"""`async` regions. Each runs as late as it may, while the memory watches for races with the code that it overlaps."""

import functools
from typing import Any

from ir_bridge.execute.interpreter import Interpreter, Semantics
from ir_bridge.execute.memory import ParallelLoop
from ir_bridge.execute.program import Op

semantics = Semantics()


@semantics.of("async.execute")
def _execute(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    """A token or an async value is a function that waits for it."""
    captured, overlap = dict(machine.values), ParallelLoop(iteration=1)
    # What a task waits for does not overlap it, and we could not tell those accesses from the others.
    watches = [] if operands else [overlap]
    machine.memory.parallel_loops += watches

    @functools.cache
    def finish() -> list[Any]:
        _, arguments = op.segments([wait() for wait in operands])
        overlap.iteration += 1
        waiting, machine.values = machine.values, captured
        results = machine.run_region(op.regions[0], arguments)
        machine.values = waiting
        for watch in watches:
            machine.memory.parallel_loops.remove(watch)
        return [None, *results]

    machine.tasks.append(finish)
    return [lambda number=number: finish()[number] for number in range(len(op.results))]


@semantics.of("async.await")
def _await(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return operands[0]()

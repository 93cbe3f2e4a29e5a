"""The interpreter's core: it steps through blocks, and looks up in a table what each op does."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ir_bridge.execute.errors import CannotRun, Fault, FaultKind, Halt
from ir_bridge.execute.memory import Allocation, Buffer, Memory
from ir_bridge.execute.program import Block, Function, Module, Op

# Given an op and its operands' values, returns the op's one result, a list of results, or None.
Handler = Callable[["Interpreter", Op, list[Any]], Any]


class Semantics(dict[str, Handler]):
    """What ops do, by name."""

    def of(self, *names: str) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.update(dict.fromkeys(names, handler))
            return handler

        return register


class Interpreter:
    def __init__(self, module: Module, semantics: Mapping[str, Handler], timeout: float, seed: int | None) -> None:
        self.module, self.semantics, self.timeout = module, semantics, timeout
        self.seed = seed  # Of the order of a parallel loop's iterations. Without one they run in sequence.
        self.tasks: list[Callable[[], object]] = []  # Each runs an `async` region, unless it has run.
        self.deadline = time.monotonic() + timeout
        self.faults: dict[Fault, None] = {}
        self.memory = Memory(self.report)
        self.globals: dict[str, Buffer] = {}
        self.values: dict[int, Any] = {}
        self.stack_allocations: list[Allocation] = []
        self.iteration: Sequence[Any] = ()  # What `linalg.index` reads.
        self.line: int | None = None

    def report(self, kind: FaultKind, message: str) -> None:
        self.faults[Fault(kind, message, self.line)] = None

    def run(self, function: Function, arguments: Sequence[Any]) -> list[Any] | None:
        """The function's results, or None if a fault stopped it."""
        try:
            with np.errstate(all="ignore"):
                results = self.call(function, arguments)
                for finish in self.tasks:
                    finish()
                return results
        except Halt as halt:
            self.report(halt.kind, halt.message)
        except RecursionError:
            raise CannotRun("calls nest too deeply to interpret") from None
        return None

    def call(self, function: Function, arguments: Sequence[Any]) -> list[Any]:
        caller = self.values, self.stack_allocations
        self.values, self.stack_allocations = {}, []
        results = self.run_region(function.op.regions[0], arguments)
        for allocation in self.stack_allocations:
            self.memory.release(allocation)
        self.values, self.stack_allocations = caller
        return results

    def run_region(self, region: list[Block], arguments: Sequence[Any] = ()) -> list[Any]:
        """The operands of the terminator that leaves the region."""
        block = region[0]
        while True:
            operands = self.run_block(block, arguments)
            terminator = block.ops[-1]
            if not terminator.name.startswith("cf."):
                return operands
            successor, arguments = self.handler(terminator)(self, terminator, operands)
            block = region[terminator.successors[successor]] if terminator.successors else block

    def run_block(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        if time.monotonic() > self.deadline:
            raise Halt("timeout", f"still running after {self.timeout:g} s")
        self.values.update(zip(block.arguments, arguments, strict=False))
        for op in block.ops[:-1]:
            self.step(op)
        return self.operands(block.ops[-1])

    def step(self, op: Op) -> None:
        self.line = op.line
        results = self.handler(op)(self, op, self.operands(op))
        if isinstance(results, list):
            self.values.update(zip(op.results, results, strict=True))
        elif op.results:
            self.values[op.results[0]] = results

    def operands(self, op: Op) -> list[Any]:
        return [self.values[operand] for operand in op.operands]

    def handler(self, op: Op) -> Handler:
        handler = self.semantics.get(op.name)
        if handler is None and op.regions and "indexing_maps" in op.attributes:
            handler = self.semantics["linalg.generic"]
        if handler is None:
            raise CannotRun(f"'{op.name}' cannot be interpreted")
        return handler

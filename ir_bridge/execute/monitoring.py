"""Interpret one function of memref IR, and report what it did with memory."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ir_bridge.execute.errors import CannotRun, Fault
from ir_bridge.execute.interpreter import Handler, Interpreter
from ir_bridge.execute.memory import Allocation, Buffer, Origin
from ir_bridge.execute.ops import SEMANTICS
from ir_bridge.execute.program import Function, Module
from ir_bridge.execute.reader import read_module
from ir_bridge.execute.values import combine, data_of, undefined_of


@dataclass(frozen=True)
class Report:
    """What one call did. The counts cover heap and stack allocations, but no arguments or globals."""

    finished: bool  # False if a fault stopped the run, which then has no results.
    results: list[np.ndarray]
    undefined: list[np.ndarray]  # For each result, which of its elements were never initialized.
    arguments: list[np.ndarray]  # Their contents after the call.
    undefined_arguments: list[np.ndarray]
    faults: list[Fault]
    allocations: int
    allocated_bytes: int
    copied_bytes: int
    peak_bytes: int


def monitor(
    text: str,
    arguments: Sequence[Any],
    function: str = "main",
    *,
    read_only: Collection[int] = (),
    timeout: float = 60.0,
    seed: int = 0,
) -> Report:
    """Call a function on copies of the arguments. Raises CannotRun for IR that the monitor cannot interpret.

    The seed fixes the order in which the iterations of a parallel loop run.
    """
    module = read_module(text)
    if module.has_tensors:
        raise CannotRun("the program still has tensors")
    return interpret(module, function, arguments, SEMANTICS, read_only, timeout, seed)


def interpret(
    module: Module,
    name: str,
    arguments: Sequence[Any],
    semantics: Mapping[str, Handler],
    read_only: Collection[int],
    timeout: float,
    seed: int | None = None,
) -> Report:
    function = module.function(name)
    machine = Interpreter(module, semantics, timeout, seed)
    memory = machine.memory
    inputs: list[Any] = []
    for number, (array, wanted) in enumerate(zip(function.convert(arguments), function.inputs, strict=True)):
        origin: Origin = "read-only argument" if number in read_only else "argument"
        is_buffer = wanted.kind == "memref"
        inputs.append(memory.holding(origin, f"{origin} {number}", wanted, array) if is_buffer else array[()])
    results = machine.run(function, inputs)
    machine.line = None
    if results is not None:
        _hand_over(machine, function, inputs, results)
    contents = [_contents(result) for result in results or []]
    return Report(
        finished=results is not None,
        results=[np.array(data_of(value)) for value in contents],
        undefined=[np.array(undefined_of(value)) for value in contents],
        arguments=[np.array(data_of(_contents(value))) for value in inputs],
        undefined_arguments=[np.array(undefined_of(_contents(value))) for value in inputs],
        faults=list(machine.faults),
        allocations=memory.allocations,
        allocated_bytes=memory.allocated_bytes,
        copied_bytes=memory.copied_bytes,
        peak_bytes=memory.peak_bytes,
    )


def _contents(value: Any) -> Any:
    return combine(value.data, value.undefined) if isinstance(value, Buffer) else value


def _hand_over(machine: Interpreter, function: Function, inputs: list[Any], results: list[Any]) -> None:
    """Act as the caller: free each result that is none of those that its `bufferize.may_alias` lists."""
    buffers = {
        f"{kind} {number}": value.allocation
        for kind, values in (("arg", inputs), ("result", results))
        for number, value in enumerate(values)
        if isinstance(value, Buffer)
    }
    owned: set[Allocation] = set()
    for number, result in enumerate(results):
        if not isinstance(result, Buffer):
            continue
        allocation, listed = result.allocation, function.may_alias(number)
        is_global = allocation.origin in ("constant", "global")
        if allocation.freed:
            machine.report("use-after-free", f"result {number} is {allocation.name}, which was freed")
        elif any(buffers.get(name) is allocation for name in listed) or (is_global and "constant" in listed):
            continue
        elif allocation.origin != "heap" or allocation in owned:
            shared = "an earlier result" if allocation in owned else allocation.name
            machine.report("result-ownership", f"result {number} is {shared}, but its bufferize.may_alias omits that")
        owned.add(allocation)
    for allocation in machine.memory.live:
        if allocation not in owned:
            machine.report("leak", f"{allocation.name} is never freed")

"""Loops, branches and calls. Parallel loops run in a shuffled order, while the memory watches for races."""

import itertools
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ir_bridge.execute.errors import CannotRun, Halt
from ir_bridge.execute.interpreter import Interpreter, Semantics
from ir_bridge.execute.memory import ParallelLoop
from ir_bridge.execute.ops.externals import call_external
from ir_bridge.execute.program import Op

semantics = Semantics()
_SHUFFLED_AT_ONCE = 4096


def _steps(lower: Any, upper: Any, step: Any) -> range:
    if int(step) <= 0:
        raise Halt("abort", f"a loop has the step {step}")
    return range(int(lower), int(upper), int(step))


def _parallel_points(machine: Interpreter, *bounds: Sequence[Any]) -> Iterator[list[np.int64]]:
    loop = ParallelLoop()
    machine.memory.parallel_loops.append(loop)
    points = itertools.product(*map(_steps, *bounds))
    while batch := list(itertools.islice(points, _SHUFFLED_AT_ONCE)):
        # The same order for the same loop, so that a reduction of floats rounds alike before and after bufferization.
        if machine.seed is not None:
            random.Random(machine.seed).shuffle(batch)
        for point in batch:
            loop.iteration += 1
            yield [np.int64(position) for position in point]
    machine.memory.parallel_loops.remove(loop)


def forall_points(machine: Interpreter, op: Op, operands: list[Any]) -> Iterator[list[np.int64]]:
    names = ("staticLowerBound", "staticUpperBound", "staticStep")
    return _parallel_points(machine, *map(op.mixed, names, op.segments(operands)))


@semantics.of("scf.for")
def _for(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    lower, upper, step, *carried = operands
    for position in _steps(lower, upper, step):
        carried = machine.run_block(op.body, [lower.dtype.type(position), *carried])
    return carried


@semantics.of("affine.for")
def _affine_for(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    lower_operands, upper_operands, carried = op.segments(operands)
    lower = max(op.attributes["lowerBoundMap"](lower_operands))
    upper = min(op.attributes["upperBoundMap"](upper_operands))
    for position in _steps(lower, upper, op.attributes["step"]):
        carried = machine.run_block(op.body, [np.int64(position), *carried])
    return carried


@semantics.of("scf.while")
def _while(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    while True:
        proceed, *forwarded = machine.run_region(op.regions[0], operands)
        if not proceed:
            return forwarded
        operands = machine.run_region(op.regions[1], forwarded)


@semantics.of("scf.forall")
def _forall(machine: Interpreter, op: Op, operands: list[Any]) -> None:
    for point in forall_points(machine, op, operands):
        machine.run_block(op.body, point)


@semantics.of("scf.parallel")
def _parallel(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    *bounds, totals = op.segments(operands)
    reducers = op.body.ops[-1].regions
    for point in _parallel_points(machine, *bounds):
        terms = zip(reducers, totals, machine.run_block(op.body, point), strict=True)
        totals = [machine.run_region(reducer, [total, term])[0] for reducer, total, term in terms]
    return totals


@semantics.of("scf.if")
def _if(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    region = op.regions[0 if operands[0] else 1]
    return machine.run_region(region) if region else None


@semantics.of("affine.if")
def _affine_if(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    constraints, equalities = op.attributes["condition"]
    values = zip(constraints(operands), equalities, strict=True)
    return _if(machine, op, [all(value == 0 if is_equality else value >= 0 for value, is_equality in values)])


@semantics.of("scf.index_switch")
def _index_switch(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    cases, chosen = op.attributes["cases"], int(operands[0])
    return machine.run_region(op.regions[cases.index(chosen) + 1 if chosen in cases else 0])


@semantics.of("shape.const_witness")
def _witness(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return np.bool_(op.attributes["passing"])


@semantics.of("scf.execute_region", "shape.assuming")
def _execute_region(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return machine.run_region(op.regions[0])


@semantics.of("memref.alloca_scope")
def _alloca_scope(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    before = len(machine.stack_allocations)
    results = machine.run_region(op.regions[0])
    while len(machine.stack_allocations) > before:
        machine.memory.release(machine.stack_allocations.pop())
    return results


@semantics.of("cf.br")
def _branch(machine: Interpreter, op: Op, operands: list[Any]) -> tuple[int, list[Any]]:
    return 0, operands


@semantics.of("cf.cond_br")
def _conditional_branch(machine: Interpreter, op: Op, operands: list[Any]) -> tuple[int, list[Any]]:
    (condition,), if_true, if_false = op.segments(operands)
    return (0, if_true) if condition else (1, if_false)


@semantics.of("cf.switch")
def _switch(machine: Interpreter, op: Op, operands: list[Any]) -> tuple[int, list[Any]]:
    (chosen,), by_default, by_case = op.segments(operands)
    ends = itertools.accumulate(sizes := op.attributes["case_operand_segments"])
    for number, (case, size, end) in enumerate(zip(op.attributes.get("case_values", ()), sizes, ends, strict=True)):
        if case == chosen:
            return number + 1, by_case[end - size : end]
    return 0, by_default


@semantics.of("cf.assert")
def _assert(machine: Interpreter, op: Op, operands: list[Any]) -> None:
    if not operands[0]:
        raise Halt("abort", f"an assertion fails: {op.attributes['msg']}")


@semantics.of("func.call")
def _call(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return _enter(machine, op.attributes["callee"], operands)


@semantics.of("func.constant")
def _function_value(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    """Its number in the module, which `arith.select` can choose like any integer."""
    return np.int64(list(machine.module.functions).index(op.attributes["value"]))


@semantics.of("func.call_indirect")
def _call_indirect(machine: Interpreter, op: Op, operands: list[Any]) -> Any:
    return _enter(machine, list(machine.module.functions)[int(operands[0])], operands[1:])


def _enter(machine: Interpreter, name: str, operands: list[Any]) -> Any:
    callee = machine.module.functions[name]
    if callee.op.regions[0]:
        return machine.call(callee, operands)
    if callee.name not in machine.module.externals:
        raise CannotRun(f"@{callee.name} is an external function")
    return call_external(machine, callee, operands)

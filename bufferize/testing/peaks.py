"""Compare the peak that is printed for a program with the one that a run of its output has."""

from dataclasses import replace

from bufferize.options import Options
from bufferize.pipeline.run import bufferize
from bufferize.pipeline.statistics import Statistics
from bufferize.testing.generator import KINDS, Program, build
from bufferize.testing.oracle import run_oracle
from bufferize.testing.recipes import random_recipe
from ir_bridge.execute.monitoring import monitor
from ir_bridge.execute.program import DYNAMIC
from ir_bridge.execute.reader import read_module

_BUT_ARITH = ("func", "tensor", "linalg", "scf", "affine", "bufferization", "vector", "memref", "async", "ml_program")
# Ways to free, or not to. An `arith` op on tensors stands for one that we do not know, since the oracle can run it.
MODES: dict[str, dict[str, object]] = {
    "default": {},
    "nothing freed": {"dealloc": False},
    "separate": {"arena": False, "stack_limit": 64},
    "as One-Shot": {"dealloc": False, "fusion_safe": True, "boundary_layout": "inferred", "unknown_layout": "identity"},
    "ops left": {"dialects": _BUT_ARITH},
}
_AROUND = {"holding", "for", "while", "if", "forall", "call", "async", "parallel", "arith", "to-buffer", "recursion"}


def holding_program(seed: int, number: int, max_steps: int = 3) -> Program:
    """Every second one has only the steps that hold memory out of sight, and those that repeat them."""
    recipe = random_recipe(seed, number, max_steps)
    if number % 2:
        return build(recipe)
    table = [name for name, (_, weight) in KINDS.items() if name in _AROUND for _ in range(weight)]
    recipe[-1] = table.index("holding").to_bytes(2) + recipe[-1][2:]
    return build(recipe, skip=KINDS.keys() - _AROUND)


def printed_and_measured(program: Program, options: Options, is_bounded: bool) -> tuple[Statistics, int]:
    """If `is_bounded`, each dynamic dimension of a tensor argument has its size in the run as its bound."""
    inputs, arguments = read_module(program.text).function("main").inputs, program.arguments()
    bounds = [
        f"{position}:{axis}={arguments[position].shape[axis]}"
        for position, type_ in enumerate(inputs)
        for axis, size in enumerate(type_.shape or ())
        if type_.kind == "tensor" and size == DYNAMIC and is_bounded
    ]
    result = bufferize(program.text, replace(options, max_dim=bounds))
    if options.may_leave_tensors:
        return result.statistics, run_oracle(read_module(result.output), "main", arguments, 60).peak_bytes
    return result.statistics, monitor(result.output, arguments).peak_bytes

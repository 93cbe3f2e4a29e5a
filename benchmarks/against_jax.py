"""Compile and run the programs of jax_programs.py, and compare with what JAX computes.

    python benchmarks/against_jax.py [REGEX] [--seed N]

It prints each program that is not right, then the counts. The exit status is 1 if any is wrong or crashes.
"""

import argparse
import re
import sys
import warnings
from collections import Counter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax_programs import Program, programs

from bufferize import BufferizeError, bufferize
from ir_bridge.execute import run
from ir_bridge.execute.errors import CannotRun, Crashed, TimedOut

RIGHT, REFUSED, WRONG, NOT_RUN, INVALID = "right", "refused", "wrong", "not run", "refused by JAX"
_TOLERANCE = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5, "complex64": 2e-5, "float64": 1e-11}


def outcome(program: Program, seed: int = 0) -> tuple[str, str]:
    """One of the words above, and the details."""
    with jax.enable_x64("64" in program.name.replace("complex64", "")), warnings.catch_warnings(action="ignore"):
        inputs = program.inputs(seed)
        try:
            lowered = jax.jit(program.function, keep_unused=True).lower(*inputs)
            expected = [np.asarray(leaf) for leaf in jax.tree.leaves(lowered.compile()(*inputs))]
        except (TypeError, ValueError, NotImplementedError, jax.errors.JaxRuntimeError) as error:
            return INVALID, str(error).splitlines()[0]
    try:
        results = run(bufferize(lowered.as_text()).output, inputs, timeout=60)
    except BufferizeError as error:
        return REFUSED if re.match(r"cannot bufferize '\w+\.\w+'", error.message) else WRONG, error.message
    except CannotRun as error:
        return NOT_RUN, str(error)
    except (Crashed, TimedOut) as error:
        return WRONG, str(error)
    differences = [found for both in zip(results, expected, strict=True) if (found := _difference(*both, inputs))]
    return (WRONG, differences[0]) if differences else (RIGHT, "")


def _difference(result: Any, expected: Any, inputs: list[Any]) -> str:
    if expected.dtype == jnp.bfloat16:
        result = result.view(expected.dtype)
    if (result.dtype, result.shape) != (expected.dtype, expected.shape):
        return f"{result.dtype}{result.shape}, not {expected.dtype}{expected.shape}"
    if tolerance := _TOLERANCE.get(expected.dtype.name):
        with np.errstate(all="ignore"):
            ours, theirs = (array.astype(np.result_type(array.dtype, np.float64)) for array in (result, expected))
            agrees = np.isclose(ours, theirs, rtol=tolerance, atol=tolerance / 2, equal_nan=True)
    else:
        agrees = result == expected
    places = [tuple(place) for place in np.argwhere(~np.atleast_1d(agrees))[:4]] if result.ndim else [()] * (not agrees)
    return "; ".join(
        f"{[x[at].item() for x in inputs if x.shape == result.shape]} gives {result[at]}, not {expected[at]}"
        for at in places
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="take only the programs whose name matches")
    parser.add_argument("--seed", type=int, default=0)
    arguments, counts = parser.parse_args(), Counter[str]()
    for program in programs():
        if re.search(arguments.pattern, program.name):
            word, details = outcome(program, arguments.seed)
            counts[word] += 1
            if word != RIGHT:
                print(f"{word}: {program.name}: {details}", flush=True)
    print(", ".join(f"{count} {word}" for word, count in counts.most_common()))
    return int(counts[WRONG] > 0)


if __name__ == "__main__":
    sys.exit(main())

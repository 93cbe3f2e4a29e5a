"""The generator as a Hypothesis strategy."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from bufferize.testing.generator import KINDS, MAX_STEPS, STEP_BYTES, Program, build, kind_table

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


def programs(
    *, max_steps: int = MAX_STEPS, skip: Collection[str] = (), only: Collection[str] | None = None
) -> "SearchStrategy[Program]":
    """Valid, fully defined tensor programs. A step adds an op and the operands that it lacks.

    `only` names the kinds of step to take, and `skip` those to leave out.
    """
    try:
        from hypothesis import strategies
    except ImportError:
        raise ImportError("programs() needs Hypothesis: install bufferize[testing]") from None
    if only is not None:
        skip = {*skip, *(KINDS.keys() ^ set(only))}  # With the unknown ones, for the error.
    kind_table(skip)
    step = strategies.binary(min_size=STEP_BYTES, max_size=STEP_BYTES)
    return strategies.lists(step, min_size=1, max_size=max_steps).map(lambda recipe: build(recipe, skip))

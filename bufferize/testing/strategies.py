"""The generator as a Hypothesis strategy."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from bufferize.testing.generator import MAX_STEPS, STEP_BYTES, Program, build, kind_table

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


def programs(*, max_steps: int = MAX_STEPS, skip: Collection[str] = ()) -> "SearchStrategy[Program]":
    """Valid, fully defined tensor programs. A step adds an op and the operands that it lacks."""
    try:
        from hypothesis import strategies
    except ImportError:
        raise ImportError("programs() needs Hypothesis: install bufferize[testing]") from None
    kind_table(skip)
    step = strategies.binary(min_size=STEP_BYTES, max_size=STEP_BYTES)
    return strategies.lists(step, min_size=1, max_size=max_steps).map(lambda recipe: build(recipe, skip))

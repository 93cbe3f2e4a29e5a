"""The generator as a Hypothesis strategy."""

import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from bufferize.testing.generator import KINDS, MAX_STEPS, STEP_BYTES, Program, build, kind_table
from bufferize.testing.generator.palette import Palette
from bufferize.testing.generator.types import LOOPS, Shape

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Bounds = range | tuple[int, int]
_USUAL_RANKS, _USUAL_SIZES = range(5), range(9)  # For the one of the two that is not given.


def programs(
    *,
    max_steps: int = MAX_STEPS,
    skip: Collection[str] = (),
    only: Collection[str] | None = None,
    ranks: Bounds | None = None,
    sizes: Bounds | None = None,
) -> "SearchStrategy[Program]":
    """Valid, fully defined tensor programs. A step adds an op and the operands that it lacks.

    `only` names the kinds of step to take, and `skip` those to leave out. `ranks` and `sizes` are each a `range`, or
    the least and the greatest. A step that would make a tensor outside them is left out.
    """
    try:
        from hypothesis import strategies
    except ImportError:
        raise ImportError("programs() needs Hypothesis: install bufferize[testing]") from None
    if only is not None:
        skip = {*skip, *(KINDS.keys() ^ set(only))}  # With the unknown ones, for the error.
    skip = skip if ranks is None and sizes is None else {*skip, "shapes"}
    kind_table(skip)
    step = strategies.binary(min_size=STEP_BYTES, max_size=STEP_BYTES)
    recipes = strategies.lists(step, min_size=1, max_size=max_steps)
    if ranks is None and sizes is None:
        return recipes.map(lambda recipe: build(recipe, skip))
    allowed_ranks, allowed_sizes = _range("ranks", ranks), _range("sizes", sizes)
    if allowed_ranks and max(allowed_ranks) > len(LOOPS):
        raise ValueError(f"the greatest rank that can be generated is {len(LOOPS)}")

    def is_allowed(shape: Sequence[int | None]) -> bool:
        has_sizes = allowed_sizes is None or all(size is None or size in allowed_sizes for size in shape)
        return has_sizes and (allowed_ranks is None or len(shape) in allowed_ranks)

    def within(recipe: list[bytes], shapes: list[Shape]) -> Program:
        kept, palette = list[bytes](), Palette(shapes)
        for step in recipe:
            kept += [step] * all(map(is_allowed, _shapes_in(build([*kept, step], skip, palette))))
        return build(kept, skip, palette)

    size = strategies.sampled_from(allowed_sizes or _USUAL_SIZES)
    shapes = strategies.sampled_from(allowed_ranks or _USUAL_RANKS).flatmap(lambda n: strategies.tuples(*[size] * n))
    return strategies.builds(within, recipes, strategies.lists(shapes, min_size=1, max_size=2))


def _range(name: str, bounds: Bounds | None) -> range | None:
    found = bounds
    if isinstance(bounds, (tuple, list)) and len(bounds) == 2 and all(isinstance(n, int) for n in bounds):
        found = range(bounds[0], bounds[1] + 1)
    if not (found is None or (isinstance(found, range) and found and min(found[0], found[-1]) >= 0)):
        raise ValueError(f"{name} takes a range from 0 up, such as range(1, 4) or (1, 3), not {bounds!r}")
    return found


def _shapes_in(program: Program) -> list[Sequence[int | None]]:
    """The generator keeps no type for some tensors, such as those of indices, so the text is read too."""
    spelled = (text.split("x")[:-1] for text in re.findall(r"tensor<((?:[\d?]+x)*)[a-z]", program.text))
    shown = ([None if size == "?" else int(size) for size in sizes] for sizes in spelled)
    return [*(t.shape for t in program.types.values()), *shown]

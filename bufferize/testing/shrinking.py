"""Shrink a failing program. Building a candidate is cheap; only smaller ones reach the bufferizer."""

import itertools
import time
from collections.abc import Callable, Iterator

from bufferize.testing.generator import KINDS, STEP_BYTES, Program
from bufferize.testing.generator.writer import KIND_BYTES, with_kind
from bufferize.testing.pruning import smaller
from bufferize.testing.recipes import Recipe

_RECIPE_SHARE = 1 / 2  # Of the time.


def _size(program: Program) -> tuple[int, int]:
    return program.ops, len(program.text)


def _without_steps(recipe: Recipe) -> Iterator[Recipe]:
    for length in sorted({len(recipe) // 2, 2, 1} - {0}, reverse=True):
        for start in reversed(range(0, len(recipe), length)):
            yield recipe[:start] + recipe[start + length :]


def _simpler_choices(recipe: Recipe, step: int, position: int) -> Iterator[Recipe]:
    old = recipe[step]
    if position < KIND_BYTES:
        # The first kinds are single ops, any of which may stand in for a larger step.
        firsts = itertools.accumulate((weight for _, weight in KINDS.values()), initial=0)
        options = [with_kind(old, first) for first in itertools.islice(firsts, 10)]
    else:
        options = [old[:position] + bytes([byte]) + old[position + 1 :] for byte in (0, 1, 2, 9)]
    return ([*recipe[:step], new, *recipe[step + 1 :]] for new in options)


def shrink(
    recipe: Recipe, build: Callable[[Recipe], Program], fails: Callable[[Program], bool], seconds: float
) -> Program:
    """The smallest failing program found in the time: first by its steps and their choices, then op by op."""
    deadline = time.monotonic() + seconds
    best = _shrink_recipe(recipe, build, fails, seconds * _RECIPE_SHARE)
    while True:
        candidates = itertools.takewhile(lambda _: time.monotonic() < deadline, smaller(best))
        if (found := next(filter(fails, candidates), None)) is None:
            return best
        best = found


def _shrink_recipe(
    recipe: Recipe, build: Callable[[Recipe], Program], fails: Callable[[Program], bool], seconds: float
) -> Program:
    best, deadline = build(recipe), time.monotonic() + seconds
    tried: set[tuple[str, str]] = set()

    def improve(candidates: Iterator[Recipe]) -> bool:
        nonlocal recipe, best
        for candidate in filter(None, candidates):
            if time.monotonic() > deadline:
                break
            program = build(candidate)
            identity = program.text, str(program.inputs)
            if identity == (best.text, str(best.inputs)) and len(candidate) < len(recipe):
                recipe = candidate
                return True
            if _size(program) < _size(best) and identity not in tried:
                tried.add(identity)
                if fails(program):
                    recipe, best = candidate, program
                    return True
        return False

    while True:
        while improve(_without_steps(recipe)):
            pass
        places = itertools.product(range(len(recipe)), range(KIND_BYTES - 1, STEP_BYTES))
        if not sum(improve(_simpler_choices(recipe, step, position)) for step, position in places):
            return best

"""Shrink the recipe of a failing program. Building a candidate is cheap; only smaller ones reach the bufferizer."""

import itertools
import time
from collections.abc import Callable, Iterator

from bufferize.testing.generator import KINDS, STEP_BYTES, Program
from bufferize.testing.generator.writer import KIND

Recipe = list[bytes]


def _size(program: Program) -> tuple[int, int]:
    return program.ops, len(program.text)


def _without_steps(recipe: Recipe) -> Iterator[Recipe]:
    for length in sorted({len(recipe) // 2, 2, 1} - {0}, reverse=True):
        for start in reversed(range(0, len(recipe), length)):
            yield recipe[:start] + recipe[start + length :]


def _with_byte(recipe: Recipe, step: int, position: int, byte: int) -> Recipe:
    changed = bytearray(recipe[step])
    changed[position] = byte
    return [*recipe[:step], bytes(changed), *recipe[step + 1 :]]


def _simpler_choices(recipe: Recipe, step: int, position: int) -> Iterator[Recipe]:
    if position == KIND:
        # The first kinds are single ops, any of which may stand in for a larger step.
        firsts = itertools.accumulate((weight for _, weight in KINDS.values()), initial=0)
        options = list(itertools.islice(firsts, 10))
    else:
        options = [0, 1, 2, 9]
    return (_with_byte(recipe, step, position, byte) for byte in options)


def shrink(
    recipe: Recipe, build: Callable[[Recipe], Program], fails: Callable[[Program], bool], seconds: float
) -> Program:
    """The smallest failing program found in the time."""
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
        places = itertools.product(range(len(recipe)), range(STEP_BYTES))
        if not sum(improve(_simpler_choices(recipe, step, position)) for step, position in places):
            return best

"""Bufferize a program under a memory limit, and measure whether the output keeps to it."""

import random
from collections.abc import Mapping
from dataclasses import replace
from math import inf

from bufferize.options import Options
from bufferize.pipeline.run import Result, bufferize
from bufferize.pipeline.statistics import Statistics
from bufferize.testing.verification import verify
from ir_bridge.ir.errors import BufferizeError, CheckError

REFUSALS = ("found no plan for", "cannot keep ")


def under_drawn_limit(
    text: str, options: Options, chance: random.Random, inputs: Mapping[int, str] | None = None, share: float = 1
) -> Statistics | None:
    """The limit lies between the program's bound and its peak. None if it is refused. Raises for any fault.

    Tiles can get below the bound of the program as written, so the limit may also be as low as a `share` of the peak.
    """
    default = bufferize(text, options)
    free = default.statistics
    limit = chance.randint(min(free.peak_lower_bound, int(free.peak_bytes * share)), free.peak_bytes)
    try:
        result = bufferize(text, replace(options, memory_limit=limit))
    except BufferizeError as error:
        if isinstance(error, CheckError) or not error.message.startswith(REFUSALS):
            raise
        if problems := _problems(text, default, inputs):
            raise RuntimeError(f"without a limit: {problems[0]}") from None
        return None
    problems, figures = _problems(text, result, inputs, limit), result.statistics
    if figures.arithmetic_emitted > figures.arithmetic_written * (1 + options.max_recompute / 100):
        problems.append(f"its arithmetic grows from {figures.arithmetic_written:,} to {figures.arithmetic_emitted:,}")
    if not figures.assumed and figures.detours and figures.arithmetic_written != free.arithmetic_written:
        problems.append(f"its {free.arithmetic_written:,} scalar ops are given as {figures.arithmetic_written:,}")
    if problems:
        raise RuntimeError(f"with --memory-limit {limit}: {problems[0]}")
    return figures


def _problems(text: str, result: Result[str], inputs: Mapping[int, str] | None, limit: float = inf) -> list[str]:
    verdict, figures = verify(text, result.output, inputs=inputs, runs=1, engine="monitor"), result.statistics
    problems = [*map(str, verdict.problems), *result.warnings]
    if (peak := max((report.peak_bytes for report in verdict.reports), default=0)) > limit:
        problems.append(f"it peaks at {peak:,} bytes")
    if not 0 <= figures.lower_bound <= figures.cost:
        problems.append(f"its cost is given as {figures.cost:,}, and its bound as {figures.lower_bound:,}")
    if figures.peak_lower_bound > figures.peak_bytes:
        problems.append(f"its peak is given as {figures.peak_bytes:,}, and its bound as {figures.peak_lower_bound:,}")
    if peak > figures.peak_bytes and "peak_bytes" not in figures.assumed:
        problems.append(f"its peak of {peak:,} bytes is given as {figures.peak_bytes:,}")
    return problems

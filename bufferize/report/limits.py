"""What the page says of a memory limit: whether it is met, the lowest peak found, and what keeps that from falling."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from bufferize.options import Options, UsageError
from bufferize.pipeline.limits import OverLimit
from bufferize.pipeline.progress import Stages
from bufferize.research.bench import Bench
from bufferize.research.commands import Invocation, flags_for
from bufferize.research.detours import added_arithmetic
from bufferize.research.front import Front, Point
from bufferize.research.sites import as_written
from bufferize.research.summit import Summit
from ir_bridge.ir.errors import BufferizeError, BufferizeWarning, CheckError
from ir_bridge.mlir.read import Module

_MORE_ARITHMETIC = 100  # Percent. What is added to --max-recompute, to see whether that is what holds the peak.


@dataclass(frozen=True)
class Limit:
    limits: str
    refusal: str  # Empty if it is met.
    lowest: Summit | None  # The peak of the lowest plan found.
    settings: list[str]  # Sentences.


def plan_or_lowest(
    module: Module, options: Options, stages: Stages, invocation: Invocation
) -> tuple[Bench, Invocation, str]:
    """If a limit is refused: the lowest plan, how to ask for that, and the refusal."""
    try:
        return Bench.plan(module, options, stages), invocation, ""
    except BufferizeError as refusal:
        if not options.has_limit or options.strict or isinstance(refusal, (CheckError, UsageError)):
            raise
        unlimited = replace(options, memory_limit=None, space_limits={})
        flags = [flag for flag in invocation.flags if not flag.startswith("--memory-limit")]
        for overrides in _ways_down(options, refusal):
            with suppress(BufferizeError):
                bench = Bench.plan(as_written(module), replace(unlimited, **overrides), stages)
                text = f"{refusal.location or module.name}: warning: {refusal.message}; the page shows the lowest plan"
                warnings.warn(text, BufferizeWarning, stacklevel=1)
                reason = ". ".join(part[0].upper() + part[1:] for part in _parts(refusal))
                return bench, replace(invocation, flags=flags).with_flags(flags_for(overrides)), reason
        raise


def _ways_down(options: Options, refusal: BufferizeError) -> Iterator[dict[str, Any]]:
    if isinstance(refusal, OverLimit) and not options.space_limits:
        yield {"memory_limit": refusal.peak}
    yield {} if options.cost else {"objective": "peak"}


def _parts(refusal: BufferizeError) -> list[str]:
    """The page lists the buffers at the peak in place of that hint."""
    hints = (refusal.hint or "").split("\n  hint: ")[isinstance(refusal, OverLimit) :]
    return [refusal.message, *filter(None, hints)]


def limit_of(asked: Options, bench: Bench, refusal: str, front: Front | None) -> Limit | None:
    if not asked.has_limit:
        return None
    limits = [f"{most:,} bytes" for most in [asked.memory_limit] if most is not None]
    limits += [f"{most:,} bytes in memory space {space}" for space, most in asked.space_limits.items()]
    lowest = front.points[0] if front else Point.of(bench, {})
    settings = list(_settings(lowest))
    if front and front.runs:
        settings += _with_more_arithmetic(bench, lowest)
    elif not refusal:
        settings.append("No lower plan was looked for" + "; --runs=1 looks for one." * bool(front))
    return Limit(" and ".join(limits), refusal, lowest.peak, settings)


def _settings(lowest: Point) -> Iterator[str]:
    options, figures = lowest.options, lowest.statistics
    if returned := sum(buffer.bytes for buffer in (lowest.peak.buffers if lowest.peak else ()) if buffer.is_result):
        ways = "--results-to-out-params leaves them to the caller, and --donate lets them lie in arguments"
        yield f"{returned:,} of these bytes are results; {ways}."
    blockers = {
        "--rewrite=none": "none" in options.rewrites,
        "--strategy=copy-before-write": options.strategy == "copy-before-write",
        "--copy-before-write-in": options.copy_before_write_in,
        "--dialects": options.dialects,
        f"--emit={options.emit}": options.emit != "memref",
    }
    yield from (f"{flag} keeps ops from being tiled, recomputed or reordered." for flag, on in blockers.items() if on)
    if options.is_steered:
        yield "It keeps to the choices that you have pinned, forbidden or replayed."
    if options.stack_limit:
        yield "Buffers on the stack count until the function returns; --stack-limit puts them there."
    if not options.dealloc:
        yield "--no-dealloc keeps each allocation until the function returns."
    if figures.threads and figures.threads > 1:
        yield f"It counts {figures.threads:,} iterations of a parallel loop at once; --threads sets that."


def _with_more_arithmetic(bench: Bench, lowest: Point) -> Iterator[str]:
    options = lowest.options
    if not options.may_restructure or options.cost or options.is_steered:
        return
    more = options.max_recompute + _MORE_ARITHMETIC
    allowed = (
        f"Its arithmetic is {added_arithmetic(lowest.statistics)}; --max-recompute allows +{options.max_recompute:g}%"
    )
    with suppress(OverLimit):
        other = Bench.plan(
            as_written(bench.module), replace(options, objective="peak", max_recompute=more), bench.planner.stages
        ).statistics
        if other.peak_bytes < lowest.statistics.peak_bytes:
            yield f"{allowed}. With --max-recompute={more:g}, the peak falls to {other.peak_bytes:,} bytes."
        else:
            yield f"{allowed}. --max-recompute={more:g} gives no lower peak."

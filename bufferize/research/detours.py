"""What was done to the program so that it fits a limit: tile loops, recomputation and another order."""

from dataclasses import dataclass
from typing import Literal

from bufferize.cost.price import detour_work
from bufferize.pipeline.planned import call_counts
from bufferize.pipeline.statistics import Statistics
from bufferize.research.bench import Bench
from bufferize.research.sites import Site, site_at


@dataclass(frozen=True)
class UsedDetour:
    kind: Literal["tiles", "recompute", "reorder"]
    description: str
    sites: tuple[Site, ...]  # The ops that it touches, in their order; then the fills and broadcasts in a loop.
    rules: tuple[str, ...]
    added_arithmetic: int  # Scalar ops.
    tiled_bytes: int  # That are computed tile by tile.
    extra_ops: int  # Runs of its ops beyond the first.

    @property
    def added(self) -> str:
        return f", which adds {self.added_arithmetic:,} scalar ops" if self.added_arithmetic > 0 else ""

    def __str__(self) -> str:
        return self.description + self.added


def used_detours(bench: Bench) -> tuple[UsedDetour, ...]:
    """Their figures are for one call of each entry point, like the plan's."""
    calls = call_counts(bench.planned)
    return tuple(
        UsedDetour(
            detour.kind,
            detour.description,
            tuple(site_at(one.plan.function, location) for location in dict.fromkeys(detour.locations)),
            detour.rules,
            *(calls[source] * figure for figure in (work.repeated, work.tiled, work.extra_ops)),
        )
        for source, one in bench.planned.items()
        for detour, work in zip(one.plan.function.detours, detour_work(one.problem.costs), strict=True)
    )


def added_arithmetic(figures: Statistics) -> str:
    """As a share of what is written."""
    return f"{(figures.arithmetic_emitted - figures.arithmetic_written) / max(1, figures.arithmetic_written):+.1%}"

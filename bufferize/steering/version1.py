"""Convert a saved plan of version 1."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from bufferize.options import Options, Weights
from bufferize.steering.selections import INLINE, INLINING, PlanEntry
from ir_bridge.describe.inlining import INLINED
from ir_bridge.ir.errors import BufferizeError

Search = Callable[[Options], tuple[Mapping[str, PlanEntry], int]]  # It gives the module's plan, and its peak.


def converted(decisions: dict[str, str], options: Options, search: Search) -> Mapping[str, object]:
    """It had no decision for a call that was inlined, but the labels of the ops from there start with the call's."""
    if "fit" in decisions:
        return _fitted(decisions["fit"], replace(options, replay=None, memory_limit=None), search)
    calls = (re.match(rf".*/\d+(?=\{INLINED}[^/]*/[^/]*$)", identifier) for identifier in decisions)
    return {f"{call[0]}/{INLINING}": INLINE for call in calls if call} | decisions


def _fitted(entry: str, options: Options, search: Search) -> Mapping[str, PlanEntry]:
    """It named the peak that a search aimed at and its cap on added arithmetic, but not how much of either it took.

    So that neither rises, take the lowest peak that adds none, or else add as little as meets that aim.
    """
    if not (match := re.fullmatch(r"(\d+)@(\d+(?:\.\d+)?(?:e[+-]\d+)?)", entry)):
        raise BufferizeError(f"'fit' takes BYTES@PERCENT, not '{entry}'")
    aim, capped = int(match[1]), replace(options, max_recompute=float(match[2]), cost=None, plan_cost=None)
    plan, peak = search(replace(capped, objective="peak", max_recompute=0))
    if peak <= aim:
        return plan
    with suppress(BufferizeError):
        return search(replace(capped, objective="balanced", cost=Weights(repeated=2**20), memory_limit=aim))[0]
    return search(replace(capped, objective="peak"))[0]

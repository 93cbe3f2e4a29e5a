"""The iterations of parallel loops, each of which needs its own part of a workspace."""

from math import inf
from typing import NamedTuple

from ir_bridge.ir.attributes import mixed, segments
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.function import Function
from ir_bridge.model.indices import Index, Symbol, variable


class Lane(NamedTuple):
    """One variable of a parallel loop."""

    variable: Value
    first: Index
    step: int
    most_trips: int


def lanes_of(function: Function, loop: Op) -> list[Lane] | None:
    """None unless its iterations can be numbered, up to a known count."""
    source = loop.source
    if source is None or source.name not in ("scf.forall", "scf.parallel"):
        return None
    limits: list[list[int | Value]] = [list(group) for group in segments(source)[:3]]
    if source.name == "scf.forall":
        names = ("staticLowerBound", "staticUpperBound", "staticStep")
        limits = [mixed(source, name, group) for name, group in zip(names, segments(source), strict=False)]

    def index(entry: int | Value) -> Index:
        return entry if isinstance(entry, int) else function.indices.get(entry, variable(Symbol(entry)))

    lanes = []
    for value, *entries in zip(loop.body.arguments, *limits, strict=False):
        first, end, step = map(index, entries)
        if not isinstance(step, int) or step < 1 or (span := function.sizes.most(end - first)) == inf:
            return None
        lanes.append(Lane(value, first, step, max(1, -(-int(span) // step))))
    return lanes

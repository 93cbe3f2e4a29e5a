"""Ops that write their result over an input of another type, as they finish with it."""

from itertools import islice
from typing import NamedTuple

from bufferize.cost.lifetimes import Lifetimes
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import Layout
from ir_bridge.model.behaviour import Access
from ir_bridge.model.indices import is_static, static_shape
from ir_bridge.model.layouts import layout_of
from ir_bridge.model.places import Root
from ir_bridge.model.plan import Permissions

MOST_STEPS = 32  # Unless the leading axis has no such divisor. More would save under 3% of the narrower tensor.


class Overlap(NamedTuple):
    op: Op
    result: Root
    rule: str
    steps: int = 1  # Where the widths differ, it runs in so many, each on memory that no other operand has.
    distance: int = 0  # The least bytes by which the result must start before the input.


def overlaps(permissions: Permissions, lifetimes: Lifetimes) -> dict[Root, Overlap]:
    """The buffers that one op fills while it reads another for the last time, by that other."""
    plan, found = lifetimes.plan, dict[Root, Overlap]()
    for op in lifetimes.timeline.ops if permissions.retypes else ():
        if op in plan.running and len(plan.written(op)) == 1 and op.name.startswith("linalg."):
            result = op.operands[-1]
            rules = ((value, permissions.retypes.get((result.number, value.number))) for value in op.operands)
            heirs = [(value, rule) for value, rule in rules if rule and _hands_over(lifetimes, op, value)]
            heirs.sort(key=lambda heir: (_width(heir[0]) != _width(result), -_width(heir[0])))
            for given, rule in islice(heirs, 1):
                source, target = (plan.places[value].root for value in (given, result))
                if _width(given) == _width(result):
                    found[source] = Overlap(op, target, rule)
                elif (steps := _steps(lifetimes, op)) > 1:
                    read, written = (lifetimes.spans[root].size // steps for root in (source, target))
                    found[source] = Overlap(op, target, rule, steps, written + (steps - 1) * max(0, written - read))
    return found


def worthwhile(found: dict[Root, Overlap], lifetimes: Lifetimes, share: float) -> dict[Root, Overlap]:
    """Those that need a loop only where they lower the peak, if they get it below this share."""
    profile, spans, starts = list(lifetimes.profile), lifetimes.spans, lifetimes.timeline.starts
    stepped = {source: one for source, one in found.items() if one.steps > 1}
    for source, one in stepped.items():
        profile[starts[one.op]] -= min(spans[source].size, spans[one.result].size - one.distance)
    if (level := max(profile)) >= lifetimes.peak * share:
        return {}
    return {source: one for source, one in stepped.items() if lifetimes.profile[starts[one.op]] > level}


def _width(value: Value) -> int:
    return value.tensor.element.size or 0


def _steps(lifetimes: Lifetimes, op: Op) -> int:
    plan, access = lifetimes.plan, op.behaviour
    assert isinstance(access, Access)
    loops, tensors = access.loops, [value for value in op.operands if value.buffered]
    if not (loops and loops.axes) or loops.uses_index or loops.keeps_operands or access.repeats_body:
        return 1
    is_plain = all(isinstance(layout_of(plan.places[v]), Layout) and is_static(v.sizes) for v in tensors)
    if not is_plain or op in plan.function.effects or len(plan.operands(op)) > len(op.operands):
        return 1
    rows = next((size for size in static_shape(op.result.sizes) if size != 1), None) or 1
    return max((steps for steps in range(2, MOST_STEPS + 1) if rows % steps == 0), default=rows)


def _hands_over(lifetimes: Lifetimes, op: Op, given: Value) -> bool:
    assert isinstance(op.behaviour, Access)
    places, timeline, pointwise = lifetimes.plan.places, lifetimes.timeline, op.behaviour.writes[0].pointwise
    source, target = places[given], places[op.operands[-1]]
    old, new = lifetimes.spans.get(source.root), lifetimes.spans.get(target.root)
    if not (old and new and (old.end, new.start) == (timeline.ends[op], timeline.starts[op])):
        return False
    if not is_static((*(source.root.shape or ()), *(target.root.shape or ()))):  # Then `size` is an estimate.
        return False
    reads = [(slot, places[v]) for slot, v in lifetimes.plan.operands(op) if v.buffered]
    is_pointwise = all(slot in pointwise and place is source for slot, place in reads if place.root is source.root)
    is_whole = all(view.only_reshapes for place in (source, target) for view in place.chain())
    return is_pointwise and is_whole and old.size * _width(op.operands[-1]) == new.size * _width(given)

"""Copies and fills: how contents arrive in a hold, or a piece in its window."""

from typing import Any

from ir_bridge.emit.buffers import Buffers
from ir_bridge.emit.ownership import negation, same_buffer
from ir_bridge.emit.views import coerce, type_of
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import INDEX, Layout, MemRefType
from ir_bridge.model.indices import Symbol, variable
from ir_bridge.model.places import Box, Place, may_be_there, shift
from ir_bridge.model.plan import AROUND, COPYING, FILLING, Kind, frame, next_window


def emit_transfer(buffers: Buffers, op: Op, attributes: dict[str, Any]) -> None:
    plan = buffers.plan
    arrival, (source, target, window) = plan.arrivals[op], plan.transfer(op)
    place = plan.places[target].view(window)
    for box in frame(next_window(op), target) if arrival.kind in AROUND else [None]:
        if 0 in (place.view(box).shape or ()):
            continue
        if arrival.kind in FILLING and arrival.source:
            emit_fill(buffers, arrival.source, place.view(box), attributes)
        elif arrival.kind is Kind.SHIFT and source:
            _shift(buffers, plan.places[source], place, attributes)
        elif source and arrival.kind is Kind.COPY and op.name == "insert" and may_be_there(plan.places[source], place):
            _copy_if_elsewhere(buffers, plan.places[source], place, attributes)
        elif arrival.kind in COPYING and source:
            _copy(buffers, plan.places[source].view(box), place.view(box), attributes)


def emit_fill(buffers: Buffers, scalar: Value, place: Place, attributes: dict[str, Any]) -> None:
    w = buffers.w
    fill = w.make(
        "linalg.fill", [scalar, buffers.at(place)], [], attributes | {"operandSegmentSizes": "array<i32: 1, 1>"}
    )
    with w.region(fill, [Value(scalar.type), Value(scalar.type)]) as body:
        w.add("linalg.yield", body.arguments[:1])
    w.append(fill)


def _copy(buffers: Buffers, source: Place, target: Place, attributes: dict[str, Any]) -> None:
    given, wanted = buffers.at(source), buffers.at(target)
    kind = type_of(given)
    if any(
        None not in sizes and len(set(sizes)) > 1
        for sizes in zip(kind.shape or (), type_of(wanted).shape or (), strict=False)
    ):
        # The sizes cannot both be right, so this never runs. It must verify all the same.
        rank = len(kind.shape or ())
        given = coerce(
            buffers.w, given, MemRefType((None,) * rank, kind.element, Layout.unknown(rank), kind.space), source.shape
        )
    buffers.w.add("memref.copy", [given, wanted], [], attributes)


def _copy_if_elsewhere(buffers: Buffers, source: Place, target: Place, attributes: dict[str, Any]) -> None:
    w = buffers.w
    branch = w.make("scf.if", [negation(w, same_buffer(w, buffers.at(source), buffers.at(target), with_offset=True))])
    with w.region(branch):
        _copy(buffers, source, target, attributes)
        w.add("scf.yield")
    branch.regions.append([])
    w.append(branch)


def _shift(buffers: Buffers, source: Place, target: Place, attributes: dict[str, Any]) -> None:
    w, direction, shape = buffers.w, shift(source, target), target.shape
    assert direction is not None and shape is not None
    axis, front_first = direction
    loop, counter = w.make("scf.for", [w.index(0), w.index(shape[axis]), w.index(1)]), Value(INDEX)
    with w.region(loop, [counter]):
        step = variable(Symbol(counter))
        offsets = [(step if front_first else size - 1 - step) if n == axis else 0 for n, size in enumerate(shape)]
        slab = Box.window(offsets, [1 if n == axis else size for n, size in enumerate(shape)])
        _copy(buffers, source.view(slab), target.view(slab), attributes)
        w.add("scf.yield")
    w.append(loop)

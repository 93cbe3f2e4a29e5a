"""What each option costs. Every figure is counted once for each time that its region runs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from math import inf, prod

from bufferize.egraph.facts import hoisted_block
from bufferize.options import Work
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import BYTE, AffineLayout, Layout, MemRefType, StaticShape
from ir_bridge.mlir.bindings import ir, new_context
from ir_bridge.model.behaviour import Access, Hold, Insert, Loop, Spelled, View
from ir_bridge.model.function import Function
from ir_bridge.model.indices import Index, bounds, static_shape, symbols
from ir_bridge.model.layouts import elements_spanned
from ir_bridge.model.places import Box
from ir_bridge.model.plan import AROUND, COPYING, FILLING, Kind, Primitive, frame, next_window
from ir_bridge.model.sizes import USUAL_SIZE, usual_value
from ir_bridge.model.strides import walks_in_other_order, walks_of_view

UNKNOWN_SIZE = USUAL_SIZE
UNKNOWN_PART = 16  # Elements along an axis of a slice.
UNKNOWN_TRIPS = 16
UNKNOWN_ELEMENT = 8  # Bytes.
LARGEST = 2**200  # Sizes and counts stop here, so that their products stay within the range of a float.


def estimate(size: Index | None) -> int:
    if isinstance(size, int):
        return max(0, size)
    high = inf if size is None else bounds(size)[1]
    if high < inf:
        return max(1, int(high))
    if size is not None and all(symbol.is_part for symbol in symbols([size])):
        return UNKNOWN_PART
    usual = None if size is None else usual_value(size)
    return usual if usual and usual > 0 else UNKNOWN_SIZE


def size_of(value: Value, box: Box | None = None) -> int:
    """Bytes, estimated where they are not known."""
    shape = box.shape if box else value.shape
    count = prod(map(estimate, (None,) if shape is None else shape))
    return min(LARGEST, count * (value.tensor.element.size or UNKNOWN_ELEMENT))


def buffer_size(value: Value) -> int:
    """Of a new buffer for it, which has gaps if its user asks for strides."""
    layout = value.owner.behaviour.layout if value.owner and isinstance(value.owner.behaviour, Hold) else None
    count = None if layout is None else elements_needed(layout, static_shape(value.sizes))
    return size_of(value) if count is None else count * (value.tensor.element.size or UNKNOWN_ELEMENT)


def elements_needed(layout: Layout | AffineLayout, shape: StaticShape) -> int | None:
    """By an allocation of a static shape, with its gaps. None if only a run can tell."""
    if isinstance(layout, Layout):
        return None if None in (layout.offset, *layout.strides) else elements_spanned(layout, shape)
    return _padded_elements(MemRefType(shape, BYTE, layout).text)


@cache
def _padded_elements(memref: str) -> int | None:
    """A tiled buffer is allocated in whole tiles."""
    from ir_bridge.normalize.forms import NoNormalForm, normal_form  # Few programs have such a layout.

    with new_context(), ir.Location.unknown(), suppress(NoNormalForm):
        return int(prod(normal_form(ir.Type.parse(memref)).type.shape))
    return None


def frequencies(function: Function) -> dict[Block | None, int]:
    """How often each block runs in one call. Each branch counts as taken, unless a constant rules it out."""
    runs: dict[Block | None, int] = {None: 1, function.body: 1}
    for op in function.ops:
        if op.regions and op.behaviour:
            trips = 1
            if isinstance(op.behaviour, Loop):
                trips = UNKNOWN_TRIPS if op.behaviour.trips is None else op.behaviour.trips
            elif isinstance(op.behaviour, Access) and op.behaviour.loops:
                trips = prod(map(estimate, op.behaviour.loops.sizes))
            runs.update(dict.fromkeys(op.blocks, min(LARGEST, runs[op.block] * trips)))
            if op.name == "scf.if" and isinstance(taken := function.indices.get(op.operands[0]), int):
                runs.update(dict.fromkeys(op.regions[bool(taken)], 0))
    return runs


@dataclass
class CostModel:
    function: Function
    price: Callable[[Work], int]
    runs: dict[Block | None, int]

    @cached_property
    def peak_price(self) -> int:
        return self.price(Work(peak=1))

    def weigh(self, choice: Primitive) -> tuple[int, int]:
        """Its part of the price; and its cost for the search, which takes each buffer for an allocation."""
        price = 0 if (work := self.work(choice)) is None else self.price(work)
        is_buffer = choice.kind in (Kind.NEW_BUFFER, Kind.HOISTED_BUFFER)
        return 0 if is_buffer else price, price + (self.penalty(choice) if is_buffer else self.preference(choice))

    def allocation(self, space: str | None, block: Block | None, size: int) -> Work:
        return Work(space, allocations=self.runs[block], allocated=self.runs[block] * size)

    def work(self, choice: Primitive) -> Work | None:
        op, kind = choice.op, choice.kind
        times = self.runs[op.block]
        if kind in (Kind.NEW_BUFFER, Kind.HOISTED_BUFFER):
            block = hoisted_block(op) if kind is Kind.HOISTED_BUFFER else op.block
            return self.allocation(op.result.space, block, buffer_size(op.result))
        if kind in COPYING or kind in FILLING:
            target = op.operands[1] if isinstance(op.behaviour, Insert) else op.result
            window = op.behaviour.window if isinstance(op.behaviour, Insert) else None
            boxes = frame(next_window(op), target) if kind in AROUND else [window]
            size = times * sum(size_of(target, box) for box in boxes)
            extra = times * (len(boxes) - 1 + (kind is Kind.SHIFT)) if boxes else 0
            return Work(target.space, copied=size * (kind in COPYING), written=size, extra_ops=extra)
        if (
            kind in (Kind.COMPUTED, Kind.RUNS)
            and isinstance(op.behaviour, Access)
            and op.behaviour.loops
            and op.results
            and (kind is Kind.RUNS or len(op.results) == 1)
        ):
            size = times * sum(map(size_of, op.results))
            copied, transposed = size * op.behaviour.copies, size * _transposes(op, op.behaviour)
            return Work(op.results[0].space, copied=copied, written=size, transposed=transposed)
        if choice.transpose:
            walks = walks_in_other_order(self.function, op.result, choice.transpose)
            strided = sum(change * self.bytes_walked(user, value) for user, value, change in walks)
            return Work(op.result.space, strided=max(0, min(LARGEST, strided)))
        if kind is Kind.INTO and choice.steps and isinstance(box := choice.steps[0], Box) and not _is_unit_stride(box):
            return Work(op.result.space, strided=times * size_of(op.result))
        if kind is Kind.VIEW_OF and isinstance(op.behaviour, Access) and isinstance(box := choice.steps[0], Box):
            return Work(op.result.space, strided=self.slowed_reads(op.result, box))
        return None

    def bytes_walked(self, op: Op, operand: Value) -> int:
        loops = op.behaviour.loops if isinstance(op.behaviour, Access) else None
        width = operand.tensor.element.size or UNKNOWN_ELEMENT
        return self.runs[op.block] * (prod(map(estimate, loops.sizes)) * width if loops else size_of(operand))

    def penalty(self, choice: Primitive) -> int:
        """An update of the program's own memory is meant to land there, even where that saves nothing."""
        op = choice.op
        if choice.kind not in (Kind.NEW_BUFFER, Kind.HOISTED_BUFFER) or not isinstance(op.behaviour, Hold):
            return 0
        copies = 2**20 if op.behaviour.anchored else 4 * (op.result in self.function.anchored)
        return copies and copies * self.price(
            Work(op.result.space, copied=self.runs[op.block] * size_of(op.result) + 1)
        )

    def preference(self, choice: Primitive) -> int:
        """Small amounts that break ties towards the plainer program."""
        op, kind = choice.op, choice.kind
        if kind is Kind.ALREADY_THERE and isinstance(op.behaviour, Hold) and op.operands:
            # A shared fill that waits for its last user would be live all that time.
            source = op.operands[0]
            is_fill = source.owner and isinstance(source.owner.behaviour, Access) and source.owner.behaviour.fill
            return 3 if is_fill and (len(self.function.uses[source]) > 1 or op.number - source.number > 16) else 0
        if kind in (Kind.SAME, Kind.VIEW_OF):
            # A concatenation that can extend an earlier one should, since a piece can lie in only one window.
            starts_over = isinstance(op.behaviour, Spelled) and len(op.operands) > 1 and choice.source is op.operands[0]
            return int(isinstance(op.behaviour, View)) + 8 * starts_over
        return int(kind in (*FILLING, Kind.READ_AS_INPUT, Kind.PASS, Kind.INTO, Kind.OVERWRITE)) + 2 * (
            kind is Kind.UNUSED
        )

    def slowed_reads(self, value: Value, box: Box) -> int:
        """How many more bytes readers would fetch with a stride, if the value were this view."""
        total = 0
        for reader, slot, change in walks_of_view(self.function, value, box):
            if change is not None:
                total += change * self.bytes_walked(reader, value)
            elif reader.results or not isinstance(reader.behaviour, Access):
                total += self.runs[reader.block] * size_of(reader.operands[slot])
        return max(0, min(LARGEST, total))


def _transposes(op: Op, access: Access) -> bool:
    """Whether it only moves each element of an input to another position."""
    loops = access.loops
    if access.copies or not (loops and loops.axes and op.regions) or len(op.body.ops) > 1 or len(op.results) > 1:
        return False
    inputs, yielded = op.body.arguments[: loops.inputs], op.body.terminator.operands[0]
    if yielded not in inputs or not op.operands[slot := inputs.index(yielded)].buffered:
        return False
    source, target = (sorted(n for n in loops.axes[one] if n is not None and loops.sizes[n] != 1) for one in (slot, -1))
    return source == target


def _is_unit_stride(box: Box) -> bool:
    return not box.axes or (box.axes[-1] is not None and box.strides[-1] == 1) or all(size == 1 for size in box.shape)

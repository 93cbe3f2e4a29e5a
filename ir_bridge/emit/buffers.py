"""The memref of each place, made when an op first needs it."""

from dataclasses import replace
from functools import partial
from typing import Any

from ir_bridge.emit.globals import Globals, aligned
from ir_bridge.emit.views import coerce, geometry, layout_in, reinterpret, row_major_strides, view
from ir_bridge.emit.writer import Writer
from ir_bridge.ir.attributes import quoted, segment_sizes
from ir_bridge.ir.ops import Value
from ir_bridge.ir.types import BYTE, INDEX, AffineLayout, Folded, Layout, MemRefType
from ir_bridge.model.extents import element_alignment
from ir_bridge.model.indices import Index, Symbol, may_be_negative, product, static_shape, symbols, variable
from ir_bridge.model.layouts import elements_spanned, layout_of
from ir_bridge.model.places import Origin, Place, Root
from ir_bridge.model.plan import Arena, Plan

MALLOC_ALIGNMENT = 8  # Bytes that every allocator gives unasked.


def place_type(place: Place) -> MemRefType:
    value, layout = place.root.value, layout_of(place)
    assert isinstance(layout, (Layout, AffineLayout))
    return MemRefType(
        None if place.shape is None else static_shape(place.shape), value.tensor.element, layout, value.space
    )


def declared_type(value: Value, place: Place) -> MemRefType:
    """With the tensor's shape as the program declares it, so that an op verifies as it did before."""
    kind = replace(place_type(place), shape=value.tensor.shape)
    if isinstance(kind.layout, Layout) and (kind.layout.identity or kind.shape is None):
        return replace(kind, layout=Layout.row_major(kind.shape or ())._replace(identity=kind.layout.identity))
    return kind


class Buffers:
    def __init__(self, plan: Plan, writer: Writer, globals_: Globals) -> None:
        self.plan, self.w, self.globals = plan, writer, globals_
        self.allocated: set[Value] = set()
        self.attributes: dict[Place, dict[str, Any]] = {}  # Discardable ones, for the op that makes the memref.
        self.workspaces = {  # The arguments in which the caller passes arenas.
            space: Value(MemRefType.plain((one.size,), BYTE, space)) for space, one in plan.workspaces().items()
        }
        self._roots: dict[Root | Arena, Value] = {}
        if any(arena.ends for arena in plan.arenas()):
            writer.formulas = plan.function.sizes.integers.formulas.of

    def is_merge(self, value: Value) -> bool:
        """Whether the tensor needs a memref value of its own from its op or block."""
        return value in self.plan.places and self.plan.places[value].root.value is value

    def bind(self, value: Value, memref: Value) -> None:
        if self.is_merge(value):
            self._roots[self.plan.places[value].root] = memref

    def measure(self, value: Value) -> None:
        """Read the sizes that only the tensor's buffer tells, while that is sure to be alive."""
        if value in self.plan.function.measured:
            for symbol in symbols(value.sizes):
                if symbol.value is value and symbol.axis is not None:
                    self.w.remember(variable(symbol), self.w.dim(self.of(value), symbol.axis))

    def of(self, value: Value, kind: MemRefType | None = None) -> Value:
        if not value.buffered:
            return value
        place = self.plan.places[value]
        return coerce(self.w, self.at(place), kind or self._stored(declared_type(value, place), place), place.shape)

    def _stored(self, kind: MemRefType, place: Place) -> MemRefType:
        """A buffer may lie in another memory space than its tensor has, or some elements into another buffer."""
        host = self.plan.host(place.root)
        if shift := self._shift(place.root):
            layout = layout_in(kind)
            return replace(
                kind, layout=Layout(None if layout.offset is None else layout.offset + shift, layout.strides)
            )
        return replace(kind, space=host.space) if isinstance(host, Arena) and host.space != kind.space else kind

    def _shift(self, root: Root) -> int:
        """Only a buffer of bytes has views that start anew. In any other, the offset is part of the type."""
        one = self.plan.suballocations.get(root)
        if not (one and one.offset and isinstance(one.host, Root)) or one.host.value.tensor.element == BYTE:
            return 0
        return one.offset // (root.value.tensor.element.size or 1)

    def at(self, place: Place) -> Value:
        pending = []
        while place.parent and self.w.recall(place) is None:
            pending.append(place)
            place = place.parent
        memref: Value = self.w.recall(place) if place.parent else self._root(place.root)
        for inner in reversed(pending):
            assert inner.parent is not None and inner.step is not None and inner.parent.shape is not None
            if isinstance(layout_of(inner), Folded):
                continue
            kind, count = self._stored(place_type(inner), inner), len(self.w.block.ops)
            if isinstance(layout_of(inner.parent), Folded):
                strides = tuple(stride or 0 for stride in layout_in(kind).strides)
                memref = reinterpret(self.w, memref, kind, geometry(self.w, memref)[0], inner.step.shape, strides)
            else:
                memref = view(self.w, memref, inner.parent.shape, inner.step, kind)
            if inner in self.attributes and len(self.w.block.ops) > count:
                self.w.block.ops[-1].attributes |= self.attributes[inner]
            self.w.remember(inner, memref)
        return memref

    def _global(self, name: str, kind: MemRefType) -> Value:
        with self.w.outside(None):
            return self.w.once(
                ("global", name),
                lambda: self.w.add("memref.get_global", [], [kind], {"name": f"@{quoted(name)}"}).result,
            )

    def _root(self, root: Root) -> Value:
        if root not in self._roots:
            outer = self.w.location
            owner = root.value.owner
            self.w.location = owner.location if owner else outer
            self._roots[root] = self._make(root)
            self.w.location = outer
        kind = self._stored(place_type(root), root)
        return coerce(self.w, self._roots[root], kind, root.shape)

    def _make(self, root: Root) -> Value:
        w, kind, suballocation = self.w, self._stored(place_type(root), root), self.plan.suballocations.get(root)
        if root.origin is Origin.FOREIGN:
            assert isinstance(root.key, Value)
            return root.key
        if root.origin is Origin.CONSTANT:
            memref = self._global(*self.globals.constant(root.key))
        elif root.origin is Origin.GLOBAL:
            memref = self._global(root.key, kind)
        else:
            assert root.origin is Origin.BUFFER and root.shape is not None
            with w.outside(root.block):
                if isinstance(layout := kind.layout, Layout) and not layout.identity and not self._shift(root):
                    flat = MemRefType.plain((elements_spanned(layout, kind.shape or ()),), kind.element, kind.space)
                    strides = tuple(stride or 0 for stride in layout.strides)
                    return reinterpret(w, self._allocate(flat, [], {}), kind, layout.offset or 0, root.shape, strides)
                if suballocation is None:
                    return self._allocate(kind, self._sizes(root, kind), self.attributes.get(root, {}))
                if isinstance(suballocation.host, Arena):
                    arena, starts = self._arena(suballocation.host), suballocation.starts
                    offset = w.greatest(starts) if starts else w.index(suballocation.offset)
                    return w.add("memref.view", [arena, offset, *self._sizes(root, kind)], [kind]).result
                return self._lodged(root, kind, suballocation.host, suballocation.offset)
        if root in self.attributes:
            with w.outside(None):
                next(op for op in reversed(w.block.ops) if memref in op.results).attributes |= self.attributes[root]
        return memref

    def _lodged(self, root: Root, kind: MemRefType, host: Root, offset: int) -> Value:
        w, memref, shape = self.w, self._root(host), root.value.sizes
        if self._shift(root) or (not offset and host.value.tensor.element == kind.element):
            if host.shape == shape and not offset:
                return memref
            return reinterpret(w, memref, kind, self._shift(root), shape, row_major_strides(shape))
        size = product(host.value.sizes)
        flat = MemRefType.plain(static_shape((size,)), BYTE, kind.space)
        if memref.type != flat:
            memref = w.once((host, flat), partial(reinterpret, w, memref, flat, 0, (size,), (1,)))
        start = w.index(offset)
        if (unit := element_alignment(root.value)) > 1:  # A caller need not align bytes.
            address = w.add("memref.extract_aligned_pointer_as_index", [memref], [INDEX]).result
            missing = w.add("arith.subi", [w.index(-offset), address], [INDEX]).result
            padding = w.add("arith.andi", [missing, w.index(unit - 1)], [INDEX]).result
            start = w.add("arith.addi", [start, padding], [INDEX]).result
        return w.add("memref.view", [memref, start, *self._sizes(root, kind)], [kind]).result

    def _sizes(self, root: Root, kind: MemRefType) -> list[Value]:
        w, sizes = self.w, []
        for size, known in zip(root.shape or (), kind.shape or (), strict=True):
            if known is None:
                clamps = root.clamped and may_be_negative([size])
                value = w.index(size)
                sizes.append(w.add("arith.maxsi", [value, w.index(0)], [INDEX]).result if clamps else value)
        return sizes

    def _arena(self, arena: Arena) -> Value:
        if arena not in self._roots:
            with self.w.outside(arena.block):
                kind = MemRefType.plain((None if arena.ends else arena.size,), BYTE, arena.space)
                is_given = not self.plan.alignment and arena.unit <= (1 if arena.on_stack else MALLOC_ALIGNMENT)
                own = aligned(0 if is_given else arena.unit)
                if arena.passed_at is not None:
                    self._roots[arena] = self._part_of_workspace(arena, arena.passed_at, kind)
                elif arena.on_stack:
                    self._roots[arena] = self.w.add("memref.alloca", [], [kind], own | segment_sizes([], [])).result
                else:
                    sizes = [self.w.greatest(arena.ends)] if arena.ends else []
                    self._roots[arena] = self._allocate(kind, sizes, {}, own)
        return self._roots[arena]

    def _part_of_workspace(self, arena: Arena, start: int, kind: MemRefType) -> Value:
        w, workspace = self.w, self.workspaces[arena.space]
        if workspace.type == kind:
            return workspace
        iteration: Index = 0
        for lane in arena.lanes:
            trip = w.index(variable(Symbol(lane.variable)) - lane.first)
            trip = trip if lane.step == 1 else w.add("arith.divui", [trip, w.index(lane.step)], [INDEX]).result
            iteration = iteration * lane.most_trips + variable(Symbol(trip))
        return w.add("memref.view", [workspace, w.index(iteration * arena.stride + start)], [kind]).result

    def _allocate(
        self, kind: MemRefType, sizes: list[Value], attributes: dict[str, Any], alignment: dict[str, str] | None = None
    ) -> Value:
        own = (alignment or aligned(self.plan.alignment)) | segment_sizes(sizes, [])
        self.allocated.add(memref := self.w.add("memref.alloc", sizes, [kind], attributes | own).result)
        return memref

"""Find the places that an op may not use: for their layout, their owner, or because iterations would share them."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property, partial

from bufferize.cost.lifetimes import OWN
from bufferize.egraph.facts import is_parallel
from bufferize.extract.accesses import FOREIGN_WRITE, Accesses, Event
from bufferize.extract.aliasing import Aliasing
from bufferize.extract.problem import Node, Selection, Violation, violation
from bufferize.options import Options
from ir_bridge.ir.ops import Op, Value, used_values, walk
from ir_bridge.ir.types import AffineLayout, Folded, Impossible, Layout, MemRefType
from ir_bridge.model.behaviour import Access, Alias, Call, Foreign, Hold, Insert, Read, Return, Write
from ir_bridge.model.layouts import fits, is_dense, layout_of, loop_splits, source_axes
from ir_bridge.model.places import Box, Origin, Place, Step, contains, shift
from ir_bridge.model.plan import AROUND, COPYING, FILLING, Kind

_OUTSIDE = (Origin.ARGUMENT, Origin.FOREIGN, Origin.GLOBAL)


class Legality:
    def __init__(self, accesses: Accesses, aliasing: Aliasing, chosen: Selection) -> None:
        self.accesses, self.aliasing, self.chosen = accesses, aliasing, chosen
        self.problem, self.plan, self.timeline = accesses.problem, accesses.plan, accesses.timeline
        self.function, self.placement, self.places = self.plan.function, aliasing.placement, self.plan.places
        self._observed: dict[str | None, list[int]] = {}

    def broken_promises(self) -> Iterator[Violation]:
        """The options that claim a tensor to be somewhere, where it is not."""
        missed: set[object] = set()  # Targets whose failure is explained already.
        for option in self.chosen.values():
            value, source = option.decision.value, option.source
            if option.kind is Kind.FOUND and value in self.places and value and source:
                for broken in self._expect(option, value, source, option.steps):
                    missed.add(option.target)
                    yield broken
        for option in self.chosen.values():
            op, value, source = option.op, option.decision.value, option.source
            if missed and (op in missed or value in missed):
                continue
            if option.kind is Kind.ALREADY_THERE and source:
                _, target, window = self.plan.transfer(op)
                yield from self._expect(option, source, target, (window,))
            elif option.kind is Kind.STAY and value:
                for following, _ in self.function.joins[value].sources[1:]:
                    yield from self._expect(option, following, value, ())
            elif option.kind is Kind.SHIFT:
                piece, target, window = self.plan.transfer(op)
                if not (piece and shift(self.places[piece], self.places[target].view(window))):
                    path = self.placement.between(piece or target, target)
                    yield violation([option, *path], "the two windows are no shift of each other", op)
            elif option.kind is Kind.UNUSED:
                yield from self._alternates(option)

    def _expect(self, option: Node, value: Value, base: Value, steps: tuple[Step | None, ...]) -> Iterator[Violation]:
        expected = self.places[base]
        for step in steps:
            expected = expected.view(step)
        found = self.places[value]
        if found is not expected:
            path = self.placement.between(value, base)
            if found.root is not expected.root:
                path = self.placement.everything(value) + self.placement.everything(base)
            yield violation([option, *path], "a tensor is not where it was expected", option.op)

    def _alternates(self, option: Node) -> Iterator[Violation]:
        carried, spare, following = located = [(value, self.places[value]) for value in option.op.operands]
        place = following[1]
        is_choice = place is place.root and place.root.origin is Origin.MERGE and place not in (carried[1], spare[1])
        overlaps = [self.aliasing.overlap(following, other, same_is_fine=True) for other in (carried, spare)]
        if not is_choice or any(path is not None for path in (*overlaps, self.aliasing.overlap(carried, spare))):
            reasons = [reason for value, _ in located for reason in self.placement.everything(value)]
            yield violation([option, *reasons], "two buffers cannot take turns", option.op)

    def layouts(self) -> Iterator[Violation]:
        for op in self.timeline.ops:
            behaviour = op.behaviour
            if behaviour is None or op not in self.plan.running:
                continue
            if isinstance(behaviour, Access):
                yield from self._operands(op, behaviour)
            elif isinstance(behaviour, (Hold, Insert)):
                yield from self._transfer(op)
            elif isinstance(behaviour, Alias):
                for operand in op.operands:
                    wanted = Layout.row_major(()) if behaviour.needs_identity else None
                    yield from self._demand(op, operand, wanted, self.problem.runs[op])
        for root, merge in self.placement.merges.items():
            form = self.placement.forms[root.value]
            for value in () if merge.partial else merge.values:
                yield from self._demand(form.op, value, None, form)

    def _transfer(self, op: Op) -> Iterator[Violation]:
        kind, arrival = self.plan.arrivals[op].kind, self.accesses.arrivals[op]
        source, target, window = self.plan.transfer(op)
        if kind in COPYING or kind in FILLING:
            whole = window is None and kind not in AROUND
            yield from self._demand(op, target, None, arrival, takes_maps=whole)
            if source and kind in COPYING:
                yield from self._demand(op, source, None, arrival, takes_maps=kind not in AROUND)

    def _operands(self, op: Op, access: Access) -> Iterator[Violation]:
        runs = self.problem.runs[op]
        uses: list[Read | Write] = [*access.reads, *access.writes]
        wanted = {use.slot: use.layout for use in uses}
        operands = self.plan.operands(op)
        layouts = [layout_of(self.places[value]) if value.buffered else Layout.row_major(()) for _, value in operands]
        for value in op.operands if access.needs_unit_stride else ():
            if value.buffered and self._may_stride_last_axis(value):
                path = self.placement.trace(value, _strides_last_axis) or []
                yield violation([runs, *path], "a vector needs adjacent elements along the last axis", op)
                return
        loops = access.loops
        if loops and loops.axes and any(type(layout) is Folded for layout in layouts):
            splits = loop_splits([loops.axes[slot] for slot, _ in operands], layouts)
            plain = all(isinstance(layout, (Layout, Folded)) for layout in layouts)
            if plain and op.number in self.problem.permissions.splits:
                if splits is not None:
                    self.plan.splits[op] = splits
                    return
                folded = [value for (_, value), layout in zip(operands, layouts, strict=True) if type(layout) is Folded]
                reasons = [reason for value in folded for reason in self._layout_reasons(value)]
                yield violation([runs, *reasons], "its operands need different loops", op)
                return
        for (slot, value), layout in zip(operands, layouts, strict=True):
            if not (type(layout) is Layout and wanted.get(slot) is None):
                held = op.operands[slot].owner
                extra = [self.accesses.arrivals[held]] if held and value is not op.operands[slot] else []
                yield from self._demand(
                    op, value, wanted.get(slot), runs, *extra, takes_maps=not isinstance(access, Return)
                )

    @cached_property
    def _may_stride_last_axis(self) -> Callable[[Value], bool]:
        return self.placement.suspects(_strides_last_axis)

    def _demand(
        self, op: Op, value: Value, wanted: Layout | AffineLayout | None, *reasons: Node, takes_maps: bool = False
    ) -> Iterator[Violation]:
        place = self.places[value]
        layout = layout_of(place)
        usable = not isinstance(layout, (Folded, Impossible)) and (takes_maps or isinstance(layout, Layout))
        if not (usable and (wanted is None or fits(layout, place.shape, wanted))):
            yield violation([*reasons, *self._layout_reasons(value)], "no buffer has the layout that it needs", op)

    def _layout_reasons(self, value: Value) -> list[Node]:
        """Whatever lies behind a dense result of an op, no other buffer for that op would help."""

        def matters(value: Value) -> bool:
            place, owner = self.places[value], value.owner
            is_written = owner in self.plan.running and owner and isinstance(owner.behaviour, (Access, Insert))
            return not (is_written and is_dense(layout_of(place), place.shape))

        return self.placement.everything(value, matters)

    def writes(self) -> Iterator[Violation]:
        placement = self.placement
        is_read_only, is_broadcast = placement.suspects(_is_read_only), placement.suspects(_is_broadcast)
        for op in self.plan.arrivals:  # A window of a broadcast need not be one, and its piece may be there already.
            if isinstance(op.behaviour, Insert) and op.behaviour.window and is_broadcast(op.operands[1]):
                path = placement.trace(op.operands[1], _is_broadcast) or []
                yield violation([self.problem.runs[op], *path], "its destination is a broadcast", op)
        for write in self.accesses.writes:
            if write.slot == FOREIGN_WRITE:
                continue
            value, op = write.value, write.op
            if is_read_only(value):
                path = placement.trace(value, _is_read_only) or []
                yield violation([*write.reasons, *path], "its destination may not be written", op)
            elif is_broadcast(value):
                path = placement.trace(value, _is_broadcast) or []
                yield violation([*write.reasons, *path], "its destination is a broadcast", op)
            elif self.function.watched and (exposed := self._exposed(write)):
                yield violation([*write.reasons, *exposed], "it would change memory that the program can see", op)
            elif op.block is not self.function.body and (race := self._race(write)):
                yield violation([*write.reasons, *race], "parallel iterations would share its buffer", op)
            elif self.placement.forms[value].kind is Kind.OVERWRITE and _is_transposed(write.place):
                path = self.placement.path(value, lambda parent: _is_transposed(self.places[parent]))
                if not any(option.transpose for option in path):  # That option has the strides in its price.
                    yield violation(path, "it would write with a stride", op)

    def _race(self, write: Event) -> list[Node] | None:
        block = write.op.block
        while block and block.owner and self.function.settings.check_parallel_regions:
            if is_parallel(block.owner):
                body, order = block, self.plan.order[block]
                inserts = [op for op in reversed(order) if isinstance(op.behaviour, Insert) and not op.results]
                windows = [self.places[target].view(window) for _, target, window in map(self.plan.transfer, inserts)]

                def is_fine(place: Place, windows: list[Place] = windows) -> bool:
                    written = write.place if place is self.places[write.value] else place
                    is_asked_for = place.root.origin is Origin.FOREIGN and write.value in self.function.watched
                    return is_asked_for or any(contains(window, written) for window in windows)

                if path := self.placement.trace(write.value, lambda p: not body.encloses(p.root.block), is_fine):  # noqa: B023
                    return path
            block = block.parent
        return None

    def _exposed(self, write: Event) -> list[Node] | None:
        """Memory that others can see holds another tensor only on the way to a store that covers it, unobserved."""
        watched = self.function.watched
        hold = write.value.owner and write.value.owner.behaviour
        if write.value in self.function.anchored or (isinstance(hold, Hold) and hold.pinned):
            return None
        path = self.placement.trace(
            write.value, lambda place: place.root.origin in _OUTSIDE and place.root.value in watched
        )
        if path is None:
            return None
        for store, place in self._stores:
            if (outer := write.op.ancestor(store.block)) and contains(place, write.place):
                start, end = self.timeline.starts[outer], self.timeline.starts[store]
                observers = self._observers(place.root.key if place.root.origin is Origin.GLOBAL else None)
                if start <= end and bisect_left(observers, start) == bisect_left(observers, end):
                    return None
        return path

    @cached_property
    def _stores(self) -> list[tuple[Op, Place]]:
        stores = []
        for op in self.timeline.ops:
            if (
                isinstance(op.behaviour, Insert)
                and op in self.function.always
                and op.operands[1] in self.function.watched
            ):
                stores.append((op, self.places[op.operands[1]].view(op.behaviour.window)))
        for value, join in self.function.joins.items():
            if value in self.function.anchored and value in self.places and self.plan.forms[value].kind is Kind.STAY:
                stores.append((join.sources[-1][1], self.places[value]))
        return stores

    def _observers(self, name: str | None) -> list[int]:
        """When the global of this name may be looked at, or else any memory."""

        def observes(op: Op) -> bool:
            if isinstance(op.behaviour, Foreign):
                return name in (None, op.behaviour.key) and any(
                    not (isinstance(u.behaviour, Hold) and u.behaviour.pinned) for u, _ in self.function.uses[op.result]
                )
            if op not in self.function.effects or not (op.behaviour is None or isinstance(op.behaviour, Call)):
                return False
            if name:
                return self.problem.globals_of(op).sees(name)
            calls = any("call" in inner.name for inner in (op, *walk(op.blocks)))
            return calls or any(isinstance(value.type, MemRefType) for value in used_values(op))

        if name not in self._observed:
            self._observed[name] = [self.timeline.starts[op] for op in self.timeline.ops if observes(op)]
        return self._observed[name]

    def loops(self) -> Iterator[Violation]:
        """One-Shot's analysis is what forbids these, so copy-before-write may have them."""
        settings = self.function.settings
        if settings.allocs_from_loops or (
            isinstance(settings, Options) and settings.copies_before_write(self.function.name)
        ):
            return
        for root, merge in self.placement.merges.items():
            owner = self.function.definer(root.value)

            def is_inner(place: Place, owner: Op = owner) -> bool:
                return place.root.origin in OWN and any(block.encloses(place.root.block) for block in owner.blocks)

            if merge.carried and (path := self.placement.trace(root.value, is_inner)):
                yield violation(path, "it would yield a new allocation, which these options forbid", owner)

    def results(self) -> Iterator[Violation]:
        op, needs_new = self.function.body.terminator, self.problem.needs_new_results

        def is_private(is_watched: bool, place: Place) -> bool:
            origin = place.root.origin
            is_mutable = origin is Origin.GLOBAL and (place.root.writable or self.function.is_called)
            is_borrowed = origin is Origin.FOREIGN and (
                self.function.is_called or place.root.is_staged or not is_watched
            )
            return place.broadcasts or is_mutable or is_borrowed or (origin is Origin.ARGUMENT and needs_new)

        tests = [partial(is_private, is_watched) for is_watched in (False, True)]
        suspects = [self.placement.suspects(test) for test in tests]
        for value in op.operands:
            is_watched = value in self.function.watched
            if value.buffered and suspects[is_watched](value):
                path = self.placement.trace(value, tests[is_watched]) or []
                yield violation(path, "its buffer cannot be handed to a caller", op)


def _is_read_only(place: Place) -> bool:
    return not place.root.writable


def _is_broadcast(place: Place) -> bool:
    return place.broadcasts


def _strides_last_axis(place: Place) -> bool:
    """Whether a view is to blame. The layout of an argument or of the program's memref is the program's choice."""
    layout = layout_of(place)
    if not isinstance(layout, Layout) or layout.strides[-1:] in ((), (1,)):
        return False
    boxes = (view.step for view in place.chain() if isinstance(view.step, Box) and view.step.axes)
    return place.root.is_staged or any(not _keeps_last_axis(box) for box in boxes)


def _keeps_last_axis(box: Box) -> bool:
    return box.strides[-1] == 1 and source_axes(box)[-1:] == [len(box.axes) - 1]


def _is_transposed(place: Place) -> bool:
    if not any(isinstance(view.step, Box) and view.step.permutes for view in place.chain()):
        return False
    layout = layout_of(place)
    return not (isinstance(layout, Layout) and layout.strides[-1:] == (1,))

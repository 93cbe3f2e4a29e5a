"""Decide what is really allocated: buffers move into dead arguments, unborn results, each other, and arenas."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import islice, pairwise
from math import inf, lcm

from bufferize.cost.branches import Rivals
from bufferize.cost.lifetimes import Lifetimes, live_bytes
from bufferize.cost.price import Suballocations, allocations, peak_of, space_profiles
from bufferize.cost.work import CostModel
from bufferize.egraph.facts import is_parallel, repeats
from bufferize.layout.hosts import Floor, Tenancy, longest_whole, own_tenancies
from bufferize.layout.overlaps import overlaps, worthwhile
from bufferize.layout.packing import Item, height
from bufferize.layout.requests import requested, typed_roots
from bufferize.layout.spaces import choose, gains
from bufferize.layout.stacking import stack
from bufferize.layout.ties import Bundle, pack_bundles
from bufferize.layout.workspace import pass_arenas
from bufferize.options import Options
from bufferize.tuning import WORTH_SLABS
from ir_bridge.ir.ops import Block, Op
from ir_bridge.ir.types import BYTE
from ir_bridge.model.behaviour import Branch
from ir_bridge.model.extents import element_alignment
from ir_bridge.model.indices import Index, bounds, is_static, may_be_negative, product
from ir_bridge.model.layouts import is_dense, layout_of
from ir_bridge.model.places import Origin, Root, leaves
from ir_bridge.model.plan import Arena, Permissions, Plan, Suballocation

TOLERANCE, SLACK = 1.045, 192  # An arena may raise the peak by this factor and these bytes.
PER_ALLOCATION, MOST_COUNTED = 0.002, 100  # Or, if that leaves most buffers outside, by this much for each allocation.
FEWEST_BUFFERS, FEWEST_BYTES = 4, 1024  # An arena that is laid out on entry needs either, to be worth its padding.
HOSTS_TRIED, ENDS_TRIED, RETREATS, MOST_PACKINGS = 32, 6, 3, 4
MOST_SUMMITS = 256
_NARROW = re.compile(r"[su]?i[2-7]|f[46]E\w+")


def lay_out(
    lifetimes: Lifetimes, permissions: Permissions, costs: CostModel, options: Options
) -> tuple[Plan, Lifetimes]:
    planner, function = _Planner(permissions, lifetimes, costs, options), lifetimes.plan.function
    if planner.overlaps and options.arena and options.emit == "memref" and not function.is_called:
        other = _Planner(permissions, planner.lifetimes, costs, options, shares_results=True)
        planner = other if other.least_peak < planner.least_peak else planner
    laid_out = copy(planner.lifetimes)
    laid_out.plan = _settled(planner)
    share, is_plain = 1 if planner.is_pressed else WORTH_SLABS, options.copies_before_write(function.name)
    may_step = (planner.is_pressed or costs.peak_price) and planner.makes_views
    may_step = may_step and not is_plain and "none" not in options.rewrites
    if may_step and (stepped := worthwhile(planner.possible_overlaps, laid_out, share)):
        planner.overlaps |= stepped
        plans = laid_out.plan, _settled(planner)
        whole, in_steps = (peak_of(laid_out, plan.suballocations) for plan in plans)
        laid_out.plan = plans[in_steps < whole * share]
    return laid_out.plan, laid_out


def _settled(planner: "_Planner") -> Plan:
    return planner.with_workspace() if planner.function.takes_workspace else _with_arenas(planner)


def _with_arenas(planner: "_Planner") -> Plan:
    """Of the layouts whose peak is about the lowest, the one with the fewest allocations.

    An arena lives as long as any of its buffers. Where that would raise the peak, it ends before a result is born,
    and the buffers that outlive it stay separate.
    """
    lifetimes, options, starts, separate = planner.lifetimes, planner.options, planner.starts, planner.separate
    ends = planner.arena_ends() if options.arena else []
    drafts = [(planner.pack(start, end, sketch=True), start, end) for start in starts for end in ends]
    ranked = [
        (len(allocations(lifetimes, d)), peak_of(lifetimes, d), start, end) for d, start, end in drafts if d != start
    ]
    ranked.sort(key=lambda draft: draft[:2])
    count = len(allocations(lifetimes, separate))
    generous = 1 + PER_ALLOCATION * min(MOST_COUNTED, count)
    tiers = [(TOLERANCE, count * 0.9), (max(TOLERANCE, generous), count)]  # Each with the most allocations left.
    for tolerance, most in [(1.0, count)] if options.objective == "peak" else tiers:
        allowed = planner.least_peak * tolerance + SLACK
        allowed = allowed if options.memory_limit is None else min(allowed, options.memory_limit)
        for _, _, start, end in [draft for draft in ranked if draft[0] <= most and draft[1] <= allowed][:MOST_PACKINGS]:
            if peak_of(lifetimes, packed := planner.chain(planner.pack(start, end))) <= allowed and planner.fits(
                packed
            ):
                return planner.finished(packed)
    layouts = [separate]
    if options.memory_limit is not None and planner.least_peak > options.memory_limit:  # Then only the peak counts.
        lowest = sorted((draft for draft in ranked if draft[1] < planner.least_peak), key=lambda draft: draft[1])
        layouts += filter(planner.fits, (planner.chain(planner.pack(*draft[2:])) for draft in lowest[:1]))
    best = min(layouts, key=lambda suballocations: peak_of(lifetimes, suballocations))
    return planner.finished(best)


def thread_scope(block: Block) -> Block:
    """The outermost block that runs in the same thread."""
    while block.owner and block.parent and not is_parallel(block.owner):
        block = block.parent
    return block


class _Planner:
    def __init__(
        self,
        permissions: Permissions,
        lifetimes: Lifetimes,
        costs: CostModel,
        options: Options,
        shares_results: bool = False,
    ) -> None:
        self.lends, self.lifetimes, self.spans, self.options = permissions.lends, lifetimes, lifetimes.spans, options
        self.function = lifetimes.plan.function
        self.movable = [
            root
            for root, span in self.spans.items()
            if root.origin is Origin.BUFFER and not (span.escapes or span.instances > 1)
            if span.size or self.function.takes_workspace
            if is_dense(layout_of(root), root.shape)
        ]
        # MLIR's deallocation compares the aligned pointers of what control flow hands on, and a view shifts those.
        merges = (place for place in lifetimes.plan.places.values() if place.root.origin is Origin.MERGE)
        self.compared = set() if options.dealloc else {leaf.root for place in merges for leaf in leaves(place)}
        self._rooms: dict[Root, Index | None] = {}
        self.permissions, self.rivals = permissions, Rivals(lifetimes)
        self.is_pressed, self.makes_views = options.objective == "peak" or options.has_limit, options.emit == "memref"
        self.possible_overlaps = overlaps(permissions, lifetimes)
        self.overlaps = {source: one for source, one in self.possible_overlaps.items() if one.steps == 1}
        self.fixed = self._as_requested(permissions)
        for space in options.fast_spaces:
            self._fill(space, costs)
        if shares_results:
            self._share_results()

    def _fill(self, space: str, costs: CostModel) -> None:
        """Make one arena of the space's own buffers, and of as many of the default space as gain and fit."""
        lifetimes, body, typed = self.lifetimes, self.function.body, self.typed
        roots = [
            r for r in self.movable if self._is_packable(r) and self._is_bounded(r) and thread_scope(r.block) is body
        ]
        given = [root for root in roots if root.value.space == space]
        free = [r for r in roots if not r.value.space and r not in typed and self.rule(r) and not _names_its_space(r)]
        others = [one for one in allocations(lifetimes, self.fixed) if one.host not in given]
        capacity = self.options.space_limits[space] - max(space_profiles(lifetimes, others).get(space, [0]))
        sizes = {root: self._size(root) for root in (*given, *free)}
        least = 0 if "0" in self.options.space_limits else 1  # A full default space needs any room that there is.
        gained = {
            r: gain for r, gain in gains(lifetimes, costs, {r: sizes[r] for r in free}, space).items() if gain >= least
        }
        guests = choose(lifetimes, sizes, gained, given, capacity)
        while guests:
            arena, packed = self._arena(given + guests, space)
            if arena.size <= capacity:
                arena.takes_guests = True
                self.fixed |= packed | {root: replace(packed[root], rule=self.rule(root)) for root in guests}
                self.movable = [root for root in self.movable if root not in packed]
                return
            guests.remove(max(reversed(guests), key=lambda root: packed[root].offset + sizes[root]))

    def _share_results(self) -> None:
        """A result that succeeds a buffer of another type is a view of all of an allocation of bytes."""
        for root, result in ((root, one.result) for root, one in self.overlaps.items()):
            is_free = root in self.movable and result in self.movable and self._is_packable(root)
            if is_free and self.spans[result].is_returned and root.block is result.block is self.function.body:
                self.fixed |= self._arena([root, result], root.value.space)[1]
                self.movable = [other for other in self.movable if other not in self.fixed]

    def _as_requested(self, permissions: Permissions) -> Suballocations:
        """Such buffers take no further part in the layout."""
        fixed: Suballocations = {}
        body, limit = self.function.body, self.options.stack_limit or inf
        applies = permissions.storage and self.options.emit == "memref"
        packable = [root for root in self.movable if applies and self._is_packable(root) and self._is_bounded(root)]
        wanted = requested(permissions, self.lifetimes, [r for r in packable if thread_scope(r.block) is body])
        taken = {root for (kind, _), roots in wanted.items() if kind == "OnHeap" for root in roots}
        for (kind, space), roots in wanted.items():
            if kind == "OnStack":
                roots.sort(key=lambda root: self.spans[root].size)
                counts = range(1, len(roots) + 1)
                roots = roots[: bisect_right(counts, limit, key=lambda n: self._arena(roots[:n], space)[0].size)]
            if roots and kind != "OnHeap" and not (kind == "InArena" and self.function.takes_workspace):
                arena, packed = self._arena(roots, space)
                if kind == "OnStack":
                    arena.block, arena.on_stack, limit = body, True, limit - arena.size
                fixed |= {r: replace(packed[r], rule=permissions.storage[r.value.number][2]) for r in roots}
        self.movable = [root for root in self.movable if root not in fixed and root not in taken]
        return fixed

    @cached_property
    def starts(self) -> list[Suballocations]:
        """With buffers in dead arguments; and, if any fit, in unborn results too."""
        in_arguments = self.suballocate(self.dead_arguments(), self.fixed)
        in_results = self.suballocate(self.unborn_results(), in_arguments)
        return [in_arguments] if in_results == in_arguments else [in_arguments, in_results]

    @cached_property
    def separate(self) -> Suballocations:
        """The best layout without an arena."""
        return min(map(self.chain, self.starts), key=lambda suballocations: peak_of(self.lifetimes, suballocations))

    @cached_property
    def least_peak(self) -> int:
        return peak_of(self.lifetimes, self.separate)

    def fits(self, suballocations: Suballocations) -> bool:
        limits = self.options.space_limits
        profiles = space_profiles(self.lifetimes, allocations(self.lifetimes, suballocations)) if limits else {}
        return all(max(live) <= limits.get(space or "0", inf) for space, live in profiles.items())

    def rule(self, root: Root) -> str:
        return next(iter(self.lends.get(root.value.number, ())), "")

    def dead_arguments(self) -> list[Root]:
        """A caller must not be made to copy: a function that is called lends only what it writes anyway."""
        plan, function = self.lifetimes.plan, self.function
        roots = [plan.places[value].root for value in function.arguments]
        roots = [
            r for r in roots if r.writable and self.rule(r) and r.shape is not None and is_dense(layout_of(r), r.shape)
        ]
        if function.is_called and roots:
            written = {
                plan.places[value].root
                for op in self.lifetimes.timeline.ops
                for value in plan.written(op)
                if op in plan.running
            }
            return [root for root in roots if root in written]
        return roots

    def unborn_results(self) -> list[Root]:
        body = self.function.body
        returned = (root for root in self.movable if self.spans[root].is_returned and root.block is body)
        return [root for root in returned if self.rule(root) and is_static(root.shape or ())]

    def suballocate(self, hosts: list[Root], known: Suballocations) -> Suballocations:
        """Move buffers into these, the results and then the largest first, wherever they are free."""
        if not (hosts := sorted((h for h in hosts if h not in known), key=lambda h: self.spans[h].size)):
            return known
        own, body = own_tenancies(self.lifetimes, hosts, self.makes_views), self.function.body
        guests = [r for r in self.movable if r not in known and r not in own and thread_scope(r.block) is body]
        guests.sort(key=lambda root: (not self.spans[root].is_returned, -self.spans[root].size))
        layouts = [known | self._lodge(guests, own, summits=0)]
        if self.is_pressed or self.function.takes_workspace:
            layouts.append(known | self._lodge(guests, own, MOST_SUMMITS))
        return min(layouts, key=lambda layout: peak_of(self.lifetimes, layout)) if layouts[1:] else layouts[0]

    def _lodge(self, guests: list[Root], own: dict[Root, list[Tenancy]], summits: int) -> Suballocations:
        """So many times, a buffer that is live at the summit of those that are left goes first."""
        hosts, floors, found = list(own), {host: Floor() for host in own}, Suballocations()
        for host, tenancies in own.items():
            for tenancy in tenancies:
                floors[host].take(tenancy)
        full = {host: longest_whole(own[host], self.spans[host].size) for host in own}

        def lodge(guest: Root) -> bool:
            span = self.spans[guest]
            first = bisect_left(hosts, span.size, key=lambda host: self.spans[host].size)
            near = hosts[first : first + 8 * HOSTS_TRIED]
            vacant = [host for host in near if not (full[host].start <= span.end and span.start <= full[host].end)]
            for host, size, unit, highest in islice(self._roomy(vacant, guest), HOSTS_TRIED) if vacant else ():
                if (offset := floors[host].lowest_free([Tenancy(span.start, span.end, 0, size)], unit)) <= highest:
                    floors[host].take(Tenancy(span.start, span.end, offset, offset + size))
                    found[guest] = Suballocation(host, int(offset), self.rule(host))
                    return True
            return False

        profile = list(self.lifetimes.profile) if summits else []
        for _ in range(summits):
            time = profile.index(max(profile))
            live = (r for r in guests if r not in found and self.spans[r].start <= time <= self.spans[r].end)
            if (guest := next(filter(lodge, live), None)) is None:
                break
            start, end, size = self.spans[guest].start, self.spans[guest].end + 1, self.spans[guest].size
            profile[start:end] = [live - size for live in profile[start:end]]
        for guest in (guest for guest in guests if guest not in found):
            lodge(guest)
        return found

    def _roomy(self, hosts: list[Root], guest: Root) -> Iterator[tuple[Root, float, int, int]]:
        """Each with the bytes that the guest takes there, the unit of its offset, and its highest offset."""
        element, is_viewed = guest.value.tensor.element, self.makes_views and self._is_packable(guest)
        is_viewed &= not (guest.clamped and may_be_negative(guest.value.sizes))
        for host in (host for host in hosts if host.value.space == guest.value.space):
            is_alike, has_bytes = (host.value.tensor.element == kind for kind in (element, BYTE))
            is_sized = self.makes_views and is_static(host.value.sizes) and self._is_bounded(guest) and element.size
            if is_sized and is_viewed and (has_bytes or (is_alike and guest not in self.typed)):
                size = self._size(guest) + (element_alignment(guest.value) - 1) * has_bytes
                unit = lcm(self.options.alignment or 1, 1 if has_bytes else element.size or 1)
                if size <= self.spans[host].size:
                    yield host, size, unit, self.spans[host].size - size
            elif is_alike and (host.shape == guest.shape or not self._keeps_its_type(guest)):
                room = product(host.value.sizes) - product(guest.value.sizes)
                if isinstance(room, int) and room >= 0:
                    is_exact = is_sized and not self._keeps_its_type(guest)
                    yield host, self._size(guest) if is_exact else inf, 1, 0

    @cached_property
    def typed(self) -> set[Root]:
        return set(typed_roots(self.lifetimes))

    def chain(self, known: Suballocations) -> Suballocations:
        """A buffer outside the arena succeeds one of its size that has just died, which cannot raise the peak."""
        suballocations, hosts = dict(known), {suballocation.host for suballocation in known.values()}
        births = sorted(allocation.start for allocation in allocations(self.lifetimes, known))
        dead: dict[object, list[tuple[int, Root]]] = defaultdict(list)
        for root in sorted(self.movable, key=lambda root: self.spans[root].start):
            span = self.spans[root]
            if root in known or root in hosts or span.block is not root.block or not self.rule(root):
                continue
            count = root.shape if self._keeps_its_type(root) else product(root.shape or ())
            alike = dead[root.block, root.value.tensor.element, root.value.space, count]
            before = bisect_left(births, span.start)
            alike[:] = [entry for entry in alike if not before or entry[0] >= births[before - 1]]
            entry = next((entry for entry in alike if entry[0] < span.start), None)
            if entry:
                alike.remove(entry)
                suballocations[root] = Suballocation(entry[1], 0, self.rule(root))
            alike.append((span.end, entry[1] if entry else root))
        return suballocations

    def _is_packable(self, root: Root) -> bool:
        span = self.spans[root]
        if root in self.compared or span.is_returned or self._keeps_its_type(root) or self._room(root) is None:
            return False
        return self._size(root) < 2**48

    def _keeps_its_type(self, root: Root) -> bool:
        """Neither loop fusion nor the emulation of types under a byte can follow a view. A workspace needs views."""
        is_narrow = _NARROW.fullmatch(root.value.tensor.element.text)
        return bool(is_narrow or self.options.fusion_safe) and not self.function.takes_workspace

    def _room(self, root: Root) -> Index | None:
        """A size that a branch may guard is not asked for on entry, unless it has a bound."""
        if root not in self._rooms:
            is_known = self.options.emit == "memref" or is_static(root.shape or ())
            room = self.lifetimes.plan.room(root) if is_known else None
            self._rooms[root] = room if isinstance(room, int) or not _is_guarded(root.value.block) else None
        return self._rooms[root]

    def _is_bounded(self, root: Root) -> bool:
        return isinstance(self._room(root), int)

    def _size(self, root: Root) -> int:
        return room if isinstance(room := self._room(root), int) else self.spans[root].size

    def with_workspace(self) -> Plan:
        suballocations = self.chain(self.pack(self.starts[0], self.lifetimes.timeline.length))
        pass_arenas(self.lifetimes, suballocations)
        plan = self.finished(suballocations)
        plan.workspace = next((arena for arena in plan.arenas() if (arena.passed_at, arena.space) == (0, None)), None)
        return plan

    def arena_ends(self) -> list[int]:
        outside = [span for root, span in self.lifetimes.own.items() if not self._is_packable(root)]
        largest = sorted(outside, key=lambda span: -span.size)[:ENDS_TRIED]
        earliest = min((span.start for span in outside), default=self.lifetimes.timeline.length)
        ends = {self.lifetimes.timeline.length, earliest, *(span.start for span in largest)}
        end = largest[0].start if largest else 0
        for _ in range(RETREATS):  # A large buffer that outlives the arena would be live beside all of it.
            survivors = (span for span in self.lifetimes.own.values() if span.start < end <= span.end)
            if survivor := max(survivors, key=lambda span: span.size, default=None):
                ends.add(end := survivor.start)
        return sorted(ends, reverse=True)

    def pack(self, known: Suballocations, end: int, sketch: bool = False) -> Suballocations:
        """Move the buffers that die before `end` into arenas. A sketch has the least size and no offsets."""
        suballocations, hosts = dict(known), {suballocation.host for suballocation in known.values()}
        groups: dict[tuple[Block, str | None, bool], list[Root]] = defaultdict(list)
        for root in self.movable:
            if self._is_packable(root) and root not in known and root not in hosts and self.spans[root].end < end:
                is_passed = self.function.takes_workspace and self._is_bounded(root)
                groups[thread_scope(root.block), root.value.space, is_passed].append(root)
        spare = {} if sketch else self._spare(known, end)
        for (_, space, is_passed), roots in groups.items():
            if len(roots) < FEWEST_BUFFERS and sum(map(self._size, roots)) < FEWEST_BYTES:
                roots = [root for root in roots if self._is_bounded(root) or self._hoisting_rule(root)]
            if len(roots) > 1 or is_passed or any(map(self._hoisting_rule, roots)):
                suballocations |= self._arena(roots, space, sketch, spare.get(space, inf))[1]
        return suballocations

    def _spare(self, known: Suballocations, end: int) -> dict[str | None, float]:
        """The bytes that the limits leave in each memory space, if no arena has a gap."""
        limit, limits = self.options.memory_limit, self.options.space_limits
        if limit is None and not limits:
            return {}
        sketch = self.chain(self.pack(known, end, sketch=True))
        if self.function.takes_workspace:
            pass_arenas(self.lifetimes, sketch)
        in_all = inf if limit is None else limit - peak_of(self.lifetimes, sketch)
        profiles = space_profiles(self.lifetimes, allocations(self.lifetimes, sketch))
        return {space: min(in_all, limits.get(space or "0", inf) - max(live)) for space, live in profiles.items()}

    def _arena(
        self, roots: list[Root], space: str | None, sketch: bool = False, spare: float = inf
    ) -> tuple[Arena, Suballocations]:
        arena = Arena(_home([b for root in roots for b in (root.block, self.spans[root].block)]), space)
        unit = self.options.alignment or 1
        while unit < max(root.value.tensor.element.size or 1 for root in roots):
            unit *= 2
        arena.unit = unit
        is_bounded = all(map(self._is_bounded, roots))
        bundles = self._bundles(roots, unit, is_bounded)
        hulls = [bundle.hull for bundle in bundles]
        taken = [(t.start, t.end, int(t.high - t.low)) for bundle in bundles for t in bundle.tenancies]
        offsets, arena.size = [0] * len(hulls), max(live_bytes(taken, self.lifetimes.timeline.length))
        if not sketch:
            room = int(arena.size + spare) // unit if 0 <= spare < inf else None
            offsets = pack_bundles(bundles, unit, self.options.budget, room, by_hulls=not is_bounded)
            arena.size = height(hulls, offsets)
        starts: list[tuple[Index, ...]] = [()] * len(hulls)
        if not sketch and not is_bounded:
            rooms = (self._room(max(bundle.members, key=self._size)) or 0 for bundle in bundles)
            padded = [self.function.sizes.integers.formulas.padded(room, unit) for room in rooms]
            starts, arena.ends = stack(hulls, offsets, padded)
            if (most := max(bounds(end)[1] for end in arena.ends)) < inf:  # Then the peak is printed as a bound.
                arena.size = int(most)
        return arena, {
            root: Suballocation(arena, offset + within, bundle.rules.get(root) or self._hoisting_rule(root), start)
            for bundle, offset, start in zip(bundles, offsets, starts, strict=True)
            for root, within in bundle.members.items()
        }

    def _bundles(self, roots: list[Root], unit: int, is_bounded: bool) -> list[Bundle]:
        items = {root: Item(self.spans[root].start, self.spans[root].end, self._size(root)) for root in roots}
        ties = {r: one for r, one in self.overlaps.items() if r in items and one.result in items}
        ties = {source: one for source, one in ties.items() if is_bounded or one.steps == 1}
        bundles: dict[Root, Bundle] = {}
        tied, alike = {*ties, *(one.result for one in ties.values())}, defaultdict(list)
        for root in self.rivals.homes.keys() & items.keys() - tied if self.permissions.arms else ():
            alike[self._is_bounded(root) or self._room(root)].append(root)
        for some in alike.values():
            for group in self.rivals.groups(sorted(some, key=lambda root: root.value.number)):
                arms = (self.rivals.arm_without(*pair) for pair in pairwise(group))
                rules = [self.permissions.arms.get(arm.owner.number) if arm and arm.owner else None for arm in arms]
                if all(rules):
                    relayed = self.rivals.relay(group, [items[root] for root in group])
                    tenancies = [Tenancy(start, end, 0, size) for start, end, size in relayed]
                    named = {root: own[0] for root, own in zip(group, rules, strict=False) if own}
                    bundles |= dict.fromkeys(group, Bundle(dict.fromkeys(group, 0), tenancies, named))
        for root in sorted(roots, key=lambda root: self.spans[root].start) if ties else roots:
            start, end, size = items[root]
            bundle = bundles.setdefault(root, Bundle({root: 0}, [Tenancy(start, end, 0, size)]))
            if one := ties.get(root):
                bundle.pass_on(root, one.result, end, items[one.result], -(-one.distance // unit) * unit, one.rule)
                bundles[one.result] = bundle
        return list(dict.fromkeys(bundles.values()))

    def _hoisting_rule(self, root: Root) -> str:
        """The one by which a buffer of varying size leaves its loop, if it can."""
        rules = self.permissions.at_bound.get(root.value.number)
        varies = rules and not is_static(root.value.sizes) and _home([root.block]) is not root.block
        return rules[0] if rules and varies else ""

    def finished(self, suballocations: Suballocations) -> Plan:
        steps = {
            one.op: one.steps
            for source, one in self.overlaps.items()
            if one.steps > 1 and one.result in suballocations and source in suballocations
            if suballocations[one.result].rule == one.rule
        }
        return replace(
            self.lifetimes.plan, suballocations=suballocations, steps=steps, alignment=self.options.alignment
        )


def _names_its_space(root: Root) -> bool:
    return bool((op := root.value.owner) and op.source and "memory_space" in op.source.attributes)


def _is_guarded(block: Block | None) -> bool:
    while block and block.owner:
        if isinstance(block.owner.behaviour, Branch) or block.owner.name == "scf.while":
            return True
        block = block.parent
    return False


def _home(blocks: Collection[Block]) -> Block:
    """The innermost block around all of these that no sequential loop repeats."""
    home = next(iter(blocks))
    for block in dict.fromkeys(blocks):
        while not home.encloses(block) and home.parent:
            home = home.parent
    owner: Op | None = home.owner
    while owner and owner.block and not is_parallel(owner):
        home, owner = owner.block if repeats(owner) else home, owner.block.owner
    return home

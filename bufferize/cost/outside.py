"""What calls, the program's own allocations and functions without tensors use. No plan of their user changes it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from bufferize.cost.buffers import ON_HEAP, ON_STACK, OwnBuffers, gives_pointer, is_left
from bufferize.cost.trips import SCOPE, Numbers, Trips, is_once, trips_of
from bufferize.cost.usages import beside, either, holding, in_turn, joined, off_stack, repeated, with_depth
from bufferize.cost.work import CostModel
from ir_bridge.ir.attributes import string
from ir_bridge.ir.graphs import components
from ir_bridge.ir.ops import Block, Op, walk
from ir_bridge.model.behaviour import Call
from ir_bridge.model.calls import C_ALLOCATORS, CALLS_ONCE, callee_name
from ir_bridge.model.effects import awaited_by, base_of, runs_at_once
from ir_bridge.model.function import Usage
from ir_bridge.model.memory import Memory

_ENDLESS = Trips(None, False, False)


def outside_usages(costs: CostModel, planned: Mapping[Op, Usage]) -> dict[Op, Usage]:
    """By op. `planned` has the functions whose plans are known."""
    function, found = costs.function, dict[Op, Usage]()
    outside = Outside(function.module, function.memory, function.settings, costs.price, planned)
    numbers = Numbers(function)
    for op in function.ops:
        if isinstance(op.behaviour, Call):  # The caller's plan has the tensors, and its recursion is counted later.
            callee = function.memory.symbols[string(op, "callee")]
            usage = planned.get(callee) or (Usage() if callee.blocks else outside.own(op, numbers))
        elif op.behaviour is None:
            usage = outside.of(op, numbers) if outside.matters([op, *walk(op.blocks)]) else Usage()
        elif (shared := [block for block in op.blocks if block.owner is not op]) and outside.matters(walk(shared)):
            body = in_turn(outside.block(block, numbers) for block in shared)
            usage = outside.repeated(body, trips_of(function, op), op)
        else:
            usage = outside.own(op, numbers) if op.regions and any(map(is_left, op.results)) else Usage()
        if any(usage):
            found[op] = usage
    return found


@dataclass
class Outside(OwnBuffers):
    planned: Mapping[Op, Usage]
    _known: dict[Op, Usage] = field(default_factory=dict)

    def matters(self, ops: Iterable[Op]) -> bool:
        calls = self.memory.calls
        return any(
            op.name in ON_HEAP or op.name in ON_STACK or op.has_tensors or calls.targets(op) or calls.callbacks(op)
            for op in ops
        )

    def function(self, callee: Op) -> Usage:
        """One call of it. One that is still to be planned is in a recursion with the caller."""
        if callee in self.planned:
            return self.planned[callee]
        if not self._is_plain(callee):
            return Usage(recurs=frozenset([callee])) if callee.blocks else Usage()
        if callee not in self._known:
            for members in components([callee], self._uncounted_callees):
                self._count(members)
        return self._known[callee]

    def _is_plain(self, function: Op) -> bool:
        return bool(function.blocks) and not (function.has_tensors and function.name == "func.func")

    def _uncounted_callees(self, function: Op) -> list[Op]:
        return [one for one in self.memory.calls.called_in(function) if self._is_plain(one) and one not in self._known]

    def _count(self, members: list[Op]) -> None:
        self._known |= {member: Usage(recurs=frozenset([member])) for member in members}
        usages = [off_stack(self._region(member.regions[0], Numbers())) for member in members]
        if any(not usage.recurs.isdisjoint(members) for usage in usages):
            held = max(usage.held + usage.kept + sum(usage.returned) for usage in usages)
            spaces = {space for usage in usages for space, most in usage.spaces if most}
            usages = with_depth(usages, members, held, spaces, self.module.locate(members[0]))
        self._known |= dict(zip(members, usages, strict=True))

    def of(self, op: Op, numbers: Numbers) -> Usage:
        """Of an op that is not described, with all that it contains."""
        own = self.own(op, numbers)
        if not op.regions or op.name.endswith((".func", ".module")):
            return own
        trips, regions = numbers.trips(op), []
        for region in op.regions:  # Without a frame for a comprehension or `_region`: regions nest deeply.
            regions.append(self.block(region[0], numbers) if len(region) == 1 else self._region(region, numbers))
        if is_once(op) and op.name.startswith(("scf.", "affine.", "memref.")) and op.name != "scf.reduce":
            inner = either(regions)
            return off_stack(inner) if op.name == SCOPE else inner
        handed = _recycled(op, regions[0], self.memory) if op.name in ("scf.for", "affine.for") else ()
        if any(handed):  # The buffer of the iteration before is live beside the new one.
            body = regions[0]
            body = body._replace(kept=body.kept + sum(body.returned) - sum(handed), returned=())
            looped = self.repeated(beside(body, sum(handed), body.spaces), trips, op)
            return looped._replace(returned=handed)
        return in_turn([own, self.repeated(in_turn(regions), trips, op)])

    def own(self, op: Op, numbers: Numbers) -> Usage:
        """Without its regions."""
        if op.name in ON_HEAP or op.name in ON_STACK:
            return self.allocation(op, numbers)
        calls = self.memory.calls
        targets, callbacks = calls.targets(op), calls.callbacks(op)
        if callee_name(op) in C_ALLOCATORS and not any(target.blocks for target in targets) and gives_pointer(op):
            return self.allocation(op, numbers)
        if op.name == "async.call":  # Unless it is awaited at once, it may go on beside all that follows.
            usage, block = either([*map(self.function, targets)]), op.block.ops if op.block else [op]
            return usage if awaited_by(op, block[block.index(op) + 1 :][:1]) else usage._replace(kept=usage.peak)
        is_seen = op.name in CALLS_ONCE and targets and all(target.blocks for target in targets)
        usage = either([*map(self.function, targets)]) if is_seen else self.results(op, numbers)
        if is_seen and op.has_tensors:  # The call stays on tensors, so nobody frees what it returns.
            usage = in_turn([usage])
        if others := [one for one in (*callbacks, *(() if is_seen else targets)) if one.blocks]:
            again = self.repeated(in_turn([either([*map(self.function, others)])]), _ENDLESS, op)
            return in_turn([usage, again])
        return usage

    def block(self, block: Block, numbers: Numbers) -> Usage:
        """Its `returned` has the allocations that its terminator surely hands on."""
        total, until = Usage(), Counter[Op | None]()
        handed = [base_of(value) for value in block.terminator.operands] if block.ops else []
        returned, lasting = [0] * len(handed), Usage()
        for op in block.ops:
            numbers.note(op)
            if any(usage := self.of(op, numbers)):
                total = joined(total, beside(usage, lasting.peak, lasting.spaces))
                lasting = holding(lasting, usage.kept + usage.stack + sum(usage.returned), usage.spaces)
                total = total._replace(kept=total.kept + usage.kept, stack=total.stack + usage.stack)
                for value, size in zip(op.results, usage.returned, strict=False):
                    if size and (free := self.memory.freed_at(value, block)):
                        until[free] += size
                    elif value in handed:
                        returned[handed.index(value)] = size
                    else:
                        total = total._replace(kept=total.kept + size)
                if op.regions and not runs_at_once(op):  # It may do all that at any time, until it is awaited.
                    rest = max(0, usage.peak - usage.kept - usage.stack - sum(usage.returned))
                    lasting = holding(lasting, rest, usage.spaces)
                    until[awaited_by(op, block.ops)] += rest
            lasting = holding(lasting, -until[op], ()) if op in until else lasting
        return total._replace(returned=tuple(returned) if any(returned) else (), stack=total.stack + until[None])

    def _region(self, blocks: list[Block], numbers: Numbers) -> Usage:
        """A block in a circle of branches may run any number of times."""
        if len(blocks) == 1:
            return self.block(blocks[0], numbers)
        parts = []
        for members in reversed(components(blocks, lambda block: block.terminator.successors)):
            usage = in_turn(self.block(block, numbers) for block in members)
            is_loop = len(members) > 1 or members[0] in members[0].terminator.successors
            parts.append(self.repeated(usage, _ENDLESS, members[-1].terminator) if is_loop else usage)
        return in_turn(parts)

    def repeated(self, usage: Usage, trips: Trips, loop: Op) -> Usage:
        return repeated(usage, trips, loop, self.module.locate(loop), self.settings.threads)


def recycles(loop: Op, slot: int, memory: Memory) -> bool:
    """Whether each iteration frees the memref that the one before has yielded in this slot."""
    arguments = loop.body.arguments[-len(loop.results) :]
    return loop.name in ("scf.for", "affine.for") and bool(memory.freed_at(arguments[slot], loop.body))


def _recycled(loop: Op, body: Usage, memory: Memory) -> tuple[int, ...]:
    return tuple(size and size * recycles(loop, slot, memory) for slot, size in enumerate(body.returned))

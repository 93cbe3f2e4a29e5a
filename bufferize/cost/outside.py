"""What calls, the program's own allocations and functions without tensors use. No plan of their user changes it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from math import inf, prod

from bufferize.cost.trips import SCOPE, Numbers, Trips, crowding, is_once, piling_up, trips_of
from bufferize.cost.work import LARGEST, UNKNOWN_ELEMENT, UNKNOWN_SIZE, UNKNOWN_TRIPS, CostModel, elements_needed
from bufferize.options import Work
from ir_bridge.ir.attributes import string
from ir_bridge.ir.errors import SourceLocation
from ir_bridge.ir.graphs import components
from ir_bridge.ir.ops import Block, Op, Value, walk
from ir_bridge.ir.types import MemRefType, TensorType
from ir_bridge.mlir.bindings import ir
from ir_bridge.mlir.read import Module, plain_type
from ir_bridge.model.behaviour import Call
from ir_bridge.model.calls import C_ALLOCATORS, CALLS_ONCE, callee_name
from ir_bridge.model.effects import awaited_by, base_of, runs_at_once
from ir_bridge.model.function import Unbounded, Usage
from ir_bridge.model.indices import Index
from ir_bridge.model.memory import Memory, memrefs
from ir_bridge.model.settings import Settings

ON_HEAP = ("memref.alloc", "memref.realloc", "bufferization.clone", "gpu.alloc")
ON_STACK = ("memref.alloca", "llvm.alloca")
_NO_NEW_TENSOR = (
    *("scf.", "affine.", "arith.constant", "arith.select", "bufferization.to_tensor", "tensor.cast"),
    *("tensor.extract_slice", "tensor.collapse_shape", "tensor.expand_shape"),
)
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
            usage = outside.repeated(
                _in_turn(outside.block(block, numbers) for block in shared), trips_of(function, op), op
            )
        else:
            usage = outside.own(op, numbers) if op.regions and any(map(_is_left, op.results)) else Usage()
        if any(usage):
            found[op] = usage
    return found


@dataclass
class Outside:
    module: Module
    memory: Memory
    settings: Settings
    price: Callable[[Work], int]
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
        usages = [_off_stack(self._region(member.regions[0], member, Numbers())) for member in members]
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
            regions.append(self.block(region[0], numbers) if len(region) == 1 else self._region(region, op, numbers))
        if is_once(op) and op.name.startswith(("scf.", "affine.", "memref.")) and op.name != "scf.reduce":
            inner = _either(regions)
            return _off_stack(inner) if op.name == SCOPE else inner
        handed = _recycled(op, regions[0], self.memory) if op.name in ("scf.for", "affine.for") else ()
        if any(handed):  # The buffer of the iteration before is live beside the new one.
            body = regions[0]
            body = body._replace(kept=body.kept + sum(body.returned) - sum(handed), returned=())
            looped = self.repeated(_beside(body, sum(handed), body.spaces), trips, op)
            return looped._replace(returned=handed)
        return _in_turn([own, self.repeated(_in_turn(regions), trips, op)])

    def own(self, op: Op, numbers: Numbers) -> Usage:
        """Without its regions."""
        if op.name in ON_HEAP or op.name in ON_STACK:
            return self._allocation(op, numbers)
        calls = self.memory.calls
        targets, callbacks = calls.targets(op), calls.callbacks(op)
        if callee_name(op) in C_ALLOCATORS and not any(target.blocks for target in targets) and _gives_pointer(op):
            return self._allocation(op, numbers)
        is_seen = op.name in CALLS_ONCE and targets and all(target.blocks for target in targets)
        usage = _either([*map(self.function, targets)]) if is_seen else self._results(op, numbers)
        if is_seen and op.has_tensors:  # The call stays on tensors, so nobody frees what it returns.
            usage = _in_turn([usage])
        if others := [one for one in (*callbacks, *(() if is_seen else targets)) if one.blocks]:
            again = self.repeated(_in_turn([_either([*map(self.function, others)])]), _ENDLESS, op)
            return _in_turn([usage, again])
        return usage

    def _results(self, op: Op, numbers: Numbers) -> Usage:
        """Of code that we do not see: a tensor that stays one, or a memref that the program frees."""
        is_call = op.name in CALLS_ONCE
        lent = [value for value in memrefs(op.results) if is_call and self.memory.fate([value]).is_freed]
        left = [value for value in op.results if _is_left(value) and not op.name.startswith(_NO_NEW_TENSOR)]
        if not (lent or left):
            return Usage()
        parts = {value: self._buffer(op, value, numbers, ()) for value in (*lent, *left)}
        returned = tuple(parts[value].peak if value in lent else 0 for value in op.results)
        total = _in_turn(parts.values())
        return total._replace(returned=returned, kept=total.kept - sum(returned))

    def _allocation(self, op: Op, numbers: Numbers) -> Usage:
        if op.name == "llvm.alloca":
            count, size = _most(op.operands[0], numbers), _llvm_size(op.attributes["elem_type"].value)
            usage = self._sized(op, None, count * size if count < inf and size is not None else inf, UNKNOWN_SIZE)
        elif op.name in CALLS_ONCE:
            factors = [_most(value, numbers) for value in op.operands[C_ALLOCATORS[callee_name(op)]]]
            usage = self._sized(op, None, inf if inf in factors else prod(factors), UNKNOWN_SIZE)
        else:
            sizes = {"memref.realloc": op.operands[1:], "bufferization.clone": []}.get(op.name, op.operands)
            given = [numbers.scalars.index(value) for value in sizes if value.type.text == "index"]
            usage = self._buffer(op, op.result, numbers, given)
        size = usage.peak
        price = self.price(Work(usage.spaces[0][0], allocated=size, allocations=1))
        usage = usage._replace(allocations=1, allocated=size, price=price)
        return usage._replace(kept=0, stack=size) if op.name in ON_STACK else usage._replace(kept=0, returned=(size,))

    def _buffer(self, op: Op, value: Value, numbers: Numbers, given: Sequence[Index]) -> Usage:
        kind, dynamic = value.type, iter(given)
        assert isinstance(kind, (MemRefType, TensorType))
        declared = (None,) if kind.shape is None else kind.shape
        known = (next(dynamic, None) if size is None else size for size in declared)
        sizes = [inf if size is None else max(0, numbers.most(size)) for size in known]
        shape = tuple(UNKNOWN_SIZE if size == inf else int(size) for size in sizes)
        count, is_bounded = prod(shape), inf not in sizes and kind.element.size is not None
        if isinstance(kind, MemRefType) and not kind.is_identity and count:
            spanned = elements_needed(kind.layout, shape)
            count, is_bounded = spanned or count, is_bounded and (bool(spanned) or op.name == "bufferization.clone")
        size = min(LARGEST, count * (kind.element.size or UNKNOWN_ELEMENT))
        space = kind.space if isinstance(kind, MemRefType) else self.settings.memory_space(kind)
        return self._sized(op, space, size if is_bounded else inf, size)

    def _sized(self, op: Op, space: str | None, most: float, estimate: int) -> Usage:
        size = estimate if most == inf else int(most)
        usage = Usage(peak=size, kept=size, spaces=((space, size),))
        if most < inf:
            return usage
        remedy = "give it a static shape and layout, or bound its sizes with --max-dim or arith.minsi"
        fact = f"the size of this '{op.name}' is not known"
        return usage._replace(unbounded=(Unbounded(self.module.locate(op), fact, remedy, frozenset([space])),))

    def block(self, block: Block, numbers: Numbers) -> Usage:
        """Its `returned` has the allocations that its terminator surely hands on."""
        total, until = Usage(), Counter[Op | None]()
        handed = [base_of(value) for value in block.terminator.operands] if block.ops else []
        returned, lasting = [0] * len(handed), Usage()
        for op in block.ops:
            numbers.note(op)
            if any(usage := self.of(op, numbers)):
                total = _joined(total, _beside(usage, lasting.peak, lasting.spaces))
                lasting = _holding(lasting, usage.kept + usage.stack + sum(usage.returned), usage.spaces)
                total = total._replace(kept=total.kept + usage.kept, stack=total.stack + usage.stack)
                for value, size in zip(op.results, usage.returned, strict=False):
                    if size and (free := self.memory.freed_at(value, block)):
                        until[free] += size
                    elif value in handed:
                        returned[handed.index(value)] = size
                    else:
                        total = total._replace(kept=total.kept + size)
                if op.regions and not runs_at_once(op):  # It may do all that at any time, until it is awaited.
                    rest, waiter = (
                        usage.peak - usage.kept - usage.stack - sum(usage.returned),
                        awaited_by(op, block.ops),
                    )
                    lasting = _holding(lasting, max(0, rest), usage.spaces)
                    until[waiter] += max(0, rest)
            lasting = _holding(lasting, -until[op], ()) if op in until else lasting
        return total._replace(returned=tuple(returned) if any(returned) else (), stack=total.stack + until[None])

    def _region(self, blocks: list[Block], owner: Op, numbers: Numbers) -> Usage:
        """A block in a circle of branches may run any number of times."""
        if len(blocks) == 1:
            return self.block(blocks[0], numbers)
        parts = []
        for members in reversed(components(blocks, lambda block: block.terminator.successors)):
            usage = _in_turn(self.block(block, numbers) for block in members)
            is_loop = len(members) > 1 or members[0] in members[0].terminator.successors
            parts.append(self.repeated(usage, _ENDLESS, members[-1].terminator) if is_loop else usage)
        return _in_turn(parts)

    def repeated(self, usage: Usage, trips: Trips, loop: Op) -> Usage:
        """`usage` returns nothing."""
        if trips.most == 0 or not any(usage):
            return Usage()
        times, at_once, left = trips.estimate, trips.at_once(self.settings.threads), usage.kept + usage.stack
        passing, spaces = usage.peak - left, [space for space, most in usage.spaces if most]
        reasons = list(usage.unbounded)
        if left and trips.most is None:
            reasons.append(piling_up(loop, self.module.locate(loop), left, spaces))
        if passing and at_once is None:
            reasons.append(crowding(loop, self.module.locate(loop), passing, spaces))
        width = at_once or UNKNOWN_TRIPS
        peak = min(LARGEST, width * passing + times * left)
        return (
            Usage()
            .plus(usage, times)
            ._replace(
                peak=peak,
                kept=min(LARGEST, times * usage.kept),
                stack=min(LARGEST, times * usage.stack),
                spaces=tuple(
                    (space, min(peak, width * most + (times - 1) * min(most, left))) for space, most in usage.spaces
                ),
                unbounded=tuple(reasons),
                recurs=usage.recurs,
                held=usage.held + (times - 1) * left + (width - 1) * passing if usage.recurs else 0,
                is_assumed=usage.is_assumed or (not trips.is_exact and any(usage[:3])),
            )
        )


def with_depth(
    usages: list[Usage], members: list[Op], held: int, spaces: Iterable[str | None], where: SourceLocation
) -> list[Usage]:
    """Of functions that call each other, while each level holds so many bytes. Levels count as unknown trips do."""
    whole, piled, spaces = _either(usages), UNKNOWN_TRIPS * held, frozenset(spaces)
    fact = f"each level of this recursion holds {held:,} more bytes, and its depth has no bound"
    reasons = (Unbounded(where, fact, "write it as a loop", spaces),) * bool(held)
    shared = {
        "peak": whole.peak + piled,
        "kept": whole.kept * UNKNOWN_TRIPS,
        "spaces": tuple((space, most + piled * (space in spaces)) for space, most in whole.spaces),
        "unbounded": whole.unbounded + reasons,
        "recurs": (open_ := whole.recurs.difference(members)),
        "held": whole.held if open_ else 0,
        "is_assumed": any(whole[:3]),
    }
    return [usage._replace(**shared) for usage in usages]  # type: ignore[arg-type]


def recycles(loop: Op, slot: int, memory: Memory) -> bool:
    """Whether each iteration frees the memref that the one before has yielded in this slot."""
    arguments = loop.body.arguments[-len(loop.results) :]
    return loop.name in ("scf.for", "affine.for") and bool(memory.freed_at(arguments[slot], loop.body))


def _recycled(loop: Op, body: Usage, memory: Memory) -> tuple[int, ...]:
    return tuple(size and size * recycles(loop, slot, memory) for slot, size in enumerate(body.returned))


def _is_left(value: Value) -> bool:
    return isinstance(value.type, TensorType) and not value.buffered


def _off_stack(usage: Usage) -> Usage:
    return usage._replace(stack=0)


def _holding(lasting: Usage, size: int, spaces: Iterable[tuple[str | None, int]]) -> Usage:
    """With so many more bytes, which may lie in any of these spaces."""
    peak, held = lasting.peak + size, Counter(dict(lasting.spaces))
    held.update({space: min(most, size) for space, most in spaces})
    return Usage(peak=peak, spaces=tuple((space, min(most, peak)) for space, most in held.items()))


def _beside(usage: Usage, size: int, spaces: Iterable[tuple[str | None, int]]) -> Usage:
    """While so many other bytes are allocated."""
    held = Counter(dict(usage.spaces))
    held.update({space: min(most, size) for space, most in spaces})
    return usage._replace(
        peak=usage.peak + size, spaces=tuple(held.items()), held=usage.held + size * bool(usage.recurs)
    )


def _joined(first: Usage, second: Usage) -> Usage:
    """The work of both, and the higher of their peaks. What is left afterwards is the first's."""
    spaces = dict(first.spaces)
    spaces |= {space: max(most, spaces.get(space, 0)) for space, most in second.spaces}
    return first.plus(second, 1)._replace(
        peak=max(first.peak, second.peak),
        spaces=tuple(spaces.items()),
        unbounded=tuple(dict.fromkeys(first.unbounded + second.unbounded)),
        recurs=first.recurs | second.recurs,
        held=max(first.held, second.held),
        is_assumed=first.is_assumed or second.is_assumed,
    )


def _either(usages: Sequence[Usage]) -> Usage:
    """Only one of them runs, though each counts as taken."""
    total = usages[0] if usages else Usage()
    for usage in usages[1:]:
        returned = tuple(map(max, zip_longest(total.returned, usage.returned, fillvalue=0)))
        kept, stack = max(total.kept, usage.kept), max(total.stack, usage.stack)
        total = _joined(total, usage)._replace(returned=returned, kept=kept, stack=stack)
    return total


def _in_turn(usages: Iterable[Usage]) -> Usage:
    """One after the other, and nobody frees what they return."""
    total = lasting = Usage()
    for usage in filter(any, usages):
        kept = usage.kept + sum(usage.returned)
        total = _joined(total, _beside(usage, lasting.peak, lasting.spaces))
        total = total._replace(kept=total.kept + kept, stack=total.stack + usage.stack)
        lasting = _holding(lasting, kept + usage.stack, usage.spaces)
    return total


def _gives_pointer(op: Op) -> bool:
    return len(op.results) == 1 and op.result.type.text.startswith("!llvm.ptr")


def _most(count: Value, numbers: Numbers) -> float:
    if count.owner and count.owner.name == "llvm.mlir.constant":
        return int(count.owner.attributes["value"])
    return numbers.most(numbers.scalars.index(count))


def _llvm_size(element: object) -> int | None:
    """Of a builtin type, a pointer, or arrays of those. A pointer counts as 64 bits."""
    text, count = str(element), 1
    while found := re.fullmatch(r"(?:!llvm\.)?array<(\d+) x (.*)>", text):
        count, text = count * int(found[1]), found[2]
    if re.fullmatch(r"(!llvm\.)?ptr(<\d+>)?", text):
        return 8 * count
    kind = None if text.startswith(("!", "struct")) else plain_type(ir.Type.parse(f"tensor<{text}>", element.context))  # type: ignore[attr-defined]
    return count * kind.element.size if isinstance(kind, TensorType) and kind.element.size else None

"""For each memref of an emitted function, the allocations that it may be a view of."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Block, Op, Value, used_values, walk
from ir_bridge.ir.types import MemRefType
from ir_bridge.mlir.build import SAME
from ir_bridge.model.behaviour import Branch, Call, Loop
from ir_bridge.model.effects import MEMREF_VIEWS, runs_at_once

# After these a buffer can be reached in ways that we cannot follow.
_LEAKS = ("memref.extract_aligned_pointer_as_index", "builtin.unrealized_conversion_cast")


class Channel(NamedTuple):
    """Lists of values that control flow passes to one another. The last `width` entries of each correspond."""

    senders: list[Op]  # Their operands.
    blocks: list[Block]  # Their arguments.
    has_results: bool
    width: int


def channels(op: Op) -> list[Channel]:
    if isinstance(op.behaviour, Branch):
        return [Channel([block.terminator for block in op.blocks], [], True, len(op.results))]
    if not isinstance(op.behaviour, Loop) or op.behaviour.parallel:
        return []
    if op.name == "scf.while":
        before, after = op.blocks
        return [
            Channel([op, after.terminator], [before], False, len(before.arguments)),
            Channel([before.terminator], [after], True, len(after.arguments)),
        ]
    return [Channel([op, op.body.terminator], [op.body], True, len(op.results))]


def _givers_first(channel: Channel) -> Iterable[int]:
    """Its slots, so that one pass takes a buffer all the way down a delay line."""
    slots = range(-channel.width, 0)
    received = {block.arguments[slot]: [slot] for block in channel.blocks for slot in slots}
    return post_order(slots, lambda slot: received.get(channel.senders[-1].operands[slot], ()))


class Sites:
    def __init__(
        self, body: Block, allocated: Collection[Value], lent: Collection[Value], freed: Collection[Value]
    ) -> None:
        """`lent` has the memrefs that the program gets of tensors, and `freed` those that it or a callee frees."""
        self.body, self.allocated = body, allocated
        self.of: dict[Value, frozenset[Value]] = {}
        self.bases: dict[Value, Value] = {}  # Of the values that are certainly views of another.
        self.homes: dict[Value, Block] = {}  # Where each allocation is made.
        self.leaked: set[Value] = set()
        self.freed: set[Value] = set()  # By the program itself, or by whoever bufferizes the tensors that are left.
        self._used_later: set[Value] = set()
        self._changed = True
        while self._changed:
            self._changed = False
            self._block(body)
        self.freed |= self.reached(freed)
        # The plan keeps a tensor for just as long as such a region needs it. It knows no such end for a memref.
        self.leaked |= self._used_later & self.reached(lent)

    def reached(self, values: Collection[Value]) -> frozenset[Value]:
        return frozenset().union(*(self.of[value] for value in values if value in self.of))

    def _note(self, value: Value, sites: frozenset[Value], flows_back: bool = False) -> None:
        if isinstance(value.type, MemRefType) and not sites <= (known := self.of.get(value, frozenset())):
            self.of[value] = known | sites
            self._changed |= flows_back

    def _block(self, block: Block) -> None:
        for op in block.ops:
            if op.regions and not runs_at_once(op):
                self._used_later |= self.reached(list(used_values(op)))
            if op.results and op.result in self.allocated:
                self.of[op.result], self.homes[op.result] = frozenset(op.results), block
            elif op.name in MEMREF_VIEWS or op.name == SAME:
                self.bases[op.result] = self.bases.get(op.operands[0], op.operands[0])
                self._note(op.result, self.reached(op.operands[:1]))
            elif isinstance(op.behaviour, Call):
                self._call(op, op.behaviour, block)
            elif op.behaviour:
                self._pass(op, flows_back=False)
                for inner in op.blocks:
                    self._block(inner)
                self._pass(op, flows_back=True)
            elif not op.name.startswith("linalg."):
                self._other(op)

    def _pass(self, op: Op, flows_back: bool) -> None:
        for channel in channels(op):
            for slot in _givers_first(channel):
                sites = self.reached([sender.operands[slot] for sender in channel.senders])
                for block in channel.blocks:
                    self._note(block.arguments[slot], sites, flows_back)
                if channel.has_results:  # A loop that surely runs does not give back its init.
                    runs = isinstance(op.behaviour, Loop) and op.behaviour.trips
                    self._note(op.results[slot], self.reached([channel.senders[-1].operands[slot]]) if runs else sites)

    def _call(self, op: Op, call: Call, block: Block) -> None:
        lent = [op.operands[slot] for slot in call.lends]
        self.leaked |= self.reached(lent)
        given = [value for value, parameter in zip(op.operands, call.summary.parameters, strict=True) if not parameter]
        for number, result in enumerate(op.results):
            outcome = call.summary.outcome(number)
            arguments = [op.operands[slot] for slot in outcome.arguments] if outcome else given + lent
            # Of the results that share an allocation, the first one owns it and stands for it.
            earlier = enumerate(map(call.summary.outcome, range(number + 1)))
            buffers = [op.results[n] for n, other in earlier if outcome and other and other.buffers & outcome.buffers]
            self.homes.update(dict.fromkeys(buffers, block))
            self._note(result, self.reached(arguments).union(buffers))

    def _other(self, op: Op) -> None:
        if not (sites := self.reached(list(used_values(op)))):
            return
        for result in op.results if op.name != "bufferization.clone" else ():
            self._note(result, sites)
        for inner in (op, *walk(op.blocks)):
            if inner.name in ("memref.dealloc", "bufferization.to_tensor"):
                self.freed |= self.reached(inner.operands)
            elif (inner.name in _LEAKS and inner.original is not None) or inner.name == "memref.store":
                self.leaked |= self.reached(inner.operands[:1])

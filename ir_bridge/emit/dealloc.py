"""Free each buffer after its last use. Where control flow hands a buffer on, a flag beside it says who owns it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ir_bridge.emit.ownership import Flag, as_value, both, either, free, negation, same_buffer
from ir_bridge.emit.sites import Sites, channels
from ir_bridge.emit.writer import Writer
from ir_bridge.ir.attributes import array
from ir_bridge.ir.ops import Block, Op, Value, used_values
from ir_bridge.ir.types import BOOLEAN
from ir_bridge.model.behaviour import Branch, Call

Constants = Callable[[Writer, Any], Value]


@dataclass(eq=False)
class _Handle:
    """A memref through which its block may own an allocation. Each allocation has one owner at a time."""

    memref: Value
    owns: Flag
    sites: frozenset[Value]
    born: int  # Positions in the block.
    last_use: int = -1


def deallocate(sites: Sites, constants: Constants) -> None:
    _Deallocator(sites, constants).block(sites.body, [])


class _Deallocator:
    def __init__(self, sites: Sites, constants: Constants) -> None:
        self.sites, self.constants, self.w = sites, constants, Writer(None)

    def block(self, block: Block, handles: list[_Handle]) -> list[Flag]:
        """Returns, for each operand of the terminator, whether ownership goes with it."""
        w, ops, sites = self.w, block.ops, self.sites
        following: dict[int, list[Op]] = {}  # What each op needs before it and after it.
        for position, op in enumerate(ops):
            w.location = op.location
            with w.into(scratch := Block(ops=[op], depth=block.depth)):
                handles += self.handles(op, position)
            following[position] = scratch.ops
        handles = [handle for handle in handles if handle.sites.isdisjoint(sites.freed)]
        aliased = self.track(block, handles)
        dying: dict[int, list[_Handle]] = defaultdict(list)
        for handle in handles:
            dying[handle.last_use].append(handle)
        block.ops, terminator = [], ops[-1]
        with w.into(block):
            for position in range(-1, len(ops) - 1):
                block.ops += following.get(position, ())
                w.location = ops[max(position, 0)].location
                for handle in dying.get(position, ()):
                    free(w, handle.memref, handle.owns)
            w.location = terminator.location
            flags = self.hand_on(terminator, dying[len(ops) - 1], aliased)
        block.ops.append(terminator)
        return flags

    def track(self, block: Block, handles: list[_Handle]) -> dict[Value, list[_Handle]]:
        """Find the last use of each handle, and the handles that each memref of the block may be a view of."""
        sites, by_site = self.sites, defaultdict(list)
        sure = {handle.memref: handle for handle in handles if handle.owns is True}
        for handle in handles:
            handle.last_use = max(handle.born, len(block.ops) - 2 if handle.sites & sites.leaked else -1)
            for site in handle.sites:
                by_site[site].append(handle)
        aliased: dict[Value, list[_Handle]] = {}

        def define(values: list[Value], position: int) -> None:
            for value in values:
                if value in sure:
                    aliased[value] = [sure[value]]
                elif value in sites.bases:
                    aliased[value] = aliased.get(sites.bases[value], [])
                elif value in sites.of:
                    found = {handle for site in sites.of[value] for handle in by_site[site]}
                    aliased[value] = [handle for handle in found if handle.born <= position]

        define(block.arguments, -1)
        for position, op in enumerate(block.ops if handles else ()):
            for value in used_values(op):
                for handle in aliased.get(value, ()):
                    handle.last_use = max(handle.last_use, position)
            define(op.results, position)
        return aliased

    def hand_on(self, terminator: Op, handles: list[_Handle], aliased: dict[Value, list[_Handle]]) -> list[Flag]:
        w, operands = self.w, terminator.operands
        flags: list[Flag] = [False] * len(operands)
        left: list[tuple[Value, Flag]] = []
        views: dict[Value, list[int]] = defaultdict(list)
        for slot, operand in enumerate(operands):
            views[self.sites.bases.get(operand, operand)].append(slot)
        for handle in handles:
            certain = [slot for slot in views[handle.memref] if handle in aliased.get(operands[slot], ())]
            if certain:
                flags[certain[0]] = either(w, flags[certain[0]], handle.owns)
                continue
            owns = handle.owns
            for slot in (slot for slot, operand in enumerate(operands) if handle in aliased.get(operand, ())):
                same = same_buffer(w, operands[slot], handle.memref)
                flags[slot] = either(w, flags[slot], both(w, owns, same))
                owns = both(w, owns, negation(w, same))
            left.append((handle.memref, owns))
        for memref, owns in left:
            free(w, memref, owns)
        return flags

    def handles(self, op: Op, position: int) -> list[_Handle]:
        if op.results and op.result in self.sites.allocated:
            return [_Handle(op.result, True, frozenset(op.results), position)]
        if isinstance(op.behaviour, Call):
            return self.call(op, op.behaviour, position)
        return self.regions(op, position) if op.behaviour else []

    def call(self, op: Op, call: Call, position: int) -> list[_Handle]:
        w, outcomes, handles = self.w, [*map(call.summary.outcome, range(len(op.results)))], []
        for number, outcome in enumerate(outcomes):
            if outcome and outcome.buffers and outcome.is_result is None:
                others = [op.operands[slot] for slot in sorted(outcome.arguments)]
                others += [op.results[n] for n, o in enumerate(outcomes[:number]) if o and o.buffers & outcome.buffers]
                others += [self.constants(w, contents) for contents in outcome.constants]
                owns: Flag = True
                for other in others:
                    owns = both(w, owns, negation(w, same_buffer(w, op.results[number], other)))
                handles.append(_Handle(op.results[number], owns, frozenset([op.results[number]]), position))
        return handles

    def regions(self, op: Op, position: int) -> list[_Handle]:
        """Only what is allocated inside the op changes hands. An init stays with its owner outside."""
        w, sites = self.w, self.sites
        incoming: dict[Block, list[_Handle]] = {block: [] for block in op.blocks}
        flagged = []
        for channel in channels(op):
            for slot in range(-channel.width, 0):
                reached = sites.reached([sender.operands[slot] for sender in channel.senders])
                if inner := frozenset(s for s in reached if any(b.encloses(sites.homes[s]) for b in incoming)):
                    receivers = [_Handle(block.arguments[slot], Value(BOOLEAN), inner, -1) for block in channel.blocks]
                    result = _Handle(op.results[slot], Value(BOOLEAN), inner, position) if channel.has_results else None
                    flagged.append((channel, slot, receivers, result))
                    for block, handle in zip(channel.blocks, receivers, strict=True):
                        incoming[block].append(handle)
        flags: dict[Op, list[Flag]] = {}
        for block in filter(lambda block: block.ops, op.blocks):  # A comprehension would take one more Python frame.
            flags[block.terminator] = self.block(block, list(incoming[block]))
        for channel, slot, receivers, result in flagged:
            sent = [flags[sender][slot] if sender is not op else False for sender in channel.senders]
            if (
                result
                and isinstance(op.behaviour, Branch)
                and all(flag is sent[0] and isinstance(flag, bool) for flag in sent)
            ):
                result.owns = sent[0]
                continue
            for sender, flag in zip(channel.senders, sent, strict=True):
                target = w.block if sender is op else next(block for block in op.blocks if block.terminator is sender)
                with w.into(scratch := Block()):
                    sender.operands = [*sender.operands, as_value(w, flag)]
                target.ops[target.ops.index(sender) : 0] = scratch.ops
            for block, handle in zip(channel.blocks, receivers, strict=True):
                block.arguments.append(as_value(w, handle.owns))
            op.results = [*op.results, as_value(w, result.owns)] if result else op.results
        if flagged and op.name == "affine.for":
            sizes = op.attributes["operandSegmentSizes"].removeprefix("array<i32:").split(",")
            op.attributes["operandSegmentSizes"] = array([*map(int, sizes[:2]), len(op.results)], 32)
        return [result for *_, result in flagged if result and result.owns is not False]

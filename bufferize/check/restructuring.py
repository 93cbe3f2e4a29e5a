"""Show that a function with tile loops, repeated ops and another order computes what the input does.

Both are followed back from their results. The planner says which op each piece stands for. That only guides the proof:
where a piece lies follows from what is read of it, and what it needs from the op's own maps.
"""

from collections.abc import Iterator, Mapping, Sequence
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

import numpy as np

from bufferize.check.claims import NEW, OLD, Claim, Number, Unproved, shape_of
from bufferize.check.tile_loops import MATERIALIZE, TileLoops
from ir_bridge.ir.attributes import Affine, integers
from ir_bridge.ir.ops import Block, Op, Value, captured, used_values, walk
from ir_bridge.ir.types import MemRefType
from ir_bridge.mlir.read import MAPS
from ir_bridge.model.effects import has_effect

_VIEWS = ("tensor.extract_slice", "tensor.expand_shape", "tensor.collapse_shape")
_POINTWISE = ("arith.", "math.", "tensor.bitcast", "tensor.splat", "tensor.empty")
_PRINTED_BODIES = ("linalg.generic", "linalg.map", "linalg.reduce")  # Any other op loses a change to its body.
Sum = dict[int | None, int]  # The factor of each loop, and under None a constant.


class Witness(NamedTuple):
    sources: Mapping[Op, Op]  # For each op that is, repeats or is a piece of one as written.
    origins: Mapping[Value, Value]  # Likewise for their results, and for the tensors that tile loops assemble.
    trusted: Mapping[Op, Mapping[int, Sequence[Sum]]]  # On the user's word: how an op indexes each tensor operand.


class _Piece(NamedTuple):
    active: Number
    offsets: list[Number]


def first_doubt(written: Op, restructured: Op, witness: Witness) -> tuple[Op, str] | None:
    """The op as written at which the proof fails, and what is wrong with its result there."""
    proof = _Proof(restructured, witness, written)
    try:
        proof.run(restructured, written)
    except Unproved as reason:
        return proof.site, str(reason)
    return None


class _Proof:
    def __init__(self, function: Op, witness: Witness, site: Op) -> None:
        self.sources, self.origins, self.trusted = witness
        self.site = site
        self.ranks = {op: -rank for rank, op in enumerate(walk(function.blocks))}
        self.equal: set[tuple[Value, Value]] = set()
        self.partners: dict[Value | Op, Value | Op] = {}  # Of arguments, and of ops whose order counts.
        self.unshifted: dict[Value, Value] = {}  # A `linalg.index` for its sum with the start of its tile.
        self.proved: dict[Value, _Piece] = {}
        self.wanted: dict[Value, _Piece] = {}
        self.pairs: list[tuple[Value, Value]] = []
        self.claims: list[Claim] = []
        self.heap: list[tuple[int, int, Value]] = []  # The last piece first, so that all its readers have asked.
        self.tickets = count()

    def run(self, restructured: Op, written: Op) -> None:
        self.loops = TileLoops(restructured, self.sources)
        self.same_regions(restructured, written)
        while self.pairs or self.claims or self.heap:
            if self.pairs:
                self.whole(*self.pairs.pop())
            elif self.claims:
                self.follow(self.claims.pop())
            elif (value := heappop(self.heap)[2]) in self.wanted:
                self.piece(value, self.wanted.pop(value))

    def same_regions(self, new: Op, old: Op) -> None:
        if [*map(len, new.regions)] != [*map(len, old.regions)]:
            raise Unproved("has other regions")
        for one, other in zip(new.blocks, old.blocks, strict=True):
            effects = [[*self.ordered(one, True)], [*self.ordered(other, False)]]
            if [v.type for v in one.arguments] != [v.type for v in other.arguments] or len(effects[0]) != len(
                effects[1]
            ):
                raise Unproved("has other side effects")
            self.partners.update(zip(one.arguments, other.arguments, strict=True))
            self.partners.update(zip(*effects, strict=True))
            for pair in zip(*effects, strict=True):
                self.same_op(*pair)

    def ordered(self, block: Block, is_new: bool) -> Iterator[Op]:
        """The ops that must keep their order, and run once."""
        for op in block.ops:
            if is_new and op in self.loops.loops:
                if any(inner is not op.body.terminator for inner in self.ordered(op.body, True)):
                    raise Unproved("has a side effect in a tile loop")
            elif is_new and op.name == MATERIALIZE and op not in self.sources:
                if op.operands[1] in self.origins or op.operands[1] in self.partners:
                    raise Unproved("keeps a halo in a tensor of the program's")
            elif op is block.terminator or (_is_ordered(op) and self.sources.get(op, op) not in self.trusted):
                yield op

    def same_kind(self, new: Op, old: Op) -> None:
        elements = ([getattr(v.type, "element", v.type) for v in (*op.operands, *op.results)] for op in (new, old))
        if (new.name, new.attributes, next(elements)) != (old.name, old.attributes, next(elements)):
            raise Unproved("comes from another op")

    def same_op(self, new: Op, old: Op) -> None:
        self.site = old if old.has_tensors else self.site
        self.same_kind(new, old)
        if [value.type for value in new.results] != [value.type for value in old.results]:
            raise Unproved("has another shape")
        self.pairs += zip(new.operands, old.operands, strict=True)
        self.same_regions(new, old)

    def whole(self, new: Value, old: Value) -> None:
        new = self.unshifted.get(new, new)
        if (new, old) in self.equal or self.partners.get(new) is old:
            return
        one, other = new.owner, old.owner
        if new.type != old.type or (one is None and new not in self.loops.arguments):
            raise Unproved("reads another value")
        self.equal.add((new, old))
        if one is None or one not in self.sources or (other and not _has_same_types(one, other)):
            self.claims.append(Claim.of(new, old, [0] * len(shape := _static_shape(new)), shape))
        elif other is None or one.results.index(new) != other.results.index(old):
            raise Unproved("reads another value")
        elif self.partners.get(one) is not other:
            if one in self.partners:
                raise Unproved("has its side effects in another order")
            self.equal.update(zip(one.results, other.results, strict=True))
            self.same_op(one, other)

    def follow(self, claim: Claim) -> None:
        """Back to the pieces that it is about."""
        new, old = (side.value for side in claim.sides)
        if not claim or (old.owner and old.owner.name == "tensor.empty"):  # That may hold anything.
            return
        origin = self.origins.get(new) or self.partners.get(new)
        if origin is None and new.owner and new.owner.name == "tensor.pad":
            inside, border = _unpadded(claim, NEW)
            self.claims.append(inside)
            for part in border:
                self.border(part, new.owner)
        elif origin is None:
            self.claims += self.loops.earlier(claim)
        elif origin is old:
            self.want(claim)
        else:
            inside, border = _unpadded(claim, OLD)
            if border:
                raise Unproved("has a border where there is none")
            self.claims.append(inside)

    def border(self, claim: Claim, pad: Op) -> None:
        while claim:
            old = claim.sides[OLD].value.owner
            claim, outside = _unpadded(claim, OLD)
            if outside and old:
                self.same_regions(pad, old)

    def want(self, claim: Claim) -> None:
        """A piece is shown to be right as a whole, once for each iteration."""
        (new, _), (old, _) = claim.sides
        offsets, active = claim.offsets(), claim.active
        limits = zip(offsets, shape_of(new), shape_of(old), strict=True)
        if any(claim.ever((offset < 0) | (offset + size > whole)) for offset, size, whole in limits):
            raise Unproved("has elements from another place")
        depth = self.loops.depths[new.owner] if new.owner else 0
        if new.type == old.type and (new.owner is None or (depth == 0 and (new, old) not in self.equal)):
            self.pairs.append((new, old))
            return
        while max(np.ndim(active), *map(np.ndim, offsets), 0) > depth:  # It is read in a loop that it is not in.
            active, *offsets = np.broadcast_arrays(active, *offsets)
            firsts = [np.where(active, offset, -1).max(0) for offset in offsets]
            if any(np.any(active & (offset != first)) for offset, first in zip(offsets, firsts, strict=True)):
                raise Unproved("has elements from another place")
            active, offsets = active.any(0), firsts
        for known in filter(None, (self.proved.get(new), self.wanted.get(new))):
            is_known = known.active
            for offset, other in zip(offsets, known.offsets, strict=True):
                is_known = is_known & (offset == other)
            active = active & np.logical_not(is_known)
        if np.any(active) and new.owner:
            if (waiting := self.wanted.get(new)) and np.any(waiting.active & active):
                self.piece(new, self.wanted.pop(new))
            self.wanted[new] = _merged(self.wanted.get(new), _Piece(active, offsets))
            heappush(self.heap, (self.ranks[new.owner], next(self.tickets), new))

    def piece(self, new: Value, piece: _Piece) -> None:
        self.proved[new] = _merged(self.proved.get(new), piece)
        old, active, offsets = self.origins[new], *piece
        one, other = new.owner, old.owner
        assert one is not None and other is not None
        self.site, claim = other, Claim.of(new, old, offsets, shape_of(new), active)
        if new.type == old.type and self.is_partial(new, other):
            self.accumulated(new, other)
        elif one not in self.sources:
            self.claims += self.loops.earlier(claim)
        elif _has_same_types(one, other):
            self.whole(new, old)
        elif one.name == other.name and one.name in _VIEWS:
            self.claims.append(self.loops.viewed(self.loops.viewed(claim, NEW), OLD))
        elif MAPS in other.attributes:
            written = other.attributes[MAPS][len(other.operands) - len(other.results) + other.results.index(old)]
            loops = {
                e.number: offset for e, offset in zip(written.results, offsets, strict=True) if e.kind == "variable"
            }
            self.structured(one, other, loops, active)
        else:
            self.unstructured(one, other, offsets, active)

    def operands(self, new: Op, old: Op, maps: Mapping[int, Sequence[Sum]], loops: "_Loops", active: Number) -> None:
        self.same_kind(new, old)
        if _is_ordered(old) and old not in self.trusted:
            raise Unproved("is cut, though it has side effects")
        for slot, (one, other) in enumerate(zip(new.operands, old.operands, strict=True)):
            if slot not in maps:
                self.pairs += [] if getattr(other.type, "shape", None) is not None else [(one, other)]
                continue
            starts = [
                sum(factor * loops.offsets.get(n, 0) for n, factor in axis.items() if n is not None)
                for axis in maps[slot]
            ]
            ends = [
                1 + sum(f * (1 if n is None else loops.extents[n] - 1) for n, f in axis.items()) for axis in maps[slot]
            ]
            if any(end > size for end, size in zip(ends, shape_of(one), strict=True)):
                raise Unproved("reads out of bounds")
            self.claims.append(Claim.of(one, other, starts, ends, active))

    def unstructured(self, new: Op, old: Op, offsets: list[Number], active: Number) -> None:
        shape, slots = shape_of(new.result), [n for n, v in enumerate(old.operands) if hasattr(v.type, "shape")]
        axis = int(old.attributes.get("dimension", old.attributes.get("dim", -1)))  # Along which it is whole.
        if old in self.trusted:
            maps = self.trusted[old]
        elif old.name in ("linalg.softmax", "tensor.concat") and shape[axis] == shape_of(old.result)[axis]:
            if any(shape_of(a)[axis] != shape_of(b)[axis] for a, b in zip(new.operands, old.operands, strict=True)):
                raise Unproved("has other seams")
            maps = {
                slot: [{None: size - 1} if n == axis else {n: 1} for n, size in enumerate(shape_of(old.operands[slot]))]
                for slot in (slots[:1] if old.name == "linalg.softmax" else slots)
            }
        elif old.name.startswith(_POINTWISE) and old.name != "arith.constant":
            maps = {slot: [{n: 1} for n in range(len(shape))] for slot in slots}
        else:
            raise Unproved("is cut, and the checker does not know that it can be")
        self.operands(new, old, maps, _Loops(dict(enumerate(shape)), dict(enumerate(offsets))), active)

    def structured(self, new: Op, old: Op, offsets: dict[int, Number], active: Number, cut: int | None = None) -> None:
        """`cut` is a loop of the reduction, along which its init has the result so far."""
        maps, extents, whole = old.attributes[MAPS], _extents(new), _extents(old)
        inputs = len(old.operands) - len(old.results)
        outputs = [sorted(e.number for e in m.results if e.kind == "variable") for m in maps[inputs:]]
        is_plain = (
            all(loops == sorted(offsets.keys() - {cut}) for loops in outputs) and len(whole) == maps[0].dimensions
        )
        if not is_plain or any(extents.get(n) != size for n, size in whole.items() if n not in offsets):
            raise Unproved("reduces other elements")
        used = {value for op in walk(old.blocks) for value in op.operands}
        slots = [n for n, argument in enumerate(old.body.arguments) if argument in used and (n < inputs or cut is None)]
        sums = {n: [*map(_sum, maps[n].results)] for n in slots if hasattr(old.operands[n].type, "shape")}
        self.operands(new, old, sums, _Loops(extents, offsets), active)
        outside, inner = set(captured(new)), list(walk(new.blocks))
        for index in (op for op in inner if op.name == "linalg.index"):
            users, start = [op for op in inner if index.result in op.operands], 0
            if len(users) == 1 and users[0] not in self.sources and users[0].name == "arith.addi":
                if new.name not in _PRINTED_BODIES or users[0].operands[1] not in outside:
                    raise Unproved("counts its indices from the start of each tile")
                self.unshifted[users[0].result], start = index.result, self.loops.number(users[0].operands[1])
            if np.any(active & (start != offsets.get(int(index.attributes["dim"]), 0))):
                raise Unproved("counts its indices from another start")
        self.same_regions(new, old)

    def step_of(self, value: Value) -> Op | None:
        """The op that gives it, or gives it in each iteration."""
        op = value.owner
        return op.body.terminator.operands[op.results.index(value)].owner if op and op in self.loops.loops else op

    def is_partial(self, value: Value, old: Op) -> bool:
        op = self.step_of(value)
        return bool(op and self.sources.get(op) is old and MAPS in old.attributes and _extents(op) != _extents(old))

    def accumulated(self, value: Value, old: Op) -> None:
        """Pieces of the outermost loop of a reduction, taken in turn, leave its terms in their order."""
        whole, kept = _extents(old), {e.number: 0 for e in old.attributes[MAPS][-1].results if e.kind == "variable"}
        reduced = [loop for loop in sorted(whole) if loop not in kept and whole[loop] > 1]
        last = self.step_of(value)
        cut = next((loop for loop in reduced if last and _extents(last)[loop] != whole[loop]), None)
        if cut is None or old.results[1:] or (cut != reduced[0] and old not in self.trusted):
            raise Unproved("adds up its terms in another order")
        end = whole[cut]
        while end > 0 and value.owner and (op := self.step_of(value)) and self.is_partial(value, old):
            loop, length = self.loops.loops.get(value.owner), _extents(op)[cut]
            end -= length * (loop.runs if loop else 1)
            self.structured(op, old, {**kept, cut: end + (length * loop.counter if loop else 0)}, True, cut)
            position = value.owner.results.index(value)
            if loop and op.operands[-1] is not loop.op.body.arguments[1 + position]:
                break
            value = loop.op.operands[3 + position] if loop else op.operands[-1]
        else:
            if end == 0 and self.loops.depths.get(value.owner or old, 0) == 0:
                self.pairs.append((value, old.operands[-1]))
                return
        raise Unproved("does not add up each of its terms once")


class _Loops(NamedTuple):
    extents: Mapping[int, int]
    offsets: Mapping[int, Number]


def _merged(known: _Piece | None, piece: _Piece) -> _Piece:
    if known is None:
        return piece
    offsets = [np.where(piece.active, own, other) for own, other in zip(piece.offsets, known.offsets, strict=True)]
    return _Piece(known.active | piece.active, offsets)


def _is_ordered(op: Op) -> bool:
    return has_effect(op) or any(type(value.type) is MemRefType for value in used_values(op))


def _has_same_types(new: Op, old: Op) -> bool:
    return [v.type for v in (*new.operands, *new.results)] == [v.type for v in (*old.operands, *old.results)]


def _static_shape(value: Value) -> Sequence[int]:
    if (shape := getattr(value.type, "shape", None)) is None or None in shape:
        raise Unproved("reads another value")
    return shape  # type: ignore[no-any-return]


def _unpadded(claim: Claim, side: int) -> tuple[Claim, list[Claim]]:
    """The part of it that is about the source of a pad, and those about the border."""
    pad = claim.sides[side].value.owner
    if pad is None or pad.name != "tensor.pad" or pad.operands[1:] or {*pad.body.arguments} & {*used_values(pad)}:
        raise Unproved("reads another tensor")
    lows = integers(pad, "static_low")
    inside, border = claim.split(side, lows, [low + n for low, n in zip(lows, shape_of(pad.operands[0]), strict=True)])
    return inside.moved(side, pad.operands[0], [-low for low in lows]), border


def _extents(op: Op) -> dict[int, int]:
    shapes = (getattr(operand.type, "shape", ()) for operand in op.operands)
    axes = (zip(m.results, shape, strict=False) for m, shape in zip(op.attributes[MAPS], shapes, strict=True))
    return {e.number: size for some in axes for e, size in some if e.kind == "variable"}


def _sum(expression: Affine) -> Sum:
    if expression.kind == "variable" or (expression.kind == "constant" and expression.number >= 0):
        return {expression.number: 1} if expression.kind == "variable" else {None: expression.number}
    left, right = map(_sum, expression.operands) if expression.kind in ("+", "*") else ({}, {})
    if expression.kind == "+":
        return {loop: left.get(loop, 0) + right.get(loop, 0) for loop in left | right}
    if set(right) != {None}:
        raise Unproved("is cut, though it does not walk its operands evenly")
    return {loop: factor * right[None] for loop, factor in left.items()}

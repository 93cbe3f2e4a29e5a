"""Which ops of a block must keep their order."""

from collections.abc import Iterator

from ir_bridge.ir.ops import Block, Op, Value, walk
from ir_bridge.model.behaviour import Insert, Size, View
from ir_bridge.model.effects import may_trap
from ir_bridge.model.function import Function
from ir_bridge.model.indices import Index, symbols

FARTHEST_MOVE = 512  # Ops that one move may pass. It keeps the analysis linear.


def siblings(a: Op, b: Op) -> tuple[Op, Op] | None:
    """The two ops, or those around them, that stand in one block. None if they are in two regions of one op."""
    while a.block is not b.block:
        assert a.block is not None and b.block is not None
        if a.block.depth >= b.block.depth and a.block.owner:
            a = a.block.owner
        elif b.block.owner:
            b = b.block.owner
    return None if a is b else (a, b)


def _inputs(op: Op) -> Iterator[Value | None]:
    yield from op.operands
    indices: list[Index] = [size for result in op.results for size in result.shape or ()]
    match op.behaviour:
        case View(step) | Insert(step) if step:
            indices += step.indices
        case Size(sizes):
            indices += sizes
    yield from (symbol.value for symbol in symbols(indices))


def _guards(op: Op) -> bool:
    """Whether the op may stop the program, so that what follows relies on it."""
    return any(inner.name in ("cf.assert", "func.call") for inner in (op, *walk(op.blocks)))


class Dependences:
    def __init__(self, function: Function) -> None:
        self.function = function
        self._direct: dict[Op, list[Op]] = {}
        self._positions: dict[Op, int] = {}
        self._ancestors: dict[Op, int] = {}  # Bit n: it depends on the op n places before it.

    def of(self, op: Op) -> list[Op]:
        """The ops of its block that it directly depends on, in their order."""
        if op not in self._direct:
            assert op.block is not None
            self._analyze(op.block)
        return self._direct[op]

    def leap(self, later: Op, earlier: Op) -> int | None:
        """How many ops `later` passes to get ahead of `earlier`, or None if it cannot."""
        self.of(later)
        distance = self._positions[later] - self._positions[earlier]
        assert later.block is not None
        stuck = distance >= FARTHEST_MOVE or later is later.block.terminator or self._ancestors[later] >> distance & 1
        return None if stuck else distance

    def _analyze(self, block: Block) -> None:
        effect: Op | None = None
        guard: Op | None = None
        for position, op in enumerate(block.ops):
            used = (value for inner in (op, *walk(op.blocks)) for value in _inputs(inner))
            direct = {value.owner for value in used if value and value.block is block and value.owner} - {op}
            if op in self.function.effects:
                direct.update([effect] if effect else [])
                effect, guard = op, op if _guards(op) else guard
            elif guard and may_trap(op):
                direct.add(guard)
            self._positions[op], ancestors = position, 1
            self._direct[op] = sorted(direct, key=self._positions.__getitem__)
            for other in direct:
                if (distance := position - self._positions[other]) < FARTHEST_MOVE:
                    ancestors |= self._ancestors[other] << distance
            self._ancestors[op] = ancestors & (1 << FARTHEST_MOVE) - 1

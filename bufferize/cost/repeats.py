"""The arithmetic that a rewritten function does more than once."""

from collections import defaultdict
from math import prod

from bufferize.cost.work import LARGEST, estimate
from ir_bridge.describe.kernels import loops_around, loops_of
from ir_bridge.ir.ops import Op
from ir_bridge.model.grid import Grid
from ir_bridge.model.indices import Index, at_least, product, symbols
from ir_bridge.model.places import Box, Place
from ir_bridge.model.plan import Plan
from ir_bridge.model.terms import Piece
from ir_bridge.model.windows import are_apart


def repeated_work(plan: Plan) -> list[tuple[Op, int]]:
    """The ops that may compute what another op or iteration does, each with its number of scalar ops in one run."""
    function, found = plan.function, list[tuple[Op, int]]()
    ops = [op for op in plan.ops() if op in plan.running and op.results] if function.pieces else []
    whole = {(op.source, op.source_part) for op in ops if op not in function.added}
    windows: dict[object, Grid[Box]] = defaultdict(Grid)
    tensor = Place(None, None, None)
    for op in ops:
        for piece in function.pieces.get(op.result, ()):
            earlier = windows[piece.label].near(place := tensor.part(piece.window))
            is_new = piece.label not in whole and all(are_apart(other, piece.window, _at_most) for other in earlier)
            if piece.scalar_ops and not (is_new and (loops_around(op) <= piece.loops or _is_sparse(op, piece))):
                points: int = prod(estimate(size) for size in loops_of(op).sizes)
                found.append((op, min(LARGEST, points * piece.scalar_ops)))
            windows[piece.label].add(place, piece.window)
    return found


def _is_sparse(op: Op, piece: Piece) -> bool:
    """Whether the loops that it has moved into look up different windows, and fewer elements than the whole has."""
    places = [symbol.value.block for symbol in symbols(piece.window.offsets) if symbol.value]
    elements, loops, block = product(piece.window.shape), loops_around(op), op.block
    while block and block.owner and loops > piece.loops:
        if (trips := getattr(block.owner.behaviour, "trips", 1)) != 1:
            if trips is None or not any(map(block.encloses, places)):
                return False
            elements, loops = elements * trips, loops - 1
        block = block.parent
    return isinstance(elements, int) and elements < piece.elements


def _at_most(a: Index, b: Index) -> bool:
    return at_least(b - a) >= 0

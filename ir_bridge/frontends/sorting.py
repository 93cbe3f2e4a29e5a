"""A stable merge sort as loops over tensors, with one row of scratch for each operand."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.builder import Values

Overtakes = Callable[[Values, Values], Any]  # Given an earlier and a later element: must the later one come first?
Position = Callable[[Any], Values]  # From a place in the row to one in the tensor.

_MOST_ROUNDS = 16  # Enough for 2³² elements in a row, and no shift is too wide for a 32-bit index.


def sort(tensors: Values, axis: int, overtakes: Overtakes) -> Values:
    count, length = len(tensors), b.size(tensors[0], axis)
    scratch = [b.empty([(tensors[0], axis)], tensor.type.element_type) for tensor in tensors]
    rounds, merge = _rounds(tensors[0], axis), partial(_merge, length, overtakes)

    def there_and_back(position: Values, carried: Values) -> Values:
        *row, number = position
        in_tensor = partial(b.placed, row, axis)
        width = _width(number)
        merged = merge(width, carried[:count], in_tensor, carried[count:], lambda at: [at])
        return merge(b.arith("addi", width, width), merged, lambda at: [at], carried[:count], in_tensor) + merged

    rows = b.sizes(tensors[0], (other for other in range(tensors[0].type.rank) if other != axis))
    return b.loops([*rows, rounds], tensors + scratch, there_and_back)[:count]


def _rounds(tensor: Any, axis: int) -> Any:
    """Each one makes the sorted runs four times as long."""
    if not tensor.type.is_dynamic_dim(axis):
        return b.index(((tensor.type.shape[axis] - 1).bit_length() + 1) // 2)

    def count(number: Any, rounds: Values) -> Values:
        is_needed = b.compare("ult", _width(number), b.size(tensor, axis))
        return [b.arith("select", is_needed, b.arith("addi", number, b.index(1)), rounds[0])]

    return b.loop(b.index(0), b.index(_MOST_ROUNDS), [b.index(0)], count)[0]


def _width(round_number: Any) -> Any:
    return b.arith("shli", b.index(1), b.arith("addi", round_number, round_number))


def _merge(
    length: Any, overtakes: Overtakes, width: Any, sources: Values, source: Position, targets: Values, target: Position
) -> Values:
    """Merge each pair of sorted runs of this width."""
    pair, last = b.arith("addi", width, width), b.arith("subi", length, b.index(1))

    def take_one(at: Any, carried: Values) -> Values:
        start = b.arith("subi", at, b.arith("remui", at, pair))
        middle, end = (b.arith("minui", b.arith("addi", start, span), length) for span in (width, pair))
        left = b.arith("select", b.compare("eq", at, start), start, carried[0])
        right = b.arith("addi", middle, b.arith("subi", at, left))
        heads = (source(b.arith("minui", head, last)) for head in (left, right))
        earlier, later = ([b.extract(tensor, head) for tensor in sources] for head in heads)
        wins = b.arith("andi", b.compare("ult", right, end), overtakes(earlier, later))
        takes_right = b.arith("ori", b.compare("uge", left, middle), wins)
        taken = (b.arith("select", takes_right, *both) for both in zip(later, earlier, strict=True))
        written = [b.insert(scalar, tensor, target(at)) for scalar, tensor in zip(taken, carried[1:], strict=True)]
        return [b.arith("select", takes_right, left, b.arith("addi", left, b.index(1))), *written]

    return b.loop(b.index(0), length, [b.index(0), *targets], take_one)[1:]

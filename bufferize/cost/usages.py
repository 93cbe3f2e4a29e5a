"""What code uses as a whole, from what its parts do: in turn, as alternatives, in a loop or in a recursion."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from bufferize.cost.trips import Trips, crowding, piling_up
from bufferize.cost.work import LARGEST, UNKNOWN_TRIPS
from ir_bridge.ir.errors import SourceLocation
from ir_bridge.ir.ops import Op
from ir_bridge.model.function import Unbounded, Usage


def repeated(usage: Usage, trips: Trips, loop: Op, where: SourceLocation, threads: int | None) -> Usage:
    """`usage` returns nothing."""
    if trips.most == 0 or not any(usage):
        return Usage()
    times, at_once, left = trips.estimate, trips.at_once(threads), usage.kept + usage.stack
    passing, spaces = usage.peak - left, [space for space, most in usage.spaces if most]
    reasons = list(usage.unbounded)
    if left and trips.most is None:
        reasons.append(piling_up(loop, where, left, spaces))
    if passing and at_once is None:
        reasons.append(crowding(loop, where, passing, spaces))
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
    whole, piled, spaces = either(usages), UNKNOWN_TRIPS * held, frozenset(spaces)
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


def off_stack(usage: Usage) -> Usage:
    return usage._replace(stack=0)


def holding(lasting: Usage, size: int, spaces: Iterable[tuple[str | None, int]]) -> Usage:
    """With so many more bytes, which may lie in any of these spaces."""
    peak, held = lasting.peak + size, Counter(dict(lasting.spaces))
    held.update({space: min(most, size) for space, most in spaces})
    return Usage(peak=peak, spaces=tuple((space, min(most, peak)) for space, most in held.items()))


def beside(usage: Usage, size: int, spaces: Iterable[tuple[str | None, int]]) -> Usage:
    """While so many other bytes are allocated."""
    held = Counter(dict(usage.spaces))
    held.update({space: min(most, size) for space, most in spaces})
    return usage._replace(
        peak=usage.peak + size, spaces=tuple(held.items()), held=usage.held + size * bool(usage.recurs)
    )


def joined(first: Usage, second: Usage) -> Usage:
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


def either(usages: Sequence[Usage]) -> Usage:
    """Only one of them runs, though each counts as taken."""
    total = usages[0] if usages else Usage()
    for usage in usages[1:]:
        returned = tuple(map(max, zip_longest(total.returned, usage.returned, fillvalue=0)))
        kept, stack = max(total.kept, usage.kept), max(total.stack, usage.stack)
        total = joined(total, usage)._replace(returned=returned, kept=kept, stack=stack)
    return total


def in_turn(usages: Iterable[Usage]) -> Usage:
    """One after the other, and nobody frees what they return."""
    total = lasting = Usage()
    for usage in filter(any, usages):
        kept = usage.kept + sum(usage.returned)
        total = joined(total, beside(usage, lasting.peak, lasting.spaces))
        total = total._replace(kept=total.kept + kept, stack=total.stack + usage.stack)
        lasting = holding(lasting, kept + usage.stack, usage.spaces)
    return total

"""What a plan must spend on memory, in any order of its ops and under any layout."""

from collections.abc import Container, Iterable
from functools import cache
from typing import NamedTuple

from bufferize.cost.work import buffer_size, size_of
from bufferize.egraph.facts import accumulates_wide
from bufferize.extract.evaluate import Solution
from bufferize.extract.problem import Node, Problem
from bufferize.options import Weights, Work
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import BYTE
from ir_bridge.model.behaviour import Access, Branch, Hold, View
from ir_bridge.model.extents import byte_range
from ir_bridge.model.indices import is_static
from ir_bridge.model.places import Origin, Place, Root, leaves
from ir_bridge.model.plan import lends

MOST_ORDERED = 10  # Ops of which every order is tried.


class Use(NamedTuple):
    """The buffers that one op needs at once, each through one of its tensors."""

    op: Op
    outer: Op  # The op around it in the function's body.
    roots: dict[Root, Value]


class Floor(NamedTuple):
    price: int
    peak: int


def memory_price(problem: Problem, peak: int, allocated: int, count: int) -> int:
    """Only weights add up over allocations in a known way, so another cost function counts just for its peak."""
    weights, price = problem.costs.price, problem.costs.peak_price * peak
    if isinstance(weights, Weights) and not problem.function.takes_workspace:
        price += min(weights(Work(space, allocated=allocated, allocations=count)) for space in (None, *weights.spaces))
    return price


def peak_floor(problem: Problem, with_slabs: bool = True, ops: Container[Op] | None = None) -> int:
    """No plan has fewer bytes live: some op that always runs needs its result and its largest input at once.

    It counts only tensors that must lie in buffers of the function's own, so any writable memory makes it zero.
    """
    function = problem.function
    if function.watched or any(argument.writable for argument in function.arguments.values()):
        return 0
    floor, slabs = 0, with_slabs and problem.permissions.slabs
    sizes: dict[Value, int] = {}
    for op in (op for op in function.body.ops if ops is None or op in ops):
        access, is_given = op.behaviour, op in problem.runs and problem.runs[op].is_given
        if isinstance(access, Access) and access.loops and op.results and is_given:
            apart = [op.operands[read.slot] for read in access.reads if read.slot not in access.writes[0].pointwise]
            needed = _sure_size(op.result) + max((sizes.get(value, 0) for value in apart), default=0)
            floor = needed if needed > floor and not (slabs and _may_run_in_slabs(op)) else floor
            sizes[op.result] = 0 if access.fill else _sure_size(op.result)
        elif (
            isinstance(access, (Hold, View))
            and op.operands
            and op.operands[0] in sizes
            and (isinstance(access, Hold) or len(problem.forms[op.result].options) == 1)
        ):
            sizes[op.result] = min(sizes[op.operands[0]], _sure_size(op.result))
    return floor


def _may_run_in_slabs(op: Op) -> bool:
    access = op.behaviour
    is_kernel = type(access) is Access and bool(op.results) and op.result.buffered
    return (
        isinstance(access, Access)
        and is_kernel
        and (not access.loops or bool(access.loops.axes) or accumulates_wide(op))
    )


def _sure_size(value: Value) -> int:
    """A tensor of dynamic size may lie in a buffer that is smaller than its estimate."""
    return size_of(value) if value.shape is not None and is_static(value.shape) else 0


def selection_floor(problem: Problem, solution: Solution) -> tuple[Floor, list[Node]]:
    """The floor of every selection that has these of the solution's options."""
    *uses, last = _uses(problem, solution)
    while len({use.outer for use in uses}) > MOST_ORDERED:
        uses.remove(min(uses, key=lambda use: sum(buffer_size(root.value) for root in use.roots)))
    floor = _floor(problem, uses, last)
    for use in uses[::-1]:
        if _floor(problem, fewer := [other for other in uses if other is not use], last) == floor:
            uses = fewer
    reasons = [
        reason
        for use in (*uses, last)
        for root, value in use.roots.items()
        for reason in solution.reasons_for_use(problem, use.op, value, root)
    ]
    return floor, list(dict.fromkeys(reasons))


def _uses(problem: Problem, solution: Solution) -> list[Use]:
    """The last is that of the return, which keeps what the program was lent too."""
    plan, body = solution.plan, problem.function.body

    def counts(place: Place) -> bool:
        if (root := place.root).origin is Origin.BUFFER:
            return problem.costs.runs[root.value.block] > 0
        return root.origin is Origin.ARGUMENT and root.writable and byte_range(place) == byte_range(root)

    def use(op: Op, values: Iterable[Value]) -> Use:
        roots = {leaf.root: value for value in values for leaf in leaves(plan.places[value]) if counts(leaf)}
        roots = {root: value for root, value in roots.items() if not _is_of_one_arm(root, op)}
        return Use(op, op.ancestor(body) or op, roots)

    ops = [op for op in plan.ops() if op in plan.running and op.behaviour and op is not body.terminator]
    uses = [use(op, solution.lifetimes.used_by(op)) for op in ops]
    kept = [*solution.lifetimes.used_by(body.terminator), *(value for op in ops for value in lends(op))]
    return [*(use for use in uses if use.roots), use(body.terminator, kept)]


def _is_of_one_arm(root: Root, reader: Op) -> bool:
    """It may have the bytes of a buffer that another arm hands on."""
    block = root.value.block
    while block and block.owner and not block.encloses(reader.block):
        if isinstance(block.owner.behaviour, Branch):
            return True
        block = block.parent
    return False


def _floor(problem: Problem, uses: list[Use], last: Use) -> Floor:
    arguments = {value for value, argument in problem.function.arguments.items() if argument.writable}
    outers = list(dict.fromkeys(use.outer for use in uses))
    needed = {outer: {root for use in uses if use.outer is outer for root in use.roots} for outer in outers}
    waits = {op: {o for o in outers if o.number < op.number and not problem.dependences.leap(op, o)} for op in outers}

    uncut = {
        root for use in (*uses, last) if use.op.name != "hold" and not _may_run_in_slabs(use.op) for root in use.roots
    }
    whole = {root for use in uses for root in use.roots if not problem.permissions.slabs} | uncut
    is_counted = (root for root in whole if root.origin is Origin.BUFFER)
    sizes = {r: buffer_size(r.value) * (not problem.permissions.retypes) for r in is_counted}  # Those may share bytes.
    busy = {  # An argument cannot hold a buffer that is needed while, or before, the argument is.
        (root, other.value)
        for use in (*uses, last)
        for later in (*uses, last)
        if later is use or later is last or use.outer in waits[later.outer]
        for root in use.roots
        for other in later.roots
    }

    def hosts(live: Iterable[Root]) -> list[int]:
        """For each dead argument that could hold some of these buffers, the most bytes."""
        own, dead = sizes.keys() & live, arguments - {root.value for root in live}
        fitting = {v: [sizes[r] for r in own if _may_fit(r.value, v) and (r, v) not in busy] for v in dead}
        return [max(*found, min(sum(found), size_of(value))) for value, found in fitting.items() if found]

    def held(live: set[Root]) -> int:
        return max(0, sum(sizes.get(root, 0) for root in live) - sum(hosts(live)))

    @cache
    def least_peak(done: frozenset[Op]) -> int:
        peaks = []
        for op in (op for op in outers if op not in done and waits[op] <= done):
            born = set().union(*(needed[other] for other in done))
            later = set(last.roots).union(*(needed[other] for other in outers if other not in done and other is not op))
            across = {root for root in later if root in born or root.origin is Origin.ARGUMENT}
            own = max(held(across.union(use.roots)) for use in uses if use.outer is op)
            peaks.append(max(own, least_peak(done | {op})))
        return min(peaks, default=held(set(last.roots)))

    peak, results = least_peak(frozenset()), [root for root in last.roots if root.origin is Origin.BUFFER]
    count = max(0, sum(sizes[root] > 0 for root in results) - len(hosts(last.roots))) + (
        peak > sum(sizes[root] for root in results)
    )
    return Floor(memory_price(problem, peak, peak, max(count, peak > 0)), peak)


def _may_fit(guest: Value, host: Value) -> bool:
    is_alike = guest.space == host.space and host.tensor.element in (guest.tensor.element, BYTE)
    return is_alike and (size_of(guest) <= size_of(host) or None in (guest.tensor.shape or ()))

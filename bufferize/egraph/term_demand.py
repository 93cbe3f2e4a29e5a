"""The facts about tensors that are computed whole, and then read only in part or in another order.

Each is stated only where its whole pattern is found, so that no other function pays for the rules that need it.
"""

from collections.abc import Callable, Collection, Iterable
from heapq import heappop, heappush

from bufferize.egraph.term_facts import TermFacts
from ir_bridge.describe.kernels import is_elementwise, loops_of
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Insert
from ir_bridge.model.indices import at_least, is_static, product
from ir_bridge.model.places import Box, Reshape, Step

MOST_IN_A_ROW = 32  # Ops that a transpose or a lookup moves through.


def state_demand(facts: TermFacts) -> None:
    for core in list(facts.parts):
        if core in facts.forks and core in facts.partly_read and core.owner:
            facts.add("sliced-branch", core, core.owner.operands[0], *facts.parts[core])
        elif core in facts.viewed and facts.forks:
            _turn(facts, core, *facts.viewed[core])
        elif core.owner and isinstance(core.owner.behaviour, Insert):
            _shift(facts, core)
    for loop, argument, start, following, result in facts.carried:
        _stack(facts, loop, argument, start, following, result)
    gathers = {op.result: loads for op in facts.function.ops if (loads := _loads(facts, op))}
    for root in gathers:
        _lookup(facts, root, gathers)


def behind(
    facts: TermFacts,
    root: Value,
    parts: Callable[[Value], Iterable[Value]],
    admits: Callable[[Value], bool],
    peers: Collection[Value] = (),
) -> set[Value]:
    """The admitted cores that only the root and its peers need, directly or through others of them."""
    found, seen, pending = {root, *peers}, {root}, [(0, root)]
    while pending:
        _, core = heappop(pending)
        if core is root or (admits(core) and all(facts.result_of(user) in found for user in facts.users[core])):
            found.add(core)
            for part in set(parts(core)) - seen:
                seen.add(part)
                heappush(pending, (-part.number, part))
    return found - {root, *peers}


def _window(core: Value) -> Box | None:
    return behaviour.window if core.owner and isinstance(behaviour := core.owner.behaviour, Insert) else None


def _stack(facts: TermFacts, loop: Op, argument: Value, start: Value, following: Value, result: Value) -> None:
    window = _window(following) if following in facts.parts else None
    if window and result in facts.partly_read and facts.parts[following][1] is argument:
        users = [user for core in (argument, following) for user in facts.users[core] if not _is_idle(facts, user)]
        if len({user.source for user in users}) <= 2 and all(user.name != "view" for user in users):
            piece = facts.parts[following][0]
            facts.add("only-stacks", loop, piece, facts.geometry.number(window), result)
            # A state cannot be read back from a stack that goes, so the two offers exclude each other.
            source, step = facts.viewed.get(piece, (piece, None))
            same = (piece, source) if isinstance(step, Reshape) and is_static(step.shape) else (piece,)
            states = [state for _, state, _, value, _ in facts.carried if value in same]
            if not states:
                facts.add("uncarried", piece)
            facts.spared[result] = [result, following, *states, *[start] * (len(facts.users[start]) == 1)]


def _is_idle(facts: TermFacts, op: Op) -> bool:
    """Whether it is a slice that serves only as an init that is not read."""
    return op.name == "view" and (core := facts.result_of(op)) is not None and not facts.users[core]


def _slice_of_computed(facts: TermFacts, core: Value) -> tuple[Value, Box] | None:
    source, step = facts.viewed.get(core, (core, None))
    is_slice = isinstance(step, Box) and not (step.permutes or step.broadcasts) and len(facts.users[core]) == 1
    is_wanted = is_slice and source.number in facts.geometry.computed and len(facts.users[source]) == 2
    return (source, step) if is_wanted and isinstance(step, Box) else None


def _shift(facts: TermFacts, core: Value) -> None:
    (piece, destination), number = facts.parts[core], facts.geometry.number
    if not ((to := _window(core)) and (taken := _slice_of_computed(facts, piece))):
        return
    source, view = taken
    if source is destination and view != to:
        facts.add("shifts", core, source, number(view), number(to))
        _read_in_part(facts, source)
    elif destination in facts.parts and (at := _window(destination)) and len(facts.users[destination]) == 1:
        earlier, below = facts.parts[destination]
        if (other := _slice_of_computed(facts, earlier)) and other[0] is source:
            for pairs in ((view, to, other[1], at), (other[1], at, view, to)):
                facts.add("joins-slices", core, below, source, *map(number, pairs))
            _read_in_part(facts, source)


def _read_in_part(facts: TermFacts, root: Value) -> None:
    """So that the ops before it are cut along with it."""
    for core in behind(facts, root, facts.parts.__getitem__, lambda c: c in facts.parts and len(facts.users[c]) == 1):
        facts.add("partly-read", core)


def aligned_slots(op: Op) -> list[int]:
    """Of an elementwise op: where it reads a tensor that lies as its result does."""
    axes, (write,) = loops_of(op).axes or [], op.behaviour.writes  # type: ignore[attr-defined]
    same = (n for n, given in enumerate(op.operands) if given.shape == op.result.shape and axes[n] == axes[-1])
    return [slot for slot in same if slot != write.slot or write.reads]


def _is_pointwise(facts: TermFacts, core: Value) -> bool:
    return core.number in facts.geometry.computed and core.owner is not None and is_elementwise(core.owner)


def _turn(facts: TermFacts, root: Value, source: Value, step: Step) -> None:
    if not (isinstance(step, Box) and step.permutes and not step.broadcasts and step.takes_all(source.sizes)):
        return
    askew: set[Value] = set()

    def turned(core: Value) -> list[Value]:
        if core is root or core in facts.forks or core.owner is None:
            return facts.parts[core]
        slots, operands = aligned_slots(core.owner), core.owner.operands
        askew.update(facts.cores[v] for n, v in enumerate(operands[:-1]) if v.buffered and n not in slots)
        return [facts.cores[operands[slot]] for slot in slots]

    region = behind(facts, root, turned, lambda c: c not in askew and (c in facts.forks or _is_pointwise(facts, c)))
    if region.isdisjoint(facts.forks) or len(region) > MOST_IN_A_ROW:
        return
    facts.add("turns-branch", root, source, facts.geometry.number(step))
    for core in sorted(region, key=lambda core: core.number):
        assert core.owner is not None
        if core in facts.forks:
            facts.add("turnable-branch", core, core.owner.operands[0], *facts.parts[core])
        else:
            facts.add("turnable-op", core)
            for slot in aligned_slots(core.owner):
                facts.add("reads-aligned", core, slot, facts.cores[core.owner.operands[slot]])
        for part in turned(core):
            if part not in region:
                facts.add("unturnable", part)


def _loads(facts: TermFacts, op: Op) -> list[Op]:
    """Those in its body, if it is a gather that can be built anew."""
    if not (isinstance(op.behaviour, Access) and op.behaviour.repeats_body and len(op.results) == 1):
        return []
    root, function, nest = op.result, facts.function, loops_of(op)
    loads = [inner for inner in op.body.ops if inner.behaviour]
    tensors = [value for one in (op, *loads) for value in one.operands if value.buffered]
    is_plain = all(one.name == "memref.load" for one in loads) and not any(one.regions for one in op.body.ops)
    is_plain &= all(one.name == "cf.assert" for one in op.body.ops if one in function.effects)
    if not is_plain or nest.keeps_operands or None in nest.sizes or facts.cores.get(root) is not root:
        return []
    is_known = all(value in facts.cores and value.space == root.space for value in tensors)
    return loads if is_known and op.behaviour.writes[0].covers else []


def _lookup(facts: TermFacts, root: Value, gathers: dict[Value, list[Op]]) -> None:
    """Gathers from one table are peers: it goes only if all of them do without it."""
    tables, operands = [facts.cores[load.operands[0]] for load in gathers[root]], facts.function.definer(root).operands
    users = (facts.result_of(user) for table in tables for user in facts.users[table])
    peers = {user: facts.function.definer(user) for user in users if user and user in gathers}
    reads = sum(product(size or 0 for size in loops_of(op).sizes) * len(gathers[v]) for v, op in peers.items())
    direct = {facts.cores.get(value) for op in peers.values() for value in op.operands}

    def admits(core: Value) -> bool:
        """It must be less work than the whole."""
        if core in direct:
            return False
        if core in facts.viewed:
            source, step = facts.viewed[core]
            return is_static((*step.indices, *source.sizes)) and 0 not in source.sizes
        return _is_pointwise(facts, core) and at_least(product(core.sizes) - reads) > 0

    region = behind(facts, root, lambda core: tables if core is root else facts.parts[core], admits, peers)
    if len(region) <= MOST_IN_A_ROW and any(core not in facts.viewed for core in region):
        facts.parts[root], facts.looked_up[root] = [*(facts.cores[v] for v in operands if v.buffered), *tables], region
        facts.add("looks-up-computed", root)

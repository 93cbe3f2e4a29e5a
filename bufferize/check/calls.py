"""What each function does with its tensors' buffers, from its own plan. No call may count on less."""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from bufferize.check.blame import rejection
from bufferize.check.memory import Memory, Target
from ir_bridge.ir.attributes import string
from ir_bridge.ir.ops import Op, Value, walk
from ir_bridge.model.behaviour import Access, Alias, BufferSwap, Call, Hold, Insert, Outcome, View
from ir_bridge.model.places import Origin, Root
from ir_bridge.model.plan import COPYING, Arena, Plan


@dataclass
class Conduct:
    """Arguments and results go by their positions."""

    lends: set[int] = field(default_factory=set)  # A memref of such an argument may outlive the call.
    stores: bool = False  # Even if the caller drops the results.
    late: set[int] = field(default_factory=set)  # Used after a memref may have been changed.
    borrowed: set[int] = field(default_factory=set)  # Results that may lie elsewhere than the program has them.


class Conducts:
    def __init__(self, plans: list[Plan]) -> None:
        self.plans = {plan.function.op.source: plan for plan in plans}
        self.conducts = {plan: Conduct() for plan in plans}
        self.borrowed: dict[Plan, set[Value]] = {}
        self.unread: dict[Plan, dict[Value, Op]] = defaultdict(dict)  # Arguments to which some call brings no contents.
        self._memories: dict[int, Memory] = {}
        self._written: dict[Plan, set[Root | Arena]] = {}
        callers: dict[Plan, dict[Plan, None]] = defaultdict(dict)
        for plan in plans:
            for op, call, callee in self.calls(plan):
                callers[callee][plan] = None
                brought = [r.slot for r in call.reads if r.contents] + [w.slot for w in call.writes if not w.covers]
                arguments = callee.function.arguments
                self.unread[callee] |= {value: op for value in arguments if arguments[value].position not in brought}
        pending = dict.fromkeys(reversed(plans))
        while pending:
            plan = pending.popitem()[0]
            if (callers[plan] or _uses_memrefs(plan)) and (found := self._conduct(plan)) != self.conducts[plan]:
                self.conducts[plan] = found
                pending |= callers[plan]

    def memory(self, plan: Plan) -> Memory:
        symbols = plan.function.memory.symbols
        return self._memories.get(id(symbols)) or self._memories.setdefault(id(symbols), Memory(symbols))

    def callee(self, plan: Plan, op: Op) -> Plan | None:
        is_call = isinstance(op.behaviour, Call)
        return self.plans.get(plan.function.memory.symbols.get(string(op, "callee"))) if is_call else None

    def calls(self, plan: Plan) -> Iterator[tuple[Op, Call, Plan]]:
        for op in plan.running:
            if isinstance(op.behaviour, Call) and (callee := self.callee(plan, op)):
                yield op, op.behaviour, callee

    def lent(self, plan: Plan, op: Op) -> list[Value]:
        """The tensors whose buffers the op hands out."""
        if callee := self.callee(plan, op):
            return [op.operands[slot] for slot in sorted(self.conducts[callee].lends)]
        return [op.operands[slot] for slot in op.behaviour.lends] if isinstance(op.behaviour, Access) else []

    def fate(self, plan: Plan, op: Op) -> tuple[bool, bool, bool]:
        """Whether what the op lends may be stored, returned, and freed."""
        assert plan.function.op.source is not None
        effects, callee = self.memory(plan).effects[plan.function.op.source], self.callee(plan, op)
        is_stored = bool(callee and self.conducts[callee].stores) or not effects.stored.isdisjoint(op.results)
        is_returned = any(not targets.isdisjoint(op.results) for targets in effects.returned.values())
        return is_stored, is_returned, not effects.freed.isdisjoint(op.results)

    def changed(self, plan: Plan, op: Op) -> set[Target]:
        """The program's memory that a running op changes on its own account."""
        if op.behaviour is None or isinstance(op.behaviour, Call):
            return self.memory(plan).changed(op)
        is_own = isinstance(op.behaviour, Insert) or (isinstance(op.behaviour, Access) and not op.own_blocks)
        return self.memory(plan).changed(op.source) if is_own and op.source and op in plan.function.effects else set()

    def check_calls(self, plan: Plan) -> None:
        for op, call, callee in sorted(self.calls(plan), key=lambda entry: entry[0].number):
            if callee not in self._written:
                self._written[callee] = callee.hosts(value for op in callee.running for value in callee.written(op))
            for slot in _positions(callee, self._written[callee]) - {write.slot for write in call.writes}:
                raise rejection(plan, op, "calls a function that overwrites its operand", op.operands[slot])
            returned = callee.function.body.terminator.operands
            hosts = [callee.hosts([value]) if value.buffered else set() for value in returned]
            for number, outcome in enumerate(call.summary.outcomes):
                if outcome and not _keeps_to(callee, outcome, number, call, hosts):
                    raise rejection(plan, op, "gets its result in another buffer than it expects", op.results[number])

    def _conduct(self, plan: Plan) -> Conduct:
        conduct, used_late, has_changed = Conduct(), list[Value](), False
        # A buffer that the layout has moved can lie in a caller's memref, but in this function's only if that hosts it.
        hosted = {r for r in plan.suballocations if getattr(plan.host(r), "origin", None) is Origin.FOREIGN}
        self.borrowed[plan], borrowed = (self._find_borrowed(plan, moved) for moved in (hosted, plan.suballocations))
        conduct.borrowed = {n for n, value in enumerate(plan.function.body.terminator.operands) if value in borrowed}
        for outer in plan.order[plan.function.body] if plan.function.is_called else ():
            ops = [op for op in (outer, *walk(outer.blocks)) if op in plan.running]
            has_changed = has_changed or any(self.changed(plan, op) for op in ops if op in plan.function.effects)
            for op in ops:
                used_late += _touched(plan, op) if has_changed else ()
                if lent := self.lent(plan, op):
                    is_stored, is_returned, _ = self.fate(plan, op)
                    conduct.stores |= is_stored
                    conduct.lends |= _positions(plan, plan.hosts(lent)) if is_stored or is_returned else set()
        conduct.late = _positions(plan, plan.hosts(used_late))
        return conduct

    def _find_borrowed(self, plan: Plan, moved: Container[Root]) -> set[Value]:
        """The tensors that lie where they do by a choice of ours, not as views or updates that the program wrote."""
        heirs: dict[Value, list[Value]] = defaultdict(list)
        pending = []
        for value, place in plan.places.items():
            op, join, sources = value.owner, plan.function.joins.get(value), list[Value]()
            if join:
                stays = join.carried and place.root.value is not value
                sources = [join.follows] if join.follows else [s for s, _ in join.sources[: 1 if stays else None]]
            elif op and op not in plan.running:
                pending.append(value)
            elif op and isinstance(op.behaviour, Hold):
                sources = op.operands if op.operands and plan.places.get(op.operands[0]) is place else []
                is_moved = place.root.value is not value or place.root in moved
                pending += [value] * (not sources and is_moved)
            elif op and isinstance(op.behaviour, Call):
                callee, outcome = self.callee(plan, op), op.behaviour.summary.outcome(number := op.results.index(value))
                sources = [op.operands[slot] for slot in outcome.arguments] if outcome else []
                pending += [value] * bool(sources and callee and number in self.conducts[callee].borrowed)
            elif op and isinstance(op.behaviour, Access):
                sources = [op.operands[write.slot] for write in op.behaviour.writes if write.result is value]
            elif op and isinstance(op.behaviour, (Insert, View, Alias, BufferSwap)):
                sources = op.operands[1:2] if isinstance(op.behaviour, Insert) else op.operands[:1]
            for source in sources:
                heirs[source].append(value)
        borrowed = set(pending)
        while pending:
            fresh = [heir for heir in heirs[pending.pop()] if heir not in borrowed]
            borrowed.update(fresh)
            pending += fresh
        return borrowed


def _uses_memrefs(plan: Plan) -> bool:
    return any(place.root.origin is Origin.FOREIGN for place in plan.places.values())


def _touched(plan: Plan, op: Op) -> list[Value]:
    if isinstance(op.behaviour, (Hold, Insert)):
        return plan.written(op) + op.operands[: plan.arrivals[op].kind in COPYING]
    return [value for _, value in plan.operands(op) if value.buffered] if isinstance(op.behaviour, Access) else []


def _positions(plan: Plan, hosts: set[Root | Arena]) -> set[int]:
    roots = (host for host in hosts if isinstance(host, Root) and host.origin is Origin.ARGUMENT)
    return {plan.function.arguments[root.value].position for root in roots}


def _keeps_to(callee: Plan, outcome: Outcome, number: int, call: Call, hosts: list[set[Root | Arena]]) -> bool:
    returned = [callee.places.get(value) for value in callee.function.body.terminator.operands]
    origins = {host.origin for host in hosts[number] if isinstance(host, Root)}
    made = {
        host for host in hosts[number] if isinstance(host, Root) and host.origin in (Origin.BUFFER, Origin.RETURNED)
    }
    others = zip(call.summary.outcomes[:number], hosts, strict=False)
    return (
        _positions(callee, hosts[number]) <= outcome.arguments
        and origins.isdisjoint((Origin.FOREIGN, Origin.GLOBAL))
        and (bool(outcome.constants) or Origin.CONSTANT not in origins)
        and (bool(outcome.buffers) or not made)
        and all(other.buffers & outcome.buffers for other, theirs in others if other and made & theirs)
        and (outcome.is_result is None or returned[outcome.is_result] is returned[number])
        and (
            outcome.is_argument is None
            or returned[number] is callee.places[callee.function.body.arguments[outcome.is_argument]]
        )
    )

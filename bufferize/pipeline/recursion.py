"""Plan functions that call each other: assume that they do nothing, and assume more until their plans keep to it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from bufferize.cost.price import allocations, profile_of, space_profiles
from bufferize.cost.usages import with_depth
from bufferize.options import Options
from bufferize.pipeline.planned import Planned
from ir_bridge.describe import Environment
from ir_bridge.describe.calls import external_summary
from ir_bridge.describe.symbol_tables import SymbolTable
from ir_bridge.ir.errors import BufferizeError, SourceLocation
from ir_bridge.ir.ops import Op
from ir_bridge.model.behaviour import Outcome, Parameter, Summary
from ir_bridge.model.function import Usage


def plan_recursive(
    table: SymbolTable,
    names: list[str],
    environment: Environment,
    plan: Callable[[Op], tuple[Planned, BufferizeError | None]],
    options: Options,
) -> dict[Op, Planned]:
    """`plan` also gives the error for a plan that disobeys its pins, which counts only if that plan is the last."""
    callers: dict[str, dict[str, None]] = {name: {} for name in names}
    for name in names if options.bufferizes("func.func") else ():
        for callee in table.calls[name]:
            callers.get(callee, {})[name] = None
    summaries, pending = environment.summaries, dict.fromkeys(names[::-1])
    if is_recursive := any(callers.values()):
        environment.recursive.update(names)
        summaries.update({name: _idle(table.symbols[name], options) for name in names})
    found: dict[str, tuple[Planned, BufferizeError | None]] = {}
    while pending:
        del pending[name := next(iter(pending))]
        found[name] = plan(table.symbols[name])
        if is_recursive and (widened := _widen(summaries[name], found[name][0].summary)) != summaries[name]:
            summaries[name] = widened
            pending |= callers[name]
    for name, (one, failure) in found.items():
        if failure:
            raise failure
        one.summary = summaries[name] if is_recursive else one.summary
    planned = {table.symbols[name]: found[name][0] for name in names}
    has_cycle = any(callee in names for callee in table.reached[names[0]])
    return _with_depth(planned, options) if has_cycle else planned


def _with_depth(planned: dict[Op, Planned], options: Options) -> dict[Op, Planned]:
    """Each level keeps its buffers while the next one runs, and what it never frees."""
    levels = [level for one in planned.values() for level in _levels(one, planned)]
    held, where, _ = max(levels, key=lambda level: level[0], default=(0, None, ()))
    where = where or next(iter(planned.values())).plan.function.locate(None)
    if held and (limit := options.memory_limit) is not None:
        message = f"cannot keep within {limit:,} bytes: each level of this recursion holds {held:,} more bytes"
        raise BufferizeError(message, where, "write it as a loop")
    spaces = {space for _, _, some in levels for space in some}
    usages = with_depth([one.best.usage for one in planned.values()], list(planned), held, spaces, where)
    largest = max(size for usage in usages for size in (0, *usage.returned))
    for one, usage in zip(planned.values(), usages, strict=True):
        extra = one.problem.costs.peak_price * (usage.peak - one.best.usage.peak)
        usage = usage._replace(returned=tuple(size and largest for size in usage.returned))
        one.best = replace(one.best, usage=usage, price=one.best.price + extra * (options.plan_cost is None))
    return planned


def _levels(one: Planned, planned: dict[Op, Planned]) -> Iterator[tuple[int, SourceLocation, list[str | None]]]:
    """For each call that recurs: the bytes that this level holds, and the memory spaces that they may lie in."""
    lifetimes, function, usage = one.best.lifetimes, one.plan.function, one.best.usage
    made = allocations(lifetimes, one.plan.suballocations)
    profile, profiles = profile_of(lifetimes, made), space_profiles(lifetimes, made)
    results = zip(function.body.terminator.operands, usage.returned, strict=True)
    left = usage.kept + sum(size for value, size in results if not value.buffered)
    calls = {op: Usage() for op, _ in one.calls(planned)}
    calls |= {op: inner for op, inner in function.usages.items() if inner.recurs and op in one.plan.running}
    for op, inner in calls.items():
        step, results_of = lifetimes.timeline.starts[op], [root for root in lifetimes.own if root.value.owner is op]
        returned = Counter[str | None]()
        for root in results_of:
            returned[root.value.space] += lifetimes.spans[root].size
        held = max(0, profile[step] - returned.total() - inner.peak + inner.held)
        spaces = [space for space, live in profiles.items() if live[step] > returned[space] or (left and any(live))]
        yield max(held, left), function.locate(op), spaces


def _idle(source: Op, options: Options) -> Summary:
    declared = external_summary(source, options)
    parameters = tuple(p and replace(p, reads=False, writes=False, offered=False) for p in declared.parameters)
    return Summary(parameters, tuple(outcome and Outcome(outcome.type) for outcome in declared.outcomes), effects=True)


def _widen(known: Summary, found: Summary) -> Summary:
    def both(a: Parameter, b: Parameter) -> Parameter:
        flags = ("reads", "writes", "offered", "lent", "late")
        return Parameter(b.type, *(getattr(a, flag) or getattr(b, flag) for flag in flags))

    def either(a: Outcome, b: Outcome) -> Outcome:
        constants = tuple(dict.fromkeys(a.constants + b.constants))
        outcome = Outcome(b.type, a.arguments | b.arguments, a.buffers | b.buffers, constants)
        return replace(outcome, derives_from=a.derives_from | b.derives_from, borrows=a.borrows or b.borrows)

    parameters = tuple(a and b and both(a, b) for a, b in zip(known.parameters, found.parameters, strict=True))
    outcomes = tuple(a and b and either(a, b) for a, b in zip(known.outcomes, found.outcomes, strict=True))
    loans = dict(known.loans) | {n: either(known.outcome(n) or loan, loan) for n, loan in found.loans}
    return Summary(parameters, outcomes, True, known.stores or found.stores, tuple(loans.items()))

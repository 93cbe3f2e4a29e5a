"""Plan functions that call each other: assume that they do nothing, and assume more until their plans keep to it."""

from collections.abc import Callable
from dataclasses import replace

from bufferize.cost.price import allocations, profile_of
from bufferize.cost.work import UNKNOWN_TRIPS
from bufferize.options import Options
from bufferize.pipeline.planned import Planned
from ir_bridge.describe import Environment
from ir_bridge.describe.calls import external_summary
from ir_bridge.describe.symbol_tables import SymbolTable
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Op
from ir_bridge.model.behaviour import Outcome, Parameter, Summary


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
    return _with_depth(planned, options) if is_recursive else planned


def _with_depth(planned: dict[Op, Planned], options: Options) -> dict[Op, Planned]:
    """Each level keeps its buffers while the next one runs. Their number counts as a loop's unknown trips do."""
    held, limit = 0, options.memory_limit
    for one in planned.values():
        lifetimes = one.best.lifetimes
        profile = profile_of(lifetimes, allocations(lifetimes, one.plan.suballocations))
        for op, _ in one.calls(planned):
            returned = sum(span.size for root, span in lifetimes.own.items() if root.value.owner is op)
            held = max(held, profile[lifetimes.timeline.starts[op]] - returned)
            if held and limit is not None:
                message = f"cannot keep within {limit:,} bytes: each level of this recursion holds {held:,} more"
                raise BufferizeError(message, one.plan.function.locate(op))
    peak = max(one.best.usage.peak for one in planned.values()) + UNKNOWN_TRIPS * held
    largest = max(size for one in planned.values() for size in (0, *one.best.usage.returned))
    for one in planned.values():
        usage, extra = one.best.usage, one.problem.costs.peak_price * (peak - one.best.usage.peak)
        usage = usage._replace(peak=peak, returned=tuple(size and largest for size in usage.returned))
        one.best = replace(one.best, usage=usage, price=one.best.price + extra * (options.plan_cost is None))
    return planned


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

"""The error for a rejected plan, with the rules that led to it."""

from ir_bridge.errors import CheckError
from ir_bridge.plain import Op, Value
from ir_bridge.plan import Plan

_LOOKBACK = 4  # Choices behind a tensor whose rules are named.


def name_of(op: Op) -> str:
    return f"'{(op.source or op).name}'"


def rejection(plan: Plan, op: Op, fault: str, *suspects: Value | None) -> CheckError:
    rules: list[str] = []
    for value in suspects:
        for _ in range(_LOOKBACK):
            if value is None or value not in plan.forms:
                break
            arrival = plan.arrivals.get(value.owner) if value.owner else None
            rules += [*plan.forms[value].rules, *(arrival.rules if arrival else ())]
            value = plan.forms[value].source
    rules += plan.arrivals[op].rules if op in plan.arrivals else ()
    named = ", ".join(f"'{rule}'" for rule in dict.fromkeys(rules) if rule != "as-written")
    message = f"the checker rejects the plan: {name_of(op)} {fault}" + (f" (placed by {named})" if named else "")
    hint = "one of these rules is unsound; if none of them is your own, please report this as a bug"
    return CheckError(message, plan.function.locate(op), hint)

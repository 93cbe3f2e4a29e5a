"""The error for a rejected plan, with the choices that led to it."""

from ir_bridge.ir.errors import Rejection
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.plan import Plan, Primitive

_LOOKBACK = 4  # Choices behind a tensor that count as suspects.


def name_of(op: Op) -> str:
    return f"'{(op.source or op).name}'"


def rejection(plan: Plan, op: Op, fault: str, *suspects: Value | Primitive | None) -> Rejection:
    choices = [suspect for suspect in suspects if isinstance(suspect, Primitive)]
    for value in suspects:
        for _ in range(_LOOKBACK):
            if not isinstance(value, Value) or value not in plan.forms:
                break
            choices += [plan.forms[value], *([plan.arrivals[value.owner]] if value.owner in plan.arrivals else ())]
            value = plan.forms[value].source
    choices += [plan.arrivals[op]] if op in plan.arrivals else []
    rules = [rule for choice in choices for rule in choice.rules if rule != "as-written"]
    function = plan.function
    return Rejection(f"{name_of(op)} {fault}", function.locate(op), function.label, [c.term for c in choices], rules)

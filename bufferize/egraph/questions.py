"""A rewrite rule asks about geometry in its premises. Derive the rules that pose those questions."""

from collections.abc import Iterator
from typing import Any

from bufferize.egraph import native as bindings
from bufferize.egraph.geometry import SIGNATURES

MOST_ARGUMENTS = 4


def questions(rule: Any) -> Iterator[tuple[list[Any], list[Any]]]:
    """The actions and the premises of each. Calls in a row share one, unless one needs another's answer."""
    span, body = rule.span, list[Any]()
    head: list[Any] = []
    waiting: list[Any] = []  # Premises with questions that have been posed, and whose answers nothing has needed yet.
    for premise in rule.body:
        sides = [premise.left, premise.right] if isinstance(premise, bindings.Eq) else [premise.expr]
        calls = [call for side in sides for call in _calls(side)]
        is_nested = any(True for call in calls for argument in call.args for _ in _calls(argument))
        given = {name for call in calls for name in _variables(call)}
        open_ = {name for one in waiting for name in _variables(one)} - {n for one in body for n in _variables(one)}
        if waiting and (not calls or is_nested or given & open_):
            yield head, list(body)
            body, head, waiting = body + waiting, [], []
        for call in calls:
            names = [bindings.Var(span, f"argument-{len(body)}-{len(head)}-{n}") for n in range(len(call.args))]
            inner = [bindings.Eq(span, name, argument) for name, argument in zip(names, call.args, strict=True)]
            numbers = [list(SIGNATURES).index(call.name), *[0] * (MOST_ARGUMENTS - len(names))]
            function, *padding = (bindings.Lit(span, bindings.Int(number)) for number in numbers)
            columns = [function, *(names if is_nested else call.args), *padding]
            action = bindings.Expr_(span, bindings.Call(span, "asked", columns))
            if is_nested:
                yield [action], body + inner
            else:
                head.append(action)
        (waiting if calls and not is_nested else body).append(premise)
    if head:
        yield head, body


def _calls(expression: Any) -> Iterator[Any]:
    """To the geometry, the inner ones first."""
    if isinstance(expression, bindings.Call):
        for argument in expression.args:
            yield from _calls(argument)
        yield from [expression] * (expression.name in SIGNATURES)


def _variables(node: Any) -> Iterator[str]:
    if isinstance(node, bindings.Var):
        yield node.name
    children = [getattr(node, side) for side in ("left", "right", "expr") if hasattr(node, side)]
    for child in (*children, *getattr(node, "args", ())):
        yield from _variables(child)

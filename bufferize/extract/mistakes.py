"""Errors for a user's rule whose term could be built in no program."""

from collections.abc import Iterable, Iterator, Sequence

from bufferize.egraph.rulebook import Rule
from bufferize.egraph.term_facts import TermFacts
from bufferize.egraph.terms import Terms
from ir_bridge.ir.errors import CheckError
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Op
from ir_bridge.model.function import Function
from ir_bridge.model.places import Step

# For each constructor, which of its arguments are terms, and which one is a view, a window or a shape.
_LAYOUT: dict[str, tuple[tuple[int, ...], int | None]] = {
    "View": ((0,), 1),
    "Insert": ((0, 1), 2),
    "Store": ((0, 1), 2),
    "Load": ((0,), 1),
    "Fill": ((0,), 1),
    "Empty": ((), 0),
    "Compute": ((), 1),
    "Select": ((0, 1, 2), None),
    "With": ((0, 2), None),
    "Again": ((0,), None),
    "Inline": ((0,), None),
    "Carried": ((1,), None),
    "Final": ((0,), None),
}


def wrong_term(rules: Sequence[Rule], fault: str, function: Function, op: Op) -> CheckError:
    named = " or ".join(f"'{rule.name}'" for rule in rules)
    hint = f"it is offered for '{(op.source or op).name}' at {function.locate(op)}"
    return CheckError(f"rule {named} builds a wrong term: {fault}", f"{rules[0].file.path}:{rules[0].line}:1", hint)


def stray_numbers(facts: TermFacts, terms: Terms, new: Iterable[int], existing: Iterable[int]) -> Iterator[str]:
    """Values, windows and shapes all go by numbers, so egglog's types cannot tell when one is mistaken for another."""
    things, known = facts.geometry.things, set(existing)

    def inner(number: int) -> Iterator[int]:
        for kind, *columns in () if number in known else terms.nodes[number]:
            yield from (columns[n] for n in _LAYOUT.get(kind, ((), None))[0])
            yield from (n for n, sort in zip(columns, terms.expressions.get(kind, ()), strict=False) if sort == "Term")

    numbers = {value.number for op in facts.function.ops for value in (*op.operands, *op.results)} | facts.values.keys()
    for kind, *columns in (node for n in post_order(new, inner) if n not in known for node in terms.nodes[n]):
        if kind in ("Value", "Compute") and columns[0] not in numbers:
            yield f"in ({kind} …), {columns[0]} is the number of no value"
        for step in (columns[position] for position in [_LAYOUT.get(kind, ((), None))[1]] if position is not None):
            if not (0 <= step < len(things) and isinstance(things[step], Step)):
                yield f"in ({kind} …), {step} is the number of no shape or window"

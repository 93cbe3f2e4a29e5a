"""Name the options of a problem, and rebuild a selection from such names."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from bufferize.extract.evaluate import Solution, evaluate
from bufferize.extract.problem import HELPERS, RESULT, REWRITE, Decision, Node, Problem, Selection
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.graphs import post_order
from ir_bridge.model.behaviour import Call

BEFORE = "before:"
INLINING, INLINE, CALLED = "inlining", "inlined", "called"  # A call's decision, and its options.


class UnknownDecision(BufferizeError):
    """A pin names a decision that the program, as it is planned, does not have."""


class PlanEntry(NamedTuple):
    option: str
    rules: tuple[str, ...]


def options_in(plan: Mapping[str, PlanEntry | str]) -> dict[str, str]:
    return {identifier: entry if isinstance(entry, str) else entry.option for identifier, entry in plan.items()}


def plan_entries(problem: Problem, chosen: Selection) -> dict[str, PlanEntry]:
    """By the decision's identifier, wherever there was a choice."""
    function = problem.function
    rewrites = {r.rewrite.identifier: PlanEntry(r.rewrite.rule, r.rewrite.rules) for r in function.replacements}
    passed = (argument.result for argument in function.arguments.values() if argument.result is not None)
    results = {f"{function.label}/entry/{RESULT}{number}": PlanEntry("from-caller", ()) for number in passed}
    return (
        rewrites
        | results
        | {
            problem.identifier(decision): PlanEntry(option.name, option.rules)
            for decision, option in sorted(chosen.items(), key=lambda entry: entry[0].position)
            if decision.kind == "order" or (len(decision.options) > 1 and decision.kind != "reach")
        }
    )


def named_decisions(problem: Problem) -> dict[str, Decision]:
    return {problem.identifier(decision): decision for decision in problem.decisions if decision.kind not in HELPERS}


def named_move(problem: Problem, identifier: str) -> Node | None:
    """Moves are made on demand, so an identifier such as `main/7.2/before:6.2` may be the first to ask for one."""
    subject, _, earlier = identifier.rpartition(f"/{BEFORE}")
    function, _, later = subject.rpartition("/")
    ops = {op.label: op for op in problem.function.ops}
    if function != problem.function.label or later not in ops or earlier not in ops:
        return None
    return problem.move(ops[later], ops[earlier])


def function_of(identifier: str) -> str:
    return identifier.rsplit("/", 2)[0]


def is_rewrite(identifier: str) -> bool:
    return identifier.rpartition("/")[2].startswith(REWRITE)


def is_restructuring(identifier: str) -> bool:
    return identifier.endswith(("/tiles", "/schedule"))


def is_inlining(identifier: str) -> bool:
    return identifier.endswith(f"/{INLINING}")


def is_settled(identifier: str) -> bool:
    """Whether that decision says which program is planned."""
    return identifier.rpartition("/")[2].startswith((REWRITE, RESULT)) or is_inlining(identifier)


def restore(problem: Problem, names: Mapping[str, str]) -> Solution:
    """The plan that has these options, by the identifiers of their decisions. Nothing is optimized.

    A decision that is not named had no choice when the plan was made, so it takes the option that is always there.
    Only across calls have the contents of a named buffer gained a choice since.
    """
    decisions, function = named_decisions(problem), problem.function
    has_calls = function.is_called or any(isinstance(op.behaviour, Call) for op in function.ops)

    def is_missing(decision: Decision) -> bool:
        held = decision.kind == "arrival" and len(decision.options) > 1 and not has_calls and decision.value
        return bool(held and problem.identifier(problem.forms[held]) in names)

    chosen: Selection = {
        decision: max(decision.options, key=lambda option: option.safe)
        for decision in problem.decisions
        if decision.kind not in ("order", "reach") and not is_missing(decision)
    }
    for identifier, name in names.items():
        if function_of(identifier) == problem.function.label and not is_settled(identifier):
            offered = decisions[identifier].options if identifier in decisions else [named_move(problem, identifier)]
            if (option := next((o for o in offered if o and o.name == name), None)) is None:
                raise BufferizeError(f"no rule offers '{identifier}={name}'")
            chosen[option.decision] = option
    wrong: set[Node] = set()
    while True:
        outcome = evaluate(problem, _with_routes(problem, chosen, wrong))
        if isinstance(outcome, Solution):
            return outcome
        routes = {reason for clash in outcome for reason in clash.reasons if reason.decision.kind == "reach"}
        if not routes:
            raise BufferizeError(f"at {problem.function.locate(outcome[0].op)}, {outcome[0].message}")
        wrong |= routes


def _with_routes(problem: Problem, named: Selection, wrong: set[Node]) -> Selection:
    """Add the helper decisions, which say why a tensor lies in a target, and keep what is needed."""
    chosen = dict(named)

    def is_possible(option: Node) -> bool:
        return all(chosen.get(required.decision) is required for required in option.requires)

    def routes(options: Iterable[Node]) -> list[Decision]:
        return [need for option in options for need in option.needs if need.kind == "reach"]

    def is_met(option: Node) -> bool:
        return is_possible(option) and all(need in chosen for need in routes([option]))

    for decision in post_order(routes(named.values()), lambda decision: routes(filter(is_possible, decision.options))):
        if route := next((o for o in decision.options if o not in wrong and is_met(o)), None):
            chosen[decision] = route
    unmet = {option for option in named.values() if not is_met(option)}
    try:
        needed = problem.needed(chosen)
    except KeyError as error:
        decision = error.args[0]
        raise BufferizeError(f"it leaves '{problem.identifier(decision)}' open") from None
    for decision, option in needed.items():
        if option in unmet:
            raise BufferizeError(f"'{problem.identifier(decision)}={option.name}' requires options that it lacks")
    return needed

"""Rules that run in different e-graphs may share a file. Say which e-graphs need each of its declarations."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from bufferize.egraph import native as bindings
from ir_bridge.ir.graphs import post_order

# The other commands run a schedule, print or touch files, outside every limit.
DECLARATIONS = (
    "ActionCommand",
    "AddRuleset",
    "Constructor",
    "Datatype",
    "Datatypes",
    "FunctionCommand",
    "Relation",
    "Sort",
)


def _words(parts: Iterable[Any]) -> set[str]:
    return set(re.findall(r'[^\s()"]+', re.sub(r'"[^"]*"', "", " ".join(map(str, parts)))))


def _declared(command: Any) -> set[str]:
    if isinstance(command, bindings.ActionCommand):
        return {command.action.lhs} if isinstance(command.action, bindings.Let) else set()
    if isinstance(command, bindings.Datatypes):
        return _words([command])
    return {command.name, *(variant.name for variant in getattr(command, "variants", ()))}


def routes(commands: Sequence[Any], graph_of: Callable[[Any], str]) -> list[set[str]]:
    """For each command, the e-graphs whose rules use what it declares, directly or not. A fact goes with its table."""
    rules = [command.rule for command in commands if isinstance(command, bindings.RuleCommand)]
    others = {n: one for n, one in enumerate(commands) if type(one).__name__ in DECLARATIONS}
    owners = {name: n for n, command in others.items() for name in _declared(command)}
    uses = {n: [owners[word] for word in _words([command]) if word in owners] for n, command in others.items()}
    found: list[set[str]] = [set() for _ in commands]
    for rule in rules:
        for number in post_order(
            (owners[w] for w in _words([*rule.body, *rule.head]) if w in owners), uses.__getitem__
        ):
            found[number].add(graph_of(rule))
    for number in (n for n, command in others.items() if isinstance(command, bindings.ActionCommand)):
        found[number].update(*(found[used] for used in uses[number]))
    return found


def crossing(commands: Sequence[Any], graph_of: Callable[[Any], str]) -> tuple[Any, str] | None:
    """A rule that reads a table of the file's which only the rules of another e-graph fill, and that table."""
    rules = [command.rule for command in commands if isinstance(command, bindings.RuleCommand)]
    tables = {one.name for one in commands if isinstance(one, (bindings.Relation, bindings.FunctionCommand))}
    for rule in rules:
        for table in sorted(tables & _words(rule.body)):
            if (writers := {graph_of(one) for one in rules if table in _words(one.head)}) and graph_of(
                rule
            ) not in writers:
                return rule, table
    return None

"""Load `rules/ops/structured.egg` for the rules that use it, with the rules that turn rows into its terms."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from bufferize.egraph import native as bindings
from bufferize.egraph.rulebook import REWRITES, Rulebook, RuleFile

PATH = "ops/structured.egg"
# The constructors whose element type is not that of each of their operands, with the operands that do have it.
_TYPED_BY = {"Cast": (), "Compare": (), "Blocks": (), "Where": (1, 2), "Apply3": (2, 3), "Block": (1,), "State": (2,)}


@cache
def _text() -> str:
    return (files("bufferize.rules") / PATH).read_text(encoding="utf-8")


@cache
def declared(kind: str) -> dict[str, list[str]]:
    """The sorts of the columns of each `constructor`, or of each `relation`."""
    return {name: sorts.split() for name, sorts in re.findall(rf"^\({kind} (\S+) \((.*?)\)", _text(), re.MULTILINE)}


def is_used(book: Rulebook) -> bool:
    """A name that a user's file declares is that file's own."""
    own = [command for file, command in book.rewriting if not file.shipped]
    called = {name for command in own for name in re.findall(r"\(([^\s()]+)", str(command))}
    for command in own:
        called -= {getattr(one, "name", None) for one in (command, *getattr(command, "variants", ()))}
    return bool(called) and not called.isdisjoint(declared("constructor") | declared("relation"))


def commands() -> list[tuple[RuleFile, Any]]:
    file = RuleFile("structured", f"rules/{PATH}", "\n".join([_text(), *_loaders()]), True)
    return [(file, command) for command in bindings.EGraph().parse_program(file.text, file.path)]


def _loaders() -> Iterator[str]:
    """egglog reads only numbers and strings from a file, so `op_facts.py` gives each term by a number."""
    for name, sorts in (declared("constructor") | {"View": ["Term", "i64"]}).items():
        yield _loader(name, ["Term", *sorts], f"(union {{}} ({name}{' {}' * len(sorts)}))")
        typed = _TYPED_BY.get(name, [n for n, sort in enumerate(sorts) if sort == "Term"])
        if actions := " ".join(f"(typed-as t c{n})" for n in typed):
            term = " ".join([name, *(f"c{n}" for n in range(len(sorts)))])
            yield f'(rule ((= t ({term}))) ({actions}) :ruleset {REWRITES} :name "type of {name}")'
    for name, sorts in declared("relation").items():
        yield _loader(name, sorts, f"({name}{' {}' * len(sorts)})")
    yield _loader("same", ["Term", "Term"], "(union {} {})")


def _loader(name: str, sorts: list[str], action: str) -> str:
    columns = [f"c{n}" for n in range(len(sorts))]
    terms = (f"(Value {column})" if sort == "Term" else column for column, sort in zip(columns, sorts, strict=True))
    relation = f"(relation stated-{name} ({' '.join(sorts).replace('Term', 'i64')}))"
    rule = f"((stated-{name} {' '.join(columns)})) ({action.format(*terms)})"
    return f'{relation}\n(rule {rule} :ruleset {REWRITES} :name "state {name}")'

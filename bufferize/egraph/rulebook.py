"""Load the rule files, and make each rule record its name on what it offers."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

from bufferize.egraph import native as bindings
from bufferize.egraph.questions import questions
from bufferize.egraph.routing import DECLARATIONS, crossing, routes
from bufferize.options import UsageError
from ir_bridge.ir.did_you_mean import nearest_hint
from ir_bridge.ir.errors import BufferizeError, SourceLocation
from ir_bridge.model.plan import PERMISSIONS, Kind

# Those of `targets` are added for one form of output.
FOLDERS = ("core", "rewrites", "placement", "permissions", "fit")
SCHEDULE, TERMS, REWRITES, FIT = "schedule", "terms", "rewrites", "fit"
REQUIRED = ("vocabulary", "contents", "baseline", "destination-passing", "flow", "conflicts", TERMS, "fitting")
_RECORDS = {"Use": "offered-by", "permit": "permitted-by"}
_FIT_RECORDS = {"allow": "allowed-by", "offer": "means-by", "reads": "reads-by"}
_OFFERS = {name: f"{name}-by" for name in ("becomes", "becomes-too", "becomes-after")}
_LATER_FIELDS = ("eval_mode", "no_decomp", "include_subsumed")  # Of a rule, since egglog 14.
_KINDS = list(Kind)
OPTIONS_OF = {
    "Destination": _KINDS[: _KINDS.index(Kind.ALREADY_THERE)],
    "Arrival": _KINDS[_KINDS.index(Kind.ALREADY_THERE) : _KINDS.index(Kind.COMPUTED)],
    "Form": _KINDS[_KINDS.index(Kind.COMPUTED) : _KINDS.index(Kind.VIA)],
    "Reaches": [Kind.VIA, Kind.VIA_ALL, Kind.FOUND],
}


@dataclass(frozen=True)
class RuleFile:
    name: str
    path: str
    text: str
    shipped: bool

    @property
    def required(self) -> bool:
        return self.shipped and self.name in REQUIRED


@dataclass(frozen=True)
class Rule:
    name: str
    file: RuleFile
    line: int
    reason: str  # The comment above it.
    ruleset: str = ""


@dataclass(eq=False)
class Rulebook:
    commands: list[tuple[RuleFile, Any]]
    rules: dict[str, Rule]
    rulesets: list[str]
    rewriting: list[tuple[RuleFile, Any]] = field(default_factory=list)  # For the e-graph of terms, as written.
    fitting: list[tuple[RuleFile, Any]] = field(default_factory=list)  # For the e-graph that a memory limit needs.


def rule_files(extra: Iterable[Path | str] = ()) -> tuple[RuleFile, ...]:
    shipped = {
        entry.name.removesuffix(".egg"): (f"rules/{folder}/{entry.name}", entry.read_text(encoding="utf-8"))
        for folder in FOLDERS
        if (files("bufferize.rules") / folder).is_dir()
        for entry in (files("bufferize.rules") / folder).iterdir()
        if entry.name.endswith(".egg")
    }
    found = [RuleFile(name, *shipped[name], True) for name in dict.fromkeys([*REQUIRED, *sorted(shipped)])]
    for number, entry in enumerate(extra, 1):
        if isinstance(entry, str) and entry.lstrip().startswith(("(", ";")):
            found.append(RuleFile(f"rules{number}", f"<rules {number}>", entry, False))
            continue
        path = Path(entry)
        try:
            found.append(RuleFile(path.stem, str(path), path.read_text(encoding="utf-8-sig"), False))
        except (OSError, UnicodeDecodeError) as error:
            raise BufferizeError(f"cannot read the rule file: {getattr(error, 'strerror', error)}", str(path)) from None
    return tuple(found)


def load(sources: tuple[RuleFile, ...], without: Iterable[str] = ()) -> Rulebook:
    book, parser = Rulebook([], {}, []), bindings.EGraph()
    dropped = {name.removesuffix(".egg") for name in without}
    known = {file.name: file for file in sources[::-1] if file.name != SCHEDULE or not file.shipped}
    shipped = {file.name for file in sources if file.shipped}
    for file in sources:
        is_dropped = file.name in dropped and (
            file.shipped or file.name not in shipped
        )  # It may stand in for that one.
        try:
            commands: list[Any] = parser.parse_program(file.text, file.path)
        except bindings.EggSmolError as error:
            raise rule_error(file, error) from None
        for command, targets in zip(commands, _targets(commands, file, book), strict=True):
            if file.shipped and file.name == SCHEDULE:  # Each step is (saturate (run ruleset)).
                book.rulesets += [step.args[0].args[0].name for step in command.args]
            elif isinstance(command, bindings.RuleCommand):
                rule = _describe(command.rule, file, book)
                known[rule.name] = file
                if not (is_dropped or rule.name in dropped):
                    book.rules[rule.name] = rule
                    is_lazy = rule.ruleset == REWRITES
                    targets[0].append((file, command if is_lazy else next(rule_commands(command.rule, file))))
            elif isinstance(command, (bindings.RewriteCommand, bindings.BiRewriteCommand)):
                where = _location(file, command.rewrite.span)
                raise BufferizeError("a rewrite has no name", where, 'write it as (rule (…) ((union …)) :name "…")')
            elif type(command).__name__ in DECLARATIONS:
                for target in targets:
                    target.append((file, command))
                _check_constructor(command, commands, file)
            else:
                where = _location(file, getattr(command, "span", None) or _schedule_span(command))
                raise BufferizeError("a rule file can only hold declarations, facts and rules", where)
    for name in sorted(dropped):
        if name not in known:
            raise UsageError(f"no rule or rule file is named '{name}'; {nearest_hint(name, known)}".removesuffix("; "))
        if known[name].required:
            raise UsageError(f"'{name}' cannot be dropped: every plan needs {known[name].path}")
    return book


def _graph_of(rule: Any) -> str:
    return str(rule.ruleset) if rule.ruleset in (REWRITES, FIT) else ""


def _targets(commands: list[Any], file: RuleFile, book: Rulebook) -> list[list[list[tuple[RuleFile, Any]]]]:
    """For each command, those of the e-graphs that it belongs in."""
    graphs = {"": book.commands, REWRITES: book.rewriting, FIT: book.fitting}
    own = [{_graph_of(one.rule)} if isinstance(one, bindings.RuleCommand) else set() for one in commands]
    used = sorted(set[str]().union(*own)) or [FIT if file.shipped and file.name == "fitting" else ""]
    if len(used) == 1:
        return [[graphs[used[0]]]] * len(commands)
    if stray := crossing(commands, _graph_of):
        message = f"rule '{stray[0].name}' reads '{stray[1]}', which only the rules of another stage fill"
        hint = "rewrites, tiles and placements each have an e-graph, and number the ops in their own way"
        raise BufferizeError(message, _location(file, stray[0].span), hint)
    needed = zip(own, routes(commands, _graph_of), strict=True)
    return [[graphs[name] for name in sorted(one | other or used[:1])] for one, other in needed]


def _location(file: RuleFile, span: Any) -> SourceLocation:
    before = file.text.encode()[: getattr(span, "i", 0)].decode(errors="replace")
    return SourceLocation(file.path, before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1)


def _schedule_span(command: Any) -> Any:
    return command.schedule.span if isinstance(command, bindings.RunSchedule) else None


def _describe(rule: Any, file: RuleFile, book: Rulebook) -> Rule:
    where = _location(file, rule.span)
    if not rule.name or rule.name.startswith("(rule"):
        raise BufferizeError("this rule has no name", where, 'add :name "what-it-does"')
    if rule.name in book.rules:
        raise BufferizeError(f"{book.rules[rule.name].file.path} has a rule named '{rule.name}' already", where)
    if not file.shipped:
        if rule.ruleset not in (*book.rulesets, REWRITES, FIT):
            hint = f"give it a :ruleset, one of {', '.join([*book.rulesets, REWRITES, FIT])}"
            raise BufferizeError(f"rule '{rule.name}' is in no ruleset that runs", where, hint)
        _check_offers(rule, file)
    comment: list[str] = []
    for line in reversed(file.text.split("\n")[: where.line - 1]):
        if not line.startswith(";"):
            break
        comment.insert(0, line.lstrip("; ").strip())
    return Rule(rule.name, file, where.line, " ".join(comment), rule.ruleset)


def _check_constructor(command: Any, commands: list[Any], file: RuleFile) -> None:
    """A term of a user's own is only a step on the way, so some rule must match it."""
    if isinstance(command, bindings.Constructor) and command.schema.output == "Term" and not file.shipped:
        premises = (str(premise) for c in commands if isinstance(c, bindings.RuleCommand) for premise in c.rule.body)
        if not any(re.search(rf"\({re.escape(command.name)}[ )]", premise) for premise in premises):
            hint = "add a rule that replaces it by terms of rules/core/terms.egg"
            raise BufferizeError(f"the emitter does not know {command.name}", _location(file, command.span), hint)


def _check_offers(rule: Any, file: RuleFile) -> None:
    """An option of the wrong sort would merge two decisions, and it would be too late to tell which rule did it."""
    for action in rule.head:
        sides = (action.lhs, action.rhs) if isinstance(action, bindings.Union) else ()
        calls = {side.name: side for side in sides if isinstance(side, bindings.Call)}
        for call in (calls.get("Use"), getattr(action, "expr", None)):
            known = {"Use": _KINDS, "permit": PERMISSIONS}.get(getattr(call, "name", ""))
            for made in call.args if call and known else ():
                if isinstance(made, bindings.Call) and known and made.name not in known:
                    hint = "rules/core/vocabulary.egg has all that it knows"
                    raise BufferizeError(f"the emitter does not know {made.name}", _location(file, made.span), hint)
        for decision in calls.keys() & OPTIONS_OF.keys() if "Use" in calls else ():
            for option in calls["Use"].args:
                if isinstance(option, bindings.Call) and option.name in set(_KINDS) - set(OPTIONS_OF[decision]):
                    raise BufferizeError(
                        f"{option.name} is no option of {decision}",
                        _location(file, option.span),
                        f"its options are {', '.join(OPTIONS_OF[decision])}",
                    )


def rule_commands(rule: Any, file: RuleFile) -> Iterator[Any]:
    """The rule, recording its name; and for a rewrite, those that ask its questions."""
    later = [getattr(rule, name) for name in _LATER_FIELDS if hasattr(rule, name)]
    asking = questions(rule) if rule.ruleset == REWRITES else ()
    for number, (head, body) in enumerate([(_recording(rule, file), rule.body), *asking]):
        name = f"{rule.name} asks {number}" if number else rule.name
        yield bindings.RuleCommand(bindings.Rule(rule.span, head, body, name, rule.ruleset, *later))


def _recording(rule: Any, file: RuleFile) -> list[Any]:
    head, records = list(rule.head), {REWRITES: _OFFERS, FIT: _FIT_RECORDS}.get(rule.ruleset, _RECORDS)
    name = bindings.Lit(rule.span, bindings.String(rule.name))
    for position, action in enumerate(rule.head):
        if isinstance(action, bindings.Panic) and not file.shipped:
            where = _location(file, action.span)
            head[position] = bindings.Panic(action.span, f"{where}: rule '{rule.name}': {action.msg}")
        is_union = isinstance(action, bindings.Union)
        for term in (action.lhs, action.rhs) if is_union else (getattr(action, "expr", None),):
            if isinstance(term, bindings.Call) and term.name in records:
                head.append(bindings.Expr_(rule.span, bindings.Call(rule.span, records[term.name], [*term.args, name])))
    return head


def rule_error(file: RuleFile, error: Any, book: Rulebook | None = None) -> BufferizeError:
    """egglog starts a message with the span that it is about, and ends it with the cause."""
    lines = [line.strip() for line in error.context.splitlines() if line.strip()]
    span = re.search(r"In (\d+):(\d+)", error.context)
    where = SourceLocation(file.path, int(span[1]), int(span[2])) if span else file.path
    unbound = re.fullmatch(r"Unbound function (\S+)", lines[-1])
    return BufferizeError(lines[-1], where, _unbound_hint(unbound[1], file, book) if unbound and book else "")


def _unbound_hint(name: str, file: RuleFile, book: Rulebook) -> str:
    """Each ruleset sees only the vocabulary of its own e-graph."""
    ops = (files("bufferize.rules") / "ops" / "structured.egg").read_text(encoding="utf-8")
    graphs = {"placement": book.commands, REWRITES: book.rewriting, FIT: book.fitting}
    known = {ruleset: {getattr(command, "name", "") for _, command in some} for ruleset, some in graphs.items()}
    known[REWRITES].update(re.findall(r"\((?:constructor|relation) (\S+)", ops))
    if any(getattr(c, "name", "") == name for some in graphs.values() for one, c in some if one is file):
        return "declare it above the first rule that uses it"
    if homes := [f":ruleset {ruleset}" for ruleset, names in known.items() if name in names]:
        return f"it is known to rules with {' or '.join(homes)}"
    return nearest_hint(name, sorted(set[str]().union(*known.values())))


def run_error(book: Rulebook, error: Any) -> BufferizeError:
    """For a rule that fails while it runs: by its own `panic`, or as by a division by zero."""
    cause = error.context.strip().splitlines()[-1].removeprefix("Panic: ")
    if own := re.fullmatch(r"(.*:\d+:\d+): (rule '.*)", cause):
        return BufferizeError(own[2], own[1])
    if found := re.fullmatch(r"In (\d+):(\d+)\S* of (.*?): (\(.*)", cause):
        above = [rule for rule in book.rules.values() if rule.file.path == found[3] and rule.line <= int(found[1])]
        if above:
            where = SourceLocation(found[3], int(found[1]), int(found[2]))
            return BufferizeError(f"rule '{above[-1].name}' fails in {found[4]}", where)
    return BufferizeError(f"the rules failed: {cause}")

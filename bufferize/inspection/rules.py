"""The rules in force, and what they did for one program."""

from dataclasses import dataclass

from bufferize.egraph.rulebook import rule_files
from bufferize.egraph.saturate import engine
from bufferize.options import Options
from bufferize.pipeline.run import bufferize


@dataclass(frozen=True)
class RuleInfo:
    name: str
    file: str
    line: int
    reason: str
    required: bool  # It cannot be dropped.
    fired: int | None = None  # Matches. None without a program.
    chosen: int | None = None  # Its options and permissions that the plan uses.


def list_rules(
    source: str | bytes | None = None, options: Options | None = None, *, name: str = "<input>"
) -> list[RuleInfo]:
    """In the order of their files. Raises `BufferizeError` for a mistake in a rule file, with or without a program."""
    options = options or Options()
    book = engine(rule_files(options.rules), tuple(options.without)).book
    figures = None if source is None else bufferize(source, options, name=name).statistics
    return [
        RuleInfo(
            rule.name,
            rule.file.path,
            rule.line,
            rule.reason,
            rule.file.required,
            figures.rules_fired.get(rule.name, 0) if figures else None,
            figures.rules_chosen.get(rule.name, 0) if figures else None,
        )
        for rule in book.rules.values()
    ]

"""Run the rules on a function's facts, and read the e-graph back as plain data."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from operator import call
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

from bufferize.egraph import native as bindings
from bufferize.egraph.facts import Facts
from bufferize.egraph.rulebook import Rulebook, RuleFile, load, rule_error, run_error
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.model.plan import PERMISSIONS, Kind, Term

DECISIONS = ("Destination", "Arrival", "Form", "Reaches")
CONSTRAINTS = ("requires", "needs", "excludes", "competes", "impossible", "conflict")
# A user's rule may take this many matches and iterations per fact before it counts as never saturating.
MATCHES_PER_FACT, SPARE_MATCHES, SPARE_ITERATIONS = 200, 200_000, 1000


@dataclass
class Saturated:
    options: dict[Term, list[Term]] = field(default_factory=dict)  # By decision.
    rules: dict[Term, list[str]] = field(default_factory=dict)  # Behind each option and permission.
    constraints: dict[str, list[Term]] = field(default_factory=dict)
    unread: set[int] = field(default_factory=set)  # Tensors on whose contents nothing depends.
    fired: Counter[str] = field(default_factory=Counter)


class Engine:
    """An e-graph with the rules compiled, which serves one function after another."""

    def __init__(self, book: Rulebook, commands: list[tuple[RuleFile, Any]] | None = None) -> None:
        self.book, self.egraph, self.lock = book, bindings.EGraph(), Lock()
        for file, command in book.commands if commands is None else commands:
            self.compile(file, command)
        self.trusted = all(rule.file.shipped for rule in book.rules.values())

    def compile(self, file: RuleFile, command: Any) -> None:
        try:
            self.egraph.run_program(command)
        except bindings.EggSmolError as error:
            raise rule_error(file, error, self.book) from None

    def run(self, program: str) -> list[Any]:
        return self.egraph.run_program(*self.egraph.parse_program(program))

    @contextmanager
    def scope(self) -> Iterator[None]:
        """While it lasts, `egraph` serves one function."""
        with self.lock:
            self.run("(push)")
            try:
                yield
            except bindings.EggSmolError as error:
                engine.cache_clear()
                raise run_error(self.book, error) from None
            finally:
                self.run("(pop)")

    @contextmanager
    def saturated(self, facts: Facts) -> Iterator[Counter[str]]:
        """Gives each rule's number of matches."""
        with self.scope():
            self.load(facts.rows)
            self.run_rules(self.book.rulesets, sum(map(len, facts.rows.values())), fired := Counter[str]())
            yield self.counted(fired)

    def load(self, tables: Mapping[str, list[tuple[Any, ...]]]) -> None:
        # As program text, facts would need quadratic memory.
        try:
            with TemporaryDirectory() as folder:
                span = bindings.RustSpan("facts", 0, 0)
                for number, (relation, rows) in enumerate(tables.items()):
                    line = "\t".join(["%s"] * len(rows[0])) + "\n"
                    (path := Path(folder, str(number))).write_text("".join([line % row for row in rows]), "utf-8")
                    self.egraph.run_program(bindings.Input(span, relation, str(path)))
        except OSError as error:
            raise BufferizeError(f"cannot write to the temporary folder, which TMPDIR sets: {error.strerror}") from None

    def run_rules(self, rulesets: list[str], size: int, fired: Counter[str]) -> None:
        for ruleset in rulesets:
            if self.trusted:
                fired.update(self.run(f"(run-schedule (saturate (run {ruleset})))")[0].report.num_matches_per_rule)
                continue
            for _ in range(SPARE_ITERATIONS + size):
                report = self.run(f"(run-schedule (run {ruleset}))")[0].report
                fired.update(report.num_matches_per_rule)
                if not report.updated or fired.total() > SPARE_MATCHES + MATCHES_PER_FACT * size:
                    break
            if report.updated:
                own = (rule for rule in self.book.rules.values() if not rule.file.shipped)
                rule = max(own, key=lambda rule: (report.num_matches_per_rule.get(rule.name, 0), fired[rule.name]))
                message = f"rule '{rule.name}' does not saturate: stopped after {fired[rule.name]:,} matches"
                raise BufferizeError(message, f"{rule.file.path}:{rule.line}:1")

    def counted(self, fired: Counter[str]) -> Counter[str]:
        return Counter({name: count for name, count in fired.items() if count and name in self.book.rules})

    def saturate(self, facts: Facts) -> Saturated:
        with self.saturated(facts) as fired:
            return _Reader(self).read(fired)


@lru_cache(maxsize=4)
def engine(sources: tuple[RuleFile, ...], without: tuple[str, ...]) -> Engine:
    return Engine(load(sources, without))


class _Reader:
    def __init__(self, engine: Engine) -> None:
        self.egraph, self.functions, self.rules = engine.egraph, engine.egraph.freeze().functions, engine.book.rules
        self.terms: dict[str, dict[Any, Term]] = {"Option": {}, "Decision": {}, "Permission": {}}

    def rows(self, name: str) -> list[tuple[Term, Any]]:
        function = self.functions[name]
        primitive = {"i64": self.egraph.value_to_i64, "String": self.egraph.value_to_string}
        decoders = [primitive.get(sort) or self.terms[sort].get for sort in function.input_sorts]
        return [(tuple(map(call, decoders, row.inputs)), row.output) for row in function.rows]

    def read(self, fired: Counter[str]) -> Saturated:
        result = Saturated(fired=fired)
        options = [kind.value for kind in Kind if kind not in (Kind.VIA, Kind.BEFORE)] + [Kind.VIA.value]
        for sort, names in (("Option", options), ("Decision", DECISIONS), ("Permission", PERMISSIONS)):
            for name in names:
                self.terms[sort].update([(output, (name, *columns)) for columns, output in self.rows(name)])
        for (option,), output in self.rows("Use"):
            if decision := self.terms["Decision"].get(output):
                result.options.setdefault(decision, []).append(option)
        for relation in ("offered-by", "permitted-by"):
            for (term, rule), _ in self.rows(relation):
                if term is None:
                    where = self.rules[rule]
                    message = f"rule '{rule}' uses a constructor that the emitter does not know"
                    raise BufferizeError(message, f"{where.file.path}:{where.line}:1")
                result.rules.setdefault(term, []).append(rule)
        result.constraints = {name: sorted(columns for columns, _ in self.rows(name)) for name in CONSTRAINTS}
        result.unread = {number for (number,), read in self.rows("is-read") if not self.egraph.value_to_bool(read)}
        return result

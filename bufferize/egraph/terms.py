"""Run the rewrite rules on a function's terms, and read the e-graph back as plain data."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from bufferize.egraph import native as bindings
from bufferize.egraph import op_vocabulary
from bufferize.egraph.geometry import SIGNATURES, Geometry
from bufferize.egraph.op_facts import state_ops
from bufferize.egraph.rulebook import REWRITES, Rule, Rulebook, RuleFile, rule_commands
from bufferize.egraph.saturate import Engine
from bufferize.egraph.term_constants import state_constants
from bufferize.egraph.term_demand import state_demand
from bufferize.egraph.term_facts import TermFacts
from ir_bridge.model.function import Function

MOST_ROUNDS = 48  # Of questions to the geometry. It bounds how far back a rewrite reaches, and keeps them all linear.
CONSTRUCTORS = (
    "Value View Insert Store Load Fill Empty Select Compute With Again Inline First Carried Final"
    " AtVisit Reoriented LookedUp Folded"
)
RELATIONS = ("becomes-by", "becomes-too-by", "becomes-after-by", "continues", "operand-of-op")
_OFFERS = ("becomes", "becomes-after")
_ANSWERED = ("view-shape", "is-window", "moves-along")  # Answers may add to these, whatever the function has.
Row = tuple[Any, ...]


@dataclass
class Terms:
    """Classes go by numbers. Each relation is indexed by its first column."""

    nodes: dict[int, list[Row]] = field(default_factory=lambda: defaultdict(list))  # A constructor and its arguments.
    relations: dict[str, dict[int, list[Row]]] = field(default_factory=dict)
    fired: Counter[str] = field(default_factory=Counter)
    rules: dict[str, Rule] = field(default_factory=dict)
    expressions: dict[str, list[str]] = field(default_factory=dict)  # The constructors of ops, if they are in use.


class _Needs(NamedTuple):
    """The tables that a rule reads and writes."""

    file: RuleFile
    rule: Any
    reads: set[str]
    writes: set[str]


def encode_terms(function: Function) -> TermFacts:
    facts = TermFacts(function)
    state_demand(facts)
    state_constants(facts)
    return facts


def saturate_terms(book: Rulebook, geometry: Geometry, requested: Collection[str]) -> Terms:
    """Most functions lack the facts for most rules, which are then not even compiled."""
    filled = {*(name for name, rows in geometry.rows.items() if rows), *SIGNATURES, *_ANSWERED}
    filled.update(["requested"] * bool(requested))
    waiting, live = _needs(book), list[_Needs]()
    while fresh := [one for one in waiting if one.reads <= filled]:
        live, waiting = live + fresh, [one for one in waiting if not one.reads <= filled]
        filled.update(*(one.writes for one in fresh))
    if filled.isdisjoint(_OFFERS) and all(file.shipped for file, _ in book.rewriting):
        return Terms()
    (engine := term_engine(book)).enable(live)
    return engine.terms(geometry, requested)


@lru_cache(maxsize=4)
def _needs(book: Rulebook) -> list[_Needs]:
    tables = {getattr(command, "name", None) for file, command in book.rewriting if file.shipped}

    def named(parts: list[Any]) -> set[str]:
        return {name for name in re.findall(r"\(([^\s()]+)", " ".join(map(str, parts))) if name in tables}

    rules = ((file, command.rule) for file, command in book.rewriting if isinstance(command, bindings.RuleCommand))
    return [_Needs(file, rule, named(rule.body), named(rule.head)) for file, rule in rules]


class TermEngine(Engine):
    def __init__(self, book: Rulebook) -> None:
        declarations = [entry for entry in book.rewriting if not isinstance(entry[1], bindings.RuleCommand)]
        self.expressions = op_vocabulary.declared("constructor") if op_vocabulary.is_used(book) else {}
        shipped, own = ([entry for entry in declarations if entry[0].shipped is kind] for kind in (True, False))
        super().__init__(book, [*shipped, *(op_vocabulary.commands() if self.expressions else ()), *own])
        self._enabled: set[str] = set()
        self.enable([] if self.trusted else _needs(book))  # A user's mistake must show, whatever the program.

    def enable(self, rules: list[_Needs]) -> None:
        with self.lock:
            for file, rule, _, _ in rules:
                for command in rule_commands(rule, file) if rule.name not in self._enabled else ():
                    self.compile(file, command)
                self._enabled.add(rule.name)

    def terms(self, geometry: Geometry, requested: Collection[str]) -> Terms:
        names, answered, fired = list(SIGNATURES), set[Row](), Counter[str]()
        if self.expressions:
            state_ops(geometry.source)
        size = sum(map(len, geometry.rows.values()))
        with self.scope():
            for name in requested:
                self.run(f'(requested "{name}")')
            for _ in range(MOST_ROUNDS):
                self.load({name: rows for name, rows in geometry.rows.items() if rows})
                geometry.rows.clear()
                self.run_rules([REWRITES], size, fired)
                functions = self.egraph.freeze().functions
                rows = (tuple(map(self.egraph.value_to_i64, row.inputs)) for row in functions["asked"].rows)
                for question in sorted(set(rows) - answered):
                    answered.add(question)
                    geometry.answer(names[question[0]], question[1:])
                if not any(geometry.rows.values()):
                    break
            return self._read(functions, self.counted(fired))

    def _read(self, functions: dict[str, Any], fired: Counter[str]) -> Terms:
        terms, classes = Terms(fired=fired, rules=self.book.rules, expressions=self.expressions), dict[Any, int]()
        if not any(functions[name].rows for name in RELATIONS[:3]):
            return terms
        egraph = self.egraph
        decoders = {"i64": egraph.value_to_i64, "f64": egraph.value_to_f64, "String": egraph.value_to_string}

        def number(value: Any) -> int:
            return classes.setdefault(value, len(classes))

        for name in (*CONSTRUCTORS.split(), *self.expressions, *RELATIONS):
            columns = [decoders.get(sort, number) for sort in functions[name].input_sorts]
            table = terms.relations.setdefault(name, defaultdict(list))
            for row in functions[name].rows:
                cells: list[Any] = [decode(value) for decode, value in zip(columns, row.inputs, strict=True)]
                if name in RELATIONS:
                    table[cells[0]].append(tuple(cells[1:]))
                else:
                    terms.nodes[number(row.output)].append((name, *cells))
        return terms


@lru_cache(maxsize=4)
def term_engine(book: Rulebook) -> TermEngine:
    return TermEngine(book)

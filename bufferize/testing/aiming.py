"""This bufferizer as a target that tells how near each program comes to the user's rules, and where they apply."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from bufferize.check.rewrites import check_rewrites
from bufferize.egraph import native as bindings
from bufferize.egraph.facts import encode
from bufferize.egraph.rulebook import FIT, REWRITES, RuleFile, rule_commands, rule_files
from bufferize.egraph.saturate import Engine, engine
from bufferize.egraph.terms import encode_terms, saturate_terms, term_engine
from bufferize.extract.offers import read_offers
from bufferize.options import Options
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load
from bufferize.testing.targets import Output, Tensor, Unplanned
from bufferize.testing.trusting import bufferize_on_trial
from ir_bridge.describe import Environment, describe
from ir_bridge.describe.calls import external_summary
from ir_bridge.describe.symbol_tables import function_labels, symbol_tables
from ir_bridge.ir.errors import BufferizeError, Rejection
from ir_bridge.ir.ops import Op
from ir_bridge.ir.types import TensorType
from ir_bridge.model.function import Function
from ir_bridge.model.terms import Mistyped, Unbuildable

_PLANNED_ONE_IN = 16  # Of the programs whose rewrites are proved. Planning those tests the rest of the pipeline.
Probes = dict[str, tuple[str, int]]  # By its name: the user's rule, and how many of its premises the probe has.


def aimed_target(options: Options) -> Callable[[str], Output | Unplanned]:
    """The options must have the user's rules."""
    book = engine(rule_files(options.rules), tuple(options.without)).book
    own = {name: rule.ruleset for name, rule in book.rules.items() if not rule.file.shipped}
    heads = {rule.name: " ".join(map(str, rule.head)) for _, rule in _own_rules(options)}
    offering = {name for name, head in heads.items() if "(becomes" in head and "(union" not in head}
    return _Aimed(options, own, offering, *_probes(options))


@dataclass
class _Findings:
    """What saturation alone tells about a program."""

    fired: Counter[str] = field(default_factory=Counter)
    tensors: defaultdict[str, set[Tensor]] = field(default_factory=lambda: defaultdict(set))  # By the user's rule.
    is_doubtful: bool = False


@dataclass(frozen=True)
class _Aimed:
    """Planning takes ten times as long as matching the rules and proving their rewrites, so most programs skip it."""

    options: Options
    rulesets: dict[str, str]  # By the user's rule.
    offering: set[str]  # Those whose match has no effect, unless it leads to an offer.
    probe_texts: list[str]
    probes: Probes

    def __call__(self, text: str) -> Output | Unplanned:
        found = _Findings()
        # Whether these fire is known only once a plan is under way.
        found.is_doubtful = FIT in self.rulesets.values() or (self._places and "call" in text)
        try:
            for function, environment in _described(text, self.options):
                self._rewrite(function, environment, found)
                self._place(function, found)
        except (BufferizeError, Rejection):  # The whole run will tell whether that is a finding.
            found.is_doubtful = True
        premises = dict(sorted(probe for name, probe in self.probes.items() if name in found.fired))
        idle = found.fired.keys() & self.offering - found.tensors.keys()
        premises |= {rule: premises.get(rule, 0) + 1 for rule in idle}
        active = found.fired.keys() & self.rulesets.keys() - idle
        is_proved = all(self.rulesets[rule] == REWRITES and rule in found.tensors for rule in active)
        is_sampled = bool(active) and zlib.crc32(text.encode()) % _PLANNED_ONE_IN == 0
        if is_proved and not (found.is_doubtful or is_sampled):
            return Unplanned(premises, dict(found.tensors))
        output = Output.of(bufferize_on_trial(text, self.options))
        rewriting = frozenset(rule for rule in found.tensors if self.rulesets[rule] == REWRITES)
        tensors = {rule: set[Tensor]() for rule in idle} | found.tensors
        return replace(output, premises=premises, tensors=tensors, rewriting=rewriting)

    @property
    def _places(self) -> bool:
        return not {REWRITES, FIT}.issuperset(self.rulesets.values())

    @property
    def _engine(self) -> Engine:
        return engine(rule_files([*self.options.rules, *self.probe_texts]), tuple(self.options.without))

    def _rewrite(self, function: Function, environment: Environment, found: _Findings) -> None:
        if REWRITES not in self.rulesets.values() or not (facts := encode_terms(function)).parts:
            return
        found.fired += (terms := saturate_terms(self._engine.book, facts.geometry, self.options.rewrites)).fired
        assert function.op.source is not None
        for rewrite in (one.rewrite for one in read_offers(facts, terms)) if self.rulesets.keys() & terms.fired else ():
            self._credit(rewrite.rules, rewrite.op, found)
            try:
                rewritten = describe(function.op.source, environment, function, [rewrite])
                found.is_doubtful |= bool(check_rewrites(rewritten))
            except Unbuildable as error:
                found.is_doubtful |= isinstance(error, Mistyped)
            function.reclaim_scalars()

    def _place(self, function: Function, found: _Findings) -> None:
        if not self._places:
            return
        function.sizes.settle(self.options.wants_bounds, may_check=True)
        found.fired += (saturated := self._engine.saturate(facts := encode(function))).fired
        for (_, number, *_), rules in saturated.rules.items():
            if op := function.definer(facts.values[number]) if number in facts.values else facts.ops.get(number):
                self._credit(rules, op.source or op, found)

    def _credit(self, rules: Iterable[str], op: Op, found: _Findings) -> None:
        for rule in self.rulesets.keys() & rules:
            found.tensors[rule].update(_tensors(op))


def _described(text: str, options: Options) -> Iterator[tuple[Function, Environment]]:
    """A callee has no plan yet, so it counts as an external function."""
    module = load(text, "<input>", Stages())
    for table in symbol_tables(module, leaves_unknown=False):
        environment = Environment(module, table, options.donates, options, {}, function_labels(module), True)
        environment.summaries.update({name: external_summary(table.symbols[name], options) for name in table.calls})
        sources = (table.symbols[name] for name in table.calls)
        yield from ((describe(source, environment), environment) for source in sources if source.blocks)


def _own_rules(options: Options) -> Iterator[tuple[RuleFile, Any]]:
    """Those in use, as egglog has parsed them."""
    placing = engine(files := rule_files(options.rules), tuple(options.without))
    for file in (file for file in files if not file.shipped):
        yield from ((file, rule) for rule in _rules(placing, file.text) if rule.name in placing.book.rules)


def _probes(options: Options) -> tuple[list[str], Probes]:
    """Rules that only count the matches of a rule's first premise, of its first two, and so on."""
    placing = engine(rule_files(options.rules), tuple(options.without))
    texts: dict[bool, list[str]] = defaultdict(list)
    probes: Probes = {}
    for file, rule in _own_rules(options):
        own = term_engine(placing.book) if rule.ruleset == REWRITES else placing
        for count in range(1, len(rule.body)) if rule.ruleset != FIT else ():
            name, premises = f"probe {len(probes)}", " ".join(map(str, rule.body[:count]))
            text = f'(rule ({premises}) () :ruleset {rule.ruleset} :name "{name}")'
            with own.scope(), suppress(BufferizeError):  # A premise may use a variable that a later one binds.
                for command in rule_commands(_rules(own, text)[0], file):
                    own.compile(file, command)
                probes[name] = rule.name, count
                texts[rule.ruleset == REWRITES].append(text)
    return ["\n".join(some) for some in texts.values()], probes


def _rules(parser: Engine, text: str) -> list[Any]:
    return [command.rule for command in parser.egraph.parse_program(text) if isinstance(command, bindings.RuleCommand)]


def _tensors(op: Op) -> Iterator[Tensor]:
    for value in (*op.operands, *op.results):
        if isinstance(value.type, TensorType) and value.type.shape is not None:
            yield Tensor(value.type.shape, value.type.element.text, op.name)

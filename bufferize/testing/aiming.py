"""This bufferizer as a target that tells how near each program comes to the user's rules, and where they apply."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from bufferize.egraph import native as bindings
from bufferize.egraph.facts import encode
from bufferize.egraph.rulebook import FIT, REWRITES, RuleFile, rule_commands, rule_files
from bufferize.egraph.saturate import Engine, engine
from bufferize.egraph.term_facts import TermFacts
from bufferize.egraph.terms import saturate_terms, term_engine
from bufferize.extract.offers import read_offers
from bufferize.options import Options
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load
from bufferize.testing.targets import Output, Tensor, Unmatched
from bufferize.testing.trusting import bufferize_on_trial
from ir_bridge.describe import Environment, describe
from ir_bridge.describe.calls import external_summary
from ir_bridge.describe.symbol_tables import function_labels, symbol_tables
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Op
from ir_bridge.ir.types import TensorType
from ir_bridge.model.function import Function

Probes = dict[str, tuple[str, int]]  # By its name: the user's rule, and how many of its premises the probe has.


def aimed_target(options: Options) -> Callable[[str], Output | Unmatched]:
    """The options must have the user's rules."""
    book = engine(rule_files(options.rules), tuple(options.without)).book
    own = {name: rule.ruleset for name, rule in book.rules.items() if not rule.file.shipped}
    heads = {rule.name: " ".join(map(str, rule.head)) for _, rule in _own_rules(options)}
    offering = {name for name, head in heads.items() if "(becomes" in head and "(union" not in head}
    return _Aimed(options, own, offering, *_probes(options))


@dataclass(frozen=True)
class _Aimed:
    """Most programs match none of the user's rules. Only saturating them takes a tenth of the time."""

    options: Options
    rulesets: dict[str, str]  # By the user's rule.
    offering: set[str]  # Those whose match has no effect, unless it leads to an offer.
    probe_texts: list[str]
    probes: Probes

    def __call__(self, text: str) -> Output | Unmatched:
        fired, tensors = Counter[str](), defaultdict[str, set[Tensor]](set)
        # Whether these fire is known only once a plan is under way.
        is_open = FIT in self.rulesets.values() or (self._places and "call" in text)
        try:
            for rules, op in (offer for one in _described(text, self.options) for offer in self._offers(one, fired)):
                for rule in self.rulesets.keys() & rules:
                    tensors[rule].update(_tensors(op))
        except BufferizeError:  # The whole run will tell whether that is a finding.
            is_open = True
        premises = dict(sorted(probe for name, probe in self.probes.items() if name in fired))
        idle = fired.keys() & self.offering - tensors.keys()
        premises |= {rule: premises.get(rule, 0) + 1 for rule in idle}
        if not is_open and (fired.keys() - idle).isdisjoint(self.rulesets):
            return Unmatched(premises)
        output = Output.of(bufferize_on_trial(text, self.options))
        return replace(output, premises=premises, tensors={rule: set() for rule in idle} | tensors)

    @property
    def _places(self) -> bool:
        return not {REWRITES, FIT}.issuperset(self.rulesets.values())

    def _offers(self, function: Function, fired: Counter[str]) -> Iterator[tuple[list[str], Op]]:
        """The rules behind each, and its op. It adds their matches to `fired`."""
        options = self.options
        placing = engine(rule_files([*options.rules, *self.probe_texts]), tuple(options.without))
        if REWRITES in self.rulesets.values() and (term_facts := TermFacts(function)).parts:
            fired += (terms := saturate_terms(placing.book, term_facts.geometry, options.rewrites)).fired
            offers = read_offers(term_facts, terms) if self.rulesets.keys() & terms.fired else []
            yield from ((list(offer.rewrite.rules), offer.rewrite.op) for offer in offers)
        if self._places:
            function.sizes.settle(options.wants_bounds, may_check=True)
            fired += (saturated := placing.saturate(facts := encode(function))).fired
            for (_, number, *_), rules in saturated.rules.items():
                op = function.definer(facts.values[number]) if number in facts.values else facts.ops.get(number)
                yield from [(rules, op.source or op)] if op else []


def _described(text: str, options: Options) -> Iterator[Function]:
    """A callee has no plan yet, so it counts as an external function."""
    module = load(text, "<input>", Stages())
    for table in symbol_tables(module, leaves_unknown=False):
        environment = Environment(module, table, options.donates, options, {}, function_labels(module), True)
        environment.summaries.update({name: external_summary(table.symbols[name], options) for name in table.calls})
        yield from (describe(table.symbols[name], environment) for name in table.calls if table.symbols[name].blocks)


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
            yield Tensor(value.type.shape, value.type.element.text)

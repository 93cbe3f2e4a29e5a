"""Drop one premise or swap one variable of each shipped rule in turn, and run each mutant on generated programs.

Prints a Markdown table of what became of the mutants. Exits with 1 if a wrong program got past the checker.
"""

import argparse
import itertools
import random
import re
import signal
import sys
import traceback
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache
from unittest.mock import patch

from bufferize import BufferizeError, CheckError, Options, Result, bufferize
from bufferize.egraph import saturate as saturation
from bufferize.egraph.facts import Facts
from bufferize.egraph.rulebook import FIT, REWRITES, Rule, RuleFile, load, rule_files
from bufferize.egraph.saturate import Engine, Saturated
from bufferize.egraph.term_facts import TermFacts
from bufferize.egraph.terms import encode_terms, saturate_terms, term_engine
from bufferize.extract.offers import read_offers
from bufferize.fit.means import fit_engine
from bufferize.testing import CannotRun, Program, verify
from bufferize.testing.generator import build
from bufferize.testing.generator.networks import random_network
from bufferize.testing.recipes import Recipe, random_recipe
from bufferize.testing.shrinking import shrink
from ir_bridge.model.function import Function

MOST_SECONDS, MOST_STEPS, SCREENED_PER_PROGRAM = 10, 5, 5
OPTIONS = Options(rewrite="fuse,recompute", stack_limit=16, budget=5)  # Every rule can fire.
PRESSED = Options(objective="peak", budget=0)  # For the fit rules.
NETWORKS_PER_PROGRAM = 4
TOKEN = re.compile(r'"[^"]*"|;.*|[()]|[^\s()]+')


class Fate(IntEnum):
    """A mutant's fate is the worst that it meets on any program."""

    INVALID, IDLE, HARMLESS, REFUSED, STOPPED, CRASHED, WRONG = range(7)


HEADINGS = [
    "Does not compile",
    "Changes nothing",
    "Harmless",
    "Refused otherwise",
    "Stopped by the checker",
    "Crashed",
    "Wrong program",
]


@dataclass(frozen=True)
class Mutant:
    rule: Rule
    original: str
    text: str

    def engine(self) -> Engine:
        changed = replace(self.rule.file, text=self.rule.file.text.replace(self.original, self.text))
        book = load(tuple(changed if file == self.rule.file else file for file in rule_files()))
        # Saturation has limits only if a user has a rule. This one does nothing, so the mutant still counts as shipped.
        book.rules["mutant"] = Rule("mutant", RuleFile("mutant", changed.path, "", shipped=False), self.rule.line, "")
        if compile_apart := {REWRITES: term_engine, FIT: fit_engine}.get(self.rule.ruleset):
            compile_apart(book)  # Otherwise it is compiled on first use.
        return Engine(book)


@dataclass(frozen=True)
class Sample:
    """A program, and what the sound rules make of it."""

    recipe: Recipe
    program: Program
    result: Result[str]
    egraphs: list[tuple[Facts, object]]
    terms: list[tuple[Function, object]]


def mutants(rule: Rule, swaps: int) -> Iterator[Mutant]:
    """Each occurrence of a variable gives way to each of the `swaps` variables that the rule names next."""
    rest = "\n".join(rule.file.text.split("\n")[rule.line - 1 :])
    premises, occurrences, opened, lists, previous = [], [], [], 0, ""
    for token in TOKEN.finditer(rest):
        if token[0] == "(":
            opened.append(token.start())
            lists += len(opened) == 2
        elif token[0] == ")":
            start = opened.pop()
            premises += [(start, token.end())] * (len(opened) == 2 and lists == 1)
            if not opened:
                break
        elif len(opened) > 2 and previous != "(" and token[0][0].isalpha() and token[0] not in ("true", "false"):
            occurrences.append(token)
        previous = token[0]
    text, names = rest[: token.end()], list(dict.fromkeys(found[0] for found in occurrences))
    for start, end in premises:
        yield Mutant(rule, text, text[:start] + text[end:])
    for found in occurrences:
        position = names.index(found[0])
        for other in (names[position + 1 :] + names[:position])[:swaps]:
            yield Mutant(rule, text, text[: found.start()] + other + text[found.end() :])


def contents(saturated: Saturated) -> object:
    """All that the later stages see of an e-graph."""
    options = {decision: sorted(terms) for decision, terms in saturated.options.items()}
    return options, set(saturated.rules), saturated.constraints, saturated.unread


def problem_with(program: Program, output: str) -> str | None:
    try:
        problems = verify(program.text, output, inputs=program.inputs, runs=1, engine="monitor").problems
    except CannotRun as error:
        return str(error)
    return str(problems[0]) if problems else None


def sample(recipe: Recipe) -> Sample:
    program, egraphs, saturate, described = build(recipe), [], Engine.saturate, []

    def recording(engine: Engine, facts: Facts) -> Saturated:
        egraphs.append((facts, contents(saturated := saturate(engine, facts))))
        return saturated

    def recording_terms(function: Function) -> TermFacts:
        described.append(function)
        return encode_terms(function)

    with (
        patch.object(Engine, "saturate", recording),
        patch("bufferize.pipeline.functions.encode_terms", recording_terms),
    ):
        result = bufferize(program.text, OPTIONS)
    if problem := problem_with(program, result.output):
        sys.exit(f"error: the sound rules fail on this program: {problem}\n{program.text}")
    return Sample(
        recipe, program, result, egraphs, [(f, offered(saturation.engine(rule_files(), ()), f)) for f in described]
    )


def offered(engine: Engine, function: Function) -> object:
    """The rewrites, down to the last term."""
    function.reclaim_scalars()
    facts = encode_terms(function)
    return [
        (
            offer.rewrite.identifier,
            offer.rewrite.rule,
            change.target,
            term.kind,
            term.value,
            len(term.operands),
            term.step,
        )
        for offer in read_offers(facts, saturate_terms(engine.book, facts.geometry, OPTIONS.rewrites))
        for change in offer.rewrite.changes
        for term in change.term.parts()
    ]


def changes(engine: Engine, rule: Rule, known: Sample) -> bool:
    try:
        if rule.ruleset == REWRITES:
            return any(offered(engine, function) != before for function, before in known.terms)
        return any(contents(engine.saturate(facts)) != before for facts, before in known.egraphs)
    except Exception:
        return True


class OutOfTime(BaseException):
    pass


def expire(*_: object) -> None:
    raise OutOfTime


def trial(
    engine: Engine, program: Program, right_output: str | None = None, options: Options = OPTIONS
) -> tuple[Fate, str]:
    """Without --strict, so a warning stops nothing."""
    signal.signal(signal.SIGALRM, expire)
    signal.alarm(MOST_SECONDS)
    try:
        with patch("bufferize.pipeline.planning.engine", lambda *_: engine), warnings.catch_warnings(action="ignore"):
            output = bufferize(program.text, options).output
    except BufferizeError as error:
        return Fate.STOPPED if isinstance(error, CheckError) else Fate.REFUSED, str(error)
    except (Exception, OutOfTime) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return Fate.CRASHED, f"{type(error).__name__} in {frame.name} ({frame.filename}:{frame.lineno})"
    finally:
        signal.alarm(0)
    problem = output != right_output and problem_with(program, output)
    return (Fate.WRONG, problem) if problem else (Fate.HARMLESS, "")


def candidates(mutant: Mutant, pool: list[Sample]) -> Iterator[Sample]:
    """By turns, programs on which the sound rule fires, and others, on which a weaker one may."""
    shuffled, name = random.Random(mutant.text).sample(pool, len(pool)), mutant.rule.name
    fired, others = (
        [s for s in shuffled if (name in s.result.statistics.rules_fired) == side] for side in (True, False)
    )
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(fired, others)))


def judge(mutant: Mutant, pool: list[Sample], programs: int, shown: set[str]) -> tuple[Fate, int]:
    """Its fate, and the number of programs that it ran on. Each kind of crash is shown once, and each wrong mutant."""
    try:
        engine = mutant.engine()
    except BufferizeError:
        return Fate.INVALID, 0
    screened = itertools.islice(candidates(mutant, pool), programs * SCREENED_PER_PROGRAM)
    affected = itertools.islice((known for known in screened if changes(engine, mutant.rule, known)), programs)
    trials = [(*trial(engine, known.program, known.result.output), known) for known in affected]
    if not trials:
        return Fate.IDLE, 0
    fate, detail, known = max(trials, key=lambda outcome: outcome[0])
    if fate == Fate.WRONG or (fate == Fate.CRASHED and detail not in shown):
        shown.add(detail)
        small = shrink(known.recipe, build, lambda program: trial(engine, program)[0] == fate, seconds=1)
        print(
            f"{HEADINGS[fate]}: {trial(engine, small)[1]}\n{mutant.text}\n{small.text}// {small.inputs}\n",
            file=sys.stderr,
        )
    return fate, len(trials)


def judge_fit(mutant: Mutant, networks: dict[Program, str]) -> tuple[Fate, int]:
    """Likewise, on networks with the outputs of the sound rules."""
    try:
        engine = mutant.engine()
    except BufferizeError:
        return Fate.INVALID, 0
    trials = {network: trial(engine, network, output, PRESSED) for network, output in networks.items()}
    network, (fate, detail) = max(trials.items(), key=lambda entry: entry[1][0])
    if fate >= Fate.CRASHED:
        print(f"{HEADINGS[fate]}: {detail}\n{mutant.text}\n{network.text}", file=sys.stderr)
    return fate, len(trials)


@cache
def fitted_networks(seed: int, count: int) -> dict[Program, str]:
    texts = (random_network(seed, number) for number in range(count))
    return {Program(text, {}, 0, frozenset()): bufferize(text, PRESSED).output for text in texts}


def main() -> int:
    rules = load(rule_files()).rules
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rule", action="append", choices=rules, metavar="NAME", help="mutate only this rule")
    parser.add_argument("--file", action="append", metavar="NAME", help="mutate only the rules of this file")
    parser.add_argument("--programs", type=int, default=5, help="per mutant, whose e-graph it changes (default: 5)")
    parser.add_argument("--swaps", type=int, default=1, help="other variables to try in each place (default: 1)")
    parser.add_argument("--pool", type=int, default=300, help="generated programs to choose from (default: 300)")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    pool = [sample(random_recipe(arguments.seed, number, MOST_STEPS)) for number in range(arguments.pool)]
    fates, runs, shown = defaultdict(Counter[Fate]), 0, set[str]()
    for name in arguments.rule or [n for n in rules if rules[n].file.name in (arguments.file or [rules[n].file.name])]:
        for mutant in mutants(rules[name], arguments.swaps):
            if mutant.rule.ruleset == FIT:
                fate, count = judge_fit(
                    mutant, fitted_networks(arguments.seed, NETWORKS_PER_PROGRAM * arguments.programs)
                )
            else:
                fate, count = judge(mutant, pool, arguments.programs, shown)
            fates[f"`{mutant.rule.file.name}`"][fate] += 1
            runs += count
    total = sum(fates.values(), Counter[Fate]())
    print(f"| File | {' | '.join(HEADINGS)} |\n|---|{'--:|' * len(Fate)}")
    for title, counts in (fates | {"All": total}).items():
        print(f"| {title} | {' | '.join(str(counts[fate]) for fate in Fate)} |")
    print(f"\n{total.total():,} mutants, {runs:,} runs")
    return bool(total[Fate.WRONG])


if __name__ == "__main__":
    sys.exit(int(main()))

"""Properties of all bufferizations, on seeded generated programs. Set EXAMPLES_FACTOR to try more of them."""

import os
import random
import re
from collections import Counter
from contextlib import suppress

import pytest
import unscreened

from bufferize import BufferizeError, CheckError, Options, bufferize
from bufferize.check import check
from bufferize.egraph.rulebook import SCHEDULE, rule_files
from bufferize.extract import Extraction, extract
from bufferize.inspection import egraph
from bufferize.pipeline.priced import priced
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load, run
from bufferize.research.bench import Bench
from bufferize.testing import verify
from bufferize.testing.generator import build
from bufferize.testing.recipes import random_recipe
from ir_bridge.mlir.printing import to_text

FACTOR = int(os.environ.get("EXAMPLES_FACTOR", "1"))
BUDGET = 3  # These properties hold for any, and a larger one mostly goes into proofs.
STRATEGIES = ("optimal", "greedy", "copy-before-write")
OPTIONAL = [file.name for file in rule_files() if not file.required and file.name != SCHEDULE]
CALLS = (
    "call",
    "sliced-call",
    "stacking-for",
    "recursion",
    "unranked",
    "copy-then-change",
    "store-then-change",
    "returned-buffer",
    "memref-body",
    "holding",
)
DATA_DEPENDENT = (
    "select",
    "if",
    "if-empty",
    "index-switch",
    "cf",
    "while",
    "resizing-for",
    "recursion",
    "guarded-size",
    "holding",
)


def generated(seed, count, max_steps=8, skip=()):
    return (build(random_recipe(seed, number, max_steps), skip) for number in range(count * FACTOR))


def monitored(program, output):
    verdict = verify(program.text, output, inputs=program.inputs, runs=1, engine="monitor")
    assert verdict.problems == [], program
    return verdict.reports[0]


def choosing(program, options, choose):
    return run(load(program.text, "generated", stages := Stages()), options, stages, choose)


@pytest.mark.parametrize("seed", range(4))
def test_every_strategy_with_any_subset_of_the_rules_is_right(seed):
    without = random.Random(seed).sample(OPTIONAL, len(OPTIONAL) * seed // 3)
    for program in generated(seed, 3, max_steps=5):
        for strategy in STRATEGIES:
            options = Options(strategy=strategy, without=without, budget=BUDGET)
            assert monitored(program, bufferize(program.text, options).output).finished


def test_optimal_costs_no_more_than_greedy_and_that_no_more_than_copy_before_write():
    for program in generated(10, 8, max_steps=4, skip=CALLS):
        costs = [bufferize(program.text, Options(strategy=s, budget=BUDGET)).statistics.cost for s in STRATEGIES]
        assert costs == sorted(costs), program


def restrictions(program, chance, without):
    yield from (Options(strategy=strategy) for strategy in STRATEGIES[1:])
    yield Options(without=without, budget=BUDGET)
    yield Options(arena=False, budget=BUDGET)
    offered = [(name, node) for name, eclass in egraph(program.text).classes.items() for node in eclass.nodes]
    offered = [(name, node) for name, node in offered if name.endswith(("destination", "arrival", "form"))]
    for name, node in chance.sample(offered, min(3, len(offered))):
        yield Options(**{"forbid" if node.chosen else "pin": [f"{name}={node.option}"]}, budget=BUDGET)


@pytest.mark.parametrize("seed", range(2))
def test_no_plan_has_a_price_below_the_bound(seed):
    chance, compared = random.Random(seed), 0
    without = chance.sample(OPTIONAL, 1 + 3 * seed)
    for program in generated(20 + seed, 4, max_steps=2):
        bound = bufferize(program.text, Options(budget=10)).statistics.lower_bound
        for options in restrictions(program, chance, without):
            try:
                price = bufferize(program.text, options).statistics.cost
            except CheckError:
                raise
            except BufferizeError:
                continue  # No plan has that pin.
            assert price >= bound, (program.text, options)
            compared += 1
    assert compared >= 16


def test_proved_price_is_the_lowest_that_the_checker_accepts():
    options, compared = (
        Options(without=["order"], rewrite="none"),
        0,
    )  # Moves are made on demand, so they cannot be listed.

    def is_accepted(plan):
        try:
            check(plan.plan)
        except CheckError:
            return False
        return True

    for program in generated(30, 24, max_steps=2, skip=CALLS):
        (one,) = Bench.plan(load(program.text, "generated", Stages()), options).planned.values()
        with suppress(unscreened.TooMany):
            selections = list(unscreened.selections(one.problem, most_steps=1500))
            solutions = filter(None, (unscreened.solution(one.problem, chosen) for chosen in selections))
            plans = [priced(one.problem, s, options) for s in solutions if is_accepted(s)]
            assert one.bounds.price <= min(plan.price for plan in plans if is_accepted(plan)) <= one.best.price, (
                program.text
            )
            compared += one.bounds.price == one.best.price
    assert compared >= 6


@pytest.mark.parametrize("seed", range(2))
def test_printed_figures_are_true_of_the_emitted_program(seed):
    compared = 0
    for program in generated(40 + seed, 30, max_steps=4, skip=DATA_DEPENDENT * (seed % 2)):
        if "?" not in program.text and "*" not in program.text:
            result = bufferize(program.text, Options(budget=BUDGET))
            predicted, report = result.statistics, monitored(program, result.output)
            assert predicted.peak_bytes >= report.peak_bytes, program.text
            if seed % 2 and not program.inputs and not re.search(r"scf.if|scf.while|arith.select", program.text):
                counts = ("copied_bytes", "allocations", "allocated_bytes")
                assert [getattr(predicted, c) for c in counts] == [getattr(report, c) for c in counts], program.text
            compared += 1
    assert compared >= 5


def test_mutated_plan_is_rejected_by_the_checker_or_still_right():
    options, chance, verdicts = Options(strategy="greedy"), random.Random(0), Counter()

    def mutate(problem):
        extraction = extract(problem, options)
        chosen = extraction.candidates[-1].chosen
        others = [option for decision in chosen for option in decision.options if option is not chosen[decision]]
        for other in chance.sample(others, len(others)):

            def options_of(decision, other=other):
                kept_first = sorted(decision.options, key=lambda option: option is not chosen.get(decision))
                return [other] if decision is other.decision else kept_first

            with suppress(unscreened.TooMany):
                mutated = next(unscreened.selections(problem, 500, options_of), None)
                if mutated and (solution := unscreened.solution(problem, mutated)):
                    return Extraction([solution], is_final=True)
        return extraction

    for program in generated(50, 50, max_steps=3):
        try:
            output = to_text(choosing(program, options, mutate).output)
        except CheckError:
            verdicts["rejected"] += 1
        else:
            verdicts["right"] += monitored(program, output).finished
    assert min(verdicts["rejected"], verdicts["right"]) >= 4

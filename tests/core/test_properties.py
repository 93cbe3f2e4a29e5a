"""Properties of all bufferizations, on seeded generated programs. Set EXAMPLES_FACTOR to try more of them."""

import os
import random
from collections import Counter
from contextlib import suppress

import pytest
import unscreened

from bufferize import CheckError, Options, bufferize
from bufferize.check import check
from bufferize.extract import Extraction, extract
from bufferize.pipeline import load, run
from bufferize.progress import Stages
from bufferize.rulebook import SCHEDULE, rule_files
from bufferize.testing import verify
from bufferize.testing.fuzzing import random_recipe
from bufferize.testing.generator import build
from ir_bridge.printing import to_text

FACTOR = int(os.environ.get("EXAMPLES_FACTOR", "1"))
STRATEGIES = ("optimal", "greedy", "copy-before-write")
OPTIONAL = [file.name for file in rule_files() if not file.required and file.name != SCHEDULE]
CALLS = ("call", "recursion", "unranked", "copy-then-change", "store-then-change", "returned-buffer", "memref-body")
OWN_MEMORY = ("copy-then-change", "store-then-change", "memref-body", "external")  # The plan counts only its own.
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
)


def generated(seed, count, max_steps=8, skip=()):
    return (build(random_recipe(seed, number, max_steps), skip) for number in range(count * FACTOR))


def monitored(program, output):
    verdict = verify(program.text, output, inputs=program.inputs, runs=1, engine="monitor")
    assert verdict.problems == [], program
    return verdict.reports[0]


def choosing(program, options, choose):
    return run(load(program.text, "generated", stages := Stages()), options, stages, choose)


@pytest.mark.parametrize("seed", range(6))
def test_every_strategy_with_any_subset_of_the_rules_is_right(seed):
    without = random.Random(seed).sample(OPTIONAL, len(OPTIONAL) * seed // 5)
    for program in generated(seed, 4):
        for strategy in STRATEGIES:
            assert monitored(
                program, bufferize(program.text, Options(strategy=strategy, without=without)).output
            ).finished


def test_optimal_costs_no_more_than_greedy_and_that_no_more_than_copy_before_write():
    for program in generated(10, 20, skip=CALLS):  # Each function has its own cost, given the plans of its callees.
        costs = [bufferize(program.text, Options(strategy=strategy)).statistics.cost for strategy in STRATEGIES]
        assert costs == sorted(costs), program


@pytest.mark.parametrize("seed", range(3))
def test_more_rules_never_raise_a_proved_optimum(seed):
    without = random.Random(seed).sample(OPTIONAL, 3)
    for program in generated(20 + seed, 5, skip=CALLS):
        more, fewer = (bufferize(program.text, Options(without=names)).statistics for names in ((), without))
        assert more.lower_bound <= fewer.cost, program
        assert more.cost <= fewer.cost or not more.proved, program


def test_optimal_is_the_cheapest_plan_that_the_checker_accepts():
    options, compared = Options(without=["order"]), []  # Moves are made on demand, so they cannot be listed.

    def is_accepted(solution):
        try:
            check(solution.plan)
        except CheckError:
            return False
        return True

    def choose(problem):
        extraction = extract(problem, options)
        with suppress(unscreened.TooMany):
            selections = list(unscreened.selections(problem, most_steps=3000))
            solutions = filter(None, (unscreened.solution(problem, chosen) for chosen in selections))
            cheapest = next(filter(is_accepted, sorted(solutions, key=lambda solution: solution.cost)))
            compared.append((extraction.solution.cost, cheapest.cost))
        return extraction

    for program in generated(30, 60, max_steps=2, skip=CALLS):
        choosing(program, options, choose)
        assert all(optimal == cheapest for optimal, cheapest in compared), program
    assert len(compared) >= 15


def test_predicted_copies_and_allocations_are_the_executed_ones():
    compared = 0
    for program in generated(40, 120, max_steps=6, skip=DATA_DEPENDENT + OWN_MEMORY):
        if "?" not in program.text and not program.inputs:
            result = bufferize(program.text, Options(arena=False))
            counts = ("copied_bytes", "allocations", "allocated_bytes")
            predicted, report = result.statistics, monitored(program, result.output)
            assert [getattr(predicted, c) for c in counts] == [getattr(report, c) for c in counts], program
            compared += 1
    assert compared >= 20


def test_mutated_plan_is_rejected_by_the_checker_or_still_right():
    options, chance, verdicts = Options(strategy="greedy"), random.Random(0), Counter()

    def mutate(problem):
        extraction = extract(problem, options)
        chosen = extraction.solution.chosen
        others = [option for decision in chosen for option in decision.options if option is not chosen[decision]]
        for other in chance.sample(others, len(others)):

            def options_of(decision, other=other):
                kept_first = sorted(decision.options, key=lambda option: option is not chosen.get(decision))
                return [other] if decision is other.decision else kept_first

            with suppress(unscreened.TooMany):
                mutated = next(unscreened.selections(problem, 500, options_of), None)
                if mutated and (solution := unscreened.solution(problem, mutated)):
                    return Extraction(solution, 0)
        return extraction

    for program in generated(50, 100, max_steps=5):
        try:
            output = to_text(choosing(program, options, mutate).output)
        except CheckError:
            verdicts["rejected"] += 1
        else:
            verdicts["right"] += monitored(program, output).finished
    assert min(verdicts["rejected"], verdicts["right"]) >= 10

"""`fuzz --rules`, and the mutation of the shipped rules."""

import functools
import importlib
import re
import sys
from dataclasses import replace

import pytest
from support import ROOT
from test_testing_commands import invoke

from bufferize import Options, bufferize
from bufferize.cli import fuzz as fuzz_command
from bufferize.egraph.rulebook import load, rule_files
from bufferize.testing import Summary, fuzz
from bufferize.testing.generator import build
from bufferize.testing.recipes import Steering

IDLE = '(rule ((pure op) (< op 0)) ((permit (RunEarly op))) :ruleset placement :name "idle")'
WRONG = """(rule ((inserts op piece destination window) (inserted op v) (filled (Tensor destination) scalar))
  ((filled (Tensor v) scalar)) :ruleset contents :name "still-filled")"""


def test_every_rule_is_listed_and_an_idle_one_is_warned_of(tmp_path, capsys):
    (path := tmp_path / "own.egg").write_text(IDLE)
    assert invoke(fuzz_command, "--rules", path, "--examples=2", "--max-steps=1") == 0
    printed = capsys.readouterr()
    counts = {name: rest for name, *rest in map(str.split, printed.out.splitlines()[1:-1])}
    assert counts.keys() == load(rule_files([path])).rules.keys()
    assert counts["idle"] == ["0", "0"]
    assert printed.err == f"{path}:1:1: warning: rule 'idle' never fired, so it was not tested\n"


def test_the_summary_says_on_what_a_rule_was_tried(tmp_path, capsys):
    (path := tmp_path / "own.egg").write_text(
        '(rule ((pure op)) ((permit (RunEarly op))) :ruleset placement :name "a")'
    )
    assert invoke(fuzz_command, "--rules", path, "--examples=3", "--max-steps=1", "--strategy=greedy") == 0
    assert re.search(
        r"'a' was tried on \d programs?:\n  ranks: \d.*\n  sizes: \d.*\n  types: ", capsys.readouterr().out
    )


def test_wrong_rule_is_found(tmp_path):
    (path := tmp_path / "own.egg").write_text(WRONG)
    target = functools.partial(bufferize, options=Options(rules=[path], strategy="greedy"))
    assert fuzz(target, toward=["still-filled"], examples=200, max_steps=4, shrink_seconds=0).findings


def test_steering_makes_a_rare_match_common():
    def matches(rules):
        steering, count = Steering(rules, (), seed=0, max_steps=4), 0
        for example in range(300):
            recipe = steering.recipe(example)
            fired = ["rare"] * ("tensor.gather" in build(recipe).text)
            steering.learn(recipe, dict.fromkeys(fired, 1))
            count += len(fired)
        return count

    assert matches(["rare"]) > 5 * matches([]) > 0


def test_steered_programs_are_the_same_with_any_number_of_jobs():
    target = functools.partial(bufferize, options=Options(strategy="greedy"))
    alone, together = (fuzz(target, toward=["fill-again"], examples=36, max_steps=2, jobs=jobs) for jobs in (1, 2))
    assert alone == together


@pytest.fixture
def mutation(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("mutate_rules")


def test_each_premise_is_dropped_and_each_variable_swapped(mutation, tmp_path):
    (path := tmp_path / "own.egg").write_text(
        '; A (comment.\n(rule ((holds h v) (= true (is-read h))) ((feeds v h)) :ruleset demand :name "own")\n(gap 4)'
    )
    mutants = mutation.mutants(load(rule_files([path])).rules["own"], swaps=1)
    assert [mutant.text.removeprefix("(rule ").partition(" :ruleset")[0] for mutant in mutants] == [
        "( (= true (is-read h))) ((feeds v h))",
        "((holds h v) ) ((feeds v h))",
        "((holds v v) (= true (is-read h))) ((feeds v h))",
        "((holds h h) (= true (is-read h))) ((feeds v h))",
        "((holds h v) (= true (is-read v))) ((feeds v h))",
        "((holds h v) (= true (is-read h))) ((feeds h h))",
        "((holds h v) (= true (is-read h))) ((feeds v v))",
    ]


@pytest.mark.parametrize("checked", [True, False])
def test_unsound_mutant_gets_through_only_without_the_checker(checked, mutation, monkeypatch, capsys):
    if not checked:
        monkeypatch.setattr("bufferize.pipeline.planning.Planner.check", lambda _: None)
        monkeypatch.setattr(mutation, "shrink", lambda recipe, build, *_, **__: build(recipe))
    monkeypatch.setattr(sys, "argv", ["mutate_rules", "--rule=fresh-buffer", "--pool=6"])
    assert mutation.main() == (not checked)
    *_, stopped, _, wrong = map(int, re.findall(r"\d+", re.search(r"\| All .*", capsys.readouterr().out)[0]))
    assert (stopped > 0, wrong > 0) == (checked, not checked)


@pytest.mark.parametrize("own_rule", [False, True])
def test_warning_is_a_finding_unless_the_user_has_a_rule(own_rule, tmp_path, monkeypatch):
    (path := tmp_path / "own.egg").write_text(IDLE)
    targets = []
    monkeypatch.setattr(fuzz_command, "fuzz", lambda target, **_: targets.append(target) or Summary(1, 1))
    assert invoke(fuzz_command, *["--rules", path] * own_rule) == 0
    assert (targets[0].options if own_rule else targets[0].keywords["options"]).strict != own_rule


def doubtful(text):
    return replace(bufferize(text), warnings=("<input>:1:2: warning: doubt about <input>:3:4",))


def test_warnings_are_counted_without_their_locations():
    assert fuzz(doubtful, examples=2, max_steps=1).warnings == {"doubt about …": 2}

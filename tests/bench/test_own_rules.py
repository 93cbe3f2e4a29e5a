import json

import pytest
from egglog import bindings

from bufferize import BufferizeError, Options, bufferize
from bufferize.egraph.rulebook import load, rule_files
from bufferize.inspection import list_rules

TAIL = ' :ruleset placement :name "mine")'
OFFER = "; Any hold can move. Really.\n(rule ((may-move h))\n  ((union (Destination h) (Use (NewBuffer h))))" + TAIL
SAVED_AS = {"plain": ("utf-8", "\n"), "windows": ("utf-8-sig", "\r\n")}


def save(folder, text, style="plain"):
    encoding, newline = SAVED_AS[style]
    (path := folder / "own.egg").write_text(f"; Größe\n\n{text}\n", encoding=encoding, newline=newline)
    return path


def test_each_shipped_rule_is_listed_with_a_reason(command):
    status, output, _ = command("rules")
    assert status == 0 and "fired" not in output.splitlines()[0]
    assert all(rule.reason and rule.fired is None and f"  {rule.name} " in output for rule in list_rules())


def test_counts_are_those_of_the_bufferization(command, program):
    figures = bufferize(program.read_text()).statistics
    rules = json.loads(command("rules", program, "--json")[1])
    assert {rule["name"]: rule["fired"] for rule in rules if rule["fired"]} == figures.rules_fired
    assert {rule["name"]: rule["chosen"] for rule in rules if rule["chosen"]} == figures.rules_chosen
    line = next(line for line in command("rules", program)[1].splitlines() if line.startswith("  copy "))
    assert line.split()[1:3] == [str(figures.rules_fired["copy"]), "1"]


def test_a_dropped_file_is_not_listed():
    assert "rules/placement/refill.egg" not in {rule.file for rule in list_rules(options=Options(without=["refill"]))}


@pytest.mark.parametrize("style", SAVED_AS)
def test_an_own_rule_is_listed_and_counted(tmp_path, program, style):
    rule = list_rules(program.read_text(), Options(rules=[save(tmp_path, OFFER, style)]))[-1]
    assert (rule.name, rule.line, rule.reason) == ("mine", 4, "Any hold can move. Really.")
    assert rule.fired > rule.chosen > 0


@pytest.mark.parametrize("style", SAVED_AS)
@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("(rule ((hold h))\n ((nope h))" + TAIL, 4, "nope"),
        ("(rule ((hold h)\n (hold h h)) ()" + TAIL, 4, "Arity"),
        ('(rule ((hold h))\n\n ((hold "s"))' + TAIL, 5, "String"),
        ("(rule ((hold h)) ()))", 3, "parse error"),
        ("(rule ((hold h)) () :ruleset placement)", 3, "no name"),
        ('(rule ((hold h)) () :ruleset placement :name "copy")', 3, "already"),
        ('(ruleset idle)\n(rule ((hold h)) () :ruleset idle :name "mine")', 4, "no ruleset that runs"),
        ("(rule ((hold h))\n ((union (Destination h) (Use (Copy h))))" + TAIL, 4, "Copy is no option of Destination"),
        ("(rewrite (Viewed c 0) c)", 3, "no name"),
        ('(include "absent.egg")', 3, "can only hold"),
        ("(run-schedule (saturate (run placement)))", 3, "can only hold"),
    ],
)
def test_a_mistake_gives_its_line(command, tmp_path, style, text, line, words):
    path = save(tmp_path, text, style)
    status, output, errors = command("rules", "--rules", path)
    assert (status, output) == (1, "")
    assert errors.startswith(f"{path}:{line}:") and words in errors


def test_a_panic_gives_its_rule_and_line(command, tmp_path, program):
    path = save(tmp_path, '(rule ((hold h))\n ((panic "boom"))' + TAIL)
    status, _, errors = command("rules", program, "--rules", path)
    assert status == 1 and f"{path}:4:3: error: rule 'mine': boom" in errors


@pytest.mark.parametrize("growth", ["((n a)) ((n (+ a 1)))", "((n a) (n b)) ((n (+ (* 3 a) b)))"])
def test_a_rule_that_never_saturates_is_stopped_and_named(tmp_path, program, growth):
    innocent = '(rule ((hold h)) () :ruleset placement :name "innocent")'
    path = save(tmp_path, f"(relation n (i64)) (n 0) (n 1) {innocent}\n(rule {growth}{TAIL}")
    with pytest.raises(BufferizeError, match=r"own.egg:4:1: error: rule 'mine' does not saturate"):
        bufferize(program.read_text(), Options(rules=[path]))


@pytest.mark.skipif(not hasattr(bindings, "Naive"), reason="egglog 14 added these fields")
def test_recording_keeps_the_options_of_a_rule(tmp_path):
    path = save(tmp_path, OFFER.replace(":ruleset", ":naive :no-decomp :ruleset"))
    rule = load(rule_files([path])).commands[-1][1].rule
    assert isinstance(rule.eval_mode, bindings.Naive) and rule.no_decomp and len(rule.head) == 2

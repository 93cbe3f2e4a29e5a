"""The e-graph does the work: each rule file brings its optimization, and only where that is sound."""

import pytest
from rule_cases import CASES
from support import HALF, ROW, checked, example, main

from bufferize import CheckError, Options, UsageError, bufferize
from bufferize.egraph.rulebook import SCHEDULE, load, rule_files

OPTIONAL = [file.name for file in rule_files() if not file.required and file.name != SCHEDULE]


def test_every_optional_rule_file_has_its_cases():
    rewrites = {file.name for file in rule_files() if file.path.startswith(("rules/rewrites/", "rules/fit/"))}
    assert set(CASES) == set(OPTIONAL) - rewrites - {"calls", "retype", "stack"}  # Those have their own.


def gain(ran, without):
    return without.statistics.cost - ran.statistics.cost, without.peak - ran.peak


@pytest.mark.parametrize("name", CASES)
def test_dropping_a_rule_file_costs_more_and_stays_right(name):
    source = CASES[name][0]
    ran, without = checked(source, without=["pieces"]), checked(source, without=["pieces", name])
    own_rules = {rule.name for rule in load(rule_files()).rules.values() if rule.file.name == name}
    assert gain(ran, without) > (0, 0)
    assert own_rules & set(ran.statistics.rules_chosen)
    assert not own_rules & set(without.statistics.rules_fired)


@pytest.mark.parametrize("name", CASES)
def test_rule_file_changes_nothing_where_its_optimization_would_be_wrong(name):
    source = CASES[name][1]
    assert gain(checked(source), checked(source, without=[name])) == (0, 0)


def test_required_rules_alone_give_the_right_values():
    assert checked(example("tiled_matmul"), without=OPTIONAL).copied > checked(example("tiled_matmul")).copied


def test_one_rule_can_be_dropped():
    assert checked(CASES["refill"][0], without=["fill-again"]).copied == ROW


@pytest.mark.parametrize(("name", "message"), [("conflicts", "cannot be dropped"), ("refil", "did you mean 'refill'")])
def test_required_or_unknown_rules_cannot_be_dropped(name, message):
    with pytest.raises(UsageError, match=message):
        bufferize(example("tiny"), Options(without=[name]))


def test_rule_file_of_a_user_adds_an_optimization(tmp_path):
    rules = tmp_path / "mine.egg"
    rules.write_text("""
        ; Ones inserted into ones are ones.
        (rule ((= whole (Inserted piece destination window)) (filled piece scalar) (filled destination scalar))
              ((filled whole scalar))
              :ruleset contents :name "fill-in-fill")""")
    source = main("""(%w: !m, %x: !v, %y: !v) -> (!v, !v)
        %few = tensor.splat %f1 : !h
        %many = tensor.splat %f1 : !v
        %start = tensor.insert_slice %few into %many[4] [8] [1] : !h into !v
        %p = linalg.matvec ins(%w, %x : !m, !v) outs(%start : !v) -> !v
        %q = linalg.matvec ins(%w, %y : !m, !v) outs(%start : !v) -> !v
        return %p, %q : !v, !v""")
    ran = checked(source, rules=[rules])
    assert (checked(source).copied, ran.copied) == (ROW, 0)
    assert ran.statistics.rules_fired["fill-in-fill"]


def test_an_equality_and_a_placement_rule_remove_a_copy_only_together():
    source = main("""(%a: !v READ_ONLY, %piece: !h WRITABLE) -> !h
        %whole = tensor.insert_slice %piece into %a[4] [8] [1] : !h into !v
        %again = tensor.extract_slice %whole[4] [8] [1] : !v to !h
        %r = tensor.insert %f1 into %again[%c0] : !h
        return %r : !h""")
    assert checked(source, rewrite="none").copied == 0
    assert checked(source, rewrite="none", without=["slice-of-insertion"]).copied >= HALF
    assert checked(source, rewrite="none", without=["write-in-place"]).copied >= HALF


def test_optimal_is_strictly_cheaper_than_greedy():
    source = main("""(%a: !v WRITABLE) -> (!v, !v, !v)
        %r:3 = scf.for %i = %c0 to %c8 step %c1 iter_args(%x = %a, %y = %a, %z = %a) -> (!v, !v, !v) {
          %marked = tensor.insert %f5 into %z[%c2] : !v
          %rest = linalg.map ins(%z : !v) outs(%y : !v) (%new: f32, %old: f32) {
            %difference = arith.subf %new, %old : f32
            linalg.yield %difference : f32
          }
          scf.yield %rest, %marked, %x : !v, !v, !v
        }
        return %r#0, %r#1, %r#2 : !v, !v, !v""")
    optimal, greedy = (checked(source, strategy=strategy) for strategy in ("optimal", "greedy"))
    assert optimal.statistics.cost < greedy.statistics.cost
    assert optimal.copied < greedy.copied


def test_unsound_placement_rule_is_named_by_the_checker(tmp_path):
    rules = tmp_path / "unsound.egg"
    rules.write_text("""
        (rule ((may-move h)) ((union (Arrival h) (Use (Discard h)))) :ruleset placement :name "never-copy")""")
    with pytest.raises(CheckError, match="'never-copy'"):
        bufferize(CASES["in-place"][1], Options(rules=[rules]))

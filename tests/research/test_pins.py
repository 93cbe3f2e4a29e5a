import json
from dataclasses import replace

import pytest
from brute_force import EXACT, all_plans
from support import main
from tiny_programs import CALLS, FILLS, SHARED, TINY, TRADE

from bufferize import BufferizeError, Options, UsageError, bufferize, cli
from bufferize.research import save_plan
from bufferize.testing import verify

IN_PLACE, MOVE, OTHER = "main/7.1/destination=in-place", "main/8.2/before:7.2", "main/8.1/arrival=copy"
RECURSIVE = main(
    "(%a: !h, %n: index) -> !h",
    """
  %done = arith.cmpi eq, %n, %c0 : index
  %r = scf.if %done -> !h {
    scf.yield %a : !h
  } else {
    %m = arith.subi %n, %c1 : index
    %0 = tensor.insert %f1 into %a[%m] : !h
    %1 = func.call @main(%0, %m) : (!h, index) -> !h
    scf.yield %1 : !h
  }
  return %r : !h
""",
)


def refusal(source, **options):
    with pytest.raises(BufferizeError) as caught:
        bufferize(source, Options(**options))
    return caught.value


@pytest.mark.parametrize(
    ("name", "setting"),
    [("shared", "free-peak"), ("shared", "fixed-order"), ("fills", "fixed-order"), ("loop", "free-peak")],
)
def test_each_pin_and_each_ban_gives_the_cheapest_plan_that_brute_force_allows(name, setting):
    plans = [
        (
            {f"{key}={d.option}" for key, d in plan.planner.entries.items() if "/before:" not in key},
            plan.statistics.cost,
        )
        for row in all_plans(TINY[name], EXACT[setting])
        for plan in row
    ]
    for pin in sorted(set().union(*(pins for pins, _ in plans))):
        for flag, wanted in (("pin", True), ("forbid", False)):
            costs = [cost for pins, cost in plans if (pin in pins) == wanted]
            if costs:
                figures = bufferize(TINY[name], replace(EXACT[setting], **{flag: [pin]})).statistics
                assert figures.lower_bound <= min(costs) <= figures.cost, (flag, pin)
                assert figures.cost == min(costs) or (setting == "free-peak" and not figures.proved), (flag, pin)
            else:
                assert refusal(TINY[name], without=EXACT[setting].without, **{flag: [pin]}).message.startswith(
                    f"no valid plan has --{flag}"
                )


@pytest.mark.parametrize("strategy", ["optimal", "greedy", "copy-before-write"])
def test_the_rest_makes_way_for_a_pin(strategy):
    result = bufferize(SHARED, Options(strategy=strategy, pin=[IN_PLACE]))
    assert result.plan["main/7.1/destination"].option == "in-place"
    assert MOVE in result.plan
    assert verify(SHARED, result.output).problems == []


def test_a_clash_is_reported_without_the_pins_that_play_no_part():
    message = refusal(SHARED, pin=[OTHER, IN_PLACE, "main/8.3/arrival=copy"], forbid=[MOVE]).message
    assert message == f"these cannot hold together: --pin {IN_PLACE}, --forbid {MOVE}"
    assert refusal(SHARED, pin=[OTHER, "main/2.1/destination=in-place"]).message == (
        "no valid plan has --pin main/2.1/destination=in-place"
    )
    assert refusal(SHARED, pin=[OTHER], forbid=[OTHER]).message.endswith(f"--pin {OTHER}, --forbid {OTHER}")


@pytest.mark.parametrize(
    ("pin", "message", "meant"),
    [
        ("main/7.1/destinaton=in-place", "unknown decision", "main/7.1/destination"),
        ("main/7.1/destination=inplace", "has no option", "in-place"),
        ("mian/6.1/destination=in-place", "unknown function", "main"),
    ],
)
def test_an_unknown_name_comes_with_the_nearest(pin, message, meant):
    error = refusal(SHARED, forbid=[pin])
    assert message in error.message
    assert f"did you mean '{meant}'?" in error.hint


@pytest.mark.parametrize(
    "options", [{"pin": ["main/7.1/destination"]}, {"pin": OTHER}, {"pin": [OTHER], "replay": "plan.json"}]
)
def test_senseless_pins_are_usage_errors(options):
    assert isinstance(refusal(SHARED, **options), UsageError)


@pytest.mark.parametrize("source", [SHARED, FILLS, CALLS, RECURSIVE], ids=["shared", "fills", "calls", "recursive"])
@pytest.mark.parametrize("strategy", ["optimal", "copy-before-write"])
def test_a_replay_gives_the_saved_output_whatever_the_strategy(source, strategy, tmp_path):
    result = bufferize(source, Options(strategy=strategy))
    save_plan(tmp_path / "plan.json", source, result.plan)
    assert bufferize(source, Options(replay=tmp_path / "plan.json")).output == result.output


@pytest.fixture
def saved(tmp_path):
    source, plan = tmp_path / "in.mlir", tmp_path / "plan.json"
    source.write_text(SHARED)
    words = [str(source), "--pin", IN_PLACE, "--save-plan", str(plan), "-o", str(tmp_path / "out.mlir")]
    assert cli.main(words) == 0
    return plan


def test_a_replay_survives_comments_renaming_and_another_editor(saved):
    saved.write_bytes(b"\xef\xbb\xbf" + saved.read_bytes().replace(b"\n", b"\r\n"))
    replayed = bufferize("// A comment.\n" + SHARED.replace("%e", "%empty"), Options(replay=saved))
    assert replayed.output == saved.with_name("out.mlir").read_text()


def test_a_replay_against_a_changed_program_is_refused(saved):
    assert "another program" in refusal(SHARED.replace("linalg.exp", "linalg.log"), replay=saved).message


def test_a_replay_is_not_replaced_to_fit_a_limit(tmp_path):
    result = bufferize(TRADE)
    save_plan(tmp_path / "plan.json", TRADE, result.plan)
    limit = result.statistics.peak_bytes - 1
    assert bufferize(TRADE, Options(memory_limit=limit)).output != result.output
    assert "found no plan" in refusal(TRADE, replay=tmp_path / "plan.json", memory_limit=limit).message


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda plan: plan.update(version=3), "version 3"),
        (lambda plan: plan.pop("format"), "not a plan"),
        (lambda plan: plan.update(decisions=[]), "'decisions' must"),
        (lambda plan: plan["decisions"].pop(MOVE), "still needed"),
        (lambda plan: plan["decisions"].pop("main/2.1/arrival"), "leaves 'main/2.1/arrival' open"),
        (lambda plan: plan["decisions"].update({"main/2.1/arrival": "teleport"}), "no rule offers"),
        (lambda plan: plan["decisions"].update({"main/2.1/arrival": "already-there"}), "requires options"),
    ],
)
def test_a_damaged_plan_is_refused(saved, change, message):
    change(plan := json.loads(saved.read_text()))
    saved.write_text(json.dumps(plan))
    assert message in refusal(SHARED, replay=saved).message


def test_a_plan_that_cannot_be_read_is_refused(saved):
    assert "cannot read" in refusal(SHARED, replay=saved.with_name("absent.json")).message
    assert "not JSON" in refusal(SHARED, replay=saved.with_name("in.mlir")).message


def test_a_plan_never_replaces_the_input(saved):
    source = saved.with_name("in.mlir")
    assert cli.main([str(source), "--save-plan", str(source)]) == 2
    assert source.read_text() == SHARED


def test_functions_of_one_name_in_two_modules_have_identifiers_of_their_own(tmp_path):
    source = f"module @a {{\n{SHARED}}}\nmodule @b {{\n{FILLS}}}\n"
    result = bufferize(source)
    assert {identifier.split("/")[0] for identifier in result.plan} == {"main", "main~2"}
    save_plan(tmp_path / "plan.json", source, result.plan)
    assert bufferize(source, Options(replay=tmp_path / "plan.json")).output == result.output
    assert bufferize(source, Options(pin=[IN_PLACE])).plan["main/7.1/destination"].option == "in-place"

import json
from functools import cache

import pytest
from brute_force import EXACT, all_plans, cheapest, front
from support import example
from tiny_programs import CALLS, SHARED, TINY, TRADE

from bufferize import Options, UsageError, bufferize
from bufferize.cli import main
from bufferize.research import explore, save_plan
from bufferize.testing import verify


@cache
def brute_force(source, setting=None):
    return all_plans(source, EXACT.get(setting, Options()))


def points(exploration):
    return [(plan.statistics.peak_bytes, plan.statistics.copied_bytes) for plan in exploration.plans]


@pytest.mark.parametrize("name", TINY)
@pytest.mark.parametrize("top", [3, 10])
@pytest.mark.parametrize("setting", EXACT)
def test_the_cheapest_plans_are_those_of_brute_force(name, top, setting):
    costs, found = cheapest(brute_force(TINY[name], setting)), explore(TINY[name], EXACT[setting], top=top)
    # The order decides which buffers succeed each other, and a plan with four copies has too many orders to try.
    assert found.proved == ((name, top, setting) != ("shared", 10, "free-peak"))
    exact = top if found.proved else 7
    assert [plan.statistics.cost for plan in found.plans][:exact] == costs[:exact]
    assert len({plan.output for plan in found.plans}) == len(found.plans)


@pytest.mark.parametrize("name", TINY)
def test_the_front_is_that_of_brute_force(name):
    found = explore(TINY[name], EXACT["fixed-order"], pareto=True)
    assert found.proved
    assert points(found) == front(brute_force(TINY[name], "fixed-order"))


@pytest.mark.parametrize("name", TINY)
def test_further_orders_only_improve_on_brute_force(name):
    plans = brute_force(TINY[name])
    costs, found = cheapest(plans)[:8], explore(TINY[name], top=8).plans
    assert all(plan.statistics.cost <= cost for plan, cost in zip(found, costs, strict=True))
    ours = points(explore(TINY[name], pareto=True))
    assert all(any(a <= peak and b <= copied for a, b in ours) for peak, copied in front(plans))


def test_the_solver_finds_the_front_where_plans_are_too_many_to_list(monkeypatch):
    monkeypatch.setattr("bufferize.research.bench.MOST_TINY", 0)
    found = explore(TRADE, EXACT["fixed-order"], pareto=True)
    assert not found.proved
    assert len(found.plans) > 1
    assert points(found) == front(brute_force(TRADE, "fixed-order"))


@pytest.mark.parametrize("name", TINY)
@pytest.mark.parametrize("which", ["--top=6", "--pareto"])
def test_each_written_plan_verifies_and_replays(name, which, tmp_path, capsys):
    (source := tmp_path / "in.mlir").write_text(TINY[name])
    assert main(["explore", str(source), which, "-o", str(tmp_path / "plans"), "--json"]) == 0
    written = sorted((tmp_path / "plans").glob("*.mlir"))
    assert len(written) == len(json.loads(capsys.readouterr().out)["plans"])
    for path in written:
        assert main(["verify", str(source), str(path)]) == 0
        assert bufferize(TINY[name], Options(replay=path.with_suffix(".json"))).output == path.read_text()


def test_callers_are_planned_anew_for_each_plan_of_a_callee(tmp_path):
    found = explore(CALLS, top=8)
    assert not found.proved
    assert {d.identifier.split("/")[0] for plan in found.plans for d in plan.differences} == {"main", "set"}
    for plan in found.plans:
        assert verify(CALLS, plan.output).problems == []
        save_plan(tmp_path / "plan.json", CALLS, plan.plan)
        assert bufferize(CALLS, Options(replay=tmp_path / "plan.json")).output == plan.output


def test_without_the_solver_the_plans_are_neighbours_and_not_proved():
    source = example("tiny")
    found = explore(source, Options(strategy="greedy"), top=4)
    assert not found.proved
    assert len({plan.output for plan in found.plans}) == 4
    assert all(verify(source, plan.output).problems == [] for plan in found.plans)


def test_differences_are_those_from_the_cheapest_plan():
    best, *others = explore(SHARED, top=3).plans
    assert best.differences == ()
    for plan in others:
        changed = {key: d.option for key, d in best.plan.items()} | {d.identifier: d.option for d in plan.differences}
        assert {key: option for key, option in changed.items() if option} == {k: d.option for k, d in plan.plan.items()}


def test_every_plan_keeps_the_pins_and_the_limit():
    pinned = explore(SHARED, Options(pin=["main/8.1/arrival=copy"]), top=4).plans
    assert [plan.plan["main/8.1/arrival"].option for plan in pinned] == ["copy"] * 4
    assert {plan.statistics.peak_bytes for plan in explore(SHARED, Options(memory_limit=96), top=4).plans} == {96}


def test_a_program_without_tensors_has_one_plan():
    found = explore("func.func @main() { return }")
    assert (len(found.plans), found.proved) == (1, True)


@pytest.mark.parametrize("request_", [{"top": 0}, {"top": 2, "pareto": True}])
def test_a_senseless_request_is_refused(request_):
    with pytest.raises(UsageError):
        explore(SHARED, **request_)


def test_the_table_sets_measured_time_beside_cost(tmp_path, capsys):
    (source := tmp_path / "in.mlir").write_text(TRADE)
    assert main(["explore", str(source), "--top=2", "--measure"]) == 0
    header, first, *_, verdict = capsys.readouterr().out.splitlines()
    assert header.split()[:3] == ["plan", "cost", "measured"]
    assert float(first.split()[2].replace(",", "")) > 0
    assert verdict.startswith("2 plans: proved")


def test_plans_that_differ_only_in_how_a_loop_names_its_buffer_count_as_one():
    found = explore(TINY["loop"], top=4)
    assert [plan.statistics.copied_bytes for plan in found.plans].count(0) == 1

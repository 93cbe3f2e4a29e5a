"""Files as a release wrote or read them. Every later release must open them, so they are never written again."""

import json
from pathlib import Path

import pytest
from support import checked

from bufferize import BufferizeError, Options, bufferize
from bufferize.research import load_weights
from bufferize.sweep import read_results

STORED = Path(__file__).with_name("version1")


@pytest.mark.parametrize("name", ["two_layers", "leapfrog"])
def test_plan_replays_with_each_of_its_options(name):
    path = STORED / f"{name}.json"
    plan = bufferize((STORED / f"{name}.mlir").read_text(), Options(replay=path)).plan
    assert json.loads(path.read_text())["decisions"].items() <= {key: d.option for key, d in plan.items()}.items()


@pytest.mark.parametrize(("name", "peak", "arithmetic"), [("16384", 15912, 2572042), ("24000", 22952, 2217994)])
def test_plan_with_a_fit_entry_needs_no_more_than_it_did(name, peak, arithmetic):
    figures = bufferize(STORED / "cnn.mlir", Options(replay=STORED / f"cnn-{name}.json", budget=0)).statistics
    assert figures.peak_bytes <= peak and figures.arithmetic_emitted <= arithmetic


def test_rule_file_and_cost_file_still_act():
    weights = load_weights(STORED / "costs.toml")
    assert (weights.copied, weights.peak, weights.spaces["3"].allocated) == (512, 32, 64)
    ran = checked(
        (STORED / "two_layers.mlir").read_text(), rules=[STORED / "own.egg"], without=["refill"], cost=weights
    )
    assert ran.statistics.rules_chosen["stored-fill"]


def test_sweep_results_are_read_whole():
    rows = read_results(STORED / "experiment.csv")
    assert [(row.program, row.rule_set, row.cost_model, row.status) for row in rows] == [
        ("leapfrog.mlir", "own", "device", "ok"),
        ("two_layers.mlir", "own", "device", "ok"),
    ]


def test_plan_and_pins_that_name_a_helper_keep_it_which_a_workspace_forbids():
    source, path = (STORED / "helper.mlir").read_text(), STORED / "helper.json"
    flags, decisions = {"results_to_out_params": True, "workspace_arg": True}, json.loads(path.read_text())["decisions"]
    with pytest.raises(BufferizeError, match="outside the workspace"):
        bufferize(source, Options(replay=path, **flags))
    del flags["workspace_arg"]
    plan = bufferize(source, Options(replay=path, **flags)).plan
    assert decisions.items() <= {key: decided.option for key, decided in plan.items()}.items()
    for identifier, option in decisions.items():
        assert bufferize(source, Options(pin=[f"{identifier}={option}"], **flags)).plan[identifier].option == option


def test_plan_with_inlined_helpers_replays():
    source, flags = (STORED / "helper.mlir").read_text(), {"results_to_out_params": True, "workspace_arg": True}
    result = bufferize(source, Options(**flags))
    assert "main/1+2.2/destination" in result.plan and "@layer" not in result.output
    assert bufferize(source, Options(replay=result.plan, **flags)).output == result.output

"""Files as a release wrote or read them. Every later release must open them, so they are never written again."""

import json
from pathlib import Path

import pytest
from support import checked

from bufferize import Options, bufferize
from bufferize.research import load_weights
from bufferize.sweep import read_results

STORED = Path(__file__).with_name("version1")


@pytest.mark.parametrize("name", ["two_layers", "leapfrog"])
def test_plan_replays_with_each_of_its_options(name):
    path = STORED / f"{name}.json"
    plan = bufferize((STORED / f"{name}.mlir").read_text(), Options(replay=path)).plan
    assert json.loads(path.read_text())["decisions"].items() <= {key: d.option for key, d in plan.items()}.items()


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

"""The scripts in benchmarks/, on small inputs."""

import importlib
import re
import sys

import pytest
from support import EXAMPLES, ROOT, checked, example


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")

    def imported(name, *words):
        monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
        return importlib.import_module(name)

    return imported


def test_examples_are_what_their_generators_write(script):
    for name, text in script("write_examples").examples().items():
        assert (EXAMPLES / name).read_text() == text


def test_family_has_any_size(script):
    assert script("networks").transformer_of_size(5000).count("\n  %") == pytest.approx(5000, rel=0.02)


def test_comparison_has_both_sides_and_names_what_it_left_out(script, tmp_path):
    (tmp_path / "a|$b$.mlir").write_text(example("tiny"))
    (tmp_path / "broken.mlir").write_text("nonsense")
    assert script("compare", tmp_path, "-o", tmp_path / "out", "--rounds=1").main() == 0
    table = (tmp_path / "out.md").read_text()
    assert re.search(r"^\| a\\\|\\\$b\\\$ \| 0 / [1-9]\d* \| 256 / \d+ \|", table, re.M)
    assert "Not compared, broken" in table
    assert "a|$b$" in (tmp_path / "out.svg").read_text()


def test_scaling_reports_a_family_and_constants(script, capsys):
    script("scaling", "--axes", "--ops", 50, "--constants=2", "--no-start-up").main()
    assert re.search(r"\| 1.0 \| 1.0 \| 1.0 \|\n\n2 MB of constants", capsys.readouterr().out)


def test_every_fault_can_be_planted(script):
    faults = script("faults")
    assert len(faults.FAULTS) >= 10
    for name in faults.FAULTS:
        assert "func.func" in faults.faulty_bufferize(name, "func.func @main() { return }").output


def test_planted_fault_is_caught_and_shrunk(script):
    planting = script("plant_faults")
    finding, _ = planting.hunt("never-copy", seed=0, seconds=float("inf"), max_steps=2)
    assert finding.problem.kind == "CheckError"
    assert finding.program.ops <= planting.MOST_OPS
    assert planting.is_due_to_fault(finding)


def test_peak_of_a_network_can_be_traded_for_copies(script):
    source = script("networks").cnn(blocks=1, channels=8, size=8)
    balanced, lowest = checked(source, budget=2), checked(source, objective="peak", budget=2)
    limited = checked(source, memory_limit=balanced.peak * 9 // 10, budget=2)
    assert lowest.peak <= limited.peak <= 0.9 * balanced.peak
    assert balanced.copied < limited.copied <= lowest.copied


def test_bound_holds_where_large_parts_are_left_unsolved(script, monkeypatch):
    source = script("networks").cnn(blocks=4, channels=2, size=8)
    full, greedy = (checked(source, strategy=strategy).statistics for strategy in ("optimal", "greedy"))
    monkeypatch.setattr("bufferize.extract.optimal.MOST_COUPLED", 50)
    partial = checked(source, budget=8).statistics
    assert partial.lower_bound <= full.lower_bound <= full.cost <= partial.cost <= greedy.cost

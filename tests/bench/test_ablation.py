import runpy
from pathlib import Path

from bufferize.inspection import list_rules
from bufferize.sweep import Row
from bufferize.sweep.experiment import read_experiment

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def test_the_ablation_drops_each_optional_rule_file(monkeypatch):
    monkeypatch.setattr("bufferize.sweep.experiment.engine", lambda *_: None)  # Compiling each rule set takes long.
    dropped = {name for cell in read_experiment(BENCHMARKS / "ablation.toml") for name in cell.options.without}
    assert dropped == {Path(rule.file).stem for rule in list_rules() if not rule.required}


def test_the_table_compares_with_all_rules_and_the_optimal_strategy():
    costs = {("optimal", "all"): (10, 10), ("optimal", "no-refill"): (40, 10), ("greedy", "all"): (11, 11)}
    rows = [
        Row(program, strategy, rule_set, "", "", "", "", "ok", cost, 1, 1, 2, cost)
        for (strategy, rule_set), pair in costs.items()
        for program, cost in zip("ab", pair, strict=True)
    ]
    assert runpy.run_path(BENCHMARKS / "ablation.py")["table"](rows).splitlines()[2:] == [
        "| Nothing | 0 of 2 | 1.000× | 20 | 2 | 4 |",
        "| `refill.egg` | 1 of 2 | 2.000× | 50 | 2 | 4 |",
        "| `optimal`, for `greedy` | 2 of 2 | 1.100× | 22 | 2 | 4 |",
    ]

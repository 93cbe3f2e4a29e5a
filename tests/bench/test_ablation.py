from pathlib import Path

from support import EXAMPLES

from bufferize.inspection import list_rules
from bufferize.sweep import Row, table
from bufferize.sweep.experiment import read_experiment


def test_an_ablation_drops_each_optional_rule_file_and_the_users_own(tmp_path):
    (tmp_path / "refill.egg").write_text('(rule ((hold h)) () :ruleset placement :name "idle")')
    sets = 'mine = { rules = ["refill.egg"], without = ["swap"] }'
    (path := tmp_path / "a.toml").write_text(f'version = 1\nprograms = ["{EXAMPLES}/tiny.mlir"]\n[rule_sets]\n{sets}')
    whole, *others = read_experiment(path, ablate=True)
    optional = {Path(rule.file).stem for rule in list_rules() if not rule.required}
    assert whole.options.without == ("swap",)
    assert sorted(cell.options.without[1] for cell in others) == sorted(optional - {"swap"} | {"idle"})
    assert len({cell.row.rule_set for cell in others}) == len({cell.row.rules_hash for cell in others}) == len(others)


def lines(costs):
    rows = [
        Row(program, *key, "", "", "", *(("failed",) if cost is None else ("ok", cost, 1, 1, 2, cost)))
        for key, pair in costs.items()
        for program, cost in zip("ab", pair, strict=True)
    ]
    return [" ".join(line.split()) for line in table(rows).splitlines()[2:]]


def test_the_table_compares_with_the_first_variant_of_the_same_cost():
    costs = {
        ("mine.py:f", "x", "time"): (10, 10),
        ("mine.py:f", "y", "time"): (40, 10),
        ("mine.py:f", "z", "time"): (10, 10),
        ("mine.py:f", "x", "space"): (7, 7),
    }
    assert lines(costs) == [
        "| x, time | 0 of 2 | 0 | 1.000× | 20 | 2 | 4 |",
        "| y, time | 1 of 2 | 0 | 2.000× | 50 | 2 | 4 |",
        "| x, space | 0 of 2 | 0 | 1.000× | 14 | 2 | 4 |",
        "",
        "No difference: z, time",
    ]


def test_a_failure_never_makes_a_sum_look_lower():
    costs = {("a", "x", "c"): (10, None), ("b", "x", "c"): (None, 5), ("c", "x", "c"): (10, 5)}
    assert lines(costs) == [
        "| a | 0 of 1 | 1 | 1.000× | 10 | 1 | 2 |",
        "| b | 0 of 1 | 1 | – | – | – | – |",
        "| c | 0 of 1 | 0 | 1.000× | 10 | 1 | 2 |",
    ]

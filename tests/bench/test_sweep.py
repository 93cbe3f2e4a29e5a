import csv
import os
import subprocess
import sys
from concurrent.futures import Executor, Future
from contextlib import closing
from dataclasses import replace

import pytest
from distributed import LocalCluster

from bufferize import BufferizeError, Options, Weights, bufferize
from bufferize.sweep import LocalProcesses, read_results, sweep
from bufferize.sweep.executors import WorkerDied
from bufferize.sweep.results import ResultFile

SMALL = 'version = 1\nprograms = ["*.mlir"]\nstrategies = ["copy-before-write", "greedy"]\n'
AXES = """
[options]
alignment = 16
[rule_sets]
all = {}
own = { rules = ["own.egg"], without = ["overwrite"] }
[costs]
balanced = {}
dear = { file = "dear.toml" }
"""


class Inline(Executor):
    """Runs each cell at once, or gives it the next of these errors."""

    def __init__(self, *errors):
        self.errors, self.ran = list(errors), []

    def submit(self, function, cell):
        self.ran.append(cell.row.key)
        future = Future()
        future.set_exception(self.errors.pop()) if self.errors else future.set_result(function(cell))
        return future


@pytest.fixture
def experiment(tmp_path, program):
    (tmp_path / "own.egg").write_text('(rule ((hold h)) () :ruleset placement :name "idle")')
    (tmp_path / "dear.toml").write_text("version = 1\n[weights]\ncopied = 5000\n")
    (path := tmp_path / "trial.toml").write_text(SMALL)
    return path


@pytest.fixture
def results(tmp_path):
    return tmp_path / "trial.csv"


def untimed(rows):
    return [replace(row, seconds=None) for row in rows]


def test_each_cell_has_the_figures_of_its_options(experiment, results, program):
    experiment.write_text(SMALL + AXES, encoding="utf-8-sig", newline="\r\n")
    rows = sweep(experiment, results, executor=Inline())
    assert len({row.key for row in rows}) == 8 and read_results(results) == rows
    for row in rows:
        without, cost = ["overwrite"] * (row.rule_set == "own"), Weights(5000) if row.cost_model == "dear" else None
        options = Options(strategy=row.strategy, without=without, cost=cost, alignment=16)
        figures = bufferize(program.read_text(), options).statistics
        assert (row.cost, row.copied_bytes, row.peak_bytes) == (figures.cost, figures.copied_bytes, figures.peak_bytes)
        assert "egglog=" in row.versions
    assert len({row.rules_hash for row in rows}) == len({row.options_hash for row in rows}) == 2


def test_a_failing_cell_is_recorded_and_the_rest_run(command, experiment, results, tmp_path):
    (tmp_path / "broken.mlir").write_text("\nnonsense")
    status, output, errors = command("sweep", experiment, "--jobs=1")
    assert status == 1 and "4 cells, 2 failed" in output and "[4/4]" in errors
    rows = read_results(results)
    assert [row.status for row in rows] == ["failed", "failed", "ok", "ok"]
    assert rows[0].error.startswith("broken.mlir:2:") and rows[0].cost is None


def test_a_killed_sweep_resumes_and_leaves_no_process(experiment, results, tmp_path, program):
    for number in range(12):
        (tmp_path / f"copy{number}.mlir").write_text(program.read_text())
    script = "import sys; from bufferize.cli import main; main(sys.argv[1:])"
    words = [sys.executable, "-c", script, "sweep", experiment, "--jobs=1"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("[2/"))
        process.kill()
        process.stderr.read()  # It ends only when the workers, which share it, have ended.
    assert 2 <= len(saved := read_results(results)) < 26
    rows = sweep(experiment, results, executor=(executor := Inline()))
    assert set(saved) < set(rows) and read_results(results) == rows
    assert sorted([*executor.ran, *(row.key for row in saved)]) == sorted(row.key for row in rows)


def test_a_row_that_was_cut_short_runs_again(experiment, results):
    rows = sweep(experiment, results, executor=Inline())
    results.write_bytes(results.read_bytes()[:-9])
    assert untimed(sweep(experiment, results, executor=(executor := Inline()))) == untimed(rows)
    assert executor.ran == [rows[-1].key] and len(read_results(results)) == 2


def test_results_that_were_saved_with_a_bom_resume(experiment, results):
    rows = sweep(experiment, results, executor=Inline())
    results.write_text(results.read_text(), encoding="utf-8-sig")
    assert sweep(experiment, results, executor=Inline(ValueError())) == rows


def test_a_changed_input_needs_redo(experiment, results, program):
    sweep(experiment, results, executor=Inline())
    before = results.read_bytes()
    program.write_text(program.read_text().replace("64", "32"))
    with pytest.raises(BufferizeError, match=r"the program of cell update\.mlir"):
        sweep(experiment, results, executor=Inline())
    assert results.read_bytes() == before
    assert sweep(experiment, results, executor=Inline(), redo=True)[1].copied_bytes == 128
    assert len(read_results(results)) == 2


def test_rows_outlive_their_cells(experiment, results):
    rows = sweep(experiment, results, executor=Inline())
    experiment.write_text(SMALL.replace('"copy-before-write", ', ""))
    assert sweep(experiment, results, executor=Inline()) == rows[1:]
    assert set(read_results(results)) == set(rows)


def test_a_crash_is_recorded_but_a_lost_connection_is_not(experiment, results):
    with pytest.raises(BufferizeError, match="the workers failed"):
        sweep(experiment, results, executor=Inline(ConnectionError(), ConnectionError()))
    assert read_results(results) == []
    assert [row.status for row in sweep(experiment, results, executor=Inline(WorkerDied()))] == ["crashed", "ok"]
    assert sweep(experiment, results, executor=(executor := Inline()), redo=True)[0].status == "ok"
    assert len(executor.ran) == 1


def test_a_dying_process_fails_only_its_own_call():
    with LocalProcesses(1) as executor:
        dying, living = executor.submit(os._exit, 1), executor.submit(abs, -3)
        assert isinstance(dying.exception(), WorkerDied) and living.result() == 3


def test_dask_gives_the_same_rows(command, experiment, results, tmp_path):
    experiment.write_text(SMALL + AXES)
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **addresses) as cluster:
        assert command("sweep", experiment, "--dask", cluster.scheduler_address)[0] == 0
    assert untimed(read_results(results)) == untimed(sweep(experiment, tmp_path / "local.csv", executor=Inline()))


def test_names_stay_text_in_a_spreadsheet(experiment, results, program):
    program.rename(program.with_name('=SUM(1,"2").mlir'))
    names = ["@a", "-b", "+c", "\\tx", "007", "1e5", "'quoted", "two\\nlines"]
    experiment.write_text(SMALL + "[costs]\n" + "".join(f'"{name}" = {{}}\n' for name in names))
    rows = sweep(experiment, results, executor=Inline())
    with results.open(newline="") as file:
        records = list(csv.DictReader(file))
    assert {record["program"] for record in records} == {"""'=SUM(1,"2").mlir"""}
    assert all(record["cost_model"][0] == "'" for record in records[:7])
    assert read_results(results) == rows


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda text: "my,own\ndata,1", "no sweep result"),
        (lambda text: text.replace("\n1,", "\n2,"), "trial.csv:2: error: cannot read this row: it has format 2"),
    ],
)
def test_another_file_is_left_alone(command, experiment, results, spoil, words):
    sweep(experiment, results, executor=Inline())
    results.write_text(text := spoil(results.read_text()))
    status, _, errors = command("sweep", experiment)
    assert status == 1 and words in errors and results.read_text() == text


def test_two_sweeps_do_not_share_a_file(experiment, results):
    with closing(ResultFile(results)) as file:
        file.replace([])
        with pytest.raises(BufferizeError, match="another sweep"):
            sweep(experiment, results, executor=Inline())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('programs = ["*.mlir"]', "no version"),
        ("version = 2", "has version 2"),
        ("version = 1", "no programs"),
        ("version = 1\nprograms = [", "cannot read the experiment"),
        ('version = 1\nprograms = "a"', "must be a list"),
        ('version = 1\nprograms = ["*.txt"]', "no program matches"),
        (SMALL + "strategy = []", "unknown key 'strategy'"),
        (SMALL.replace("greedy", "best"), "not 'best'"),
        (SMALL + "[options]\nbudget = true", "must be a number"),
        (SMALL + '[options]\ndonate = "12"', "'donate' must be"),
        (SMALL + '[rule_sets]\na = { without = ["refil"] }', "did you mean 'refill'"),
        (SMALL + '[rule_sets]\na = { rules = ["absent.egg"] }', "absent.egg"),
        (SMALL + "[costs]\na = 3", "must be a table"),
        (SMALL + '[costs]\na = { file = "absent.toml" }', "absent.toml"),
    ],
)
def test_a_mistake_in_the_experiment_stops_it_before_it_starts(command, experiment, results, text, words):
    experiment.write_text(text)
    status, _, errors = command("sweep", experiment)
    assert status == 1 and words in errors and len(errors.splitlines()) == 1 and not results.exists()

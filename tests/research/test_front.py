"""Each point of the front is what its command gives."""

import argparse
import json
import shlex

import pytest
from tiny_programs import CALLS, SHARED, TRADE

from bufferize import Options, UsageError, bufferize
from bufferize.cli import main
from bufferize.cli.flags import add_option_flags, options_from
from bufferize.cli.invocation import invocation_of
from bufferize.research import explore
from bufferize.research.commands import Invocation


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        (TRADE, []),
        (TRADE, ["--objective", "peak", "--no-arena", "--memory-limit", "5000"]),
        (SHARED, ["--pin", "main/8.1/arrival=copy", "--without", "order"]),
        (CALLS, ["--strategy", "greedy"]),
    ],
    ids=["plain", "limit", "pin", "calls"],
)
def test_each_command_gives_its_plan(source, flags, tmp_path, capsys):
    (path := tmp_path / "it's $HOME; a.mlir").write_text(source)
    assert main(["explore", str(path), "--pareto", "--runs=4", "--json", "-o", str(tmp_path), *flags]) == 0
    for number, plan in enumerate(json.loads(capsys.readouterr().out)["plans"], 1):
        assert main([*shlex.split(plan["command"])[1:], "--stats=json"]) == 0
        output, figures = capsys.readouterr()
        assert output == (tmp_path / f"plan-{number}.mlir").read_text()
        assert json.loads(figures) | {"seconds": 0} == plan["statistics"] | {"seconds": 0}


def test_a_point_says_what_it_does_otherwise():
    found = explore(TRADE, Options(rewrite="none"), pareto=True)
    lowest, cheapest = found.plans
    assert found.given.output == cheapest.output and (cheapest.flags, cheapest.changes) == ((), ())
    assert ("tensor.insert_slice", "copies 64 bytes") in [(change.site.op, change.what) for change in lowest.changes]
    assert bufferize(TRADE, lowest.options).output == lowest.output


def test_the_runs_are_bounded(monkeypatch):
    monkeypatch.setattr("bufferize.research.bench.MOST_TINY", 0)
    assert [explore(TRADE, pareto=True, runs=runs).runs for runs in (0, 1)] == [0, 1]
    monkeypatch.setattr("bufferize.research.front.RUNS_BY_SIZE", ((1, 10),))
    large = explore(TRADE, pareto=True)
    assert (large.runs, large.proved, [plan.flags for plan in large.plans]) == (0, False, [()])


def test_a_listing_that_runs_out_of_steps_proves_nothing(monkeypatch):
    options = Options(without=["order"], rewrite="none")
    assert explore(TRADE, options, pareto=True, runs=1).proved
    monkeypatch.setattr("bufferize.research.tradeoffs.STEPS_PER_SELECTION", 0)
    assert not explore(TRADE, options, pareto=True, runs=1).proved


@pytest.mark.parametrize("request_", [{"runs": 2}, {"runs": -1, "pareto": True}])
def test_senseless_runs_are_refused(request_):
    with pytest.raises(UsageError):
        explore(TRADE, **request_)


@pytest.mark.parametrize(
    "words",
    [
        "--budget 2.5 --donate 0,main:1 --rewrite fuse,recompute --no-arena --print-generic --stack-limit 64",
        "--rules 'my rules.egg' --rules=-odd.egg --without order --forbid 'main/1.1/destination=into:2.3' --donate all",
        "--memory-limit 1:32K --memory-limit 2M --memory-limit 3:64 --max-dim 0:1=8,main:1:0=4 --entry-name go",
        "--one-shot-bufferize='bufferize-function-boundaries allow-unknown-ops' --dialects tensor,arith",
    ],
)
def test_a_command_repeats_the_given_options(words):
    add_option_flags(parser := argparse.ArgumentParser())
    parser.add_argument("source")
    given = parser.parse_args(["in.mlir", *shlex.split(words)])
    again = parser.parse_args(shlex.split(invocation_of(given).command())[1:])
    assert options_from(again) == options_from(given) != Options()


def test_a_lower_limit_replaces_only_the_total():
    given = Invocation("a.mlir", ["--memory-limit=900", "--memory-limit=1:64"])
    assert given.command(["--memory-limit=800"]) == "bufferize a.mlir --memory-limit=1:64 --memory-limit=800"


def test_a_front_for_tensor_output_has_the_figures_of_that_output():
    given = explore(TRADE, Options(emit="tensor"), pareto=True, runs=0).given
    assert given.statistics.headline() == bufferize(TRADE, Options(emit="tensor")).statistics.headline()


def test_a_file_is_not_taken_for_a_flag_or_a_subcommand():
    commands = [Invocation(path).command() for path in ("-o", "report", "-")]
    assert commands == ["bufferize ./-o", "bufferize ./report", "bufferize -"]

"""Each command and snippet of the manuals on research and on the report runs, and prints what they show."""

import re
import shlex
from pathlib import Path

import pytest

from bufferize import Weights
from bufferize.cli import main
from bufferize.research import load_weights
from ir_bridge.mlir import one_shot

ROOT = Path(__file__).parents[2]
PAGES = "\n".join((ROOT / "docs" / page).read_text() for page in ("research.md", "report.md"))
BLOCKS = re.findall(r"^```(\w*)\n(.*?)^```", PAGES, re.S | re.M)


def blocks(*languages):
    return [pytest.param(body, id=body.split("\n")[0][:60]) for language, body in BLOCKS if language in languages]


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


def test_no_block_is_left_out():
    assert {language for language, _ in BLOCKS} == {"console", "sh", "toml", "python", "text"}


@pytest.mark.parametrize("body", blocks("console"))
def test_a_session_prints_what_it_shows(body, capsys):
    command, shown = body.split("\n", 1)
    assert main(shlex.split(command)[2:]) == ("error:" in shown)
    assert re.fullmatch(".*".join(map(re.escape, shown.split("…\n"))), "".join(capsys.readouterr()), re.S)


@pytest.mark.parametrize("body", blocks("sh"))
def test_the_commands_run(body):
    for line in body.splitlines():
        assert main(shlex.split(line)[1:]) == 0


@pytest.mark.parametrize("body", blocks("toml"))
def test_the_cost_file_has_the_defaults(body):
    (path := Path("costs.toml")).write_text(body)
    assert load_weights(path) == Weights(spaces={"3": Weights(allocated=64)})


@pytest.mark.parametrize("body", blocks("python"))
def test_the_snippet_runs(body):
    exec(body, names := {"text": Path("examples/tiny.mlir").read_text()})
    assert "memref" in names["result"].output


@pytest.mark.parametrize("body", blocks("text"))
def test_the_pipeline_is_the_one_that_runs(body):
    assert body.split() == one_shot._PIPELINE.format(setting="analysis-heuristic=…").split()

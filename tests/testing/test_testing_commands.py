"""`bufferize verify` and `bufferize fuzz`, on MLIR's own bufferizer."""

import argparse
import shlex

import pytest
from one_shot import COMMAND, one_shot, without_first_copy

from bufferize.cli import fuzz, verify
from bufferize.testing.generator import KINDS

SOURCE = """func.func @main(%a: tensor<4xf32>, %x: f32, %i: index) -> (tensor<4xf32>, tensor<4xf32>) {
  %b = tensor.insert %x into %a[%i] : tensor<4xf32>
  return %b, %a : tensor<4xf32>, tensor<4xf32>
}"""


def invoke(command, *words):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    return command.run(parser.parse_args(map(str, words)))


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in.mlir").write_text(SOURCE)
    return tmp_path / "in.mlir"


@pytest.mark.parametrize(
    ("tool", "status", "last"), [(one_shot, 0, "passed"), (without_first_copy, 1, "FAILED: wrong-value")]
)
def test_verify_names_its_reference_and_its_verdict(tool, status, last, source, capsys):
    output = source.with_name("out.mlir")
    output.write_text(tool(SOURCE))
    assert invoke(verify, source, output, "--allow-leaks") == status
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("reference: the NumPy interpreter")
    assert lines[-1].startswith(last)


@pytest.mark.parametrize("words", [["missing.mlir"], ["--target=false"], [f"--target={COMMAND}", "--input=2=9"]])
def test_verify_says_in_one_line_what_it_could_not_check(words, source, capsys):
    assert invoke(verify, source, *words) == 1
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.count("\n") == 1
    assert "error: not verified" in printed.err


def test_saved_command_reproduces_the_finding(tmp_path, capsys):
    folder = tmp_path / "it's $HERE"
    (costs := tmp_path / "costs.toml").write_text("version = 1")
    flags = ["--strategy=greedy", f"--cost={costs}", "--no-arena"]
    assert invoke(fuzz, "--target", COMMAND, "--allow-leaks", *flags, "-o", folder) == 1
    (saved,) = folder.iterdir()
    *_, problem, command = saved.read_text().splitlines()
    words = shlex.split(command.removeprefix("// reproduce: "))
    assert words[:2] == ["bufferize", "verify"]
    assert words[-3:] == flags
    assert invoke(verify, *words[2:]) == 1
    assert capsys.readouterr().out.endswith(f"FAILED: {problem.removeprefix('// ')}\n")


def test_fuzz_succeeds_only_if_it_checked_something(capsys):
    skipped = [f"--skip={kind}" for kind in KINDS if kind not in ("fill", "insert")]  # One-Shot gets those two right.
    assert invoke(fuzz, "--target", COMMAND, "--allow-leaks", "--examples=2", *skipped) == 0
    assert invoke(fuzz, "--target=false", "--examples=2") == 1
    assert "no program could be checked" in capsys.readouterr().err

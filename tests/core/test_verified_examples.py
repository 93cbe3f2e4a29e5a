"""`bufferize verify` on our own output, and the manual's property test of a user's rule."""

import re
import runpy

import pytest
from support import EXAMPLES, ROOT, example

from bufferize import Options, bufferize
from bufferize.cli import main

MANUAL = (ROOT / "docs" / "testing.md").read_text(encoding="utf-8")


def listing(language):
    """The manual's first block of code in this language."""
    return re.sub(r"^   ", "", re.search(rf"```{language}\n(.*?) *```", MANUAL, re.S)[1], flags=re.M)


@pytest.mark.parametrize("name", ["training_step", "tiled_matmul"])
def test_verify_passes_on_a_model_and_a_kernel(name, capsys):
    assert main(["verify", str(EXAMPLES / f"{name}.mlir"), "--runs=1"]) == 0
    assert "memory: monitored" in capsys.readouterr().out


def test_verify_fails_when_a_needed_copy_is_deleted(tmp_path, capsys):
    damaged, deleted = re.subn(r"memref\.copy .*", "", bufferize(example("heat_stencil")).output, count=1)
    (tmp_path / "out.mlir").write_text(damaged)
    assert deleted == 1
    assert main(["verify", str(EXAMPLES / "heat_stencil.mlir"), str(tmp_path / "out.mlir")]) == 1
    assert "FAILED" in capsys.readouterr().out


@pytest.fixture
def tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, language in (("whole.egg", "lisp"), ("whole.mlir", "mlir"), ("test_whole.py", "python")):
        (tmp_path / name).write_text(listing(language).replace("max_examples=25", "max_examples=5"))
    return tmp_path


def test_manual_rule_removes_a_copy_and_passes_its_property_test(tutorial):
    results = [bufferize(listing("mlir"), Options(rules=rules)) for rules in ([], [tutorial / "whole.egg"])]
    assert [result.statistics.copied_bytes for result in results] == [16, 0]
    assert main(["verify", "whole.mlir", "--rules", "whole.egg"]) == 0
    runpy.run_path("test_whole.py")["test_my_rule"]()

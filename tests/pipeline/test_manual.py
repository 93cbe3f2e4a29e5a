"""The README shows today's output, and the pipeline guide's C caller is right. tests/docs runs the other pages."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import EXAMPLES, ROOT, example

from bufferize import bufferize


def listings(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(script):
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return run


def test_the_readme_shows_todays_output():
    before, after = listings("README.md", "mlir")
    assert before in example("tiny")
    without_types = re.sub(
        r" : .*?(?=\)|$)| \{alignment.*?\}", "", bufferize(example("tiny")).output, flags=re.MULTILINE
    )
    assert [line.strip() for line in after.splitlines()] == [line.strip() for line in without_types.splitlines()[2:-2]]


def test_the_pipeline_page_runs_and_its_c_caller_is_right(shell):
    drop_in, c_caller = listings("docs/pipeline.md", "sh")
    assert "memref.dealloc" in shell(drop_in)
    x, v, w = np.arange(8).reshape(2, 4) - 3, np.arange(32).reshape(4, 8) % 5 - 2, np.arange(24).reshape(8, 3) % 4
    assert list(map(float, shell(c_caller).split())) == list((np.maximum(x @ v, 0) @ w).flat)
    assert "malloc" not in shell("nm two_layers.o")
    assert listings("docs/pipeline.md", "c")[0] in (EXAMPLES / "caller.c").read_text()

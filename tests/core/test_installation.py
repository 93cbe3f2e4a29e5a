"""The installed package works without the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from support import EXAMPLES, ROOT, example

from bufferize import bufferize


def call(*words, **keywords):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, **keywords)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A copy of what a build needs, so that the build leaves nothing in the checkout."""
    copy = tmp_path_factory.mktemp("project")
    for name in ("bufferize", "ir_bridge", "rules"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "bufferize_command.py"):
        shutil.copy(ROOT / name, copy)
    return copy


def wheel(project, folder):
    call("uv", "build", "--wheel", "--python", sys.executable, "--out-dir", folder, project)
    return next(folder.glob("*.whl"))


def git_url(project, folder):
    git = [
        "git",
        "-C",
        project,
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.org",
        "-c",
        "commit.gpgsign=false",
    ]
    for words in (["init"], ["add", "."], ["commit", "--message=Test"]):
        call(*git, *words)
    return f"git+{project.as_uri()}"


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
@pytest.mark.parametrize("distribution", [git_url, wheel])
def test_installed_command_bufferizes_a_model(distribution, project, tmp_path):
    site = tmp_path / "site"
    call(
        "uv",
        "pip",
        "install",
        "--python",
        sys.executable,
        "--no-deps",
        "--target",
        site,
        distribution(project, tmp_path),
    )
    # With -S no .pth file is read, so an editable installation cannot supply what this one lacks.
    libraries = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), *libraries])}
    output = call(
        sys.executable, "-S", site / "bin" / "bufferize", EXAMPLES / "training_step.mlir", env=environment, cwd=tmp_path
    )
    assert output == bufferize(example("training_step")).output
    assert (site / "bufferize" / "py.typed").exists()
    modules = [
        path.relative_to(project) for name in ("bufferize", "ir_bridge") for path in (project / name).rglob("*.py")
    ]
    assert [module for module in modules if not (site / module).exists()] == []

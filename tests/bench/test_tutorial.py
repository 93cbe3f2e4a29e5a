import os
import re
import subprocess
import sys
from pathlib import Path

from bufferize import Options
from bufferize.inspection import list_rules

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page):
    """Each fenced block, with its language and the name under which the text says to save it."""
    for prose, language, body in re.findall(r"(.*?)^```(\w+)\n(.*?)^```", (DOCS / page).read_text(), re.S | re.M):
        name = re.search(r"Save \w+ as\s`(.+?)`", prose)
        yield language, body, name and name[1]


def squeezed(line):
    return " ".join(line.split())


def test_the_tutorial_runs_and_prints_what_it_shows(tmp_path):
    environment = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    printed = []
    for language, body, name in blocks("tutorial.md"):
        if name:
            (tmp_path / name).write_text(body)
        elif language == "sh":
            words = ["bash", "-eo", "pipefail", "-c", body]
            done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            printed.append("\n".join(map(squeezed, (done.stdout + done.stderr).splitlines())))
        else:
            for line in body.splitlines():
                pattern = ".*".join(map(re.escape, squeezed(line).split("…")))
                assert re.search(f"^{pattern}$", printed[-1], re.M), printed[-1]
    assert re.search(r"^slice-of-concatenation [1-9]", "\n".join(printed), re.M), "the fuzzer never fired the rule"


def test_the_rule_in_the_manual_removes_a_copy(tmp_path):
    (path := tmp_path / "mine.egg").write_text(
        next(body for language, body, _ in blocks("rules.md") if language == "lisp")
    )
    source = (DOCS.parent / "examples/tiny.mlir").read_text()
    assert list_rules(source, Options(rules=[path], without=["refill"]))[-1].chosen > 0

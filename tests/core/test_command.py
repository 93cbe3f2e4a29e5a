"""The `bufferize` command: streams, files, exit codes and messages."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import version

import pytest
from support import EXAMPLES, checked, example, executed

from bufferize import bufferize

TINY = EXAMPLES / "tiny.mlir"
COMMAND = [sys.executable, "-c", "import sys, bufferize.cli; sys.exit(bufferize.cli.main())"]


@pytest.fixture(scope="module")
def expected():
    return checked(example("tiny")).output


@pytest.mark.parametrize("words", [[], ["-"], ["-", "-o", "-"], [TINY]])
def test_standard_streams_are_the_default(words, invoke, expected):
    assert invoke(*words, stdin=TINY.read_bytes()) == (0, expected, "")


def test_byte_order_mark_and_crlf_change_nothing(invoke, expected):
    assert invoke(stdin=b"\xef\xbb\xbf" + TINY.read_bytes().replace(b"\n", b"\r\n")) == (0, expected, "")


def test_output_may_replace_the_input(invoke, expected, tmp_path):
    (path := tmp_path / "model.mlir").write_bytes(TINY.read_bytes())
    assert invoke(path, "-o", path) == (0, "", "")
    assert path.read_text() == expected
    assert list(tmp_path.iterdir()) == [path]


def test_bad_input_is_located_and_leaves_the_old_output(invoke, tmp_path):
    source, output = tmp_path / "bad.mlir", tmp_path / "out.mlir"
    source.write_text("func.func @f() {\n  %x = arith.addi %y, %y : i32\n  return\n}")
    output.write_text("old")
    status, printed, error = invoke(source, "-o", output)
    assert (status, printed, output.read_text()) == (1, "", "old")
    assert re.fullmatch(rf"{re.escape(str(source))}:2:\d+: error: .+\n", error)


def test_write_that_fails_halfway_leaves_the_old_output(tmp_path):
    resource = pytest.importorskip("resource")
    (output := tmp_path / "out.mlir").write_text("old")
    limit = f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, (700, 700)); "
    done = subprocess.run([*COMMAND[:2], limit + COMMAND[2], TINY, "-o", output], capture_output=True, text=True)
    assert (done.returncode, output.read_text()) == (1, "old")
    assert "cannot write the output" in done.stderr
    assert list(tmp_path.iterdir()) == [output]


@pytest.mark.parametrize(
    "words", [["missing.mlir"], [TINY, "-o", "missing/out.mlir"], [TINY, "--rules", "missing.egg"]]
)
def test_file_that_cannot_be_opened_gets_one_line(words, invoke, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed, error = invoke(*words)
    assert (status, printed) == (1, "")
    assert re.fullmatch(r"missing\S+: error: .+\n", error)


def test_error_in_a_rule_file_is_located(invoke, tmp_path):
    (rules := tmp_path / "bad.egg").write_text('\n(rule ((nonsense x)) () :ruleset placement :name "bad")')
    status, _, error = invoke(TINY, "--rules", rules)
    assert status == 1
    assert re.match(rf"{re.escape(str(rules))}:2:\d+: error: ", error)


@pytest.mark.parametrize(
    "flag",
    [
        "--nonsense",
        "--strategy=best",
        "--budget=-1",
        "--alignment=48",
        "--donate=x",
        "--without=nothing",
        "--without=baseline",
    ],
)
def test_bad_usage_exits_with_2(flag, invoke):
    status, printed, error = invoke(TINY, flag)
    assert (status, printed) == (2, "")
    assert "error: " in error


def test_statistics_go_to_standard_error_as_a_table(invoke, expected):
    status, printed, table = invoke("--stats", TINY)
    assert (status, printed) == (0, expected)
    assert re.search(r"^bytes copied +0$", table, re.M)
    assert re.search(r"^peak bytes +256 +lower bound \d+", table, re.M)


def test_json_statistics_are_those_of_the_execution(invoke):
    words = [TINY, "--stats=json", "--no-arena", "--without", "windows", "--without", "refill.egg"]
    figures = json.loads(invoke(*words)[2])
    ran = checked(example("tiny"), arena=False, without=["windows", "refill"])
    counts = [figures[name] for name in ("copied_bytes", "peak_bytes", "allocations", "allocated_bytes")]
    assert counts == [ran.copied, ran.peak, ran.allocations, ran.allocated]
    assert ran.copied > 0
    assert figures["in_place"] + figures["out_of_place"] > 0
    assert {"read", "saturate", "extract", "check", "emit"} <= set(figures["seconds"])


def test_version(invoke):
    assert invoke("--version") == (0, f"bufferize {version('bufferize')}\n", "")


def test_output_is_the_same_in_processes_with_other_hash_seeds_that_compete_for_the_machine():
    names = ("cnn", "heat_stencil", "tiled_matmul")
    source = "".join(re.sub(r"#map", f"#{name}", example(name)).replace("@main", f"@{name}") for name in names)
    runs = [
        subprocess.Popen(
            COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | {"PYTHONHASHSEED": seed}, text=True
        )
        for seed in ("1", "2")
    ]
    for run in runs:
        run.stdin.write(source)
        run.stdin.close()
    result = bufferize(source)
    for run in runs:
        with run:
            assert run.stdout.read() == result.output
    assert executed(source, result).allocations > 0

"""Output that cannot be written is one line and exit 1, and never a cut program."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import EXAMPLES

from bufferize import bufferize

TINY = EXAMPLES / "tiny.mlir"
COMMAND = Path(sys.executable).with_name("bufferize")


def shell(line, folder, **environment):
    """The line finds the command in $0, and a program in $1."""
    done = subprocess.run(
        ["sh", "-c", line, COMMAND, TINY], cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('"$0" "$1" > /dev/full', "<stdout>: error: cannot write the output: No space left on device"),
        ('"$0" rules > /dev/full', "bufferize: error: No space left on device"),
        ('"$0" "$1" >&-', "<stdout>: error: cannot write the output: Bad file descriptor"),
        ('"$0" <&-', "<stdin>: error: cannot read the input: Bad file descriptor"),
    ],
)
def test_a_stream_that_fails_gets_one_line(line, message, tmp_path):
    assert shell(line, tmp_path) == (1, "", message + "\n")


def test_a_short_write_is_an_error_without_buffering(tmp_path):
    (tmp_path / "long.mlir").write_text("".join(f"func.func private @f{n}()\n" for n in range(200)))
    status, _, errors = shell('ulimit -f 1; "$0" long.mlir > out', tmp_path, PYTHONUNBUFFERED="1")
    assert (status, errors) == (1, "<stdout>: error: cannot write the output: File too large\n")


def test_closed_streams_that_are_not_needed_do_no_harm(tmp_path):
    assert shell('"$0" "$1" --stats -o out <&- >&- 2>&-', tmp_path) == (0, "", "")
    assert (tmp_path / "out").read_text() == bufferize(TINY).output


def test_a_descriptors_path_appends_where_the_descriptor_does(invoke, tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    assert shell('"$0" "$1" -o /dev/stdout >> log', tmp_path) == (0, "", "")
    with log.open("a") as file:
        assert invoke(TINY, "-o", f"/dev/fd/{file.fileno()}") == (0, "", "")
    assert log.read_text() == "earlier\n" + 2 * bufferize(TINY).output


@pytest.mark.parametrize("flag", ["-o", "--save-plan"])
def test_a_loop_of_links_gets_one_line(flag, invoke, tmp_path):
    (loop := tmp_path / "loop").symlink_to(loop)
    assert invoke(TINY, flag, loop) == (1, "", f"{loop}: error: cannot write the output: {os.strerror(errno.ELOOP)}\n")


def test_a_temporary_folder_that_takes_no_data_is_named(tmp_path):
    status, output, errors = shell('ulimit -f 0; "$0" "$1"', tmp_path)
    assert (status, output, errors.count("\n")) == (1, "", 1) and "temporary folder" in errors


@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_parts_are_split_whatever_ends_the_lines(ending, invoke):
    text = "// -----\n".join([TINY.read_text()] * 2).replace("\n", ending)
    expected = "// -----\n".join([bufferize(TINY).output] * 2)
    assert invoke("--split-input-file", stdin=text.encode()) == (0, expected, "")


def test_long_flags_take_one_dash(invoke, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for flags in (["one-shot-bufferize=copy-before-write", "mlir-print-op-generic"], ["one-shot-bufferize", "strict"]):
        status, output, _ = invoke(*(f"-{flag}" for flag in flags), TINY)
        assert status == 0 and output == invoke(*(f"--{flag}" for flag in flags), TINY)[1] != ""
    status, _, errors = invoke(TINY, "-optimize-allocation-liveness")
    assert status == 2 and "unrecognized arguments" in errors and not list(tmp_path.iterdir())
    assert invoke(TINY, "-omy-output.mlir")[0] == 0 and (tmp_path / "my-output.mlir").exists()


def test_ctrl_c_during_the_imports_prints_nothing(tmp_path):
    hook = "lambda event, details: event == 'import' and details[0] == 'bufferize' and os.kill(os.getpid(), 2)"
    # A background job inherits an ignored SIGINT, so the tests may too.
    foreground = "import os, signal, sys\nsignal.signal(signal.SIGINT, signal.default_int_handler)"
    (tmp_path / "sitecustomize.py").write_text(f"{foreground}\nsys.addaudithook({hook})\n")
    assert shell('exec "$0" "$1"', tmp_path, PYTHONPATH=str(tmp_path)) == (-signal.SIGINT, "", "")

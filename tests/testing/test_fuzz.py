import shlex
import sys

import pytest
from one_shot import COMMAND, PLAIN, dies_on_pad, one_shot, without_first_copy

from bufferize.testing import CannotRun, fuzz, verify
from bufferize.testing.generator import KINDS

ONLY_PLAIN = {"skip": set(KINDS) - PLAIN, "allow_leaks": True}


def python(script):
    return shlex.join([sys.executable, "-c", script])


def test_sound_target_passes():
    # One-Shot fails on a concat or pad of zero-sized tensors.
    summary = fuzz(one_shot, examples=20, skip=ONLY_PLAIN["skip"] | {"concat", "pad"}, allow_leaks=True)
    assert (summary.passed, summary.findings) == (20, [])


def test_deleted_copy_is_found_and_shrunk_alike_with_any_number_of_jobs():
    (alone,), (together,) = (fuzz(without_first_copy, jobs=jobs, **ONLY_PLAIN).findings for jobs in (1, 2))
    assert alone == together
    program = alone.program
    assert program.ops <= 3
    assert verify(program.text, without_first_copy(program.text), inputs=program.inputs, allow_leaks=True).problems


def test_one_shot_miscompiles_a_generated_program():
    (finding,) = fuzz(COMMAND, examples=300, allow_leaks=True, donated="unmarked", skip=["async"]).findings
    assert finding.problem.kind in ("wrong-value", "uninitialized-read")
    assert finding.program.ops <= 4


def test_run_goes_on_after_a_crash_and_tells_failures_apart():
    skip = set(KINDS) - {"pad", "concat", "fill", "insert"}
    summary = fuzz(dies_on_pad, examples=8, findings=5, max_steps=2, skip=skip, allow_leaks=True)
    assert summary.examples == 8
    assert {(f.problem.kind, f.program.kinds) for f in summary.findings} == {
        ("target-crash", frozenset({"pad"})),
        ("LookupError", frozenset({"concat"})),
    }


@pytest.mark.parametrize(
    ("script", "timeout", "kind"),
    [
        ("import os; os.kill(os.getpid(), 9)", 30, "target-crash"),
        ("1 / 0", 30, "target-crash"),
        ("import time; time.sleep(60)", 0.2, "target-hang"),
        ("print('nonsense')", 30, "invalid-output"),
    ],
)
def test_misbehaving_command_is_a_finding(script, timeout, kind):
    (finding,) = fuzz(python(script), timeout=timeout, shrink_seconds=0).findings
    assert finding.problem.kind == kind


def test_refusal_is_counted():
    summary = fuzz(python("raise SystemExit('in.mlir:1:1: error: not today')"), examples=3)
    assert (summary.refused, summary.passed, summary.findings) == ({"not today": 3}, 0, [])


def test_output_that_cannot_be_run_is_no_pass():
    summary = fuzz("mlir-opt-22", examples=2)
    assert (summary.unchecked, summary.passed) == ({"the output still has tensors": 2}, 0)


@pytest.mark.parametrize("command", ["", "'unclosed", "no-such-bufferizer"])
def test_command_that_cannot_start_is_an_error(command):
    with pytest.raises(CannotRun, match="cannot start the target"):
        fuzz(command)


def test_function_that_leaves_tensors_is_a_finding():
    (finding,) = fuzz(str, shrink_seconds=0).findings
    assert finding.problem.kind == "tensors-left"

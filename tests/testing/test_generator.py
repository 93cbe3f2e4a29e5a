import subprocess

import numpy as np
import pytest
from hypothesis import HealthCheck, find, given, settings

from bufferize.testing import evaluate, programs
from bufferize.testing.fuzzing import random_recipe
from bufferize.testing.generator import KINDS, STEP_BYTES, build, kind_table
from bufferize.testing.oracle import run_oracle
from ir_bridge.execute import run
from ir_bridge.execute.lowering import copy_before_write
from ir_bridge.execute.reader import read_module

SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


def assert_fully_defined(program):
    report = run_oracle(read_module(program.text), "main", program.arguments(), timeout=60)
    assert report.faults == []
    assert not any(undefined.any() for undefined in report.undefined)


@settings(SEEDED, max_examples=300)
@given(programs())
def test_programs_are_valid_and_fully_defined(program):
    assert_fully_defined(program)


def test_one_byte_can_choose_every_kind():
    assert set(kind_table(())[:256]) == set(KINDS)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_stands_alone(kind):
    for recipe in [[bytes(STEP_BYTES)], *(random_recipe(0, number, max_steps=4) for number in range(5))]:
        assert_fully_defined(build(recipe, skip=set(KINDS) - {kind}))


def test_released_llvm_reads_the_programs():
    text = "// -----\n".join(build(random_recipe(1, number)).text for number in range(200))
    done = subprocess.run(["mlir-opt-22", "--split-input-file"], input=text, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_oracle_agrees_with_compiled_code():
    # Copy-before-write refuses or miscompiles these kinds, so test_oracle.py has examples of them.
    skip = ["scatter", "map", "vector", "affine-for", "cf", "call"]
    for number in range(30):
        program = build(random_recipe(2, number), skip)
        arguments = program.arguments()
        np.testing.assert_equal(evaluate(program.text, arguments), run(copy_before_write(program.text), arguments))


def test_hypothesis_shrinks_a_program_to_a_few_ops():
    program = find(programs(), lambda program: "tensor.pad" in program.text, settings=SEEDED)
    assert program.ops <= 2


def test_unknown_kind_is_an_error():
    with pytest.raises(ValueError, match="unknown kind of step 'loops'"):
        programs(skip=["loops"])

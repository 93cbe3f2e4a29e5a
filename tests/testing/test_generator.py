import re
import subprocess
from functools import cache

import numpy as np
import pytest
from hypothesis import HealthCheck, find, given, settings
from one_shot import one_shot

from bufferize.testing import evaluate, programs, verify
from bufferize.testing.generator import KINDS, STEP_BYTES, build, kind_table
from bufferize.testing.generator.writer import kind_of
from bufferize.testing.oracle import run_oracle
from bufferize.testing.recipes import random_recipe
from ir_bridge.execute import run
from ir_bridge.execute.lowering import copy_before_write
from ir_bridge.execute.reader import read_module

SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


def assert_fully_defined(program):
    report = run_oracle(read_module(program.text), "main", program.arguments(), timeout=60)
    assert report.faults == []
    assert not any(undefined.any() for undefined in report.undefined)


@settings(SEEDED, max_examples=80)
@given(programs())
def test_programs_are_valid_and_fully_defined(program):
    assert_fully_defined(program)


def test_random_steps_choose_every_kind():
    table = kind_table(())
    assert {kind_of(step, table) for number in range(400) for step in random_recipe(0, number)} == set(KINDS)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_stands_alone(kind):
    for recipe in [[bytes(STEP_BYTES)], *(random_recipe(0, number, max_steps=3) for number in range(3))]:
        assert_fully_defined(build(recipe, skip=set(KINDS) - {kind}))


def test_released_llvm_reads_the_programs():
    text = "// -----\n".join(build(random_recipe(1, number)).text for number in range(200))
    done = subprocess.run(["mlir-opt-22", "--split-input-file"], input=text, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_oracle_agrees_with_compiled_code():
    # Copy-before-write refuses or miscompiles these kinds, or leaves ops that do not compile; see test_oracle.py.
    skip = ["scatter", "map", "vector", "affine-for", "cf", "call", "recursion", "pack", "unpack"]
    skip += ["gather", "tensor-scatter", "zero-stride", "async", "external", "unranked", "layout"]
    skip += ["copy-then-change", "store-then-change", "returned-buffer", "to-buffer", "holding", "global"]
    for number in range(15):
        program = build(random_recipe(2, number), skip)
        if any("concat" in line and re.search(r"[<x]0x", line) for line in program.text.splitlines()):
            continue  # Copy-before-write refuses a concatenation of empty tensors.
        arguments = program.arguments()
        np.testing.assert_equal(evaluate(program.text, arguments), run(copy_before_write(program.text), arguments))


def test_hypothesis_shrinks_a_program_to_a_few_ops():
    program = find(programs(), lambda program: "tensor.pad" in program.text, settings=SEEDED)
    assert program.ops <= 2


def test_unknown_kind_is_an_error():
    with pytest.raises(ValueError, match="unknown kind of step 'loops'"):
        programs(skip=["loops"])


@cache
def sample(kind):
    return [build(random_recipe(3, number, max_steps=3), skip=set(KINDS) - {kind}) for number in range(15)]


@pytest.mark.parametrize("kind", ["to-tensor", "materialize", "store", "alloc-copy"])
def test_explicit_requests_can_be_met(kind):
    for program in sample(kind):
        verdict = verify(
            program.text, one_shot(program.text), inputs=program.inputs, allow_leaks=True, engine="monitor"
        )
        assert verdict.problems == []


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        ("pack", r"linalg.pack \S+ padding_value"),
        ("pack", r"linalg.pack \S+ inner_dims_pos"),
        ("unpack", r"outer_dims_perm"),
        ("to-tensor", r"restrict :"),
        ("to-tensor", r"restrict writable :"),
        ("store", r"(?s)to_tensor (%b\d) restrict writable.* in writable \1"),
        ("growing-concat", r"(?s)concat dim\(\d\) (%\w+, %\w+) :.*concat dim\(\d\) \1, "),
        ("shift", r"(?s)(%\w+) = tensor.extract_slice (%\w+).*insert_slice \1 into \2"),
        ("tiled-for", r"(?s)iter_args\(%\w+ = (%\w+)\).*extract_slice \1\["),
        ("if-empty", r"scf.yield %e\d"),
        ("recursion", r"(?s)private @r0.*call @r0.*@main"),
        ("copy-then-change", r"(?s)to_tensor (%b\d+) restrict.*call @h\d\(%t\d+\).*memref.dealloc \1"),
        ("copy-then-change", r"call @h\d\((%b\d+), \1"),
        ("store-then-change", r"(?s)in restrict writable (%b\d+).*arith.select %p\d+, \1"),
        ("returned-buffer", r"(?s)(%b\d+) = bufferization.to_buffer \S+ read_only.*return \1"),
        ("memref-body", r"outs\(%b\d+ .*\n.*\n(.*\n){0,4}.*tensor.extract"),
        ("zero-stride", r"extract_slice.*\] \[(1, )*0(, 1)*\] :"),
        ("async", r"(?s)async.execute.*extract (%\w+)\[.*outs\(\1 .*async.await"),
        ("guarded-size", r"(?s)(%d\d+) = arith.subi %n0, %c1.*scf.for.*tensor.empty\(\1\)"),
        ("mixed-reduction", r'(?s)"reduction".*linalg.yield %x\d+, %x\d+'),
        ("parallel", r"scf.reduce.*\n.*\n.*tensor.extract"),
        ("layout", r"buffer_layout"),
        ("external", r'bufferization.access = "read"'),
        ("unranked", r"tensor<\*x"),
    ],
)
def test_kind_reaches(kind, pattern):
    assert any(re.search(pattern, program.text) for program in sample(kind))

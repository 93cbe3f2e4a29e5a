"""The input with One-Shot's analysis markers, from our plan."""

import random
import re
import subprocess

import pytest
from support import function, main, spelled_out

from bufferize import Options
from bufferize.pipeline.analysis_output import annotate
from bufferize.pipeline.planning import Planner
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load
from bufferize.testing.generator import STEP_BYTES, build
from ir_bridge.mlir.printing import to_text


def annotated(source, conflicts=True, **options):
    module, planner = load(source, "<input>", Stages()), Planner(Options(**options))
    planner.plan_module(module)
    return to_text(annotate(module, planner, conflicts))


def through_mlir(source, *flags):
    return subprocess.check_output(["mlir-opt-22", *flags], input=source, text=True)


BOTH_RETURNED = main("(%a: !v) -> (!v, !v)", "%r = tensor.insert %f1 into %a[%c1] : !v\nreturn %r, %a : !v, !v")
READ_ONLY = main("(%a: !v READ_ONLY) -> !v", "%r = tensor.insert %f1 into %a[%c1] : !v\nreturn %r : !v")
CONSTANT = main("(%i: index) -> !v", f"%k = arith.constant dense<{[float(n) for n in range(16)]}> : !v\n%r = tensor.insert %f1 into %k[%i] : !v\nreturn %r : !v")  # fmt: skip
IN_PLACE_WITH_DEAD_OP = main(
    "(%a: !v, %unused: !v) -> (f32, !v, !h)",
    """
  %dead = tensor.dim %unused, %c0 : !v
  %e = tensor.empty() : !h
  %h = linalg.fill ins(%f1 : f32) outs(%e : !h) -> !h
  %r = tensor.insert %f1 into %a[%c1] : !v
  return %f1, %r, %h : f32, !v, !h""",
)
LOOP_INIT_STILL_NEEDED = main(
    "(%m: !m, %x: !v, %a: !v, %n: index) -> (!v, !v)",
    """
  %y = linalg.matvec ins(%m, %x : !m, !v) outs(%a : !v) -> !v
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %y) -> !v {
    %u = tensor.insert %f1 into %t[%i] : !v
    scf.yield %u : !v
  }
  return %r, %y : !v, !v""",
)
CALLS = spelled_out(
    'func.func private @outside(!v, f32)\nfunc.func private @look(!v {bufferization.access = "read"})\n'
) + main("(%a: !v)", "func.call @outside(%a, %f1) : (!v, f32) -> ()\nfunc.call @look(%a) : (!v) -> ()\nreturn")
TWO_UPDATES = main(
    "(%m: !m, %x: !v, %y: !v, %a: !v) -> (!v, !v)",
    """
  %p = linalg.matvec ins(%m, %x : !m, !v) outs(%a : !v) -> !v
  %q = linalg.matvec ins(%m, %p : !m, !v) outs(%a : !v) -> !v
  return %p, %q : !v, !v""",
)


@pytest.mark.parametrize("source", [BOTH_RETURNED, READ_ONLY, CONSTANT, IN_PLACE_WITH_DEAD_OP, CALLS], ids=["both-returned", "read-only", "constant", "dead-op", "calls"])  # fmt: skip
def test_the_same_decisions_give_upstreams_very_text(source):
    flag = "--one-shot-bufferize=test-analysis-only print-conflicts bufferize-function-boundaries"
    assert through_mlir(annotated(source, without=["reuse"])) == through_mlir(source, flag)


@pytest.mark.parametrize(
    ("source", "markers"),
    [
        (LOOP_INIT_STILL_NEEDED, [("linalg.matvec", "DEF: result 0"), ("tensor.insert", "CONFL-WRITE: 1"), ("return", "READ: 1")]),
        (TWO_UPDATES, [("func.func", "DEF: bbArg 3"), ("linalg.matvec", "CONFL-WRITE: 2"), ("linalg.matvec", "READ: 2")]),
    ],
    ids=["loop", "two-updates"],
)  # fmt: skip
def test_a_conflict_names_its_definition_write_and_read(source, markers):
    output = annotated(source, without=["reuse"])
    assert re.findall(r"^ *(?:%\w+ = )?([\w.]+).*C_0\[(.*?)\]", output, re.MULTILINE) == markers
    flag = "--one-shot-bufferize=test-analysis-only bufferize-function-boundaries"
    assert through_mlir(annotated(source, conflicts=False, without=["reuse"])) == through_mlir(source, flag)


def test_conflicts_are_printed_only_on_request():
    output = annotated(BOTH_RETURNED, conflicts=False)
    assert '["none", "false", "none"]' in output and "C_0" not in output


def test_a_reader_that_runs_first_leaves_the_write_in_place():
    source = main(
        "(%a: !v) -> (!v, f32)",
        "%r = tensor.insert %f1 into %a[%c1] : !v\n%x = tensor.extract %a[%c1] : !v\nreturn %r, %x : !v, f32",
    )
    output = annotated(source)
    assert '"false"' not in output and "C_0" not in output


def test_without_function_boundaries_arguments_are_not_written_or_marked():
    source = function("@f(%a: !v WRITABLE) -> !v", "%r = tensor.insert %f1 into %a[%c1] : !v\nreturn %r : !v")
    flag = "--one-shot-bufferize=test-analysis-only print-conflicts"
    assert through_mlir(annotated(source, function_boundaries=False)) == through_mlir(source, flag)


@pytest.mark.parametrize("seed", range(12))
def test_only_markers_are_added_to_generated_programs(seed):
    chance = random.Random(seed)
    source = build([chance.randbytes(STEP_BYTES) for _ in range(10)], ["cf"]).text
    output = annotated(source, strategy="greedy")

    def op_names(text):
        return re.findall(r'"(\w+\.[\w.]+)"\(', through_mlir(text, "--mlir-print-op-generic"))

    assert op_names(output) == op_names(source)
    parts = [sorted(re.findall(rf"C_(\d+)\[{part}", output)) for part in ("DEF", "CONFL-WRITE", "READ")]
    assert parts[0] == parts[1] == parts[2]

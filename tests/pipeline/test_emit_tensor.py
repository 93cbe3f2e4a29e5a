"""Plans as tensor IR: the values stay, and One-Shot adds no copy."""

import random
import subprocess

import numpy as np
import pytest
from support import HALF, ROW, example, function, main, spelled_out

from bufferize import Options, bufferize
from bufferize.pipeline.planning import Planner
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load
from bufferize.pipeline.tensor_output import emit_tensor, tensor_options
from bufferize.testing import evaluate, verify
from bufferize.testing.generator import STEP_BYTES, build
from ir_bridge.mlir.printing import to_text

ONE_SHOT = "--one-shot-bufferize=bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map allow-return-allocs-from-loops"
CONTROL_AND_MEMORY = ("select", "if", "if-empty", "index-switch", "execute-region", "cf", "for", "affine-for", "resizing-for", "tiled-for", "stencil-for", "while", "forall", "recursion", "to-tensor", "materialize", "store")  # fmt: skip


def as_tensors(source, **options):
    module, planner = load(source, "<input>", Stages()), Planner(tensor_options(Options(**options)))
    planner.plan_module(module)
    return to_text(emit_tensor(module, planner))


def copied_after_one_shot(source, tensors, inputs=None):
    """Also fails unless the result has the source's values."""
    done = subprocess.run(
        ["mlir-opt-22", ONE_SHOT, "--cse", "--canonicalize"], input=tensors, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    verdict = verify(source, done.stdout, inputs=inputs, allow_leaks=True, engine="monitor", runs=1)
    assert verdict.problems == [], tensors
    return verdict.reports[0].copied_bytes


SHARED_FILL = main(
    "(%a: !m READ_ONLY, %x: !v READ_ONLY) -> !v",
    """
  %e = tensor.empty() : !v
  %zero = linalg.fill ins(%f0 : f32) outs(%e : !v) -> !v
  %y = linalg.matvec ins(%a, %x : !m, !v) outs(%zero : !v) -> !v
  %z = linalg.matvec ins(%a, %y : !m, !v) outs(%zero : !v) -> !v
  return %z : !v""",
)
CONCAT = main(
    "(%a: !h READ_ONLY) -> !v",
    """
  %x = arith.addf %a, %a : !h
  %y = arith.mulf %a, %a : !h
  %z = arith.negf %y : !h
  %r = tensor.concat dim(0) %x, %z : (!h, !h) -> !v
  return %r : !v""",
)
RESHAPED_WINDOW = main(
    "(%a: tensor<2x4xf32> READ_ONLY) -> !v",
    """
  %x = arith.addf %a, %a : tensor<2x4xf32>
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<2x4xf32> into !h
  %r = tensor.pad %flat low[3] high[5] { ^bb0(%i: index): tensor.yield %f1 : f32 } : !h to !v
  return %r : !v""",
)
DYNAMIC_PAD = main(
    "(%a: !d READ_ONLY) -> !d",
    """
  %x = arith.addf %a, %a : !d
  %r = tensor.pad %x low[1] high[2] { ^bb0(%i: index): tensor.yield %f1 : f32 } : !d to !d
  return %r : !d""",
)
INIT_AS_INPUT = main(
    "(%a: !v READ_ONLY) -> !v",
    """
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%a : !v) {
  ^bb0(%old: f32):
    %new = arith.addf %old, %f1 : f32
    linalg.yield %new : f32
  } -> !v
  return %r : !v""",
)
LOOKUP = main(
    "(%a: !h READ_ONLY) -> !v",
    """
  %x = arith.addf %a, %a : !h
  %y = tensor.generate {
  ^bb0(%i: index):
    %j = arith.subi %c7, %i : index
    %element = tensor.extract %a[%j] : !h
    tensor.yield %element : f32
  } : !h
  %r = tensor.concat dim(0) %x, %y : (!h, !h) -> !v
  return %r : !v""",
)


@pytest.mark.parametrize("source", [SHARED_FILL, CONCAT, RESHAPED_WINDOW, DYNAMIC_PAD, INIT_AS_INPUT, LOOKUP], ids=["shared-fill", "concat", "reshaped-window", "dynamic-pad", "init-as-input", "lookup"])  # fmt: skip
def test_one_shot_copies_nothing_where_alone_it_would(source):
    assert copied_after_one_shot(source, as_tensors(source)) == 0
    elementwise_as_linalg = subprocess.check_output(
        ["mlir-opt-22", "--convert-elementwise-to-linalg"], input=source, text=True
    )
    assert copied_after_one_shot(source, elementwise_as_linalg) > 0


def test_no_slice_is_overwritten_while_another_of_its_buffer_is_needed():
    source = main(
        "(%a: !v READ_ONLY) -> f32",
        """
  %gates = arith.addf %a, %a : !v
  %first = tensor.extract_slice %gates[0] [8] [1] : !v to !h
  %second = tensor.extract_slice %gates[8] [8] [1] : !v to !h
  %product = arith.mulf %first, %second : !h
  %sum = arith.addf %product, %second : !h
  %r = tensor.extract %sum[%c1] : !h
  return %r : f32""",
    )
    assert copied_after_one_shot(source, as_tensors(source)) == 0


def test_a_needed_copy_is_an_alloc_tensor():
    source = main("(%a: !v READ_ONLY) -> !v", "%r = tensor.insert %f1 into %a[%c3] : !v\nreturn %r : !v")
    tensors = as_tensors(source)
    assert "bufferization.alloc_tensor() copy(%arg0)" in tensors
    assert copied_after_one_shot(source, tensors) == ROW


@pytest.mark.parametrize("name", ["cnn", "transformer", "training_step"])
def test_one_shot_adds_no_copy_to_a_network(name):
    source, options = example(name), Options(strategy="greedy", arena=False)
    done = subprocess.check_output(
        ["mlir-opt-22", ONE_SHOT, "--cse", "--canonicalize"], input=as_tensors(source, strategy="greedy"), text=True
    )
    assert done.count("memref.copy") <= bufferize(source, options).output.count("memref.copy")


def test_a_function_with_a_loop_keeps_its_ops_and_gains_its_copies():
    source = main(
        "(%a: !v READ_ONLY) -> (!v, !h)",
        """
  %r = scf.for %i = %c0 to %c4 step %c1 iter_args(%t = %a) -> !v {
    %u = tensor.insert %f1 into %t[%i] : !v
    scf.yield %u : !v
  }
  %s = tensor.extract_slice %a[4] [8] [1] : !v to !h
  %p = tensor.insert %f2 into %s[%c1] : !h
  return %r, %p : !v, !h""",
    )
    tensors = as_tensors(source)
    assert tensors.count("alloc_tensor() copy") == 2 and "scf.for" in tensors
    assert copied_after_one_shot(source, tensors) == ROW + HALF


def test_calls_globals_and_memory_spaces_stay_on_tensors():
    source = spelled_out(
        "ml_program.global private mutable @state(dense<0.0> : !v) : !v\nfunc.func private @outside(!v) -> !v\n"
    )
    source += function("@load() -> !v", "%s = ml_program.global_load @state : !v\nreturn %s : !v")
    source += main(
        "(%a: !v READ_ONLY) -> !v",
        """
  %near = bufferization.alloc_tensor() copy(%a) {memory_space = 3} : !v
  %x = tensor.extract %near[%c0] : !v
  %y = tensor.insert %x into %a[%c1] : !v
  %r = func.call @outside(%y) : (!v) -> !v
  return %r : !v""",
    )
    tensors = as_tensors(source)
    assert "memref" not in tensors and "ml_program.global_load" in tensors and "memory_space = 3" in tensors


def test_the_options_keep_what_the_user_dropped():
    options = tensor_options(Options(without=["swap", "refill"]))
    assert sorted(options.without) == sorted({"refill", "swap", *tensor_options(Options()).without})
    assert "reuse" in options.without
    assert not options.arena


def generated(seed, skip):
    chance = random.Random(seed)
    return build([chance.randbytes(STEP_BYTES) for _ in range(10)], skip)


@pytest.mark.parametrize("skip", [CONTROL_AND_MEMORY, ()], ids=["straight", "any"])
@pytest.mark.parametrize("seed", range(12))
def test_generated_programs_keep_their_values(seed, skip):
    program = generated(seed, skip)
    tensors = as_tensors(program.text, strategy="greedy")
    pairs = zip(evaluate(tensors, program.arguments()), evaluate(program.text, program.arguments()), strict=True)
    for found, expected in pairs:
        np.testing.assert_array_equal(found, expected, tensors)

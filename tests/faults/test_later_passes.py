"""The released LLVM's passes take our output."""

import re
import subprocess
from functools import cache

import pytest
from support import checked, function, main

from bufferize import Options, bufferize
from bufferize.testing import verify
from bufferize.testing.generator import build
from bufferize.testing.recipes import random_recipe


def mlir_opt(text, flags):
    done = subprocess.run(["mlir-opt-22", *flags.split()], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


TRANSPOSED = "%e = tensor.empty() : !m\n%t = linalg.transpose ins(%a : !m) outs(%e : !m) permutation = [1, 0]"
READ = "%v = vector.transfer_read %t[%c1, %c2], %f0 {in_bounds = [true]} : !m, vector<4xf32>\nreturn %v : vector<4xf32>"
HEADER = "(%a: !m READ_ONLY, %p: i1) -> vector<4xf32>"
STRIDED = {
    "transpose": main(HEADER, TRANSPOSED, READ),
    "branch": main(HEADER, TRANSPOSED.replace("%t", "%u"), "%t = arith.select %p, %u, %a : !m", READ),
    "result": function("private @f(%a: !m) -> !m", TRANSPOSED, "return %t : !m")
    + main(HEADER, "%t = call @f(%a) : (!m) -> !m", READ),
    "parameter": function("private @f(%t: tensor<8x8xf32>) -> vector<4xf32>", READ.replace("!m", "tensor<8x8xf32>"))
    + main(
        HEADER,
        "%s = tensor.extract_slice %a[1, 1] [8, 8] [1, 1] : !m to tensor<8x8xf32>",
        "%v = call @f(%s) : (tensor<8x8xf32>) -> vector<4xf32>",
        "return %v : vector<4xf32>",
    ),
    "column": main(
        "(%a: !m, %v: vector<4xf32>) -> !m",
        "%s = tensor.extract_slice %a[0, 3] [16, 1] [1, 1] : !m to !v",
        "%w = vector.transfer_write %v, %s[%c2] {in_bounds = [true]} : vector<4xf32>, !v",
        "%r = tensor.insert_slice %w into %a[0, 3] [16, 1] [1, 1] : !v into !m",
        "return %r : !m",
    ),
}


@pytest.mark.parametrize("name", STRIDED)
def test_a_vector_transfer_gets_adjacent_elements(name):
    assert "vector.transfer" not in mlir_opt(checked(STRIDED[name]).output, "--convert-vector-to-llvm")


PIPELINES = {
    "loops": "--scf-forall-to-for --convert-linalg-to-loops",
    "affine": "--scf-forall-to-for --convert-linalg-to-affine-loops --affine-loop-invariant-code-motion --lower-affine",
    "parallel": "--scf-forall-to-parallel --convert-linalg-to-parallel-loops",
    "cleaned": """--canonicalize --cse --fold-memref-alias-ops --loop-invariant-code-motion --scf-forall-to-for
        --convert-linalg-to-loops --canonicalize --lower-affine""",
}
TO_LLVM = """--convert-bufferization-to-memref --lower-vector-mask --convert-vector-to-scf --expand-strided-metadata
    --lower-affine --convert-scf-to-cf --convert-vector-to-llvm --convert-to-llvm --reconcile-unrealized-casts"""


@cache
def generated(number):
    program = build(random_recipe(16, number), skip=["memory-space"])  # LLVM 22 cannot lower a free in another space.
    return program, bufferize(program.text, Options(budget=5)).output


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("number", range(5))
def test_generated_programs_keep_their_values_and_lower_to_llvm(number, pipeline):
    program, output = generated(number)
    loops = mlir_opt(output, PIPELINES[pipeline])
    assert verify(program.text, loops, inputs=program.inputs, runs=1).problems == []
    lowered = mlir_opt(loops, f"{TO_LLVM} --mlir-print-op-generic")
    assert set(re.findall(r'"(\w+\.[\w.]+)"\(', re.sub(r'"llvm\.', "", lowered))) == {"builtin.module"}

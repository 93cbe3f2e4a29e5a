"""The output suits the passes that follow."""

import re
import subprocess

import numpy as np
import pytest
from support import bufferized, main

from bufferize.testing import verify
from ir_bridge.execute import run

FUSION = ("--convert-linalg-to-affine-loops", "--affine-loop-fusion")


def through(text, *passes):
    done = subprocess.run(["mlir-opt-22", *passes], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def two_buffers(element, count, other="i8"):
    a, b = f"tensor<99x{other}>", f"tensor<{count}x{element}>"
    return main(f"""(%x: {other}, %y: {element}, %i: index) -> ({other}, {element})
        %a = tensor.empty() : {a}
        %b = tensor.empty() : {b}
        %a2 = tensor.insert %x into %a[%i] : {a}
        %b2 = tensor.insert %y into %b[%i] : {b}
        %r = tensor.extract %a2[%c0] : {a}
        %s = tensor.extract %b2[%c0] : {b}
        return %r, %s : {other}, {element}""")


@pytest.mark.parametrize("options", [{"alignment": 0}, {"alignment": 4}, {"alignment": 0, "stack_limit": 1024}])
def test_an_arena_is_aligned_for_its_elements(options):
    output = bufferized(two_buffers("vector<8xf32>", 2), **options).output
    assert re.findall(r"memref\.alloca?\(\) \{alignment = (\d+)", output) == ["32"]
    assert int(re.search(r"memref.view %\w+\[%c(\d+)\w*\].*vector", output)[1]) % 32 == 0


def test_a_workspace_asks_for_the_alignment_of_its_elements():
    output = bufferized(two_buffers("vector<8xf32>", 2), alignment=0, workspace_arg=True).output
    assert "bufferize.workspace_alignment = 32" in output


def test_types_under_a_byte_can_be_emulated():
    output = bufferized(two_buffers("i4", 8, "i4")).output
    assert "xi4>" not in through(output, "--test-emulate-narrow-int=arith-compute-bitwidth=1 memref-load-bitwidth=8")


def test_fusion_keeps_the_values_of_safe_output_and_still_fuses():
    source = main("""(%a: !m, %b: !m) -> (tensor<256xf32>, !m)
        %x = math.absf %a : !m
        %flat = tensor.collapse_shape %x [[0, 1]] : !m into tensor<256xf32>
        %y = arith.mulf %flat, %flat : tensor<256xf32>
        %z = arith.addf %x, %a : !m
        %row = tensor.extract_slice %z[3, 0] [1, 16] [1, 1] : !m to !v
        %twice = arith.addf %row, %row : !v
        %w = tensor.insert_slice %twice into %z[4, 0] [1, 16] [1, 1] : !v into !m
        %p = arith.mulf %b, %b : !m
        %q = arith.subf %p, %b : !m
        %s = arith.addf %q, %q : !m
        %t = arith.mulf %w, %s : !m
        return %y, %t : tensor<256xf32>, !m""")
    output = bufferized(source, fusion_safe=True, budget=1).output
    fused = through(output, *FUSION)
    assert verify(source, fused, engine="monitor", runs=1).problems == []
    assert fused.count("affine.for") < through(output, FUSION[0]).count("affine.for")


def test_each_resource_is_found_among_others():
    names = ["a", "b.a", '"a b"']
    source = main(
        "() -> (tensor<2xi32>, tensor<2xi32>, tensor<2xi32>)",
        *(f"%r{n} = arith.constant dense_resource<{name}> : tensor<2xi32>" for n, name in enumerate(names)),
        "return %r0, %r1, %r2 : tensor<2xi32>, tensor<2xi32>, tensor<2xi32>",
    )
    values = np.arange(6, dtype="<i4").reshape(3, 2)
    blobs = ", ".join(f'{name}: "0x04000000{row.tobytes().hex()}"' for name, row in zip(names, values, strict=True))
    source += f"{{-# dialect_resources: {{builtin: {{{blobs}}}}} #-}}"
    output = bufferized(source).output
    assert verify(source, output, engine="monitor", runs=1).problems == []
    np.testing.assert_array_equal(run(output, []), values)

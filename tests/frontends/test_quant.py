"""A tensor of `!quant` elements is held as its storage type."""

import numpy as np
import pytest
from support import bufferized, main

from bufferize import Options, bufferize
from ir_bridge.execute import run

BYTES = np.array([[0, 1, 127], [-128, -2, -1]], np.int8)
STORED, REAL = "tensor<2x3xi8>", "tensor<2x3xf32>"
SCHEMES = {
    "i8:f32, 0.25": (BYTES, 0.25, 0),
    "i8:f32, 0.5:-3": (BYTES, 0.5, -3),
    "u8:f32, 0.5:128": (BYTES.view(np.uint8), 0.5, 128),
    "i8:f32:1, {0.5:1, 2.0:2, 4.0:-3}": (BYTES, np.array([0.5, 2, 4]), np.array([1, 2, -3])),
}


def dequantized(scheme):
    kind = f"tensor<2x3x!quant.uniform<{scheme}>>"
    return main(f"(%q: {kind}) -> {REAL}", f"%r = quant.dcast %q : {kind} to {REAL}\nreturn %r : {REAL}")


@pytest.mark.parametrize("scheme", SCHEMES)
def test_casts_follow_the_scheme(scheme):
    (stored, scale, zero), kind = SCHEMES[scheme], f"tensor<2x3x!quant.uniform<{scheme}>>"
    real = ((stored.astype(int) - zero) * scale).astype(np.float32)
    np.testing.assert_equal(run(bufferized(dequantized(scheme)).output, [BYTES]), [real])
    source = main(
        f"(%r: {REAL}) -> {STORED}",
        f"%q = quant.qcast %r : {REAL} to {kind}",
        f"%s = quant.scast %q : {kind} to {STORED}\nreturn %s : {STORED}",
    )
    np.testing.assert_equal(run(bufferized(source).output, [real]), [BYTES])


def test_cast_needs_only_its_result():
    statistics = bufferize(dequantized("i8:f32, 0.5:-3")).statistics
    assert (statistics.copied_bytes, statistics.peak_bytes) == (0, 24)


def test_unknown_op_keeps_its_quantized_type():
    kind = "tensor<4x!quant.uniform<i8:f32, 0.5>>"
    source = main(f"(%q: {kind}) -> {kind}", f'%r = "acme.shuffle"(%q) : ({kind}) -> {kind}\nreturn %r : {kind}')
    output = bufferize(source, Options(allow_unknown_ops=True)).output
    assert "@main(%arg0: memref<4xi8>)" in output
    assert "!quant.uniform" in next(line for line in output.splitlines() if "acme.shuffle" in line)

"""Valid programs of kinds that exporters seldom write."""

import numpy as np
import pytest
from support import bufferized, checked, function, main

from bufferize import BufferizeError, Options, bufferize
from ir_bridge.execute import run

NUMBERS = np.arange(16, dtype=np.float32)


@pytest.mark.parametrize(("given", "wanted"), [("f32", "ui32"), ("ui32", "f32"), ("i32", "ui32")])
def test_a_bitcast_of_signed_or_unsigned_integers_lowers(given, wanted):
    source = main(
        f"(%a: tensor<16x{given}>) -> tensor<16x{wanted}>",
        f"%r = tensor.bitcast %a : tensor<16x{given}> to tensor<16x{wanted}>",
        f"return %r : tensor<16x{wanted}>",
    )
    output = bufferized(source).output
    (result,) = run(output, [NUMBERS.view({"f": np.float32, "i": np.int32, "u": np.uint32}[given[0]])])
    assert "unrealized" not in output and result.tobytes() == NUMBERS.tobytes()


def padded(low, high):
    kind = f"tensor<{16 + low + high}xf32>"
    return main(
        f"(%a: !v) -> {kind}",
        f"%r = tensor.pad %a low[{low}] high[{high}] {{ ^bb0(%i: index): tensor.yield %f99 : f32 }} : !v to {kind}",
        f"return %r : {kind}",
    )


@pytest.mark.parametrize(("low", "high"), [(-3, 2), (2, -5), (-1, -4), (-16, 2)])
def test_a_negative_padding_crops(low, high):
    expected = np.pad(NUMBERS, 20, constant_values=99)[20 - low : 36 + high]
    np.testing.assert_equal(run(bufferized(padded(low, high)).output, [NUMBERS]), [expected])


def test_a_padding_that_crops_more_than_there_is_is_refused():
    with pytest.raises(BufferizeError, match=r":3:6: error: .*negative padding"):
        bufferize(padded(-17, 4))


REDUCTION = main(
    "(%m: !m READ_ONLY, %z: !h READ_ONLY) -> (!h, index)",
    "%r:2 = scf.parallel (%i, %j) = (%c1, %c0) to (%c6, %c16) step (%c2, %c8) init(%z, %c0) -> (!h, index) {",
    "  %x = tensor.extract_slice %m[%i, %j] [1, 8] [1, 1] : !m to !h",
    "  scf.reduce(%x, %i : !h, index) { ^bb0(%p: !h, %q: !h):",
    "    %s = arith.maximumf %p, %q : !h",
    "    scf.reduce.return %s : !h",
    "  }, { ^bb0(%k: index, %n: index):",
    "    %t = arith.addi %k, %n : index",
    "    scf.reduce.return %t : index",
    "  }",
    "}",
    "return %r#0, %r#1 : !h, index",
)


def test_a_parallel_loop_reduces_tensors_beside_scalars():
    matrix = np.random.default_rng(0).random((16, 16), np.float32)
    largest, total = run(checked(REDUCTION).output, [matrix, np.zeros(8, np.float32)])
    np.testing.assert_equal(largest, matrix[1:6:2].reshape(-1, 8).max(axis=0))
    assert total == 2 * (1 + 3 + 5)
    assert "scf.parallel" in bufferize(REDUCTION, Options(emit="analysis")).output


def test_a_callee_gets_the_layout_that_it_asks_for():
    callee = function(
        "private @corner(%m: !m {bufferization.buffer_layout = affine_map<(i, j) -> (j, i)>}) -> f32",
        "%x = tensor.extract %m[%c0, %c3] : !m",
        "return %x : f32",
    )
    source = callee + main("(%m: !m) -> f32", "%x = call @corner(%m) : (!m) -> f32", "return %x : f32")
    matrix = np.arange(256, dtype=np.float32).reshape(16, 16)
    assert list(run(bufferized(source, normalize_memrefs=True).output, [matrix])) == [3]

"""The ops that the generator of programs does not write, and those that are refused."""

import numpy as np
import pytest
from support import MATRIX, ROW, checked, main

from bufferize import BufferizeError, bufferize
from bufferize.testing import evaluate
from ir_bridge.execute import run

ROWS = "%rows = arith.constant dense<[[9], [0], [4]]> : tensor<3x1xindex>"
LANES = """
    %offsets = arith.constant dense<[7, 0, 3, 12]> : vector<4xi32>
    %mask = arith.constant dense<[true, true, false, true]> : vector<4xi1>
    %others = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : vector<4xf32>"""


def values(source, *arguments):
    """What the checked output computes as machine code, which the oracle must agree with."""
    results = run(checked(source).output, arguments)
    for result, expected in zip(results, evaluate(source, arguments), strict=True):
        np.testing.assert_array_equal(result, expected)
    return results


def test_gather_and_scatter_move_rows():
    source = main(f"""(%a: !m WRITABLE) -> (tensor<3x16xf32>, !m)
        {ROWS}
        %targets = arith.constant dense<[[0], [4], [9]]> : tensor<3x1xindex>
        %picked = tensor.gather %a[%rows] gather_dims([0]) : (!m, tensor<3x1xindex>) -> tensor<3x16xf32>
        %r = tensor.scatter %picked into %a[%targets] scatter_dims([0]) unique : (tensor<3x16xf32>, !m, tensor<3x1xindex>) -> !m
        return %picked, %r : tensor<3x16xf32>, !m""")
    matrix = np.arange(256, dtype=np.float32).reshape(16, 16)
    picked, scattered = values(source, matrix)
    np.testing.assert_array_equal(picked, matrix[[9, 0, 4]])
    matrix[[0, 4, 9]] = picked
    np.testing.assert_array_equal(scattered, matrix)
    assert checked(source).peak == 3 * ROW


def test_scatter_keeps_a_destination_that_is_read_later():
    source = main(f"""(%a: !m WRITABLE, %columns: tensor<3x16x1xf32>) -> (!m, !m)
        {ROWS}
        %r = tensor.scatter %columns into %a[%rows] scatter_dims([1]) unique : (tensor<3x16x1xf32>, !m, tensor<3x1xindex>) -> !m
        return %r, %a : !m, !m""")
    ran = checked(source)
    assert ran.peak == MATRIX


def test_vector_gather_sees_the_tensor_from_before_a_vector_scatter():
    source = main(f"""(%a: !v WRITABLE) -> (!v, f32)
        {LANES}
        %r = vector.scatter %a[%c1] [%offsets], %mask, %others : !v, vector<4xi32>, vector<4xi1>, vector<4xf32> -> !v
        %old = vector.gather %a[%c1] [%offsets], %mask, %others : !v, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
        %x = vector.extract %old[3] : f32 from vector<4xf32>
        return %r, %x : !v, f32""")
    scattered, old = values(source, np.full(16, 9, np.float32))
    assert (scattered[[8, 1, 4, 13]].tolist(), old) == ([1, 2, 9, 4], 9)
    assert checked(source).copied == 0


def test_softmax_keeps_an_input_that_is_read_later():
    source = main("""(%a: !m WRITABLE) -> (!m, !m)
        %r = linalg.softmax dimension(1) ins(%a : !m) outs(%a : !m) -> !m
        return %r, %a : !m, !m""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, MATRIX)


def test_pack_with_padding_and_its_unpack_leave_no_pack_behind():
    tiled, layout = "tensor<4x3x5x6xf32>", "inner_dims_pos = [0, 1] inner_tiles = [5, 6]"
    source = main(f"""(%a: !m) -> ({tiled}, !m)
        %e = tensor.empty() : {tiled}
        %tiles = linalg.pack %a padding_value(%f4 : f32) {layout} into %e : !m -> {tiled}
        %negated = arith.negf %tiles : {tiled}
        %out = tensor.empty() : !m
        %r = linalg.unpack %negated {layout} into %out : {tiled} -> !m
        return %tiles, %r : {tiled}, !m""")
    ran = checked(source)
    assert "pack" not in ran.output


def test_bitcast_keeps_the_bits():
    source = main("""(%a: !v) -> tensor<16xi32>
        %r = tensor.bitcast %a : !v to tensor<16xi32>
        return %r : tensor<16xi32>""")
    assert values(source, np.ones(16, np.float32))[0].tolist() == [0x3F800000] * 16


def test_unranked_tensor_is_a_view_of_a_ranked_one():
    source = main("""(%a: tensor<*xf32> WRITABLE) -> (index, tensor<*xf32>)
        %rank = tensor.rank %a : tensor<*xf32>
        %ranked = tensor.cast %a : tensor<*xf32> to !d
        %updated = tensor.insert %f2 into %ranked[%c1] : !d
        %r = tensor.cast %updated : !d to tensor<*xf32>
        return %rank, %r : index, tensor<*xf32>""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 0)


def test_unranked_tensor_survives_an_update_of_its_ranked_view():
    source = main("""(%a: tensor<*xf32> WRITABLE) -> (!v, tensor<*xf32>)
        %shape = arith.constant dense<16> : tensor<1xindex>
        %flat = tensor.reshape %a(%shape) : (tensor<*xf32>, tensor<1xindex>) -> !v
        %updated = tensor.insert %f2 into %flat[%c1] : !v
        return %updated, %a : !v, tensor<*xf32>""")
    ran = checked(source, {0: "2x8"})
    assert ran.allocations == 1


def test_elementwise_ops_on_tensors_work_in_one_buffer():
    source = main("""(%a: !d, %b: !d) -> !d
        %p = math.sqrt %a : !d
        %q = math.powf %p, %b : !d
        %r = arith.maximumf %q, %b : !d
        return %r : !d""")
    ran = checked(source)
    assert (ran.copied, ran.allocations) == (0, 1)


def test_dense_resource_passes_through():
    source = main("""() -> tensor<2xi32>
        %weights = arith.constant dense_resource<blob> : tensor<2xi32>
        %r = arith.addi %weights, %weights : tensor<2xi32>
        return %r : tensor<2xi32>""")
    source += '{-# dialect_resources: { builtin: { blob: "0x040000000500000006000000" } } #-}'
    assert values(source)[0].tolist() == [10, 12]


@pytest.mark.parametrize(
    ("op", "name"),
    [
        ('"acme.shuffle"(%a) : (!v) -> !v', "acme.shuffle"),
        (
            'tosa.custom %a {operator_name = "a", domain_name = "b", implementation_attrs = ""} : (!v) -> !v',
            "tosa.custom",
        ),
    ],
)
def test_op_of_unknown_behaviour_is_refused_with_its_name_and_location(op, name):
    with pytest.raises(BufferizeError, match=rf"^in.mlir:2:\d+: error: .*{name}"):
        bufferize(main("(%a: !v) -> !v", f"%r = {op}\n return %r : !v"), name="in.mlir")

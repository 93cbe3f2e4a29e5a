"""StableHLO that JAX does not write, or not on a CPU, against its specification."""

import numpy as np
import pytest
from lowered import RANDOM, tensor
from support import main

from bufferize import BufferizeError, bufferize
from ir_bridge.execute import run

U8 = "!quant.uniform<u8:f32, 0.5:128>"
I8 = "!quant.uniform<i8<-100:100>:f32, 0.25:-3>"
COLUMNS = "!quant.uniform<i8:f32:1, {0.5, 0.25}>"
I32 = "!quant.uniform<i32:f32, 0.125>"


def applied(op, types, result, *arrays):
    """`op` takes %a, %b and so on."""
    arguments = ", ".join(f"%{name}: {kind}" for name, kind in zip("abc", types, strict=False))
    source = main(
        f"({arguments}) -> {result}", f"%r = {op} : ({', '.join(types)}) -> {result}", f"return %r : {result}"
    )
    return run(bufferize(source).output, arrays)[0]


def square(*elements):
    return [f"tensor<2x2x{element}>" for element in elements]


@pytest.mark.parametrize(
    ("element", "stored", "expressed"),
    [
        (U8, np.uint8([[0, 128], [130, 255]]), [[-64, 0], [1, 63.5]]),
        (I8, np.int8([[-100, -2], [0, 100]]), [[-24.25, 0.25], [0.75, 25.75]]),
        (COLUMNS, np.int8([[-128, 1], [2, 127]]), [[-64, 0.25], [1, 31.75]]),
    ],
)
def test_quantizing_rounds_to_even_and_clamps(element, stored, expressed):
    real, held = square("f32", element)
    result = applied("stablehlo.uniform_quantize %a", [real], held, np.float32([[-70, 0.25], [0.75, 90]]))
    np.testing.assert_array_equal(result, stored, strict=True)
    assert applied("stablehlo.uniform_dequantize %a", [held], real, stored).tolist() == expressed


def test_quantized_operands_are_added_as_the_numbers_that_they_express():
    left, right = np.uint8([[0, 128], [200, 255]]), np.int8([[5, -7], [97, 1]])
    result = applied("stablehlo.add %a, %b", square(U8, I8), *square(U8), left, right)
    assert result.tolist() == [[4, 126], [250, 255]]


@pytest.mark.parametrize("weights", [COLUMNS, "!quant.uniform<i8:f32, 0.25>"])
def test_a_quantized_product_is_exact(weights):
    left, right = np.uint8([[0, 131], [200, 255]]), np.int8([[5, -128], [127, 1]])
    product = "stablehlo.dot_general %a, %b, contracting_dims = [1] x [0]"
    expected = (left.astype(int) - 128) @ right * ([2, 1] if weights == COLUMNS else 1)
    assert applied(product, square(U8, weights), *square(I32), left, right).tolist() == expected.tolist()


def test_quantized_constants_in_a_pool():
    row, one = f"tensor<4x{U8}>", f"tensor<{U8}>"
    source = main(
        f"(%x: {row}) -> tensor<2x{U8}>",
        f'%low = "stablehlo.constant"() {{value = dense<-126> : tensor<i8>}} : () -> {one}',
        f'%r = "stablehlo.reduce_window"(%x, %low) ({{ ^bb0(%a: {one}, %b: {one}):',
        f"%m = stablehlo.maximum %a, %b : {one}\n stablehlo.return %m : {one} }})",
        f"{{window_dimensions = array<i64: 2>, window_strides = array<i64: 2>}} : ({row}, {one}) -> tensor<2x{U8}>",
        f"return %r : tensor<2x{U8}>",
    )
    assert run(bufferize(source).output, [np.uint8([1, 255, 7, 3])])[0].tolist() == [255, 130]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_reversed_window_over_a_batch_of_dynamic_size(dtype):
    image, kernel = (RANDOM.integers(-3, 4, shape).astype(dtype) for shape in [(2, 5, 2), (3, 1, 2)])
    op = """stablehlo.convolution(%a, %b) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {reverse = [true]}
        {batch_group_count = 1 : i64, feature_group_count = 2 : i64}"""
    given, result = (tensor(array).replace("<2x", "<?x") for array in (image, image[:, :3]))
    expected = sum(image[:, at : at + 3] * kernel[2 - at, 0] for at in range(3))
    np.testing.assert_array_equal(applied(op, [given, tensor(kernel)], result, image, kernel), expected)


def test_an_unsigned_product_of_dynamic_sizes():
    left, right = np.uint8([[200, 3]]), np.uint8([255, 128])
    result = applied("stablehlo.dot %a, %b", ["tensor<?x?xui8>", "tensor<?xui8>"], "tensor<?xui32>", left, right)
    np.testing.assert_array_equal(result, np.uint32([51384]), strict=True)


def test_an_algorithm_rounds_the_operands_of_a_product():
    op = """stablehlo.dot_general %a, %b, contracting_dims = [0] x [0], algorithm = <lhs_precision_type = bf16,
        rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1,
        num_primitive_operations = 1, allow_imprecise_accumulation = false>"""
    terms = np.full(300, 1.001, np.float32)
    assert applied(op, [tensor(terms)] * 2, "tensor<f32>", terms, terms) == 300


def test_a_reduction_whose_body_has_a_wider_type():
    op = """"stablehlo.reduce"(%a, %b) ({ ^bb0(%x: tensor<ui32>, %y: tensor<ui32>):
        %s = stablehlo.add %x, %y : tensor<ui32>\n stablehlo.return %s : tensor<ui32> }) {dimensions = array<i64: 0>}"""
    assert applied(op, ["tensor<2xui8>", "tensor<ui8>"], "tensor<ui32>", np.uint8([200, 255]), np.uint8(0)) == 455


def test_the_total_order_of_floats():
    left, right = np.float32([-0.0, np.inf, -np.nan, 1]), np.float32([0, np.nan, -np.inf, 1])
    result = applied("stablehlo.compare LT, %a, %b, TOTALORDER", [tensor(left)] * 2, "tensor<4xi1>", left, right)
    assert result.tolist() == [True, True, True, False]


@pytest.mark.parametrize(
    ("attribute", "reason"),
    [
        ("base = 2.0", "does not read the attribute 'base'"),
        (
            "result_accuracy = #stablehlo.result_accuracy<ulps = 1, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>",
            "tolerance",
        ),
    ],
)
def test_an_attribute_that_is_not_read_is_refused(attribute, reason):
    with pytest.raises(BufferizeError, match=rf"<input>:2:\d+: error: cannot bufferize 'stablehlo.log': .*{reason}"):
        applied(f'"stablehlo.log"(%a) {{{attribute}}}', ["tensor<2xf32>"], "tensor<2xf32>")

"""torch-mlir's own ops, against NumPy."""

import numpy as np
import pytest
from lowered import RANDOM, floats, observed, tensor
from support import main

from bufferize import BufferizeError, bufferize
from ir_bridge.execute import run
from ir_bridge.mlir.parse import parse


def scatter(body, *arrays):
    updates, indices, original = map(tensor, arrays)
    columns = ", ".join(map(str, range(arrays[1].shape[1])))
    return main(
        f"(%u: {updates}, %i: {indices}, %x: {original}) -> {original}",
        f"%r = tm_tensor.scatter {{dimension_map = array<i64: {columns}>}} unique_indices(false) ins(%u, %i : {updates}, {indices}) outs(%x : {original}) {{",
        f"^bb0(%new: f32, %old: f32): {body} }} -> {original}",
        f"return %r : {original}",
    )


def test_a_donated_cache_is_updated_in_place():
    arrays = rows, indices, cache = floats(2, 4), np.array([[5], [1]]), floats(8, 4)
    report = observed(scatter("tm_tensor.yield %new : f32", *arrays), *arrays, donate=[2])
    cache[indices[:, 0]] = rows
    assert np.array_equal(report.results[0], cache) and np.array_equal(report.arguments[2], cache)
    assert report.allocations == report.copied_bytes == 0


def test_a_scatter_accumulates_and_spares_an_argument_that_is_not_donated():
    arrays = updates, indices, original = floats(3, 1, 1), np.array([[2, 1], [0, 3], [2, 1]]), floats(3, 4)
    report = observed(scatter("%s = arith.addf %new, %old : f32\n tm_tensor.yield %s : f32", *arrays), *arrays)
    np.add.at(original, tuple(indices.T), updates.ravel())
    assert np.array_equal(report.results[0], original)


@pytest.mark.parametrize(("axis", "inclusive", "shape"), [(0, True, (3, 4)), (1, False, (3, 4)), (1, True, (3, 0))])
def test_scan(axis, inclusive, shape):
    source = main(
        "(%x: tensor<?x?xf32>, %start: !d) -> tensor<?x?xf32>",
        f"%r:2 = tm_tensor.scan dimension({axis}) inclusive({str(inclusive).lower()}) ins(%x : tensor<?x?xf32>) outs(%x, %start : tensor<?x?xf32>, !d) {{",
        "^bb0(%total: f32, %term: f32): %s = arith.subf %total, %term : f32",
        "tm_tensor.yield %s : f32 } -> tensor<?x?xf32>, !d",
        "return %r#0 : tensor<?x?xf32>",
    )
    x, start = floats(*shape), floats(shape[1 - axis])
    terms = x if inclusive else np.column_stack([start, x[:, :-1]])
    assert np.array_equal(observed(source, x, start).results[0], np.subtract.accumulate(terms, axis))


def sort(keys, numbers, axis):
    return main(
        f"(%k: {keys}, %n: {numbers}) -> ({keys}, {numbers})",
        f"%r:2 = tm_tensor.sort dimension({axis}) outs(%k, %n : {keys}, {numbers}) {{",
        "^bb0(%a: f32, %b: f32, %i: i64, %j: i64): %p = arith.cmpf oge, %a, %b : f32",
        f"tm_tensor.yield %p : i1 }} -> {keys}, {numbers}",
        f"return %r#0, %r#1 : {keys}, {numbers}",
    )


@pytest.mark.parametrize(
    ("shape", "axis", "sizes"),
    [((2, 17), 1, "2x17"), ((4, 2), 0, "4x2"), *(((1, length), 1, "?x?") for length in (0, 1, 5, 16))],
)
def test_a_sort_is_stable(shape, axis, sizes):
    keys, numbers = RANDOM.integers(0, 4, shape).astype(np.float32), np.indices(shape)[axis]
    values, order = observed(sort(f"tensor<{sizes}xf32>", f"tensor<{sizes}xi64>", axis), keys, numbers).results
    assert np.array_equal(order, np.argsort(-keys, axis, kind="stable"))
    assert np.array_equal(values, np.take_along_axis(keys, order, axis))


def test_topk_prefers_the_first_of_equals():
    source = main(
        "(%x: !h, %v: tensor<3xf32>, %n: tensor<3xi32>) -> (tensor<3xf32>, tensor<3xi32>)",
        "%r:2 = tm_tensor.topk dimension(0) ins(%x : !h) outs(%v, %n : tensor<3xf32>, tensor<3xi32>) {",
        "^bb0(%a: f32, %b: f32): %p = arith.cmpf ogt, %a, %b : f32",
        "tm_tensor.yield %p : i1 } -> tensor<3xf32>, tensor<3xi32>",
        "return %r#0, %r#1 : tensor<3xf32>, tensor<3xi32>",
    )
    x = np.float32([1, 4, 2, 4, 9, 0, 4, 3])
    values, numbers = observed(source, x, np.full(3, -np.inf, np.float32), np.zeros(3, np.int32)).results
    assert (values.tolist(), numbers.tolist()) == ([9, 4, 4], [4, 1, 3])


def test_attention_with_a_row_that_is_masked_out():
    query, key, value, mask = floats(2, 3, 4), floats(2, 5, 4), floats(2, 5, 2), floats(2, 3, 5)
    mask[0, 1] = -np.inf
    types = ", ".join(map(tensor, (query, key, value, mask)))
    source = main(
        f"(%q: {tensor(query)}, %k: {tensor(key)}, %v: {tensor(value)}, %m: {tensor(mask)}) -> tensor<2x3x2xf32>",
        "%e = tensor.empty() : tensor<2x3x2xf32>",
        f"%r = tm_tensor.attention ins(%q, %k, %v, %m : {types}) outs(%e : tensor<2x3x2xf32>) -> tensor<2x3x2xf32>",
        "return %r : tensor<2x3x2xf32>",
    )
    weights = np.exp(query @ key.swapaxes(1, 2) / 2 + mask)
    expected = weights / np.maximum(weights.sum(2, keepdims=True), 1e-30) @ value
    np.testing.assert_allclose(observed(source, query, key, value, mask).results[0], expected, atol=1e-5)


def test_a_module_stays_as_it_is_and_reads_the_same_in_every_form(tmp_path):
    source = sort("tensor<4xf32>", "tensor<4xi64>", 0)
    module, expected = parse(source, "sort"), bufferize(source).output
    before = str(module)
    assert str(bufferize(module).output) == expected and str(module) == before
    assert bufferize(module.operation.get_asm(print_generic_op_form=True)).output == expected
    with (path := tmp_path / "sort.mlirbc").open("wb") as file:
        module.operation.write_bytecode(file)
    assert bufferize(path).output == expected


def attention(query, value, attributes=""):
    q, v = tensor(query), tensor(value)
    result = tensor(np.zeros((*query.shape[:-1], value.shape[-1]), value.dtype))
    k = tensor(np.zeros((*value.shape[:-1], query.shape[-1]), value.dtype))
    return main(
        f"(%q: {q}, %k: {k}, %v: {v}) -> {result}",
        f"%e = tensor.empty() : {result}",
        f"%r = tm_tensor.attention {attributes} ins(%q, %k, %v : {q}, {k}, {v}) outs(%e : {result}) -> {result}",
        f"return %r : {result}",
    )


def test_attention_takes_its_scale():
    query, key, value = floats(1, 3, 4), floats(1, 5, 4), floats(1, 5, 2)
    weights = np.exp(query @ key.swapaxes(1, 2) * -0.75)
    (result,) = observed(attention(query, value, "{scale = -0.75 : f64}"), query, key, value).results
    np.testing.assert_allclose(result, weights / weights.sum(2, keepdims=True) @ value, atol=1e-5)


def test_attention_in_f16_with_large_scores_and_many_keys():
    query, key, value = (np.full(shape, 200, np.float16) for shape in [(1, 1, 4), (1, 5000, 4), (1, 5000, 1)])
    assert run(bufferize(attention(query, value)).output, [query, key, value])[0].item() == 200


def test_an_attribute_that_is_not_read_is_refused():
    with pytest.raises(BufferizeError, match=r"'tm_tensor.attention'.* attribute 'is_causal'"):
        bufferize(attention(floats(1, 3, 4), floats(1, 5, 2), "{is_causal = true}"))


def test_a_running_sum_in_f16_keeps_growing():
    row, total = "tensor<3000xf16>", "tensor<f16>"
    source = main(
        f"(%x: {row}) -> {row}",
        f"%e = tensor.empty() : {row}\n%t = tensor.empty() : {total}",
        f"%r:2 = tm_tensor.scan dimension(0) inclusive(true) ins(%x : {row}) outs(%e, %t : {row}, {total}) {{",
        f"^bb0(%a: f16, %b: f16): %s = arith.addf %a, %b : f16\n tm_tensor.yield %s : f16 }} -> {row}, {total}",
        f"return %r#0 : {row}",
    )
    (result,) = run(bufferize(source).output, [np.ones(3000, np.float16)])
    np.testing.assert_array_equal(result, np.arange(1, 3001).astype(np.float16))


@pytest.mark.parametrize(
    ("predicate", "order"), [("ole", [4, 2, 0, 5, 1, 3]), ("olt", [4, 2, 0, 5, 1, 3]), ("oge", [1, 3, 0, 5, 2, 4])]
)
def test_nan_sorts_as_the_greatest_number(predicate, order):
    both = "tensor<6xf32>, tensor<6xi64>"
    source = main(
        "(%x: tensor<6xf32>, %i: tensor<6xi64>) -> tensor<6xi64>",
        f"%r:2 = tm_tensor.sort dimension(0) outs(%x, %i : {both}) {{ ^bb0(%a: f32, %b: f32, %j: i64, %k: i64):",
        f"%t = arith.cmpf {predicate}, %a, %b : f32\n tm_tensor.yield %t : i1 }} -> {both}",
        "return %r#1 : tensor<6xi64>",
    )
    keys = np.array([3, np.nan, 2, np.nan, 1, 3], np.float32)
    assert observed(source, keys, np.arange(6)).results[0].tolist() == order

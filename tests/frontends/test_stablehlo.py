"""StableHLO and CHLO as JAX writes them, against NumPy."""

import math
import re

import numpy as np
import pytest
from lowered import RANDOM, floats, observed, tensor
from support import bufferized, main

from bufferize import BufferizeError, Options, bufferize
from ir_bridge.execute import run
from ir_bridge.mlir.parse import parse

SCALAR, COUNT = "tensor<f32>", "tensor<i32>"


def scatter(numbers, body, *arrays):
    operand, indices, updates = map(tensor, arrays)
    return main(
        f"(%x: {operand}, %i: {indices}, %u: {updates}) -> {operand}",
        f'%r = "stablehlo.scatter"(%x, %i, %u) <{{scatter_dimension_numbers = #stablehlo.scatter<{numbers}>}}> ({{',
        f"^bb0(%old: {SCALAR}, %new: {SCALAR}): {body} }}) : ({operand}, {indices}, {updates}) -> {operand}",
        f"return %r : {operand}",
    )


SET = f"stablehlo.return %new : {SCALAR}"
ADD = f"%s = stablehlo.add %old, %new : {SCALAR}\n stablehlo.return %s : {SCALAR}"


def test_a_row_of_a_donated_array_is_set_in_place():
    arrays = x, _, row = floats(6, 4), np.int32([2]), floats(4)
    numbers = "update_window_dims = [0], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0]"
    report = observed(scatter(numbers, SET, *arrays), *arrays, donate=[0])
    x[2] = row
    assert np.array_equal(report.results[0], x) and report.allocations == report.copied_bytes == 0


def test_a_scatter_drops_the_windows_that_stick_out():
    arrays = x, _, updates = floats(6), np.int32([1, 5, -1, 2]), floats(2, 4)
    numbers = "update_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1"
    report = observed(scatter(numbers, ADD, *arrays), *arrays)
    x[1:3] += updates[:, 0]
    x[2:4] += updates[:, 3]
    assert np.array_equal(report.results[0], x)


def test_a_scatter_under_vmap():
    arrays = x, indices, updates = floats(2, 5), np.int32([[[4, 0]]]), floats(1, 2)
    numbers = "inserted_window_dims = [1], input_batching_dims = [0], scatter_indices_batching_dims = [2], scatter_dims_to_operand_dims = [1], index_vector_dim = 0"
    report = observed(scatter(numbers, SET, *arrays), *arrays)
    x[[0, 1], indices.ravel()] = updates[0]
    assert np.array_equal(report.results[0], x)


def loop(test, stride):
    """Halves a row, and adds to it the row of a matrix that a counter picks."""
    return main(
        f"(%rows: !m, %start: !v, %first: {COUNT}, %limit: {COUNT}) -> (!v, {COUNT})",
        f"%r:3 = stablehlo.while(%k = %first, %n = %limit, %h = %start) : {COUNT}, {COUNT}, !v cond {{",
        f"%p = stablehlo.compare {test}, %k, %n, SIGNED : ({COUNT}, {COUNT}) -> tensor<i1>",
        "stablehlo.return %p : tensor<i1> } do {",
        f"%zero = stablehlo.constant dense<0> : {COUNT}",
        f"%stride = stablehlo.constant dense<{stride}> : {COUNT}",
        f"%half = stablehlo.constant dense<0.5> : {SCALAR}",
        f"%halves = stablehlo.broadcast_in_dim %half, dims = [] : ({SCALAR}) -> !v",
        f"%slice = stablehlo.dynamic_slice %rows, %k, %zero, sizes = [1, 16] : (!m, {COUNT}, {COUNT}) -> tensor<1x16xf32>",
        "%row = stablehlo.reshape %slice : (tensor<1x16xf32>) -> !v",
        "%less = stablehlo.multiply %h, %halves : !v",
        "%more = stablehlo.add %less, %row : !v",
        f"%next = stablehlo.add %k, %stride : {COUNT}",
        f"stablehlo.return %next, %n, %more : {COUNT}, {COUNT}, !v }}",
        f"return %r#2, %r#0 : !v, {COUNT}",
    )


@pytest.mark.parametrize(
    ("test", "stride", "steps", "op"),
    [
        ("LT", 1, [2, 3, 4, 5], "scf.for"),
        ("LT", 3, [2, 5], "scf.while"),
        ("LE", 1, [2, 3, 4, 5, 6], "scf.while"),
        ("GT", 1, [], "scf.while"),
    ],
)
def test_a_loop_allocates_nothing_inside(test, stride, steps, op):
    rows, state = floats(16, 16), floats(16)
    report = observed(loop(test, stride), rows, state, np.int32(2), np.int32(6))
    for step in steps:
        state = state * np.float32(0.5) + rows[step]
    assert np.array_equal(report.results[0], state) and report.results[1] == 2 + stride * len(steps)
    assert report.allocations == 2  # The results.
    assert re.findall(r"scf\.for|scf\.while", bufferize(loop(test, stride)).output) == [op]


@pytest.mark.parametrize(("choice", "expected"), [(0, np.negative), (1, np.abs), (-1, np.square), (7, np.square)])
def test_branches(choice, expected):
    source = main(
        f"(%n: {COUNT}, %p: tensor<i1>, %x: !h) -> !h",
        '%r = "stablehlo.case"(%n) ({ %a = stablehlo.negate %x : !h\n stablehlo.return %a : !h },',
        "{ %b = stablehlo.abs %x : !h\n stablehlo.return %b : !h },",
        '{ %d = "stablehlo.if"(%p) ({ %s = stablehlo.multiply %x, %x : !h\n stablehlo.return %s : !h },',
        "{ stablehlo.return %x : !h }) : (tensor<i1>) -> !h",
        f"stablehlo.return %d : !h }}) : ({COUNT}) -> !h",
        "return %r : !h",
    )
    x = floats(8)
    assert np.array_equal(observed(source, np.int32(choice), np.bool_(True), x).results[0], expected(x))


def test_top_k_prefers_the_first_of_equals():
    x = RANDOM.integers(-3, 3, (2, 9)).astype(np.float32)
    results = "(tensor<2x4xf32>, tensor<2x4xi32>)"
    source = main(
        f"(%x: {tensor(x)}) -> {results}",
        f"%v, %i = chlo.top_k(%x, k = 4) : {tensor(x)} -> {results}",
        f"return %v, %i : {results[1:-1]}",
    )
    values, order = observed(source, x).results
    assert np.array_equal(order, np.argsort(-x, kind="stable")[:, :4])
    assert np.array_equal(values, -np.sort(-x)[:, :4])


def test_a_sort_of_unsigned_numbers():
    x = np.uint8([200, 3, 130, 7, 0])
    source = main(
        f"(%x: {tensor(x)}) -> {tensor(x)}",
        '%r = "stablehlo.sort"(%x) ({ ^bb0(%a: tensor<ui8>, %b: tensor<ui8>):',
        "%p = stablehlo.compare LT, %a, %b, UNSIGNED : (tensor<ui8>, tensor<ui8>) -> tensor<i1>",
        f"stablehlo.return %p : tensor<i1> }}) : ({tensor(x)}) -> {tensor(x)}",
        f"return %r : {tensor(x)}",
    )
    assert np.array_equal(run(bufferized(source).output, [x])[0], np.sort(x))


def test_erfc():
    x, source = 2 * floats(8), main("(%x: !h) -> !h", "%r = chlo.erfc %x : !h -> !h", "return %r : !h")
    np.testing.assert_allclose(observed(source, x).results[0], [*map(math.erfc, x)], rtol=1e-5)


def test_a_broadcast_gets_no_buffer():
    source = main(
        "(%x: !m, %bias: !v) -> !m",
        "%wide = stablehlo.broadcast_in_dim %bias, dims = [0] : (!v) -> !m",
        "%sum = stablehlo.add %x, %wide : !m",
        "%r = stablehlo.multiply %sum, %wide : !m",
        "return %r : !m",
    )
    x, bias = floats(16, 16), floats(16)
    report = observed(source, x, bias)
    assert np.array_equal(report.results[0], (x + bias[:, None]) * bias[:, None]) and report.peak_bytes == x.nbytes


def test_what_is_computed_again_behind_a_barrier_is_not_kept():
    source = main(
        "(%x: !m) -> !m",
        "%a = stablehlo.abs %x : !m",
        "%b = stablehlo.dot_general %a, %a, contracting_dims = [1] x [0] : (!m, !m) -> !m",
        "%c = stablehlo.dot_general %b, %b, contracting_dims = [1] x [0] : (!m, !m) -> !m",
        "%late:2 = stablehlo.optimization_barrier %x, %c : !m, !m",
        "%again = stablehlo.abs %late#0 : !m",
        "%r = stablehlo.add %late#1, %again : !m",
        "return %r : !m",
    )
    x = RANDOM.integers(-1, 2, (16, 16)).astype(np.float32)
    report = observed(source, x)
    assert np.array_equal(report.results[0], np.linalg.matrix_power(abs(x), 4) + abs(x))
    assert report.peak_bytes == 2 * x.nbytes


def test_symbolic_sizes():
    rows = "tensor<?x2xf32>"
    body = main(
        f"(%x: {rows}, %scale: !d, %row: tensor<1x2xf32>, %at: {COUNT}) -> !d",
        f"%n = stablehlo.get_dimension_size %x, dim = 0 : ({rows}) -> {COUNT}",
        f"%fits = stablehlo.compare GE, %n, %at, SIGNED : ({COUNT}, {COUNT}) -> tensor<i1>",
        'stablehlo.custom_call @shape_assertion(%fits) {error_message = "short", has_side_effect = true} : (tensor<i1>) -> ()',
        f"%first = stablehlo.reshape %n : ({COUNT}) -> tensor<1xi32>",
        "%second = stablehlo.constant dense<2> : tensor<1xi32>",
        "%shape = stablehlo.concatenate %first, %second, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>",
        f"%wide = stablehlo.dynamic_broadcast_in_dim %scale, %shape, dims = [0] : (!d, tensor<2xi32>) -> {rows}",
        f"%scaled = stablehlo.multiply %x, %wide : {rows}",
        f"%set = stablehlo.dynamic_update_slice %scaled, %row, %at, %at : ({rows}, tensor<1x2xf32>, {COUNT}, {COUNT}) -> {rows}",
        "%length = stablehlo.add %first, %first : tensor<1xi32>",
        f"%r = stablehlo.dynamic_reshape %set, %length : ({rows}, tensor<1xi32>) -> !d",
        "return %r : !d",
    )
    source = f"module attributes {{jax.uses_shape_polymorphism = true}} {{ {body} }}"
    x, scale, row = floats(3, 2), floats(3), floats(1, 2)
    expected = np.concatenate([(x * scale[:, None])[:2], row]).ravel()
    assert np.array_equal(observed(source, x, scale, row, np.int32(3)).results[0], expected)
    assert '"short"' in bufferize(source).output


def test_tensors_of_rank_0_in_a_reduction_are_scalars():
    source = main(
        f"(%x: !v, %init: {SCALAR}) -> {SCALAR}",
        f"%r = linalg.reduce ins(%x : !v) outs(%init : {SCALAR}) dimensions = [0] (%in: f32, %out: f32) {{",
        f"%a = tensor.from_elements %in : {SCALAR}",
        f"%b = tensor.from_elements %out : {SCALAR}",
        f"%square = arith.mulf %a, %a : {SCALAR}",
        f"%e = tensor.empty() : {SCALAR}",
        f"%top = linalg.map {{ arith.maximumf }} ins(%square, %b : {SCALAR}, {SCALAR}) outs(%e : {SCALAR})",
        f"%y = tensor.extract %top[] : {SCALAR}",
        "linalg.yield %y : f32 }",
        f"return %r : {SCALAR}",
    )
    report = observed(source, x := floats(16), np.float32(0), donate=[1])
    assert report.results[0] == (x * x).max() and report.allocations == 0


CALL = main(
    "(%x: !v) -> !v",
    "%n = stablehlo.negate %x : !v",
    "%r = stablehlo.custom_call @blur(%n) : (!v) -> !v",
    "return %r : !v",
)
GENERIC_CALL = parse(CALL, "call").operation.get_asm(print_generic_op_form=True)


def test_an_op_without_a_lowering_is_refused_on_its_line():
    with pytest.raises(BufferizeError, match=r"^<input>:3:\d+: error: cannot bufferize 'stablehlo.custom_call'"):
        bufferize(CALL)


@pytest.mark.parametrize("source", [CALL, GENERIC_CALL], ids=["custom", "generic"])
def test_the_flags_for_unknown_ops_keep_their_meaning(source, tmp_path):
    kept = bufferize(source, Options(allow_unknown_ops=True)).output
    assert re.findall(r"stablehlo\.\w+", kept) == ["stablehlo.negate", "stablehlo.custom_call"]
    (path := tmp_path / "ops.toml").write_text('version = 1\n[ops."stablehlo.custom_call"]\nresults = [{ like = 0 }]')
    described = bufferize(source, Options(ops=[path])).output
    assert "arith.negf" in described and "tensor<" not in described
    assert re.search(r'"stablehlo.custom_call".*\(memref<16xf32>, memref<16xf32>\)', described)


def test_a_portable_artifact(tmp_path):
    from torch_mlir._mlir_libs import _stablehlo

    source = main("(%x: !h) -> !h", "%r = stablehlo.negate %x : !h", "return %r : !h")
    artifact = _stablehlo.serialize_portable_artifact(parse(source, "negate"), "1.0.0")
    (path := tmp_path / "model.bin").write_bytes(artifact)
    assert np.array_equal(observed(path, x := floats(8)).results[0], -x)
    path.write_bytes(artifact[:60])
    with pytest.raises(BufferizeError, match="is damaged"):
        bufferize(path)

"""ONNX models, against NumPy."""

import sys

import numpy as np
import pytest
from lowered import floats, observed

from bufferize import BufferizeError, bufferize
from ir_bridge.execute import Crashed, run

onnx = pytest.importorskip("onnx")


def saved(path, graph, opset=17, weights=(), **keywords):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}, "acme" : 1, "com.microsoft" : 1]> {graph}'
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights)
    onnx.save(model, path, **keywords)
    return path


def test_an_old_opset_with_weights_in_a_file_beside_it(tmp_path):
    graph = """net (float[N, 4] x) => (float[N, 3] y) {
        product = MatMul(x, w)
        positive = Relu(product)
        y = CumSum(positive, axis)
    }"""
    x, w = floats(2, 4), floats(4, 3)
    external = {"save_as_external_data": True, "size_threshold": 0}
    path = saved(tmp_path / "net.onnx", graph, 11, [("w", w), ("axis", np.array(1))], **external)
    np.testing.assert_allclose(observed(path, x).results[0], np.maximum(x @ w, 0).cumsum(1), atol=1e-6)


def test_a_computed_shape_on_standard_input(tmp_path, invoke):
    graph = """net (float[2, 6] x) => (float[3, 2, 2] y) <int64[1] zero = {0}, int64[1] five = {5}, int64[2] rest = {2, 3}, int64[1] four = {4}> {
        shape = Shape(x)
        one = Mod(five, four)
        first = Slice(shape, zero, one)
        wanted = Concat <axis = 0> (first, rest)
        split = Reshape(x, wanted)
        y = Transpose <perm = [2, 0, 1]> (split)
    }"""
    path, x = saved(tmp_path / "net.onnx", graph), floats(2, 6)
    status, output, _ = invoke(stdin=path.read_bytes())
    assert status == 0
    assert np.array_equal(observed(output, x).results[0], x.reshape(2, 2, 3).transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("net (float[4] x) => (float[4] y) { y = acme.Blur(x) }", "operator 'Blur': there is no lowering"),
        ("net (float[4] x) => (float[4] y) { y = RandomNormalLike(x) }", "'RandomNormalLike': it draws random"),
        ("net (float[4] x, bool t) => (float[4] y) { y = Dropout(x, , t) }", "'Dropout': unless training_mode"),
        ("net (float[4] x, int64[N] s) => (float[4] y) { y = Reshape(x, s) }", "'Reshape': the length of an input"),
        ("net (float[4] x) => (float[4] y) { y = com.microsoft.Gelu <new = 1> (x) }", "'Gelu': its attribute 'new'"),
        ("net (float[4] x) => (float[4] y) { y = com.microsoft.Gelu(x, x) }", "'Gelu': its input 1 is not"),
        ("net (float[4] x) => (float[4] y) { y, z = com.microsoft.Gelu(x) }", "'Gelu': its output 1 is not"),
        ('net (float[4] x, int64[2] p) => (float[4] y) { y = Pad <mode = "new"> (x, p) }', "'Pad': mode = 'new'"),
        ("net (int8[4] x, uint8[4] z) => (int8[4] y) { y = Div(x, z) }", "'Div': its inputs must have one element"),
        ("net (float[4] x, float[3] z) => (float[4] y) { y = Add(x, z) }", "'Add': the sizes 3 and 4 do not"),
        ("net (float[4] x) => (float y) <int64 i = {4}> { y = Gather(x, i) }", "'Gather': the index 4 is out"),
        ("net (float[4] x) => (float[4] y) { y = DepthToSpace <blocksize = 2> (x) }", "'DepthToSpace': the ranks"),
        ("net (string[4] x) => (string[4] y) { y = Identity(x) }", "'Identity': for its input 'x', the element type"),
        ("net (float[4] x) => (float[4] y) { y = Relu(nothing) }", "cannot read this ONNX model"),
    ],
)
def test_a_model_that_cannot_be_taken_gets_one_error(graph, message, tmp_path):
    with pytest.raises(BufferizeError, match=message):
        bufferize(saved(tmp_path / "net.onnx", graph))


def test_a_damaged_file_and_a_missing_extra(tmp_path, monkeypatch):
    (path := tmp_path / "net.onnx").write_bytes(b"\x08\xff")
    with pytest.raises(BufferizeError, match="cannot read this ONNX model"):
        bufferize(path)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(BufferizeError, match=r"pip install '\.\[onnx\]'"):
        bufferize(path)


def outputs(tmp_path, graph, *arguments, opset=21, weights=()):
    return run(bufferize(saved(tmp_path / "net.onnx", graph, opset, weights)).output, arguments)


def one_node(tmp_path, call, *arguments, count=1, opset=21):
    """`call` names the arguments a, b, c and so on."""
    names = (onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(x.dtype)).lower() for x in arguments)
    inputs = ", ".join(
        f"{name}{list(x.shape) or ''} {own}" for name, x, own in zip(names, arguments, "abcdefgh", strict=False)
    )
    results = [f"y{slot}" for slot in range(count)]
    graph = f"net ({inputs}) => ({', '.join(f'float {y}' for y in results)}) {{ {', '.join(results)} = {call} }}"
    model = onnx.load(path := saved(tmp_path / "net.onnx", graph, opset))
    inferred = onnx.ModelProto.FromString(model.SerializeToString())
    del inferred.graph.output[:]
    for info, known in zip(
        model.graph.output, onnx.shape_inference.infer_shapes(inferred).graph.value_info, strict=False
    ):
        info.type.tensor_type.elem_type = known.type.tensor_type.elem_type
    onnx.save(model, path)
    return run(bufferize(path).output, arguments)


f16, f32, u8, i32, i64, nan, inf = np.float16, np.float32, np.uint8, np.int32, np.int64, np.nan, np.inf


@pytest.mark.parametrize(
    ("call", "arguments", "expected"),
    [
        ("Div(a, b)", [u8([250, 9]), u8([2, 130])], [u8([125, 0])]),
        ("Div(a, b)", [i32([-(2**31), 5, -7]), i32([-1, 0, 2])], [i32([-(2**31), 0, -3])]),
        ("Min(a, b)", [f32([nan, 1]), f32([1, nan])], [f32([nan, nan])]),
        ("ReduceMean(a)", [np.full(3000, 40, f16)], [f16([40])]),
        ("MatMul(a, b)", [np.ones(3000, f16)] * 2, [f16(3000)]),
        ("ReduceLogSumExp <axes = [1]> (a)", [f32([[900, 0], [-inf, -inf]])], [f32([[900], [-inf]])]),
        ("CumSum <exclusive = 1, reverse = 1> (a, b)", [f32([inf, 1e9, 1]), i64(0)], [f32([1e9, 1, 0])]),
        ("Det(a)", [f32([[0, 0, 2], [0, 3, 0], [4, 0, 0]])], [f32(-24)]),
        ("Gather(a, b)", [f32([1, 2, 3]), i64([-1, 2**40, -9])], [f32([3, 3, 1])]),
        ("Softmax <axis = 0> (a)", [f32([[0, 0], [0, 0]])], [f32([[0.5, 0.5], [0.5, 0.5]])]),
        (
            "AveragePool <kernel_shape = [2], strides = [2], ceil_mode = 1, count_include_pad = 1> (a)",
            [f32([[[1, 3, 8]]])],
            [f32([[[2, 8]]])],
        ),
        (
            "MaxPool <kernel_shape = [2], pads = [1, 0]> (a)",
            [u8([[[0, 200], [7, 7]]])],
            [u8([[[0, 200], [7, 7]]]), i64([[[0, 1], [2, 2]]])],
        ),
    ],
)
def test_values_at_the_edges(call, arguments, expected, tmp_path):
    for actual, right in zip(
        one_node(tmp_path, call, *arguments, count=len(expected), opset=17), expected, strict=True
    ):
        np.testing.assert_array_equal(actual, right, strict=True)


def test_before_opset_13_softmax_takes_all_axes_from_its_own_on(tmp_path):
    assert (one_node(tmp_path, "Softmax(a)", np.zeros((3, 2, 2), f32), opset=11)[0] == 0.25).all()


def test_an_lstm_stops_at_the_length_of_each_sequence(tmp_path):
    call = 'LSTM <hidden_size = 2, direction = "bidirectional"> (a, b, c, , d)'
    x, weights = floats(3, 2, 2), [floats(2, 8, 2), floats(2, 8, 2)]
    y, last, memory = one_node(tmp_path, call, x, *weights, i32([3, 2]), count=3)
    cut = one_node(tmp_path, call.replace(", , d", ""), x[:2, 1:].copy(), *weights, count=3)
    assert not y[2, :, 1].any()
    for actual, right in zip([y[:2, :, 1:], last[:, 1:], memory[:, 1:]], cut, strict=True):
        np.testing.assert_allclose(actual, right, atol=1e-6)


def test_a_dynamic_size_of_1_broadcasts_and_another_one_stops_the_run(tmp_path):
    output = bufferize(
        saved(tmp_path / "net.onnx", "net (float[N] a, float[M] b) => (float[?] y) { y = Add(a, b) }")
    ).output
    assert run(output, [f32([1]), f32([1, 2])])[0].tolist() == [2, 3]
    with pytest.raises(Crashed):
        run(output, [f32([1, 2, 3]), f32([1, 2])])


def test_a_shape_that_is_taken_apart_and_put_together_costs_nothing(tmp_path):
    graph = """net (float[N, S, 6] x) => (float[N, S, 6] y) <int64[1] zero = {0}, int64[1] two = {2}, int64[2] heads = {-1, 3}> {
        shape = Shape(x)
        outer = Slice(shape, zero, two)
        wanted = Concat <axis = 0> (outer, heads)
        split = Reshape(x, wanted)
        positive = Relu(split)
        joined = Reshape(positive, shape)
        y = Add(joined, x)
    }"""
    path, x = saved(tmp_path / "net.onnx", graph), floats(2, 5, 6)
    output = bufferize(path).output
    assert output.count("memref.alloc") == 1 and "cf.assert" not in output and "memref.load" not in output
    assert np.array_equal(observed(path, x).results[0], np.maximum(x, 0) + x)


def test_a_loop_that_ends_by_its_condition_grows_what_it_carries(tmp_path):
    graph = """net (float[1] x, float limit) => (float[?] y, float[?] sums) <bool yes = {1}> {
        y, sums = Loop(, yes, x) <body = step (int64 i, bool on, float[?] old) => (bool again, float[?] new, float sum) {
            new = Concat <axis = 0> (old, old)
            sum = ReduceSum <keepdims = 0> (new)
            again = Less(sum, limit)
        }>
    }"""
    y, sums = outputs(tmp_path, graph, f32([1.5]), f32(10))
    assert y.tolist() == [1.5] * 8 and sums.tolist() == [3, 6, 12]


def test_branches_may_differ_in_their_sizes(tmp_path):
    graph = """net (uint8[2] x, bool twice) => (uint8[?] y) {
        y = If(twice) <then_branch = a () => (uint8[4] z) { z = Concat <axis = 0> (x, x) }, else_branch = b () => (uint8[2] z) { z = Identity(x) }>
    }"""
    for is_twice in (False, True):
        assert outputs(tmp_path, graph, u8([200, 1]), np.bool_(is_twice))[0].tolist() == [200, 1] * (1 + is_twice)


def test_weights_of_4_bits_in_blocks_and_a_name_that_stays_text(tmp_path):
    graph = "net (float[2, 5] scales) => (float[2, 10] y) { y = DequantizeLinear <block_size = 2> (w, scales) }"
    numbers, scales = np.arange(20).reshape(2, 10) % 16 - 8, floats(2, 5)
    packed = numbers.astype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4))
    model = onnx.load(saved(tmp_path / "net.onnx", graph, 21, [("w", packed)]))
    model.graph.node[0].name = '") \\ é\n%x = tm_tensor.'
    (y,) = run(bufferize(model.SerializeToString()).output, [scales])
    assert np.array_equal(y, f32(numbers) * scales.repeat(2, 1))


def test_a_sequence_of_known_length(tmp_path):
    graph = """net (float[3, 2] x) => (float[2, 3] y) <int64 first = {0}> {
        rows = SplitToSequence <keepdims = 0> (x)
        last = SequenceAt(rows, first)
        others = SequenceErase(rows, first)
        turned = SequenceInsert(others, last)
        y = ConcatFromSequence <axis = -1, new_axis = 1> (turned)
    }"""
    x = floats(3, 2)
    assert np.array_equal(outputs(tmp_path, graph, x)[0], np.roll(x, -1, 0).T)


def test_a_quantized_sum_of_onnx_runtime(tmp_path):
    graph = """net (uint8[3] a, uint8[3] b) => (uint8[3] y) <float half = {0.5}, float one = {1.0}, uint8 zero = {128}> {
        y = com.microsoft.QLinearAdd(a, half, zero, b, one, , one, zero)
    }"""
    assert outputs(tmp_path, graph, u8([0, 133, 255]), u8([4, 0, 200]))[0].tolist() == [68, 130, 255]


def test_grouped_attention_appends_a_rotated_key_to_its_cache(tmp_path):
    graph = """net (float[1, 1, 4] q, float[1, 1, 2] k, float[1, 1, 2] v, float[1, 1, 2, 2] keys, float[1, 1, 2, 2] values)
        => (float[1, 1, 4] y, float[1, 1, 3, 2] all_keys, float[1, 1, 3, 2] all_values)
        <int32[1] last = {2}, int32 total = {3}, float[3, 1] cos = {1, 1, 0}, float[3, 1] sin = {0, 0, 1}> {
        y, all_keys, all_values = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1, do_rotary = 1> (q, k, v, keys, values, last, total, cos, sin)
    }"""
    q, k, v, keys, values = given = floats(1, 1, 4), floats(1, 1, 2), floats(1, 1, 2), *floats(2, 1, 1, 2, 2)
    y, all_keys, _ = outputs(tmp_path, graph, *given)
    quarter_turn = f32([[0, 1], [-1, 0]])
    keys, values = np.vstack([keys[0, 0], k[0] @ quarter_turn]), np.vstack([values[0, 0], v[0]])
    weights = np.exp(q.reshape(2, 2) @ quarter_turn @ keys.T / np.sqrt(2))
    np.testing.assert_allclose(all_keys[0, 0], keys)
    np.testing.assert_allclose(y.reshape(2, 2), weights / weights.sum(1, keepdims=True) @ values, atol=1e-5)

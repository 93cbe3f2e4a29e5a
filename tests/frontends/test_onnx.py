"""ONNX models, against NumPy."""

import sys

import numpy as np
import pytest
from lowered import floats, observed

from bufferize import BufferizeError, bufferize

onnx = pytest.importorskip("onnx")


def saved(path, graph, opset=17, weights=(), **keywords):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}, "acme" : 1]> {graph}')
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
        ("net (float[4] x) => (float[4] y) { y = acme.Blur(x) }", "cannot lower the ONNX operator 'Blur'"),
        (
            "net (float[4] x, int64[N] s) => (float[4] y) { t = Reshape(x, s)\n y = Relu(t) }",
            "rank of the ONNX tensor 't'",
        ),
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

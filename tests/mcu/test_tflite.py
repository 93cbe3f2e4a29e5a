"""From a .tflite file to C, against TFLite Micro's interpreter."""

import numpy as np
import pytest
from tflite_models import RELU, RELU6, RELU_N1_TO_1, SAME, VALID, Model, interpreted

from bufferize import BufferizeError, Options, bufferize
from bufferize.testing.c_programs import run_c
from ir_bridge.c import c_source
from ir_bridge.emit.header import interfaces
from ir_bridge.mlir.parse import parse
from ir_bridge.mlir.read import read


def in_c(folder, contents, arguments, expected, **options):
    (path := folder / "model.tflite").write_bytes(contents)
    settings = Options(results_to_out_params=True, workspace_arg=True, freestanding=True, strategy="greedy", **options)
    module = read(parse(bufferize(path, settings).output, "output"), "output")
    (entry,) = entries = interfaces(module, settings.alignment)
    values = [*arguments, *map(np.zeros_like, expected), np.zeros(entry.macros["MODEL_WORKSPACE_SIZE"], np.int8)]
    return run_c(c_source(module, entries)[0], entry, values, ["-O0"])[len(arguments) : -1]


def operators(m):
    """Each that we lower or mend, and the usual ones of the converter."""
    x, y = m.input(1, 7, 6, 8), m.input(1, 1, 6, 8)

    def moved(name, shape, *constants, options=None, **settings):
        return m.op(name, [x, *map(m.integers, constants)], m.like(x, shape), options, **settings)

    yield m.conv(x, 7, activation=RELU6)
    yield m.conv(x, 6, (2, 3), (2, 3), VALID, gain=60)
    yield m.conv(x, 5, (3, 2), dilation=(2, 2), activation=RELU_N1_TO_1, lowest=-128, per_channel=False, has_bias=False)
    yield m.conv(x, 8, stride=(2, 2), depthwise=True, activation=RELU)
    yield m.conv(x, 16, depthwise=True)
    yield from (m.conv(x, 8, kernel, (2, 2), pad, depthwise=True) for kernel, pad in (((2, 3), VALID), ((3, 1), SAME)))
    yield m.conv(m.input(1, 9, 8, 1), 6, (4, 3), (2, 2), depthwise=True)
    yield m.dense(m.input(2, 1501), 7, per_channel=True)
    weights, bias = m.layer(x, (3, 3, 3, 8), 0)
    size = (1, 14, 12, 3)
    yield m.op("TRANSPOSE_CONV", [m.integers(size), weights, x, bias], size, "TransposeConv", strideH=2, strideW=2)
    yield m.pool("AVERAGE", x, (3, 2), (2, 1), SAME, RELU6)
    yield m.pool("MAX", x, (2, 2), (2, 2), SAME, RELU)
    yield m.softmax(x)
    yield m.op("LOGISTIC", [x], m.unit(x.shape))
    yield from (m.op(name, [x], x.shape) for name in ("RELU6", "HARD_SWISH", "ELU", "ABS"))
    yield from (m.op(name.upper(), [x, y], x.shape, name, fusedActivationFunction=RELU) for name in ("Add", "Mul"))
    yield m.op("MEAN", [x, m.integers([1, 2])], (1, 1, 1, 8), "Reducer", keepDims=True)
    yield m.op(
        "CONCATENATION", [x, m.pool("MAX", x, (3, 1), (2, 1))], m.like(x, (1, 10, 6, 8)), "Concatenation", axis=1
    )
    yield moved("PAD", (1, 10, 7, 8), [[0, 0], [1, 2], [0, 1], [0, 0]])
    yield moved("RESIZE_NEAREST_NEIGHBOR", (1, 9, 13, 8), [9, 13], options="ResizeNearestNeighbor", alignCorners=True)
    yield moved("RESIZE_BILINEAR", (1, 11, 5, 8), [11, 5], options="ResizeBilinear", halfPixelCenters=True)
    if m.dtype == np.int8:
        yield m.op("QUANTIZE", [m.input(1, 4000, dtype=np.float32)], m.tensor((1, 4000), scale=2**-5))
        yield m.op(
            "QUANTIZE", [m.op("QUANTIZE", [m.input(1, 99, dtype=np.uint8)], (1, 99))], m.tensor((1, 99), np.uint8)
        )
        yield m.op("DEQUANTIZE", [x], m.tensor(x.shape, np.float32))
    else:
        yield m.softmax(x, beta=2.5)
        halves = m.op("MUL", [m.op("FLOOR", [x], x.shape), m.tensor([1], values=[4.5])], x.shape, "Mul")
        yield from (m.op(name, [one], x.shape) for name in ("ROUND", "LOGISTIC") for one in (x, halves))
        yield m.op("LOG_SOFTMAX", [x], x.shape)
        yield m.op("L2_NORMALIZATION", [x], x.shape, "L2Norm")
        yield m.op("SQRT", [m.op("SQUARE", [m.op("ADD", [x, y], x.shape, "Add")], x.shape)], x.shape)
        yield m.op("DIV", [x, y], x.shape, "Div", fusedActivationFunction=RELU6)
        yield m.op("SUM", [x, m.integers([-1, 1])], (1, 6), "Reducer")


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_each_operator_gives_tflite_micros_bytes(tmp_path, dtype):
    results = list(operators(m := Model(dtype)))
    contents, arguments = m.file(*results), m.arguments()
    expected = interpreted(contents, arguments, len(results))
    found = in_c(tmp_path, contents, arguments, expected)
    assert [n for n, (ours, theirs) in enumerate(zip(found, expected, strict=True)) if ours.tobytes() != theirs.tobytes()] == []  # fmt: skip


def test_an_open_batch_is_one_unless_it_is_bounded(tmp_path):
    m = Model(open_batch=True)
    x = m.conv(m.conv(m.input(1, 4, 4, 3), 4), 4, (1, 1), (2, 2), depthwise=True)
    contents = m.file(m.dense(m.pool("MAX", x, (2, 2), (2, 2), activation=RELU6), 5))
    (path := tmp_path / "open.tflite").write_bytes(contents)
    assert "@main(%arg0: memref<1x4x4x3xi8>" in bufferize(path, Options(strategy="greedy")).output
    batch = [m.arguments() for _ in range(3)]
    expected = np.concatenate([interpreted(contents, one)[0] for one in batch])
    (found,) = in_c(tmp_path, contents, [np.concatenate([one[0] for one in batch])], [expected], max_dim=["0:0=4"])
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("dtype", "build", "message"),
    [
        (np.float32, lambda m, x: m.pool("L2", x, (2, 2), (2, 2)), "L2_POOL_2D"),
        (np.int8, lambda m, x: m.op("DIV", [x, x], x.shape, "Div"), "DIV: Arm's converter fails"),
        (np.int8, lambda m, x: m.softmax(x, beta=2), "SOFTMAX: Arm's converter does not lower it"),
        (np.int8, lambda m, x: m.op("CUSTOM", [x], x.shape), "CUSTOM"),
        (np.int8, lambda m, x: m.conv(x, 2, activation=4), "CONV_2D: its activation is no ReLU"),
        (
            np.int8,
            lambda m, x: m.op("ADD", [x, m.input(4, dtype=np.float32)], x.shape),
            "ADD: it mixes floats with int8",
        ),
    ],
)
def test_an_operator_that_cannot_be_lowered_is_named_with_its_number(tmp_path, dtype, build, message):
    m = Model(dtype)
    (path := tmp_path / "m.tflite").write_bytes(m.file(build(m, m.conv(m.input(1, 4, 4, 3), 4))))
    with pytest.raises(BufferizeError, match=rf"m.tflite:2:1: error: cannot lower the TFLite operator {message}"):
        bufferize(path)


def test_a_damaged_file_gets_one_clear_error(invoke, tmp_path):
    m = Model()
    whole = m.file(m.conv(m.input(1, 4, 4, 3), 4))
    for contents in (b"", b"version https://git-lfs", whole[4:], whole[:9], whole[:200], whole[:-40]):
        (path := tmp_path / "m.tflite").write_bytes(contents)
        status, _, errors = invoke(path, "--emit-c", tmp_path / "m.c")
        assert status == 1 and "m.tflite: error: this is no TFLite model, or a damaged one" in errors
        assert not (tmp_path / "m.c").exists()

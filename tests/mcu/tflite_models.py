"""Small TFLite models with seeded weights, and what TFLite Micro's interpreter gives for them."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from tflite_micro.python.tflite_micro import runtime
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3


@dataclass(frozen=True)
class Tensor:
    number: int
    shape: tuple
    dtype: np.dtype
    scale: float | None
    zero: int


class Model:
    """Its activations are of `dtype`. Integer ones get seeded scales and zero points."""

    def __init__(self, dtype=np.int8, seed=0, open_batch=False):
        self.dtype, self.chance, self.open_batch = np.dtype(dtype), np.random.default_rng(seed), open_batch
        self.graph, self.codes, self.buffers, self.inputs = schema.SubGraphT(), [], [schema.BufferT()], []
        self.graph.tensors, self.graph.operators = [], []

    def tensor(self, shape, dtype=None, scale=None, zero=None, values=None, axis=0):
        dtype, made = np.dtype(dtype or self.dtype), schema.TensorT()
        made.shape, made.type = list(shape), getattr(schema.TensorType, dtype.name.upper())
        if dtype.kind in "iu" and dtype.itemsize <= 2 and scale is None:
            scale = self.chance.uniform(0.03, 0.07) / 256 ** (dtype.itemsize - 1)
        if zero is None:
            zero = int(self.chance.integers(-30, 30)) + 128 * (dtype.kind == "u") if dtype.itemsize == 1 else 0
        if scale is not None and dtype.kind in "iu":
            made.quantization = quantization = schema.QuantizationParametersT()
            quantization.scale, quantization.quantizedDimension = np.float32(scale).ravel().tolist(), axis
            quantization.zeroPoint = [zero] * len(quantization.scale)
        if values is not None:
            made.buffer = len(self.buffers)
            self.buffers.append(schema.BufferT())
            self.buffers[-1].data = np.frombuffer(np.asarray(values, dtype).tobytes(), np.uint8)
        elif self.open_batch:
            made.shapeSignature = [-1, *shape[1:]]
        self.graph.tensors.append(made)
        return Tensor(len(self.graph.tensors) - 1, tuple(shape), dtype, scale, zero)

    def input(self, *shape, **settings):
        self.inputs.append(self.tensor(shape, **settings))
        return self.inputs[-1]

    def like(self, x, shape=None):
        return self.tensor(x.shape if shape is None else shape, x.dtype, x.scale, x.zero)

    def integers(self, values):
        return self.tensor(np.shape(values), np.int32, values=values)

    def constant(self, *shape):
        return self.tensor(shape, values=self.noise(shape, self.dtype))

    def noise(self, shape, dtype):
        if dtype.kind == "f":
            return self.chance.normal(0, 2, shape).astype(dtype)
        return self.chance.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)

    def op(self, name, inputs, result, options=None, **settings):
        """`result` is a tensor, a list of them, or the shape of a new one."""
        results = (
            result if isinstance(result, list) else [result if isinstance(result, Tensor) else self.tensor(result)]
        )
        made, code = schema.OperatorT(), getattr(schema.BuiltinOperator, name)
        self.codes += [code] * (code not in self.codes)
        made.opcodeIndex, made.outputs = self.codes.index(code), [one.number for one in results]
        made.inputs = [-1 if one is None else one.number for one in inputs]
        if options:
            made.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            made.builtinOptions = getattr(schema, f"{options}OptionsT")()
            assert settings.keys() <= vars(made.builtinOptions).keys()
            vars(made.builtinOptions).update(settings)
        self.graph.operators.append(made)
        return result if isinstance(result, list) else results[0]

    def layer(self, x, shape, axis, per_channel=True, gain=1.0, lowest=-127):
        """Weights and a bias, which keep the results about as large as the inputs."""
        count, terms = shape[axis], np.prod(shape) // shape[axis]
        if self.dtype.kind == "f":
            weights = self.tensor(shape, values=self.noise(shape, self.dtype) / 2 / terms**0.5)
            return weights, self.constant(count)
        scale = np.float32(self.chance.uniform(0.5, 1, count if per_channel else 1) * gain / 100 / terms**0.5)
        weights = self.tensor(shape, np.int8, scale, 0, self.chance.integers(lowest, 128, shape), axis)
        wide = np.int32 if self.dtype.itemsize == 1 else np.int64
        return weights, self.tensor(
            [count], wide, scale * np.float32(x.scale), 0, self.chance.integers(-900, 900, count)
        )

    def conv(self, x, channels, kernel=(3, 3), stride=(1, 1), padding=SAME, dilation=(1, 1), activation=0, depthwise=False, has_bias=True, **layer):  # fmt: skip
        shape, axis = ((1, *kernel, channels), 3) if depthwise else ((channels, *kernel, x.shape[3]), 0)
        weights, bias = self.layer(x, shape, axis, **layer)
        spans = [(size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True)]
        settings = {"depthMultiplier": channels // x.shape[3]} if depthwise else {}
        settings |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]} | _window(
            stride, padding, activation
        )
        names = ("DEPTHWISE_CONV_2D", "DepthwiseConv2D") if depthwise else ("CONV_2D", "Conv2D")
        result = (*_slid(x, spans, stride, padding), channels)
        return self.op(names[0], [x, weights, *[bias] * has_bias], result, names[1], **settings)

    def dense(self, x, count, activation=0, has_bias=True, per_channel=False, **layer):
        weights, bias = self.layer(x, (count, int(np.prod(x.shape[1:]))), 0, per_channel, **layer)
        inputs, options = [x, weights, bias if has_bias else None], "FullyConnected"
        return self.op("FULLY_CONNECTED", inputs, (x.shape[0], count), options, fusedActivationFunction=activation)

    def pool(self, kind, x, kernel, stride, padding=VALID, activation=0):
        result = self.like(x, (*_slid(x, kernel, stride, padding), x.shape[3]))
        settings = {"filterHeight": kernel[0], "filterWidth": kernel[1]} | _window(stride, padding, activation)
        return self.op(f"{kind}_POOL_2D", [x], result, "Pool2D", **settings)

    def unit(self, shape):
        """A tensor for values from 0 to 1."""
        return (
            self.tensor(shape, scale=1 / 256, zero=-128) if self.dtype == np.int8 else self.tensor(shape, scale=2**-15)
        )

    def softmax(self, x, beta=1.0):
        return self.op("SOFTMAX", [x], self.unit(x.shape), "Softmax", beta=beta)

    def file(self, *results):
        self.graph.inputs, self.graph.outputs = ([one.number for one in own] for own in (self.inputs, results))
        model, builder = schema.ModelT(), flatbuffers.Builder()
        model.version, model.subgraphs, model.buffers, model.operatorCodes = 3, [self.graph], self.buffers, []
        for code in self.codes:
            model.operatorCodes.append(made := schema.OperatorCodeT())
            made.builtinCode, made.deprecatedBuiltinCode = code, min(code, 127)
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def arguments(self):
        return [self.noise(one.shape, one.dtype) for one in self.inputs]


def _window(stride, padding, activation):
    return {"strideH": stride[0], "strideW": stride[1], "padding": padding, "fusedActivationFunction": activation}


def _slid(x, spans, stride, padding):
    sizes = zip(x.shape[1:3], spans, stride, strict=True)
    return x.shape[0], *(-(-(size - (span - 1) * padding) // step) for size, span, step in sizes)


def interpreted(contents, arguments, results=1):
    interpreter = runtime.Interpreter.from_bytes(contents, arena_size=1 << 22)
    for position, argument in enumerate(arguments):
        interpreter.set_input(argument, position)
    interpreter.invoke()
    return [interpreter.get_output(position).copy() for position in range(results)]

"""Random uses of single ONNX operators: odd attributes, negative axes, all element types, and values at their edges."""

from dataclasses import dataclass, field

import numpy as np
import onnx

BFLOAT16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
FLOATS = ["f4", "f4", "f2", "f8", BFLOAT16]
SIGNED, UNSIGNED = ["i1", "i2", "i4", "i8"], ["u1", "u1", "u2", "u4", "u8"]
NUMBERS = FLOATS + SIGNED + UNSIGNED
FAR = np.iinfo(np.int64).max
FAMILIES = {}


@dataclass
class Use:
    inputs: list  # Arrays, or None for one that is left out.
    attributes: dict = field(default_factory=dict)
    outputs: int = 1
    opset: int = 22


def is_float(dtype):
    return np.dtype(dtype).kind not in "iub"


class Draw:
    def __init__(self, seed, has_runtime):
        self.random, self.has_runtime = np.random.default_rng(seed), has_runtime

    def one(self, *choices):
        return choices[self.random.integers(len(choices))]

    def number(self, low, high):
        return int(self.random.integers(low, high + 1))

    def numbers(self, low, high, count):
        return [self.number(low, high) for _ in range(count)]

    def flags(self, *names):
        return {name: self.number(0, 1) for name in names}

    def shape(self, least_rank=1):
        return self.numbers(1, 5, self.number(least_rank, 4))

    def axis(self, rank):
        return self.number(-rank, rank - 1)

    def axes(self, rank, least=1):
        return [int(a) - self.one(0, rank) for a in self.random.permutation(rank)[: self.number(least, rank)]]

    def maybe(self, value):
        return self.one(value, None)

    def tame(self, shape, dtype="f4"):
        if is_float(dtype):
            return np.asarray(self.random.normal(size=shape)).astype(dtype)
        if np.dtype(dtype) == bool:
            return np.asarray(self.random.random(shape) < 0.5)
        limits = np.iinfo(dtype)
        return np.asarray(self.random.integers(max(limits.min, -128), min(limits.max, 255), shape, dtype, True))

    def wild(self, shape, dtype):
        if np.dtype(dtype) == bool:
            return self.tame(shape, dtype)
        if is_float(dtype):
            edges = [np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, 1e-4, 100, -100, 2000, -6e4]
        else:
            limits = np.iinfo(dtype)
            edges = [limits.min, limits.max, limits.max - 1, limits.max // 2 + 1, 0, 1, 2, -1 if limits.min else 3]
        picked = np.array(edges, dtype)[self.random.integers(len(edges), size=shape)]
        return np.where(self.random.random(shape) < self.one(0.1, 0.6), picked, self.tame(shape, dtype))

    def scale(self, shape=()):
        return np.asarray(self.random.uniform(0.01, 0.2, shape), "f4")

    def stretchable(self, shape):
        return [self.one(n, n, 1) for n in shape[self.number(0, len(shape)) :]]


def family(names):
    def register(draw_use):
        FAMILIES.update(dict.fromkeys(names.split(), draw_use))
        return draw_use

    return register


def longs(numbers):
    return np.array(numbers, "i8")


@family("Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Gelu HardSwish IsNaN Log Mish Reciprocal Round")
@family("Sigmoid Sin Sinh Softplus Softsign Sqrt Tan Tanh Celu Elu HardSigmoid LeakyRelu Selu ThresholdedRelu IsInf")
def real_function(d, operator):
    names = onnx.defs.get_schema(operator, 22).attributes
    choices = {"approximate": "tanh", "detect_negative": 0, "detect_positive": 0}
    return Use([d.wild([40], d.one(*FLOATS))], {name: choices.get(name, 0.75) for name in names if d.one(0, 1)})


@family("Abs Sign Neg Relu BitwiseNot")
def number_function(d, operator):
    types = {"Neg": FLOATS + SIGNED, "Relu": FLOATS + SIGNED, "BitwiseNot": SIGNED + UNSIGNED}.get(operator, NUMBERS)
    return Use([d.wild(d.shape(0), d.one(*types))])


@family("Add Sub Mul Div Max Min Sum Mean Mod Equal Less LessOrEqual Greater GreaterOrEqual PRelu Where")
@family("And Or Xor BitwiseAnd BitwiseOr BitwiseXor BitShift")
def arithmetic(d, operator):
    types = ["?"] if operator in ("And", "Or", "Xor") else SIGNED + UNSIGNED if "Bit" in operator else NUMBERS
    dtype, shape = d.one(*(FLOATS if operator in ("Sum", "Mean", "PRelu") else types)), d.shape()
    inputs = [d.wild(shape, dtype), d.wild(d.stretchable(shape), dtype)][:: 1 if operator == "PRelu" else d.one(1, -1)]
    if operator in ("Div", "Mod") and not is_float(dtype):  # ONNX leaves open what would trap.
        inputs[1] = np.where((inputs[1] == 0) | (inputs[1] == -1), 7, inputs[1]).astype(dtype)
    if operator == "Where":
        inputs.insert(0, d.tame(d.stretchable(shape), "?"))
    attributes = {"Mod": d.flags("fmod"), "BitShift": {"direction": d.one("LEFT", "RIGHT")}}.get(operator, {})
    return Use(inputs, attributes, opset=28 if attributes else 22)


@family("Pow")
def power(d, _):
    base, exponent = d.one("f4", "f2", "f8", "i4", "i8"), d.one("f4", "i4", "i8", "u1")
    exponents = d.random.integers(0, 6, d.one((), (9,))).astype(exponent)
    return Use([d.wild([9], base) if is_float(base) else d.tame([9], base) // 4, exponents])


@family("Cast")
def cast(d, _):
    source, target = d.one(*NUMBERS, "?"), np.dtype(d.one(*NUMBERS, "?"))
    x = d.wild([30], source)
    if is_float(source) and target.kind in "iu":  # ONNX leaves open what is out of range.
        x = (abs(d.tame([30])) * 25 * (1 if target.kind == "u" else d.one(1, -1))).astype(source)
    return Use([x], {"to": onnx.helper.np_dtype_to_tensor_dtype(target)})


@family("Clip")
def clip(d, _):
    dtype = d.one(*NUMBERS)
    return Use([d.wild([30], dtype), d.maybe(d.tame((), dtype)), d.maybe(d.tame((), dtype))])


@family("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum")
@family("ReduceSumSquare")
def reduction(d, operator):
    integers = ["i4", "i8", "u4", "u8"] + ["u1", "i1", "?"] * (operator in ("ReduceMax", "ReduceMin"))
    dtype, shape = d.one(*FLOATS, *integers * ("Log" not in operator)), d.one(d.shape(), d.shape(), [2, 3000])
    is_wild = operator in ("ReduceMax", "ReduceMin", "ReduceLogSumExp")
    x = d.wild(shape, dtype) if is_wild else abs(d.tame(shape, dtype))
    return Use([x, d.maybe(longs(d.axes(len(shape), 0)))], d.flags("keepdims", "noop_with_empty_axes"))


@family("ArgMax ArgMin Softmax LogSoftmax Hardmax LpNormalization Flatten")
def along_an_axis(d, operator):
    shape, is_place = d.shape(), operator.startswith("Arg")
    attributes = {"axis": d.axis(len(shape))} | (d.flags("keepdims", "select_last_index") if is_place else {})
    x = d.wild(shape, d.one(*NUMBERS)) if is_place else (d.tame(shape) * d.one(1, 300)).astype(d.one(*FLOATS))
    return Use([x], attributes)


@family("CumSum")
def running_sum(d, _):
    shape = d.one(d.shape(), [3000])
    x = abs(d.tame(shape, d.one(*FLOATS, "i4", "u8")))
    return Use([x, longs(d.axis(len(shape)))], d.flags("exclusive", "reverse"))


@family("TopK")
def top(d, _):
    axis = d.axis(len(shape := d.shape()))
    x = np.nan_to_num(d.wild(shape, d.one("f4", "f2", *SIGNED, *UNSIGNED)))
    return Use([x, longs([d.number(1, shape[axis])])], {"axis": axis} | d.flags("largest"), 2)


@family("Slice")
def cut(d, _):
    axes = d.axes(len(shape := d.shape()))
    starts, ends = ([d.one(d.number(-7, 7), d.number(-3, 3), far) for _ in axes] for far in (0, d.one(FAR, -FAR)))
    steps = [d.one(1, 1, 2, 3, -1, -2, FAR) for _ in axes]
    return Use([d.tame(shape, d.one(*NUMBERS)), longs(starts), longs(ends), longs(axes), d.maybe(longs(steps))])


@family("Pad")
def pad(d, _):
    shape, mode, dtype = d.shape(), d.one("constant", "reflect", "edge", "wrap"), d.one(*NUMBERS)
    axes = d.axes(len(shape))
    pads = [d.number(-1 if shape[axis] > 3 else 0, 6) for axis in axes * 2]
    return Use([d.tame(shape, dtype), longs(pads), d.maybe(d.tame((), dtype)), longs(axes)], {"mode": mode})


@family("Reshape Squeeze Unsqueeze Expand Tile Transpose Concat Split Trilu NonZero Compress Unique")
def rearrangement(d, operator):
    shape, dtype = d.shape(2), d.one(*NUMBERS, "?")
    x, rank, axis = d.tame(shape, dtype), len(shape), d.axis(len(shape))
    first = d.number(0, shape[axis])
    few = (d.tame(shape, "u1") % 2 * 200).astype(d.one("u1", "f4", "i8"))
    return {
        "Reshape": Use([x, longs(d.one([0, -1], [-1, 1, shape[-1]], shape[::-1], [-1]))]),
        "Squeeze": Use([np.expand_dims(x, axis), longs([axis])]),
        "Unsqueeze": Use([x, longs(d.axes(rank + 2, 2)[:2])]),
        "Expand": Use([d.tame(d.stretchable(shape), dtype), longs(d.stretchable(shape))]),
        "Tile": Use([x, longs(d.numbers(0, 3, rank))]),
        "Transpose": Use([x], {"perm": d.random.permutation(rank).tolist()}),
        "Concat": Use([x, np.take(x, range(first), axis), x], {"axis": axis}),
        "Split": Use([x, longs([first, shape[axis] - first])], {"axis": axis}, 2),
        "Trilu": Use([x, d.maybe(longs(d.number(-6, 6)))], d.flags("upper")),
        "NonZero": Use([few]),
        "Compress": Use([x, d.tame([first], "?")], d.one({}, {"axis": axis})),
        "Unique": Use([few], d.one({}, {"axis": axis}) | d.flags("sorted"), 4),
    }[operator]


@family("Gather GatherElements GatherND ScatterElements ScatterND OneHot")
def indexing(d, operator):
    shape, dtype = d.shape(), d.one("f4", "f2", "u1", "i4")
    x, axis, depth = d.tame(shape, dtype), d.axis(len(shape)), d.number(1, len(shape))
    indices = d.random.integers(-shape[axis], shape[axis], d.shape(0)[:2] if operator == "Gather" else shape)
    tuples = np.stack([d.random.integers(-n, n, 3) for n in shape[:depth]], -1)
    reduction = {"reduction": d.one("add", "mul", "max", "min")}
    return {
        "GatherND": Use([x, tuples]),
        "ScatterElements": Use([x, indices, d.tame(shape, dtype)], {"axis": axis} | reduction),
        "ScatterND": Use([x, tuples, d.tame([3, *shape[depth:]], dtype)], reduction),
        "OneHot": Use([indices, longs(3), d.tame([2], dtype)], {"axis": axis}),
    }.get(operator, Use([x, np.asarray(indices, d.one("i4", "i8"))], {"axis": axis}))


def _factors(d):
    batch, (rows, inner, columns) = d.shape(0)[:2], d.numbers(1, 4, 3)
    inner = d.one(inner, inner, 600)
    return [*d.stretchable(batch), rows, inner], [*d.stretchable(batch), inner, columns]


@family("MatMul Gemm Einsum Det")
def product(d, operator):
    (left, right), dtype = _factors(d), d.one(*FLOATS)
    if operator == "Det":
        return Use([d.random.integers(-2, 3, [*left[:-2], *[d.number(1, 5)] * 2]).astype(d.one("f4", "f8"))])
    if operator == "Einsum":
        equation = d.one(
            "ij,jk", "...ij,...jk->...ik", "ii->i", "ii", "ij->", "ij,jk,kl->li", "bA", "i,j->ji", "...i,i"
        )
        terms = equation.partition("->")[0].replace("...", "xy").split(",")
        return Use([d.tame([2 + ord(c) % 3 for c in term], dtype) for term in terms], {"equation": equation})
    if operator == "MatMul":
        dtype = d.one(dtype, dtype, "i4", "u4")
        return Use([d.tame(d.one(left, left, left[-1:]), dtype), d.tame(d.one(right, right, left[-1:]), dtype)])
    flags = d.flags("transA", "transB")
    a, b = (
        d.tame(own[-2:][:: -1 if flip else 1], dtype) for own, flip in zip((left, right), flags.values(), strict=True)
    )
    c = d.maybe(d.tame(d.stretchable([left[-2], right[-1]]), dtype))
    return Use([a, b, c], flags | {"alpha": d.one(1.0, 0.5), "beta": d.one(1.0, -2.0)})


def _windows(d, rank):
    kernel = d.numbers(1, 3, rank)
    attributes = {"kernel_shape": kernel, "strides": d.numbers(1, 3, rank)}
    if d.number(0, 2):
        pads = [d.number(0, size - 1) for size in kernel * 2]
        return attributes | {"pads": pads, "dilations": d.numbers(1, 2, rank)}
    return attributes | {"auto_pad": d.one("SAME_UPPER", "SAME_LOWER", "VALID")}


@family("MaxPool AveragePool LpPool GlobalAveragePool GlobalMaxPool")
def pool(d, operator):
    rank, dtype = d.number(1, 3), d.one(*FLOATS, *["u1", "i1"] * (operator == "MaxPool"))
    x, attributes = d.tame([*d.numbers(1, 2, 2), *d.numbers(5, 8, rank)], dtype), _windows(d, rank)
    attributes |= {} if "auto_pad" in attributes else d.flags("ceil_mode")
    own = {
        "MaxPool": d.flags("storage_order"),
        "AveragePool": d.flags("count_include_pad"),
        "LpPool": {"p": d.number(1, 3)},
    }
    if attributes.get("ceil_mode") and own["AveragePool"]["count_include_pad"] and operator == "AveragePool":
        del attributes["dilations"]  # That is refused.
    return Use(
        [x], attributes | own[operator] if operator in own else {}, d.number(1, 2) if operator == "MaxPool" else 1
    )


@family("Conv ConvTranspose ConvInteger QLinearConv")
def convolution(d, operator):
    rank, (groups, channels, filters) = d.one(1, 2, 2, 3), d.numbers(1, 3, 3)
    attributes, shape = (
        _windows(d, rank) | {"group": groups},
        [d.number(1, 2), groups * channels, *d.numbers(5, 6, rank)],
    )
    kernel, dtype = attributes["kernel_shape"], d.one(*FLOATS)
    if operator == "ConvTranspose":
        attributes["output_padding"] = [d.number(0, stride - 1) for stride in attributes["strides"]]
    sizes = [groups * channels, filters] if operator == "ConvTranspose" else [groups * filters, channels]
    if operator in ("Conv", "ConvTranspose"):
        bias = d.maybe(d.tame([groups * filters], dtype))
        return Use([d.tame(shape, dtype), d.tame(sizes + kernel, dtype), bias], attributes)
    kinds, each = [d.one("u1", "i1"), d.one("u1", "i1")], d.one((), sizes[:1])
    x, w, x_zero, w_zero = map(d.tame, [shape, sizes + kernel, (), each], kinds * 2)
    if operator == "ConvInteger":
        return Use([x, w, d.maybe(x_zero), d.maybe(w_zero)], attributes)
    output = [np.asarray(d.scale() * 40), d.tame((), kinds[0]), d.maybe(d.tame(sizes[:1], "i4"))]
    return Use([x, d.scale(), x_zero, w, d.scale(each), w_zero, *output], attributes)


@family("MatMulInteger QLinearMatMul")
def quantized_product(d, operator):
    (left, right), kinds = _factors(d), [d.one("u1", "i1"), d.one("u1", "i1")]
    each = d.one((), right[-1:])
    a, b, a_zero, b_zero = map(d.tame, [left, right, (), each], kinds * 2)
    if operator == "MatMulInteger":
        return Use([a, b, d.maybe(a_zero), d.maybe(b_zero)])
    return Use([a, d.scale(), a_zero, b, d.scale(each), b_zero, np.asarray(d.scale() * 40), d.tame((), kinds[0])])


@family("QuantizeLinear DequantizeLinear DynamicQuantizeLinear")
def quantization(d, operator):
    shape, dtype, block = d.shape(), d.one("u1", "i1", "u2", "i2"), d.one(0, 0, 2)
    axis = d.axis(len(shape))
    blocks = [-(-n // 2) if i == axis % len(shape) else n for i, n in enumerate(shape)]
    each = blocks if block else d.one((), [shape[axis]])
    if operator == "DynamicQuantizeLinear":
        return Use([d.tame(shape) + d.one(0, 5, -5)], outputs=3)
    x = d.wild(shape, dtype) if operator == "DequantizeLinear" else np.round(d.tame(shape) * d.one(8, 4000)) / 8
    scale = d.one(d.scale(each), np.full(each, 0.25, "f4"))
    return Use([x, scale, d.maybe(d.tame(each, dtype))], {"axis": axis, "block_size": block})


@family("BatchNormalization InstanceNormalization GroupNormalization LayerNormalization RMSNormalization LRN")
def normalization(d, operator):
    shape, dtype = [d.number(1, 2), 4, d.number(2, 4), d.one(3, 700)], d.one(*FLOATS)
    x, axis = (d.tame(shape) * d.one(1, 200) + d.one(0, 3)).astype(dtype), d.axis(4)
    each, last = [abs(d.tame([4], dtype)) for _ in range(4)], d.tame(shape[axis:], dtype)
    return {
        "BatchNormalization": Use([x, *each], {"epsilon": 0.01}),
        "InstanceNormalization": Use([x, *each[:2]]),
        "GroupNormalization": Use([x, *each[:2]], {"num_groups": d.one(1, 2, 4)}),
        "LayerNormalization": Use([x, last, d.maybe(last)], {"axis": axis}),
        "RMSNormalization": Use([x, last], {"axis": axis}, opset=23),
        "LRN": Use([x[..., :3]], {"size": d.number(1, 5), "alpha": 0.1}),
    }[operator]


@family("RNN GRU LSTM")
def recurrence(d, operator):
    direction, (times, batch, depth, width) = d.one("forward", "reverse", "bidirectional"), d.numbers(1, 3, 4)
    count, rows, dtype = (
        1 + (direction == "bidirectional"),
        {"RNN": 1, "GRU": 3, "LSTM": 4}[operator] * width,
        d.one("f4", "f2"),
    )
    attributes = {"direction": direction, "hidden_size": width} | (
        d.flags("linear_before_reset") if operator == "GRU" else {}
    )
    state = [count, batch, width]
    shapes = [[times, batch, depth], [count, rows, depth], [count, rows, width], [count, 2 * rows], state]
    inputs = [d.tame(shape, dtype) for shape in shapes + [state, [count, 3 * width]] * (operator == "LSTM")]
    inputs.insert(4, None)
    if d.has_runtime:  # ONNX's reference passes over these.
        inputs[4] = d.maybe(np.array(d.numbers(1, times, batch), "i4"))
        functions = ["HardSigmoid", "LeakyRelu", "Softsign"][: {"RNN": 1, "GRU": 2, "LSTM": 3}[operator]] * count
        alphas = [0.1 + 0.1 * i for i in range(len(functions))]
        attributes |= d.one({}, {"clip": 0.5}, {"activations": functions, "activation_alpha": alphas})
        attributes |= d.flags("input_forget") if operator == "LSTM" else {}
    return Use(inputs[:3] + [d.maybe(x) for x in inputs[3:]], attributes, 2 + (operator == "LSTM"))


@family("Resize")
def resize(d, _):
    mode, shape = d.one("nearest", "linear", "cubic"), [1, 2, *d.numbers(1, 7, 2)]
    transforms = "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"
    attributes = {"mode": mode, "coordinate_transformation_mode": d.one(*transforms)}
    if mode == "nearest":
        attributes["nearest_mode"] = d.one("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    else:
        attributes |= d.flags("antialias", "exclude_outside")
    x = d.tame(shape, d.one("f4", "f2", *["u1"] * (mode == "nearest")))
    scales = np.array([1, 1, *(d.one(1, 2, 3, 1.5, 1.7, *[0.5, 0.6] * (n > 1)) for n in shape[2:])], "f4")
    return Use(d.one([x, None, scales], [x, None, None, longs([1, 2, *d.numbers(1, 9, 2)])]), attributes)


@family("GridSample")
def grid_sample(d, _):
    attributes = {"mode": d.one("linear", "nearest", "cubic"), "padding_mode": d.one("zeros", "border", "reflection")}
    return Use([d.tame([2, 2, *d.numbers(2, 5, 2)]), d.tame([2, 3, 3, 2]) * 1.5], attributes | d.flags("align_corners"))


@family("NonMaxSuppression")
def suppression(d, _):
    limits = [longs([d.one(0, 2, FAR)]), np.float32([d.one(0, 0.1, 0.5)]), d.maybe(np.float32([0.3]))]
    return Use([abs(d.tame([2, 7, 4])), d.tame([2, 3, 7]), *limits], d.flags("center_point_box"))


@family("Attention")
def attention(d, _):
    (batch, queries, keys, heads), dtype = d.numbers(1, 3, 4), d.one("f4", "f2")
    shapes = [batch, heads * d.one(1, 2), queries, 4], [batch, heads, keys, 4], [batch, heads, keys, 3]
    mask = d.maybe(d.tame([queries, keys], d.one("?", dtype)))
    attributes = d.flags("is_causal") | d.one({}, {"scale": 0.3}, {"softcap": 2.0})
    return Use([*(d.tame(shape, dtype) for shape in shapes), mask], attributes, opset=23)

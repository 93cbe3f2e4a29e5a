"""Small JAX programs, each for several element types, with inputs that include the edges of those types."""

import itertools
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

FLOATS = ("float16", "bfloat16", "float32", "float64")
SIGNED = ("int8", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = (*SIGNED, *UNSIGNED)
REALS = (*FLOATS, *INTEGERS)
COMPLEX = ("complex64",)
SOME = ("bool", "int8", "uint8", "uint32", "bfloat16", "float32")  # For ops that only move or pick elements.
SUMMED = ("int8", "uint8", "float16", "bfloat16", "float32", "complex64")

Input = Callable[[np.random.Generator, Any], np.ndarray]


@dataclass(frozen=True)
class Program:
    name: str
    function: Callable[..., Any]
    element: str
    makers: tuple[Input, ...]

    def inputs(self, seed: int) -> list[np.ndarray]:
        random = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        return [make(random, jnp.dtype(self.element)) for make in self.makers]


def edges(_: Any, dtype: Any) -> np.ndarray:
    """No subnormal number is among them, since XLA flushes those to zero."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).bits
        return np.array(
            [low, low + 1, 0, 1, 2, 3, 7, bits, high // 2 + 1, high - 1, high, *([-1, -7] if low else [])], dtype
        )
    if dtype.kind == "c":
        return np.array([1, -1, 1j, -2j, 0.5 + 0.25j, -3 + 4j, -0.75 - 2.5j, 1e-3 + 1e-3j, 10 - 0.5j], dtype)
    sizes = [0, 1e-3, 0.5, 1, 1.5, 2.5, 3, 20, 255.5, 300.7, 3e9, 1e19, float(jnp.finfo(dtype).max), np.inf]
    with np.errstate(over="ignore"):
        return np.array([np.nan, *sizes, *(-np.array(sizes))]).astype(dtype)


def left(random: Any, dtype: Any) -> np.ndarray:
    """With `right`, each pair of edges."""
    return np.repeat(values := edges(random, dtype), len(values))


def right(random: Any, dtype: Any) -> np.ndarray:
    return np.tile(values := edges(random, dtype), len(values))


def edgy(*shape: int) -> Input:
    return lambda random, dtype: random.choice(edges(random, dtype), shape)


def plain(*shape: int) -> Input:
    """Integers of the whole range, and floats of a few bits, so that sums are exact and ties are common."""

    def make(random: np.random.Generator, dtype: Any) -> np.ndarray:
        if dtype.kind in "iu":
            return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        if dtype.kind == "b":
            return random.random(shape) < 0.3
        real, imaginary = random.integers(-4, 5, (2, *shape)) / 2
        return np.array(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)

    return make


def ones(*shape: int) -> Input:
    return lambda _, dtype: np.ones(shape, dtype)


def given(values: Any, dtype: str | None = None) -> Input:
    """Without a type, those of the values that the program's type can hold."""
    return lambda _, own: np.array(values).astype(dtype or own)


def each(name: str, function: Callable[..., Any], elements: tuple[str, ...], *makers: Input) -> Iterator[Program]:
    return (Program(f"{name}/{element}", function, element, makers) for element in elements)


def named(module: Any, names: str, elements: tuple[str, ...], *makers: Input) -> Iterator[Program]:
    for name in names.split():
        yield from each(f"{module.__name__.split('.')[-1]}.{name}", getattr(module, name), elements, *makers)


def elementwise() -> Iterator[Program]:
    analytic = "exp expm1 log log1p sqrt rsqrt sin cos tan tanh logistic asin acos atan sinh cosh asinh acosh atanh"
    yield from named(lax, analytic, FLOATS + COMPLEX, edges)
    yield from named(
        lax, "exp2 cbrt floor ceil round is_finite erf erfc erf_inv lgamma digamma bessel_i1e", FLOATS, edges
    )
    yield from named(jnp, "abs sign negative square", REALS + COMPLEX, edges)
    yield from named(jnp, "rint trunc signbit isnan isinf nan_to_num frexp log2 reciprocal", FLOATS, edges)
    yield from named(jnp, "real imag conj angle", COMPLEX, edges)
    yield from named(jax.nn, "relu relu6 gelu silu softplus elu leaky_relu hard_swish log_sigmoid", FLOATS[:3], edges)
    yield from named(special, "ndtr logit", ("float32",), edges)
    yield from named(lax, "population_count clz bitwise_not", INTEGERS, edges)
    yield from named(lax, "add sub mul div", REALS + COMPLEX, left, right)
    yield from named(lax, "max min", ("bool", *REALS, *COMPLEX), left, right)
    yield from named(lax, "rem", REALS, left, right)
    yield from named(lax, "pow", FLOATS + COMPLEX, left, right)
    yield from named(lax, "atan2 nextafter", FLOATS, left, right)
    yield from named(lax, "shift_left shift_right_logical shift_right_arithmetic", INTEGERS, left, right)
    yield from named(jnp, "add multiply bitwise_and bitwise_xor", ("bool",), left, right)
    yield from named(jnp, "floor_divide mod power true_divide", ("int8", "int32", "uint8", "uint32"), left, right)
    yield from named(jnp, "fmax copysign hypot logaddexp mod", ("float16", "float32"), left, right)
    comparisons = (jnp.less, jnp.less_equal, jnp.greater, jnp.greater_equal, jnp.equal, jnp.not_equal)
    yield from each("compare", lambda x, y: [f(x, y) for f in comparisons], ("bool", *REALS, *COMPLEX), left, right)
    yield from each("clamp", lax.clamp, REALS, edgy(200), edgy(200), edgy(200))
    yield from each("clamp_scalars", lambda x, a, b: lax.clamp(a, x, b), REALS, edges, given(3), given(200))
    yield from each("select_n", lambda i, *xs: lax.select_n(i % 3, *xs), INTEGERS, *[plain(9)] * 4)
    yield from each("integer_pow", lambda x: x**3, REALS, edges)
    yield from each("pow_of_integer", lambda x, n: lax.pow(x, n), FLOATS, plain(5), given([-2, -1, 0, 1, 3], "int32"))
    for bits in ((5, 10), (8, 7), (4, 3), (2, 0)):
        yield from each(f"reduce_precision{bits}", lambda x, b=bits: lax.reduce_precision(x, *b), FLOATS, edges)


def conversions() -> Iterator[Program]:
    for target in ("bool", "int16", *REALS, *COMPLEX):
        yield from each(f"to_{target}", partial(lax.convert_element_type, new_dtype=target), ("bool", *REALS), edges)
    for target in ("int4", "uint4", "float8_e4m3fn", "float8_e5m2"):
        yield from each(
            f"through_{target}", lambda x, t=target: x.astype(t).astype(x.dtype), ("float32", "int8"), edges
        )
    yield from each(
        "constant_to_int", lambda x: x + jnp.array([np.nan, 1e10, -1e10]).astype(x.dtype), INTEGERS, ones(3)
    )
    yield from each("from_complex", lambda x: (x.astype(bool), x.real.astype("uint8")), COMPLEX, edges)
    for target in ("uint8", "int16", "uint32", "float32"):
        cast = partial(lax.bitcast_convert_type, new_dtype=target)
        yield from each(f"bitcast_to_{target}", cast, ("int32", "uint32", "float32"), plain(3, 4))
    yield from each("bitcast_wider", lambda x: lax.bitcast_convert_type(x, "uint32"), ("uint8", "int8"), plain(3, 4))
    yield from each("iota", lambda x: x + lax.broadcasted_iota(x.dtype, x.shape, 1), REALS + COMPLEX, ones(2, 300))

    def quantized_layer(x: Any, w: Any) -> Any:
        total = lax.dot(x, w, preferred_element_type=jnp.int32) - 3 * x.astype(jnp.int32).sum(1, keepdims=True)
        return jnp.round(total / 128).astype(x.dtype)

    yield from each("quantized_layer", quantized_layer, ("int8", "uint8"), plain(3, 8), plain(8, 4))


def products() -> Iterator[Program]:
    shapes = {
        "i,i": [(5,), (5,)],
        "ij,j": [(3, 5), (5,)],
        "i,ij": [(3,), (3, 5)],
        "ij,jk": [(3, 5), (5, 2)],
        "ji,kj->ik": [(5, 3), (2, 5)],
        "bij,bjk->bik": [(2, 3, 5), (2, 5, 4)],
        "ibjl,lkjb->bik": [(3, 2, 5, 2), (2, 4, 5, 2)],
        "i,j": [(3,), (4,)],
        "ij,jk->ik": [(2, 0), (0, 3)],
    }
    for spelling, (one, other) in shapes.items():
        operands = plain(*one), plain(*other)
        yield from each(f"einsum {spelling}", partial(jnp.einsum, spelling), ("bool", *SUMMED), *operands)
        for wide, elements in (("int32", ("int8", "uint8")), ("uint32", ("uint8",)), ("float32", SUMMED[:4])):
            product = partial(jnp.einsum, spelling, preferred_element_type=wide)
            yield from each(f"einsum {spelling} to {wide}", product, elements, *operands)
    mixed = partial(lax.dot, preferred_element_type=jnp.int32)
    yield from each("mixed_signs", lambda x, y: mixed(x, y.astype("int8")), ("uint8",), plain(3, 5), plain(5, 2))
    yield from each("mixed_floats", lambda x, y: lax.dot(x, y.astype("float32")), FLOATS[:2], plain(3, 5), plain(5, 2))
    narrowed = partial(lax.dot, preferred_element_type=jnp.bfloat16)
    yield from each("narrowed_product", narrowed, ("float32",), ones(2, 1024), ones(1024, 2))
    for algorithm in ("highest", "F32_F32_F32", "BF16_BF16_F32", "F16_F16_F16"):
        product = partial(lax.dot, precision=algorithm)
        yield from each(f"product {algorithm}", product, ("float32",), given([[1.001, 2.003]]), given([[3.007], [1]]))
    yield from each("long_product", jnp.dot, FLOATS, ones(4096), ones(4096))
    yield from each("long_matmul", jnp.matmul, FLOATS, ones(2, 2, 4096), ones(2, 4096, 2))
    yield from each("product_of_edges", jnp.matmul, FLOATS[2:], edgy(9, 1), edgy(1, 9))


def convolutions() -> Iterator[Program]:
    nhwc, image = {"dimension_numbers": ("NHWC", "HWIO", "NHWC")}, (2, 6, 5, 4)
    settings: dict[str, tuple[tuple[int, ...], tuple[int, ...], dict[str, Any]]] = {
        "nhwc": (image, (3, 2, 4, 3), nhwc),
        "nchw": ((2, 3, 6, 5), (4, 3, 3, 2), {"padding": "SAME", "window_strides": (2, 1)}),
        "0d": ((2, 3), (4, 3), {}),
        "1d": ((2, 3, 7), (4, 3, 2), {"rhs_dilation": (3,)}),
        "3d": ((1, 2, 3, 4, 3), (2, 2, 2, 2, 2), {"padding": "SAME"}),
        "odd_order": ((5, 2, 6, 3), (2, 4, 3, 3), {"dimension_numbers": ("WNHC", "WOIH", "CHNW")}),
        "transposed": (image, (3, 2, 4, 3), nhwc | {"lhs_dilation": (2, 3), "padding": ((2, 1), (0, 2))}),
        "cropped": (image, (3, 2, 4, 3), nhwc | {"padding": ((-1, 1), (0, -2))}),
        "cropped_transposed": (image, (3, 2, 4, 3), nhwc | {"lhs_dilation": (2, 2), "padding": ((-1, 1), (0, -3))}),
        "depthwise": (image, (3, 2, 1, 4), nhwc | {"feature_group_count": 4, "padding": "SAME"}),
        "depthwise_twice": (image, (3, 2, 1, 8), nhwc | {"feature_group_count": 4, "window_strides": (2, 2)}),
        "depthwise_nchw": ((2, 4, 6, 5), (8, 1, 3, 2), {"feature_group_count": 4}),
        "groups": (image, (3, 2, 2, 6), nhwc | {"feature_group_count": 2}),
        "batch_groups": ((4, 6, 5, 2), (3, 2, 2, 6), nhwc | {"batch_group_count": 2}),
        "too_large": (image, (7, 2, 4, 3), nhwc),
    }
    for name, (one, other, options) in settings.items():
        options = {"window_strides": (1,) * (len(one) - 2), "padding": "VALID"} | options
        convolve, operands = partial(lax.conv_general_dilated, **options), (plain(*one), plain(*other))
        yield from each(f"conv_{name}", convolve, SUMMED[:2], *operands)
        yield from each(
            f"conv_{name}_to_int32", partial(convolve, preferred_element_type="int32"), SUMMED[:2], *operands
        )
        if name == "cropped":  # On floats, XLA's own result is wrong.
            continue
        yield from each(f"conv_{name}", convolve, SUMMED[2:], *operands)
        gradient = jax.grad(lambda x, w, f=convolve: (f(x, w) ** 2).sum(), (0, 1))
        yield from each(f"conv_{name}_gradient", gradient, ("float32",), *operands)
    long = partial(lax.conv, window_strides=(1,), padding="VALID")
    yield from each("long_conv", long, FLOATS, ones(1, 1024, 5), ones(2, 1024, 4))
    yield from each("convolve", jnp.convolve, ("float32",), plain(7), plain(3))


def reductions() -> Iterator[Program]:
    for name in ("sum", "prod", "max", "min", "argmax", "argmin", "any", "all", "cumsum", "cumprod", "mean"):
        is_picking = name.endswith(("max", "min", "any", "all"))
        reduce = partial(getattr(jnp, name), axis=1)
        yield from each(name, reduce, ("bool", *REALS), edgy(30, 3) if is_picking else plain(4, 5))
    for name in ("cummax", "cummin"):
        yield from each(name, partial(getattr(lax, name), axis=1, reverse=True), REALS, edgy(20, 4))
    yield from each("empty_sum", lambda x: (x.sum(0), x.sum(1), x.max(0, initial=3)), SOME[1:], plain(0, 3))
    yield from each("no_axes", lambda x: lax.reduce_sum(x, ()), SOME[1:], plain(3))
    yield from each("long_sum", lambda x: lax.reduce_sum(x, (1,)), FLOATS, ones(2, 4096))
    yield from each("long_mean", jnp.mean, FLOATS, ones(70000))
    yield from each("long_cumsum", lambda x: jnp.cumsum(x)[-1], FLOATS, ones(2560))
    yield from each("bias_gradient", jax.grad(lambda b, x: (x + b).sum()), FLOATS, ones(2), ones(4096, 2))
    yield from each("xor", lambda x: lax.reduce_xor(x, (0,)), ("bool", "uint8"), plain(5, 3))
    yield from named(jnp, "var median nanmax nansum", FLOATS[:3], plain(4, 5))
    yield from named(jax.nn, "softmax log_softmax", FLOATS, edgy(30, 3))
    yield from each("logsumexp", partial(special.logsumexp, axis=1), FLOATS, edgy(30, 3))
    yield from each("cumlogsumexp", lax.cumlogsumexp, ("float32",), plain(6))
    for causal in (False, True):
        attend = partial(jax.nn.dot_product_attention, scale=0.3, is_causal=causal)
        yield from each(f"attention_{causal}", attend, FLOATS[1:3], plain(1, 5, 4, 4), *[plain(1, 5, 2, 4)] * 2)


def pools() -> Iterator[Program]:
    windows: dict[str, tuple[tuple[int, ...], tuple[Any, ...]]] = {
        "nhwc": ((2, 6, 6, 3), ((1, 2, 2, 1), (1, 2, 2, 1), "VALID")),
        "overlapping": ((1, 7, 6, 2), ((1, 3, 3, 1), (1, 2, 2, 1), "SAME")),
        "nchw": ((1, 2, 7, 6), ((1, 1, 3, 2), (1, 1, 1, 2), "VALID")),
        "3d": ((1, 4, 5, 4, 2), ((1, 2, 3, 2, 1), (1, 2, 1, 2, 1), "VALID")),
        "padded": ((7,), ((3,), (2,), ((3, 4),))),
        "cropped": ((9,), ((3,), (2,), ((-1, -1),))),
        "dilated": ((1, 7, 7, 1), ((1, 2, 2, 1), (1, 1, 2, 1), "VALID", None, (1, 2, 3, 1))),
        "spread": ((4, 3), ((2, 2), (1, 1), "VALID", (2, 3))),
        "skipping": ((8, 5), ((2, 1), (3, 2), "VALID")),
        "too_large": ((2, 3), ((3, 1), (1, 1), "VALID")),
    }

    def pool(operator: Any, window: tuple[Any, ...], x: Any) -> Any:
        low, high = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if x.dtype.kind in "iu" else (-np.inf, np.inf)
        start = {lax.max: low, lax.min: high, lax.add: 0}[operator]
        return lax.reduce_window(x, np.array(start, x.dtype), operator, *window)

    for (name, (shape, window)), operator in itertools.product(windows.items(), (lax.max, lax.min, lax.add)):
        pooled, label = partial(pool, operator, window), f"{operator.__name__}_pool_{name}"
        yield from each(label, pooled, SUMMED[:5], (plain if operator is lax.add else edgy)(*shape))
        gradient = jax.grad(lambda x, f=pooled: (jnp.clip(y := f(x), -9, 9) * (1 + jnp.arange(y.shape[-1]))).sum())
        yield from each(f"{label}_gradient", gradient, ("bfloat16", "float32"), plain(*shape))
    halved = partial(pool, lax.max, ((2,), (2,), "VALID"))
    yield from each("pool_gradient_of_edges", lambda x: jax.vjp(halved, x)[1](jnp.ones(40, x.dtype)), FLOATS, edgy(80))
    yield from each("pool_tangent", lambda x, t: jax.jvp(halved, (x,), (t,)), FLOATS[:3], plain(20), plain(20))
    yield from each("long_pool", partial(pool, lax.add, ((4096,), (1,), "VALID")), ("float16",), ones(4097))


def indexing() -> Iterator[Program]:
    wild = given([0, 3, -1, 3, 7, -9, 200, 2**31 - 1], "int32")
    for mode in ("clip", "fill"):
        yield from each(f"take_{mode}", lambda x, i, m=mode: jnp.take(x, i, 1, mode=m), SOME, plain(2, 5, 3), wild)
    for name, mode in itertools.product(("add", "mul", "max", "min"), ("drop", "clip")):
        update = lambda x, i, y, n=name, m=mode: getattr(x.at[i], n)(y, mode=m)  # noqa: E731
        yield from each(f"at_{name}_{mode}", update, SOME, plain(5, 2), wild, plain(8, 2))
    yield from each("at_set", lambda x, i, y: x.at[i].set(y), SOME, plain(5), given([4, 9, 0], "int32"), plain(3))
    rows, picks = plain(3, 5), given([[4, 0], [1, 2], [2, 3]], "int32")
    yield from each("take_along_axis", lambda x, i: jnp.take_along_axis(x, i, 1), SOME, rows, picks)
    yield from each("mapped_gather", jax.vmap(lambda x, i: x[i]), SOME, rows, picks)
    yield from each("mapped_gather_of_columns", jax.vmap(lambda x, i: x[i], (1, 0)), SOME, plain(5, 3), picks)
    yield from each("mapped_scatter", jax.vmap(lambda x, i: x.at[i].set(x[:2])), SOME, rows, picks)
    yield from each("mapped_slice", jax.vmap(lambda x, i: lax.dynamic_slice(x, i[:1], (2,))), SOME, rows, picks)
    yield from each("gather_of_pairs", lambda x, i: x[i[:, 0], :, i[:, 1]], SOME, plain(5, 2, 4), picks)
    yield from each("gather_gradient", jax.grad(lambda x, i: (x[i] ** 2).sum()), FLOATS, plain(5, 2), picks)
    yield from each("segment_sum", lambda x: jax.ops.segment_sum(x, jnp.zeros(1024, int), 2), FLOATS, ones(1024))

    table = np.arange(300, dtype=np.float32)
    numbers = lax.GatherDimensionNumbers((1,), (), (0,))
    for mode in ("clip", "promise_in_bounds"):
        gather = lambda t, i, m=mode: lax.gather(t, i[:, None], numbers, (2,), mode=m)  # noqa: E731
        yield from each(f"gather_{mode}_by", gather, INTEGERS, given(table, "float32"), edges)
    by = given(table, "float32"), edges
    sliced = lambda t, i: [lax.dynamic_slice(t, (at,), (2,), allow_negative_indices=False) for at in i]  # noqa: E731
    yield from each("dynamic_slice_by", sliced, INTEGERS, *by)
    updated = lambda t, i: [lax.dynamic_update_slice(t, -t[1:3], (at,), allow_negative_indices=False) for at in i]  # noqa: E731
    yield from each("dynamic_update_by", updated, INTEGERS, *by)
    windows = lax.ScatterDimensionNumbers((), (0,), (0,))
    yield from each(
        "scatter_by", lambda t, i: lax.scatter_add(t, i[:, None], t[1 : len(i) + 1], windows), INTEGERS, *by
    )


def moves() -> Iterator[Program]:
    for padding in ((1, 2, 0), (1, 0, 2), (-1, -2, 0), (-3, 2, 1), (2, -3, 2), (-6, 3, 0)):
        yield from each(f"pad{padding}", lambda x, p=padding: lax.pad(x, x[0, 0], (p, (0, 1, 0))), SOME, plain(5, 2))
    for mode in ("edge", "reflect", "wrap"):
        yield from each(f"pad_{mode}", partial(jnp.pad, pad_width=(2, 4), mode=mode), SOME[2:4], plain(3, 2))
    yield from each("slices", lambda x: (x[::-2, 1::3], x[2:2], x.T.reshape(-1), jnp.roll(x, 2)), SOME, plain(5, 7))
    yield from each("reshape_in_order", lambda x: lax.reshape(x, (4, 6), (2, 0, 1)), SOME, plain(2, 3, 4))
    yield from each(
        "joins", lambda x: (jnp.concatenate([x, x[:0], x]), jnp.tile(x, (2, 2)), jnp.tril(x)), SOME, plain(2, 3)
    )
    yield from each("constants", lambda x: (x, np.array([200, 1]).astype(x.dtype), jnp.full(3, x[0])), SOME, plain(2))
    yield from named(jnp, "sort argsort", ("bool", *REALS, *COMPLEX), edgy(3, 17))
    yield from each("sort_down", partial(jnp.argsort, axis=0, descending=True), SOME, edgy(17, 2))
    yield from each("top_k", lambda x: lax.top_k(x, 5), REALS, edgy(4, 17))
    yield from each("searchsorted", lambda x, y: jnp.searchsorted(jnp.sort(x), y), SOME[1:], edgy(9), edges)
    yield from each("unique", partial(jnp.unique, size=6), SOME, edgy(9))
    yield from each("one_hot", lambda i: jax.nn.one_hot(i, 4), INTEGERS, edges)
    for method in ("nearest", "linear", "cubic"):
        yield from each(
            f"resize_{method}", partial(jax.image.resize, shape=(5, 3), method=method), FLOATS[2:3], plain(3, 6)
        )


def control() -> Iterator[Program]:
    yield from each(
        "scan", lambda x: lax.scan(lambda c, y: (lax.max(c, y), c), x[0], x, reverse=True), SOME, plain(5, 2)
    )
    counted = lambda a, b: lax.fori_loop(a, b, lambda i, c: c + i.astype("int32"), jnp.int32(0))  # noqa: E731
    yield from each("fori", counted, INTEGERS, given(120), given(135))
    yield from each("while", lambda x: lax.while_loop(lambda v: v > 9, lambda v: v // 3, x), UNSIGNED, given(250))
    arms = (lambda x: x + 1, lambda x: x * 2, lambda x: x // 2)
    yield from each("switch", lambda i: [lax.switch(at, arms, i) for at in i[::3]], INTEGERS, edges)
    yield from each("cond", lambda x: lax.cond(x[0] > x[1], jnp.flip, jnp.sort, x), SOME, plain(4))
    yield from each("associative_scan", partial(lax.associative_scan, lax.max), SOME, edgy(7))
    seed = given(7, "uint32")
    for kind in ("threefry2x32", "rbg"):
        bits = lambda s, k=kind: jax.random.bits(jax.random.key(s, impl=k), (7,), "uint32")  # noqa: E731
        yield from each(f"random_bits_{kind}", bits, ("uint32",), seed)
    for name in ("uniform", "normal"):
        draw = lambda s, x, n=name: getattr(jax.random, n)(jax.random.key(s), (9,), x.dtype)  # noqa: E731
        yield from each(f"random_{name}", draw, FLOATS[:3], seed, ones())
    yield from each("randint", lambda s: jax.random.randint(jax.random.key(s), (9,), -5, 1000), ("uint32",), seed)
    for algorithm, shape in itertools.product(lax.RandomAlgorithm, ((5,), (2, 3), (3, 4))):
        generate = lambda k, x, a=algorithm, s=shape: lax.rng_bit_generator(k, s, x.dtype, a)  # noqa: E731
        yield from each(f"{algorithm.name}{shape}", generate, UNSIGNED, given([1, 2, 3, 4], "uint32"), ones())
    yield from each("fft", jnp.fft.fft, COMPLEX, plain(4))
    yield from each("solve", jnp.linalg.solve, ("float32",), given(np.eye(2)), plain(2))


def programs() -> list[Program]:
    groups = (elementwise, conversions, products, convolutions, reductions, pools, indexing, moves, control)
    return [program for group in groups for program in group()]

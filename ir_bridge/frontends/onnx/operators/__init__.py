"""One function for each ONNX operator, by topic. Importing a module registers its lowerings."""

from ir_bridge.frontends.onnx.operators import (  # noqa: F401
    control,
    convolutions,
    indexing,
    microsoft,
    microsoft_attention,
    normalizations,
    pointwise,
    pools,
    products,
    quantized,
    recurrent,
    reductions,
    resizing,
    sampling,
    searches,
    sequences,
    shaping,
    signals,
)

# These are lowered as the functions by which ONNX defines them.
EXPANDED = frozenset(
    {"Attention", "CausalConvWithState", "CenterCropPad", "GeGLU", "GroupedMatMul", "LinearAttention"}
    | {"BlackmanWindow", "HammingWindow", "HannWindow", "RotaryEmbedding", "SwiGLU"}
    | {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"}
)
# These allow for integers of 4 bits.
TAKE_PACKED = frozenset(
    {"Cast", "CastLike", "DequantizeLinear", "Gather", "Identity", "QuantizeLinear", "Reshape", "Shape", "Transpose"}
)


def why_not(operator: str) -> str:
    if operator.startswith(("Random", "Bernoulli", "Multinomial")):
        return "it draws random numbers, which the program would have to get as an input"
    return "there is no lowering for it"

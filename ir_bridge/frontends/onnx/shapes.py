"""ONNX's shape inference stops where a model computes a shape with an operator that it cannot follow, such as Mod."""

import math
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

_MOST_ELEMENTS = 64  # Of a tensor that may be a shape.
_ON_SHAPES = frozenset(
    {"Add", "Cast", "Concat", "Constant", "ConstantOfShape", "Div", "Equal", "Expand", "Gather", "Identity", "Max"}
    | {
        "Min",
        "Mod",
        "Mul",
        "Neg",
        "Not",
        "Reshape",
        "Shape",
        "Slice",
        "Squeeze",
        "Sub",
        "Transpose",
        "Unsqueeze",
        "Where",
    }
)
_EXACT = (onnx.TensorProto.INT64, onnx.TensorProto.INT32, onnx.TensorProto.BOOL)


def with_shapes(model: Any) -> Any:
    """Infer shapes and compute the small integer tensors that are then known, until that gives nothing new."""
    while True:
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        if all(_static_shape(value) is not None for value in model.graph.value_info) or not _fold(model):
            return model


def without_rank(model: Any) -> list[str]:
    """The tensors of unknown rank that some node reads."""
    read = {name for node in model.graph.node for name in node.input}
    tensors = (value for value in (*model.graph.input, *model.graph.value_info) if value.type.HasField("tensor_type"))
    return [value.name for value in tensors if value.name in read and not value.type.tensor_type.HasField("shape")]


def _static_shape(value: Any) -> list[int] | None:
    kind = value.type.tensor_type
    is_static = kind.HasField("shape") and all(size.HasField("dim_value") for size in kind.shape.dim)
    return [size.dim_value for size in kind.shape.dim] if is_static else None


def _fold(model: Any) -> bool:
    graph, opsets = model.graph, {opset.domain: opset.version for opset in model.opset_import}
    values = {value.name: value for value in (*graph.input, *graph.value_info)}
    small = (t for t in graph.initializer if t.data_type in _EXACT and math.prod(t.dims) <= _MOST_ELEMENTS)
    known, has_folded = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in small}, False
    for node in graph.node:
        if node.domain or node.op_type not in _ON_SHAPES or (result := values.get(node.output[0])) is None:
            continue
        if result.type.tensor_type.elem_type not in _EXACT or math.prod(_static_shape(result) or ()) > _MOST_ELEMENTS:
            continue
        given = {name: known.get(name) for name in node.input if name}
        if node.op_type == "Shape" and node.input[0] in values:
            shape = _static_shape(values[node.input[0]])
            given[node.input[0]] = None if shape is None else np.broadcast_to(0, shape)
        if any(array is None for array in given.values()):
            continue
        (array,) = ReferenceEvaluator(node, opsets=opsets).run(None, given)
        if array.size <= _MOST_ELEMENTS:
            known[result.name] = array = np.asarray(array)
            if node.op_type != "Constant":
                tensor = onnx.numpy_helper.from_array(array)
                node.CopyFrom(onnx.helper.make_node("Constant", [], [result.name], node.name, value=tensor))
                has_folded = True
    return has_folded

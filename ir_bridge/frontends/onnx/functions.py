"""ONNX defines some operators by others."""

from typing import Any

import onnx

from ir_bridge.frontends.onnx.errors import require
from ir_bridge.frontends.onnx.nodes import Node
from ir_bridge.frontends.onnx.tensors import Tensor


def expansion(node: Node) -> Any:
    """The function that the node stands for, with the values of its attributes in the place of references to them."""
    schema, function = onnx.defs.get_schema(node.operator, node.opset), onnx.FunctionProto()
    if schema.has_function:
        body = schema.get_function_with_opset_version(max(schema.function_opset_versions))
    else:
        types = [_type(x).SerializeToString() for x in node.inputs]
        version = max(schema.context_dependent_function_opset_versions)
        body = schema.get_context_dependent_function_with_opset_version(version, node.proto.SerializeToString(), types)
    function.ParseFromString(body)
    require(function.node, "ONNX does not define it for these inputs and attributes")
    defaults = {name: own.default_value for name, own in schema.attributes.items() if own.default_value.type}
    _bind(function.node, defaults | {attribute.name: attribute for attribute in node.proto.attribute})
    return function


def _type(x: object) -> Any:
    if not isinstance(x, Tensor):
        return onnx.TypeProto()
    return onnx.helper.make_tensor_type_proto(x.element.code, [n if isinstance(n, int) else None for n in x.shape])


def _bind(nodes: Any, given: dict[str, Any]) -> None:
    for node in nodes:
        for attribute in list(node.attribute):
            name, reference = attribute.name, attribute.ref_attr_name
            if reference in given:
                attribute.CopyFrom(given[reference])
                attribute.name = name
            elif reference:
                node.attribute.remove(attribute)
            elif attribute.HasField("g"):
                _bind(attribute.g.node, given)

"""Lower a graph node by node. Only what a lowering reads is taken: anything else is refused by name."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import onnx

from ir_bridge.frontends.onnx import operators, sizes
from ir_bridge.frontends.onnx import writer as w
from ir_bridge.frontends.onnx.elements import element_of
from ir_bridge.frontends.onnx.errors import Unsupported, require
from ir_bridge.frontends.onnx.functions import expansion
from ir_bridge.frontends.onnx.nodes import LOWERINGS, Node, Value, as_declared, constant, declared_shape
from ir_bridge.frontends.onnx.tensors import Tensor, conformed, measured, type_of

NEWEST_OPSET = 29  # A later one may give an operator another meaning.

Scope = ChainMap[str, Any]  # By name: a value, an initializer that nothing has read yet, or why an input has none.


class Refusal(Exception):
    def __init__(self, subject: str, reason: str) -> None:
        super().__init__(f"cannot import {subject}: {reason}")
        self.reason = reason


def main_function(graph: Any, opsets: Mapping[str, int]) -> str:
    weights = {tensor.name for tensor in graph.initializer}
    dimensions: dict[str, sizes.Size] = {}
    scope: Scope = ChainMap({tensor.name: tensor for tensor in graph.initializer})
    arguments, problems = [], []
    for info in (info for info in graph.input if info.name not in weights):
        try:
            argument, scope[info.name] = _argument(info, dimensions)
        except Unsupported as error:
            scope[info.name] = Unsupported(f"for its input {info.name!r}, {error}")  # The first reader is refused.
            problems.append(Refusal(f"the ONNX model's input {info.name!r}", str(error)))
        else:
            arguments.append(argument)
    _lower_nodes(graph.node, scope, opsets)
    if problems:
        raise problems[0]
    results = []
    for info in graph.output:
        try:
            results.append(_result(info, _look_up(scope, info.name)))
        except Unsupported as error:
            makers = "".join(f" of the operator {_title(node)}" for node in graph.node if info.name in node.output)
            raise Refusal(f"the ONNX model's output {info.name!r}{makers}", str(error)) from None
    types = [kind for _, kind in results]
    w.terminate("return", (name for name, _ in results), types)
    return f"func.func @main({', '.join(arguments)}) -> ({', '.join(types)}) {{\n{w.current().entry}\n}}"


def _argument(info: Any, dimensions: dict[str, sizes.Size]) -> tuple[str, Tensor]:
    require(info.type.HasField("tensor_type"), "only tensors are supported")
    declared = info.type.tensor_type
    require(declared.HasField("shape"), "the rank is unknown")
    element, name = element_of(declared.elem_type), w.fresh()
    require(not element.is_packed, f"only weights and inner tensors may have the element type {element.name}")
    shape = declared_shape(info)
    kind = "tensor<" + "".join("?x" if size is None else f"{size}x" for size in shape)
    outer, inner = f"{kind}{'u' * (element.kind == 'u')}{element.text}>", f"{kind}{element.text}>"
    signless = name if outer == inner else w.value(f"tensor.bitcast {name} : {outer} to {inner}")
    x = measured(signless, shape, element, is_from_data=False)
    # Exporters write "?" and the like for sizes that have nothing to do with each other.
    names = (size.dim_param if size.dim_param not in ("?", "*", "-1", "None") else "" for size in declared.shape.dim)
    shared = [dimensions.setdefault(key, size) if key else size for key, size in zip(names, x.shape, strict=True)]
    return f"{name}: {outer}", conformed(x, shared)


def _result(info: Any, x: Value) -> tuple[str, str]:
    if isinstance(x, tuple):
        raise Unsupported("it is no tensor")
    declared, element = info.type.tensor_type, x.element
    require(info.type.HasField("tensor_type"), "it is no tensor")
    require(not element.is_packed, f"only weights and inner tensors may have the element type {element.name}")
    require(
        declared.elem_type in (0, element.code), f"it is declared with another element type than its {element.name}"
    )
    x = as_declared(x, info)
    if element.kind != "u":
        return x.name, x.type
    unsigned = type_of(x.shape, f"u{element.text}")
    return w.value(f"tensor.bitcast {x.name} : {x.type} to {unsigned}"), unsigned


def _lower_subgraph(outer: Scope, opsets: Mapping[str, int], graph: Any, arguments: Sequence[Value]) -> list[Value]:
    scope = outer.new_child({tensor.name: tensor for tensor in graph.initializer})
    scope.update(zip((info.name for info in graph.input if info.name not in scope.maps[0]), arguments, strict=True))
    _lower_nodes(graph.node, scope, opsets)
    return [_look_up(scope, info.name) for info in graph.output]


def _lower_nodes(protos: Sequence[Any], scope: Scope, opsets: Mapping[str, int]) -> None:
    writer = w.current()
    outer = writer.origin
    for proto in protos:
        writer.origin = _title(proto)
        try:
            inputs = [_look_up(scope, name) if name else None for name in proto.input]
            node = Node(proto, opsets[proto.domain], inputs, partial(_lower_subgraph, scope, opsets))
            outputs = _lower(node, opsets)
            for slot, name in enumerate(proto.output):
                if name:
                    require(slot < len(outputs) and outputs[slot] is not None, f"its output {slot} is not supported")
                    scope[name] = outputs[slot]
        except Unsupported as error:
            raise Refusal(f"the ONNX operator {_title(proto)}", str(error)) from None
        except (ArithmeticError, IndexError, ValueError) as error:  # ONNX's checker looks at no rank and no length.
            reason = f"the ranks or sizes of its inputs and attributes do not fit each other ({error})"
            raise Refusal(f"the ONNX operator {_title(proto)}", reason) from None
    writer.origin = outer


def _lower(node: Node, opsets: Mapping[str, int]) -> list[Any]:
    name = f"{node.proto.domain}.{node.operator}".removeprefix(".")
    require(name in LOWERINGS or name in operators.EXPANDED, operators.why_not(name))
    if not node.proto.domain and onnx.defs.has(name):
        schema = onnx.defs.get_schema(name, node.opset)
        require(schema.since_version <= NEWEST_OPSET, f"its form of opset {schema.since_version} is not supported")
        _check_types(node, schema)
    if name in operators.EXPANDED:
        return _lower_expansion(node, opsets)
    outputs = LOWERINGS[name](node)
    if unread := node.unread():
        raise Unsupported(f"its {unread[0]} is not supported")
    return outputs if isinstance(outputs, list) else [outputs]


def _lower_expansion(node: Node, opsets: Mapping[str, int]) -> list[Any]:
    function = expansion(node)
    scope: Scope = ChainMap(dict.fromkeys(function.input) | dict(zip(function.input, node.inputs, strict=False)))
    try:
        _lower_nodes(function.node, scope, {**opsets, **{own.domain: own.version for own in function.opset_import}})
    except Refusal as refusal:
        raise Unsupported(f"in its definition by other operators, {refusal.reason}") from None
    return [scope.get(name) for name in function.output]


def _check_types(node: Node, schema: Any) -> None:
    """Another width than ONNX allows does no harm, but an integer for a float does."""
    bound: dict[str, Any] = {}
    for slot, x in enumerate(node.inputs):
        if isinstance(x, Tensor):
            formal, name = schema.inputs[min(slot, len(schema.inputs) - 1)], x.element.name
            family = "bool" if x.element.kind == "b" else "float" if x.element.is_float else "int"
            is_allowed = any(family in allowed for allowed in formal.types)
            if x.element.is_packed:
                is_allowed = node.operator in operators.TAKE_PACKED
            require(is_allowed, f"its input '{formal.name}' cannot have the element type {name}")
            first = bound.setdefault(formal.type_str, name) if formal.is_homogeneous else name
            require(first == name, f"its inputs must have one element type, not {first} and {name}")


def _look_up(scope: Scope, name: str) -> Any:
    require(name in scope, f"nothing gives {name!r} as a dense tensor")
    owner = next(names for names in scope.maps if name in names)
    if isinstance(owner[name], Unsupported):
        raise owner[name]
    if isinstance(owner[name], onnx.TensorProto):
        owner[name] = constant(owner[name])
    return owner[name]


def _title(proto: Any) -> str:
    return f"'{proto.op_type}' (node {proto.name!r})" if proto.name else f"'{proto.op_type}'"

"""A node as its lowering sees it. It notes what is read, since whatever is not read makes the node a refusal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx

from ir_bridge.frontends.onnx.elements import element_of
from ir_bridge.frontends.onnx.errors import Unsupported, require
from ir_bridge.frontends.onnx.sizes import Size, is_from_data
from ir_bridge.frontends.onnx.tensors import Tensor, conformed, known

Value = Tensor | tuple[Tensor, ...]  # The latter is a sequence, whose length is always known.
Outputs = Tensor | list[Any]  # In their order. One that is not wanted may be None, or be left off.

_REQUIRED: Any = object()


@dataclass
class Node:
    proto: Any
    opset: int
    inputs: list[Value | None]
    lower_graph: Callable[[Any, Sequence[Value]], list[Value]]  # For a graph among its attributes.
    read: set[int | str] = field(default_factory=set)

    @property
    def operator(self) -> str:
        return str(self.proto.op_type)

    def __getitem__(self, slot: int) -> Tensor:
        if (tensor := self.optional(slot)) is None:
            raise Unsupported(f"its input {slot} is missing")
        return tensor

    def optional(self, slot: int) -> Tensor | None:
        if isinstance(value := self.value(slot), tuple):
            raise Unsupported(f"its input {slot} is a sequence")
        return value

    def value(self, slot: int) -> Value | None:
        self.read.add(slot)
        return self.inputs[slot] if slot < len(self.inputs) else None

    def tensors(self, first: int = 0) -> list[Tensor]:
        return [self[slot] for slot in range(first, len(self.inputs))]

    def wants(self, slot: int) -> bool:
        return slot < len(self.proto.output) and bool(self.proto.output[slot])

    def get(self, name: str, default: Any = _REQUIRED) -> Any:
        self.read.add(name)
        for attribute in self.proto.attribute:
            if attribute.name == name:
                return _decoded(onnx.helper.get_attribute_value(attribute))
        require(default is not _REQUIRED, f"its attribute '{name}' is missing")
        return default

    def choice(self, name: str, *allowed: Any) -> Any:
        """The first is the default."""
        chosen = self.get(name, allowed[0])
        require(chosen in allowed, f"{name} = {chosen!r} is not supported")
        return chosen

    def ignore(self, *names: int | str) -> None:
        """Inputs or attributes that have no bearing on the result."""
        self.read.update(names)

    def axis(self, rank: int, default: Any = _REQUIRED, name: str = "axis") -> int:
        return axis_of(self.get(name, default), rank)

    def sizes(self, name: str, slot: int) -> list[Size] | None:
        """A list that is an attribute in older opsets, and an input in later ones."""
        if (tensor := self.optional(slot)) is not None:
            return tensor.sizes()
        numbers = self.get(name, None)
        return [numbers] if isinstance(numbers, int) else numbers

    def unread(self) -> list[str]:
        attributes = [f"attribute '{a.name}'" for a in self.proto.attribute if a.name not in self.read]
        return attributes + [f"input {i}" for i, x in enumerate(self.inputs) if x is not None and i not in self.read]


Lowering = Callable[[Node], Outputs]
LOWERINGS: dict[str, Lowering] = {}  # By the operator's name, after its domain unless that is ONNX's own.


def lowers(*operators: str) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(operators, lowering))
        return lowering

    return register


def axis_of(axis: Size, rank: int) -> int:
    if not isinstance(axis, int):
        raise Unsupported("its axis must be a constant")
    require(-rank <= axis < rank, f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank


def constant(proto: Any) -> Tensor:
    element = element_of(proto.data_type)
    return known(onnx.numpy_helper.to_array(proto).astype(element.dtype, copy=False), element)


def declared_shape(info: Any) -> list[int | None]:
    return [
        n.dim_value if n.HasField("dim_value") and n.dim_value >= 0 else None for n in info.type.tensor_type.shape.dim
    ]


def as_declared(x: Tensor, info: Any) -> Tensor:
    """The model's word counts only for sizes that the shapes of its inputs leave open. The run checks it."""
    if len(shape := declared_shape(info)) != x.rank:
        return x
    return conformed(
        x, [n if n is not None and is_from_data(own) else own for own, n in zip(x.shape, shape, strict=True)]
    )


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(entry) for entry in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value

"""What we need to know of a `.tflite` file: its operators and their tensors."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf, prod
from typing import Any

import numpy as np
import tflite
from flatbuffers.builder import OffsetArithmeticError
from numpy.typing import NDArray

from ir_bridge.ir.errors import BufferizeError

_TYPES = {number: name.lower() for name, number in vars(tflite.TensorType).items() if name.isupper()}
_OPTIONS = {number: name for name, number in vars(tflite.BuiltinOptions).items() if isinstance(number, int)}
_READABLE = ("float32", "float16", "int8", "uint8", "int16", "int32", "int64")


@dataclass(eq=False)
class Tensor:
    shape: tuple[int, ...]
    kind: str  # As NumPy names it.
    scale: float  # The first one, or 0 unless it is quantized.
    zero: int
    values: NDArray[Any] | None
    table: Any  # In the file.


@dataclass(eq=False)
class Operator:
    name: str
    number: int  # In the file, from 1 on.
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    options: dict[str, Any]  # Its numbers and flags, by the schema's names.
    table: Any

    @property
    def input(self) -> Tensor | None:
        return next(iter(self.inputs), None)


@dataclass
class Graph:
    tensors: list[Tensor]
    operators: list[Operator]
    inputs: list[Tensor]
    outputs: list[Tensor]
    table: Any


@dataclass
class Model:
    contents: bytes
    graphs: list[Graph]
    table: Any


def read_model(contents: bytes, name: str) -> Model:
    with reading(contents, name):
        _require(contents[4:8] == b"TFL3", "it does not start as one does")
        root, graphs = tflite.Model.GetRootAs(contents), list[Graph]()
        for number in range(root.SubgraphsLength()):
            graphs.append(_graph(root, root.Subgraphs(number), sum(len(graph.operators) for graph in graphs)))
        _require(bool(graphs and graphs[0].outputs), "it has no outputs")
        is_apart = any(root.Buffers(number).Offset() > 1 for number in range(root.BuffersLength()))
    if is_apart:
        hint = "export it without `use_buffer_offset`"
        raise BufferizeError("this TFLite model keeps its weights behind its FlatBuffer", name, hint)
    return Model(contents, graphs, root)


@contextmanager
def reading(contents: bytes, name: str) -> Iterator[None]:
    """FlatBuffers checks nothing, so damage shows as whatever a wild offset causes."""
    try:
        yield
    except (struct.error, IndexError, ValueError, TypeError, AttributeError, OffsetArithmeticError, _Damage) as error:
        reason = str(error) if isinstance(error, _Damage) else "a part of it points outside the file"
        hint = "copy or export it again"
        if contents.startswith(b"version https://git-lfs"):
            reason, hint = "it is a Git LFS pointer", "fetch the model with `git lfs pull`"
        raise BufferizeError(f"this is no TFLite model, or a damaged one: {reason}", name, hint) from None


class _Damage(Exception):
    pass


def _require(holds: bool, reason: str) -> None:
    if not holds:
        raise _Damage(reason)


def _graph(root: Any, table: Any, earlier: int) -> Graph:
    for number in range(root.BuffersLength()):
        root.Buffers(number).DataAsNumpy()
    tensors = [_tensor(root, table.Tensors(number)) for number in range(table.TensorsLength())]

    def listed(owner: Any, field: str) -> list[Any]:
        numbers = [getattr(owner, field)(slot) for slot in range(getattr(owner, f"{field}Length")())]
        least = -1 if owner is not table and field == "Inputs" else 0
        _require(all(least <= number < len(tensors) for number in numbers), "it refers to a tensor that it lacks")
        return [None if number < 0 else tensors[number] for number in numbers]

    operators = []
    for number in range(table.OperatorsLength()):
        own = table.Operators(number)
        _require(own.OpcodeIndex() < root.OperatorCodesLength(), "it refers to an operator that it lacks")
        code = root.OperatorCodes(own.OpcodeIndex())
        builtin = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        name = tflite.BUILTIN_OPCODE2NAME.get(builtin, f"number {builtin}")
        name = f"CUSTOM ({(code.CustomCode() or b'').decode(errors='replace')!r})" if name == "CUSTOM" else name
        inputs, outputs = listed(own, "Inputs"), listed(own, "Outputs")
        operators.append(Operator(name, earlier + number + 1, inputs, outputs, _options(own), own))
    return Graph(tensors, operators, listed(table, "Inputs"), listed(table, "Outputs"), table)


def _tensor(root: Any, table: Any) -> Tensor:
    shape = tuple(table.Shape(axis) for axis in range(table.ShapeLength()))
    _require(table.Type() in _TYPES and min(shape, default=0) >= 0, "a tensor has no valid type")
    _require(table.Buffer() < root.BuffersLength(), "it refers to weights that it lacks")
    kind, data, values = _TYPES[table.Type()], root.Buffers(table.Buffer()), None
    if data.DataLength() and kind in _READABLE and table.Sparsity() is None:
        _require(data.DataLength() == prod(shape) * np.dtype(kind).itemsize, "some weights do not fit their shape")
        values = data.DataAsNumpy().view(kind).reshape(shape)
    quantization = table.Quantization()
    if quantization is None or not quantization.ScaleLength() or kind.startswith("float"):
        return Tensor(shape, kind, 0, 0, values, table)
    _require(all(0 <= scale < inf for scale in quantization.ScaleAsNumpy()), "a scale is no positive number")
    return Tensor(shape, kind, quantization.Scale(0), quantization.ZeroPoint(0), values, table)


def _options(operator: Any) -> dict[str, Any]:
    table, kind = operator.BuiltinOptions(), getattr(tflite, _OPTIONS.get(operator.BuiltinOptionsType(), ""), None)
    if table is None or kind is None:
        return {}
    (options := kind()).Init(table.Bytes, table.Pos)
    getters = (name for name, member in vars(kind).items() if getattr(member, "__code__", None))
    return {name: getattr(options, name)() for name in getters if vars(kind)[name].__code__.co_argcount == 1}

"""The model as the converter is to see it. New tables go in front of the old file, and point into it."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import flatbuffers
import tflite

from ir_bridge.frontends.tflite.model import Graph, Model, Operator, Tensor

OURS = "bufferize"  # Starts the name of a custom operator that stands for one of ours.
_PAD = 16  # Weights are aligned to as many bytes.


def label(operator: Operator) -> str:
    """The name of its results, which the converter makes the location of all that it lowers the operator to."""
    return f"{OURS}{operator.number}"


def rewritten(model: Model, hidden: Collection[Operator], keeps_batch_open: bool) -> bytes:
    """The `hidden` operators become custom ones, which the converter passes through."""
    old = model.contents + bytes(-len(model.contents) % _PAD)
    builder = flatbuffers.Builder(2 * len(old))
    builder.Prep(_PAD, len(old))
    builder.head -= len(old)
    builder.Bytes[builder.head : builder.head + len(old)] = old
    codes = [len(old) - model.table.OperatorCodes(n)._tab.Pos for n in range(model.table.OperatorCodesLength())]

    def kept(table: Any, slot: int) -> int:
        """What a field of an old table points to."""
        field = table._tab.Offset(4 + 2 * slot)
        return len(old) - table._tab.Indirect(table._tab.Pos + field) if field else 0

    def vector(items: Sequence[int], prepend: Callable[[int], None] = builder.PrependUOffsetTRelative) -> int:
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            prepend(item)
        return int(builder.EndVector())

    def table(kind: str, **fields: Any) -> int:
        getattr(tflite, f"{kind}Start")(builder)
        for name, value in fields.items():
            getattr(tflite, f"{kind}Add{name}")(builder, value)
        return int(getattr(tflite, f"{kind}End")(builder))

    def tensor(one: Tensor, name: str) -> int:
        own = one.table
        is_open = [own.ShapeSignature(axis) < 0 for axis in range(own.ShapeSignatureLength() * keeps_batch_open)]
        signature = [-1 if unknown else size for size, unknown in zip(one.shape, is_open, strict=False)]
        fields = {"Type": own.Type(), "Buffer": own.Buffer(), "IsVariable": own.IsVariable(), "HasRank": True}
        fields |= {
            "Shape": vector(one.shape, builder.PrependInt32),
            "Quantization": kept(own, 4),
            "Sparsity": kept(own, 6),
        }
        fields |= {"ShapeSignature": vector(signature, builder.PrependInt32)} if signature else {}
        return table("Tensor", Name=builder.CreateString(name), **fields)

    def graph(one: Graph) -> int:
        numbers = {own: number for number, own in enumerate(one.tensors)}
        names = {output: label(own) for own in one.operators for output in own.outputs}

        def listed(tensors: Sequence[Tensor | None]) -> int:
            return vector([numbers[own] if own else -1 for own in tensors], builder.PrependInt32)

        def operator(own: Operator) -> int:
            ends = {"Inputs": listed(own.inputs), "Outputs": listed(own.outputs)}
            if own in hidden:
                custom, name = tflite.BuiltinOperator.CUSTOM, builder.CreateString(f"{label(own)}.{own.name}")
                codes.append(table("OperatorCode", DeprecatedBuiltinCode=custom, BuiltinCode=custom, CustomCode=name))
                return table("Operator", OpcodeIndex=len(codes) - 1, CustomOptions=builder.CreateString("-"), **ends)
            parts = {"BuiltinOptions": 4, "CustomOptions": 5, "Intermediates": 8, "BuiltinOptions2": 12}
            plain = ("OpcodeIndex", "BuiltinOptionsType", "BuiltinOptions2Type")
            fields = {field: getattr(own.table, field)() for field in plain}
            return table("Operator", **fields, **ends, **{field: kept(own.table, n) for field, n in parts.items()})

        return table(
            "SubGraph",
            Tensors=vector([tensor(own, names.get(own, f"tensor{number}")) for own, number in numbers.items()]),
            Inputs=listed(one.inputs),
            Outputs=listed(one.outputs),
            Operators=vector([*map(operator, one.operators)]),
            Name=builder.CreateString("main" if one is model.graphs[0] else f"graph{model.graphs.index(one)}"),
        )

    graphs = vector([*map(graph, model.graphs)])
    root = table("Model", Version=3, Subgraphs=graphs, OperatorCodes=vector(codes), Buffers=kept(model.table, 4))
    builder.Finish(root, b"TFL3")
    return bytes(builder.Output())

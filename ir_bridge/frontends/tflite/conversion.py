"""Arm's converter, and what is left to do on its TOSA."""

import re
import subprocess
import sys
from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.tflite.model import Graph, Model, Operator, Tensor, reading
from ir_bridge.frontends.tflite.operators import crop_inputs, lowering_of, obstacle, separate_activations
from ir_bridge.frontends.tflite.rewriting import OURS, label, rewritten
from ir_bridge.ir.dialects import IMPORTED, SCALE, ZERO_POINT
from ir_bridge.ir.errors import BufferizeError, SourceLocation
from ir_bridge.mlir.bindings import ir, walk
from ir_bridge.mlir.decode import UNNAMED_FILE, file_location
from ir_bridge.mlir.parse import parse

CONVERTER = "tosa_converter_for_tflite"


class Conversion:
    def __init__(self, model: Model, name: str) -> None:
        self.model, self.name = model, name
        self.numbered = {own.number: own for graph in model.graphs for own in graph.operators}
        for operator in self.numbered.values():
            if reason := obstacle(operator):
                raise self.refusal(operator.number, reason)
        for graph in model.graphs:
            separate_activations(graph)
            crop_inputs(graph)
        operators = (own for graph in model.graphs for own in graph.operators)
        self.ours = {f"{label(own)}.{own.name}": own for own in operators if lowering_of(own)}

    def refusal(self, number: int, reason: str) -> BufferizeError:
        if number not in self.numbered:
            return BufferizeError(f"cannot lower this TFLite model: {reason}", self.name)
        message = f"cannot lower the TFLite operator {self.numbered[number].name}: {reason}"
        return BufferizeError(message, SourceLocation(self.name, number, 1), "export the model without that operator")

    def module(self, keeps_batch_open: bool) -> Any:
        """The line of each op's location is the number of its operator."""
        text = self.converted(keeps_batch_open)
        text = re.sub(r'(?m)^(#loc\d* = loc\().*?"' + OURS + r'(\d+)".*', rf'\1"{UNNAMED_FILE}":\2:1)', text)
        try:
            module = parse(text, self.name)
        except BufferizeError as error:
            raise self.refusal(getattr(error.location, "line", 0), error.message) from None
        with module.context, module.operation.location:
            for op in walk(module):
                if op.name.startswith(("tfl.", "quant.")):
                    reason = "Arm's converter does not lower it as it is used here"
                    raise self.refusal(file_location(op.location, self.name).line, reason)
            b.replace_all(module, {"tosa.custom": self.lowered})
            _describe(ir.SymbolTable(module.operation)["main"], self.model.graphs[0])
            module.operation.attributes[IMPORTED] = ir.UnitAttr.get()
        return module

    def converted(self, keeps_batch_open: bool) -> str:
        """In a process of its own, since it brings another MLIR, and aborts on some models."""
        command = [sys.executable, "-P", "-m", f"{CONVERTER}.cli", "--text", "--emit-debug-info"]
        with reading(self.model.contents, self.name):
            contents = rewritten(self.model, set(self.ours.values()), keeps_batch_open)
        done = subprocess.run(command, input=contents, capture_output=True, check=False)
        if done.returncode == 0:
            return done.stdout.decode()
        errors = done.stderr.decode(errors="replace")
        reason = found[1][:300] if (found := re.search(r"(?:error:|\[ERROR\]) (.*)", errors)) else "it crashed"
        place = re.search(OURS + r"(\d+)", errors)
        raise self.refusal(int(place[1]) if place else 0, f"Arm's converter fails on it: {reason}")

    def lowered(self, op: Any) -> b.Values:
        operator: Operator = self.ours[op.attributes["operator_name"].value]
        lowering = lowering_of(operator)
        assert lowering
        try:
            return [lowering(operator, op.result.type, *op.operands)]
        except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError):
            raise self.refusal(operator.number, "its operands do not suit it, so the file may be damaged") from None


def _describe(function: Any, graph: Graph) -> None:
    def marks(tensors: list[Tensor]) -> Any:
        return ir.ArrayAttr.get([ir.DictAttr.get(_quantization(one) if one.scale else {}) for one in tensors])

    function.attributes["arg_attrs"], function.attributes["res_attrs"] = marks(graph.inputs), marks(graph.outputs)
    if "tf.entry_function" in function.attributes:  # It has the names that we gave.
        del function.attributes["tf.entry_function"]


def _quantization(tensor: Tensor) -> dict[str, Any]:
    zero = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), tensor.zero)
    return {SCALE: ir.FloatAttr.get(ir.F32Type.get(), tensor.scale), ZERO_POINT: zero}

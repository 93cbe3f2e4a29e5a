"""The scalar ops in a structured op's body, as rules spell them, and as MLIR makes them from that spelling."""

import re
from collections.abc import Sequence
from math import copysign, isnan
from typing import Any

from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import BOOLEAN, OtherType, Type
from ir_bridge.mlir.bindings import ir
from ir_bridge.mlir.data_layout import INDEX_BITS, index_bits
from ir_bridge.mlir.parse import first_diagnostic
from ir_bridge.mlir.read import Module, plain_type
from ir_bridge.model.terms import Malformed

DIALECTS = ("arith.", "math.", "complex.")
# For each constructor, its op on floats and its op on integers.
COMMON = {
    "Add": ("arith.addf", "arith.addi"), "Sub": ("arith.subf", "arith.subi"), "Mul": ("arith.mulf", "arith.muli"),
    "Div": ("arith.divf", "arith.divsi"), "Max": ("arith.maximumf", "arith.maxsi"),
    "Min": ("arith.minimumf", "arith.minsi"), "Neg": ("arith.negf",) * 2, "Exp": ("math.exp",) * 2,
    "Where": ("arith.select",) * 2,
}  # fmt: skip
# IEEE 754 or two's complement fixes each bit of their results.
EXACT = {
    *(f"arith.{name}" for name in (
        "addf", "subf", "mulf", "divf", "negf", "maximumf", "minimumf", "cmpf", "extf", "truncf", "fptosi", "sitofp",
        "uitofp", "addi", "subi", "muli", "andi", "ori", "xori", "shli", "shrsi", "shrui", "maxsi", "maxui", "minsi",
        "minui", "cmpi", "extsi", "extui", "trunci", "select",
    )),
    *(f"math.{name}" for name in ("sqrt", "absf", "floor", "ceil", "roundeven")),
}  # fmt: skip
PREDICATES = {
    "arith.cmpf": "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true".split(),  # noqa: SIM905
    "arith.cmpi": "eq ne slt sle sgt sge ult ule ugt uge".split(),  # noqa: SIM905
}


def is_integer(kind: Type) -> bool:
    return bool(re.fullmatch(r"i\d+|index", kind.text))


def is_float(kind: Type) -> bool:
    return bool(re.fullmatch(r"[bt]?f\d+\w*", kind.text))


def spelling(op: Op) -> str:
    """Its name, then those attributes that say more than that it has no flags."""
    attributes = (f"{name} = {value}" for name, value in sorted(op.attributes.items()))
    listed = ", ".join(text for text in attributes if not text.endswith("<none>"))
    return f"{op.name} {{{listed}}}" if listed else op.name


def comparison(predicate: str, kind: OtherType) -> str:
    known = PREDICATES[name := "arith.cmpi" if is_integer(kind) else "arith.cmpf"]
    if predicate not in known:
        raise Malformed(f'"{predicate}" does not compare {kind.text}; these do: {", ".join(known)}')
    return f"{name} {{predicate = {known.index(predicate)} : i64}}"


def number_of(attribute: Any) -> float | None:
    """Of a constant, if `Literal` gives it back. To egglog the two zeros are one, and so are all NaNs."""
    if isinstance(attribute, (ir.IntegerAttr, ir.BoolAttr)):
        return float(attribute.value) if abs(attribute.value) <= 2**53 else None
    if not isinstance(attribute, ir.FloatAttr) or attribute.type.width > 64 or isnan(number := attribute.value):
        return None
    return None if number == 0 and copysign(1, number) < 0 else float(number)


class ScalarOps:
    """Each is verified as it is made, and raises `Malformed` with MLIR's reason."""

    def __init__(self, module: Module, location: Any) -> None:
        self.module, self.context, self.location = module, module.context, location

    def element(self, text: str) -> OtherType:
        try:
            return self._plain(ir.Type.parse(text, self.context))
        except ir.MLIRError:
            raise Malformed(f'"{text}" is no type') from None

    def _plain(self, original: Any) -> OtherType:
        kind = plain_type(original, index_bits(self.module.input, INDEX_BITS))
        if not isinstance(kind, OtherType) or not kind.size or kind.lanes:
            raise Malformed(f'"{original}" is no element type')
        return kind

    def literal(self, number: float, kind: OtherType) -> Op:
        with self.context, ir.Location.unknown():
            original = ir.Type.parse(kind.text)
            if is_float(kind):
                return self._constant(ir.FloatAttr.get(original, number))
            bits = min(getattr(original, "width", 64), 63)
            if not (is_integer(kind) and number.is_integer() and -(2 ** (bits - 1)) <= number < 2**bits):
                raise Malformed(f"(Literal {number}) is no {kind.text}")
            return self._constant(ir.IntegerAttr.get(original, int(number)))

    def constant(self, text: str) -> Op:
        try:
            attribute = ir.Attribute.parse(text, self.context)
        except ir.MLIRError:
            attribute = None
        if not isinstance(attribute, (ir.IntegerAttr, ir.BoolAttr, ir.FloatAttr)):
            raise Malformed(f'"{text}" is no constant, such as "1.5 : f32"')
        return self._constant(attribute)

    def _constant(self, attribute: Any) -> Op:
        kind = BOOLEAN if isinstance(attribute, ir.BoolAttr) else self._plain(attribute.type)
        return self._verified("arith.constant", {"value": attribute}, [], kind)

    def applied(self, text: str, operands: Sequence[Value], result: OtherType) -> Op:
        name, _, listed = text.strip().partition(" ")
        if not (name.startswith(DIALECTS) and self.context.is_registered_operation(name)):
            raise Malformed(f'"{name}" is no op of arith, math or complex')
        try:
            attributes = ir.DictAttr(ir.Attribute.parse(listed or "{}", self.context))
        except (ir.MLIRError, ValueError):
            raise Malformed(f'"{listed}" is no dictionary of attributes') from None
        return self._verified(name, {entry.name: entry.attr for entry in attributes}, operands, result)

    def _verified(self, name: str, attributes: dict[str, Any], operands: Sequence[Value], result: OtherType) -> Op:
        with self.context, ir.Location.unknown():
            *given, kind = (ir.Type.parse(value.type.text) for value in (*operands, Value(result)))
            with ir.InsertionPoint((module := ir.Module.create()).body):
                try:
                    source = ir.Operation.create("builtin.unrealized_conversion_cast", [*given, kind])
                    made = ir.Operation.create(name, [kind], list(source.results)[:-1], attributes)
                    module.operation.verify()
                except (ir.MLIRError, ValueError) as error:
                    reason = first_diagnostic(error, "").message if isinstance(error, ir.MLIRError) else error
                    raise Malformed(f"{name} of ({', '.join(map(str, given))}) is not valid: {reason}") from None
            op = Op(name, list(operands), [], dict(made.attributes.items()), [], self.location)
        op.results = [Value(result, op)]
        return op

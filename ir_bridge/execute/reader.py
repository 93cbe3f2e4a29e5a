"""Read MLIR text into the plain data of `program`."""

import functools
import operator
import re
from dataclasses import replace
from typing import Any

import numpy as np

from ir_bridge.execute.errors import CannotRun, InvalidIR
from ir_bridge.execute.program import DTYPES, AffineExpression, AffineMap, Block, Function, Module, Op, Type
from ir_bridge.mlir import bindings as mlir
from ir_bridge.mlir.bindings import ir
from ir_bridge.mlir.constants import allow_any_elements
from ir_bridge.mlir.data_layout import INDEX_BITS, index_bits

_BLOB = re.compile(r'[\s{,]("(?:[^"\\]|\\.)*"|[\w$.-]+): *"0x\w{8}')
_shared_context = functools.cache(mlir.new_context)


def _ceiling_division(left: Any, right: Any) -> Any:
    return -(-left // right)


_AFFINE_OPERATORS = {
    ir.AffineAddExpr: operator.add,
    ir.AffineMulExpr: operator.mul,
    ir.AffineModExpr: operator.mod,
    ir.AffineFloorDivExpr: operator.floordiv,
    ir.AffineCeilDivExpr: _ceiling_division,
}


def parse(text: str) -> Any:
    # A new context costs more than running a small program, but a shared one would keep large constants for good.
    context = mlir.new_context() if "dense_resource" in text or len(text) > 100_000 else _shared_context()
    try:
        return ir.Module.parse(text, context)
    except ir.MLIRError as error:
        raise InvalidIR(first_diagnostic(error)) from None


def first_diagnostic(error: Any) -> str:
    for diagnostic in error.error_diagnostics:
        line = _line(diagnostic.location)
        return str(diagnostic.message).splitlines()[0] + (f" (line {line})" if line else "")
    return str(error).splitlines()[0]


def read_module(text: str) -> Module:
    return describe(parse(text), text)


def describe(module: Any, text: str) -> Module:
    allow_any_elements(module.context)
    reader = _Reader(text, index_bits(module))
    ops = reader.block(module.body, []).ops
    functions = {op.attributes["sym_name"]: _function(op) for op in ops if op.name == "func.func"}
    globals_ = {op.attributes["sym_name"]: op for op in ops if op.name in ("memref.global", "ml_program.global")}
    externals = {f.name: [*map(f.access, range(len(f.inputs)))] for f in functions.values() if not f.op.regions[0]}
    return Module(functions, globals_, any(t.kind == "tensor" for t in reader.types.values()), externals)


def _function(op: Op) -> Function:
    inputs, outputs = op.attributes["function_type"]
    return Function(op.attributes["sym_name"], inputs, outputs, op)


def _line(location: Any) -> int | None:
    found = re.match(r'loc\("-":(\d+)', str(location))
    return int(found[1]) if found else None


def _expression(expression: Any, dimensions: int) -> AffineExpression:
    if isinstance(expression, ir.AffineDimExpr):
        return ("input", expression.position)
    if isinstance(expression, ir.AffineSymbolExpr):
        return ("input", dimensions + expression.position)
    if isinstance(expression, ir.AffineConstantExpr):
        return ("constant", expression.value)
    sides = (_expression(side, dimensions) for side in (expression.lhs, expression.rhs))
    return (_AFFINE_OPERATORS[type(expression)], *sides)


def _affine_map(value: Any) -> AffineMap:
    return AffineMap(value.n_inputs, tuple(_expression(result, value.n_dims) for result in value.results))


def _type(value: Any) -> Type:
    text = str(value)
    if not isinstance(value, ir.ShapedType):
        return Type(text, "scalar", text)
    element, shape = str(value.element_type), tuple(value.shape) if value.has_rank else None
    if isinstance(value, ir.VectorType):
        return Type(text, "vector", element, shape)
    if not isinstance(value, ir.MemRefType | ir.UnrankedMemRefType):
        return Type(text, "tensor", element, shape)
    if shape is None or value.layout == ir.AffineMapAttr.get(ir.AffineMap.get_identity(len(shape), value.context)):
        return Type(text, "memref", element, shape)
    try:
        strides, offset = value.get_strides_and_offset()
    except RuntimeError:
        raise CannotRun(f"the layout of {text} is not strided") from None
    return Type(text, "memref", element, shape, (tuple(strides), offset))


class _Reader:
    def __init__(self, text: str, index_bits: int) -> None:
        self.text, self.index_bits = text, index_bits
        self.numbers: dict[Any, int] = {}
        self.types: dict[Any, Type] = {}
        self.attributes: dict[Any, Any] = {}

    def values(self, values: Any) -> list[int]:
        return [self.numbers.setdefault(value, len(self.numbers)) for value in _listed(values)]

    def type(self, value: Any) -> Type:
        if value not in self.types:
            plain = _type(value)
            is_narrow = plain.element == "index" and plain.kind != "scalar" and self.index_bits != INDEX_BITS
            self.types[value] = replace(plain, element=f"i{self.index_bits}") if is_narrow else plain
        return self.types[value]

    def block(self, block: Any, siblings: list[Any]) -> Block:
        return Block(self.values(block.arguments), [self.op(op.operation, siblings) for op in block.operations])

    def region(self, region: Any) -> list[Block]:
        blocks = list(region.blocks)
        return [self.block(block, blocks) for block in blocks]

    def op(self, op: Any, siblings: list[Any]) -> Op:
        name, results = op.name, _listed(op.results)
        attributes = {named.name: self.attribute(named.attr) for named in _listed(op.attributes)}
        regions = [self.region(region) for region in _listed(op.regions)]
        if regions and name.startswith("linalg.") and (maps := mlir.indexing_maps(op)) is not None:
            attributes["indexing_maps"] = self.attribute(maps)
        return Op(
            name,
            self.values(op.operands),
            self.values(results),
            [self.type(result.type) for result in results],
            attributes,
            regions,
            [siblings.index(block) for block in _listed(op.successors)] if len(siblings) > 1 else [],
            _line(op.location),
        )

    def attribute(self, attribute: Any) -> Any:
        if attribute not in self.attributes:
            self.attributes[attribute] = self.convert(attribute)
        return self.attributes[attribute]

    def convert(self, attribute: Any) -> Any:
        match attribute:
            case ir.BoolAttr() | ir.IntegerAttr() | ir.FloatAttr() | ir.StringAttr() | ir.FlatSymbolRefAttr():
                return attribute.value
            case ir.DenseI32ArrayAttr() | ir.DenseI64ArrayAttr():
                return _listed(attribute)
            case ir.ArrayAttr():
                return [self.attribute(entry) for entry in _listed(attribute)]
            case ir.DictAttr():
                return {named.name: self.attribute(named.attr) for named in _listed(attribute)}
            case ir.AffineMapAttr():
                return _affine_map(attribute.value)
            case ir.IntegerSetAttr():
                return self.constraints(attribute)
            case ir.TypeAttr() if isinstance(attribute.value, ir.FunctionType):
                return [[self.type(t) for t in side] for side in (attribute.value.inputs, attribute.value.results)]
            case ir.TypeAttr():
                return self.type(attribute.value)
            case ir.DenseElementsAttr():
                element = str(attribute.type.element_type)
                if element in DTYPES and element.startswith("complex"):
                    return _complex_numbers(attribute, DTYPES[element])
                readable = element in DTYPES and element != "bf16"
                return np.array(attribute).reshape(attribute.type.shape) if readable else None
        text = str(attribute)
        return self.resource(attribute, text) if text.startswith("dense_resource<") else text

    def constraints(self, attribute: Any) -> tuple[AffineMap, list[bool]]:
        """An integer set as a map, and for each of its results whether it must be zero or only not negative."""
        # The bindings cannot open this attribute, but its text is a map's once the comparisons are gone.
        text = str(attribute)
        as_map = re.sub(r" [>=]= 0", "", text).replace("affine_set", "affine_map").replace(" : ", " -> ")
        equalities = [sign == "=" for sign in re.findall(r"([>=])= 0", text)]
        return _affine_map(ir.Attribute.parse(as_map, attribute.context).value), equalities

    def resource(self, attribute: Any, text: str) -> np.ndarray | None:
        """The bindings cannot read a resource either. Its hexadecimal text starts with four bytes of alignment."""
        name = text[len("dense_resource<") : text.rindex("> :")]
        described = _type(attribute.type)
        if name not in self.blobs or described.element not in DTYPES:
            return None
        return np.frombuffer(bytes.fromhex(self.text[self.blobs[name]]), described.dtype).reshape(attribute.type.shape)

    @functools.cached_property
    def blobs(self) -> dict[str, slice]:
        """Where the digits of each resource stand in the text. One pass finds all, and skips over their digits."""
        blobs, position = {}, self.text.find("dialect_resources")
        while position >= 0 and (found := _BLOB.search(self.text, position)):
            end = self.text.index('"', found.end())
            blobs[found[1]], position = slice(found.end(), end), end + 1
        return blobs


def _complex_numbers(attribute: Any, dtype: np.dtype[Any]) -> np.ndarray:
    """The bindings give only their text. Without the parentheses, that is a constant of twice as many floats."""
    shape, part = attribute.type.shape, attribute.type.element_type.element_type
    text = str(attribute).removeprefix("dense<").rpartition("> : ")[0].replace("(", "[").replace(")", "]")
    sizes = "".join(f"{size}x" for size in ([] if attribute.is_splat else shape))
    parts = np.array(ir.Attribute.parse(f"dense<{text}> : tensor<{sizes}2x{part}>", attribute.context))
    return np.broadcast_to(np.ascontiguousarray(parts).view(dtype)[..., 0], shape).copy()


def _listed(sequence: Any) -> list[Any]:
    """Iterating over the bindings' sequences ends in a C++ exception, which is far slower than indexing."""
    return [sequence[position] for position in range(len(sequence))]

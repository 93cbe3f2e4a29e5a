"""Decode the attributes and locations whose class only MLIR's bindings can tell."""

from typing import Any

from ir_bridge.ir.attributes import Affine, AffineMap
from ir_bridge.ir.errors import SourceLocation
from ir_bridge.ir.ops import Op
from ir_bridge.mlir.bindings import ir

UNNAMED_FILE = "-"  # What MLIR calls text that it parsed from memory.


def affine_map(attribute: Any) -> AffineMap:
    if isinstance(attribute, AffineMap):
        return attribute
    mapping = attribute.value
    return AffineMap(mapping.n_dims, tuple(_affine(e, mapping.n_dims) for e in mapping.results), str(attribute))


def _affine(expression: Any, dimensions: int) -> Affine:
    if isinstance(expression, ir.AffineDimExpr):
        return Affine("variable", expression.position)
    if isinstance(expression, ir.AffineSymbolExpr):
        return Affine("variable", dimensions + expression.position)
    if isinstance(expression, ir.AffineConstantExpr):
        return Affine("constant", expression.value)
    kind = {ir.AffineAddExpr: "+", ir.AffineMulExpr: "*"}.get(type(expression), "other")
    return Affine(kind, 0, (_affine(expression.lhs, dimensions), _affine(expression.rhs, dimensions)))


def integer_constant(op: Op) -> int | None:
    value = op.attributes["value"]
    return int(value.value) if isinstance(value, (ir.IntegerAttr, ir.BoolAttr)) else None


def splat_value(attribute: Any) -> Any:
    """The one element of a splat constant that `arith.constant` can make, or None."""
    if not (isinstance(attribute, ir.DenseElementsAttr) and attribute.is_splat):
        return None
    element = attribute.type.element_type
    signless = isinstance(element, ir.IntegerType) and element.is_signless
    return attribute.get_splat_value() if signless or isinstance(element, (ir.FloatType, ir.IndexType)) else None


def file_location(location: Any, file: str) -> SourceLocation:
    """The first file position in an MLIR location, or the start of the file."""
    pending = [location]
    while pending:
        match pending.pop():
            case ir.FileLineColLoc() as found:
                name = file if found.filename == UNNAMED_FILE else found.filename
                return SourceLocation(name, found.start_line, found.start_col)
            case ir.NameLoc() as found:
                pending.append(found.child_loc)
            case ir.CallSiteLoc() as found:
                pending += [found.caller, found.callee]
            case ir.FusedLoc() as found:
                pending += reversed(found.locations)
    return SourceLocation(file, 1, 1)

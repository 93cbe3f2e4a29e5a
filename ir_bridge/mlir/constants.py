"""The bindings give dense constants a class by their element type, and fail on any but integers and floats."""

from typing import Any

from ir_bridge.mlir.bindings import ir


def allow_any_elements(context: Any) -> None:
    """It holds for the whole process, and changes only what would have been an error."""
    ir.register_type_caster(ir.Attribute.parse("dense<0> : tensor<i1>", context).typeid, replace=True)(_classified)


def _classified(attribute: Any) -> Any:
    element = attribute.type.element_type
    if isinstance(element, (ir.IntegerType, ir.IndexType)):
        return ir.DenseIntElementsAttr(attribute)
    return (ir.DenseFPElementsAttr if isinstance(element, ir.FloatType) else ir.DenseElementsAttr)(attribute)

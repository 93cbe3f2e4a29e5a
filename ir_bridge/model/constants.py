"""The elements of constants, as NumPy arrays and back. NumPy takes long to import, so that waits for the first use."""

import re
from typing import Any

from ir_bridge.ir.types import TensorType
from ir_bridge.mlir.bindings import ir

DTYPES = {
    "i1": "bool", "i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64",
    "f16": "float16", "f32": "float32", "f64": "float64",
}  # fmt: skip


def is_readable(attribute: Any) -> bool:
    return isinstance(attribute, ir.DenseElementsAttr) or str(attribute).startswith("dense_resource<")


def elements_of(attribute: Any, kind: TensorType) -> Any:
    """None for a resource whose contents the file does not have."""
    import numpy as np

    dtype, shape = np.dtype(DTYPES[kind.element.text]), tuple(size or 0 for size in kind.shape or ())
    if isinstance(attribute, ir.DenseElementsAttr):
        if attribute.is_splat:
            return np.broadcast_to(scalar_in(attribute.get_splat_value(), kind.element.text), shape)
        return np.array(list(attribute) if dtype.kind == "b" else attribute, dtype).reshape(shape)
    # The bindings show a resource only in the text of a module that uses it. Its alignment comes first.
    with attribute.context, ir.Location.unknown():
        module = ir.Module.create()
        module.operation.attributes["bufferize.resource"] = attribute
        digits = re.search(r': "0x[0-9A-F]{8}([0-9A-F]*)"', str(module))
    data = bytes.fromhex(digits[1]) if digits else b""
    return np.frombuffer(data, dtype).reshape(shape) if len(data) == dtype.itemsize * np.prod(shape) else None


def scalar_in(attribute: Any, element: str) -> Any:
    """A NaN's payload may be lost."""
    import numpy as np

    return np.array(attribute.value).astype(DTYPES[element])


def attribute_of(elements: Any, kind: TensorType, context: Any) -> Any:
    import numpy as np

    with context, ir.Location.unknown():
        if elements.dtype.kind == "b":
            return ir.Attribute.parse(f"dense<{str(elements.tolist()).lower()}> : {kind.text}")
        return ir.DenseElementsAttr.get(np.ascontiguousarray(elements), type=ir.Type.parse(kind.text))

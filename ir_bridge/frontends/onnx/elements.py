"""ONNX's element types. MLIR's arithmetic is signless, so the sign is kept here, beside each value."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import onnx

from ir_bridge.frontends.onnx.errors import Unsupported


@dataclass(frozen=True)
class Element:
    code: int  # Of `TensorProto.DataType`.
    text: str  # In MLIR.
    kind: Literal["f", "s", "u", "b"]
    bits: int

    @property
    def name(self) -> str:
        return name_of(self.code)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{self.kind.replace('s', 'i')}1" if self.is_packed else _dtype(self.code))

    @property
    def is_float(self) -> bool:
        return self.kind == "f"

    @property
    def is_packed(self) -> bool:
        """ONNX packs several to a byte. Here each takes a byte, which only some operators allow for."""
        return self.kind in "su" and self.bits < 8

    @property
    def wide(self) -> "Element":
        """What to compute in. 16 bits have neither the range nor the precision for a sum."""
        return F32 if self.is_float and self.bits < 32 else self

    @property
    def lowest(self) -> float:
        return -np.inf if self.is_float else -(1 << (self.bits - 1)) if self.kind == "s" else 0

    @property
    def highest(self) -> float:
        return np.inf if self.is_float else self.lowest + (1 << self.bits) - 1


_T = onnx.TensorProto
BOOL = Element(_T.BOOL, "i1", "b", 1)
F32, F64 = Element(_T.FLOAT, "f32", "f", 32), Element(_T.DOUBLE, "f64", "f", 64)
I32, I64 = Element(_T.INT32, "i32", "s", 32), Element(_T.INT64, "i64", "s", 64)
U8 = Element(_T.UINT8, "i8", "u", 8)
_ELEMENTS = {
    element.code: element
    for element in (
        *(BOOL, F32, F64, Element(_T.FLOAT16, "f16", "f", 16), Element(_T.BFLOAT16, "bf16", "f", 16)),
        *(Element(getattr(_T, f"INT{bits}"), f"i{max(bits, 8)}", "s", bits) for bits in (4, 8, 16, 32, 64)),
        *(Element(getattr(_T, f"UINT{bits}"), f"i{max(bits, 8)}", "u", bits) for bits in (4, 8, 16, 32, 64)),
    )
}


def element_of(code: int) -> Element:
    if code not in _ELEMENTS:
        raise Unsupported(f"the element type {name_of(code)} is not supported")
    return _ELEMENTS[code]


def name_of(code: int) -> str:
    return str(_T.DataType.Name(code)).lower()


def _dtype(code: int) -> Any:
    return onnx.helper.tensor_dtype_to_np_dtype(code)

"""The globals that stand for a module's tensor constants."""

import re
from collections.abc import Collection
from typing import Any

from ir_bridge.ir.attributes import quoted
from ir_bridge.ir.ops import Op
from ir_bridge.ir.types import MemRefType, TensorType
from ir_bridge.mlir.read import plain_type
from ir_bridge.model.settings import Settings


def aligned(alignment: int) -> dict[str, str]:
    return {"alignment": f"{alignment} : i64"} if alignment else {}


class Globals:
    def __init__(self, taken: Collection[str], alignment: int, location: Any, settings: Settings) -> None:
        self.alignment, self.location, self.settings = alignment, location, settings
        self.ops: list[Op] = []
        self._taken = set(taken)
        self._counts: dict[str, int] = {}
        self._known: dict[Any, tuple[str, MemRefType]] = {}

    def constant(self, contents: Any) -> tuple[str, MemRefType]:
        """The attribute is passed on as it is: its elements are never read."""
        if contents not in self._known:
            tensor = plain_type(contents.type)
            assert isinstance(tensor, TensorType)
            kind = MemRefType.plain(tensor.shape, tensor.element, self.settings.memory_space(tensor))
            name = stem = "__constant_" + re.sub(r"\W+", "_", kind.text[len("memref<") : -1])
            while name in self._taken:
                self._counts[stem] = self._counts.get(stem, -1) + 1
                name = f"{stem}_{self._counts[stem]}"
            self._taken.add(name)
            attributes = {
                "sym_name": quoted(name),
                "sym_visibility": '"private"',
                "type": kind.text,
                "constant": "unit",
            }
            attributes |= {"initial_value": contents} | aligned(self.alignment)
            self.ops.append(Op("memref.global", attributes=attributes, location=self.location))
            self._known[contents] = name, kind
        return self._known[contents]

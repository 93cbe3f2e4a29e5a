"""Name the ops of a plan as the input does."""

from dataclasses import dataclass

from ir_bridge.ir.errors import SourceLocation
from ir_bridge.ir.ops import Op
from ir_bridge.model.function import Function


@dataclass(frozen=True)
class Site:
    op: str  # Its name in the input.
    location: SourceLocation

    def __str__(self) -> str:
        return f"'{self.op}' at {self.location}"


def site_of(function: Function, op: Op) -> Site:
    return Site((op.source or op).name, function.locate(op))

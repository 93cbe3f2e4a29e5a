"""Refuse an exporter's op that we could only lower to something else."""

from collections.abc import Collection
from typing import Any

from ir_bridge.ir.errors import BufferizeError
from ir_bridge.mlir.decode import UNNAMED_FILE, file_location


class Unsupported(BufferizeError):
    def __init__(self, op: Any, reason: str) -> None:
        super().__init__(f"cannot bufferize '{op.name}': {reason}", file_location(op.location, UNNAMED_FILE))
        self.place = op.location

    def in_file(self, name: str) -> BufferizeError:
        """A lowering does not know the name of the file."""
        return BufferizeError(self.message, file_location(self.place, name))


def unread_attribute(op: Any, known: Collection[str]) -> Unsupported | None:
    """One with a dialect's prefix, such as `mhlo.sharding`, is a note that is not part of the op."""
    for name, _ in op.attributes.items():
        if name not in known and "." not in name:
            return Unsupported(op, f"its lowering does not read the attribute '{name}'")
    return None

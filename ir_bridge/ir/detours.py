"""What was done to a function so that it needs less memory."""

from typing import Literal, NamedTuple

from ir_bridge.ir.errors import SourceLocation
from ir_bridge.ir.ops import Block

TILE_LOOP = "bufferize.tiles"  # Marks an `scf.for` over tiles, and the addition of a tile's start to a `linalg.index`.
DetourKind = Literal["tiles", "recompute", "reorder"]


class Detour(NamedTuple):
    kind: DetourKind
    description: str
    locations: tuple[SourceLocation, ...]  # Of the ops that it touches, in their order; then fills and broadcasts.
    rules: tuple[str, ...]
    identifier: str  # Of its decision.
    option: str
    block: Block | None  # The figures below are for one run of it.
    repeated: int = 0  # Scalar ops that it adds. Negative if its tiles skip more, which nothing reads.
    tiled: int = 0  # Bytes that are computed tile by tile.
    extra_ops: int = 0  # Runs of ops beyond the first.

    def __str__(self) -> str:
        return f"{self.locations[0]}: {self.description}"

"""Describe each op of a function by what it does with buffers. One module per dialect, one entry per op."""

from ir_bridge.describe import calls, control, linalg, memory, opaque, packing, tensor, vector  # noqa: F401  (they register)
from ir_bridge.describe.describer import Environment
from ir_bridge.describe.functions import describe

__all__ = ["Environment", "describe"]

"""Turn MLIR tensor programs into memref programs, through an e-graph."""

from bufferize.options import Options, UsageError, Weights, Work
from bufferize.pipeline import Result, bufferize
from bufferize.statistics import Statistics
from ir_bridge.errors import BufferizeError, BufferizeWarning, CheckError

__all__ = [
    "BufferizeError",
    "BufferizeWarning",
    "CheckError",
    "Options",
    "Result",
    "Statistics",
    "UsageError",
    "Weights",
    "Work",
    "bufferize",
]

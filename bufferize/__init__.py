"""Turn MLIR tensor programs into memref programs, through an e-graph."""

from bufferize.options import Options, UsageError, Weights, Work
from bufferize.pipeline.run import Result, bufferize
from bufferize.pipeline.statistics import Statistics
from ir_bridge.ir.errors import BufferizeError, BufferizeWarning, CheckError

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

"""Execute memref IR on NumPy arrays: natively for speed, or interpreted under a memory monitor."""

from ir_bridge.execute.errors import CannotRun, Crashed, Fault, TimedOut
from ir_bridge.execute.monitoring import Report, monitor
from ir_bridge.execute.native import Executable, run

__all__ = ["CannotRun", "Crashed", "Executable", "Fault", "Report", "TimedOut", "monitor", "run"]

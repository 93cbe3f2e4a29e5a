"""Bufferize programs × strategies × rule sets × costs, into one CSV file."""

from bufferize.sweep.executors import LocalProcesses
from bufferize.sweep.results import Row, read_results
from bufferize.sweep.running import Progress, sweep
from bufferize.sweep.summary import Total, table, totals

__all__ = ["LocalProcesses", "Progress", "Row", "Total", "read_results", "sweep", "table", "totals"]

"""One HTML page about a bufferization, which needs no network."""

from bufferize.report.assemble import report

__all__ = ["report"]

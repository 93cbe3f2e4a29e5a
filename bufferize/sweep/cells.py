"""One cell of an experiment. It carries its files, so that a worker on another machine can run it."""

import platform
from dataclasses import dataclass, fields, replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from bufferize import BufferizeError, Options, Statistics, bufferize
from bufferize.egraph.rulebook import RuleFile
from bufferize.sweep.results import Row

PACKAGES = ("bufferize", "egglog", "ortools", "torch-mlir")


@dataclass(frozen=True)
class Cell:
    row: Row  # Its names and hashes, and no outcome yet.
    source: bytes
    rules: tuple[RuleFile, ...]  # The user's own.
    options: Options


def run_cell(cell: Cell) -> Row:
    versions = [*(f"{package}={version(package)}" for package in PACKAGES), f"python={platform.python_version()}"]
    row = replace(cell.row, versions=" ".join(versions))
    with TemporaryDirectory() as folder:
        copies = {Path(folder, str(number), Path(file.path).name): file for number, file in enumerate(cell.rules)}
        for path, file in copies.items():
            path.parent.mkdir()
            path.write_text(file.text, encoding="utf-8")
        start = perf_counter()
        try:
            figures = bufferize(cell.source, replace(cell.options, rules=list(copies)), name=row.program).statistics
        except Exception as error:  # Even a fault of ours spoils only this cell.
            message = str(error) if isinstance(error, BufferizeError) else f"{type(error).__name__}: {error}"
            for path, file in copies.items():
                message = message.replace(str(path), file.path)
            return replace(row, status="failed", error=" ".join(message.split()))
        seconds = round(perf_counter() - start, 3)
    shared = {field.name for field in fields(Row)} & {field.name for field in fields(Statistics)} - {"seconds"}
    return replace(row, status="ok", seconds=seconds, **{name: getattr(figures, name) for name in shared})

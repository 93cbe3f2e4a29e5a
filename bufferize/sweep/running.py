"""Run the cells of an experiment that its result file does not have yet."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import closing, nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from bufferize import BufferizeError
from bufferize.sweep.cells import Cell, run_cell
from bufferize.sweep.executors import is_death, local_processes
from bufferize.sweep.experiment import read_experiment
from bufferize.sweep.results import ResultFile, Row

MOST_SUBMITTED = 1024  # A scheduler keeps a copy of the program for each.


class Progress(NamedTuple):
    done: int
    total: int
    row: Row | None  # The one just saved; None in the first report, which counts the cells of earlier runs.


def sweep(
    experiment: Path,
    output: Path,
    *,
    executor: Executor | None = None,
    redo: bool = False,
    ablate: bool = False,
    progress: Callable[[Progress], object] = lambda _progress: None,
) -> list[Row]:
    """Gives a row for each cell, in the experiment's order. The default executor is one process per core.

    With `redo`, cells that failed or whose inputs changed run again. Without it, a changed input is an error.
    With `ablate`, each rule set is also run without each of its files.
    """
    cells, output = read_experiment(Path(experiment), ablate), Path(output)
    try:
        with closing(ResultFile(output)) as file:
            rows = _reusable(file, cells, redo)
            file.replace(rows.values())
            pending = [cell for cell in cells if cell.row.key not in rows]
            progress(Progress(done := len(cells) - len(pending), len(cells), None))
            with nullcontext(executor) if executor else local_processes(None) as workers:
                for count, row in enumerate(_finished(pending, workers), done + 1):
                    file.append(row)
                    rows[row.key] = row
                    progress(Progress(count, len(cells), row))
            ordered = [rows.pop(cell.row.key) for cell in cells]
            file.replace([*ordered, *rows.values()])  # Rows of cells that have left the experiment stay.
            return ordered
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BufferizeError(f"cannot write the results: {error.strerror}", str(output)) from None


def _reusable(file: ResultFile, cells: list[Cell], redo: bool) -> dict[tuple[str, ...], Row]:
    rows: dict[tuple[str, ...], Row] = {row.key: row for row in file.read()}
    for cell in cells:
        if (row := rows.get(cell.row.key)) is None:
            continue
        parts = zip(("program", "rules", "cost or options"), row.hashes, cell.row.hashes, strict=True)
        changed = next((part for part, old, new in parts if old != new), None)
        if changed and not redo:
            message = f"the {changed} of cell {' × '.join(row.key)} changed since its row was written"
            raise BufferizeError(message, str(file.path), "pass --redo to replace such rows, or write another file")
        if redo and (changed or row.status != "ok"):
            del rows[row.key]
    return rows


def _finished(cells: list[Cell], executor: Executor) -> Iterator[Row]:
    waiting, running = iter(cells), dict[Future[Row], Cell]()
    try:
        while True:
            running |= {executor.submit(run_cell, c): c for c in islice(waiting, MOST_SUBMITTED - len(running))}
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield _outcome(future, running.pop(future))
    finally:
        for future in running:
            future.cancel()


def _outcome(future: Future[Row], cell: Cell) -> Row:
    """A fault of the executor, such as a lost connection, is not the cell's: it stays to be done."""
    try:
        return future.result()
    except BufferizeError:
        raise
    except Exception as error:
        if is_death(error):
            return replace(cell.row, status="crashed", error="its process died, perhaps for lack of memory")
        raise BufferizeError(f"the workers failed: {error!r}", hint="run the sweep again to resume it") from None

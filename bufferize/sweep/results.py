"""The CSV file of a sweep, which is also its record of what is done: one line per cell, written as it ends."""

import csv
import io
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any, BinaryIO, Literal

from bufferize import BufferizeError

FORMAT = 1
# What a spreadsheet would take for a formula, a number or a date; and the mark that prevents it.
_NOT_TEXT = re.compile(r"[\s=+\-@']|[\d.][\d\s.,:/%eE+\-]*$")


@dataclass(frozen=True)
class Row:
    """The figures are those of `Statistics`, and None unless the status is "ok"."""

    program: str
    strategy: str
    rule_set: str
    cost_model: str
    program_hash: str
    rules_hash: str
    options_hash: str
    status: Literal["ok", "failed", "crashed"] = "crashed"
    copied_bytes: int | None = None
    allocated_bytes: int | None = None
    allocations: int | None = None
    peak_bytes: int | None = None
    cost: int | None = None
    lower_bound: int | None = None
    proved: bool | None = None
    seconds: float | None = None
    error: str = ""
    versions: str = ""

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.program, self.strategy, self.rule_set, self.cost_model

    @property
    def hashes(self) -> tuple[str, str, str]:
        return self.program_hash, self.rules_hash, self.options_hash


_COLUMNS = ["format", *(field.name for field in fields(Row))]
_READERS: dict[object, Callable[[str], object]] = {
    int | None: int,
    float | None: float,
    bool | None: lambda text: text.lower() == "true",
}


def _line(cells: Iterable[object]) -> bytes:
    shown = ["'" + cell if isinstance(cell, str) and _NOT_TEXT.match(cell) else cell for cell in cells]
    csv.writer(text := io.StringIO()).writerow(shown)
    return text.getvalue().encode(errors="surrogateescape")


def _row(cells: list[str]) -> Row:
    if cells[0] != str(FORMAT):
        raise ValueError(f"it has format {cells[0]}, and this release reads format {FORMAT}")
    if len(cells) != len(_COLUMNS):
        raise ValueError(f"expected {len(_COLUMNS)} cells, not {len(cells)}")
    values: list[Any] = []
    for field, text in zip(fields(Row), cells[1:], strict=True):
        reader = _READERS.get(field.type)
        values.append(text.removeprefix("'") if reader is None else reader(text) if text else None)
    return Row(*values)


def _parse(contents: bytes, path: Path) -> list[Row]:
    """A last row without its end of line was cut short by a kill, and does not count."""
    text = contents.decode("utf-8-sig", errors="surrogateescape")
    reader = csv.reader(io.StringIO(text, newline=""))
    try:
        records = [(reader.line_num, cells) for cells in reader if cells]
    except csv.Error as error:
        raise BufferizeError(f"cannot read these results: {error}", f"{path}:{reader.line_num}") from None
    if records and records[0][1] != _COLUMNS:
        raise BufferizeError(f"this is no sweep result in format {FORMAT}: its columns differ", str(path))
    rows = []
    for line, cells in records[1 : None if text.endswith("\n") else -1]:
        try:
            rows.append(_row(cells))
        except ValueError as error:
            raise BufferizeError(f"cannot read this row: {error}", f"{path}:{line}") from None
    return rows


def read_results(path: Path) -> list[Row]:
    try:
        return _parse(Path(path).read_bytes(), path)
    except OSError as error:
        raise BufferizeError(f"cannot read the results: {error.strerror}", str(path)) from None


class ResultFile:
    """Locked for as long as it is open, so that two sweeps never run the same cells."""

    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_file():
            raise BufferizeError("the results need a regular file, from which a sweep can resume", str(path))
        self.path = path
        self._file = self._open(path)

    def _open(self, path: Path) -> BinaryIO:
        file = path.open("a+b")
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                file.close()
                raise BufferizeError("another sweep is writing this file", str(self.path)) from None
        return file

    def read(self) -> list[Row]:
        self._file.seek(0)
        return _parse(self._file.read(), self.path)

    def append(self, row: Row) -> None:
        _store(self._file, _line([FORMAT, *astuple(row)]))

    def replace(self, rows: Iterable[Row]) -> None:
        """All at once or not at all."""
        target = self.path.resolve()
        draft = target.with_name(f".{target.name}.draft")
        old, self._file = self._file, self._open(draft)
        with old:
            self._file.truncate(0)
            _store(self._file, b"".join([_line(_COLUMNS), *(_line([FORMAT, *astuple(row)]) for row in rows)]))
            shutil.copymode(target, draft)
            os.replace(draft, target)

    def close(self) -> None:
        self._file.close()


def _store(file: BinaryIO, contents: bytes) -> None:
    file.write(contents)
    file.flush()
    os.fsync(file.fileno())

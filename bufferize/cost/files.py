"""Read cost weights from a TOML file."""

import tomllib
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from bufferize.did_you_mean import nearest_hint
from bufferize.options import Weights
from ir_bridge.ir.errors import BufferizeError

VERSION = 1
HEAVIEST = 2**32
_WEIGHTS = [field.name for field in fields(Weights) if field.name != "spaces"]
_SPACE_WEIGHTS = [name for name in _WEIGHTS if name != "peak"]  # One peak is taken over all spaces.


def load_weights(path: str | Path) -> Weights:
    """A weight that the file leaves out keeps its default, and in a memory space the file's general value."""
    where = str(path)
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BufferizeError(f"cannot read the cost file: {error.strerror}", where) from None
    except ValueError as error:
        raise BufferizeError(f"the cost file is not TOML in UTF-8: {error}", where) from None
    if "version" not in document:
        raise BufferizeError(f"the cost file must start with 'version = {VERSION}'", where)
    if type(document["version"]) is not int or document["version"] != VERSION:
        raise BufferizeError(f"the cost file has version {document['version']!r}, but only {VERSION} is known", where)
    _table(document, "", ["version", "weights", "spaces"], where)
    general = _changed(Weights(), document.get("weights", {}), "weights", _WEIGHTS, where)
    spaces = {
        space: _changed(general, table, f"spaces.{space}", _SPACE_WEIGHTS, where)
        for space, table in _table(document.get("spaces", {}), "spaces", None, where).items()
    }
    return replace(general, spaces=spaces)


def _table(table: object, name: str, keys: list[str] | None, where: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise BufferizeError(f"'{name}' must be a table, such as [{name}]", where)
    for key in table:
        if keys is not None and key not in keys:
            hint = nearest_hint(key, keys) or f"the keys are {', '.join(keys)}"
            raise BufferizeError(f"unknown key '{key}'" + (f" in [{name}]" if name else ""), where, hint)
    return table


def _changed(base: Weights, table: object, name: str, keys: list[str], where: str) -> Weights:
    weights = _table(table, name, keys, where)
    for key, weight in weights.items():
        if type(weight) is not int or not 0 <= weight <= HEAVIEST:
            message = f"'{key}' in [{name}] must be a whole number from 0 to {HEAVIEST:,}, not {weight!r}"
            raise BufferizeError(message, where)
    return replace(base, **weights)

"""Read a cost, op, experiment or plan file, and check its version, its keys and the types of its values."""

import json
from pathlib import Path
from typing import Any

from ir_bridge.ir.did_you_mean import nearest_hint
from ir_bridge.ir.errors import BufferizeError

# A type, a range of whole numbers, a list of one schema, or a table of them in which `...` stands for any other key.
Schema = type | range | list["Schema"] | dict[Any, "Schema"]
_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "a string", list: "a list"}


def read_settings(
    path: str | Path, kind: str, schema: dict[Any, Schema], json_format: str = "", newest: int = 1
) -> dict[str, Any]:
    """The file is TOML, or else JSON whose key `format` is `json_format`. No key but `version` is required."""
    import tomllib  # Most runs need no TOML parser.

    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        document: dict[str, Any] = json.loads(text) if json_format else tomllib.loads(text)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", f"it is not {'JSON' if json_format else 'TOML'} in UTF-8: {error}")
        raise BufferizeError(f"cannot read the {kind}: {reason}", str(path)) from None
    if json_format and not (isinstance(document, dict) and document.get("format") == json_format):
        raise BufferizeError(f"this is not a {kind} that bufferize wrote", str(path))
    if "version" not in document:
        raise BufferizeError(f"the {kind} has no version: it must start with 'version = {newest}'", str(path))
    if document["version"] not in range(1, newest + 1):
        raise BufferizeError(f"the {kind} has version {document['version']!r}, not 'version = {newest}'", str(path))
    _check(document, {"version": int} | schema, (), str(path))
    return document


def _check(value: Any, schema: Schema, keys: tuple[str, ...], path: str) -> None:
    def within(table: tuple[str, ...]) -> str:
        return f" in [{'.'.join(table)}]" if table else ""

    if isinstance(schema, range):
        fits, wanted = type(value) is int and value in schema, f"a whole number from {schema[0]} to {schema[-1]:,}"
    else:
        kind = schema if isinstance(schema, type) else type(schema)
        fits, wanted = kind in (type(value), object) or (kind, type(value)) == (float, int), _WORDS.get(kind, "a table")
    if not fits:
        raise BufferizeError(f"'{keys[-1]}'{within(keys[:-1])} must be {wanted}, not {value!r}", path)
    if isinstance(schema, list):
        for index, entry in enumerate(value):
            _check(entry, schema[0], (*keys[:-1], f"{keys[-1]}[{index}]"), path)
    elif isinstance(schema, dict):
        for key, entry in value.items():
            if key not in schema and ... not in schema:
                hint = nearest_hint(key, schema) or f"the keys are {', '.join(schema)}"
                raise BufferizeError(f"unknown key '{key}'{within(keys)}; {hint}", path)
            _check(entry, schema[key if key in schema else ...], (*keys, key), path)

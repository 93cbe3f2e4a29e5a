"""Read cost weights from a TOML file."""

from dataclasses import fields, replace
from pathlib import Path

from bufferize.options import Weights
from ir_bridge.ir.settings_files import Schema, read_settings

_WEIGHTS: dict[str, Schema] = {field.name: range(2**32 + 1) for field in fields(Weights) if field.name != "spaces"}
_SPACE_WEIGHTS = {name: _WEIGHTS[name] for name in _WEIGHTS if name != "peak"}  # One peak is taken over all spaces.


def load_weights(path: str | Path) -> Weights:
    """A weight that the file leaves out keeps its default, and in a memory space the file's general value."""
    document = read_settings(path, "cost file", {"weights": _WEIGHTS, "spaces": {...: _SPACE_WEIGHTS}})
    general = Weights(**document.get("weights", {}))
    spaces = {space: replace(general, **table) for space, table in document.get("spaces", {}).items()}
    return replace(general, spaces=spaces)

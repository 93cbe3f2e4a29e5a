"""A plan as a JSON file: the option of each decision, the layout, and a digest of the program that it belongs to."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bufferize.options import Options
from bufferize.steering.layouts import SCHEMA, Layout
from bufferize.steering.selections import PlanEntry, options_in
from bufferize.steering.version1 import Search, converted
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.settings_files import Schema, read_settings
from ir_bridge.mlir.printing import to_text
from ir_bridge.mlir.read import Module

FORMAT, VERSION = "bufferize-plan", 2
_SCHEMA: dict[Any, Schema] = {"version": object, "decisions": {...: str}, "layout": SCHEMA, ...: object}


class Saved(dict[str, str]):
    """The option of each decision."""

    def __init__(self, plan: Mapping[str, Any], layout: Layout | None = None) -> None:
        super().__init__(options_in(plan))
        self.layout: Layout = layout or getattr(plan, "layout", {})


def digest(module: Module) -> str:
    """Comments, spacing, the names of values and locations do not count."""
    return hashlib.sha256(to_text(module.input, generic=True).encode()).hexdigest()


def plan_text(module: Module, plan: Mapping[str, PlanEntry]) -> str:
    saved = Saved(plan)
    document = {"format": FORMAT, "version": VERSION, "program": digest(module), "decisions": saved}
    return json.dumps(document | {"layout": saved.layout}, indent=2) + "\n"


def load_plan(source: Path | Mapping[str, Any], module: Module, options: Options, search: Search) -> Saved:
    if isinstance(source, Mapping):
        return Saved(source)
    document = read_settings(source, "plan", _SCHEMA, FORMAT, VERSION)
    if "decisions" not in document:
        raise BufferizeError("the plan has no 'decisions'", str(source))
    if document.get("program") != digest(module):
        hint = "save a new plan, and carry single decisions over with --pin"
        raise BufferizeError(f"the plan was saved for another program than {module.name}", str(source), hint)
    if document["version"] == 1:
        return Saved(converted(document["decisions"], options, search))
    return Saved(document["decisions"], document.get("layout"))

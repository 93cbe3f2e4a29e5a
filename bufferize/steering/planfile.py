"""A plan as a JSON file: the option of each decision, and a digest of the program that it belongs to."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from bufferize.options import Options
from bufferize.steering.selections import PlanEntry, options_in
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.settings_files import VERSION, read_settings
from ir_bridge.mlir.printing import to_text
from ir_bridge.mlir.read import Module

FORMAT = "bufferize-plan"


def digest(module: Module) -> str:
    """Comments, spacing, the names of values and locations do not count."""
    return hashlib.sha256(to_text(module.input, generic=True).encode()).hexdigest()


def plan_text(module: Module, plan: Mapping[str, PlanEntry]) -> str:
    decisions = {identifier: decided.option for identifier, decided in plan.items()}
    document = {"format": FORMAT, "version": VERSION, "program": digest(module), "decisions": decisions}
    return json.dumps(document, indent=2) + "\n"


def load_plan(path: str | Path, module: Module) -> dict[str, str]:
    document = read_settings(path, "plan", {"version": object, "decisions": {...: str}, ...: object}, FORMAT)
    if "decisions" not in document:
        raise BufferizeError("the plan has no 'decisions'", str(path))
    if document.get("program") != digest(module):
        hint = "save a new plan, and carry single decisions over with --pin"
        raise BufferizeError(f"the plan was saved for another program than {module.name}", str(path), hint)
    return dict(document["decisions"])


def saved_options(options: Options, module: Module) -> dict[str, str] | None:
    """Those of the plan that is to be replayed."""
    if (replay := options.replay) is None:
        return None
    return options_in(replay) if isinstance(replay, Mapping) else load_plan(replay, module)

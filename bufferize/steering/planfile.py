"""A plan as a JSON file: the option of each decision, and a digest of the program that it belongs to."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from bufferize.steering.selections import PlanEntry
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.mlir.printing import to_text
from ir_bridge.mlir.read import Module

FORMAT, VERSION = "bufferize-plan", 1


def digest(module: Module) -> str:
    """Comments, spacing, the names of values and locations do not count."""
    return hashlib.sha256(to_text(module.op.original, generic=True).encode()).hexdigest()


def plan_text(module: Module, plan: Mapping[str, PlanEntry]) -> str:
    decisions = {identifier: decided.option for identifier, decided in plan.items()}
    document = {"format": FORMAT, "version": VERSION, "program": digest(module), "decisions": decisions}
    return json.dumps(document, indent=2) + "\n"


def load_plan(path: str | Path, module: Module) -> dict[str, str]:
    where = str(path)
    try:
        document = json.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BufferizeError(f"cannot read the plan: {error.strerror}", where) from None
    except ValueError as error:
        raise BufferizeError(f"the plan is not JSON in UTF-8: {error}", where) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise BufferizeError("this is not a plan that --save-plan wrote", where)
    if document.get("version") != VERSION:
        raise BufferizeError(f"the plan has version {document.get('version')!r}, but only {VERSION} is known", where)
    decisions = document.get("decisions")
    if not (isinstance(decisions, dict) and all(isinstance(option, str) for option in decisions.values())):
        raise BufferizeError("the plan's 'decisions' must give the name of an option for each identifier", where)
    if document.get("program") != digest(module):
        hint = "save a new plan, and carry single decisions over with --pin"
        raise BufferizeError(f"the plan was saved for another program than {module.name}", where, hint)
    return decisions

"""Write a plan for `Options.replay`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load
from bufferize.steering.planfile import plan_text
from bufferize.steering.selections import PlanEntry


def save_plan(path: str | Path, source: Any, plan: Mapping[str, PlanEntry]) -> None:
    """`plan` is that of a result, an explanation or an explored candidate, for this source."""
    text = plan_text(load(source, "<input>", Stages()), plan)
    Path(path).write_text(text, encoding="utf-8")

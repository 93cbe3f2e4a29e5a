"""Write a plan for `Options.replay`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bufferize.pipeline import Decided, load, roomy
from bufferize.planfile import plan_text
from bufferize.progress import Stages


def save_plan(path: str | Path, source: Any, plan: Mapping[str, Decided]) -> None:
    """`plan` is that of a result, an explanation or an explored candidate, for this source."""
    with roomy():
        text = plan_text(load(source, "<input>", Stages()), plan)
    Path(path).write_text(text, encoding="utf-8")

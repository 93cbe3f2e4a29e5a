"""Deliberate faults in the bufferizer. Each holds for one call, and no source file changes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

from bufferize import Options, Result, bufferize


@dataclass(frozen=True)
class Fault:
    """Without a target, the fault is the rule file of its name. `change` is called in the target's place."""

    stage: str
    target: str | None = None
    change: Callable[..., Any] = lambda original, *arguments: ()  # It finds nothing and does nothing.


def _reversed_shift(original: Callable[..., Any], *places: Any) -> Any:
    axis, front_first = original(*places)
    return axis, not front_first


_EXTRACT, _EMIT = "bufferize.extract", "ir_bridge.emit"
FAULTS = {
    "never-copy": Fault("rules"),
    "any-init-as-input": Fault("rules"),
    "insertion-keeps-fill": Fault("rules"),
    "no-conflicts-through-views": Fault("conflicts", f"{_EXTRACT}.evaluate.find_conflicts"),
    "loops-run-once": Fault("conflicts", f"{_EXTRACT}.conflicts._outermost_loop", lambda *_: None),
    "all-blocks-exclude-each-other": Fault("conflicts", f"{_EXTRACT}.conflicts._exclusive", lambda *_: True),
    "anything-is-writable": Fault("extraction", f"{_EXTRACT}.legality.Legality.writes"),
    "promises-go-unchecked": Fault("extraction", f"{_EXTRACT}.legality.Legality.broken_promises"),
    "arena-offsets-are-zero": Fault("layout", "bufferize.storage.pack", lambda _, items, **__: [0] * len(items)),
    "fills-are-dropped": Fault("emission", f"{_EMIT}.moves.emit_fill"),
    "frame-lacks-a-strip": Fault("emission", f"{_EMIT}.moves.frame", lambda original, *box: original(*box)[1:]),
    "shift-runs-backwards": Fault("emission", f"{_EMIT}.moves.shift", _reversed_shift),
    "may-alias-is-empty": Fault("emission", f"{_EMIT}.may_alias"),
    "nothing-is-freed": Fault("deallocation", f"{_EMIT}.dealloc.free"),
    "every-path-frees": Fault(
        "deallocation", f"{_EMIT}.dealloc.free", lambda original, w, memref, owns: original(w, memref, bool(owns))
    ),
    "nested-uses-are-missed": Fault("deallocation", f"{_EMIT}.dealloc.used_values", lambda _, op: op.operands),
}


@contextmanager
def planted(name: str) -> Iterator[Options]:
    fault = FAULTS[name]
    if fault.target is None:
        yield Options(rules=[Path(__file__).with_name("faulty_rules") / f"{name}.egg"])
        return
    original = resolve_name(fault.target)
    with patch(fault.target, lambda *arguments, **keywords: fault.change(original, *arguments, **keywords)):
        yield Options()


def faulty_bufferize(name: str, source: str) -> Result[str]:
    with planted(name) as options:
        return bufferize(source, options)

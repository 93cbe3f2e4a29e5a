"""Deliberate faults in the bufferizer. Each holds for one call, and no source file changes."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

from bufferize import Options, Result, bufferize
from ir_bridge.describe.opaque import leave_whole
from ir_bridge.model.globals import Touched


@dataclass(frozen=True)
class Fault:
    """Without a target, the fault is the rule file of its name. `change` is called in each target's place."""

    stage: str
    targets: str = ""
    change: Callable[..., Any] = lambda original, *arguments: ()  # It finds nothing and does nothing.


def _reversed_shift(original: Callable[..., Any], *places: Any) -> Any:
    axis, front_first = original(*places)
    return axis, not front_first


def _any_argument(original: Callable[..., Any], subject: Any, values: Any) -> Any:
    """Nothing is borrowed, and a result is a view of each argument that it may lie in."""
    return set(subject.arguments) if isinstance(values, list) else []


def _only_views(original: Callable[..., Any], op: Any) -> Any:
    return original(op) if op.name.startswith(("memref.", "func.")) else (original(op)[0], [])


def _as_named_op(original: Callable[..., Any], op: Any, loops: Any) -> Any:
    return original(replace(op, name="linalg.named"), loops)


def _left_whole(original: Callable[..., Any], d: Any, op: Any) -> Any:
    with patch.object(d, "settings", replace(d.settings, allow_unknown_ops=True)):
        return leave_whole(d, op) if op.name == "scf.reduce" else original(d, op)


def _first_init(original: Callable[..., Any], placement: Any, result: Any, join: Any) -> Any:
    """Each loop ends in the buffers that it started in."""
    found = original(placement, result, join)
    return [placement.function.joins[join.follows].sources[0][0]] if result in placement._turns else found


def _without_distance(original: Callable[..., Any], *arguments: Any) -> Any:
    return {source: one._replace(distance=0) for source, one in original(*arguments).items()}


def _one_bundle(original: Callable[..., Any], *arguments: Any) -> Any:
    """Where the arms of a branch share a buffer, all others do too."""
    bundles = original(*arguments)
    shared = next((bundle for bundle in bundles if len(bundle.members) > 1), None)
    if shared:
        shared.members |= {root: 0 for bundle in bundles for root in bundle.members}
    return [shared] if shared else bundles


_EXTRACT, _LAYOUT, _EMIT = "bufferize.extract", "bufferize.layout", "ir_bridge.emit"
FAULTS = {
    "never-copy": Fault("rules"),
    "any-init-as-input": Fault("rules"),
    "insertion-keeps-fill": Fault("rules"),
    "no-conflicts-through-views": Fault("conflicts", f"{_EXTRACT}.evaluate.find_conflicts"),
    "loops-run-once": Fault("conflicts", f"{_EXTRACT}.conflicts._outermost_loop", lambda *_: None),
    "all-blocks-exclude-each-other": Fault("conflicts", f"{_EXTRACT}.conflicts._exclusive", lambda *_: True),
    "anything-is-writable": Fault("extraction", f"{_EXTRACT}.legality.Legality.writes"),
    "promises-go-unchecked": Fault("extraction", f"{_EXTRACT}.legality.Legality.broken_promises"),
    "callee-copies-are-views": Fault(
        "calls", f"{_EMIT}.summaries.upstream {_EXTRACT}.conflicts.borrowings", _any_argument
    ),
    "callees-read-at-once": Fault("calls", f"{_EMIT}.summaries._used_late"),
    "callees-keep-nothing": Fault("calls", f"{_EMIT}.summaries.outlives_call", lambda *_: False),
    "only-views-alias": Fault("conflicts", "ir_bridge.model.memory._flow", _only_views),
    "strides-are-never-zero": Fault(
        "extraction", "ir_bridge.model.places.Box.broadcasts", lambda was, box: 0 not in box.strides and was.fget(box)
    ),
    "regions-run-at-once": Fault("description", "ir_bridge.describe.timing.runs_at_once", lambda *_: True),
    "reductions-keep-tensors": Fault("description", "ir_bridge.describe.opaque.leave_on_tensors", _left_whole),
    "sizes-are-never-negative": Fault("extraction", f"{_EXTRACT}.placement._is_unguarded", lambda *_: False),
    "iterators-follow-from-maps": Fault("emission", f"{_EMIT}.structured.reductions", _as_named_op),
    "turns-are-miscounted": Fault("extraction", f"{_EXTRACT}.placement.Placement._after_turns", _first_init),
    "memrefs-never-change": Fault("conflicts", "ir_bridge.model.memory.Memory.may_change", lambda *_: False),
    "callees-touch-no-globals": Fault(
        "calls", f"{_EXTRACT}.problem.touched_by_calls", lambda *_: Touched(set(), set())
    ),
    "arena-offsets-are-zero": Fault("layout", f"{_LAYOUT}.ties.pack", lambda _, items, *__: [0] * len(items)),
    "results-start-at-their-inputs": Fault("layout", f"{_LAYOUT}.storage.overlaps", _without_distance),
    "arguments-die-on-entry": Fault("layout", f"{_LAYOUT}.hosts._done", lambda *_: 0),
    "any-buffers-are-rivals": Fault("layout", f"{_LAYOUT}.storage._Planner._bundles", _one_bundle),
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
    if not fault.targets:
        yield Options(rules=[Path(__file__).with_name("faulty_rules") / f"{name}.egg"])
        return
    with ExitStack() as patches:
        for target in fault.targets.split():
            original = resolve_name(target)

            def changed(*arguments: Any, original: Any = original, **keywords: Any) -> Any:
                return fault.change(original, *arguments, **keywords)

            patches.enter_context(patch(target, property(changed) if isinstance(original, property) else changed))
        yield Options()


def faulty_bufferize(name: str, source: str, checked: bool = True) -> Result[str]:
    with planted(name) as options, ExitStack() as patches:
        for checker in (
            () if checked else ("bufferize.pipeline.planning.check_module", "bufferize.pipeline.run.check_output")
        ):
            patches.enter_context(patch(checker, lambda *_: []))
        return bufferize(source, options)

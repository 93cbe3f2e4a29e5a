"""A plan's layout in terms of its ops' labels, so that a replay needs no search for it."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from bufferize.options import Options
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Block
from ir_bridge.ir.settings_files import Schema
from ir_bridge.model.indices import is_static
from ir_bridge.model.places import Origin, Root
from ir_bridge.model.plan import Arena, Plan, Suballocation

Layout = dict[str, Any]
_BYTES, _COUNT = range(2**62), range(1, 2**32)
_ARENA: dict[str, Schema] = {"size": _BYTES, "unit": _COUNT, "passed_at": _BYTES, "space": str}
_ARENA |= {"on_stack": bool, "takes_guests": bool}
_BUFFER: Schema = {"arena": _BYTES, "buffer": str, "offset": _BYTES, "rule": str}
_FUNCTION: Schema = {"arenas": [{"block": str, **_ARENA}], "buffers": {...: _BUFFER}, "steps": {...: _COUNT}}
SCHEMA: Schema = {"settings": {...: str}, "functions": {...: _FUNCTION}}
_PLAIN: dict[str, Any] = {"space": None}
# A layout that was found under other values of these is still what the user asks for.
_ONLY_STEER = {"strategy", "budget", "objective", "cost", "plan_cost", "pin", "forbid", "replay", "memory_limit"}
_ONLY_STEER |= {"max_recompute", "strict", "rules", "trust", "threads", "print_generic", "print_debuginfo"}


def _settings(options: Options) -> dict[str, str]:
    default = Options()
    pairs = ((f.name, getattr(options, f.name), getattr(default, f.name)) for f in fields(options))
    return {
        name: str(value) for name, value, usual in pairs if name not in _ONLY_STEER and (value or 0) != (usual or 0)
    }


def _block_name(block: Block) -> str:
    return f"{block.owner.label}:{block.owner.blocks.index(block)}" if block.owner and block.parent else "entry"


def _root_name(root: Root) -> str:
    if op := root.value.owner:
        return f"{op.label}#{op.results.index(root.value)}"
    assert root.value.block is not None
    return f"{_block_name(root.value.block)}#{root.value.block.arguments.index(root.value)}"


def layout_of(plans: list[Plan], options: Options) -> Layout:
    """Without the functions whose offsets are computed at run time."""
    return {"settings": _settings(options), "functions": {p.function.label: _own(p) for p in plans if _is_fixed(p)}}


def _is_fixed(plan: Plan) -> bool:
    is_sized = all(is_static(root.shape or ()) for root in plan.suballocations)
    return is_sized and not any(arena.ends or arena.lanes for arena in plan.arenas())


def _own(plan: Plan) -> Layout:
    numbers = {arena: number for number, arena in enumerate(plan.arenas())}
    arenas = [
        {"block": _block_name(arena.block)} | {key: v for key in _ARENA if (v := getattr(arena, key)) is not None}
        for arena in numbers
    ]
    buffers = {
        _root_name(root): {"offset": one.offset, "rule": one.rule}
        | ({"arena": numbers[one.host]} if isinstance(one.host, Arena) else {"buffer": _root_name(one.host)})
        for root, one in plan.suballocations.items()
    }
    return {"arenas": arenas, "buffers": buffers, "steps": {op.label: count for op, count in plan.steps.items()}}


def laid_out(plan: Plan, layout: Mapping[str, Any], options: Options) -> Plan | None:
    """None if the options ask for another layout. The checker will see whether it is right."""
    if layout.get("settings") != _settings(options) or not (
        own := layout.get("functions", {}).get(plan.function.label)
    ):
        return None
    roots = {
        _root_name(p.root): p.root
        for p in plan.places.values()
        if p.root.origin in (Origin.BUFFER, Origin.ARGUMENT, Origin.FOREIGN)
    }
    ops = {op.label: op for op in plan.running}
    blocks = {_block_name(block): block for block in plan.order}
    try:
        arenas = [Arena(**(_PLAIN | one | {"block": blocks[one["block"]]})) for one in own["arenas"]]
        steps = {ops[label]: count for label, count in own["steps"].items()}
        suballocations = {
            roots[name]: Suballocation(
                arenas[one["arena"]] if "arena" in one else roots[one["buffer"]], one["offset"], one["rule"]
            )
            for name, one in own["buffers"].items()
        }
    except LookupError as error:
        raise BufferizeError(f"its layout of '{plan.function.label}' does not fit its decisions: {error}") from None
    workspace = next((arena for arena in arenas if (arena.passed_at, arena.space) == (0, None)), None)
    return replace(plan, suballocations=suballocations, steps=steps, alignment=options.alignment, workspace=workspace)

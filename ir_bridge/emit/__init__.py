"""Turn checked plans into memref IR."""

from collections.abc import Callable
from typing import Any

from ir_bridge.describe.symbol_tables import holds_functions
from ir_bridge.emit.body import Body
from ir_bridge.emit.buffers import Buffers
from ir_bridge.emit.dealloc import deallocate
from ir_bridge.emit.entry import rename_entry
from ir_bridge.emit.fences import fenced
from ir_bridge.emit.freestanding import freestanding
from ir_bridge.emit.globals import Globals
from ir_bridge.emit.signatures import function_attributes, signature
from ir_bridge.emit.sites import Sites
from ir_bridge.emit.summaries import may_alias, summarize
from ir_bridge.emit.writer import Writer
from ir_bridge.ir.attributes import quoted, string
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import BOOLEAN, MemRefType, TensorType
from ir_bridge.mlir.build import SAME
from ir_bridge.mlir.read import plain_type
from ir_bridge.model.behaviour import Call, Summary
from ir_bridge.model.effects import drop_dead, has_own_effect
from ir_bridge.model.memory import memrefs
from ir_bridge.model.plan import Plan, lends
from ir_bridge.model.settings import Settings

__all__ = ["Globals", "assemble", "emit_declaration", "emit_function", "summarize"]


def emit_function(plan: Plan, summary: Summary, globals_: Globals, dealloc: bool = True) -> Op:
    function = plan.function
    source = function.op.source
    assert source is not None
    inputs, results = signature(source, summary)
    aliases = [may_alias(plan, summary, number) for number in range(len(summary.outcomes))]
    made = Op(source.name, [], [], function_attributes(source, summary, aliases, plan), [], source.location)
    writer = Writer(source.location)
    buffers = Buffers(plan, writer, globals_)
    arguments = [
        Value(kind) if value.buffered else value for value, kind in zip(function.body.arguments, inputs, strict=True)
    ]
    for value, memref in zip(function.body.arguments, arguments, strict=True):
        buffers.bind(value, memref)
    with writer.region(made, [*arguments, *buffers.workspaces.values()], function.body):
        _check_bounds(buffers)
        Body(buffers, results).ops(function.body)

    def constant(w: Writer, contents: Any) -> Value:
        name, kind = globals_.constant(contents)
        return w.add("memref.get_global", [], [kind], {"name": f"@{quoted(name)}"}).result

    def is_kept(op: Op) -> bool:
        return op.name != SAME and has_own_effect(op)

    drop_dead(made.body, is_kept)
    if dealloc or function.frees:
        lent = [one for op in plan.ops() if isinstance(op.behaviour, Call) or lends(op) for one in memrefs(op.results)]
        freed = {memref for memref in lent if function.memory.fate([memref]).is_freed}
        deallocate(Sites(made.body, buffers.allocated, lent, freed), constant)
        drop_dead(made.body, is_kept)
    return made


def _check_bounds(buffers: Buffers) -> None:
    w, function = buffers.w, buffers.plan.function
    for argument, axis, most in function.sizes.checked:
        buffers.measure(argument)
        operands = [w.index(argument.sizes[axis]), w.index(most)]
        holds = w.add("arith.cmpi", operands, [BOOLEAN], {"predicate": "3 : i64"}).result
        message = f"dimension {axis} of argument {function.arguments[argument].position} must be at most {most}"
        w.add("cf.assert", [holds], [], {"msg": quoted(message)})


def emit_declaration(source: Op, summary: Summary) -> Op:
    return Op(source.name, attributes=function_attributes(source, summary), regions=[[]], location=source.location)


def emit_global(source: Op) -> Op | None:
    """The `memref.global` for an `ml_program.global` that holds a tensor of static shape."""
    kind = plain_type(source.attributes["type"].value)
    if not isinstance(kind, TensorType) or kind.shape is None or None in kind.shape:
        return None
    attributes = {name: a for name, a in source.attributes.items() if name not in ("value", "is_mutable")}
    value = source.attributes.get("value")
    is_external = value is not None and not hasattr(value, "is_splat") and str(value).startswith("#ml_program.extern")
    attributes |= {} if is_external else {"initial_value": "unit" if value is None else value}
    attributes |= {} if "is_mutable" in source.attributes else {"constant": "unit"}
    attributes["type"] = MemRefType.plain(kind.shape, kind.element).text
    return Op("memref.global", attributes=attributes, location=source.location)


def assemble(op: Op, convert: Callable[[Op, Globals], Op | None], alignment: int, settings: Settings) -> Op:
    """The module with each function converted, and with globals for their constants."""
    rename_entry(made := _assemble(op, convert, alignment, settings), settings)
    return made


def _assemble(op: Op, convert: Callable[[Op, Globals], Op | None], alignment: int, settings: Settings) -> Op:
    children = [child for block in op.blocks for child in block.ops]
    globals_ = Globals([string(child, "sym_name") for child in children], alignment, op.location, settings)
    made = Op(op.name, op.operands, op.results, op.attributes, [], op.location)
    for region in op.regions:
        made.regions.append([Block(block.arguments) for block in region])
        for block, output in zip(region, made.regions[-1], strict=True):
            for child in block.ops:
                if holds_functions(child):
                    output.ops.append(_assemble(child, convert, alignment, settings))
                else:
                    is_global = child.name == "ml_program.global" and settings.bufferizes(child.name)
                    converted = emit_global(child) if is_global else convert(child, globals_)
                    output.ops.append(_finished(converted or child, child, settings))
    if globals_.ops:
        made.body.ops[:0] = globals_.ops
    return made


def _finished(op: Op, source: Op, settings: Settings) -> Op:
    if op.name != "func.func" or not op.blocks:
        return op
    op = freestanding(op) if settings.freestanding else op
    return fenced(op, source) if settings.fusion_safe else op

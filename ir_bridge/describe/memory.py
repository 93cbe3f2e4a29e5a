"""Ops at the border between tensors and memory: the `bufferization` dialect and `ml_program` globals."""

from dataclasses import replace

from ir_bridge.describe.describer import Describer, describes
from ir_bridge.describe.state_sizes import STATE, check_state_sizes
from ir_bridge.describe.tensor import sizes_from
from ir_bridge.ir.attributes import dictionaries, discardable, segments, string
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import AffineLayout, MemRefType, TensorType
from ir_bridge.mlir.read import plain_type
from ir_bridge.model.behaviour import Access, Alias, Call, Constant, Foreign, Hold, Insert, Read, Spelled, View, Write
from ir_bridge.model.function import FREE_TENSOR
from ir_bridge.model.layouts import may_overlap_itself, own_layout
from ir_bridge.model.settings import memory_space


@describes("bufferization.alloc_tensor")
def _alloc_tensor(d: Describer, op: Op) -> None:
    sizes, copied, _size_hint = segments(op)
    source, kind = d.get(copied[0]) if copied else None, op.result.tensor
    if "memory_space" in op.attributes:
        space = memory_space(str(op.attributes["memory_space"]))
    else:
        space = source.space if source else d.new_space(kind)
    if source:
        result = d.hold(source, for_next_op=False, result=d.new(kind, source.shape, space), explicit=True)
    else:
        result = d.empty(kind, sizes_from(d, kind, sizes), space)
    d.block.ops[-1].attributes = discardable(op, ["memory_space"])
    d.explicit.add(result)
    d.bind(op.result, result)


@describes(FREE_TENSOR)
def _dealloc_tensor(_d: Describer, _op: Op) -> None:
    """Every buffer of its function is freed after its last use."""


def foreign(d: Describer, memref: Value, kind: TensorType, writable: bool) -> Value:
    assert isinstance(memref.type, MemRefType)
    value = d.new(kind, d.scalars.shape(memref), memref.type.space)
    return d.add("foreign", [memref], [value], Foreign(memref, memref.type, writable)).result


@describes("bufferization.to_tensor")
def _to_tensor(d: Describer, op: Op) -> None:
    """Without `restrict`, other memrefs may reach the same memory: it is only read, and copied if anything writes."""
    memref, is_exclusive = op.operands[0], "restrict" in op.attributes
    assert isinstance(memref.type, MemRefType)
    is_writable = is_exclusive and "writable" in op.attributes and not may_overlap_itself(memref.type)
    value = foreign(d, memref, op.result.tensor, is_writable)
    if not is_exclusive and d.writes_memory:
        if value.shape is None:
            raise d.refuse("an unranked tensor cannot be copied", "mark it `restrict`")
        value = d.hold(value, for_next_op=False, explicit=True)
    elif isinstance(memref.type.layout, AffineLayout):
        value = d.hold(value, for_next_op=False)
    d.bind(op.result, value)


@describes("bufferization.to_buffer")
def _to_buffer(d: Describer, op: Op) -> None:
    source, kind = d.get(op.operands[0]), op.result.type
    assert isinstance(kind, MemRefType)
    held = d.new(source.tensor, source.shape, kind.space)
    d.hold(source, result=held, escapes=True, layout=own_layout(held, kind))
    access = Access([Read(0, layout=kind.layout)], lends=(0,))
    if "read_only" not in op.attributes or d.environment.memory.fate(op.results).is_freed:
        access = Access([], [Write(0, None, covers=False, reads=True, layout=kind.layout)], lends=(0,))
    d.add("buffer", [held], op.results, access)


@describes("bufferization.materialize_in_destination")
def _materialize(d: Describer, op: Op) -> None:
    source, destination = d.get(op.operands[0]), op.operands[1]
    if op.results:
        target = d.get(destination)
        if STATE in op.attributes:
            check_state_sizes(d, op)
        if d.settings.copies_before_write(string(d.function, "sym_name")) and _is_read_only(d, target):
            target = d.empty(target.tensor, target.sizes, target.space) if target.shape is not None else target
        d.materialized.append(target)
        _pin_views(target)
        d.bind(op.result, _store(d, source, target, exclusive=True))
    else:
        assert isinstance(destination.type, MemRefType)
        target = foreign(d, destination, TensorType(destination.type.shape, destination.type.element), writable=True)
        _store(d, source, target, exclusive="restrict" in op.attributes and not may_overlap_itself(destination.type))
    d.block.ops[-1].attributes |= discardable(op, ["restrict", "writable", STATE])


def _is_read_only(d: Describer, value: Value) -> bool:
    """Whether it may be a view of memory that must not be written."""
    marks = dictionaries(d.function, "arg_attrs", len(arguments := d.function.body.arguments))
    given = {d.get(v) for v, own in zip(arguments, marks, strict=True) if not own.get("bufferization.writable", True)}

    def sources(value: Value) -> list[Value]:
        if value in d.joins:
            return [source for source, _ in d.joins[value].sources]
        match op.behaviour if (op := value.owner) else None:
            case View() | Alias() | Hold(explicit=False) | Spelled():
                return op.operands[:1] if op else []
            case Call(summary=summary) if op and (outcome := summary.outcome(op.results.index(value))):
                given.update([value] if outcome.constants else [])
                return [op.operands[slot] for slot in outcome.arguments]
        return []

    reached = list(post_order([value], sources))
    origins = [other.owner.behaviour for other in reached if other.owner]
    is_fixed = (isinstance(one, Constant) or (isinstance(one, Foreign) and not one.writable) for one in origins)
    return any(is_fixed) or not given.isdisjoint(reached)


def _pin_views(value: Value) -> None:
    """A destination that is a view stays one, if it can be written at all."""
    while (op := value.owner) and op.operands and isinstance(op.behaviour, (View, Hold)):
        if isinstance(op.behaviour, Hold):
            if op.behaviour.explicit:
                return
            op.behaviour.anchored = True
        value = op.operands[0]


def _store(d: Describer, source: Value, target: Value, exclusive: bool) -> Value:
    if source.shape is None or target.shape is None:
        raise d.refuse("an unranked tensor cannot be copied")
    held = d.hold(target, pinned=True)
    insert = Insert(None, keeps_copy=target in d.explicit, exclusive=exclusive)
    return d.add("insert", [source, held], [d.like(held)], insert).result


def _global(d: Describer, op: Op, kind: TensorType) -> Value:
    name = op.attributes["global"].value
    declaration = d.environment.table.symbols.get(name if isinstance(name, str) else "")
    declared = plain_type(declaration.attributes["type"].value) if declaration else None
    if not (declaration and isinstance(declared, TensorType) and None not in (declared.shape or ())):
        raise d.refuse("its global must have a static shape, and stand in the same module")
    behaviour = Foreign(name, MemRefType.plain(declared.shape, kind.element), "is_mutable" in declaration.attributes)
    return d.add("global", [], [d.new(replace(declared, element=kind.element), None)], behaviour).result


@describes("ml_program.global_load", "ml_program.global_load_const")
def _global_load(d: Describer, op: Op) -> None:
    d.bind(op.result, d.hold(_global(d, op, op.result.tensor), for_next_op=False))


@describes("ml_program.global_store")
def _global_store(d: Describer, op: Op) -> None:
    _store(d, d.get(op.operands[0]), _global(d, op, op.operands[0].tensor), exclusive=True)

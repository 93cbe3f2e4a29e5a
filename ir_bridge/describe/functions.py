"""Describe a whole function, and find what holds for it as a whole."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from ir_bridge.describe.calls import declared_type
from ir_bridge.describe.describer import Describer, Environment
from ir_bridge.describe.opaque import adopt
from ir_bridge.describe.reductions import sequentialize_reductions
from ir_bridge.describe.rewriting import plant
from ir_bridge.describe.staging import take_over_staging
from ir_bridge.describe.symbol_tables import LAYOUT, is_public
from ir_bridge.ir.attributes import dictionaries, is_donor, string
from ir_bridge.ir.ops import Block, Op, Value, label_ops, walk
from ir_bridge.ir.types import INDEX, AffineLayout, Layout, TensorType
from ir_bridge.mlir.read import SIGNATURE
from ir_bridge.model.behaviour import Access, Alias, Call, Foreign, Hold, Insert, Loop, Read, Return, View
from ir_bridge.model.effects import drop_dead, has_effect, has_own_effect, may_write_memory
from ir_bridge.model.function import Argument, Function
from ir_bridge.model.indices import symbols
from ir_bridge.model.layouts import may_overlap_itself
from ir_bridge.model.settings import BoundaryLayout
from ir_bridge.model.terms import Rewrite

WRITABLE = "bufferization.writable"


def describe(
    source: Op, environment: Environment, written: Function | None = None, rewrites: Sequence[Rewrite] = ()
) -> Function:
    """Rewrites need the function as it is `written`. Raises `Unbuildable` if they do not make a program."""
    if not source.label:
        _prepare(source, environment)
    varying: set[Value] = set()
    while True:  # Carried tensors are taken to keep their size until a pass shows otherwise.
        known, describer = len(varying), Describer(environment, source, varying)
        if written:
            written.reclaim_scalars()
            plant(describer, written, rewrites)
        take_over_staging(describer)
        function = _describe_body(describer, source)
        if len(varying) == known:
            break
    function.indices, function.label = describer.scalars.known, environment.labels[source]
    function.described, function.pieces = describer.renamed, describer.pieces
    function.replacements = describer.replacements
    function.added = {inner: rewrite for op, rewrite in describer.added.items() for inner in (op, *_inside(op))}
    _number(function, function.body, count(), {})
    function.measured -= {old for old in function.replaced.values() if old in function.joins} - _sizing(function)
    function.requested = describer.explicit | upstream(function, describer.materialized)
    _find_destinations(function, environment.has_spares and function.is_called and not function.is_public)
    _find_watched(function, describer.materialized)
    _find_effects(function, environment)
    if function.replacements:
        _drop_superseded(function)
    function.remember_scalars()
    return function


def _inside(op: Op) -> Iterator[Op]:
    return (child for block in op.own_blocks for outer in block.ops for child in (outer, *_inside(outer)))


def _sizing(function: Function) -> set[Value | None]:
    """The tensors in whose sizes the replacements are measured."""
    return {symbol.value for new in function.replaced for symbol in symbols(new.sizes)}


def _drop_superseded(function: Function) -> None:
    """Rules would take their uses for real ones."""
    dropped: set[Op] = set()
    for op in reversed(function.ops):
        is_plain = op.behaviour and op not in function.always and op not in function.effects and op.results
        if is_plain and all(user in dropped for result in op.results for user, _ in function.uses[result]):
            dropped.update((op, *_inside(op)))
    function.ops = [op for op in function.ops if op not in dropped]
    function.tensors = [value for value in function.tensors if function.definer(value) not in dropped]
    function.uses = {v: [use for use in function.uses[v] if use[0] not in dropped] for v in function.tensors}
    for block in {op.block for op in dropped if op.block and op.block.owner not in dropped}:
        block.ops = [op for op in block.ops if op not in dropped]


def _call_has_effect(environment: Environment, call: Op) -> bool:
    summary = environment.summaries.get(call.attributes["callee"].value)
    return summary is None or summary.effects


def _prepare(source: Op, environment: Environment) -> None:
    """Label the ops as the input has them, then drop the dead ones. An update of a program's memref is not dead."""
    source.label = "function"
    label_ops(source)
    if environment.settings.bufferizes("scf.parallel"):
        sequentialize_reductions(source)
    in_memory: set[Value] = set()
    kept: set[Op] = set()
    for op in walk(source.blocks):
        if (op.name == "bufferization.to_tensor" and "writable" in op.attributes) or not in_memory.isdisjoint(
            op.operands
        ):
            in_memory.update(
                v for v in (*op.results, *(a for b in op.blocks for a in b.arguments)) if isinstance(v.type, TensorType)
            )
            kept.add(op)
    if len(source.blocks) == 1:
        drop_dead(
            source.body, lambda op: op in kept or has_own_effect(op, lambda call: _call_has_effect(environment, call))
        )


def _describe_body(d: Describer, source: Op) -> Function:
    name, environment = string(source, "sym_name"), d.environment
    d.source, d.writes_memory = source, any(map(may_write_memory, walk(source.blocks)))
    if len(source.blocks) > 1:
        raise d.refuse("its branches could not be turned into loops and conditionals")
    op = Op(source.name, [], [], source.attributes, [], source.location, source=source)
    values, converts = list(source.body.arguments), d.settings.bufferizes(source.name)
    arguments: dict[Value, Argument] = {}
    for position, marks in enumerate(dictionaries(source, "arg_attrs", len(values))):
        if converts and isinstance(kind := values[position].type, TensorType):
            argument = _argument(environment, source, position, kind, marks)
            values[position] = d.new(kind, None, argument.type.space)
            arguments[values[position]] = argument
    layout, passed = _result_layout(environment, source), dict[int, Value]()
    for number in sorted(environment.out_results):
        (kind,) = source.attributes[SIGNATURE][1][number : number + 1] or [INDEX]
        is_free = environment.has_spares and not is_public(source)
        if not (is_free and isinstance(kind, TensorType) and kind.shape and None not in kind.shape):
            raise d.refuse(f"its callers cannot pass a buffer for result {number}")
        memref = replace(declared_type(kind, {}, d.settings), layout=_free_layout(environment, len(kind.shape)))
        values.append(passed.setdefault(number, d.new(kind, None, memref.space)))
        arguments[values[-1]] = Argument(len(values) - 1, memref, True, result=number)
    with d.inside(d.region(op, values)):
        d.block.owner = None
        for value, argument in ((v, a) for v, a in arguments.items() if a.result is None):
            tiled = isinstance(argument.type.layout, AffineLayout)
            d.bind(source.body.arguments[argument.position], d.hold(value, for_next_op=False) if tiled else value)
        for value in () if converts else values:
            adopt(d, value)
        d.describe(source.body.ops[:-1])
        if converts and source.body.terminator.name == "func.return":
            _return(d, source.body.terminator, layout == "identity", passed)
        else:
            d.describe(source.body.ops[-1:])
        if source in d.kept:
            d.keep(source)
            d.block.ops[-2:] = reversed(d.block.ops[-2:])
    module, memory, is_called = environment.module, environment.memory, converts and name in environment.table.called
    return Function(name, op, module, d.settings, is_public(source), is_called, layout, arguments, d.joins, memory)


def _argument(environment: Environment, source: Op, position: int, kind: TensorType, marks: dict[str, Any]) -> Argument:
    name, memref = string(source, "sym_name"), declared_type(kind, marks, environment.settings)
    is_free = not (environment.settings.boundary_layout or LAYOUT in marks or name in environment.recursive)
    if is_free and kind.shape and (name, position) in environment.table.strided:
        memref = replace(memref, layout=_free_layout(environment, len(kind.shape)))
    writable = declared_writable(source, position, marks, environment.donated)
    return Argument(position, memref, False if may_overlap_itself(memref) else writable)


def declared_writable(
    function: Op, position: int, marks: dict[str, Any], donated: Callable[[str, int], bool]
) -> bool | None:
    """None if that depends on how the function uses the argument."""
    is_donated = is_donor(marks) or (is_public(function) and donated(string(function, "sym_name"), position))
    return bool(marks[WRITABLE]) if WRITABLE in marks else is_donated or None


def _free_layout(environment: Environment, rank: int) -> Layout:
    """Of a private function's parameter that takes views."""
    return Layout(None, (None,) * (rank - 1) + (1 if environment.table.has_vector_transfers else None,))


def _result_layout(environment: Environment, source: Op) -> BoundaryLayout:
    """A recursive function needs its signature before it is planned."""
    layout, is_recursive = environment.settings.boundary_layout, string(source, "sym_name") in environment.recursive
    if layout is None:
        return "identity" if is_recursive or is_public(source) else "inferred"
    return "dynamic" if layout == "inferred" and is_recursive else layout


def _return(d: Describer, source: Op, is_dense: bool, passed: dict[int, Value]) -> None:
    d.source = source
    operands, reads = [d.get(operand) for operand in source.operands], []
    for number, buffer in passed.items():
        given = d.hold(buffer, pinned=True)
        operands[number] = d.add("insert", [operands[number], given], [d.like(given)], Insert(None)).result
    held: dict[Value, Value] = {}  # A tensor that is returned twice needs one buffer.
    for slot, value in enumerate(operands):
        if value.buffered:
            operands[slot] = held[value] = held.get(value) or d.hold(value)
            reads.append(Read(slot, layout=Layout.row_major(value.tensor.shape or ()) if is_dense else None))
    table = d.environment.table
    feeds_vectors = not is_dense and string(d.function, "sym_name") in table.called and table.has_vector_transfers
    d.add(source.name, operands, [], Return(reads, needs_unit_stride=feeds_vectors), source.attributes)


def _number(function: Function, block: Block, numbers: Iterator[int], parts: dict[str, int]) -> None:
    def define(values: list[Value]) -> None:
        for value in values:
            value.number = next(numbers)
            if value.buffered:
                function.tensors.append(value)
                function.uses[value] = []
                if any(symbol.value is value for symbol in symbols(value.shape or ())):
                    function.measured.add(value)

    define(block.arguments)
    first = None
    for op in block.ops:
        op.number = next(numbers)
        first = op.number if first is None else first
        function.ops.append(op)
        if op.source:
            parts[op.source.label] = part = parts.get(op.source.label, 0) + 1
            op.label, op.source_part = f"{op.source.label}.{part}", part
            for slot, operand in enumerate(op.operands):
                if operand.buffered:
                    function.uses[operand].append((op, slot))
            for inner in op.blocks:
                if inner.owner is op:
                    _number(function, inner, numbers, parts)
        define(op.results)
    function.ends[block] = last = next(numbers)
    block.numbers = range(last if first is None else first, last + 1)


def _same_storage(function: Function, value: Value) -> list[Value]:
    """The tensors that this one is a view or an update of, as the program is written."""
    if value in function.replaced:
        return [function.replaced[value]]
    if value in function.joins:
        return [source for source, _ in function.joins[value].sources]
    op = value.owner
    match op and op.behaviour:
        case Hold(explicit=False) | View() | Alias():
            return op.operands[:1]  # type: ignore[union-attr]
        case Insert():
            return op.operands[1:2]  # type: ignore[union-attr]
        case Call(summary=summary):
            assert op is not None
            outcome = summary.outcomes[op.results.index(value)]
            return [op.operands[slot] for slot in sorted(outcome.derives_from)] if outcome else []
        case Access(writes=writes):
            return [op.operands[write.slot] for write in writes if write.result is value]  # type: ignore[union-attr]
    return []


def upstream(function: Function, values: list[Value]) -> set[Value]:
    found, pending = set(values), list(values)
    while pending:
        for source in _same_storage(function, pending.pop()):
            if source not in found:
                found.add(source)
                pending.append(source)
    return found


def _find_destinations(function: Function, has_spares: bool) -> None:
    """A public function may overwrite an unmarked argument only if the program uses it as a destination."""
    destinations: list[Value] = []
    for op in function.ops:
        match op.behaviour:
            case _ if op in function.added:
                pass
            case Call(summary=summary):
                destinations += [v for v, p in zip(op.operands, summary.parameters, strict=True) if p and p.offered]
            case Access(writes=writes):
                destinations += [op.operands[write.slot] for write in writes]
            case Insert():
                destinations.append(op.operands[1])
            case Loop():
                own = op.operands[: len(op.source.operands)] if op.source else op.operands  # Not a rewrite's.
                destinations += [operand for operand in own if operand.buffered]
    offered = upstream(function, destinations)
    for value, argument in function.arguments.items():
        argument.offered = value in offered and argument.writable is not False
        if argument.writable is None:
            argument.is_spare = has_spares and not argument.offered
            argument.writable = argument.offered or argument.is_spare


def _find_watched(function: Function, materialized: list[Value]) -> None:
    anchored = function.anchored = upstream(function, materialized) & function.arguments.keys()
    for value in function.tensors:
        behaviour = value.owner.behaviour if value.owner else None
        sources = _same_storage(function, value)
        if isinstance(behaviour, Foreign) and behaviour.writable and isinstance(behaviour.key, Value):
            anchored.add(value)
        if not anchored.isdisjoint(sources):
            anchored.add(value)
        is_update = value.owner and isinstance(behaviour, (Access, Insert)) and not isinstance(behaviour, Call)
        held = sources[0].owner if isinstance(behaviour, Insert) else None
        is_store = held is not None and isinstance(held.behaviour, Hold) and held.behaviour.pinned
        inherits = not function.watched.isdisjoint(sources) and (is_store or not is_update)
        if value in anchored or isinstance(behaviour, Foreign) or inherits:
            function.watched.add(value)


def _find_effects(function: Function, environment: Environment) -> None:
    def call_has_effect(call: Op) -> bool:
        return _call_has_effect(environment, call)

    for op in reversed(function.ops):
        behaviour = op.behaviour
        if behaviour is None:
            effect = has_effect(op, call_has_effect)
        elif isinstance(behaviour, Access):
            own = (
                call_has_effect(op)
                if isinstance(behaviour, Call)
                else bool(behaviour.lends) or isinstance(behaviour, Return)
            )
            effect = (
                own
                or behaviour.has_effect
                or (not behaviour.repeats_body and op.name.startswith("linalg.") and has_effect(op))
            )
        else:
            effect = isinstance(behaviour, Loop) and has_own_effect(op)
        writes = isinstance(behaviour, Insert) or (isinstance(behaviour, Access) and bool(behaviour.writes))
        lands = writes and (
            not function.watched.isdisjoint(op.results)
            or not function.anchored.isdisjoint(op.operands[1:2] if not op.results else ())
        )
        kept = effect or lands or op in function.always
        if kept or op in function.effects or not function.watched.isdisjoint((*op.operands, *op.results)):
            function.effects.add(op)
        assert op.block is not None
        if op.block.owner and op in function.effects:
            function.effects.add(op.block.owner)
        if op.block.owner and kept:
            function.always.add(op.block.owner)
        if (
            kept
            or any(not result.buffered or result in function.measured for result in op.results)
            or op is op.block.terminator
        ):
            function.always.add(op)

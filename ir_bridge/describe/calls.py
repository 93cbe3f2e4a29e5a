"""Calls and returns."""

from ir_bridge.describe.describer import Describer, describes
from ir_bridge.describe.symbol_tables import LAYOUT
from ir_bridge.ir.attributes import dictionaries
from ir_bridge.ir.ops import Op
from ir_bridge.ir.types import AffineLayout, Layout, MemRefType, TensorType
from ir_bridge.mlir.read import SIGNATURE, plain_layout
from ir_bridge.model.behaviour import Call, Outcome, Parameter, Read, Summary, Write
from ir_bridge.model.layouts import own_layout
from ir_bridge.model.settings import Settings


def declared_type(kind: TensorType, marks: dict[str, object], settings: Settings) -> MemRefType:
    layout: Layout | AffineLayout = Layout.row_major(kind.shape or ())
    if LAYOUT in marks and kind.shape is not None:
        layout = plain_layout(marks[LAYOUT], kind.shape)
    elif settings.boundary_layout in ("dynamic", "inferred"):
        layout = Layout.unknown(len(kind.shape or ()))
    return MemRefType(kind.shape, kind.element, layout, settings.memory_space(kind))


def external_summary(declaration: Op, settings: Settings) -> Summary:
    """It does what `bufferization.access` allows. A result is a new buffer, or may be a view of an argument."""
    inputs, results = declaration.attributes[SIGNATURE]
    parameters: list[Parameter | None] = []
    for kind, marks in zip(inputs, dictionaries(declaration, "arg_attrs", len(inputs)), strict=True):
        access = marks["bufferization.access"].value if "bufferization.access" in marks else "read-write"
        reads, writes = "read" in access, "write" in access
        parameters.append(
            Parameter(declared_type(kind, marks, settings), reads, writes, writes)
            if isinstance(kind, TensorType)
            else None
        )
    outcomes: list[Outcome | None] = []
    for number, kind in enumerate(results):
        if not isinstance(kind, TensorType):
            outcomes.append(None)
            continue
        aliases = frozenset(n for n, p in enumerate(parameters) if p and p.type.element == kind.element)
        earlier = (n for n, o in enumerate(outcomes) if o and o.type.element == kind.element)
        buffers = frozenset([number, *earlier])
        outcomes.append(Outcome(declared_type(kind, {}, settings), aliases, buffers, derives_from=aliases))
    return Summary(tuple(parameters), tuple(outcomes), effects=True)


@describes("func.call")
def _call(d: Describer, op: Op) -> None:
    summary = d.environment.summaries[op.attributes["callee"].value]
    call, operands = Call(summary=summary), [d.get(operand) for operand in op.operands]
    for parameter in summary.parameters[len(operands) :]:  # The buffers for results.
        assert parameter is not None
        operands.append(
            d.empty_of(parameter.type.element, tuple(n or 0 for n in parameter.type.shape or ()), parameter.type.space)
        )
    call.lends = tuple(slot for slot, parameter in enumerate(summary.parameters) if parameter and parameter.lent)
    is_freed = bool(call.lends) and d.environment.memory.fate(op.results).is_freed
    for slot, parameter in enumerate(summary.parameters):
        if parameter:
            given = operands[slot]
            held = d.new(given.tensor, given.shape, parameter.type.space)
            operands[slot] = d.hold(given, result=held, escapes=parameter.lent, layout=own_layout(held, parameter.type))
            if parameter.writes or (parameter.lent and is_freed):
                call.writes.append(
                    Write(slot, None, not parameter.reads, parameter.reads, layout=parameter.type.layout)
                )
            else:
                call.reads.append(Read(slot, layout=parameter.type.layout, contents=parameter.reads))
    results = list(op.results)
    for number, outcome in enumerate(summary.outcomes):
        if outcome:
            shape = None if outcome.is_argument is None else operands[outcome.is_argument].shape
            results[number] = d.new(op.results[number].tensor, shape, outcome.type.space)
            d.bind(op.results[number], results[number])
    d.add(op.name, operands, results, call, op.attributes)

"""The input as tensor IR, marked with where our plans work in place and with the conflicts that keep them from it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from bufferize.extract.problem import CLOBBERS, Node, Violation
from bufferize.pipeline.planned import Planned
from bufferize.pipeline.planning import Planner
from ir_bridge.emit.markers import Analysis, Conflict, marked
from ir_bridge.ir.ops import Op, Value
from ir_bridge.mlir.read import Module
from ir_bridge.model.behaviour import Access, Hold, Insert, Spelled, View
from ir_bridge.model.function import Function
from ir_bridge.model.plan import Kind, Plan
from ir_bridge.model.provenance import Definition, Operand, definition, held_operand, operand

_IN_PLACE = (Kind.IN_PLACE, Kind.ALREADY_THERE)


def annotate(module: Module, planner: Planner, conflicts: bool) -> Any:
    analysis = Analysis()
    for planned in planner.planned.values():
        moved = dict(_moved_holds(planned.plan))
        analysis.out_of_place.update(moved.values())
        if conflicts:
            _explain(planned, list(moved), analysis)
    if planner.options.function_boundaries:
        analysis.summaries = planner.declared | {source: one.summary for source, one in planner.planned.items()}
    return marked(module, analysis)


def _moved_holds(plan: Plan) -> Iterator[tuple[Op, Operand]]:
    """The holds that are not in their operand's buffer. An empty tensor has none: it lives in its first new one."""
    settled: set[Value] = set()
    for op in plan.function.ops:
        if not (isinstance(op.behaviour, Hold) and op.operands and op.result in plan.places):
            continue
        (given,), kind = op.operands, plan.forms[op.result].kind
        if kind is Kind.IN_PLACE or plan.places.get(given) is plan.places[op.result]:
            continue
        is_empty = given.owner and isinstance(given.owner.behaviour, Hold) and not given.owner.operands
        if is_empty and kind in (Kind.NEW_BUFFER, Kind.HOISTED_BUFFER) and given not in settled:
            settled.add(given)
        elif found := held_operand(plan.function, op):
            yield op, found


def _explain(planned: Planned, holds: list[Op], analysis: Analysis) -> None:
    """Give each hold one reason, where one is known: the nearest to the plan as it is."""
    function, chosen = planned.plan.function, set(planned.best.solution.chosen.values())
    obstacles: dict[Op, list[Violation]] = defaultdict(list)
    for clause in (*planned.problem.clauses, *_rivalries(planned, chosen)):
        for option in clause.reasons if clause.message == CLOBBERS else ():
            if option.kind in _IN_PLACE:
                obstacles[option.op].append(clause)
    conflicts: list[Conflict | None] = []
    not_writable: list[Definition | None] = []
    for hold in holds:
        place = planned.plan.places.get(hold.operands[0])
        if place and not place.root.writable and hold.result in _written(_user(hold)):
            not_writable.append(definition(function, place.root.value))
            continue
        ranked = sorted(obstacles[hold], key=lambda clause: _distance(clause, hold, chosen))
        conflicts.append(next(filter(None, (_conflict(function, clause, hold) for clause in ranked)), None))
    analysis.conflicts += filter(None, dict.fromkeys(conflicts))
    analysis.not_writable += filter(None, dict.fromkeys(not_writable))


def _rivalries(planned: Planned, chosen: set[Node]) -> Iterator[Violation]:
    """Of the updates of one tensor only one can be in place: the earlier would destroy what the later reads."""
    for rivals in planned.problem.rivals:
        winner = next((option for option in rivals if option in chosen), rivals[-1])
        for option in rivals:
            first, second = sorted((option, winner), key=lambda rival: rival.op.number)
            if first is not second and first.source:
                definer = planned.plan.function.definer(first.source)
                yield Violation((first, second), (), CLOBBERS, _user(first.op), _user(second.op), definer)


def _distance(clause: Violation, hold: Op, chosen: set[Node]) -> tuple[int, bool]:
    """How much else would have to change for the clause to be broken; then whether the hold is only its reader."""
    others = sum(option not in chosen and option.op is not hold for option in clause.reasons)
    return others + sum(option in chosen for option in clause.escapes), clause.op is not _user(hold)


def _conflict(function: Function, clause: Violation, hold: Op) -> Conflict | None:
    """A clause names ops, and the markers name their operands."""
    writer, reader, definer = clause.op, clause.read, clause.definition
    if not (writer and reader and definer):
        return None
    written = [hold.result] if writer is _user(hold) else _written(writer)
    if not written or (isinstance(writer.behaviour, Hold) and not writer.operands):
        return None
    write = operand(function, writer, 0 if written[0] in writer.results else writer.operands.index(written[0]))
    clobbered = _lineage(function, written[0], definer)[-1:]
    lineages = {slot: _lineage(function, v, definer) for slot, v in enumerate(reader.operands) if v.buffered}

    def remoteness(slot: int) -> tuple[bool, int, bool]:
        updates = sum(not (v.owner and isinstance(v.owner.behaviour, (Hold, View))) for v in lineages[slot][:-1])
        return lineages[slot][-1:] != clobbered, updates, reader.operands[slot] is written[0]

    slot = min((slot for slot, lineage in lineages.items() if lineage), key=remoteness, default=None)
    if write is None or slot is None:
        return None
    read, defined = operand(function, reader, slot), definition(function, lineages[slot][-1])
    return Conflict(defined, write, read) if defined and read else None


def _user(op: Op) -> Op:
    return (isinstance(op.behaviour, Hold) and op.behaviour.user) or op


def _written(op: Op) -> list[Value]:
    match op.behaviour:
        case Access(writes=writes):
            return [op.operands[write.slot] for write in writes]
        case Insert():
            return op.operands[1:2]
        case Hold():
            return op.results
    return []


def _lineage(function: Function, value: Value, definer: Op) -> list[Value]:
    """The views and updates that lead back from this tensor to one of that op's. Empty if none do."""
    lineage = [value]
    while function.definer(value) is not definer:
        op = value.owner
        if value.number < definer.number:
            return []
        if value in function.joins:
            value = function.joins[value].sources[0][0]
        elif op and op.operands and isinstance(op.behaviour, (Hold, View, Spelled)):
            value = op.operands[0]
        elif op and op.operands and len(written := _written(op)) == len(op.results):
            value = written[op.results.index(value)]
        else:
            return []
        lineage.append(value)
    return lineage

"""Write a plan's ops as memref ops."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

from ir_bridge.emit.buffers import Buffers, place_type
from ir_bridge.emit.moves import emit_transfer
from ir_bridge.emit.ownership import same_buffer
from ir_bridge.emit.steps import emit_in_steps
from ir_bridge.emit.structured import structured_op
from ir_bridge.emit.views import coerce, type_of
from ir_bridge.ir.attributes import array, integers
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import BOOLEAN, INDEX, MemRefType, Type
from ir_bridge.mlir.build import KEEP, SAME
from ir_bridge.model.behaviour import (
    Access,
    Alias,
    Branch,
    BufferSwap,
    Call,
    Constant,
    Hold,
    Insert,
    Keep,
    Loop,
    Return,
    Size,
    View,
    Yield,
)
from ir_bridge.model.indices import Polynomial, Shape
from ir_bridge.model.plan import Kind

Slot = tuple[int, Type]  # A position among the values that control flow hands over, and its new type.


class Body:
    def __init__(self, buffers: Buffers, results: Sequence[Type]) -> None:
        self.buffers, self.plan, self.w, self.results = buffers, buffers.plan, buffers.w, results

    def ops(self, block: Block, with_terminator: bool = True) -> None:
        for argument in block.arguments:
            self.buffers.measure(argument)
        for op in self.plan.order[block][: None if with_terminator else -1]:
            self.w.location = op.location
            if op.behaviour is None:
                self.w.append(op)
            elif op in self.plan.running:
                self.emitter(op)(op)
            for result in op.results:
                if result.buffered:
                    self.buffers.measure(result)
                elif (
                    result.type is not None
                    and isinstance(index := self.plan.function.indices.get(result), Polynomial)
                    and result.type == INDEX
                ):
                    self.w.remember(index, result)

    def emitter(self, op: Op) -> Callable[[Op], None]:
        """It is called from `ops`, since the deepest nesting leaves only three Python frames for each region."""
        match op.behaviour:
            case Branch():
                return self.branch
            case Loop(opaque=False) if op.name == "scf.while":
                return self.while_loop
            case Loop():
                return self.loop
        return self.op

    def op(self, op: Op) -> None:
        match op.behaviour:
            case Hold():
                self.keep_attributes(op)
                emit_transfer(self.buffers, op, {})
            case Insert():
                emit_transfer(self.buffers, op, op.attributes)
            case View() | Constant():
                self.keep_attributes(op)
            case Call() as call:
                self.call(op, call)
            case Return():
                self.w.add(op.name, self.handed(op.operands, list(enumerate(self.results))), [], op.attributes)
            case Keep():
                self.w.add(KEEP, [self.buffers.at(self.plan.places[value].root) for value in op.operands])
            case Access() as access:
                self.access(op, access)
            case Size(sizes):
                self.size(op, sizes)
            case Alias():
                self.alias(op)
            case BufferSwap() if self.plan.forms[op.result].kind is Kind.UNUSED:
                kind = place_type(self.plan.places[op.result])
                carried, spare, following = (self.buffers.of(operand) for operand in op.operands)
                stays = same_buffer(self.w, following, carried, with_offset=True)
                choices = [coerce(self.w, memref, kind, op.result.shape) for memref in (spare, carried)]
                self.buffers.bind(op.result, self.w.add("arith.select", [stays, *choices], [kind]).result)

    def keep_attributes(self, op: Op) -> None:
        if op.attributes:
            place = self.plan.places[op.result]
            self.buffers.attributes.setdefault(place, {}).update(op.attributes)

    def finish(self, op: Op, made: Op) -> None:
        """The results that are no tensors stay the values that they were."""
        made.results = [result for result in op.results if not result.buffered]
        self.w.append(made)

    def access(self, op: Op, access: Access) -> None:
        w, buffers = self.w, self.buffers
        if access.loops and op in self.plan.steps:
            return emit_in_steps(buffers, op, access.loops, self.plan.steps[op])
        if access.loops:
            made, arguments = structured_op(buffers, op, access.loops)
            if access.repeats_body:
                made.behaviour = access
                with w.region(made, arguments, op.body):
                    self.ops(op.body)
            else:
                made.regions = [[Block(arguments, op.body.ops)]]
            return self.finish(op, made)
        if access.lends:
            if not isinstance(op.result.type, MemRefType):
                return self.finish(op, w.make("bufferization.to_tensor", [buffers.of(op.operands[0])]))
            return self.finish(op, w.make(SAME, [buffers.of(op.operands[0], op.result.type)]))
        operands = [buffers.of(operand) for operand in op.operands]
        if op.name == "stores":
            positions = product(*(range(size or 0) for size in op.result.tensor.shape or ()))
            for element, position in zip(operands[1:], positions, strict=True):
                w.add("memref.store", [element, operands[0], *map(w.index, position)], [], op.attributes)
        elif op.name == "vector.mask":
            count, inner = len(op.body.arguments), op.body.ops[0]
            made = w.make(op.name, operands[count:], [], op.attributes)
            with w.region(made):
                masked = w.add(
                    inner.name, operands[:count], [r.type for r in op.results if not r.buffered], inner.attributes
                )
                masked.location = inner.location
                w.add("vector.yield", masked.results)
            self.finish(op, made)
        else:
            made = w.make(op.name, operands, [], op.attributes)
            made.regions = op.regions
            self.finish(op, made)
        return None

    def call(self, op: Op, call: Call) -> None:
        pairs = zip(op.operands, call.summary.parameters, strict=True)
        made = self.w.add(op.name, [self.buffers.of(v, p.type) if p else v for v, p in pairs], [], op.attributes)
        made.behaviour = call
        for result, outcome in zip(op.results, call.summary.outcomes, strict=True):
            made.results.append(Value(outcome.type) if outcome else result)
            self.buffers.bind(result, made.results[-1])

    def size(self, op: Op, sizes: Shape) -> None:
        w, size = self.w, self.w.index(sizes[0])
        for axis, other in enumerate(sizes[1:], 1):
            is_asked = w.add("arith.cmpi", [op.operands[0], w.index(axis)], [BOOLEAN], {"predicate": "0 : i64"}).result
            size = w.add("arith.select", [is_asked, w.index(other), size], [INDEX]).result
        self.finish(op, w.make(SAME, [size]))

    def alias(self, op: Op) -> None:
        kind = place_type(self.plan.places[op.result])
        operands = [self.buffers.of(operand) for operand in op.operands]
        if op.name == "memref.reshape":
            dense = [MemRefType.plain(type_of(m).shape, type_of(m).element, type_of(m).space) for m in operands]
            operands = [self.buffers.of(operand, kind) for operand, kind in zip(op.operands, dense, strict=True)]
        elif type_of(operands[0]).shape is not None:
            unranked = replace(MemRefType.plain(None, kind.element), space=kind.space)
            operands = [coerce(self.w, operands[0], unranked, None)]
        self.buffers.bind(op.result, self.w.add(op.name, operands, [kind], op.attributes).result)

    def slots(self, *receivers: Sequence[Value]) -> list[Slot]:
        """A tensor is handed over only if its buffer is not known without that."""
        found: list[Slot] = []
        for position, values in enumerate(zip(*receivers, strict=True)):
            merge = next((value for value in values if self.buffers.is_merge(value)), None)
            if merge or not values[0].buffered:
                found.append((position, place_type(self.plan.places[merge]) if merge else values[0].type))
        return found

    def handed(self, values: Sequence[Value], slots: list[Slot]) -> list[Value]:
        return [self.buffers.of(values[n], kind if isinstance(kind, MemRefType) else None) for n, kind in slots]

    def received(self, values: Sequence[Value], slots: list[Slot]) -> list[Value]:
        memrefs = [Value(kind) if values[position].buffered else values[position] for position, kind in slots]
        for (position, _), memref in zip(slots, memrefs, strict=True):
            self.buffers.bind(values[position], memref)
        return memrefs

    def region(self, made: Op, block: Block, arguments: list[Value], slots: list[Slot], leading: int = 0) -> None:
        terminator = block.terminator
        with self.w.region(made, arguments, block):
            self.ops(block, with_terminator=not isinstance(terminator.behaviour, Yield))
            if isinstance(terminator.behaviour, Yield):
                self.w.location = terminator.location
                operands = [*terminator.operands[:leading], *self.handed(terminator.operands[leading:], slots)]
                self.w.add(terminator.name, operands, [], terminator.attributes)

    def branch(self, op: Op) -> None:
        made, slots = self.w.make(op.name, op.operands, [], op.attributes), self.slots(op.results)
        made.behaviour = op.behaviour
        for region in op.regions:
            if region:
                self.region(made, region[0], [], slots)
            else:
                made.regions.append([])
        made.results = self.received(op.results, slots)
        self.w.append(made)

    def loop(self, op: Op) -> None:
        carried = 0 if getattr(op.behaviour, "opaque", False) else len(op.results)
        arguments = op.body.arguments[len(op.body.arguments) - carried :] if carried else []
        slots, first = self.slots(arguments), len(op.operands) - carried
        made = self.w.make(
            op.name, [*op.operands[:first], *self.handed(op.operands[first:], slots)], [], dict(op.attributes)
        )
        made.behaviour = op.behaviour
        if carried and "operandSegmentSizes" in op.attributes:
            made.attributes["operandSegmentSizes"] = array([*integers(op, "operandSegmentSizes")[:-1], len(slots)], 32)
        for region in op.regions:
            if region:
                leading = region[0].arguments[: len(region[0].arguments) - carried]
                self.region(made, region[0], [*leading, *self.received(arguments, slots)], slots)
            else:
                made.regions.append([])
        made.results = self.received(op.results, slots) if carried else op.results
        self.w.append(made)

    def while_loop(self, op: Op) -> None:
        before, after = op.blocks
        carried, forwarded = self.slots(before.arguments), self.slots(after.arguments, op.results)
        made = self.w.make(op.name, self.handed(op.operands, carried), [], op.attributes)
        made.behaviour = op.behaviour
        self.region(made, before, self.received(before.arguments, carried), forwarded, leading=1)
        self.region(made, after, self.received(after.arguments, forwarded), carried)
        made.results = self.received(op.results, forwarded)
        self.w.append(made)

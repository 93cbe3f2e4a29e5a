"""Write the plan of a function without control flow as tensor ops whose destinations are the plan's places."""

from itertools import product

from ir_bridge.describe.linalg import as_generic, reductions
from ir_bridge.emit.tensor.versions import Versions
from ir_bridge.emit.tensor.views import Inexpressible, TensorWriter, cast
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import INDEX, TensorType
from ir_bridge.mlir.build import SAME
from ir_bridge.model.behaviour import Access, Call, Constant, Hold, Insert, Loops, Return, Size, Spelled, View
from ir_bridge.model.effects import drop_dead, has_own_effect
from ir_bridge.model.indices import Polynomial
from ir_bridge.model.places import Place
from ir_bridge.model.plan import AROUND, COPYING, FILLING, Plan, frame, next_window

# Described ops that have a form on tensors with the same operands, and that form.
_ON_TENSORS = {"memref.load": "tensor.extract", "memref.store": "tensor.insert", "linalg.softmax": "linalg.softmax"}
_ON_TENSORS |= {f"vector.{name}": f"vector.{name}" for name in ("transfer_read", "transfer_write", "gather", "scatter")}


def straight_function(plan: Plan) -> Op:
    """Raises `Inexpressible`."""
    function, source = plan.function, plan.function.op.source
    assert source is not None
    if function.watched or plan.splits or any(value.tensor.encoding for value in function.tensors):
        raise Inexpressible
    made = Op(source.name, attributes=source.attributes, location=source.location)
    body = _Body(plan, TensorWriter(source.location))
    with body.w.region(made, function.body.arguments, function.body):
        for argument in function.arguments:
            body.versions.start(plan.places[argument].root, argument)
        body.ops(plan.order[function.body])
    drop_dead(made.body, lambda op: op.name != SAME and has_own_effect(op))
    return made


class _Body:
    def __init__(self, plan: Plan, writer: TensorWriter) -> None:
        self.plan, self.w, self.versions = plan, writer, Versions(writer)

    def ops(self, ops: list[Op]) -> None:
        for op in ops:
            self.w.location = op.location
            if op.behaviour is None:
                if op.has_tensors or any(isinstance(value.type, TensorType) for value in op.operands):
                    raise Inexpressible
                self.w.append(op)
            elif op in self.plan.running:
                self.op(op)
            for result in op.results:
                if result.type == INDEX and isinstance(index := self.plan.function.indices.get(result), Polynomial):
                    self.w.remember(index, result)

    def op(self, op: Op) -> None:
        match op.behaviour:
            case Hold() | Constant():
                self.versions.attributes[self.plan.places[op.result].root] |= op.attributes
                if op in self.plan.arrivals:
                    self.transfer(op)
            case Insert():
                self.transfer(op)
            case View() | Spelled():
                pass
            case Size((size,)):
                self.w.add(SAME, [self.w.index(size)]).results = op.results
            case Call() as call:
                self.call(op, call)
            case Return():
                self.w.add(op.name, self.tensors(op.operands), [], op.attributes)
            case Access(loops=Loops() as loops) as access:
                self.structured(op, access, loops)
            case Access() if op.name == "stores":
                self.stores(op)
            case Access() as access if op.name in _ON_TENSORS:
                self.finish(op, access, self.w.make(_ON_TENSORS[op.name], self.tensors(op.operands), [], op.attributes))
            case _:
                raise Inexpressible

    def tensors(self, values: list[Value]) -> list[Value]:
        """Each as the program declares it, so that an op verifies as it did before."""
        places = self.plan.places
        for value in values:  # Views are put back first, so that all operands come from one version.
            if value.buffered:
                self.versions.read(places[value])
        return [cast(self.w, self.versions.read(places[v]), v.tensor.shape) if v.buffered else v for v in values]

    def finish(self, op: Op, access: Access, made: Op) -> None:
        made.results = list(op.results)
        self.w.append(made)
        for write in access.writes:
            assert write.result is not None
            self.versions.write(self.plan.places[op.operands[write.slot]], write.result)

    def transfer(self, op: Op) -> None:
        arrival, (source, target, window) = self.plan.arrivals[op], self.plan.transfer(op)
        place = self.plan.places[target].view(window)
        for box in frame(next_window(op), target) if arrival.kind in AROUND else [None]:
            if 0 in (place.view(box).shape or ()):
                continue
            if arrival.kind in FILLING and arrival.source:
                self.fill(arrival.source, place.view(box))
            elif arrival.kind in COPYING and source:
                self.versions.copy(self.plan.places[source].view(box), place.view(box))

    def fill(self, scalar: Value, place: Place) -> None:
        w, init = self.w, self.versions.read(place)
        fill = w.make("linalg.fill", [scalar, init], [init.type], {"operandSegmentSizes": "array<i32: 1, 1>"})
        with w.region(fill, [Value(scalar.type), Value(scalar.type)]) as body:
            w.add("linalg.yield", body.arguments[:1])
        self.versions.write(place, w.append(fill).result)

    def stores(self, op: Op) -> None:
        (tensor,) = self.tensors(op.operands[:1])
        positions = product(*(range(size or 0) for size in tensor.tensor.shape or ()))
        for element, position in zip(op.operands[1:], positions, strict=True):
            operands = [element, tensor, *map(self.w.index, position)]
            tensor = self.w.add("tensor.insert", operands, [tensor.type], op.attributes).result
        self.versions.write(self.plan.places[op.operands[0]], tensor)

    def call(self, op: Op, call: Call) -> None:
        self.w.add(op.name, self.tensors(op.operands), [], op.attributes).results = list(op.results)
        for result, outcome in zip(op.results, call.summary.outcomes, strict=True):
            if outcome is None or outcome.is_result is not None or result not in self.plan.places:
                continue
            place = self.plan.places[result]
            if outcome.is_argument is None:
                self.versions.start(place.root, result)
            elif (parameter := call.summary.parameters[outcome.is_argument]) and parameter.writes:
                self.versions.write(place, result)

    def structured(self, op: Op, access: Access, loops: Loops) -> None:
        places, listed = self.plan.places, self.plan.operands(op)
        extra, arguments = listed[len(op.operands) :], list(op.body.arguments)
        listed = [*listed[: loops.inputs], *extra, *listed[loops.inputs : len(op.operands)]]
        # The body's argument for an init that is read as an input becomes that of the new input.
        arguments[loops.inputs : loops.inputs] = [op.body.arguments[slot] for slot, _ in extra]
        for slot, _ in extra:
            arguments[slot + len(extra)] = Value(op.body.arguments[slot].type)
        # One-Shot lets an op overwrite its input only if both have the identity map, even along unit axes.
        twins = {
            slot: write.slot
            for write in access.writes
            for slot in write.pointwise
            if places.get(op.operands[slot]) is places[op.operands[write.slot]]
        }
        maps = [loops.maps[twins.get(slot, slot)] for slot, _ in listed]
        name, attributes = op.name, op.attributes
        if maps != loops.maps and not loops.keeps_operands:
            name, attributes = "linalg.generic", as_generic(op, maps, reductions(op, loops), loops.inputs + len(extra))
        inner = self.plan.order[op.body] if access.repeats_body else []
        captured = [value for child in inner if child.behaviour for value in self.captured(child)]
        operands = self.tensors([*(value for _, value in listed), *captured])[: len(listed)]
        made = self.w.make(name, operands, [], attributes)
        if access.repeats_body:
            with self.w.region(made, arguments, op.body):
                self.ops(inner)
        else:
            made.regions = [[Block(arguments, op.body.ops)]]
        self.finish(op, access, made)

    def captured(self, op: Op) -> list[Value]:
        """The body of a structured op may read tensors from outside, whose views are taken outside."""
        if op.name != "memref.load" and not isinstance(op.behaviour, Size):
            raise Inexpressible
        return [value for value in op.operands if value.buffered]

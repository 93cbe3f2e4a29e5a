"""Leave the results that are the next state of donated arguments in those arguments."""

from collections.abc import Callable, Iterable

from ir_bridge.describe.functions import WRITABLE
from ir_bridge.describe.state_sizes import STATE
from ir_bridge.ir.attributes import dictionaries, is_donor, segment_sizes, string
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Block, Op, Value, used_values
from ir_bridge.ir.types import TensorType
from ir_bridge.mlir.bindings import ir
from ir_bridge.mlir.read import SIGNATURE, Module

ALIASED_RESULT = "tf.aliasing_output"
_RESHAPES = ("tensor.cast", "tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape")
_INSERTIONS = (
    "tensor.insert",
    "tensor.insert_slice",
    "vector.transfer_write",
    "bufferization.materialize_in_destination",
)


def state_pairs(module: Module, function: Op, donates: Callable[[str, int], bool]) -> dict[int, int]:
    """For each such result, its argument: the one that names it, that it updates, or else the nearest that it reads."""
    arguments, returned = function.body.arguments, function.body.terminator.operands
    marks, name = dictionaries(function, "arg_attrs", len(arguments)), string(function, "sym_name")
    free = {
        argument: position
        for position, (argument, own) in enumerate(zip(arguments, marks, strict=True))
        if isinstance(argument.type, TensorType) and argument.type.shape is not None and STATE not in own
        if bool(own.get(WRITABLE, is_donor(own) or donates(name, position)))
    }
    pairs: dict[int, int] = {}
    for argument, position in list(free.items()):
        if isinstance(named := marks[position].get(ALIASED_RESULT), ir.IntegerAttr):
            if not 0 <= (number := int(named)) < len(returned) or returned[number].type != argument.type:
                message = f"argument {position} of '{name}' is to hold result {number}, but has no result's type there"
                raise BufferizeError(message, module.locate(function))
            pairs.setdefault(number, free.pop(argument))
    for sources in (_updated, _read):
        for number, value in enumerate(returned):
            if number not in pairs and any(argument.type == value.type for argument in free):
                reached = _nearest_first(value, sources if _is_static(value) else _updated_whole)
                if found := next((other for other in reached if other in free and other.type == value.type), None):
                    pairs[number] = free.pop(found)
    return pairs


def keep_in_place(module: Module, function: Op, pairs: dict[int, int]) -> None:
    """Each of these results becomes a request to materialize it in its argument."""
    (inputs, results), body, done = function.attributes[SIGNATURE], function.body, function.body.terminator
    marks = dictionaries(function, "arg_attrs", len(inputs))
    result_marks = dictionaries(function, "res_attrs", len(results))
    for number in range(len(results)):
        if _may_be_overwritten(done.operands[number], body, pairs, number):
            done.operands[number] = _snapshot(module, done.operands[number], body)
    for number, position in sorted(pairs.items()):
        operands = [done.operands[number], body.arguments[position]]
        store = Op(
            "bufferization.materialize_in_destination", operands, [Value(results[number])], {}, [], done.location
        )
        store.has_tensors, store.result.owner = True, store
        body.ops.insert(-1, store)
        marks[position].pop(ALIASED_RESULT, None)  # The results get other numbers.
        marks[position][STATE] = store.attributes[STATE] = ir.Attribute.parse(f"{number} : i64", module.context)
        marks[position][WRITABLE] = ir.BoolAttr.get(True, module.context)
    kept = [number for number in range(len(results)) if number not in pairs]
    done.operands = [done.operands[number] for number in kept]
    done.has_tensors = any(isinstance(value.type, TensorType) for value in done.operands)
    lists = {"arg_attrs": marks, "res_attrs": [result_marks[number] for number in kept]}
    function.attributes = function.attributes | lists | {SIGNATURE: (inputs, [results[number] for number in kept])}


def _may_be_overwritten(value: Value, body: Block, pairs: dict[int, int], number: int) -> bool:
    """Whether a result may be the old state of an argument that is not its own."""
    others = {body.arguments[position] for other, position in pairs.items() if other != number}
    return isinstance(value.type, TensorType) and not others.isdisjoint(_nearest_first(value, _handed_on))


def _handed_on(value: Value) -> list[Value]:
    """The tensors that this one may be, unchanged."""
    if (op := value.owner) is None or op.name.startswith("linalg."):
        return []
    position = op.results.index(value) - len(op.results)
    if op.name in ("scf.for", "affine.for", "scf.if", "affine.if", "scf.index_switch", "scf.execute_region"):
        return _updated_whole(value) + [block.terminator.operands[position] for block in op.blocks]
    is_view = op.name in (*_RESHAPES, "tensor.bitcast", "arith.select", "func.call")
    return [operand for operand in op.operands if is_view and isinstance(operand.type, TensorType)]


def _snapshot(module: Module, value: Value, body: Block) -> Value:
    attributes = {
        name: ir.Attribute.parse(text, module.context) for name, text in segment_sizes([], [value], []).items()
    }
    copy = Op("bufferization.alloc_tensor", [value], [Value(value.type)], attributes, [], body.terminator.location)
    copy.has_tensors, copy.result.owner = True, copy
    body.ops.insert(-1, copy)
    return copy.result


def _is_static(value: Value) -> bool:
    return None not in (value.tensor.shape or ())


def _nearest_first(start: Value, sources: Callable[[Value], Iterable[Value]]) -> list[Value]:
    found, seen = [start], {start}
    for value in found:
        for source in sources(value):
            if source not in seen:
                seen.add(source)
                found.append(source)
    return found


def _read(value: Value) -> Iterable[Value]:
    return used_values(value.owner) if value.owner else ()


def _updated(value: Value) -> list[Value]:
    return value.owner.operands[:1] if value.owner and value.owner.name in _RESHAPES else _updated_whole(value)


def _updated_whole(value: Value) -> list[Value]:
    """The destination of its op, which has its shape."""
    if (op := value.owner) is None:
        return []
    if op.name in _INSERTIONS:
        return op.operands[1:2]
    if op.name in ("scf.for", "affine.for", "scf.forall") or (op.name.startswith("linalg.") and op.regions):
        return [op.operands[op.results.index(value) - len(op.results)]]
    return []

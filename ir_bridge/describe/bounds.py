"""The bounds that a user sets on the dimensions of arguments."""

from collections.abc import Sequence
from typing import Any

from ir_bridge.describe.symbol_tables import is_public
from ir_bridge.ir.attributes import dictionaries, string
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Op
from ir_bridge.ir.types import TensorType
from ir_bridge.mlir.bindings import ir
from ir_bridge.mlir.read import SIGNATURE, Module
from ir_bridge.model.settings import LARGEST_BOUND, Bound
from ir_bridge.model.sizes import MAX_DIM


def set_bounds(module: Module, functions: Sequence[Op], bounds: Sequence[Bound]) -> None:
    """Each becomes an argument attribute, and takes the place of what that says of the dimension."""
    for function in functions:
        _check_attributes(module, function)
    for bound in bounds:
        named = [f for f in functions if (string(f, "sym_name") == bound.function if bound.function else is_public(f))]
        if not named:
            wanted = f"function '{bound.function}'" if bound.function else "public function"
            raise BufferizeError(f"--max-dim {bound}: there is no {wanted} with tensors", module.locate(None))
        obstacles = {function: _obstacle(function, bound) for function in named}
        if all(obstacles.values()):
            raise BufferizeError(f"--max-dim {bound}: {obstacles[named[0]]}", module.locate(named[0]))
        for function in (function for function in named if not obstacles[function]):
            _mark(module, function, bound)


def _shape(function: Op, position: int) -> tuple[int | None, ...] | None:
    kinds = function.attributes[SIGNATURE][0][position : position + 1]
    return kinds[0].shape if kinds and isinstance(kinds[0], TensorType) else None


def _obstacle(function: Op, bound: Bound) -> str:
    name, shape = f"argument {bound.argument} of '{string(function, 'sym_name')}'", _shape(function, bound.argument)
    if shape is None:
        return f"{name} is no ranked tensor"
    if bound.axis >= len(shape):
        return f"{name} has no dimension {bound.axis}, since its rank is {len(shape)}"
    size = shape[bound.axis]
    return f"dimension {bound.axis} of {name} is always {size}" if size is not None and size > bound.most else ""


def _mark(module: Module, function: Op, bound: Bound) -> None:
    marks = dictionaries(function, "arg_attrs", len(function.body.arguments))
    own, rank = marks[bound.argument], len(_shape(function, bound.argument) or ())
    numbers = [int(number) for number in own.get(MAX_DIM, [-1] * rank)]
    numbers[bound.axis] = bound.most
    own[MAX_DIM] = ir.Attribute.parse(str(numbers), module.context)
    function.attributes["arg_attrs"] = marks


def _check_attributes(module: Module, function: Op) -> None:
    for position, marks in enumerate(dictionaries(function, "arg_attrs", 0)):
        if MAX_DIM not in marks:
            continue
        shape, numbers, name = _shape(function, position), _numbers(marks[MAX_DIM]), string(function, "sym_name")
        if shape is None or numbers is None or len(numbers) != len(shape):
            message = f"{MAX_DIM} on argument {position} of '{name}' needs a ranked tensor, and a number per dimension"
            raise BufferizeError(message, module.locate(function), f"write {MAX_DIM} = [128, -1], with -1 for no bound")
        for axis, most in enumerate(numbers):
            if most >= 0 and (obstacle := _obstacle(function, Bound(name, position, axis, most))):
                raise BufferizeError(f"{MAX_DIM} is {most}, but {obstacle}", module.locate(function))


def _numbers(attribute: Any) -> list[int] | None:
    is_list = isinstance(attribute, ir.ArrayAttr) and all(isinstance(entry, ir.IntegerAttr) for entry in attribute)
    if not (is_list or isinstance(attribute, (ir.DenseI64ArrayAttr, ir.DenseI32ArrayAttr))):
        return None
    numbers = [int(entry) for entry in attribute]
    return numbers if all(-1 <= number <= LARGEST_BOUND for number in numbers) else None

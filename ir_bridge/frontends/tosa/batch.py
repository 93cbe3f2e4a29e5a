"""Converters leave a model's batch size open. It is 1, unless the user bounds it."""

import re
from collections.abc import Callable
from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.mlir.bindings import ir, run_passes, walk


def infer_shapes(module: Any, bounded_axes: Callable[[str], set[int]]) -> None:
    """`bounded_axes` tells by a function's name along which axes the options bound its arguments."""
    called = {op.attributes["callee"].value for op in b.named(module, "func.call")}
    closed = []
    for function in b.named(module, "func.func"):
        name, marks = function.attributes["sym_name"].value, function.attributes.get("arg_attrs", ())
        is_model = len(function.regions[0].blocks) == 1 and any(op.name.startswith("tosa.") for op in walk(function))
        is_bounded = 0 in bounded_axes(name) or any(_bounds_batch(own) for own in marks)
        if is_model and not (name in called or is_bounded):
            _close_arguments(function)
            closed.append(name)
    run_passes(module, "func.func(tosa-infer-shapes, canonicalize)")
    for function in b.named(module, "func.func"):
        if function.attributes["sym_name"].value in closed:
            _close_results(function)


def _bounds_batch(marks: Any) -> bool:
    return "bufferize.max_dim" in marks and not re.search(r"^(\[|array<\w+: )-1", str(marks["bufferize.max_dim"]))


def _close_arguments(function: Any) -> None:
    for argument in b.body(function).arguments:
        kind = argument.type
        if isinstance(kind, ir.RankedTensorType) and kind.rank and kind.is_dynamic_dim(0):
            uses = [(use.owner.operation, use.operand_number) for use in argument.uses]
            with ir.InsertionPoint.at_block_begin(b.body(function)), function.location:
                argument.set_type(ir.RankedTensorType.get([1, *kind.shape[1:]], kind.element_type))
                for user, slot in uses:
                    user.operands[slot] = argument if user.name.startswith("tosa.") else b.cast(argument, kind)
    _set_signature(function)


def _close_results(function: Any) -> None:
    """Inference leaves the types of the results as they were, and casts to them."""
    done = list(b.body(function).operations)[-1]
    for slot, value in enumerate(done.operands):
        if (cast := b.producer(value, "tensor.cast")) is not None and cast.operands[0].type.has_static_shape:
            done.operands[slot] = cast.operands[0]
    _set_signature(function)


def _set_signature(function: Any) -> None:
    body = b.body(function)
    signature = ir.FunctionType.get(b.types_of(body.arguments), b.types_of(list(body.operations)[-1].operands))
    function.attributes["function_type"] = ir.TypeAttr.get(signature)

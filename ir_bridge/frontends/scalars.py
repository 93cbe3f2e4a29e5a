"""Turn tensors of rank 0 into scalars, so that they need no buffers."""

from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.builder import Values
from ir_bridge.mlir.bindings import ir, walk
from ir_bridge.mlir.decode import splat_value


def is_rank_0(value: Any) -> bool:
    return isinstance(value.type, ir.RankedTensorType) and value.type.rank == 0


def scalarize_bodies(module: Any) -> None:
    """Within the bodies of structured ops, which run once for each element."""
    for op in [op for op in walk(module) if op.name.startswith("linalg.") and len(op.regions)][::-1]:
        scalarize(op)


def scalarize(root: Any) -> None:
    for op in walk(root, children_first=True):
        if op.name == "tensor.extract" and is_rank_0(op.operands[0]) and is_known(op.operands[0]):
            b.replace(op, lambda op: [scalar_of(op.operands[0])])
        elif len(op.results) and all(map(is_rank_0, op.results)) and (lowering := _lowering(op)):
            b.replace(op, lowering)
    for op in b.named(root, "tensor.from_elements", "tensor.empty", "arith.constant"):
        if is_rank_0(op.result) and not list(op.result.uses):
            op.erase()


def _lowering(op: Any) -> b.Lowering | None:
    if any(isinstance(operand.type, ir.ShapedType) and not is_rank_0(operand) for operand in op.operands):
        return None
    if op.name in ("linalg.generic", "linalg.fill", "linalg.map"):
        return None if len(op.attributes.get("iterator_types", ())) or "library_call" in op.attributes else _structured
    if op.name == "tensor.insert":
        return lambda op: [b.wrap(op.operands[0])]
    return _elementwise if op.name.startswith(("arith.", "math.")) and len(op.operands) else None


def _structured(op: Any) -> Values:
    pairs = zip(op.operands, b.body(op).arguments, strict=False)
    scalars = [scalar_of(operand) if list(argument.uses) else argument for operand, argument in pairs]
    return [b.wrap(scalar) for scalar in b.inline(b.body(op), scalars)]


def _elementwise(op: Any) -> Values:
    elements = [result.type.element_type for result in op.results]
    scalar_op = b.create(op.name, [*map(scalar_of, op.operands)], elements, **dict(op.attributes.items()))
    return [b.wrap(scalar) for scalar in scalar_op.results]


def is_known(tensor: Any) -> bool:
    """Whether one scalar that is at hand gives all of its elements."""
    return _wrapper(tensor) is not None or _constant(tensor) is not None


def _wrapper(tensor: Any) -> Any:
    op = b.producer(tensor, "tensor.from_elements")
    return op if op is not None and len(op.operands) == 1 else None


def _constant(tensor: Any) -> Any:
    op = b.producer(tensor, "arith.constant")
    return None if op is None else splat_value(op.attributes["value"])


def scalar_of(value: Any) -> Any:
    if not isinstance(value.type, ir.RankedTensorType):
        return value
    if (wrapper := _wrapper(value)) is not None:
        return wrapper.operands[0]
    if (number := _constant(value)) is not None:
        return b.create("arith.constant", [], [value.type.element_type], value=number).result
    return b.extract(value)

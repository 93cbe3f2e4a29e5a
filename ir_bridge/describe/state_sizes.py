"""A state can stay in its argument only if it keeps its sizes: the argument can neither grow nor tell a new size."""

from ir_bridge.describe.describer import Describer
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Op, Value
from ir_bridge.ir.types import TensorType
from ir_bridge.mlir.read import MAPS

STATE = "bufferize.state"  # On the argument, and on the op that stores its next value there.


def check_state_sizes(d: Describer, store: Op) -> None:
    following, argument = store.operands
    alike = {d.get(value).shape for value in post_order([following], _of_equal_shape) if value not in d.poison}
    sizes = d.get(argument).sizes
    if axes := [n for n, size in enumerate(sizes) if not any(shape and shape[n] == size for shape in alike)]:
        position = d.function.body.arguments.index(argument)
        message = f"cannot leave result {int(store.attributes[STATE])} in argument {position}"
        raise BufferizeError(
            f"{message}: its dimension {axes[0]} may have another size than the argument's",
            d.environment.module.locate(store),
            "give the state room for its largest size and update a part of it; "
            "or, to have it returned, do not donate that argument or drop --state-in-place",
        )


def _of_equal_shape(value: Value) -> list[Value]:
    """The operands that its op demands that of."""
    if (op := value.owner) is None:
        return []
    if op.name.startswith(("arith.", "math.")) and op.operands and isinstance(op.operands[0].type, TensorType):
        return [operand for operand in op.operands if isinstance(operand.type, TensorType)]
    if MAPS not in op.attributes or value not in op.results:
        return []
    maps = op.attributes[MAPS]
    own = maps[op.results.index(value) - len(op.results)].results
    is_plain = all(expression.kind == "variable" for expression in own)
    pairs = zip(op.operands, maps, strict=True)
    return [v for v, other in pairs if is_plain and other.results == own and isinstance(v.type, TensorType)]

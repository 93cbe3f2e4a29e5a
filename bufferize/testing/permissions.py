"""Which tensor arguments a bufferized function must leave intact."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Literal

from ir_bridge.execute.program import Function, Module, Op

# Arguments that may be overwritten whatever the program does. One-Shot Bufferize takes all unmarked ones.
Donated = Collection[int | str] | Literal["all", "unmarked"]

_VIEWS = {
    f"tensor.{name}" for name in ("extract_slice", "collapse_shape", "expand_shape", "reshape", "cast", "bitcast")
}
_READERS = {f"tensor.{name}" for name in ("extract", "dim", "rank", "pad", "concat", "gather")} | {
    "vector.transfer_read",
    "vector.gather",
    "bufferization.alloc_tensor",
}
_READERS_OF_FIRST = {
    "tensor.insert_slice",
    "tensor.parallel_insert_slice",
    "tensor.scatter",
    "bufferization.materialize_in_destination",
    "linalg.pack",
    "linalg.unpack",
}
_BRANCHES = {"scf.if", "scf.index_switch", "scf.execute_region", "affine.if"}
_DESTINATION = -1  # Stands, among the values, for any use as a destination.


def read_only_arguments(module: Module, function: Function, donated: Donated) -> list[int]:
    """Those marked `writable = false`, and unmarked ones that the program never offers as a destination."""
    offered = _offered_as_destinations(module)
    numbers = []
    for number, (wanted, value) in enumerate(zip(function.inputs, function.op.body.arguments, strict=True)):
        marks = function.argument_attributes(number)
        is_listed = (
            donated == "all"
            if isinstance(donated, str)
            else number in donated or f"{function.name}:{number}" in donated
        )
        is_donated = is_listed or "tf.aliasing_output" in marks or marks.get("jax.buffer_donor")
        is_writable = marks.get("bufferization.writable", donated == "unmarked" or value in offered)
        if wanted.kind == "tensor" and not is_donated and not is_writable:
            numbers.append(number)
    return numbers


def _offered_as_destinations(module: Module) -> set[int]:
    sources = defaultdict(list)
    for function in module.functions.values():
        for source, target in _flows_within(module, function.op):
            sources[target].append(source)
    offered, pending = set(), [_DESTINATION]
    while pending:
        for source in sources.pop(pending.pop(), []):
            offered.add(source)
            pending.append(source)
    return offered


def _flows_within(module: Module, parent: Op) -> Iterator[tuple[int, int]]:
    for op in (op for region in parent.regions for block in region for op in block.ops):
        yield from _flows(module, op, parent)
        yield from _flows_within(module, op)


def _flows(module: Module, op: Op, parent: Op) -> Iterator[tuple[int, int]]:
    """Pairs of a value and another that may stand for it. An op that is unknown here may write any operand."""
    if op.name in _VIEWS:
        yield op.operands[0], op.results[0]
    elif op.name == "arith.select":
        yield from ((operand, op.results[0]) for operand in op.operands[1:])
    elif op.name.endswith(".yield") and parent.name in _BRANCHES:
        yield from zip(op.operands, parent.results, strict=True)
    elif op.name == "func.call" and (callee := module.functions[op.attributes["callee"]].op).regions[0]:
        yield from zip(op.operands, callee.body.arguments, strict=True)
        for exit_ in (block.ops[-1] for block in callee.regions[0] if block.ops[-1].name == "func.return"):
            yield from zip(exit_.operands, op.results, strict=True)
    elif op.name == "func.call":
        for operand, access in zip(op.operands, module.externals[op.attributes["callee"]], strict=True):
            yield from ((operand, target) for target in [*op.results, *[_DESTINATION] * ("write" in access)])
    elif op.name in _READERS_OF_FIRST:
        yield op.operands[1], _DESTINATION
    elif op.name.startswith("linalg."):
        yield from ((init, _DESTINATION) for init in op.operands[len(op.operands) - len(op.results) :])
    elif op.name not in _READERS and not op.name.startswith(("arith.", "math.", "func.return")):
        yield from ((operand, _DESTINATION) for operand in op.operands)

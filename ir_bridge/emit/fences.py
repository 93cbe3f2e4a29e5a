"""Keep `--affine-loop-fusion` away from memory with several names, which it takes for separate buffers."""

from collections import defaultdict

from ir_bridge.ir.cloning import clone
from ir_bridge.ir.graphs import components
from ir_bridge.ir.ops import Block, Op, Value, used_values, walk
from ir_bridge.ir.types import MemRefType
from ir_bridge.mlir.read import SIGNATURE
from ir_bridge.model.effects import MEMREF_VIEWS
from ir_bridge.model.memory import memrefs

_READERS = ("memref.dim", "memref.load", "affine.load", "vector.transfer_read", "func.return")


def fenced(function: Op, source: Op) -> Op:
    """The pass fuses and moves only loops that stand side by side. So each that uses such memory gets a region."""
    made = clone(function, {})
    made.original = None
    shared = _shared(made, _overlapping(made, source))
    for block in [block for op in (made, *walk(made.blocks)) for block in op.blocks]:
        block.ops = [_in_region(op) if _needs_fence(op, shared) else op for op in block.ops]
    return made


def _overlapping(function: Op, source: Op) -> list[Value]:
    """Where the program has memory of its own outside the function, any argument may lie in it."""
    uses_globals = any(op.name.startswith(("memref.get_global", "ml_program.")) for op in walk(source.blocks))
    takes_memrefs = any(isinstance(kind, MemRefType) for kind in source.attributes[SIGNATURE][0])
    globals_ = [op.result for op in walk(function.blocks) if op.name == "memref.get_global" and uses_globals]
    return memrefs(function.body.arguments) + globals_ if uses_globals or takes_memrefs else []


def _needs_fence(op: Op, shared: set[Value]) -> bool:
    """The pass also misjudges the plain loads and stores in a loop."""
    if not (op.name == "affine.for" or (op.name.startswith("linalg.") and op.regions)):
        return False
    is_plain = (memrefs(inner.operands) and not inner.name.startswith("affine.") for inner in walk(op.blocks))
    return not shared.isdisjoint(used_values(op)) or any(is_plain)


def _in_region(op: Op) -> Op:
    results, op.results = op.results, [Value(result.type) for result in op.results]
    body = Block([], [op, Op("scf.yield", op.results, location=op.location)])
    return Op("scf.execute_region", [], results, {"no_inline": "unit"}, [[body]], op.location)


def _shared(function: Op, overlapping: list[Value]) -> set[Value]:
    """The memrefs that may be other names for one another, unless that memory is only read."""
    neighbours: dict[Value, list[Value]] = defaultdict(list)
    globals_: dict[str, list[Value]] = defaultdict(list)
    changed: set[Value] = set()
    groups = [overlapping]
    for op in walk(function.blocks):
        if op.name == "memref.get_global":
            globals_[str(op.attributes["name"])].append(op.result)
        elif given := memrefs([*op.results, *(v for block in (*op.blocks, *op.successors) for v in block.arguments)]):
            yielded = [value for block in op.blocks for last in block.ops[-1:] for value in last.operands]
            groups.append(given + memrefs(op.operands + yielded))
        if op.name.startswith("linalg.") and op.regions:
            changed.update(op.operands[len(op.operands) - len(op.body.terminator.operands) :])
        elif op.name not in MEMREF_VIEWS and op.name not in _READERS:
            changed.update(op.operands)
    for first, *others in filter(None, (*groups, *globals_.values())):
        for other in others:
            neighbours[first].append(other)
            neighbours[other].append(first)
    classes = components(list(neighbours), neighbours.__getitem__)
    return {memref for members in classes if not changed.isdisjoint(members) for memref in members}

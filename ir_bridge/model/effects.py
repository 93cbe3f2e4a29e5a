"""Which ops may be dropped or moved. The bindings cannot be asked, so an op that is not listed has effects."""

from collections.abc import Callable, Iterable

from ir_bridge.ir.ops import Block, Op, Value, used_values, walk
from ir_bridge.ir.types import MemRefType, TensorType

_VALUE_DIALECTS = {"arith", "math", "index", "complex", "ub", "tensor", "linalg", "vector", "scf", "affine", "shape"}
_EFFECTS_IN_THEM = {"vector.print", "shape.cstr_require", "shape.debug_print", "ub.unreachable"}
_STRUCTURE = {"scf", "shape"}
_RESHAPES = ("transpose", "collapse_shape", "expand_shape", "reinterpret_cast", "extract_strided_metadata")
MEMREF_VIEWS = {f"memref.{name}" for name in ("cast", "subview", "view", "memory_space_cast", *_RESHAPES)}
_PURE = MEMREF_VIEWS | {
    "memref.dim",
    "memref.rank",
    "memref.get_global",
    "memref.extract_aligned_pointer_as_index",
    "arith.select",
    "bufferization.alloc_tensor",
    "bufferization.to_buffer",
    "builtin.unrealized_conversion_cast",
}
_TRAPS = ("div", "rem", "tensor.extract", "tensor.insert", "transfer", "gather", "scatter", "call", "while")
_OPENMP = [f"omp.{name}" for name in ("parallel", "wsloop", "loop_nest", "simd", "single", "critical")]
_AT_ONCE = ("scf.", "affine.", "linalg.", "memref.", "shape.", "tensor.", "vector.", "gpu.warp_", *_OPENMP)

CallEffects = Callable[[Op], bool]


def _always(_call: Op) -> bool:
    return True


def has_own_effect(op: Op, call_has_effect: CallEffects = _always) -> bool:
    if op.name in _PURE:
        return False
    if op.name == "func.call":
        return call_has_effect(op)
    dialect = op.name.partition(".")[0]
    if dialect not in _VALUE_DIALECTS or op.name in _EFFECTS_IN_THEM:
        return True
    return dialect not in _STRUCTURE and any(type(operand.type) is MemRefType for operand in op.operands)


def has_effect(op: Op, call_has_effect: CallEffects = _always) -> bool:
    return has_own_effect(op, call_has_effect) or (
        bool(op.regions) and any(has_own_effect(child, call_has_effect) for child in walk(op.blocks))
    )


def may_write_memory(op: Op) -> bool:
    if op.name == "bufferization.to_tensor":
        return "writable" in op.attributes
    reaches_memory = "call" in op.name or any(type(operand.type) is MemRefType for operand in op.operands)
    return reaches_memory and has_own_effect(op) and not op.name.endswith((".load", ".return", ".transfer_read"))


def base_of(memref: Value) -> Value:
    """The memref that this one is a view of, as far as that is certain."""
    while memref.owner and memref.owner.name in MEMREF_VIEWS:
        memref = memref.owner.operands[0]
    return memref


def runs_at_once(op: Op) -> bool:
    """Whether its regions are known to be done when the op is."""
    return op.name.startswith(_AT_ONCE) or (op.name == "gpu.launch" and not op.results)


def awaited_by(op: Op, neighbours: Iterable[Op]) -> Op | None:
    """The op of the same block after which an `async.execute` or `async.call` is done."""
    handles = set(op.results)
    for other in neighbours if op.name in ("async.execute", "async.call") else ():
        if not handles.isdisjoint(other.operands):
            if other.name in ("async.await", "async.await_all"):
                return other
            handles.update(other.results if other.name == "async.execute" else ())
            handles.update(other.operands[1:] if other.name == "async.add_to_group" else ())
    return None


def outlives(memref: Value, block: Block) -> bool:
    """Whether a memref, or what may be a view of it, can be reached after this run of the block."""
    views = {memref}
    for op in block.ops:
        if not views.isdisjoint(used_values(op)):
            stores = (inner for inner in (op, *walk(op.blocks)) if inner.name == "memref.store")
            if op is block.terminator or any(type(store.operands[0].type) is MemRefType for store in stores):
                return True
            views.update(result for result in op.results if type(result.type) is MemRefType)
    return False


def may_trap(op: Op) -> bool:
    """Whether running it ahead of an assertion could fault."""
    for inner in (op, *walk(op.blocks)):
        if any(word in inner.name for word in _TRAPS) and not inner.name.endswith(("divf", "_slice")):
            return True
        if any(isinstance(v.type, TensorType) and None in (v.type.shape or ()) for v in inner.operands):
            return True
    return False


def drop_dead(body: Block, is_kept: Callable[[Op], bool]) -> None:
    """Remove the ops that no kept op depends on. `is_kept` judges an op without what it contains."""
    _sweep(body, set(), is_kept)


def _sweep(block: Block, used: set[Value], is_kept: Callable[[Op], bool]) -> None:
    live: list[Op] = []
    for op in reversed(block.ops):
        needed = not live or not used.isdisjoint(op.results) or is_kept(op) or op.name == "tensor.parallel_insert_slice"
        if not (needed or (op.regions and any(map(is_kept, walk(op.blocks))))):
            continue
        live.append(op)
        used.update(op.operands)
        for region in op.regions:
            if len(region) == 1:
                _sweep(region[0], used, is_kept)
            else:
                used.update(operand for child in walk(region) for operand in child.operands)
    block.ops = live[::-1]

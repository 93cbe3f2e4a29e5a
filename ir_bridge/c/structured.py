"""Each structured op is a call of a kernel."""

from dataclasses import replace

from ir_bridge.c.code import SIZE, Atoms, Code, number, writes
from ir_bridge.c.dots import write_dots
from ir_bridge.c.loops import write_loops
from ir_bridge.c.nests import Nest, copy_nest, generic_nest, kernel
from ir_bridge.ir.attributes import segments
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import MemRefType
from ir_bridge.mlir.decode import affine_map

_FILL = "bufferize.fill"  # On an op that has taken over the fill of its output: that fill.
_VIEWS = ("memref.view", "memref.reinterpret_cast", "memref.extract_strided_metadata", "memref.get_global")


def absorb_fills(block: Block) -> None:
    """Where nothing touches memory between a fill and the op that adds to it, the sums can start in registers."""
    fill = None
    for op in list(block.ops):
        if fill and op.name == "linalg.generic" and _writes_all(op, fill.operands[-1]):
            op.attributes[_FILL] = fill
            block.ops.remove(fill)
        if not (op.name.startswith("arith.") or op.name in _VIEWS):
            fill = op if _filled(op) and _FILL not in op.attributes else None


def _writes_all(op: Op, memref: Value) -> bool:
    inputs, outputs = segments(op)
    written = affine_map(op.attributes["indexing_maps"][len(op.operands) - 1]).results
    is_onto = len({e.number for e in written if e.kind == "variable"}) == len(written)
    return is_onto and outputs == [memref] and memref not in inputs


def _filled(op: Op) -> Value | None:
    """The scalar, if the op is a fill."""
    if op.name != "linalg.generic" or len(op.body.ops) > 1 or not _writes_all(op, op.operands[-1]):
        return None
    if any(isinstance(value.type, MemRefType) for value in op.operands[:-1]):
        return None
    (value,) = op.body.terminator.operands
    value = dict(zip(op.body.arguments, op.operands, strict=True)).get(value, value)
    return None if value is op.operands[-1] else value


@writes("linalg.generic")
def _generic(c: Code, op: Op) -> None:
    nest = generic_nest(c, op)
    fill = op.attributes.get(_FILL)
    if fill and nest.sums and nest.reductions and "0" not in nest.extents and (value := _filled(fill)):
        nest = replace(nest, start=c[value])
    elif fill:
        _call(c, generic_nest(c, fill))
    _call(c, nest)


@writes("memref.copy")
def _copy(c: Code, op: Op) -> None:
    _call(c, copy_nest(c, op))


def _call(c: Code, nest: Nest) -> None:
    if "0" not in nest.extents and not write_dots(c, nest):
        with kernel(c, nest) as (inner, seen):
            write_loops(inner, seen)


@writes("linalg.index")
def _index(c: Code, op: Op) -> list[Atoms]:
    at, extent = c.position[int(op.attributes["dim"])]
    c.ranges[index := c.let(SIZE, at)] = range(number(extent) or 0)  # An empty range tells nothing.
    return [[index]]

"""Check the sizes that a C caller gives for a result, before any of it is written."""

from ir_bridge.describe.out_params import CHECKS
from ir_bridge.emit.views import type_of
from ir_bridge.emit.writer import Writer
from ir_bridge.ir.attributes import DYNAMIC
from ir_bridge.ir.ops import Block, Op, Value, walk
from ir_bridge.ir.types import BOOLEAN, INDEX
from ir_bridge.mlir.build import SAME

_SIZE_OPS = ("arith.", "affine.apply", "affine.min", "affine.max", "memref.dim", SAME)
_LISTS = ("static_offsets", "static_sizes", "static_strides")


def check_sizes_first(function: Op) -> None:
    """Each check moves up as far as its size is known. A whole result cannot be written sooner, and each piece that
    is gets a check of its own."""
    body, last = function.body, dict[Value, Op]()
    for check in [op for op in body.ops if CHECKS in op.attributes]:
        _hoist(body, check)
    for check in [op for op in body.ops if CHECKS in op.attributes]:
        last[body.arguments[int(check.attributes.pop(CHECKS).partition(" ")[0])]] = check
    for target, check in last.items():
        earlier = Block(ops=body.ops[: body.ops.index(check)])
        pieces = {op for op in walk([earlier]) if op.name == "memref.subview" and _origin(op.operands[0]) is target}
        for block in [block for op in (function, *walk([earlier])) for block in op.blocks] if pieces else ():
            block.ops = [made for op in block.ops for made in (*(_inside(op) if op in pieces else ()), op)]


def _origin(value: Value) -> Value:
    return _origin(value.owner.operands[0]) if value.owner and value.owner.name in (SAME, "memref.cast") else value


def _hoist(body: Block, check: Op) -> None:
    moved, needed, position = [check], set(check.operands), body.ops.index(check)
    passed: list[Op] = []
    for op in reversed(body.ops[:position]):
        if needed.isdisjoint(op.results):
            passed.insert(0, op)
        elif op.name.startswith(_SIZE_OPS):
            moved.insert(0, op)
            needed.update(op.operands)
        else:
            break
    body.ops[position + 1 - len(moved) - len(passed) : position + 1] = [*moved, *passed]


def _inside(subview: Op) -> list[Op]:
    whole, dynamic = subview.operands[0], iter(subview.operands[1:])
    w, block = Writer(subview.location), Block()
    with w.into(block):
        texts = (str(subview.attributes[name]).partition(":")[2].rstrip(">").split(",") for name in _LISTS)
        lists = [[next(dynamic) if int(n) == DYNAMIC else w.index(int(n)) for n in text] for text in texts]
        for axis in (axis for axis, size in enumerate(type_of(whole).shape or ()) if size is None):
            offset, size, stride = (own[axis] for own in lists)
            steps = w.add("arith.subi", [size, w.index(1)], [INDEX]).result
            last = w.add("arith.addi", [offset, w.add("arith.muli", [steps, stride], [INDEX]).result], [INDEX]).result
            room = w.add("memref.dim", [whole, w.index(axis)], [INDEX]).result
            holds = w.add("arith.cmpi", [last, room], [BOOLEAN], {"predicate": "2 : i64"}).result
            w.add("cf.assert", [holds], [], {"msg": '"a piece must lie inside its result"'})
    return block.ops

"""What a function's calls and the program's own allocations use. No plan of that function changes it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import prod

from bufferize.cost.work import UNKNOWN_ELEMENT, UNKNOWN_SIZE, UNKNOWN_TRIPS, CostModel
from bufferize.options import Work
from ir_bridge.ir.attributes import string
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Block, Op, Value, walk
from ir_bridge.ir.types import MemRefType
from ir_bridge.mlir.decode import integer_constant
from ir_bridge.model.function import Usage

ALLOCATES = ("memref.alloc", "memref.alloca", "bufferization.clone")


def outside_usages(costs: CostModel, planned: Mapping[Op, Usage]) -> dict[Op, Usage]:
    """By op. `planned` has the functions whose plans are known."""
    symbols, known = costs.function.memory.symbols, dict[Op, Usage]()

    def callees(ops: Iterable[Op]) -> list[Op]:
        called = (symbols[string(op, "callee")] for op in ops if op.name == "func.call")
        return [callee for callee in called if not callee.has_tensors]

    def usage(op: Op) -> Usage:
        if op.name in ALLOCATES and isinstance(kind := op.result.type, MemRefType):
            size = prod(UNKNOWN_SIZE if n is None else n for n in kind.shape or ())
            size *= kind.element.size or UNKNOWN_ELEMENT
            price = costs.price(Work(kind.space, allocated=size, allocations=1))
            return Usage(1, size, 0, price, size, (), size, ((kind.space, size),))
        if op.name == "func.call":
            callee = symbols[string(op, "callee")]
            return planned.get(callee) or known.get(callee, Usage())  # A recursive call does not count.
        total, ops = Usage(), [child for block in op.blocks for child in block.ops]
        for inner in filter(any, map(usage, ops)):
            total = total.plus(inner, _trips(op))._replace(peak=total.peak + inner.peak, kept=total.kept + inner.kept)
            total = total._replace(spaces=tuple((Counter(dict(total.spaces)) + Counter(dict(inner.spaces))).items()))
        return total

    ops = [op for op in costs.function.ops if op.behaviour is None or op.name == "func.call"]
    for callee in post_order(callees(walk([Block([], ops)])), lambda callee: callees(walk(callee.blocks))):
        known[callee] = usage(callee)
    return {op: found for op in ops if any(found := usage(op))}


def _trips(op: Op) -> int:
    def constant(value: Value) -> int | None:
        return integer_constant(value.owner) if value.owner and value.owner.name == "arith.constant" else None

    if op.name == "scf.for":
        lower, upper, step = map(constant, op.operands[:3])
        if lower is not None and upper is not None and step:
            return len(range(lower, upper, step))
    return UNKNOWN_TRIPS if op.name.endswith((".for", ".while", ".forall", ".parallel")) else 1

"""Turn `cf` branches into `scf` ops, after removing what MLIR's pass for that cannot take."""

from typing import Any

from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Op
from ir_bridge.mlir.bindings import ir, run_passes, walk

_LIFT = "lift-cf-to-scf"
_OWNERS = ("func.func", "scf.execute_region")
_UNREACHABLE = ("ub.unreachable", "llvm.unreachable")


def is_unstructured(op: Op) -> bool:
    never_returns = op.name in _OWNERS and any(block.terminator.name in _UNREACHABLE for block in op.blocks)
    return never_returns or any(len(region) > 1 for region in op.regions)


def structured(module: Any) -> Any:
    """A copy of the module."""
    copy = module.operation.clone(ip=False)
    for function in [op.operation for op in walk(copy) if op.operation.name == "func.func"]:
        ops = [function, *(op.operation for op in walk(function))]
        owners = [op for op in reversed(ops) if op.name in _OWNERS and len(op.regions[0].blocks)]
        for owner in owners:
            _drop_unreached_blocks(owner.regions[0])
            _leave_where_unreachable(owner)
        if any(len(owner.regions[0].blocks) > 1 for owner in owners) and _loses_affine_symbols(function):
            run_passes(function, "lower-affine")
    run_passes(copy, _LIFT)
    return copy


def _drop_unreached_blocks(region: Any) -> None:
    reached = set(post_order([region.blocks[0]], lambda block: block.successors))
    dropped = ir.Operation.create("scf.execute_region", regions=1, loc=region.owner.location, ip=False)
    for block in [block for block in region.blocks if block not in reached]:
        block.append_to(dropped.regions[0])  # The bindings cannot erase a block.
    dropped.erase()


def _leave_where_unreachable(owner: Any) -> None:
    """The pass merges only exits of one kind. A path that is never taken may as well end like the others."""
    is_function = owner.name == "func.func"
    types = owner.attributes["function_type"].value.results if is_function else owner.results.types
    for block in owner.regions[0].blocks:
        if (last := block.operations[len(block.operations) - 1].operation).name in _UNREACHABLE:
            with ir.InsertionPoint(last), last.location:
                undefined = [ir.Operation.create("ub.poison", [kind]).result for kind in types]
                ir.Operation.create("func.return" if is_function else "scf.yield", [], undefined)
            last.erase()


def _loses_affine_symbols(function: Any) -> bool:
    """A value is a valid symbol at the top of its function, and may be none once it stands in an `scf` op."""
    if not any(op.operation.name.startswith("affine.") for op in walk(function)):
        return False
    try:
        run_passes(function.clone(ip=False), _LIFT)
    except ir.MLIRError:
        return True
    return False

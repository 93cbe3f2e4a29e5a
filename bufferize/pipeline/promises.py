"""Refuse a limit or a workspace that cannot be shown to do what it was asked for."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from bufferize.cost.buffers import ON_HEAP, new_tensors_left
from bufferize.cost.price import allocations
from bufferize.layout.storage import thread_scope
from bufferize.options import Options
from bufferize.pipeline.assumptions import unbounded, unknowns_of
from bufferize.pipeline.footprints import footprints
from bufferize.pipeline.planned import Planned
from ir_bridge.ir.attributes import string
from ir_bridge.ir.errors import BufferizeError, SourceLocation
from ir_bridge.ir.ops import Op, walk
from ir_bridge.mlir.read import Module
from ir_bridge.model.calls import C_ALLOCATORS, callee_name
from ir_bridge.model.memory import FREES
from ir_bridge.model.places import Origin, Root
from ir_bridge.model.plan import Arena

MOST_NAMED = 20


class Doubt(NamedTuple):
    location: SourceLocation
    message: str
    remedy: str


def check_promises(module: Module, planned: Mapping[Op, Planned], options: Options) -> None:
    """Raises `BufferizeError` unless the limits hold in every run, and a workspace is all the memory that is needed."""
    if options.has_limit:
        _refuse(list(_limits_missed(module, planned, options)))
    if options.workspace_arg:
        _refuse([*_allocations_left(planned), *_heap_ops_left(module), *_tensors_left(planned)])


def _limits_missed(module: Module, planned: Mapping[Op, Planned], options: Options) -> Iterator[Doubt]:
    usages, limit = footprints(module, planned, options), options.memory_limit
    for location, fact, remedy, spaces in unbounded(planned, usages.values()):
        limits = [f"{limit:,} bytes"] if limit is not None else []
        named = sorted({space or "0" for space in spaces} & options.space_limits.keys())
        limits += [f"{options.space_limits[space]:,} bytes of memory space {space}" for space in named]
        if limits:
            yield Doubt(location, f"cannot keep within {limits[0]}: {fact}", remedy)
    for function, usage in usages.items():
        peaks = [("", limit, usage.peak)]
        peaks += [(f" of memory space {s or 0}", options.space_limits.get(s or "0"), peak) for s, peak in usage.spaces]
        for where, most, peak in peaks:
            if most is not None and peak > most and not usage.unbounded:
                message = f"cannot keep within {most:,} bytes{where}: a call of '{string(function, 'sym_name')}' "
                remedy = "that is what its own allocations and its callees take, which no plan of it can change"
                yield Doubt(module.locate(function), f"{message}holds up to {peak:,}", remedy)


def _refuse(doubts: list[Doubt]) -> None:
    """One error names them all, so that one more run is enough."""
    if doubts := list(dict.fromkeys(doubts)):
        first, *others = doubts[:MOST_NAMED]
        lines = [first.remedy, *(str(BufferizeError(one.message, one.location, one.remedy)) for one in others)]
        lines += [f"and {len(doubts) - MOST_NAMED} more"] * (len(doubts) > MOST_NAMED)
        raise BufferizeError(first.message, first.location, "\n".join(lines))


def _allocations_left(planned: Mapping[Op, Planned]) -> Iterator[Doubt]:
    for one in planned.values():
        plan, lifetimes = one.plan, one.best.lifetimes
        made = (
            allocation.host for allocation in allocations(lifetimes, plan.suballocations) if not allocation.is_passed
        )
        left = {
            host for host in made if (not host.on_stack if isinstance(host, Arena) else host.origin is Origin.BUFFER)
        }
        firsts: dict[tuple[str, str], Root] = {}
        for root in lifetimes.own:
            for reason in _reasons(one, root) if plan.host(root) in left else ():
                firsts.setdefault(reason, root)
        for (fact, remedy), root in firsts.items():
            location = plan.function.locate(plan.function.definer(root.value))
            yield Doubt(location, f"{root.value.tensor.text} is allocated outside the workspace: {fact}", remedy)
        for root in (root for root in lifetimes.own if root.origin is Origin.RETURNED):
            call = plan.function.definer(root.value)
            if not plan.function.memory.symbols[name := string(call, "callee")].blocks:
                message = (
                    f"{root.value.tensor.text} is allocated outside the workspace: the external '{name}' returns it"
                )
                yield Doubt(plan.function.locate(call), message, "pass that function a destination to write instead")


def _heap_ops_left(module: Module) -> Iterator[Doubt]:
    for op in walk(module.op.blocks):
        if op.name in (*ON_HEAP, *FREES, "bufferization.dealloc") or callee_name(op) in (*C_ALLOCATORS, "free"):
            message = f"the program's own '{callee_name(op) or op.name}' stays outside the workspace"
            yield Doubt(module.locate(op), message, "make that buffer a tensor, or pass it as an argument")


def _tensors_left(planned: Mapping[Op, Planned]) -> Iterator[Doubt]:
    for function in (one.plan.function for one in planned.values()):
        for op in (op for op in function.usages if new_tensors_left(op)):
            message = f"'{op.name}' stays on tensors, so its result is allocated outside the workspace"
            yield Doubt(function.locate(op), message, "have it bufferized; --ops describes an op of your own dialect")


def _reasons(one: Planned, root: Root) -> list[tuple[str, str]]:
    function, span = one.plan.function, one.best.lifetimes.spans[root]
    if not function.takes_workspace:
        fact = f"'{function.name}' takes none, since it is called in the module or private, and could not be inlined"
        remedy = (
            "make it private, without recursion, no_inline or a pin, and call it by name from a function with tensors"
        )
        return [(fact, f"{remedy}; or give --stack-limit for small buffers")]
    if span.is_returned:
        return [("it is a result", "let the caller pass it, with --results-to-out-params")]
    if unknowns := unknowns_of(function, root):
        return [(fact, remedy) for _, fact, remedy, _ in unknowns]
    if span.escapes:
        return [("the program gets it as a memref", "keep it a tensor, without bufferization.to_buffer")]
    if span.instances > 1:
        return [("each iteration hands a new one to the next", "forbid that with --no-allocs-from-loops")]
    if (owner := thread_scope(root.block).owner) and owner.name in ("scf.forall", "scf.parallel"):
        fact = f"each iteration of '{owner.name}' needs one, and they cannot be counted"
        return [(fact, "give the loop a constant step, and bound it with --max-dim or affine.min")]
    if owner:
        fact = f"the region of '{owner.name}' may run several times at once"
        return [(fact, "compute it on scalars there, or write that op as an scf.for")]
    return [("it cannot be put in an arena", "see where it lies with `bufferize explain`")]

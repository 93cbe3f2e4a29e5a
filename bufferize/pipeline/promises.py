"""Where a limit or a workspace cannot be shown to do what it was asked for."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from bufferize.cost.price import allocations
from bufferize.layout.storage import thread_scope
from bufferize.options import Options
from bufferize.pipeline.assumptions import own_allocations, unknown_sizes, unknowns_of
from bufferize.pipeline.planned import Planned
from ir_bridge.ir.errors import BufferizeError, SourceLocation
from ir_bridge.ir.ops import Op
from ir_bridge.mlir.read import Module
from ir_bridge.model.places import Origin, Root
from ir_bridge.model.plan import Arena

MOST_NAMED = 20


class Doubt(NamedTuple):
    location: SourceLocation
    message: str
    remedy: str


def check_promises(module: Module, planned: Mapping[Op, Planned], options: Options) -> None:
    limits = [
        Doubt(location, f"cannot keep to the memory limit: {fact}", remedy)
        for location, fact, remedy in (unknown_sizes(planned) if options.has_limit else ())
    ]
    for one in (one for one in planned.values() if one.is_recursive and options.space_limits):
        if any(peak and (space or "0") in options.space_limits for space, peak in one.best.usage.spaces):
            message = f"a memory space's limit holds only for one level of the recursion in '{one.plan.function.name}'"
            limits.append(Doubt(one.plan.function.locate(None), message, "write it as a loop"))
    _refuse(limits + (list(_allocations_left(planned)) if options.workspace_arg else []))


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
    for function, op in own_allocations(planned):
        if op.name != "memref.alloca":
            message = f"the program's own '{op.name}' stays outside the workspace"
            yield Doubt(function.locate(op), message, "make it a tensor, or pass it as an argument")


def _reasons(one: Planned, root: Root) -> list[tuple[str, str]]:
    function, span = one.plan.function, one.best.lifetimes.spans[root]
    if not function.takes_workspace:
        fact = f"'{function.name}' takes none, since it is called in the module or private, and could not be inlined"
        return [
            (fact, "make it private, without recursion, no_inline or a pin; or give --stack-limit for small buffers")
        ]
    if span.is_returned:
        return [("it is a result", "let the caller pass it, with --results-to-out-params")]
    if unknowns := unknowns_of(function, root):
        return [(fact, remedy) for _, fact, remedy in unknowns]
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
    return [("no arena can hold it", "see where it lies with `bufferize explain`")]

"""Which figures rest on a size or a trip count that is only assumed."""

from collections.abc import Iterable, Iterator, Mapping
from math import inf

from bufferize.cost.price import allocations, working
from bufferize.pipeline.planned import Planned
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.model.behaviour import Access, Insert, Loop
from ir_bridge.model.function import Function, Unbounded, Usage
from ir_bridge.model.indices import Index, Symbol, bounds
from ir_bridge.model.places import Origin, Root
from ir_bridge.model.plan import Arena

PRICES = ("cost", "lower_bound")


def _is_unbounded(shape: Iterable[Index | None] | None) -> bool:
    return shape is None or any(size is None or bounds(size)[1] == inf for size in shape)


def _is_assumed(value: Value) -> bool:
    return _is_unbounded(value.shape) or value.tensor.element.size is None


def unknowns_of(function: Function, root: Root) -> list[Unbounded]:
    """Nothing if the buffer's size has a bound."""
    here, element = function.locate(function.definer(root.value)), root.value.tensor.element
    if element.size is None:
        return [Unbounded(here, f"the size of {element.text} is not known", "convert it to a builtin type first")]
    if root.shape is None:
        return [Unbounded(here, "this tensor has no known rank", "give it a rank with tensor.cast")]
    open_ = [size for size in root.shape if _is_unbounded([size])]
    found = [_unknown(function, symbol) for size in open_ for symbol in function.sizes.unbounded(size)]
    return found or [Unbounded(here, "this tensor's size has no bound", _CLAMP)] * bool(open_)


_CLAMP = "bound it with affine.min or arith.minsi, since --max-dim bounds only the dimensions of tensor arguments"


def _unknown(function: Function, symbol: Symbol) -> Unbounded:
    value, here = symbol.value, function.locate(None)
    if value in function.arguments and symbol.axis is not None:
        position, name = function.arguments[value].position, function.name
        fact = f"dimension {symbol.axis} of argument {position} of '{name}' has no bound"
        return Unbounded(here, fact, f"give it one with --max-dim {name}:{position}:{symbol.axis}=N")
    if value in function.body.arguments:
        fact = f"argument {function.body.arguments.index(value)} of '{function.name}' gives a size that has no bound"
        return Unbounded(here, fact, _CLAMP)
    op = function.definer(value) if value and value.block else value.owner if value else None
    name = (op.source or op).name if op else function.name
    return Unbounded(function.locate(op), f"a size from '{name}' has no bound", _CLAMP)


def unknown_buffers(one: Planned) -> Iterator[Unbounded]:
    """For the buffers that count in the function's own peak."""
    plan = one.plan
    for root in one.best.lifetimes.own:
        host, call = plan.host(root), root.value.owner
        is_fixed = not host.ends if isinstance(host, Arena) else host.origin is Origin.ARGUMENT
        is_callees = root.origin is Origin.RETURNED and call in plan.function.usages
        if not (is_fixed or is_callees) and one.problem.costs.runs.get(root.value.block, 1):
            yield from (one._replace(spaces=frozenset([root.value.space])) for one in unknowns_of(plan.function, root))


def unbounded(planned: Mapping[Op, Planned], usages: Iterable[Usage]) -> list[Unbounded]:
    """All that keeps the peak of these calls from being a bound."""
    sizes = (unknown for one in planned.values() for unknown in unknown_buffers(one))
    return list(dict.fromkeys([*sizes, *(reason for usage in usages for reason in usage.unbounded)]))


def assumed_figures(planned: Mapping[Op, Planned], usages: list[Usage]) -> set[str]:
    """As the fields of `Statistics` name them."""
    found = {"peak_bytes", "allocated_bytes"} if unbounded(planned, usages) else set()
    for usage in usages:
        sums = zip(("allocations", "allocated_bytes", "copied_bytes"), usage, strict=False)
        found.update(name for name, total in sums if total and usage.is_assumed)
    for one in planned.values():
        found.update(_assumed_in(one))
    return found.union(PRICES) if found else found


def _assumed_in(one: Planned) -> Iterator[str]:
    plan, function = one.plan, one.plan.function
    uncounted = _uncounted_blocks(function)
    if one.is_recursive:
        yield from ("peak_bytes", "allocations", "allocated_bytes", "copied_bytes")
    if any(_is_unbounded(arena.ends) for arena in plan.arenas()):
        yield from ("peak_bytes", "allocated_bytes")
    if not (uncounted or any(map(_is_assumed, function.tensors))):
        return
    yield from ("cost", "arithmetic_written", "arithmetic_emitted")
    if one.bounds.peak and any(unknown_buffers(one)):
        yield "peak_lower_bound"
    if any(arena.ends for arena in plan.arenas()):
        yield from ("arena_bytes", "arena_live_bytes")
    made = [a.host.block for a in allocations(one.best.lifetimes, plan.suballocations) if not a.is_passed]
    if not uncounted.isdisjoint(made + [op.block for op, usage in function.usages.items() if usage.allocations]):
        yield from ("allocations", "allocated_bytes")
    copies = [p.op for p in working(plan) if (work := one.problem.costs.work(p)) and work.moved]
    moved = (op.operands[0] if isinstance(op.behaviour, Insert) else op.result for op in copies)
    blocks = [op.block for op in copies] + [op.block for op, usage in function.usages.items() if usage.copied]
    if any(map(_is_assumed, moved)) or not uncounted.isdisjoint(blocks):
        yield "copied_bytes"


def _uncounted_blocks(function: Function) -> set[Block | None]:
    """Those of which it is not known how often they run."""
    found: set[Block | None] = set()
    for op in (op for op in function.ops if op.regions and op.behaviour):
        match op.behaviour:
            case Loop(trips=trips):
                is_open = trips is None
            case Access(loops=loops, repeats_body=True) if loops:
                is_open = _is_unbounded(loops.sizes)
            case _:
                is_open = False
        found.update(op.own_blocks if is_open or op.block in found else ())
    return found

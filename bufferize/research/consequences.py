"""Say what another valid plan of a function does otherwise, in bytes and by op."""

from collections import Counter

from bufferize.cost.price import working
from bufferize.cost.work import CostModel
from bufferize.pipeline.priced import Priced
from bufferize.research.sites import Site, site_of
from ir_bridge.model.places import Origin


def consequence(costs: CostModel, before: Priced, after: Priced, site: Site, is_copy: bool) -> str:
    """`site` has the copy, or else the buffer, that `after` is meant to avoid."""
    (old, old_sums), (new, new_sums) = _work(costs, before), _work(costs, after)
    parts = []
    for other, size in (new - old).most_common(1):
        if is_copy and other != site and new.total() >= old.total():
            grown = f", and grow by {new.total() - old.total():,} bytes" * (new.total() > old.total())
            parts.append(f"the copy would only move to {other}{grown}")
        else:
            parts.append(f"{other} would copy {size:,} bytes" + " more" * (other in old))
    if is_copy and not parts and new[site] >= old[site]:
        parts.append("the same bytes would still be copied here")
    further = _buffers(after) - _buffers(before)
    for other, size in further.most_common(1):
        parts.append(f"{other} would need a buffer of {size:,} bytes" + " instead" * (not is_copy))
    if (more := after.usage.peak - before.usage.peak) > 0:
        parts.append(f"the peak would rise by {more:,} bytes")
    elif (more := after.usage.allocated - before.usage.allocated) > 0:
        parts.append(f"{more:,} more bytes would be allocated")
    elif after.usage.allocations > before.usage.allocations:
        parts.append("there would be more allocations")
    more_work = new_sums - old_sums
    parts += [f"{more_work['strided']:,} more bytes would be accessed with a stride"] * ("strided" in more_work)
    parts += [f"{more_work['written']:,} more bytes would be written"] * (not parts and "written" in more_work)
    parts += ["a copy or a fill would be split into more ops"] * (not parts and "extra_ops" in more_work)
    if parts and not is_copy and after.usage.peak == before.usage.peak and not further:
        parts.append("the peak would stay")
    if parts or after.price < before.price:
        return "; ".join(parts)
    if after.price > before.price:
        return "the cost in use gives that plan a higher price, though it copies and allocates no more"
    if is_copy:
        return "the cost in use puts no price on this copy"
    return "neither the peak nor the bytes allocated would fall, since other buffers need that memory at other times"


def _work(costs: CostModel, one: Priced) -> tuple[Counter[Site], Counter[str]]:
    """The bytes that each op copies, and the sums of the other work."""
    copies, sums = Counter[Site](), Counter[str]()
    for primitive in working(one.plan):
        if work := costs.work(primitive):
            sums.update(strided=work.strided, written=work.written, extra_ops=work.extra_ops)
            if work.moved:
                copies[site_of(one.plan.function, primitive.op)] += work.moved
    return copies, sums


def _buffers(one: Priced) -> Counter[Site]:
    sizes, function = Counter[Site](), one.plan.function
    for root, span in one.solution.lifetimes.own.items():
        if root.origin is Origin.BUFFER:
            sizes[site_of(function, function.definer(root.value))] += span.size
    return sizes

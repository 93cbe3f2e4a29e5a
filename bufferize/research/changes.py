"""What one plan does otherwise than another, in terms of the input's ops."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from bufferize.research.bench import Bench
from bufferize.research.detours import used_detours
from bufferize.research.expenses import expenses
from bufferize.research.sites import Site, site_of
from ir_bridge.ir.ops import Op


@dataclass(frozen=True)
class Change:
    site: Site
    what: str  # Follows the op's name.

    def __str__(self) -> str:
        return f"{self.site} {self.what}"


@dataclass(frozen=True)
class Traits:
    """All of a plan that is needed to tell it from another."""

    facts: dict[tuple[Site, str], str]  # Each follows "is" or "is not", and has details.
    copied: Counter[Site]
    allocated: Counter[Site]


def traits(bench: Bench) -> Traits:
    found = Traits(dict(_detour_facts(bench)) | dict.fromkeys(_facts(bench), ""), Counter(), Counter())
    for expense in expenses(bench):
        sums = found.copied if expense.kind == "copy" else found.allocated
        sums[site_of(expense.planned.plan.function, expense.option.op)] += expense.bytes
    return found


def _detour_facts(bench: Bench) -> Iterator[tuple[tuple[Site, str], str]]:
    for detour in used_detours(bench):
        if detour.kind == "tiles":
            yield (detour.sites[0], f"first in a loop: {detour.description}"), detour.added
        else:
            yield from (
                ((site, "computed again" if detour.kind == "recompute" else "moved"), "") for site in detour.sites
            )


def _facts(bench: Bench) -> Iterator[tuple[Site, str]]:
    for one in bench.planned.values():
        function = one.plan.function
        for rewrite in (considered.rewrite for considered in one.considered if considered.is_chosen):
            yield site_of(function, rewrite.op), f"rewritten by '{rewrite.rule}'"
        for decision, option in one.best.solution.chosen.items():
            if decision.kind == "order" and isinstance(option.target, Op):
                other = site_of(function, option.target)
                yield site_of(function, option.op), f"run ahead of '{other.op}' on line {other.location.line}"


def changes(before: Traits, after: Traits) -> tuple[Change, ...]:
    """What is done to ops comes first, then copies and then buffers, the largest change first."""
    found = [
        Change(site, f"is {fact}{more}")
        for (site, fact), more in after.facts.items()
        if (site, fact) not in before.facts
    ]
    found += [Change(site, f"is not {fact}") for site, fact in before.facts if (site, fact) not in after.facts]
    for site, old, new in _differing(before.copied, after.copied):
        what = f"copies {new:,} bytes" + f", not {old:,}" * bool(old) if new else f"does not copy its {old:,} bytes"
        found.append(Change(site, what))
    for site, old, new in _differing(before.allocated, after.allocated):
        gets = f"gets a buffer of {new:,} bytes" + f", not {old:,}" * bool(old)
        found.append(Change(site, gets if new else f"does without its buffer of {old:,} bytes"))
    return tuple(found)


def _differing(before: Counter[Site], after: Counter[Site]) -> list[tuple[Site, int, int]]:
    rows = [(site, before[site], after[site]) for site in {**before, **after} if before[site] != after[site]]
    return sorted(rows, key=lambda row: (-abs(row[1] - row[2]), row[0].location))

"""Choose among changes to a program by planning it with them: rewrites, variants of callees, and restructurings.

One extraction over all of them would not do: a change can alter what a loop carries, and its gain often shows only
after layout.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import combinations
from math import inf
from typing import Generic, NamedTuple, TypeVar

from bufferize.tuning import LARGEST_GROUP
from ir_bridge.ir.errors import BufferizeError, CheckError
from ir_bridge.ir.graphs import components
from ir_bridge.model.terms import Unbuildable

Change = TypeVar("Change", bound=Hashable)
Outcome = TypeVar("Outcome")


class Candidate(NamedTuple, Generic[Change]):
    changes: frozenset[Change]  # They are made or taken back together.
    touches: frozenset[object]  # The tensors or functions whose buffers it affects.


class Chooser(Generic[Change, Outcome]):
    """`chosen` is the best set of changes so far. `settle` drops those that an earlier one excludes."""

    def __init__(
        self,
        start: frozenset[Change],
        plan: Callable[[frozenset[Change]], Outcome],
        rank: Callable[[Outcome], tuple[float, ...]],
        settle: Callable[[frozenset[Change], frozenset[Change]], frozenset[Change]] = frozenset.union,
    ) -> None:
        self.chosen, self._plan, self._rank, self._settle = start, plan, rank, settle
        self.outcomes: dict[frozenset[Change], Outcome | BufferizeError | Unbuildable] = {}

    def outcome(self, changes: frozenset[Change]) -> Outcome | None:
        if changes not in self.outcomes:
            try:
                self.outcomes[changes] = self._plan(changes)
            except CheckError:
                raise
            except (BufferizeError, Unbuildable) as error:
                self.outcomes[changes] = error
        return None if isinstance(found := self.outcomes[changes], Exception) else found

    @property
    def best(self) -> Outcome:
        if (found := self.outcome(self.chosen)) is None:
            raise self.outcomes[self.chosen]  # type: ignore[misc]
        return found

    def rank(self, changes: frozenset[Change]) -> tuple[float, ...]:
        return (inf,) if (found := self.outcome(changes)) is None else (*self._rank(found), len(changes))

    def offer(self, changes: frozenset[Change]) -> Outcome | None:
        self.chosen = min(self.chosen, changes, key=self.rank)
        return self.outcome(changes)

    def weigh(self, candidates: Sequence[Candidate[Change]], has_time: Callable[[], bool]) -> None:
        """Each alone, in their order. Then those that touch the same buffers together, since they may only pay so."""
        for some in (*((one,) for one in candidates), *_subsets(candidates)):
            if not has_time():
                return
            changes = frozenset[Change]().union(*(one.changes for one in some))
            self.offer(self._settle(changes - self.chosen, self.chosen - changes))


def _subsets(candidates: Sequence[Candidate[Change]]) -> Iterator[Sequence[Candidate[Change]]]:
    """Of each small group all, and of a larger one those that share one buffer."""
    sharing: dict[object, list[int]] = {}
    for number, candidate in enumerate(candidates):
        for thing in candidate.touches:
            sharing.setdefault(thing, []).append(number)
    found: list[tuple[int, ...]] = []
    for group in components(range(len(candidates)), lambda n: (m for t in candidates[n].touches for m in sharing[t])):
        if len(group) <= LARGEST_GROUP:
            found += (some for size in range(2, len(group) + 1) for some in combinations(sorted(group), size))
        else:
            found += (tuple(sharing[t]) for n in group for t in candidates[n].touches if len(sharing[t]) > 1)
    return ([candidates[n] for n in some] for some in sorted({*found}))

"""Choose a function's rewrites together with its buffers: plan the programs on offer, and keep the cheapest."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf

from bufferize.cost.work import size_of
from bufferize.egraph.term_facts import TermFacts
from bufferize.extract.bound import least_memory, least_work
from bufferize.extract.offers import Offer
from bufferize.options import Work
from bufferize.pipeline.chooser import Candidate, Chooser
from bufferize.pipeline.planned import Bounds, Considered, Planned
from bufferize.tuning import ASKED_WORK, MOST_PLANNED_TWICE, MOST_REPAIRS, PLAN_WORK, TINY, TRIAL_WORK, WORTH_A_TRIAL
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.terms import Rewrite

Attempt = tuple[Planned, BufferizeError | None]
Chosen = frozenset[Offer]


class Trials:
    """`plan` plans the function with some rewrites. It raises `Unbuildable` if they cannot be used."""

    def __init__(
        self, facts: TermFacts, offers: list[Offer], plan: Callable[[Sequence[Rewrite]], Attempt], own: set[str]
    ) -> None:
        self.facts, self.offers, self._plan = facts, offers, plan
        self.asked = {one for one in offers if own.intersection(one.rewrite.rules)}  # Tried whatever they promise.
        self._dying = {offer: self._find_dying(offer) for offer in offers}

    def best(self, pinned: Chosen, open_: list[Offer], price: Callable[[Work], int]) -> Attempt:
        chooser = Chooser(
            pinned,
            lambda chosen: self._plan([offer.rewrite for offer in self.offers if offer in chosen]),
            lambda attempt: (attempt[1] is not None, attempt[0].best.penalty, attempt[0].best.price),
            lambda new, kept: self._compatible(pinned, [*self._ordered(new), *self._ordered(kept)]),
        )
        self.outcomes = chooser.outcomes
        is_huge = len(self.facts.function.ops) > MOST_PLANNED_TWICE and self.asked.isdisjoint(open_)
        sure = self._compatible(pinned, [offer for offer in open_[::-1] if is_huge and self._is_sure(offer, price)])
        if sure != pinned and chooser.outcome(sure := self._usable(chooser, sure)):
            chooser.chosen = sure
        else:
            self._weigh(chooser, open_)
        planned, failure = chooser.best
        return replace(planned, bounds=self._bounds(planned), considered=self._verdicts(chooser.chosen, open_)), failure

    def _usable(self, chooser: Chooser[Offer, Attempt], chosen: Chosen) -> Chosen:
        """Without the first few that cannot be built, which would spoil the trial for all."""
        for _ in range(MOST_REPAIRS):
            faulty = () if chooser.outcome(chosen) else getattr(chooser.outcomes[chosen], "rewrites", ())
            chosen = chooser.chosen | {offer for offer in chosen if offer.rewrite not in faulty}
        return chosen

    def _is_sure(self, offer: Offer, price: Callable[[Work], int]) -> bool:
        """Whether it costs less than the copies that it removes, of pieces which no op computes."""
        parts, dying = self.facts.parts, self._dying[offer]
        pieces = (parts[core][0] for core in dying if core in parts and core.owner and core.owner.name == "insert")
        copied = (piece for piece in pieces if piece.owner is None or piece.owner.name == "view")
        return price(Work(copied=sum(map(size_of, copied)))) > offer.cost

    def _weigh(self, chooser: Chooser[Offer, Attempt], open_: list[Offer]) -> None:
        """First all that promise a gain at once."""
        first = attempt[0] if (attempt := chooser.outcome(chooser.chosen)) else None
        size = len(first.problem.decisions if first else self.facts.function.ops)
        gains = self._gains(first, open_) if first else dict.fromkeys(open_, inf)
        least = WORTH_A_TRIAL * first.best.price if first and size > TINY else -inf

        def is_worth(*offers: Offer) -> bool:
            return not self.asked.isdisjoint(offers) or sum(gains.get(offer, 0) for offer in offers) > least

        hopeful = [offer for offer in open_[::-1] if gains[offer] > 0 or offer in self.asked]
        if is_worth(*(together := self._compatible(chooser.chosen, hopeful))):
            chooser.offer(self._usable(chooser, together))
        ranked = sorted(filter(is_worth, open_), key=lambda offer: (offer not in self.asked, -gains[offer]))
        candidates = [Candidate(frozenset([one]), frozenset(self._shared(one))) for one in ranked]
        work = TRIAL_WORK * (ASKED_WORK if self.asked else 1)
        turns = iter(range(work // (PLAN_WORK + size)))
        chooser.weigh(candidates, lambda: next(turns, None) is not None)

    def _shared(self, offer: Offer) -> set[Value]:
        """The tensors that it no longer reads, but that go only when their other readers do without them too."""
        return self._replaced(offer) - self._dying[offer] - set(offer.targets)

    def _ordered(self, chosen: Chosen) -> list[Offer]:
        return [offer for offer in self.offers[::-1] if offer in chosen]

    def _compatible(self, pinned: Chosen, offers: list[Offer]) -> Chosen:
        """Without those that replace what an earlier one replaces too, or leaves without a use."""
        chosen: set[Offer] = set()
        taken: set[object] = set()
        for offer in (*pinned, *offers):
            is_later = offer.rewrite.changes[0].after is not None
            own = {offer.rewrite.identifier, *(() if is_later else offer.targets)}
            if offer in pinned or taken.isdisjoint({*own, *offer.kept} if is_later else own):
                chosen.add(offer)
                taken |= own | self._dying[offer]
        return frozenset(chosen)

    def _find_dying(self, offer: Offer) -> set[Value]:
        facts, dying = self.facts, set(offer.targets) - offer.kept
        pending = list(dying)
        while pending:
            for part in facts.parts.get(pending.pop(), ()):
                is_open = part not in dying and part not in offer.kept
                if is_open and all(facts.result_of(user) in dying for user in facts.users[part]):
                    dying.add(part)
                    pending.append(part)
        return dying

    def _gains(self, planned: Planned, offers: list[Offer]) -> dict[Offer, float]:
        """What the ops that would go cost in this plan, with the copies beside them, less what the new ones will."""
        costs, copies = Counter[Op | None](), Counter[Op | None]()
        for option in planned.best.solution.chosen.values():
            costs[option.op.source] += option.cost
            op: Op | None = option.op
            while op and option.decision.kind == "arrival" and option.price:
                copies[op.source] += option.price
                op = op.block.owner if op.block else None
        gains: dict[Offer, float] = {}
        for offer in offers:
            function, site = self.facts.function, offer.rewrite.op
            users = {
                user.source for target in offer.targets for user in self.facts.users[target] if user.name == "insert"
            }
            going = {site, *(function.definer(core).source for core in self._dying[offer])}
            times = planned.problem.costs.runs.get(planned.plan.function.homes.get(site), 1)
            gains[offer] = (
                sum(costs[source] for source in going) + sum(copies[one] for one in {site, *users}) - offer.cost * times
            )
        return gains

    def _bounds(self, best: Planned) -> Bounds:
        """Those that hold whichever rewrites are taken."""
        known = [outcome[0].bounds for outcome in self.outcomes.values() if not isinstance(outcome, Exception)]
        if len(known) == 2 ** len(self.offers) and all(len(offer.rewrite.rules) == 1 for offer in self.offers):
            return Bounds(*map(min, zip(*known, strict=True)))
        open_: set[Op | None] = set()
        for offer in self.offers:
            if any(core.owner and core not in self.facts.parts for core in self._replaced(offer) - set(offer.targets)):
                return Bounds(0, 0, 0)  # An op without a term may go, with all before it.
            open_.update(self.facts.function.definer(core).source for core in self._replaced(offer))
        function = best.problem.function
        fixed: set[Op] = set()
        for op in function.ops:
            is_inside_fixed = op.block is function.body or (op.block and op.block.owner in fixed)
            if is_inside_fixed and op.source not in open_ and op not in function.added:
                fixed.add(op)
        work, (memory, peak) = least_work(best.problem, True, fixed), least_memory(best.problem, fixed)
        return Bounds(work + memory, peak, work)

    def _replaced(self, offer: Offer) -> set[Value]:
        """The cores between its targets and those that it keeps."""
        reached = post_order(offer.targets, lambda core: () if core in offer.kept else self.facts.parts.get(core, ()))
        return set(reached) - offer.kept

    def _verdicts(self, chosen: Chosen, open_: list[Offer]) -> tuple[Considered, ...]:
        """Each from the last trial that differs from another in that rewrite alone."""
        last = {offer: tried for tried in self.outcomes for offer in tried if tried - {offer} in self.outcomes}
        last |= {offer: chosen for offer in chosen if chosen - {offer} in self.outcomes}
        last |= {
            offer: chosen | {offer} for offer in open_ if offer not in chosen and chosen | {offer} in self.outcomes
        }
        found = []
        for offer in self.offers:
            saving, obstacle = None, "" if offer in chosen or offer in open_ else "it is not allowed"
            if tried := last.get(offer):
                with_it, without = self.outcomes[tried], self.outcomes[tried - {offer}]
                if isinstance(with_it, Exception):
                    obstacle = getattr(with_it, "message", str(with_it))
                elif not isinstance(without, Exception):
                    saving = without[0].best.price - with_it[0].best.price
            found.append(Considered(offer.rewrite, offer in chosen, saving, obstacle))
        return tuple(found)

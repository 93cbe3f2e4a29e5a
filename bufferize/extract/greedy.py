"""A valid plan without a solver: take the cheapest options from the results backwards, and give up those that clash."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from heapq import heappop, heappush
from itertools import count
from math import inf

from bufferize.extract.choices import Choices
from bufferize.extract.evaluate import Solution
from bufferize.extract.lineage import Lineage
from bufferize.extract.problem import Decision, Node, Problem, Selection, Violation, cost_of
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Value
from ir_bridge.model.behaviour import Insert, Spelled
from ir_bridge.model.plan import Kind

LOOKAHEAD = 3  # Decisions behind an option whose cost counts towards it.
STEP_PRICE = 2.0**-20  # It only breaks ties between routes.
AGE_PRICE = 2.0**-30  # And this one between inputs to overwrite.


def greedy(choices: Choices) -> Selection:
    """As an extractor."""
    selection = _Greedy(choices, (), ()).select(inf)
    assert selection is not None
    return selection


class Greedy:
    """For the searches that start from it."""

    def __init__(self, problem: Problem, forbidden: Iterable[Node] = (), preferred: Collection[Node] = ()) -> None:
        self._greedy = _Greedy(Choices(problem), forbidden, preferred)

    def solve(self, below: float = inf) -> Solution | None:
        selection = self._greedy.select(below)
        return None if selection is None else self._greedy.choices.solution(selection)


class _Greedy:
    def __init__(self, choices: Choices, forbidden: Iterable[Node], preferred: Collection[Node]) -> None:
        self.choices, self.preferred = choices, set(preferred)
        self.banned: dict[Node, Violation | None] = dict.fromkeys(forbidden)
        self._moves: dict[Node, list[Violation]] = {}  # With the conflicts that each resolves.
        self._paid: dict[Node, float] = defaultdict(float)  # What has been given up so that each could stay.
        self._victims: dict[Node, list[Node]] = defaultdict(list)
        self._pardoned: set[Node] = set()
        self.lineage = Lineage(choices)
        self._estimates: dict[tuple[Decision, int], int] = {}

    def select(self, below: float) -> Selection | None:
        """None as soon as the plan can no longer cost less than `below`."""
        while True:
            round_ = _Round(self)
            chosen = round_.select()
            if round_.stuck:
                continue
            options = set(chosen.values())
            if cost_of(chosen) >= below:
                return None
            for move, conflicts in self._moves.items():
                needed = any(all(r in options or r.kind is Kind.BEFORE for r in c.reasons) for c in conflicts)
                if needed and move not in self.banned:
                    chosen[move.decision] = move
            if not (conflicts := self.choices.conflicts(chosen)):
                return chosen if self.choices.estimate(chosen) < below else None
            for clash in conflicts:
                if self.banned.keys().isdisjoint(clash.reasons):
                    self._resolve(clash, round_.regrets, chosen)

    def _resolve(self, clash: Violation, regrets: dict[Node, float], chosen: Selection) -> None:
        def replaceable(option: Node) -> bool:
            others = (o for o in option.decision.options if o is not option and o not in self.banned)
            return not option.safe or any(others)

        def regret(option: Node) -> float:
            """An option that costs one victim after another goes itself, once they add up to its own worth."""
            return regrets.get(option, 0) - self._paid[option]

        victims = [reason for reason in clash.reasons if replaceable(reason)]
        victim = min(victims, key=lambda o: (o.safe, regret(o), o.number), default=None)
        escapes = [move for move in clash.escapes if move not in self.banned and move.decision not in chosen]
        if victim and not victim.safe and clash.read and isinstance(clash.read.behaviour, Insert):
            # A piece that lies in its window is just as exposed after the insertion.
            arrival = chosen.get(self.choices.arrivals[clash.read])
            escapes = [] if arrival and arrival.kind is Kind.ALREADY_THERE else escapes
        escapes.sort(key=lambda move: (move not in self.preferred, move.cost))
        if escapes and (victim is None or victim.safe or escapes[0].cost < regrets.get(victim, 0)):
            self._moves.setdefault(escapes[0], []).append(clash)
        elif victim:
            self.banned[victim], loss = clash, regret(victim)
            for spared in self._victims.pop(victim, ()):  # They went for its sake. Each gets one more chance.
                if spared not in self._pardoned:
                    self._pardoned.add(spared)
                    del self.banned[spared]
            for survivor in victims if 0 < loss < inf else ():
                self._paid[survivor] += loss
                self._victims[survivor] += [victim] * (survivor is not victim)
        else:
            raise _refusal(self.choices, clash)

    def estimate(self, decision: Decision, depth: int = LOOKAHEAD) -> int:
        """What it adds to the cost to need this decision."""
        if decision.certain or not depth or decision.kind == "reach":
            return 0
        if (key := (decision, depth)) not in self._estimates:
            costs = [o.cost + sum([self.estimate(need, depth - 1) for need in o.needs]) for o in decision.options]
            self._estimates[key] = min(costs)
        return self._estimates[key]


def _refusal(choices: Choices, clash: Violation) -> BufferizeError:
    op, locate = clash.op, choices.function.locate
    name = (op.source or op).name if op else choices.function.name
    hint = (
        f"that tensor is defined at {locate(clash.definition)} and read at {locate(clash.read)}" if clash.read else ""
    )
    return BufferizeError(f"cannot bufferize '{name}': {clash.message}", locate(op), hint)


class _Round:
    """One selection. It respects the bans, and knows nothing of conflicts."""

    def __init__(self, greedy: _Greedy) -> None:
        self.greedy, self.choices, self.banned = greedy, greedy.choices, greedy.banned
        self.chosen: Selection = {}
        self.settled: Selection = {}  # Chosen, or required by what is.
        self.regrets: dict[Node, float] = {}  # What the next best option would cost more.
        self.stuck = False  # It had to ban an option that it had counted on.
        self._wanted: set[Decision] = set()
        self._heap: list[tuple[int, int, Decision]] = []
        self._tickets = count()
        self._routes: dict[Decision, tuple[float, Node | None]] = {}

    def select(self) -> Selection:
        for decision in self.choices.roots:
            self._want(decision)
        while self._heap:
            decision = heappop(self._heap)[2]
            if decision not in self.chosen:
                self._decide(decision)
        return self.chosen

    def _want(self, decision: Decision) -> None:
        if decision.kind == "arrival" and decision.value:
            decision = self.choices.placing[decision.value]
        if decision not in self._wanted:
            self._wanted.add(decision)
            join = decision.value and self.choices.function.joins.get(decision.value)
            # How a loop carries a tensor must be known before its body is placed.
            position = self.choices.function.ends[join.op.blocks[-1]] if join and join.carried else decision.position
            heappush(self._heap, (-position, next(self._tickets), decision))

    def _decide(self, decision: Decision) -> None:
        options = decision.options
        if len(options) == 1 and options[0].safe and decision.kind != "destination" and options[0] not in self.banned:
            return self._commit(options[0], 0)
        self._routes.clear()
        priced = self._candidates(decision)
        allowed = [entry for entry in priced if all(self.settled.get(o.decision, o) is o for o in entry[1])]
        if not allowed:
            self._give_up(decision)
            return None
        preferred = self.greedy.preferred
        cost, best = min(allowed, key=lambda entry: (-len(preferred.intersection(entry[1])), entry[0]))
        for option in best:
            others = [price for price, pair in priced if option not in pair]
            regret = max(self.regrets.get(option, 0), min(others, default=inf) - cost)
            self._commit(option, inf if isinstance(option.op.behaviour, Spelled) else regret)
        return None

    def _give_up(self, decision: Decision) -> None:
        related = [decision, *([self.choices.arrivals[decision.op]] if decision.kind == "destination" else [])]
        counted_on = [self.settled[d] for d in related if d in self.settled and self.settled[d] not in self.banned]
        if not counted_on:
            clashes = [self.banned.get(option) for d in related for option in d.options if option.safe]
            clash = next(filter(None, clashes), Violation((), (), "all its options are ruled out", decision.op))
            needing = [option for option in self.chosen.values() if any(need in related for need in option.needs)]
            if decision.certain or not needing:
                raise _refusal(self.choices, clash)
            self.banned.update({option: clash for option in needing if option not in self.banned})
        self.banned.update(dict.fromkeys(counted_on[:1]))
        self.stuck = True

    def _candidates(self, decision: Decision) -> list[tuple[float, tuple[Node, ...]]]:
        """A hold's buffer and the arrival of its contents are chosen together."""
        singles = [(price, o) for o in decision.options if self._is_open(o) and (price := self._price(o)) < inf]
        if decision.kind != "destination":
            return [(price, (option,)) for price, option in singles]
        arrivals = [(self._price(option), option) for option in self.choices.arrivals[decision.op].options]
        return [
            (price + extra - self._shared_need(option, arrival), (option, arrival))
            for price, option in singles
            for extra, arrival in arrivals
            if extra < inf and _go_together(option, arrival)
        ]

    def _shared_need(self, destination: Node, arrival: Node) -> int:
        source = destination.source
        if source and source is arrival.source and (need := self.choices.placing[source]) not in self._wanted:
            return self.greedy.estimate(need)
        return 0

    def _is_open(self, option: Node) -> bool:
        """Producing into another buffer makes sense only for whoever asked for it, or in a loop's spare."""
        if (
            option.kind is not Kind.INTO
            or self.settled.get(option.decision) is option
            or option in self.greedy.preferred
        ):
            return True
        join = isinstance(option.target, Value) and self.choices.function.joins.get(option.target)
        return bool(join and join.spare_for) and all(self.settled.get(r.decision) is r for r in option.requires)

    def _price(self, option: Node) -> float:
        total = option.cost + self._route_price(option)
        if isinstance(option.op.behaviour, Spelled):  # Spellings need the same pieces, too far back to see.
            return total + (option.source in option.op.operands)
        if option.kind is Kind.OVERWRITE and option.source:
            # Results that stay in the oldest buffer leave the younger ones short-lived, and donated ones in place.
            total += self.greedy.lineage.births.get(option.source, option.source.number) * AGE_PRICE
        for need in option.needs:
            if not (need.certain or need in self._wanted or need.op is option.op):
                total += self.greedy.estimate(need)
        return total

    def _is_barred(self, option: Node) -> bool:
        for required in option.requires:
            if required in self.banned or self.settled.get(required.decision, required) is not required:
                return True
        return option in self.banned

    def _route_price(self, option: Node) -> float:
        if self._is_barred(option):
            return inf
        total: float = 0
        for need in option.needs:
            if need.kind == "reach":
                total += self._route(need)[0]
        return total

    def _route(self, start: Decision) -> tuple[float, Node | None]:
        """The cheapest way for a tensor to lie in a target. Of two, the shorter is less likely to clash."""
        if start in self.chosen:
            return 0, self.chosen[start]
        for decision in () if start in self._routes else post_order([start], self._begin_route):
            best: tuple[float, Node | None] = (inf, None)
            for option in decision.options:
                price = self._route_price(option)
                for required in option.requires if price < inf else ():
                    price += self._entailed_price(required)
                rank = (option not in self.greedy.preferred, price)
                if price < inf and (best[1] is None or rank < (best[1] not in self.greedy.preferred, best[0])):
                    best = (price, option)
            self._routes[decision] = best
        return self._routes[start]

    def _begin_route(self, decision: Decision) -> Iterator[Decision]:
        """The routes that must be priced before this one. One that leads back to it is no route."""
        self._routes[decision] = (inf, None)
        for option in decision.options:
            for part in () if self._is_barred(option) else (option, *option.requires):
                for need in () if part.decision in self.chosen else part.needs:
                    if need.kind == "reach" and need not in self._routes and need not in self.chosen:
                        yield need

    def _entailed_price(self, option: Node) -> float:
        if option.decision in self.chosen:
            return 0
        if option.decision.kind != "destination":
            return self._route_price(option) + option.cost * (option.kind is Kind.PASS)  # It may never swap.
        arrivals = self.choices.arrivals[option.op].options
        arrival = min((a.cost for a in arrivals if a not in self.banned and _go_together(option, a)), default=inf)
        step = option.cost + 4 if option.kind is Kind.INTO else STEP_PRICE
        return self._route_price(option) + arrival + step + self._hidden_price(option)

    def _hidden_price(self, step: Node) -> int:
        """A route that stops short leaves a dying input a buffer of its own. One through a live input will clash."""
        lineage, buffer = self.greedy.lineage, step.decision.options[0].cost
        if step.kind is Kind.INTO:
            return buffer * any(heir not in self.banned for heir in lineage.heirs(step.op.result))
        return 2 * buffer * (step.kind is Kind.OVERWRITE and not lineage.is_last_use(step))

    def _commit(self, option: Node, regret: float) -> None:
        self.regrets[option] = regret
        pending = [option]
        while pending:
            option = pending.pop()
            self.chosen[option.decision] = self.settled[option.decision] = option
            for required in option.requires:
                if self.settled.setdefault(required.decision, required) is not required:
                    self.banned[option], self.stuck = None, True
                if required.kind is Kind.INTO:
                    self.regrets[required] = regret
                self._want(required.decision)
                if required.kind is Kind.STAY:  # Now, or each loop would price the routes of all loops in it again.
                    pending += self._steps(required)
            for need in option.needs:
                if need.kind != "reach":
                    self._want(need)
            if option.needs:
                pending += self._steps(option)

    def _steps(self, option: Node) -> list[Node]:
        routes = [need for need in option.needs if need.kind == "reach" and need not in self.chosen]
        return [step for need in routes if (step := self._route(need)[1])]


def _go_together(destination: Node, arrival: Node) -> bool:
    clashing = (r for r in arrival.requires if r.decision is destination.decision and r is not destination)
    return destination not in arrival.excludes and not any(clashing)

"""The selections next to a plan: one option differs, and whatever that entails."""

from collections import Counter, defaultdict

from bufferize.extract.problem import Decision, Node, Problem, Selection, Violation

MOST_STEPS = 400  # Options tried for one switch.


class Neighbours:
    def __init__(self, problem: Problem, chosen: Selection) -> None:
        self.problem, self.chosen = problem, chosen
        self._requiring: dict[Node, list[Node]] = defaultdict(list)
        self._needing: dict[Decision, list[Node]] = defaultdict(list)
        for option in chosen.values():
            for need in option.needs:
                self._needing[need].append(option)
            for required in option.requires:
                self._requiring[required].append(option)
        self._users = Counter(need for option in chosen.values() for need in _entailed(option))
        self._clauses: dict[Node, list[Violation]] = defaultdict(list)
        self._indexed = self._steps = 0

    def switch(self, option: Node) -> Selection | None:
        """The decisions that change if this option is taken. It knows nothing of conflicts."""
        self._steps = 0
        changes = self._take(option, {})
        return changes and {d: taken for d, taken in changes.items() if self.chosen.get(d) is not taken}

    def apply(self, changes: Selection) -> Selection:
        return self.problem.needed(self.chosen | changes)

    def estimate(self, changes: Selection) -> int:
        """What the changes add to the price, apart from memory and from what is no longer needed."""
        return sum(o.price - (self.chosen[d].price if d in self.chosen else 0) for d, o in changes.items())

    def known_clash(self, changes: Selection) -> Violation | None:
        """A clause that has been learned already, and that the changes break."""
        for clause in self.problem.clauses[self._indexed :]:
            for reason in clause.reasons:
                self._clauses[reason].append(clause)
        self._indexed = len(self.problem.clauses)

        def holds(option: Node) -> bool:
            return changes.get(option.decision, self.chosen.get(option.decision)) is option

        clauses = (clause for option in changes.values() for clause in self._clauses.get(option, ()))
        broken = [c for c in clauses if all(map(holds, c.reasons)) and not any(map(holds, c.escapes))]
        if any(not reason.decision.certain for clause in broken for reason in clause.reasons):
            dropped = self._dropped(changes)
            broken = [clause for clause in broken if not any(reason.decision in dropped for reason in clause.reasons)]
        return min(broken, key=lambda clause: clause.read is None, default=None)

    def _dropped(self, changes: Selection) -> set[Decision]:
        """The decisions that nothing needs after the changes, apart from those that need each other."""
        users = Counter(need for option in changes.values() for need in _entailed(option))
        pending = [self.chosen[decision] for decision in changes if decision in self.chosen]
        dropped: set[Decision] = set()
        while pending:
            for need in _entailed(pending.pop()):
                users[need] -= 1
                if not (need.certain or need in dropped or users[need] + self._users[need] > 0):
                    dropped.add(need)
                    pending.append(changes.get(need) or self.chosen[need])
        return dropped

    def _take(self, option: Node, fixed: Selection) -> Selection | None:
        decision = option.decision
        if decision in fixed:
            return fixed if fixed[decision] is option else None
        self._steps += 1
        if self._steps > MOST_STEPS or any(fixed.get(other.decision) is other for other in option.excludes):
            return None
        changes: Selection | None = fixed | {decision: option}
        for required in option.requires:
            changes = changes and self._take(required, changes)
        old = self.chosen.get(decision)
        upset = [other for other in option.excludes if self.chosen.get(other.decision) is other]
        upset += self._requiring.get(old, []) if old and old is not option else []
        for open_ in (*(need for need in option.needs if need not in self.chosen), *(o.decision for o in upset)):
            changes = changes and self._decide(open_, changes)
        return changes

    def _decide(self, decision: Decision, fixed: Selection, lost: Decision | None = None) -> Selection | None:
        """Take the cheapest option that fits, and that does without the route that is `lost`."""
        if decision in fixed:
            return fixed
        for option in sorted(decision.options, key=self._rank):
            if lost not in option.needs and (changes := self._take(option, fixed)):
                return changes
        if decision.kind != "reach" or decision not in self.chosen or self._steps > MOST_STEPS:
            return None
        # The tensor no longer lies in its target, so whatever counted on that decides again.
        remaining: Selection | None = fixed
        for user in self._needing[decision]:
            self._steps += 1
            if remaining is None or remaining.get(user.decision) is user:
                return None
            remaining = self._decide(user.decision, remaining, decision)
        return remaining

    def _rank(self, option: Node) -> tuple[int, int]:
        return option.cost, sum(self.chosen.get(required.decision) is not required for required in option.requires)


def _entailed(option: Node) -> list[Decision]:
    """An arrival requires its own hold's destination, which is no reason to keep that hold."""
    return [*option.needs, *(required.decision for required in option.requires if required.op is not option.op)]

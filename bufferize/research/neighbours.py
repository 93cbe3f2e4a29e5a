"""The selections next to a plan: one option differs, and whatever that entails."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from bufferize.problem import Decision, Option, Problem, Selection, Violation

MOST_STEPS = 2000  # Options tried for one switch.


class Neighbours:
    def __init__(self, problem: Problem, chosen: Selection) -> None:
        self.problem, self.chosen = problem, chosen
        self._requiring: dict[Option, list[Option]] = defaultdict(list)
        for option in chosen.values():
            for required in option.requires:
                self._requiring[required].append(option)
        self._users = Counter(need for option in chosen.values() for need in _entailed(option))
        self._clauses: dict[Option, list[Violation]] = defaultdict(list)
        self._indexed = self._steps = 0

    def switch(self, option: Option) -> Selection | None:
        """The decisions that change if this option is taken. It knows nothing of conflicts."""
        self._steps = 0
        changes = self._take(option, {})
        return changes and {d: taken for d, taken in changes.items() if self.chosen.get(d) is not taken}

    def apply(self, changes: Selection) -> Selection:
        return self.problem.needed(self.chosen | changes)

    def estimate(self, changes: Selection) -> int:
        """What the changes add to the cost, apart from the peak and from what is no longer needed."""
        return sum(o.cost - (self.chosen[d].cost if d in self.chosen else 0) for d, o in changes.items())

    def known_clash(self, changes: Selection) -> Violation | None:
        """A clause that has been learned already, and that the changes break."""
        for clause in self.problem.clauses[self._indexed :]:
            for reason in clause.reasons:
                self._clauses[reason].append(clause)
        self._indexed = len(self.problem.clauses)

        def holds(option: Option) -> bool:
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

    def _take(self, option: Option, fixed: Selection) -> Selection | None:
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

    def _decide(self, decision: Decision, fixed: Selection) -> Selection | None:
        if decision in fixed:
            return fixed
        attempts: Iterable[Selection | None] = (self._take(option, fixed) for option in decision.options)
        found = min(filter(None, attempts), key=lambda changes: (self.estimate(changes), len(changes)), default=None)
        if found is None and decision.kind == "reach" and decision in self.chosen:
            return self._abandon(decision, fixed)
        return found

    def _abandon(self, route: Decision, fixed: Selection) -> Selection | None:
        """The tensor no longer lies in its target: whatever counted on that decides again."""
        users = [option for option in self.chosen.values() if route in option.needs]
        changes: Selection | None = fixed
        for user in users:
            if changes is None or user.decision in changes:
                return None
            others = (self._take(option, changes) for option in user.decision.options if route not in option.needs)
            found = min(filter(None, others), key=self.estimate, default=None)
            changes = found or (self._abandon(user.decision, changes) if user.decision.kind == "reach" else None)
        return changes


def _entailed(option: Option) -> list[Decision]:
    """An arrival requires its own hold's destination, which is no reason to keep that hold."""
    return [*option.needs, *(required.decision for required in option.requires if required.op is not option.op)]

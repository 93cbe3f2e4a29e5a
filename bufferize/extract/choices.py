"""All that an extractor gets. The greedy strategy sees no more of a problem than this."""

from collections.abc import Iterable, Mapping

from bufferize.extract.evaluate import Solution, evaluate
from bufferize.extract.neighbours import Neighbours
from bufferize.extract.problem import Decision, Node, Problem, Selection, Violation


class Choices:
    """One function's decisions. A selection maps each decision that is needed to one of its options."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.roots = list(problem.roots)  # Every plan needs these decisions. An option `needs` further ones.
        self.function = problem.function  # Its ops and tensors.
        self.placing = problem.forms  # By tensor, the decision that says where it lies.
        self.arrivals = problem.arrivals  # By op, the decision that says how its contents get there.
        self._last: tuple[Selection, Solution | list[Violation]] | None = None
        self._neighbours: Neighbours | None = None

    @property
    def decisions(self) -> list[Decision]:
        """Without those on the order of ops, which a conflict's `escapes` offer."""
        return [decision for decision in self._problem.decisions if decision.kind != "order"]

    def name(self, part: Decision | Node) -> str:
        """As `--pin` takes it."""
        if isinstance(part, Decision):
            return self._problem.identifier(part)
        return self.name(part.decision) + f"={part.name}" * (part.decision.kind != "order")

    def plain(self) -> Selection:
        """The selection that takes no risk: new buffers and copies wherever the rules offer them."""
        return self.complete(())

    def complete(self, options: Iterable[Node]) -> Selection:
        """These options where they are needed, those that they require, and plain ones for the rest."""
        wanted = {option.decision: option for option in options}
        pending = list(wanted.values())
        while pending:
            pending += [wanted.setdefault(r.decision, r) for r in pending.pop().requires if r.decision not in wanted]
        plain = {decision: max(decision.options, key=_plainness) for decision in self.decisions}
        return self._problem.needed(plain | wanted)

    def switch(self, selection: Mapping[Decision, Node], option: Node) -> Selection | None:
        """The selection with this option, and whatever that entails. None if it does not go with the others."""
        if self._neighbours is None or self._neighbours.chosen != selection:
            self._neighbours = Neighbours(self._problem, dict(selection))
        changes = self._neighbours.switch(option)
        return None if changes is None else self._neighbours.apply(changes)

    def conflicts(self, selection: Selection) -> list[Violation]:
        """Empty if it is legal."""
        outcome = self._outcome(selection)
        return [] if isinstance(outcome, Solution) else outcome

    def estimate(self, selection: Selection) -> int:
        """What a legal selection's options and live bytes cost. It is known without a layout."""
        return self.solution(selection).cost

    def solution(self, selection: Selection) -> Solution:
        if not isinstance(outcome := self._outcome(selection), Solution):
            raise ValueError(f"the selection has a conflict: {self.describe(outcome[0])}")
        return outcome

    def describe(self, conflict: Violation) -> str:
        where = f"at {self.function.locate(conflict.op)}, " * bool(conflict.op)
        return where + conflict.message + f" ({', '.join(map(self.name, conflict.reasons))})" * bool(conflict.reasons)

    def _outcome(self, selection: Selection) -> Solution | list[Violation]:
        if self._last is None or self._last[0] != selection:
            self._last = (chosen := dict(selection)), self._evaluate(chosen)
        return self._last[1]

    def _evaluate(self, selection: Selection) -> Solution | list[Violation]:
        return self._problem.violated(selection) or evaluate(self._problem, selection)


def _plainness(option: Node) -> tuple[bool, bool]:
    return option.safe, not option.requires

"""Let a user's function choose the options, and take nothing that it says on trust."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from bufferize.cost.price import usage_of
from bufferize.cost.whole import WholePlan, whole_plan
from bufferize.extract import choices
from bufferize.extract.evaluate import Solution
from bufferize.extract.problem import Decision, Node, Problem, Selection, Violation, fork
from bufferize.options import Options
from bufferize.pipeline.priced import priced
from ir_bridge.ir.own_functions import call_own, mistake


class Choices(choices.Choices):
    """With the true price, which needs a layout. A selection may also be given as a list of options."""

    def __init__(self, problem: Problem, options: Options, tick: Callable[[], object]) -> None:
        super().__init__(problem)
        self._options, self._tick = options, tick
        self.memory_limit = options.memory_limit

    def price(self, selection: Selection) -> int:
        """Of a legal selection, after layout: the cost that `--stats` would print."""
        return priced(self._problem, self.solution(selection), self._options).price

    def plan(self, selection: Selection) -> WholePlan:
        """The ops and buffers of a legal selection, after layout."""
        one, costs = priced(self._problem, self.solution(selection), self._options), self._problem.costs
        return whole_plan(one.plan, one.lifetimes, usage_of(one.plan, one.lifetimes, costs), costs)

    def complete(self, options: Iterable[Node]) -> Selection:
        return super().complete(self._by_decision(options).values())

    def switch(self, selection: Mapping[Decision, Node], option: Node) -> Selection | None:
        return super().switch(self.checked(selection), *self._by_decision([option]).values())

    def checked(self, answer: object) -> Selection:
        """The part of it that is needed. Raises `ValueError` unless it is a selection."""
        try:
            return self._problem.needed(self._by_decision(answer))
        except KeyError as error:
            raise ValueError(f"the selection leaves '{self.name(error.args[0])}' open") from None

    def _by_decision(self, answer: object) -> Selection:
        if isinstance(answer, str) or not isinstance(answer, Iterable):
            raise ValueError(f"expected a selection, which maps decisions to options, not {answer!r:.60}")
        chosen, known = Selection(), self._problem.options
        for key in answer:
            option = answer[key] if isinstance(answer, Mapping) else key
            if not (isinstance(option, Node) and option.number < len(known) and known[option.number] is option):
                raise ValueError(f"{option!r:.60} is none of the options for '{self.function.name}'")
            if key is not option and key is not option.decision:
                raise ValueError(f"'{self.name(option)}' is given for another decision")
            if (other := chosen.setdefault(option.decision, option)) is not option:
                raise ValueError(f"the selection has both '{self.name(other)}' and '{self.name(option)}'")
        return chosen

    def _outcome(self, selection: Selection) -> Solution | list[Violation]:
        self._tick()
        return super()._outcome(self.checked(selection))

    def _evaluate(self, selection: Selection) -> Solution | list[Violation]:
        unmet = [
            Violation((option,), (required,), f"an option requires '{self.name(required)}'", option.op)
            for option in selection.values()
            for required in option.requires
            if selection[required.decision] is not required
        ]
        unpinned = (pin for pin in self._problem.pinned if pin.decision not in selection)
        unmet += [Violation((), (pin,), f"--pin asks for '{self.name(pin)}'", pin.op) for pin in unpinned]
        return unmet or super()._evaluate(selection)


def own_solution(
    problem: Problem, extractor: Callable[[Any], Any], options: Options, tick: Callable[[], object]
) -> Solution:
    with _restored(problem):
        answer = call_own("extractor", extractor, Choices(fork(problem), options, tick))
    try:
        return Choices(problem, options, tick).solution(answer)
    except ValueError as error:
        raise mistake("extractor", extractor, f"gave no legal plan for '{problem.function.name}': {error}") from None


@contextmanager
def _restored(problem: Problem) -> Iterator[None]:
    """An extractor may sort the lists that it is given, use them up, or weigh the options anew."""
    lists: list[list[Any]] = [decision.options for decision in problem.decisions]
    lists += [some for option in problem.options for some in (option.needs, option.requires, option.excludes)]
    contents, weights = list(map(list, lists)), [(option, option.price, option.cost) for option in problem.options]
    try:
        yield
    finally:
        for some, content in zip(lists, contents, strict=True):
            some[:] = content
        for option, price, cost in weights:
            option.price, option.cost = price, cost

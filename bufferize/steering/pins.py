"""Extract a plan that has some options and lacks others."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from bufferize.extract import Extraction, extract
from bufferize.extract.greedy import Greedy
from bufferize.extract.optimal import optimize
from bufferize.extract.problem import Decision, Node, Problem, Selection, Violation, fork
from bufferize.options import Options, UsageError
from bufferize.steering.selections import (
    BEFORE,
    UnknownDecision,
    function_of,
    is_settled,
    named_decisions,
    named_move,
    options_in,
)
from ir_bridge.ir.did_you_mean import nearest_hint
from ir_bridge.ir.errors import BufferizeError


class Unsatisfied(BufferizeError):
    """No plan with the pins was found."""


class Impossible(Unsatisfied):
    """It is proved that there is none."""


@dataclass(frozen=True)
class Pin:
    identifier: str
    option: str
    wanted: bool

    def __str__(self) -> str:
        return f"--{'pin' if self.wanted else 'forbid'} {pin_text(self.identifier, self.option)}"


def pin_text(identifier: str, option: str) -> str:
    return identifier if option.startswith(BEFORE) else f"{identifier}={option}"


def pin_texts(options: Options) -> list[str]:
    if isinstance(options.pin, Mapping):
        return [pin_text(key, option) for key, option in options_in(options.pin).items()]
    return list(options.pin)


def pins_of(options: Options) -> list[Pin]:
    pins = [_parse(text, True) for text in pin_texts(options)] + [_parse(text, False) for text in options.forbid]
    return list(dict.fromkeys(pins))


def _parse(text: str, wanted: bool) -> Pin:
    subject, _, rest = text.rpartition("/")
    question, _, option = rest.partition("=")
    option = option or question * question.startswith(BEFORE)  # A move is a decision with one option.
    if not (option and "/" in subject):
        message = f"expected DECISION=OPTION, such as main/3.1/destination=in-place, not '{text}'"
        raise UsageError(message, hint="'bufferize explain' and --save-plan show the decisions")
    return Pin(f"{subject}/{question}", option, wanted)


def resolve(problem: Problem, pins: Sequence[Pin]) -> dict[Pin, Node]:
    """The option that each of this function's pins names."""
    own = [
        pin for pin in pins if function_of(pin.identifier) == problem.function.label and not is_settled(pin.identifier)
    ]
    decisions = {problem.identifier(one): one for one in problem.decisions if one.kind == "run"} if own else {}
    decisions |= named_decisions(problem) if own else {}
    found = {}
    for pin in own:
        move = named_move(problem, pin.identifier)
        decision = move.decision if move else decisions.get(pin.identifier)
        if decision is None:
            raise _unknown(pin.identifier, decisions)
        offered = {option.name: option for option in decision.options}
        if pin.option not in offered:
            hint = f"{nearest_hint(pin.option, offered)} the rules offer {', '.join(offered)}".strip()
            location = problem.function.locate(decision.op)
            raise BufferizeError(f"'{pin.identifier}' has no option '{pin.option}'", location, hint)
        found[pin] = offered[pin.option]
    return found


def _unknown(identifier: str, decisions: Mapping[str, Decision]) -> BufferizeError:
    if identifier.rpartition("/")[2].partition("~")[0] == "reach":
        hint = "pin a 'destination' or an 'arrival' of that op instead"
        return BufferizeError(f"'{identifier}' cannot be pinned: it follows from other decisions", hint=hint)
    nearest = nearest_hint(identifier, [name for name, one in decisions.items() if len(one.options) > 1], 0)
    cause = "rewrites and tile loops bring their own decisions, so use the options with which this one was printed"
    return UnknownDecision(f"unknown decision '{identifier}'", hint="\n  hint: ".join(filter(None, [nearest, cause])))


def extract_pinned(problem: Problem, pins: dict[Pin, Node], options: Options, tick: Callable[[], object]) -> Extraction:
    """On success the problem has learned the pins, so later searches keep to them."""
    trial, wanted = fork(problem), [option for pin, option in pins.items() if pin.wanted]
    forbidden = []
    for pin, option in pins.items():
        banned = [other for other in option.decision.options if (other is option) != pin.wanted]
        trial.learn(Violation((other,), (), f"{pin} excludes it") for other in banned)
        forbidden += banned
        if pin.wanted and option.decision.kind == "order":
            trial.learn([Violation((), (option,), f"{pin} asks for a move")])
    while True:
        extraction = _search(trial, forbidden, wanted, options, tick)
        chosen = extraction.candidates[0].chosen
        if not (missing := [option for option in wanted if option.decision not in chosen]):
            problem.learn(trial.clauses)
            problem.pinned = wanted
            return extraction
        trial.learn(_needing(trial, chosen, option.decision) for option in missing)


def _search(
    problem: Problem, forbidden: list[Node], wanted: list[Node], options: Options, tick: Callable[[], object]
) -> Extraction:
    start = None
    with suppress(BufferizeError):
        if options.strategy == "copy-before-write":
            return extract(problem, options, tick)
        start = Greedy(problem, forbidden, wanted).solve()
    if start and options.strategy != "optimal":
        return Extraction([start])
    budget = options.budget if start else max(options.budget, Options().budget)
    search = optimize(problem, start, budget, options.objective == "peak", tick=tick)
    if search.best is None and search.exhausted:
        raise Impossible("the pins cannot hold")
    if search.best is None:
        raise Unsatisfied(f"found no plan for '{problem.function.name}' that keeps the pins", hint="raise --budget")
    return Extraction([search.best, *search.valid])


def _needing(problem: Problem, chosen: Selection, decision: Decision) -> Violation:
    """The plan does without a pinned decision, so one of the decisions that could lead to it must change."""
    users: dict[Decision, list[Decision]] = {}
    for option in problem.options:
        for need in (*option.needs, *(required.decision for required in option.requires)):
            users.setdefault(need, []).append(option.decision)
    reached, pending = {decision: None}, [decision]
    while pending:
        for user in users.get(pending.pop(), ()):
            if user not in reached:
                reached[user] = None
                pending += [] if user in chosen else [user]
    reasons = tuple(chosen[user] for user in reached if user in chosen)
    return Violation(reasons, (), f"the pin of {problem.identifier(decision)} needs another option")


def minimal_clash(pins: list[Pin], clashes: Callable[[list[Pin]], bool]) -> BufferizeError:
    """Drop each pin without which the others still clash."""
    kept = pins
    for pin in pins:
        if (others := [other for other in kept if other is not pin]) and clashes(others):
            kept = others
    if len(kept) == 1:
        return BufferizeError(f"no valid plan has {kept[0]}")
    listing = ", ".join(map(str, kept))
    return BufferizeError(f"these cannot hold together: {listing}", hint="drop any one of them")

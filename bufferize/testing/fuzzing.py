"""Feed generated programs to a bufferizer, verify what it returns, and shrink what fails."""

import contextlib
import functools
import itertools
import math
import queue
import re
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from bufferize.testing.generator import MAX_STEPS, Program, build
from bufferize.testing.permissions import Donated
from bufferize.testing.recipes import Recipe, Steering
from bufferize.testing.shrinking import shrink
from bufferize.testing.targets import Output, Refusal, Target, Tensor, Unplanned, portable, run_target
from bufferize.testing.verification import EXACT, Problem, Tolerance, Verdict, verify
from ir_bridge.execute import CannotRun, Crashed
from ir_bridge.execute.worker import Worker

_SECONDS_TO_INTERPRET = 10.0
_FIRED = 1000  # How near a program is to a rule that fires on it. Otherwise that is the number of premises that hold.
_STEERING_LAG = 16  # Programs under way. It must not depend on the jobs, or what a recipe has learnt from would.


@dataclass
class Finding:
    program: Program  # Shrunk.
    problem: Problem
    example: int  # The number of the first generated program that showed it.
    similar: int = 0  # Later failures of this kind whose programs contain the same kinds of step.


@dataclass
class Coverage:
    """On what a rule was tried."""

    programs: int = 0
    ranks: set[int] = field(default_factory=set)
    sizes: set[int | None] = field(default_factory=set)  # None for a dynamic one.
    elements: set[str] = field(default_factory=set)


@dataclass
class Summary:
    examples: int = 0
    passed: int = 0
    refused: Counter[str] = field(default_factory=Counter)  # By the target's message.
    unchecked: Counter[str] = field(default_factory=Counter)  # By the reason why a command's output could not be run.
    findings: list[Finding] = field(default_factory=list)
    rules_fired: Counter[str] = field(default_factory=Counter)
    rules_chosen: Counter[str] = field(default_factory=Counter)
    warnings: Counter[str] = field(default_factory=Counter)  # The bufferizer's, without their locations.
    coverage: dict[str, Coverage] = field(default_factory=dict)  # Of each rule in `toward` that fired.
    unmatched: int = 0  # Programs that were left out, since none of those rules fires on them.
    proved: int = 0  # Programs that were not run, since the checker proves all that those rules do to them.


@dataclass(frozen=True)
class _Trial:
    answer: Output | Unplanned | Refusal | Problem
    problem: Problem | None = None
    unchecked: str | None = None


@dataclass(frozen=True)
class _Bench:
    """Tries programs, each on whichever worker is idle."""

    target: str | bytes
    verify: Callable[..., Verdict]
    timeout: float
    idle: queue.SimpleQueue[Worker] = field(default_factory=queue.SimpleQueue)

    def trial(self, program: Program) -> _Trial:
        worker = self.idle.get()
        try:
            answer = run_target(self.target, program.text, worker, self.timeout)
            if not isinstance(answer, Output):
                return _Trial(answer, answer if isinstance(answer, Problem) else None)
            check = functools.partial(self.verify, inputs=program.inputs)
            try:
                verdict = worker.call(check, program.text, answer.text, timeout=6 * _SECONDS_TO_INTERPRET)
            except (CannotRun, Crashed) as error:
                if isinstance(self.target, str):
                    return _Trial(answer, unchecked=str(error))
                return _Trial(answer, Problem("cannot-run", str(error)))
            problem = next(iter(verdict.problems), None)
            if problem and problem.kind == "tensors-left" and isinstance(self.target, str):
                return _Trial(answer, unchecked="the output still has tensors")  # Another tool may leave some ops.
            return _Trial(answer, problem)
        finally:
            self.idle.put(worker)

    def shrunk(
        self, recipe: Recipe, skip: Collection[str], problem: Problem, seconds: float
    ) -> tuple[Program, Problem]:
        def fails(program: Program) -> bool:
            nonlocal problem
            found = self.trial(program).problem
            if found is None or found.kind != problem.kind:
                return False
            problem = found
            return True

        program = shrink(recipe, functools.partial(build, skip=skip), fails, seconds)
        return program, problem


def fuzz(
    target: Target,
    *,
    seed: int = 0,
    examples: int | None = 1000,
    seconds: float | None = None,
    jobs: int = 1,
    findings: int = 1,
    allow_leaks: bool = False,
    donated: Donated = (),
    tolerance: Tolerance = EXACT,
    skip: Collection[str] = (),
    max_steps: int = MAX_STEPS,
    toward: Collection[str] = (),
    timeout: float = 30.0,
    shrink_seconds: float = 30.0,
    progress: Callable[[Summary], object] = lambda _: None,
) -> Summary:
    """Stop after `examples` programs, `seconds` or `findings` distinct failures, whichever comes first.

    `toward` names rules of this bufferizer: programs on which they fire become more likely.
    """
    steering = Steering(toward, skip, seed, max_steps)
    check = functools.partial(verify, runs=1, engine="monitor", timeout=_SECONDS_TO_INTERPRET)
    check = functools.partial(check, allow_leaks=allow_leaks, donated=donated, tolerance=tolerance)
    bench, summary = _Bench(portable(target), check, timeout), Summary()
    deadline = time.monotonic() + (math.inf if seconds is None else seconds)
    numbers = itertools.count() if examples is None else range(examples)
    recipes, ahead = map(steering.recipe, numbers), _STEERING_LAG if toward else 8 * jobs
    with contextlib.closing(_trials(bench, recipes, skip, jobs, ahead)) as trials:
        for recipe, program, trial in trials:
            if isinstance(trial.answer, (Output, Unplanned)):
                steering.learn(recipe, _nearness(trial.answer), _matched_ops(trial.answer))
                _cover(summary, program, trial.answer, toward)
            if trial.problem and not _count_as_similar(summary, program, trial.problem):
                program, problem = bench.shrunk(recipe, skip, trial.problem, shrink_seconds)
                if not _count_as_similar(summary, program, problem):
                    summary.findings.append(Finding(program, problem, summary.examples))
            _tally(summary, trial)
            progress(summary)
            if len(summary.findings) >= findings or time.monotonic() > deadline:
                break
    return summary


def _trials(
    bench: _Bench, recipes: Iterator[Recipe], skip: Collection[str], jobs: int, ahead: int
) -> Generator[tuple[Recipe, Program, _Trial], None, None]:
    """In the order of the recipes, so that the number of jobs changes no result."""
    pool, workers = ThreadPoolExecutor(jobs), [Worker() for _ in range(jobs)]
    for worker in workers:
        bench.idle.put(worker)
    running: deque[tuple[Recipe, Program, Future[_Trial]]] = deque()
    try:
        while True:
            for recipe in itertools.islice(recipes, ahead - len(running)):
                program = build(recipe, skip)
                running.append((recipe, program, pool.submit(bench.trial, program)))
            if not running:
                return
            recipe, program, future = running.popleft()
            yield recipe, program, future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.interrupt()
        pool.shutdown()
        for worker in workers:
            worker.close()


def _nearness(answer: Output | Unplanned) -> dict[str, int]:
    """The checker sees each rewrite, chosen or not, but only those placements that are chosen."""
    checked = answer.applied if isinstance(answer, Unplanned) else answer.rules_chosen.keys() | answer.rewriting
    return answer.premises | {rule: _FIRED + (rule in checked) for rule in answer.applied}


def _matched_ops(answer: Output | Unplanned) -> dict[str, frozenset[str]]:
    """With their ranks, so that a match at a new rank is varied as much as the usual one."""
    return {rule: frozenset(f"{t.op} {len(t.shape)}" for t in tensors) for rule, tensors in answer.tensors.items()}


def _cover(summary: Summary, program: Program, answer: Output | Unplanned, rules: Collection[str]) -> None:
    """A rule that only states facts names no op, so all tensors of the program count for it."""
    for rule in answer.applied.intersection(rules):
        coverage = summary.coverage.setdefault(rule, Coverage())
        coverage.programs += 1
        everything = (Tensor(t.shown, t.element, "") for t in program.types.values())
        for shape, element, _ in answer.tensors.get(rule) or everything:
            coverage.ranks.add(len(shape))
            coverage.sizes.update(shape)
            coverage.elements.add(element)


def _count_as_similar(summary: Summary, program: Program, problem: Problem) -> bool:
    for finding in summary.findings:
        if finding.problem.kind == problem.kind and finding.program.kinds <= program.kinds:
            finding.similar += 1
            return True
    return False


def _tally(summary: Summary, trial: _Trial) -> None:
    summary.examples += 1
    if isinstance(trial.answer, Unplanned):
        summary.proved += bool(trial.answer.applied)
        summary.unmatched += not trial.answer.applied
    elif isinstance(trial.answer, Refusal):
        summary.refused[trial.answer.message] += 1
    elif isinstance(trial.answer, Output):
        summary.rules_fired.update(trial.answer.rules_fired)
        summary.rules_chosen.update(trial.answer.rules_chosen)
        summary.warnings.update(
            re.sub(r"<input>:\d+:\d+", "…", warning.partition("warning: ")[2]) for warning in trial.answer.warnings
        )
        if trial.unchecked is not None:
            summary.unchecked[trial.unchecked] += 1
        elif trial.problem is None:
            summary.passed += 1

"""Plan a module as the user's pins or a saved plan demand."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from bufferize.extract import Extraction, extract
from bufferize.extract.problem import Problem
from bufferize.options import Options
from bufferize.steering.layouts import laid_out
from bufferize.steering.pins import Impossible, Pin, extract_pinned, minimal_clash, pins_of, resolve
from bufferize.steering.planfile import Saved
from bufferize.steering.rewrites import Wishes
from bufferize.steering.selections import function_of, is_inlining, restore
from ir_bridge.describe.symbol_tables import function_labels
from ir_bridge.ir.did_you_mean import nearest_hint
from ir_bridge.ir.errors import BufferizeError, CheckError
from ir_bridge.mlir.read import Module

Chooser = Callable[[Problem], Extraction]


class Steering:
    def __init__(self, module: Module, options: Options, tick: Callable[[], object]) -> None:
        self.options, self.tick = options, tick
        self.pins = [pin for pin in pins_of(options) if not is_inlining(pin.identifier)]
        self.saved = Saved(options.replay) if isinstance(options.replay, Mapping) else None
        pinned = Wishes((pin.identifier, pin.option, pin.wanted) for pin in self.pins)
        self.wishes = pinned if self.saved is None else Wishes.of_plan(self.saved)
        self.wanted = [*(self.saved or ()), *(pin.identifier for pin in self.pins if pin.wanted)]
        functions = list(function_labels(module).values())
        for identifier in (*(pin.identifier for pin in self.pins), *(self.saved or ())):
            if (name := function_of(identifier)) not in functions and not is_inlining(identifier):
                raise BufferizeError(f"unknown function in '{identifier}'", hint=nearest_hint(name, functions, 0))

    def run(self, plan: Callable[[Chooser], object]) -> None:
        """`plan` plans the whole module with the chooser that it is given."""
        try:
            self._attempt(plan, self.pins, self.options)
        except Impossible:
            quick = replace(self.options, strategy="greedy")

            def clashes(pins: list[Pin]) -> bool:
                try:
                    self._attempt(plan, pins, quick)
                except BufferizeError as error:
                    return isinstance(error, Impossible)
                return False

            self._attempt(plan, [], quick)  # The program may have no plan at all.
            raise minimal_clash(self.pins, clashes) from None

    def choose(self, problem: Problem) -> Extraction:
        return self._extract(problem, self.pins, self.options)

    def _attempt(self, plan: Callable[[Chooser], object], pins: list[Pin], options: Options) -> None:
        def choose(problem: Problem) -> Extraction:
            """A recursive function is planned again and again, and only its last plan must obey."""
            try:
                return self._extract(problem, pins, options)
            except CheckError:
                raise
            except BufferizeError as error:
                if not problem.function.is_called:
                    raise
                return replace(extract(problem, replace(options, strategy="greedy"), self.tick), failure=error)

        plan(choose)

    def _extract(self, problem: Problem, pins: list[Pin], options: Options) -> Extraction:
        if self.saved is not None:
            return self._replay(problem, self.saved)
        if own := resolve(problem, pins):
            return extract_pinned(problem, own, options, self.tick)
        return extract(problem, options, self.tick)

    def _replay(self, problem: Problem, saved: Saved) -> Extraction:
        try:
            solution = restore(problem, saved)
            plan = laid_out(solution.plan, saved.layout, self.options)
        except BufferizeError as error:
            hint = "a replay needs the --rules, --without, --rewrite and --donate with which the plan was saved"
            raise BufferizeError(f"cannot replay the plan: {error.message}", hint=hint) from None
        return Extraction([solution], is_final=True, laid_out=plan)

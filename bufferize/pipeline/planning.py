"""From a module to a checked plan for each of its functions."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from bufferize.check import check_module
from bufferize.cost.lifetimes import Lifetimes
from bufferize.cost.work import CostModel, frequencies
from bufferize.egraph.culprits import Culprits
from bufferize.egraph.facts import encode
from bufferize.egraph.rulebook import rule_files
from bufferize.egraph.saturate import engine
from bufferize.extract import Extraction, extract
from bufferize.extract.decode import decode
from bufferize.extract.problem import Problem
from bufferize.layout.storage import lay_out
from bufferize.options import Options
from bufferize.pipeline.limit import within_limit
from bufferize.pipeline.progress import Stages
from ir_bridge.describe import Environment, describe
from ir_bridge.describe.calls import external_summary
from ir_bridge.describe.out_params import add_out_params
from ir_bridge.describe.own_ops import load_models
from ir_bridge.describe.symbol_tables import SymbolTable, function_labels, symbol_tables
from ir_bridge.emit import summarize
from ir_bridge.ir.errors import BufferizeWarning, CheckError, Rejection
from ir_bridge.ir.ops import Op
from ir_bridge.mlir.read import Module
from ir_bridge.model.behaviour import Outcome, Parameter, Summary
from ir_bridge.model.function import Function
from ir_bridge.model.plan import Plan

Chooser = Callable[[Problem], Extraction]


@dataclass(eq=False)
class Planned:
    problem: Problem
    extraction: Extraction
    plan: Plan
    summary: Summary
    fired: Counter[str]
    table: SymbolTable

    @cached_property
    def lifetimes(self) -> Lifetimes:
        return self.extraction.solution.lifetimes.under(self.plan)


class Planner:
    """`choose` replaces the extraction that the options ask for."""

    def __init__(self, options: Options, stages: Stages | None = None, choose: Chooser | None = None) -> None:
        self.options, self.stages = options, stages or Stages()
        self.choose = choose or (lambda problem: extract(problem, options, self.stages.tick))
        self._is_steered = choose is None and bool(options.pin or options.forbid or options.replay)
        self.planned: dict[Op, Planned] = {}  # By the input's function, callees first.
        self.declared: dict[Op, Summary] = {}
        self._labels: dict[Op, str] = {}
        self.models = load_models(options.ops)
        self.warnings: list[str] = []
        self._described: dict[Op, Function] = {}
        self._rules = rule_files(options.rules), tuple(options.without)
        with self.stages.timed("saturate"):
            self.engine = engine(*self._rules)

    def plan_module(self, module: Module) -> None:
        for table in self._tables(module) if self.options.results_to_out_params else ():
            add_out_params(module, table, self.options)
        self._labels = function_labels(module)
        with self._blaming():
            if self._is_steered:
                from bufferize.steering.steering import Steering  # Most runs need none of it.

                steering = Steering(module, self.options, self.stages.tick)
                steering.run(lambda choose: self._plan_with(module, choose))
                self.choose = steering.choose
            else:
                self._plan_with(module, self.choose)
        self.check()

    def check(self) -> None:
        with self._blaming(), self.stages.timed("check"):
            undecided = check_module(one.plan for one in self.planned.values())
        culprits, self.warnings = Culprits(*self._rules), []
        for rejection in undecided:
            doubt = culprits.doubt(rejection, list(self._described.values()))
            if self.options.strict:
                raise CheckError(doubt, rejection.location, "without --strict, this is a warning")
            self.warnings.append(f"{rejection.location}: warning: {doubt}")
            warnings.warn(self.warnings[-1], BufferizeWarning, stacklevel=1)

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except Rejection as rejection:
            raise Culprits(*self._rules).error(rejection, list(self._described.values())) from None

    def _tables(self, module: Module) -> Iterator[SymbolTable]:
        return symbol_tables(module, leaves_unknown=self.options.allow_unknown_ops or bool(self.options.dialects))

    def _plan_with(self, module: Module, choose: Chooser) -> None:
        self.choose = choose
        options = self.options
        for table in self._tables(module):
            strided = table.strided_parameters()
            environment = Environment(
                module, table.symbols, {}, table.called, strided, options.donates, set(), options, self.models
            )
            for names in table.components():
                if not options.bufferizes("func.func"):
                    self._plan_bodies(names, table, environment)
                elif len(names) > 1 or names[0] in table.calls[names[0]]:
                    self._plan_recursive(names, table, environment)
                else:
                    environment.summaries[names[0]] = self._plan(table.symbols[names[0]], table, environment)

    def _plan_bodies(self, names: list[str], table: SymbolTable, environment: Environment) -> None:
        """Calls stay on tensors, so no function depends on another."""
        for name in names:
            if table.symbols[name].blocks:
                self._plan(table.symbols[name], table, environment)

    def _plan_recursive(self, names: list[str], table: SymbolTable, environment: Environment) -> None:
        """Assume that the functions do nothing, and assume more until their plans keep to it."""
        environment.recursive.update(names)
        summaries = environment.summaries
        summaries.update({name: _idle(table.symbols[name], self.options) for name in names})
        changed = True
        while changed:
            changed = False
            for name in names:
                widened = _widen(summaries[name], self._plan(table.symbols[name], table, environment))
                changed, summaries[name] = changed or widened != summaries[name], widened
        for name in names:
            self.planned[table.symbols[name]].summary = summaries[name]

    def _plan(self, source: Op, table: SymbolTable, environment: Environment) -> Summary:
        if not source.blocks:
            return self.declared.setdefault(source, external_summary(source, self.options))
        options, timed = self.options, self.stages.timed
        with timed("encode"):
            function = self._described[source] = describe(source, environment)
            function.label = self._labels[source]
            facts = encode(function)
        with timed("saturate"):
            saturated = self.engine.saturate(facts)
        with timed("extract"):
            costs = CostModel(function, options.price, frequencies(function))
            problem = decode(function, facts, saturated, self.engine.book, costs)
            extraction = self.choose(problem)
        with timed("lay out"):
            plan = lay_out(problem, extraction.solution.lifetimes, options)
            if options.memory_limit is not None:
                extraction, plan = within_limit(problem, extraction, plan, options)
        self.planned[source] = Planned(
            problem, extraction, plan, summarize(plan, problem.unread), saturated.fired, table
        )
        return self.planned[source].summary


def _idle(source: Op, options: Options) -> Summary:
    declared = external_summary(source, options)
    parameters = tuple(p and replace(p, reads=False, writes=False, offered=False) for p in declared.parameters)
    return Summary(parameters, tuple(outcome and Outcome(outcome.type) for outcome in declared.outcomes), effects=True)


def _widen(known: Summary, found: Summary) -> Summary:
    def both(a: Parameter, b: Parameter) -> Parameter:
        flags = ("reads", "writes", "offered", "lent", "late")
        return Parameter(b.type, *(getattr(a, flag) or getattr(b, flag) for flag in flags))

    def either(a: Outcome, b: Outcome) -> Outcome:
        constants = tuple(dict.fromkeys(a.constants + b.constants))
        outcome = Outcome(b.type, a.arguments | b.arguments, a.buffers | b.buffers, constants)
        return replace(outcome, derives_from=a.derives_from | b.derives_from, borrows=a.borrows or b.borrows)

    parameters = tuple(a and b and both(a, b) for a, b in zip(known.parameters, found.parameters, strict=True))
    outcomes = tuple(a and b and either(a, b) for a, b in zip(known.outcomes, found.outcomes, strict=True))
    loans = dict(known.loans) | {n: either(known.outcome(n) or loan, loan) for n, loan in found.loans}
    return Summary(parameters, outcomes, True, known.stores or found.stores, tuple(loans.items()))

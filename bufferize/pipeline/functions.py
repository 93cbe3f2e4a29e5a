"""Plan one function: as it is written, and with the rewrites that the rules offer."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from bufferize.check.rewrites import check_rewrites
from bufferize.cost.arithmetic import described_arithmetic
from bufferize.cost.outside import outside_usages
from bufferize.cost.repeats import repeated_work
from bufferize.cost.work import CostModel, frequencies
from bufferize.egraph.facts import encode
from bufferize.egraph.rulebook import REWRITES
from bufferize.egraph.saturate import Engine
from bufferize.egraph.terms import encode_terms, saturate_terms
from bufferize.extract import Extraction
from bufferize.extract.bound import elidable_work, least_work
from bufferize.extract.decode import decode
from bufferize.extract.floor import peak_floor
from bufferize.extract.mistakes import wrong_term
from bufferize.extract.offers import Offer, read_offers
from bufferize.extract.problem import Problem
from bufferize.options import Options
from bufferize.pipeline.planned import Bounds, Planned
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.rewriting import Attempt, Trials
from bufferize.pipeline.search import Search
from bufferize.pipeline.variants import AS_WRITTEN, NEW_RESULTS
from bufferize.steering.rewrites import Wishes
from bufferize.steering.selections import UnknownDecision, restore
from ir_bridge.describe import Environment, describe
from ir_bridge.emit import summarize
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Op
from ir_bridge.model.function import Function, Usage
from ir_bridge.model.terms import Mistyped, Rewrite, Unbuildable

Chooser = Callable[[Problem], Extraction]
_MOST_GUESSES = 16  # Rewrites that are tried, only to explain an error.


def _needs_rewrite(
    error: UnknownDecision, pinned: list[Rewrite], open_: list[Offer], plan: Callable[[Sequence[Rewrite]], Attempt]
) -> BufferizeError:
    """Without a search no rewrite is taken unless it is pinned, so the decisions about its ops are missing."""
    if not open_:
        return error
    cause = "only the 'optimal' strategy, with a --budget above 0, takes a rewrite that is not pinned"
    for rewrite in (offer.rewrite for offer in open_[:_MOST_GUESSES]):
        with suppress(BufferizeError, Unbuildable):
            plan([*pinned, rewrite])
            hint = f"{cause}; add --pin {rewrite.identifier}={rewrite.rule}"
            return BufferizeError(f"{error.message}: it is about an op that a rewrite makes", hint=hint)
    return UnknownDecision(error.message, hint=f"{error.hint}\n  hint: {cause}")


@dataclass
class FunctionPlanner:
    options: Options
    stages: Stages
    engine: Engine
    choose: Chooser
    wishes: Wishes
    smaller: Mapping[str, str]  # The plan that the shipped rules give alone.
    described: dict[Op, Function]  # The last description of each function, for blame.
    is_brief: bool = False

    def plan(self, source: Op, environment: Environment, changed: set[int], usages: dict[Op, Usage]) -> Attempt:
        """`changed` is its part of the variant."""
        options, book = self.options, self.engine.book
        environment.out_results = {n - len(source.body.arguments) for n in changed if n >= len(source.body.arguments)}
        with self.stages.timed("encode"):
            written = self.described[source] = describe(source, environment)
        searches = options.strategy == "optimal" and options.budget > 0 and not self.wishes.is_closed
        searches &= AS_WRITTEN not in changed
        may_rewrite = options.emit == "memref" and not (options.dialects or "none" in options.rewrites)
        searches &= written.name not in options.copy_before_write_in
        with self.stages.timed("saturate"):  # Also without a search, since the bounds must hold for every strategy.
            facts = encode_terms(written)
            terms = saturate_terms(book, facts.geometry, options.rewrites) if facts.parts and may_rewrite else None
            offers = read_offers(facts, terms) if terms else []
        pinned, open_ = self.wishes.select(written, offers)
        own = {name for name, rule in book.rules.items() if not rule.file.shipped and rule.ruleset == REWRITES}
        own |= {name for name, rule in book.rules.items() if rule.file.shipped and rule.file.name in options.rewrites}

        def plan(rewrites: Sequence[Rewrite]) -> Attempt:
            written.reclaim_scalars()
            function = self._rewritten(environment, written, rewrites) if rewrites else written
            self.described[source] = function
            attempt = self._place(function, environment, changed, usages)
            is_asked = "recompute" in options.rewrites or any(
                not book.rules[n].file.shipped for r in rewrites for n in r.rules
            )
            if not is_asked and repeated_work(attempt[0].plan):
                raise Unbuildable("it would repeat arithmetic")
            return attempt

        try:
            planned, failure = (
                Trials(facts, offers, plan, own).best(pinned, open_ * searches, options.price) if offers else plan(())
            )
        except UnknownDecision as error:
            raise error if searches else _needs_rewrite(error, [one.rewrite for one in pinned], open_, plan) from None
        except Unbuildable as error:
            raise BufferizeError(f"cannot rewrite '{written.name}' as asked: {error}", written.locate(None)) from None
        if planned.plan.function is not written:
            written.reclaim_scalars()
            runs = frequencies(written)
            planned.arithmetic = sum(runs[op.block] * described_arithmetic(op) for op in written.ops if op.behaviour)
        (function := planned.plan.function).reclaim_scalars()
        self.described[source] = function
        return replace(planned, fired=planned.fired + (terms.fired if terms else Counter())), failure

    def _rewritten(self, environment: Environment, written: Function, rewrites: Sequence[Rewrite]) -> Function:
        assert written.op.source is not None
        rules = self.engine.book.rules
        try:
            with self.stages.timed("encode"):
                function = describe(written.op.source, environment, written, rewrites)
        except Mistyped as error:
            for rewrite in error.rewrites:
                if not any(rules[name].file.shipped for name in rewrite.rules):
                    raise wrong_term([rules[name] for name in rewrite.rules], str(error), written, rewrite.op) from None
            raise
        with self.stages.timed("check"):
            function.doubts = check_rewrites(function)
        if shipped := [one for one in function.doubts if all(rules[rule].file.shipped for rule in one.rules)]:
            raise Unbuildable("the checker cannot show that it gives the same values", shipped)
        return function

    def _place(
        self, function: Function, environment: Environment, changed: set[int], usages: dict[Op, Usage]
    ) -> Attempt:
        options, timed = self.options, self.stages.timed
        with timed("encode"):
            function.sizes.settle(options.wants_bounds, may_check=options.emit == "memref")
            costs = CostModel(function, options.price, frequencies(function))
            function.usages = outside_usages(costs, usages)
            facts = encode(function)
        with timed("saturate"):
            saturated = self.engine.saturate(facts)
        with timed("extract"):
            problem = decode(function, facts, saturated, self.engine.book, costs)
            if not options.is_replay:
                problem.intact = {v for v, a in function.arguments.items() if a.is_spare != (a.position in changed)}
                problem.intact -= {v for v, a in function.arguments.items() if a.result is not None}
                problem.needs_new_results = NEW_RESULTS in changed
            extraction = self.choose(problem)
            with suppress(BufferizeError):
                if self.smaller and not extraction.is_final:
                    extraction.candidates.append(restore(problem, self.smaller))
        with timed("lay out"):
            search = Search(problem, options, self.stages.tick)
            search.run(extraction, self.is_brief)
        summary, is_recursive = summarize(search.best.plan, problem.unread), function.name in environment.recursive
        least = max(0, search.bound - elidable_work(problem))
        bounds = Bounds(least, peak_floor(problem), 0 if search.moves_work else least_work(problem, True))
        return Planned(problem, search.best, bounds, summary, saturated.fired, is_recursive), extraction.failure

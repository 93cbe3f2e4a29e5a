"""Read the rewrites off the e-graph of terms: for each tensor and each rule that offers one, its cheapest term."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from math import prod
from typing import Any, NamedTuple

from bufferize.cost.work import estimate
from bufferize.egraph.term_demand import aligned_slots
from bufferize.egraph.term_facts import TermFacts
from bufferize.egraph.terms import Row, Terms
from bufferize.extract.expressions import REDUCTIONS, Kinds
from bufferize.extract.kernels import Kernels
from bufferize.extract.lookups import looked_up
from bufferize.extract.mistakes import stray_numbers, wrong_term
from bufferize.extract.problem import REWRITE
from bufferize.options import Weights
from ir_bridge.describe.kernels import is_elementwise, reoriented
from ir_bridge.describe.scalar_ops import ScalarOps
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.model.places import Box, Step
from ir_bridge.model.terms import Change, Malformed, Rewrite, Term
from ir_bridge.model.windows import whole

DEEPEST, DEEPEST_FUSION = 96, 12  # Terms within each other.
_WEIGHTS, _ELEMENT = Weights(), 4  # They only choose among terms, and so that a replay finds the same ones.
_FRESH = ("Compute", "Fill", "Empty", "Insert", "Structured")  # Such a piece can be made in its window.


class _Found(NamedTuple):
    term: Term
    cost: int
    rules: tuple[str, ...] = ()
    steps: int = 0  # Replacements on the way.


@dataclass(eq=False)
class Offer:
    rewrite: Rewrite
    cost: int  # Of the new ops, roughly.
    targets: list[Value]  # These are cores of `TermFacts`.
    kept: set[Value]  # The cores that the new ops use.


def read_offers(facts: TermFacts, terms: Terms) -> list[Offer]:
    """In the order of the function. Slices of one tensor are one offer, since it goes only if all of them do."""
    if not terms.nodes:
        return []
    classes = {facts.values[node[1]]: n for n, nodes in terms.nodes.items() for node in nodes if _is_value(facts, node)}
    members: dict[int, list[Value]] = defaultdict(list)
    for core in filter(classes.__contains__, facts.names):
        members[classes[core]].append(core)
    improvable: set[Value] = set()  # Something within the op that defines them has a replacement.
    offers: dict[tuple[object, ...], Offer] = {}
    for core in (value for value, core in facts.cores.items() if value is core and value in classes):
        if any(part in improvable and part not in facts.names for part in facts.parts.get(core, ())):
            improvable.add(core)
        is_offered = any(classes[core] in terms.relations[name] for name in ("becomes-by", "becomes-after-by"))
        if core not in facts.names:
            improvable.update([core] * is_offered)
        elif is_offered or core in improvable or _has_offer_within(terms, members, classes[core]):
            for offer in _Extractor(facts, terms, members, core).offers(classes[core], core in improvable):
                is_piece = offer.targets == [core] and core.owner and core.owner.name == "view"
                key = offer.rewrite.rule, facts.parts[core][0] if is_piece and core in facts.parts else offer
                if (first := offers.setdefault(key, offer)) is not offer:
                    first.rewrite.changes += offer.rewrite.changes
                    first.rewrite.continuations |= offer.rewrite.continuations
                    first.rewrite.builds_ops |= offer.rewrite.builds_ops
                    first.cost, first.targets, first.kept = (
                        first.cost + offer.cost,
                        [*first.targets, core],
                        first.kept | offer.kept,
                    )
    for offer in offers.values() if facts.spared else ():
        replaced = post_order(offer.targets, lambda core: () if core in offer.kept else facts.parts.get(core, ()))  # noqa: B023
        offer.targets += [one for core in set(replaced) - offer.kept for one in facts.spared.get(core, ())]
    return list({(offer.rewrite.identifier, offer.rewrite.rule): offer for offer in offers.values()}.values())


def _has_offer_within(terms: Terms, members: dict[int, list[Value]], own: int) -> bool:
    """Whether a term in the body of that tensor's op has one."""

    def inner(number: int) -> Iterator[int]:
        for kind, *columns in terms.nodes[number]:
            sorts = terms.expressions.get(kind, ())
            yield from (n for n, sort in zip(columns, sorts, strict=False) if sort == "Term" and n not in members)

    return bool(terms.expressions) and any(n in terms.relations["becomes-by"] for n in post_order(inner(own), inner))


def _is_value(facts: TermFacts, node: Row) -> bool:
    return node[0] == "Value" and node[1] in facts.values


class _Extractor:
    """For the offers at one tensor. A new term gives way to its replacements, as long as one of them can be built."""

    def __init__(self, facts: TermFacts, terms: Terms, members: dict[int, list[Value]], core: Value) -> None:
        self.facts, self.terms, self.members, self.core = facts, terms, members, core
        self.function, self.relations = facts.function, terms.relations
        self.site = self.function.described[facts.names[core]]
        self.continuations: dict[Term, Term] = {}
        self._best: dict[int, _Found | None] = {}
        self._open: list[tuple[Term, int]] = []
        self._depth = self._fused = 0
        self._scalars = ScalarOps(self.function.module, self.function.definer(self.site).location)
        self._kinds = Kinds(self.function, self._scalars)
        self._block = self.site.block  # Where the terms are to stand.
        self._horizon = 0  # Values up to this number can be used.

    def offers(self, own: int, is_improvable: bool) -> Iterator[Offer]:
        name, edges = self.facts.names[self.core], self.relations["becomes-by"].get(own, [])
        for rule in sorted({rule for _, rule in edges}):
            others = [row[:2] for row in self.relations["becomes-too-by"].get(own, ()) if row[2] == rule]
            arguments = self.core.block.arguments if self.core.block and not self.core.owner else ()
            horizon = max((argument.number + 1 for argument in arguments), default=self.core.number)
            self._start(self.function.ends[self.function.body] if others else horizon)
            found = _cheapest(self.best(new) for new, by in edges if by == rule)
            if not (found or self.terms.rules[rule].file.shipped):
                for fault in stray_numbers(self.facts, self.terms, (n for n, by in edges if by == rule), self.members):
                    raise wrong_term([self.terms.rules[rule]], fault, self.function, self.function.definer(self.site))
            tied = [(target, self.best(new)) for old, new in others for target in self.members.get(old, ())[:1]]
            if found and len(tied) == len(others) and all(one for _, one in tied):
                changes = [(self.core, found), *((target, one) for target, one in tied if one)]
                yield from self._offer(rule, sorted(changes, key=lambda change: change[0].number))
        self._start(self.core.number)
        if is_improvable and (found := self._defined(own)) and found.rules:  # It takes the place of that rule's offer.
            yield from self._offer(found.rules[0], [(self.core, found)])
        if _has_offer_within(self.terms, self.members, own):
            self._start(self.core.number)
            self._best[own] = None
            bodies = (self._build(own, node) for node in self.terms.nodes[own] if node[0] in self.terms.expressions)
            offered = {rule for _, rule in edges}
            if found := _cheapest(one for one in bodies if one and one.rules and one.rules[0] not in offered):
                yield from self._offer(found.rules[0], [(self.core, found)])
        for old, new, rule in self.relations["becomes-after-by"].get(own, ()):
            self._start(self.core.number + 1)
            target = next(
                (part for part in self.facts.parts.get(self.core, ()) if part in self.members.get(old, ())), None
            )
            if (after := self.facts.last_uses.get(self.core)) and target and name and (found := self.best(new)):
                yield from self._offer(rule, [(target, found)], after)

    def _start(self, horizon: int) -> None:
        self._best, self.continuations, self._open, self._horizon = {}, {}, [], horizon

    def _offer(self, rule: str, changes: list[tuple[Value, _Found]], after: Op | None = None) -> Iterator[Offer]:
        function, facts, op = self.function, self.facts, self.function.definer(self.site).source
        if not self._close():
            return
        rules = tuple(dict.fromkeys([rule, *(other for _, found in changes for other in found.rules)]))
        new, continuations = [found.term for _, found in changes], self.continuations
        parts = _parts(*new, *continuations.values())
        if builds_ops := any(part.kind in self.terms.expressions for part in parts):
            new, continuations = self._lowered(rules, changes)
            parts = _parts(*new, *continuations.values())
        if op is None or (not after and self._only_views(parts)):
            return
        name, question = facts.names[self.core], REWRITE
        if name not in op.results:
            question += f"-argument{op.body.arguments.index(name)}" if op.blocks and name in op.body.arguments else ""
        elif len(op.results) > 1:
            question += f"-result{op.results.index(name)}"
        made = [Change(facts.names[target], term, after) for (target, _), term in zip(changes, new, strict=True)]
        rewrite = Rewrite(f"{function.label}/{op.label}/{question}", rule, rules, op, made, continuations, builds_ops)
        kept = {
            facts.cores[function.described[p.value]]
            for p in parts
            if p.kind == "Value" and p.value in function.described
        }
        yield Offer(rewrite, sum(found.cost for _, found in changes), [t for t, _ in changes], kept)

    def _lowered(
        self, rules: tuple[str, ...], changes: list[tuple[Value, _Found]]
    ) -> tuple[list[Term], dict[Term, Term]]:
        try:
            kernels = Kernels(self.facts, Kinds(self.function, self._scalars), self.core, self.continuations)
            new, element = [kernels.replacement(found.term, old) for old, found in changes], self.core.tensor.element
            carried = ((term, following) for term, following in self.continuations.items() if term.kind == "Carried")
            return new, {kernels.tensor(a, element): kernels.tensor(b, element) for a, b in carried}
        except Malformed as error:
            own = [rule for rule in map(self.terms.rules.__getitem__, rules) if not rule.file.shipped]
            op = self.function.definer(self.site)
            raise wrong_term(own or [self.terms.rules[rules[0]]], str(error), self.function, op) from None

    def _only_views(self, parts: list[Term]) -> bool:
        """Whether slices and reshapes would only take the place of others, which are free too."""
        leaves = {self.facts.cores.get(self.function.described.get(p.value, self.site)) for p in parts if p.value}
        old = post_order([self.core], lambda core: () if core in leaves else self.facts.parts.get(core, ()))
        is_plain = all(part.kind in ("Value", "View") and not _rearranges(part.step) for part in parts)
        return is_plain and all(core in leaves or (core.owner and core.owner.name == "view") for core in old)

    def best(self, number: int) -> _Found | None:
        if number not in self._best and self._depth < DEEPEST:
            self._best[number], self._depth = None, self._depth + 1
            self._best[number] = (
                self._blank(number) or self._existing(number) or self._replaced(number) or self._defined(number)
            )
            self._depth -= 1
        return self._best.get(number)

    def _blank(self, number: int) -> _Found | None:
        """It is made anew, so that it can lie anywhere."""
        return _cheapest(self._build(number, node) for node in self.terms.nodes[number] if node[0] in ("Empty", "Fill"))

    def _existing(self, number: int) -> _Found | None:
        for core in self.members.get(number, ()):
            block = core.block
            if core.number < self._horizon and block and block.encloses(self._block) and core.space == self.core.space:
                return _Found(Term("Value", value=self.facts.names[core]), self._assembly(core))
        scalars = (self.facts.values[node[1]] for node in self.terms.nodes[number] if _is_value(self.facts, node))
        return next((_Found(Term("Value", value=scalar), 0) for scalar in scalars if not scalar.buffered), None)

    def _assembly(self, core: Value) -> int:
        """What keeping an insertion costs that nothing else uses."""
        cost, facts = 0, self.facts
        for _ in range(DEEPEST):
            if not (core in facts.parts and core.owner and core.owner.name == "insert" and len(facts.users[core]) == 1):
                break
            cost, core = cost + _size(core.owner.behaviour.window) * _WEIGHTS.copied, facts.parts[core][1]  # type: ignore[attr-defined]
        return cost

    def _replaced(self, number: int, kind: str | None = None) -> _Found | None:
        edges = ((self.best(new), rule) for new, rule in self.relations["becomes-by"].get(number, ()))
        found = (f._replace(rules=(rule, *f.rules), steps=f.steps + 1) for f, rule in edges if f)
        return _cheapest(one for one in found if kind in (None, one.term.kind))

    def _defined(self, number: int, kinds: tuple[str, ...] = ()) -> _Found | None:
        """Ops as they are written come before those that are made anew from their terms."""
        nodes = [node for node in self.terms.nodes[number] if node[0] in kinds or (not kinds and node[0] != "Value")]
        made = self.terms.expressions
        found = _cheapest(self._build(number, node) for node in nodes if node[0] not in made)
        return found or _cheapest(self._build(number, node) for node in nodes if node[0] in made)

    def _computation(self, number: int) -> _Found | None:
        return self._defined(number, ("Compute", "With"))

    def _step(self, number: int) -> Step | None:
        things = self.facts.geometry.things
        return step if 0 <= number < len(things) and isinstance(step := things[number], Step) else None

    def _build(self, number: int, node: Row) -> _Found | None:
        kind, *columns = node
        if kind in ("Compute", "With"):
            return self._compute(number, *columns) if kind == "Compute" else self._with(*columns)
        if kind in self.terms.expressions:
            return self._expression(number, kind, columns)
        if kind == "Again":
            return self._computation(columns[0]) or self._anew(columns[0])
        if kind == "Inline":
            self._fused += 1
            further = self._replaced(columns[0], "Compute") if self._fused < DEEPEST_FUSION else None
            inner = further or self._computation(columns[0])
            self._fused -= 1
            if inner is None:
                return self._anew(columns[0])
            return _joined(Term("Inline"), [inner], -_size(inner.term.step) * _WEIGHTS.allocated)
        if kind in ("Reoriented", "LookedUp", "Folded"):
            return self._remade(kind, *columns)
        if kind in ("First", "AtVisit", "Carried"):
            return self._in_loop(number, kind, *columns)
        step = None if kind in ("Select", "Final") else self._step(columns.pop())
        parts = [found for column in columns if (found := self.best(column))]
        if len(parts) < len(columns) or (step is None and kind not in ("Select", "Final")):
            return None
        is_copy = kind == "Insert" and parts[0].term.kind not in _FRESH
        weight = _WEIGHTS.copied if is_copy else _WEIGHTS.written * (kind == "Fill" or _rearranges(step))
        return _joined(Term(kind, step=step), parts, _size(step) * weight)

    def _anew(self, number: int) -> _Found | None:
        return self._defined(number, tuple(self.terms.expressions)) if self.terms.expressions else None

    def _expression(self, number: int, kind: str, columns: list[Any]) -> _Found | None:
        sorts = self.terms.expressions[kind]
        inner = [column for column, sort in zip(columns, sorts, strict=True) if sort == "Term"]
        words = tuple(column for column, sort in zip(columns, sorts, strict=True) if sort != "Term")
        if kind in ("Early", "Stored") and any(
            new == number for new, _ in self.relations["becomes-by"].get(inner[0], ())
        ):
            parts = [self._defined(inner[0])]
        else:
            parts = [self.best(one) for one in inner]
        step = self._step(words[0]) if kind == "Spread" else None
        if None in parts or (kind == "Spread" and step is None):
            return None
        found = _joined(Term(kind, step=step, words=words), [part for part in parts if part], 1)
        if kind == "State":
            return self._continued(number, found)
        with suppress(Malformed):  # It is reported once it is part of an offer.
            shape = self._kinds.of(found.term).shape if kind in (*REDUCTIONS, "Early", "Stored", "Spread") else (0,)
            size = _ELEMENT * prod(estimate(size) for size in shape if size is not None)
            return found._replace(cost=found.cost + size * (_WEIGHTS.written + _WEIGHTS.allocated))
        return found

    def _compute(self, number: int, result: int, window: int) -> _Found | None:
        op, step, operands = self.facts.geometry.computed.get(result), self._step(window), list[_Found]()
        if op is None or step is None:
            return None
        given = {slot: x for cut, slot, x in self.relations["operand-of-op"].get(result, ()) if cut == window}
        for slot, value in enumerate(op.operands):
            found = self.best(given[slot]) if slot in given else None
            if value.buffered and found is None:
                return None
            operands.append(found or _Found(Term("Value", value=value), 0))
        cost = _size(step) * (_WEIGHTS.written + _WEIGHTS.allocated)
        return _joined(Term("Compute", step=step, value=op.result), operands, cost)

    def _remade(self, kind: str, result: int, window: int = -1) -> _Found | None:
        facts, core = self.facts, self.facts.values.get(result)
        if core is None or core.owner is None:
            return None
        if kind == "Folded":  # The checker compares only a whole tensor with a constant.
            is_whole = core is self.core and self._depth == 1 and core in facts.foldable
            return _Found(Term("Folded", value=core, words=({},)), 0) if is_whole else None
        if kind == "Reoriented":
            return self._reoriented(core.owner, window)
        term = looked_up(facts, core) if core is self.core else None
        return _Found(term, _size(term.step) * (_WEIGHTS.written + _WEIGHTS.allocated)) if term else None

    def _reoriented(self, op: Op, window: int) -> _Found | None:
        step, number = self._step(window), op.result.number
        if not (number in self.facts.geometry.computed and is_elementwise(op) and isinstance(step, Box)):
            return None
        if step.broadcasts or not step.takes_all(op.result.sizes):
            return None
        rows, aligned = self.relations["operand-of-op"].get(number, ()), aligned_slots(op)
        written, operands = self.facts.geometry.shape(op.result.sizes), list[_Found | None]()
        for slot, value in enumerate(op.operands):
            given = [x for cut, n, x in rows if n == slot and cut == (window if slot in aligned else written)]
            if slot == len(op.operands) - 1 and slot not in aligned:
                operands.append(_Found(Term("Empty", step=whole(step.shape)), 0))
            else:
                operands.append(
                    (self.best(given[0]) if given else None)
                    if value.buffered
                    else _Found(Term("Value", value=value), 0)
                )
        if None in operands:
            return None
        term = Term("Structured", step=whole(step.shape), op=reoriented(op, step, aligned))
        return _joined(term, [found for found in operands if found], _size(step) * _WEIGHTS.written)

    def _with(self, computation: int, slot: int, operand: int) -> _Found | None:
        old, new = self._computation(computation), self.best(operand)
        if not (old and new and old.term.value and (op := old.term.value.owner) and 0 <= slot < len(op.operands)):
            return None
        if len({self._slots(node[1]) for node in self.terms.nodes[computation] if node[0] == "Compute"}) > 1:
            return None  # Equal tensors of unlike ops: there is no telling whose slot is meant.
        maps, cores = op.behaviour.loops.maps, self.facts.cores  # type: ignore[attr-defined]
        keys = [(cores.get(value, value), maps[n], n == len(maps) - 1) for n, value in enumerate(op.operands)]
        operands = tuple(
            new.term if key == keys[slot] else term for key, term in zip(keys, old.term.operands, strict=True)
        )
        rules = tuple(dict.fromkeys(old.rules + new.rules))
        return _Found(replace(old.term, operands=operands), old.cost + new.cost, rules, old.steps + new.steps + 1)

    def _slots(self, result: int) -> tuple[object, ...]:
        op, cores = self.facts.geometry.computed.get(result), self.facts.cores
        return tuple(cores.get(value, value) for value in op.operands[:-1]) if op and self.terms.expressions else ()

    def _in_loop(self, number: int, kind: str, loop: int, *init: int) -> _Found | None:
        if kind == "AtVisit":
            visited, things = self.facts.geometry.loops.get(loop), self.facts.geometry.things
            is_number = 0 <= init[0] < len(things) and not isinstance(things[init[0]], Step)
            return (
                _Found(Term(kind, loop=visited.source, words=(things[init[0]],)), 0) if visited and is_number else None
            )
        op, parts = self.facts.geometry.loops.get(loop), [found for one in init if (found := self.best(one))]
        if op is None or len(parts) < len(init):
            return None
        found = _joined(Term(kind, loop=op.source), parts, 0)
        return self._continued(number, found) if init else found

    def _continued(self, number: int, carried: _Found) -> _Found | None:
        self._best[number] = carried
        self._open.append((carried.term, self.relations["continues"].get(number, [(number,)])[0][0]))
        return carried

    def _close(self) -> bool:
        """Find the next values of what loops carry. They come last, as they lead back to terms under way."""
        while self._open:
            carried, following = self._open.pop()
            loop = self.function.loops[carried.loop] if carried.loop else None
            is_after = loop and not loop.body.encloses(self.site.block)
            if (continued := self._within(loop.body, following) if loop and is_after else self.best(following)) is None:
                return False
            self.continuations[carried] = continued.term
        return True

    def _within(self, body: Block, number: int) -> _Found | None:
        """For an offer that stands after that loop."""
        outer = self._best, self._block, self._horizon
        self._best = {n: found for n, found in self._best.items() if found and found.term.kind == "Carried"}
        self._block, self._horizon = body, self.function.ends[body]
        found = self.best(number)
        self._best, self._block, self._horizon = outer
        return found


def _parts(*terms: Term) -> list[Term]:
    return list(post_order(terms, lambda term: term.operands))


def _joined(term: Term, parts: list[_Found], cost: int) -> _Found:
    rules = tuple(dict.fromkeys(chain.from_iterable(part.rules for part in parts)))
    whole = replace(term, operands=tuple(part.term for part in parts))
    return _Found(whole, cost + sum(part.cost for part in parts), rules, sum(part.steps for part in parts))


def _cheapest(found: Iterator[_Found | None]) -> _Found | None:
    return min(filter(None, found), key=lambda one: (one.cost, -one.steps, one.rules, one.term.kind), default=None)


def _rearranges(step: Step | None) -> bool:
    return isinstance(step, Box) and (step.permutes or step.broadcasts)


def _size(step: Step | None) -> int:
    return _ELEMENT * prod(map(estimate, step.shape)) if step else 0

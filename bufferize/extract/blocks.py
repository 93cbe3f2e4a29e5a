"""One block of a term, for a loop that a rule has built: computed in that loop, if nothing else needs the whole."""

from dataclasses import replace

from bufferize.egraph.term_facts import TermFacts
from bufferize.extract.expressions import APPLIED, Kinds
from ir_bridge.describe.kernels import window_of
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model import windows
from ir_bridge.model.indices import Index, symbols
from ir_bridge.model.places import Box, Reshape, Step
from ir_bridge.model.subscripts import loop_of, loops_in, parsed
from ir_bridge.model.terms import Term

DEEPEST = 32  # Ops that move into the loop, one behind the other.


class Blocks:
    def __init__(self, facts: TermFacts, kinds: Kinds, target: Value) -> None:
        self.facts, self.kinds, self.target = facts, kinds, target

    def cut(self, term: Term, axis: int, start: Index, count: Index) -> Term:
        shape = self.kinds.of(term).shape
        if axis >= len(shape) or shape[axis] in (None, 1):
            return term
        if term.kind in APPLIED:
            return replace(term, operands=tuple(self.cut(part, axis, start, count) for part in term.operands))
        if term.kind == "At":
            along = [(n, one) for n, one in enumerate(parsed(term.words[0])) if axis in loops_in([one])]
            if len(along) == 1 and loop_of(along[0][1]) == axis:
                return replace(term, operands=(self.cut(term.operands[0], along[0][0], start, count),))
        sizes = [1 if size is None else size for size in shape]
        window = windows.band(windows.whole(sizes), axis, start, count)
        assert window is not None
        if term.kind == "View" and isinstance(term.step, Reshape):
            return self._before_reshape(term, term.step, window) or Term("View", (term,), window)
        core = self.facts.cores.get(self.facts.function.described.get(term.value)) if term.value else None  # type: ignore[arg-type]
        is_private = core and term.kind == "Value" and self._is_private(core)
        return (core and is_private and self._computed(core, window, DEEPEST)) or Term("View", (term,), window)

    def _before_reshape(self, term: Term, step: Reshape, window: Box) -> Term | None:
        sizes = tuple(1 if size is None else size for size in self.kinds.of(term.operands[0]).shape)
        if (found := windows.before_reshape(sizes, step, window)) is None:
            return None
        part, source = found[0], term.operands[0]
        for axis, (start, count) in enumerate(zip(part.offsets, part.extents, strict=True)):
            if count != sizes[axis]:
                source = self.cut(source, axis, start, count)
        return Term("View", (source,), found[1])

    def _is_private(self, core: Value) -> bool:
        """Whether all its uses lead to the tensor that is replaced, and nowhere else."""
        uses, site = self.facts.function.uses, self.target.owner

        def users(op: Op) -> list[Op]:
            return [] if op is site else [user for r in op.results if r.buffered for user, _ in uses[r]]

        later = post_order([user for user, _ in uses[core]], users)
        return all(op.results and op.block is self.target.block and op.number < self.target.number for op in later)

    def _computed(self, core: Value, view: Box, depth: int) -> Term | None:
        facts, op = self.facts, core.owner
        if not depth or core.block is not self.target.block or not symbols(view.offsets):
            return None
        if core in facts.viewed:
            return self._through(*facts.viewed[core], view, depth)
        if op is None or core.number not in facts.geometry.computed or (window := windows.cover(view)) is None:
            return None
        operands: list[Term | None] = []
        for slot, given in enumerate(op.operands):
            if not given.buffered:
                operands.append(Term("Value", value=given))
            elif (part := window_of(op, slot, window)) is None:
                return None
            elif slot == len(op.operands) - 1 and not op.behaviour.writes[0].reads:  # type: ignore[attr-defined]
                operands.append(Term("Empty", step=windows.whole(part.shape)))
            else:
                operands.append(self._part(facts.cores[given], part, depth))
        if None in operands:
            return None
        return Term("View", (Term("Compute", tuple(filter(None, operands)), window, core),), windows.arrangement(view))

    def _through(self, source: Value, step: Step, view: Box, depth: int) -> Term | None:
        if isinstance(step, Box):
            return self._part(source, step.then(view), depth)
        found = windows.before_reshape(source.sizes, step, view)
        if found is None or (part := self._part(source, found[0], depth)) is None:
            return None
        return Term("View", (Term("View", (part,), found[1]),), windows.arrangement(view))

    def _part(self, core: Value, view: Box, depth: int) -> Term | None:
        facts = self.facts
        if scalar := facts.filled.get(core):
            return Term("Fill", (Term("Value", value=scalar),), windows.whole(view.shape))
        is_sole = len({user.source for user in facts.users[core]}) == 1
        if is_sole and (computed := self._computed(core, view, depth - 1)):
            return computed
        return Term("View", (Term("Value", value=facts.names[core]),), view) if core in facts.names else None

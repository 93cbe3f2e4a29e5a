"""A module's ladder, and the module at each of its rungs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from bufferize.egraph.rulebook import Rulebook
from bufferize.fit.chains import Growth, Role
from bufferize.fit.graph import nodes_of
from bufferize.fit.ladder import Price, Rung, ladder
from bufferize.fit.liberties import ACCUMULATE, CUT, MOVE, RECOMPUTE, grant
from bufferize.fit.loops import loop_nest
from bufferize.fit.nodes import Node, is_tensor
from bufferize.fit.rolling import RollingGrowth, grown
from bufferize.options import Work
from ir_bridge.describe.symbol_tables import LAYOUT, is_public
from ir_bridge.ir.attributes import dictionaries
from ir_bridge.ir.detours import Detour, DetourKind
from ir_bridge.ir.ops import Block, Op, captured, walk
from ir_bridge.mlir.build import build
from ir_bridge.mlir.read import Module, read

_SEQUENTIAL = ("scf.for", "scf.if", "scf.while", "affine.for", "affine.if")


def functions_of(module: Module) -> list[Op]:
    return [op for op in walk(module.op.blocks) if op.name == "func.func"]


class Ladder:
    """It depends on no limit. Each block has rungs of its own, and takes the first that is low enough for a target."""

    def __init__(self, module: Module, book: Rulebook, price: Price, most_repeated: float) -> None:
        self.module, self.fired = module, Counter[str]()
        self.rungs: dict[Block, list[Rung]] = {}
        self.whole = 0  # The bytes that stay whole at some step, by the estimate and under any of its chains.
        self.results = 0  # The bytes that a function computes and returns.
        for function in (op for op in functions_of(module) if op.has_tensors and len(op.blocks) == 1):
            marks = dictionaries(function, "arg_attrs", len(arguments := function.body.arguments))
            anchored = {v for v, own in zip(arguments, marks, strict=True) if LAYOUT in own}
            for block in _blocks(function):
                grant(nodes := nodes_of(block, anchored), book, self.fired)
                if any(node.liberties for node in nodes):
                    rungs, whole = ladder(nodes, price, most_repeated)
                    self.rungs |= {block: rungs} if len(rungs) > 1 else {}
                    self.whole = max(self.whole, whole)
                    self.results = max(
                        self.results, rungs[0].graph.results * (block is function.body and is_public(function))
                    )

    @property
    def targets(self) -> list[int]:
        """From the highest down. Each gives another module."""
        return sorted({rung.peak for rungs in self.rungs.values() for rung in rungs[1:]}, reverse=True)

    def _taken(self, target: int) -> dict[Block, Rung]:
        return {block: next((r for r in some if r.peak <= target), some[-1]) for block, some in self.rungs.items()}

    def estimate(self, target: int) -> int:
        return max(rung.peak for rung in self._taken(target).values())

    def added(self, target: int) -> int:
        """To the price, by the estimate, and if each block runs once."""
        return sum(rung.price - self.rungs[block][0].price for block, rung in self._taken(target).items())

    def module_at(self, target: int) -> Module:
        taken = {block: rung for block, rung in self._taken(target).items() if rung is not self.rungs[block][0]}
        writer = _Writer(self.module, taken, self.rungs)
        draft = replace(self.module, op=writer.op(self.module.op, []))
        module = read(build(draft), self.module.name)
        for old, drafted, new in zip(*map(functions_of, (self.module, draft, module)), strict=True):
            if detours := writer.detours.get(old):
                inner = ([block for op in (one, *walk(one.blocks)) for block in op.blocks] for one in (drafted, new))
                blocks: dict[Block | None, Block] = dict(zip(*inner, strict=True))
                module.detours[new] = tuple(detour._replace(block=blocks[detour.block]) for detour in detours)
        return module


def _blocks(op: Op) -> Iterator[Block]:
    for block in op.blocks:
        yield block
        for child in block.ops:
            yield from _blocks(child) if child.name in _SEQUENTIAL and child.has_tensors else ()


class _Writer:
    def __init__(self, module: Module, taken: dict[Block, Rung], rungs: dict[Block, list[Rung]]) -> None:
        self.module, self.taken, self.rungs = module, taken, rungs
        self.detours: dict[Op, list[Detour]] = {}

    def op(self, op: Op, detours: list[Detour]) -> Op:
        if not (op.has_tensors and op.regions) or op.name.startswith(("linalg.", "tensor.")):
            return op
        detours = self.detours.setdefault(op, []) if op.name == "func.func" else detours
        if any(len(region) > 1 for region in op.regions):
            return op
        return replace(op, regions=[[self.block(block, detours) for block in region] for region in op.regions])

    def block(self, block: Block, detours: list[Detour]) -> Block:
        if (rung := self.taken.get(block)) is None:
            return Block(block.arguments, [self.op(op, detours) for op in block.ops])
        graph, ops, position = rung.graph, list[Op](), 0
        own = list(self._schedule_detours(rung, self.rungs[block][0]))
        for chain in rung.chains:
            growth = grown(graph, chain)
            before, after = (
                [graph.steps[step].op for step in sorted(growth.roles) if growth.roles[step] is role]
                for role in (Role.BEFORE, Role.AFTER)
            )
            ops += [*(node.op for node in graph.steps[position : chain.start]), *before, *loop_nest(growth), *after]
            position = chain.seed.end
            own.append(self._loop_detour(growth, chain.work))
        ops += [node.op for node in graph.steps[position:]]
        nodes = graph.with_floating(Node(op, captured=captured(op)) for op in ops)
        written = Block(block.arguments, [self.op(node.op, detours) for node in nodes])
        detours += [detour._replace(block=written) for detour in own]
        return written

    def _detour(self, kind: DetourKind, text: str, nodes: list[Node], rules: Iterable[str], work: Work) -> Detour:
        locations, names = tuple(self.module.locate(node.op) for node in nodes), tuple(sorted(set(rules)))
        return Detour(kind, text, locations, names, None, work.repeated, work.tiled, work.extra_ops)

    def _loop_detour(self, growth: Growth, work: Work) -> Detour:
        nodes = {growth.graph.steps[step]: loops for step, loops in sorted(growth.loops.items())}
        rules = (n.liberties[ACCUMULATE if loop in n.reduced else CUT, loop] for n in nodes for loop in nodes[n])
        last = self.module.locate(growth.graph.steps[growth.seed.step].op).line
        text = f"{len(nodes)} ops up to line {last} run in {' x '.join(map(str, growth.counts))} tiles"
        halos = growth.halos.values() if isinstance(growth, RollingGrowth) else []
        text += f", with {len(halos)} {'halo' if len(halos) == 1 else 'halos'} in rolling buffers" * bool(halos)
        return self._detour("tiles", text, list(nodes), [*rules, *(halo.rule for halo in halos)], work)

    def _schedule_detours(self, rung: Rung, written: Rung) -> Iterator[Detour]:
        steps, repeated = rung.graph.steps, rung.graph.arithmetic - written.graph.arithmetic
        if copies := [node for node in steps if node.is_copy]:
            rules = (node.liberties[RECOMPUTE,] for node in copies)
            yield self._detour(
                "recompute",
                f"ops run again before a late use, {len(copies)} in all",
                copies,
                rules,
                Work(repeated=repeated),
            )
        places = {node.op.original: step for step, node in enumerate(written.graph.steps)}
        kept = [node for node in steps if not node.is_copy and any(map(is_tensor, node.op.results))]
        swapped = ((a, b) for a, b in pairwise(kept) if places[a.op.original] > places[b.op.original])
        if moved := [a if (MOVE,) in a.liberties else b for a, b in swapped if (MOVE,) in a.liberties | b.liberties]:
            rules = (node.liberties[MOVE,] for node in moved)
            yield self._detour("reorder", "ops run in another order", moved, rules, Work())

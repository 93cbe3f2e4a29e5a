"""Write the module that has some blocks restructured, and say what each of its ops stands for."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

from bufferize.fit.chains import Chain, Growth, Role
from bufferize.fit.choices import Choice
from bufferize.fit.graph import Graph
from bufferize.fit.loops import loop_nest
from bufferize.fit.names import loop_decision, schedule_identifier, schedule_option
from bufferize.fit.nodes import AGAIN, MOVED, PIECE, SLAB, TILES, Node
from bufferize.fit.rolling import RollingGrowth, grown
from bufferize.fit.schedules import AGAIN_MARK
from bufferize.options import Work
from ir_bridge.describe.outlines import Outline, is_tensor, shape_of
from ir_bridge.ir.detours import Detour, DetourKind
from ir_bridge.ir.ops import Block, Op, Value, captured, walk
from ir_bridge.mlir.build import build
from ir_bridge.mlir.read import Module, read

_MOST_NAMED = 4  # Ops in the description of a recomputation.
Changed = Mapping[Block, tuple[str, Graph, Choice]]  # With the label of its function, and its steps as written.


@dataclass
class Restructured:
    module: Module
    functions: dict[Op, Op] = field(default_factory=dict)  # As written, for each that has changed.
    sources: dict[Op, Op] = field(default_factory=dict)  # These three are as for the checker's `Witness`.
    origins: dict[Value, Value] = field(default_factory=dict)
    trusted: dict[Op, dict[int, list[dict[int | None, int]]]] = field(default_factory=dict)


def functions_of(module: Module) -> list[Op]:
    return [op for op in walk(module.op.blocks) if op.name == "func.func"]


def _twins(draft: Op, function: Op) -> Iterator[tuple[Op, Op]]:
    """The ops of a function before and after it is built and read again."""
    return zip(walk(draft.blocks), walk(function.blocks), strict=True) if draft.has_tensors else iter(())


def _relabel(twins: Iterable[tuple[Op, Op]]) -> None:
    """Each op keeps its label, so decisions keep their identifiers. A further one is named after the last before it."""
    pairs, given, last = list(twins), Counter[str](), "0"
    taken = {old.label for old, _ in pairs}
    for old, new in pairs:
        last = new.label = old.label or last
        while given[new.label] or (not old.label and new.label in taken):
            given[last] += 1
            new.label = f"{last}{AGAIN_MARK}{given[last]}"
            given[new.label] += new.label in taken
        given[new.label] += 1


def copied(source: Module) -> Module:
    """As MLIR reads it, whatever has been done to its ops. Each is its own source."""
    module = read(build(source), source.name)
    for old, new in zip(functions_of(source), functions_of(module), strict=True):
        _relabel(_twins(old, new))
        for op in walk(new.blocks):
            op.source = op
    return module


def restructured(module: Module, changed: Changed, trusted: Collection[str]) -> Restructured:
    writer = _Writer(module, changed)
    draft = replace(module, op=writer.op(module.op, []))
    result = Restructured(read(build(draft), module.name))
    for old, drafted, new in zip(*map(functions_of, (module, draft, result.module)), strict=True):
        _relabel(twins := list(_twins(drafted, new)))
        if not (detours := writer.detours.get(old)):
            continue
        blocks = {
            a: b for one, other in ((drafted, new), *twins) for a, b in zip(one.blocks, other.blocks, strict=True)
        }
        result.module.detours[new] = tuple(one._replace(block=one.block and blocks[one.block]) for one in detours)
        result.functions[new] = old
        for one, other in twins:
            result.sources |= {other: one.source} if one.source else {}
            for value, twin in zip(one.results, other.results, strict=True):
                if (maker := one if one.source else value.owner) and maker.source:
                    results = maker.results if value in maker.results else maker.source.results
                    result.origins[twin] = maker.source.results[results.index(value) if len(results) > 1 else 0]
    for node in (node for _, graph, _ in changed.values() for node in graph.steps):
        if any(rule in trusted for rules in node.means.values() for rule in rules):
            result.trusted[node.op] = {slot: _sums(node, slot) for slot in node.reads}
    return result


def _sums(node: Node, slot: int) -> list[dict[int | None, int]]:
    """The highest index that the op reads along each axis of an operand, as its rules have it."""
    scaled = {read.axis: read for read in node.reads[slot] if len(read.numbers) == 3}
    sums: list[dict[int | None, int]] = [{None: size - 1} for size in shape_of(node.op.operands[slot])]
    for axis, (loop, _, _, (scale, shift, reach)) in scaled.items():
        sums[axis] = {loop: scale, None: shift + reach - 1}
    return sums


class _Writer:
    def __init__(self, module: Module, changed: Changed) -> None:
        self.module, self.changed = module, changed
        self.detours: dict[Op, list[Detour]] = {}

    def op(self, op: Op, detours: list[Detour]) -> Op:
        holds_ops = op.has_tensors and op.regions and not any(len(region) > 1 for region in op.regions)
        if not holds_ops or not any(
            block in self.changed for inner in (op, *walk(op.blocks)) for block in inner.blocks
        ):
            return op
        detours = self.detours.setdefault(op, []) if op.name == "func.func" else detours
        return replace(op, regions=[[self.block(block, detours) for block in region] for region in op.regions])

    def block(self, block: Block, detours: list[Detour]) -> Block:
        if block not in self.changed:
            return Block(block.arguments, [self.op(op, detours) for op in block.ops])
        (function, as_written, (graph, chains, *_)), ops, position = self.changed[block], list[Op](), 0
        own = list(self._schedule_detours(function, as_written, graph)) if graph is not as_written else []
        for chain in chains:
            growth = grown(graph, chain.seed, chain.start)
            assert growth is not None
            before, after = (
                [graph.steps[step].op for step in sorted(growth.roles) if growth.roles[step] is role]
                for role in (Role.BEFORE, Role.AFTER)
            )
            ops += [*(node.op for node in graph.steps[position : chain.start]), *before, *loop_nest(growth), *after]
            position = chain.seed.end
            own.append(self._loop_detour(function, growth, chain))
        ops += [node.op for node in graph.steps[position:]]
        nodes = graph.with_floating(Node(op, Outline(captured=captured(op) if op.regions else [])) for op in ops)
        written = Block(block.arguments, [self.op(node.op, detours) for node in nodes])
        detours += [detour._replace(block=written) for detour in own]
        return written

    def _detour(
        self, kind: DetourKind, text: str, rules: Mapping[Node, Iterable[str]], name: tuple[str, str], work: Work
    ) -> Detour:
        locations = tuple(self.module.locate(node.op) for node in rules)
        names = tuple(sorted({rule for some in rules.values() for rule in some}))
        return Detour(kind, text, locations, names, *name, None, work.repeated, work.tiled, work.extra_ops)

    def _loop_detour(self, function: str, growth: Growth, chain: Chain) -> Detour:
        graph, seed = growth.graph, growth.seed
        rules = {
            graph.steps[step]: [
                rule for n in loops for kind in (PIECE, SLAB) for rule in graph.steps[step].means.get((kind, n), ())
            ]
            for step, loops in sorted(growth.loops.items())
        }
        halos = list(growth.halos.values()) if isinstance(growth, RollingGrowth) else []
        rules[last := graph.steps[seed.step]] += [rule for halo in halos for rule in halo.rules]
        rules[last] += [rule for loop, _ in seed.loops for rule in last.means[TILES, loop]]
        for view, loops in growth.views():  # A fill or a broadcast runs in the loop, and a mere view does not.
            own = rules.setdefault(view, []) if view.outline.only_moves else rules[last]
            own += [rule for loop in loops for rule in view.means[PIECE, loop]]
        text = f"{len(rules)} ops up to line {self.module.locate(last.op).line} run in"
        text += f" {' x '.join(map(str, growth.counts))} {'slabs' if seed.is_slab else 'tiles'}"
        text += f", with {len(halos)} {'halo' if len(halos) == 1 else 'halos'} in rolling buffers" * bool(halos)
        name = loop_decision(function, graph, chain)
        return self._detour("tiles", text, rules, name, Work() if seed.is_slab else chain.work)

    def _schedule_detours(self, function: str, written: Graph, graph: Graph) -> Iterator[Detour]:
        name = schedule_identifier(function, written), schedule_option(written, graph)
        if copies := {node: node.means[AGAIN,] for node in graph.steps if node.is_copy}:
            again = list(dict.fromkeys(f"'{n.op.name}' in line {self.module.locate(n.op).line}" for n in copies))
            text = f"computed again before a late use: {', '.join(again[:_MOST_NAMED])}"
            text += f" and {len(again) - _MOST_NAMED:,} more" * (len(again) > _MOST_NAMED)
            yield self._detour("recompute", text, copies, name, Work(repeated=graph.arithmetic - written.arithmetic))
        places = {node.op.source: step for step, node in enumerate(written.steps)}
        kept = [node for node in graph.steps if not node.is_copy]
        swapped = [pair for pair in pairwise(kept) if places[pair[0].op.source] > places[pair[1].op.source]]
        moved = [next((n for n in pair if any(map(is_tensor, n.op.results)) and n.means), pair[0]) for pair in swapped]
        if moved or not copies:
            rules = {node: node.means.get((MOVED,)) or node.means.get((AGAIN,), ()) for node in moved or kept[-1:]}
            yield self._detour("reorder", "ops run in another order", rules, name, Work())

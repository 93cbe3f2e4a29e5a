"""The blocks of a module that can be restructured, and the choices for all of them that a peak calls for."""

from collections import Counter
from collections.abc import Collection, Container, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from bufferize.egraph.rulebook import Rulebook
from bufferize.fit.choices import Choice, Choices
from bufferize.fit.graph import Graph
from bufferize.fit.means import offered
from bufferize.fit.names import decided, decisions
from bufferize.fit.nodes import SLAB, Node, bytes_of
from bufferize.fit.writer import Restructured, copied, functions_of, restructured
from bufferize.options import Options, Weights, Work
from bufferize.tuning import MOST_SLOWDOWN, ON_MICROCONTROLLER
from ir_bridge.describe.functions import declared_writable
from ir_bridge.describe.outlines import is_tensor, outlines, sequential_blocks
from ir_bridge.describe.own_ops import load_models
from ir_bridge.describe.symbol_tables import function_labels, is_public
from ir_bridge.ir.attributes import dictionaries
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Block, Op, Value, used_values, walk
from ir_bridge.ir.types import MemRefType
from ir_bridge.mlir.read import Module

# By the labels of a function and an op: the bytes of a slab of its result, and the rules that permit it.
Slabs = Mapping[tuple[str, str], tuple[int, tuple[str, ...]]]
Chosen = dict[Block, Choice]


@dataclass
class _Part:
    function: Op
    label: str
    choices: Choices


class Restructurer:
    """With `slabs` it knows only slab loops. `forbidden` has decisions, each with an option that it must not get."""

    def __init__(
        self,
        source: Module,
        book: Rulebook,
        options: Options,
        slabs: Slabs | None = None,
        forbidden: Container[tuple[str, str]] = (),
    ) -> None:
        self.module, self.fired, self.is_slabs = copied(source), Counter[str](), slabs is not None
        self.options, self.forbidden, self.parts = options, forbidden, dict[Block, _Part]()
        price = replace(options, objective="balanced").price if options.objective == "peak" else options.price
        self.is_embedded = source.aim is not None and options.cost is None
        self.price = price = replace(Weights(), **ON_MICROCONTROLLER) if self.is_embedded else price  # type: ignore[arg-type]
        labels, described = function_labels(self.module), load_models(options.ops)
        functions = [op for op in functions_of(self.module) if op.has_tensors and len(op.blocks) == 1 and op in labels]
        every = {op: own for function in functions for op, own in outlines(function, described).items()}
        nodes = offered(every, book, self.fired, self.is_slabs)
        for function, block in ((one, block) for one in functions for block in sequential_blocks(one)):
            label, own = labels[function], [nodes[op] for op in block.ops]
            if block is function.body or any(node.means for node in own):
                writable = [v for v, may in self._writable(function).items() if may] if block is function.body else []
                sizes = dict(self._permitted(label, own, slabs or {}))
                graph = Graph(own, writable)
                is_allowed = partial(self._is_allowed, label, graph)
                choices = Choices(
                    graph, price, options.max_recompute / 100, is_allowed, sizes if self.is_slabs else None
                )
                self.parts[block] = _Part(function, label, choices)

    def _permitted(self, label: str, nodes: list[Node], slabs: Slabs) -> Iterator[tuple[Value, int]]:
        """The rules that permit a slab are behind its op's terms too."""
        for node in (node for node in nodes if (label, node.op.label) in slabs):
            size, rules = slabs[label, node.op.label]
            node.means = {term: (*own, *rules * (term[0] == SLAB)) for term, own in node.means.items()}
            yield from ((result, size) for result in node.op.results)

    def _writable(self, function: Op) -> dict[Value, bool | None]:
        marks = dictionaries(function, "arg_attrs", len(arguments := function.body.arguments))
        found = (declared_writable(function, n, own, self.options.donates) for n, own in enumerate(marks))
        return {value: may for value, may in zip(arguments, found, strict=True) if is_tensor(value)}

    def _is_allowed(self, label: str, written: Graph, choice: Choice) -> bool:
        if self.is_embedded and self.options.memory_limit is None:
            most = MOST_SLOWDOWN * self.price(Work(repeated=written.arithmetic))
            if any(self.price(replace(chain.work, tiled=0)) > most for chain in choice.chains):
                return False
        named = decisions(label, written, choice) if self.forbidden else ()
        return not any(decision in self.forbidden for decision in named)

    def within(self, target: int) -> Chosen:
        """Each block that cannot get so low gets as low as it can."""
        found = {block: part.choices.cheapest(target) for block, part in self.parts.items()}
        return {b: one for b, one in found.items() if one.chains or one.graph is not self.parts[b].choices.written}

    def doubt(self, share: float) -> None:
        for part in self.parts.values():
            part.choices.doubt(share)

    def peak(self, chosen: Chosen) -> int:
        """By the estimate, and of the highest block alone."""
        return max(((chosen.get(b) or part.choices.written).peak for b, part in self.parts.items()), default=0)

    @property
    def lowest(self) -> int:
        return max((part.choices.lowest.peak for part in self.parts.values()), default=0)

    def decided(self, wanted: Mapping[str, str]) -> Chosen:
        left = dict(wanted)
        found = {block: decided(part.label, part.choices.written, left) for block, part in self.parts.items()}
        for identifier, option in left.items():
            hint = "it needs the --rules and --without with which it was found"
            raise BufferizeError(f"no rule offers '{identifier}={option[:80]}'", hint=hint)
        return {block: choice for block, choice in found.items() if choice}

    def names(self, chosen: Chosen) -> frozenset[tuple[str, str]]:
        parts = ((self.parts[block], choice) for block, choice in chosen.items())
        return frozenset(one for p, choice in parts for one in decisions(p.label, p.choices.written, choice))

    def written(self, chosen: Chosen, trusted: Collection[str]) -> Restructured:
        changed = {b: (self.parts[b].label, self.parts[b].choices.written, choice) for b, choice in chosen.items()}
        return restructured(self.module, changed, trusted)

    @property
    def floor(self) -> tuple[int, Op | None]:
        """What a public function computes and returns, less the arguments that could hold it; and that function."""
        bodies = [
            part for block, part in self.parts.items() if block is part.function.body and is_public(part.function)
        ]
        return max(((self._floor(part), part.function) for part in bodies), key=lambda one: one[0], default=(0, None))

    def _floor(self, part: _Part) -> int:
        graph, function = part.choices.written, part.function
        if self.options.rules or any(type(v.type) is MemRefType for op in walk(function.blocks) for v in op.operands):
            return 0  # A rule may do without the results' ops, and they may lie in the program's own memory.
        varying = set(function.body.arguments)  # What depends only on constants may become one.
        for op in function.body.ops:
            varying.update(() if varying.isdisjoint(used_values(op)) else op.results)
        makers = {v: graph.steps[graph.defined[v]] for v in graph.steps[-1].op.operands if v in graph.defined}
        floor = sum(
            bytes_of(value)
            for value, node in makers.items()
            if node.arithmetic and value in varying and _is_static(value)
        )
        for value, may_write in self._writable(function).items():
            users = (graph.steps[step] for step in graph.uses.get(value, ()) if step + 1 < len(graph.steps))
            is_read = all(
                (n.means or n.arithmetic)
                and all(graph.root(n.op.operands[s]) is not value for s in n.outline.destinations if s is not None)
                for n in users
            )
            if may_write or (may_write is None and not is_read):
                floor -= bytes_of(value) if _is_static(value) else floor
        return max(0, floor)


def _is_static(value: Value) -> bool:
    return is_tensor(value) and value.tensor.shape is not None and None not in value.tensor.shape

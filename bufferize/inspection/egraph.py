"""The e-graph as extraction sees it: a class for each decision, and a node with a cost for each option."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches

from bufferize.cost.price import detour_work
from bufferize.extract.problem import Decision, Node
from bufferize.options import Options, UsageError
from bufferize.pipeline.planned import Planned
from bufferize.pipeline.planning import Planner
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load
from ir_bridge.ir.errors import SourceLocation
from ir_bridge.ir.graphs import post_order


@dataclass(frozen=True)
class ENode:
    option: str
    cost: int
    children: tuple[str, ...]  # The classes that it needs.
    rules: tuple[str, ...]
    chosen: bool


@dataclass(frozen=True)
class EClass:
    kind: str  # "destination", "arrival", "form", "reach" or "run"; or "rewrite", "tiles" or "schedule".
    op: str  # The function and the op's number in it, such as "main/3".
    op_name: str
    location: SourceLocation
    nodes: tuple[ENode, ...]


@dataclass(frozen=True)
class EGraph:
    classes: Mapping[str, EClass]  # By the decision's identifier.
    roots: tuple[str, ...]

    def around(self, op: str, depth: int = 1) -> "EGraph":
        """The classes of one op, such as "main/3", and those within so many edges of them."""
        centre = tuple(name for name, eclass in self.classes.items() if eclass.op == op)
        if not centre:
            nearest = get_close_matches(op, {eclass.op for eclass in self.classes.values()}, cutoff=0)
            raise UsageError(f"the e-graph has no op '{op}'" + f"; it has {', '.join(nearest)}" * bool(nearest))
        neighbours = defaultdict(set)
        for name, eclass in self.classes.items():
            for child in (child for node in eclass.nodes for child in node.children):
                neighbours[name].add(child)
                neighbours[child].add(name)
        kept = set(centre)
        for _ in range(min(depth, len(self.classes))):
            kept.update(*[neighbours[name] for name in kept])

        def trimmed(node: ENode) -> ENode:
            return replace(node, children=tuple(child for child in node.children if child in kept))

        classes = {n: replace(c, nodes=tuple(map(trimmed, c.nodes))) for n, c in self.classes.items() if n in kept}
        return EGraph(classes, centre)


def egraph(source: str | bytes, options: Options | None = None, *, name: str = "<input>") -> EGraph:
    """Of every function of a program, with the plan that these options choose."""
    return graph_of(plan(source, options or Options(), name).planned.values())


def plan(source: str | bytes, options: Options, name: str) -> Planner:
    planner = Planner(options)
    planner.plan_module(load(source, name, Stages()))
    return planner


def graph_of(functions: Iterable[Planned]) -> EGraph:
    classes: dict[str, EClass] = {}
    roots: list[str] = []
    taken: Counter[str] = Counter()
    for one in functions:
        problem, chosen, names = one.problem, one.best.solution.chosen, {}
        for decision in problem.decisions:
            if decision.kind != "order":  # The extractor makes these as it meets conflicts.
                taken[name := problem.identifier(decision)] += 1
                names[decision] = name if taken[name] == 1 else f"{name}~{taken[name]}"
        closing = _closing_edges([*problem.roots, *names], chosen)
        for decision, name in names.items():
            nodes = tuple(
                ENode(
                    option.name,
                    option.cost,
                    tuple(names[need] for need in _needs(option) if (decision, need) not in closing),
                    option.rules,
                    chosen.get(decision) is option,
                )
                for option in decision.options
            )
            op = decision.op
            label = f"{problem.function.label}/{op.label.partition('.')[0] or 'entry'}"
            classes[name] = EClass(decision.kind, label, (op.source or op).name, problem.function.locate(op), nodes)
        roots += [names[root] for root in dict.fromkeys(problem.roots)]
        classes |= _changes(one)
    return EGraph(classes, tuple(roots))


def _changes(one: Planned) -> dict[str, EClass]:
    """The decisions that say which program is placed. They are no roots, since all other classes follow from them."""
    function, found = one.plan.function, dict[str, EClass]()

    def add(name: str, op_name: str, location: SourceLocation, node: ENode) -> None:
        op, _, kind = name.rpartition("/")
        empty = EClass(kind.rstrip("0123456789"), op, op_name, location, ())
        found[name] = replace(known := found.get(name, empty), nodes=(*known.nodes, node))

    for rewrite, is_chosen, saving, _ in one.considered:
        node = ENode(rewrite.rule, max(0, -(saving or 0)), (), rewrite.rules, is_chosen)
        add(rewrite.identifier, (rewrite.op.source or rewrite.op).name, function.locate(rewrite.op), node)
    for detour, work in zip(function.detours, detour_work(one.problem.costs), strict=True):
        if detour.identifier not in found:
            node = ENode(detour.option, one.problem.costs.price(work), (), detour.rules, True)
            add(detour.identifier, "scf.for" if detour.kind == "tiles" else "func.return", detour.locations[-1], node)
    return found


def _needs(option: Node) -> list[Decision]:
    return list(dict.fromkeys([*option.needs, *(required.decision for required in option.requires)]))


def _closing_edges(decisions: list[Decision], chosen: Mapping[Decision, Node]) -> set[tuple[Decision, Decision]]:
    """A valid plan has cycles, as through a loop's yield, and other extractors accept none: these edges close them."""

    def followed(decision: Decision) -> list[Decision]:
        return _needs(chosen.get(decision) or max(decision.options, key=lambda option: option.safe))

    ranks = {decision: rank for rank, decision in enumerate(post_order(decisions, followed))}
    return {(decision, need) for decision in ranks for need in followed(decision) if ranks[need] >= ranks[decision]}

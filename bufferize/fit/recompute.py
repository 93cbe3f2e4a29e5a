"""Compute a tensor again before a late use, instead of keeping it across the summit."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from bufferize.fit.graph import Graph
from bufferize.fit.liberties import RECOMPUTE
from bufferize.fit.nodes import Node
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Value

MOST_ROUNDS, MOST_STEPS = 96, 12  # Tensors that are recomputed, and steps for one of them.
NOTABLE = 32  # A tensor must hold this part of the peak.
Schedule = list[tuple[int, bool]]  # Steps in their order, and whether each is a copy.


class _Candidate(NamedTuple):
    cost: float  # For each byte.
    use: int  # The first step after the summit that reads it.
    steps: list[int]
    value: Value


def recomputing(graph: Graph, allowed: float) -> Iterator[Graph]:
    """Graphs with ever lower peaks, which add at most so much arithmetic."""
    lowest, most = graph.peak, graph.arithmetic + allowed
    for _ in range(MOST_ROUNDS):
        peak = graph.peak
        found = sorted(_candidates(graph, graph.profile.index(peak)), key=lambda candidate: candidate[:3])
        others = (_with_copies(graph, candidate) for candidate in found[:3])
        better = (one for one in others if (one.peak, one.profile.count(peak)) < (peak, graph.profile.count(peak)))
        if (following := next((one for one in better if one.arithmetic <= most), None)) is None:
            return
        graph = following
        if graph.peak < lowest:
            lowest = graph.peak
            yield graph


def _candidates(graph: Graph, summit: int) -> Iterator[_Candidate]:
    for value, uses in graph.uses.items():
        if graph.defined[value] < summit < uses[-1] and graph.sizes[value] * NOTABLE > graph.profile[summit]:
            later = uses[bisect_right(uses, summit) :]
            is_renamable = all(value not in map(graph.root, graph.steps[step].captured) for step in later)
            if summit not in uses and is_renamable and (steps := _steps_for(graph, value, summit)):
                arithmetic = sum(graph.steps[step].arithmetic for step in steps)
                yield _Candidate((1 + arithmetic) / graph.sizes[value], later[0], steps, value)


def _steps_for(graph: Graph, value: Value, summit: int) -> list[int]:
    """Those that make it from what is live at the summit anyway, or small; or none if they may not run again."""
    steps, pending, small = set[int](), [value], graph.sizes[value] // 8
    while pending:
        node = graph.steps[step := graph.defined[pending.pop()]]
        lost = [root for root in graph.reads[step] if graph.last_use(root) < summit and graph.sizes[root] > small]
        is_captured = not set(lost).isdisjoint(map(graph.root, node.captured))
        if (RECOMPUTE,) not in node.liberties or len(steps) >= MOST_STEPS or is_captured:
            return []
        if step not in steps:
            steps.add(step)
            pending += lost
    return sorted(steps)


def _with_copies(graph: Graph, candidate: _Candidate) -> Graph:
    """The copies stand before the use."""
    schedule = [(step, step < candidate.use) for step in (*candidate.steps, *range(candidate.use, len(graph.steps)))]
    return with_copies(graph, candidate.use, schedule, candidate.value)


def with_copies(graph: Graph, start: int, schedule: Schedule, only: Value | None = None) -> Graph:
    """The steps from `start` on read the copies, or `only` that of one tensor."""
    names: dict[Value, Value] = {}
    nodes: list[Node] = graph.with_floating(graph.steps[:start])
    made = {node.op for node in nodes}

    def add(node: Node, is_copy: bool) -> None:
        for value in post_order(node.inputs, graph.parts):
            if (view := graph.floating.get(value)) and view.op not in made:
                made.add(view.op)
                nodes.append(view)
            if view and value not in names and not names.keys().isdisjoint(view.op.operands):
                nodes.append(_renamed(view, names, True))
        nodes.append(_renamed(node, names, is_copy))

    for step, is_copy in schedule:
        if only and step == start:
            names = {only: names[only]}
        add(graph.steps[step], is_copy)
        if is_copy:
            nodes[-1].is_copy = True
    return Graph(_without_unused(nodes))


def _renamed(node: Node, names: dict[Value, Value], is_copy: bool) -> Node:
    if not is_copy and names.keys().isdisjoint(node.op.operands):
        return node
    op = replace(node.op, operands=[names.get(value, value) for value in node.op.operands])
    if is_copy:
        op.results = [Value(result.type, op) for result in op.results]
        names.update(zip(node.op.results, op.results, strict=True))
    return replace(node, op=op)


def _without_unused(nodes: list[Node]) -> list[Node]:
    """If a tensor has no use before the summit, its ops have only moved."""
    used: set[Value] = set()
    kept = []
    for node in reversed(nodes):
        if not (node.liberties and used.isdisjoint(node.op.results)):
            used.update(node.inputs)
            kept.append(node)
    return kept[::-1]

"""A block with its steps in another order, and some of them more than once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from bufferize.fit.graph import Graph
from bufferize.fit.nodes import Node
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Value

AGAIN_MARK = "_"  # In a label, before the number of a further copy or piece of that op.


def scheduled(graph: Graph, schedule: Sequence[int]) -> Graph:
    """Each step reads the latest copy of each result."""
    names: dict[Value, Value] = {}
    views: dict[Value, list[Value]] = {}  # The operands with which each floating op was made last.
    runs, nodes = Counter[Node](), list[Node]()

    def add(node: Node, operands: list[Value]) -> None:
        runs[node] += 1
        op = node.op if operands == node.op.operands and runs[node] == 1 else replace(node.op, operands=operands)
        if runs[node] > 1:
            op.results, op.label = [Value(v.type, op) for v in op.results], f"{op.label}{AGAIN_MARK}{runs[node]}"
            names.update(zip(node.op.results, op.results, strict=True))
        nodes.append(replace(node, op=op, is_copy=runs[node] > 1))

    for node in (graph.steps[step] for step in schedule):
        for value in filter(graph.floating.__contains__, post_order(node.inputs, graph.parts)):
            operands = [names.get(operand, operand) for operand in graph.floating[value].op.operands]
            if views.get(value) != operands:
                views[value] = operands
                add(graph.floating[value], operands)
        add(node, [names.get(operand, operand) for operand in node.op.operands])
    return Graph(nodes, graph.writable)

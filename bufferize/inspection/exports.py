"""The e-graph in the formats of other tools."""

import json
from typing import Literal

from bufferize.egraph.facts import encode
from bufferize.inspection.egraph import EGraph, plan
from bufferize.options import Options, UsageError


def to_json(graph: EGraph) -> str:
    """The format of egraph-serialize, in which a child is any one node of the class that is meant."""
    some_node = {name: f"{name}={eclass.nodes[0].option}" for name, eclass in graph.classes.items()}
    nodes: dict[str, object] = {}
    for name, eclass in graph.classes.items():
        for position, node in enumerate(eclass.nodes):
            key = f"{name}={node.option}"
            nodes[f"{key}~{position}" if key in nodes else key] = {
                "op": node.option,
                "children": [some_node[child] for child in node.children],
                "eclass": name,
                "cost": float(node.cost),
                "chosen": node.chosen,
                "rules": node.rules,
            }
    data = {name: {"type": c.kind, "op": c.op_name, "location": str(c.location)} for name, c in graph.classes.items()}
    return json.dumps({"nodes": nodes, "root_eclasses": graph.roots, "class_data": data}, indent=1) + "\n"


def to_dot(graph: EGraph) -> str:
    numbers = {name: number for number, name in enumerate(graph.classes)}
    lines = ["digraph egraph {", "  compound=true", '  node [shape=box style="rounded,filled" fillcolor=white]']
    edges = []
    for name, eclass in graph.classes.items():
        number = numbers[name]
        lines += [f"  subgraph cluster_{number} {{", f"    style=dashed label={_label(name, eclass.op_name)}"]
        for position, node in enumerate(eclass.nodes):
            look = " fillcolor=palegreen penwidth=2" * node.chosen
            label = _label(node.option, f"cost {node.cost:,}")
            lines.append(f"    n{number}_{position} [label={label} tooltip={_label(*node.rules)}{look}]")
            for child in (numbers[child] for child in node.children):
                edges.append(f"  n{number}_{position} -> n{child}_0" + f" [lhead=cluster_{child}]" * (child != number))
        lines.append("  }")
    return "\n".join([*lines, *edges, "}\n"])


def _label(*lines: str) -> str:
    """Graphviz reads backslashes and HTML entities even in a quoted label."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n"})
    return '"' + "\n".join(lines).translate(escapes) + '"'


def raw_egraph(
    source: str | bytes,
    options: Options | None = None,
    *,
    function: str | None = None,
    format: Literal["json", "dot"] = "json",
    name: str = "<input>",
) -> str:
    """All that egglog holds for one function, facts and contents included, as egglog itself exports it."""
    planner = plan(source, options or Options(), name)
    functions = [one.problem.function for one in planner.planned.values()]
    matching = [one for one in functions if function in (None, one.name)]
    if len(matching) != 1:
        names = ", ".join(one.name for one in functions) or "there is none"
        raise UsageError(f"name one function with tensors: {names}")
    with planner.engine.saturated(encode(matching[0])):
        serialized = planner.engine.egraph.serialize([])
    return str(serialized.to_json() if format == "json" else serialized.to_dot()) + "\n"

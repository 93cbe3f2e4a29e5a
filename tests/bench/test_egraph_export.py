import json
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bufferize import Options, Weights, bufferize
from bufferize.inspection import egraph, to_dot, to_json

EXAMPLES = Path(__file__).parents[2] / "examples"


def extractable(document):
    """The classes that a bottom-up extractor, which accepts no cycle, can give a node."""
    nodes, done, size = document["nodes"], set(), -1
    while size < (size := len(done)):
        done |= {n["eclass"] for n in nodes.values() if all(nodes[c]["eclass"] in done for c in n["children"])}
    return done


@pytest.mark.parametrize("name", ["tiny", "heat_stencil", "tiled_matmul"])
def test_other_extractors_can_extract_the_json(name):
    source, options = (EXAMPLES / f"{name}.mlir").read_text(), Options(strategy="greedy")
    document = json.loads(to_json(egraph(source, options)))
    assert document["root_eclasses"] and set(document["root_eclasses"]) <= set(document["class_data"])
    assert extractable(document) == set(document["class_data"])
    assert all(isinstance(value, str) for data in document["class_data"].values() for value in data.values())


def test_the_chosen_nodes_are_the_plan(program):
    options = Options(cost=Weights(peak=0))
    result, graph = bufferize(program.read_text(), options), egraph(program.read_text(), options)
    chosen = {name: node for name, eclass in graph.classes.items() for node in eclass.nodes if node.chosen}
    assert all(chosen[name].option == decided.option for name, decided in result.plan.items())
    ties = sum(node.cost for node in chosen.values()) - result.statistics.cost  # Its one buffer is one allocation.
    assert 0 <= ties < len(chosen)


def test_around_an_op(command, program):
    whole = json.loads(command("egraph", program)[1])
    alone, near = (json.loads(command("egraph", program, "--around=main/0", f"--depth={n}")[1]) for n in (0, 1))
    assert {data["op"] for data in alone["class_data"].values()} == {"tensor.insert"}
    assert set(alone["nodes"]) < set(near["nodes"]) < set(whole["nodes"])
    assert extractable(near) == set(near["class_data"])
    status, _, errors = command("egraph", program, "--around=main/99")
    assert status == 2 and "no op 'main/99'" in errors


def test_graphviz_shows_names_as_text(program):
    source = program.read_text().replace("@main", r'@"a\22]\\N&lt;<b>"')
    svg = subprocess.run(["dot", "-Tsvg"], input=to_dot(egraph(source)), text=True, capture_output=True, check=True)
    texts = [element.text for element in ElementTree.fromstring(svg.stdout).findall(".//{*}text")]
    assert 'a"]\\N&lt;<b>/0.1/destination' in texts and "in-place" in texts


def test_the_file_name_picks_the_format(command, program, tmp_path):
    assert command("egraph", program, "-o", tmp_path / "graph.dot")[0] == 0
    assert (tmp_path / "graph.dot").read_text().startswith("digraph")


def test_the_raw_egraph_has_contents_and_facts(command, program):
    nodes = json.loads(command("egraph", program, "--raw=main")[1])["nodes"]
    assert {"Tensor", "Use", "InPlace", "holds"} <= {node["op"] for node in nodes.values()}
    assert command("egraph", program, "--raw=main", "--format=dot")[1].lstrip().startswith("digraph")
    status, _, errors = command("egraph", program, "--raw=other")
    assert status == 2 and "main" in errors

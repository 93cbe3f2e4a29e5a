"""Ask the rules what may be done to each op."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from bufferize.egraph.rulebook import FIT, Rulebook
from bufferize.egraph.saturate import Engine
from bufferize.fit.nodes import Form, Node, shape_of

CUT, ACCUMULATE, KEEP, RECOMPUTE, MOVE = LIBERTIES = ("Cut", "Accumulate", "Keep", "Recompute", "Move")


@lru_cache(maxsize=4)
def fit_engine(book: Rulebook) -> Engine:
    return Engine(book, book.fitting)


def grant(nodes: Sequence[Node], book: Rulebook, fired: Counter[str]) -> None:
    """Gives each node its liberties."""
    tables: dict[str, list[tuple[int, ...]]] = defaultdict(list)
    for number, node in enumerate(nodes):
        for relation, *columns in _facts(node) if node.form is not Form.OPAQUE else ():
            tables[relation].append((number, *columns))
    with (engine := fit_engine(book)).scope():
        engine.load(tables)
        engine.run_rules([FIT], sum(map(len, tables.values())), matches := Counter[str]())
        fired.update(engine.counted(matches))
        functions, integer = engine.egraph.freeze().functions, engine.egraph.value_to_i64
        terms: dict[Any, tuple[Any, ...]] = {
            row.output: (name, *map(integer, row.inputs)) for name in LIBERTIES for row in functions[name].rows
        }
        granted = sorted(
            (terms[r.inputs[0]], engine.egraph.value_to_string(r.inputs[1])) for r in functions["allowed-by"].rows
        )
    for (name, number, *loop), rule in granted:
        if 0 <= number < len(nodes) and nodes[number].form is not Form.OPAQUE:
            nodes[number].liberties.setdefault((name, *loop), rule)


def _facts(node: Node) -> Iterator[tuple[str] | tuple[str, int] | tuple[str, int, int]]:
    yield ("is-pure",)
    if len(node.op.results) == 1 and node.inits and node.inits[0] in node.links:
        yield ("folds-into-init",)
    sliding = {link.loop for links in node.links.values() for link in links if link.reach > link.scale}
    for loop in (loop for loop, extent in enumerate(node.extents) if extent > 1 and loop not in node.stuck):
        if loop in node.reduced:
            yield "reduction-loop", loop, node.reduced.index(loop)
        elif node.form is Form.PADS and shape_of(node.op.operands[0])[loop] < node.extents[loop]:
            yield "padded-loop", loop
        else:
            yield "sliding-loop" if loop in sliding else "parallel-loop", loop

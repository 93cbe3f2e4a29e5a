"""Run the rules of the ruleset `fit` on the outlines of ops, and read back the terms that they offer."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from bufferize.cost.arithmetic import written_arithmetic
from bufferize.egraph.rulebook import FIT, Rulebook
from bufferize.egraph.saturate import Engine
from bufferize.fit.nodes import (
    CLAMPED,
    HALO,
    MEANS,
    MOVED,
    PIECE,
    SCALED,
    SLAB,
    UNFOLDED,
    WINDOWS,
    Node,
    Read,
    bytes_of,
)
from ir_bridge.describe.outlines import Form, Outline, shape_of
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Op

Fact = tuple[Any, ...]
# The rule that has allowed a term stands behind it too.
_PERMITS = {"Cut": PIECE, "Accumulate": PIECE, "Keep": HALO, "Recompute": "Again", "Move": "Moved"}
_KINDS = {
    Form.COMPUTES: "computes",
    Form.PADS: "pads",
    Form.JOINS: "joins",
    Form.SLICES: "slices",
    Form.EXPANDS: "expands",
    Form.UNIFORM: "is-uniform",
}


@lru_cache(maxsize=4)
def fit_engine(book: Rulebook) -> Engine:
    return Engine(book, book.fitting)


def offered(outlines: Mapping[Op, Outline], book: Rulebook, fired: Counter[str], for_slabs: bool) -> dict[Op, Node]:
    engine = fit_engine(book)
    nodes = {op: Node(op, own, written_arithmetic(op), {}, {n: [] for n in own.walks}) for op, own in outlines.items()}
    alike: dict[object, list[Node]] = defaultdict(list)  # The shipped rules cannot tell these apart.
    for node in (node for node in nodes.values() if node.outline.form is not Form.OPAQUE):
        alike[_signature(node) if engine.trusted else node].append(node)
    groups, tables = list(alike.values()), defaultdict[str, list[tuple[int, ...]]](list)
    for number, (node, *_) in enumerate(groups):
        for relation, *columns in (*_facts(node), *[("for-slabs",)] * for_slabs):
            tables[relation].append((number, *columns))
    with engine.scope():
        engine.load(tables)
        for number, (node, *_) in enumerate([] if engine.trusted else groups):
            engine.run(f'(op-name {number} "{node.op.name}")' * bool(re.fullmatch(r"[\w.$]+", node.op.name)))
        engine.run_rules([FIT], sum(map(len, tables.values())), matches := Counter[str]())
        fired.update(engine.counted(matches))
        _read(engine, [node for node, *_ in groups], for_slabs)
    for first, *others in groups:
        for node in others:
            node.means, node.reads = first.means, first.reads
    return nodes


def _signature(node: Node) -> object:
    own, op = node.outline, node.op
    walks = tuple((slot, *links) for slot, links in own.walks.items())
    kinds = tuple(value.type.text for value in (*op.operands, *op.results))
    return op.name, own.form, own.reduced, own.calls_library, frozenset(own.stuck), kinds, walks, str(own.groups)


def _facts(node: Node) -> Iterator[Fact]:
    own, operands = node.outline, node.op.operands
    loops = [loop for loop, extent in enumerate(own.extents) if extent > 1 and loop not in own.stuck]
    yield from (("extent", loop, own.extents[loop]) for loop in loops)
    yield from (("walks", link[0], slot, *link[1:]) for slot, links in own.walks.items() for link in links)
    yield from (("folds", loop, axes[0], len(axes)) for loop, axes in enumerate(own.groups))
    if own.calls_library:
        yield ("calls-library",)
    if own.calls_library or own.form is Form.UNKNOWN:
        return
    yield from [("is-pure",), *[(_KINDS.get(own.form),)] * (own.form in _KINDS)]
    if len(node.op.results) == 1 and own.inits and own.inits[0] in own.walks:
        yield ("folds-into-init",)
    sliding = {link.loop for links in own.walks.values() for link in links if link.reach > link.scale}
    for loop in loops:
        if loop in own.reduced:
            yield "reduction-loop", loop, own.reduced.index(loop)
        elif own.form is Form.PADS and shape_of(operands[0])[loop] < own.extents[loop]:
            yield "padded-loop", loop
        else:
            yield "sliding-loop" if loop in sliding else "parallel-loop", loop
        yield from [("unread-loop", loop)] * all(link.loop != loop for links in own.walks.values() for link in links)
        whole = (slot for slot, links in own.walks.items() if own.inits and all(link.loop != loop for link in links))
        if own.form not in (Form.PADS, Form.JOINS):
            yield "rereads", loop, min(2**62, max((bytes_of(operands[slot]) for slot in whole), default=0))
    widths = [operands[slot].tensor.element.size or 0 for slot in own.walks if slot not in own.inits]
    if own.reduced and widths and (element := node.op.results[0].tensor.element).text.startswith("i"):
        yield from (("widens", n) for n in loops if n not in own.reduced and min(widths) < (element.size or 0))


def _read(engine: Engine, nodes: list[Node], for_slabs: bool) -> None:
    functions, integer, text = (
        engine.egraph.freeze().functions,
        engine.egraph.value_to_i64,
        engine.egraph.value_to_string,
    )

    def terms(names: Any) -> dict[Any, Fact]:
        return {row.output: (name, *map(integer, row.inputs)) for name in names for row in functions[name].rows}

    means, windows, permits = terms(MEANS), terms(WINDOWS), terms(_PERMITS)
    rules: dict[Fact, list[str]] = defaultdict(list)
    for term, by in (row.inputs for row in functions["means-by"].rows):
        rules[means[term]].append(text(by))
    for term, by in (row.inputs for row in functions["allowed-by"].rows):
        name, *columns = permits[term]
        if not for_slabs or name == "Move":
            rules.get((_PERMITS[name], *columns), []).append(text(by))
    found: list[dict[Fact, tuple[str, ...]]] = [{} for _ in nodes]
    for (name, number, *loop), some in sorted(rules.items()):
        is_wanted = not for_slabs or name == MOVED or (SLAB, number, *loop) in rules
        if 0 <= number < len(nodes) and all(0 <= n < len(nodes[number].outline.extents) for n in loop) and is_wanted:
            found[number][name, *loop] = tuple(sorted(set(some)))
    for node, own in zip(nodes, found, strict=True):
        node.means = own
    rows = (row.inputs for row in functions["reads-by"].rows)
    for (name, number, *loop), slot, axis, window, rule in sorted(
        (means[term], integer(slot), integer(axis), windows[window], text(rule))
        for term, slot, axis, window, rule in rows
    ):
        if name == PIECE and 0 <= number < len(nodes) and (PIECE, *loop) in found[number]:
            read, node = Read(loop[0], axis, window[0], window[1:]), nodes[number]
            if not _is_possible(node, slot, read):
                where = engine.book.rules[rule]
                message = f"rule '{rule}' has '{node.op.name}' read a window that axis {axis} of operand {slot} lacks"
                raise BufferizeError(message, f"{where.file.path}:{where.line}:1")
            node.reads[slot].append(read)
            found[number][PIECE, *loop] = tuple(sorted({rule, *found[number][PIECE, *loop]}))


def _is_possible(node: Node, slot: int, read: Read) -> bool:
    own = node.outline
    if slot not in own.walks or not 0 <= read.axis < len(shape := shape_of(node.op.operands[slot])):
        return False
    if read.kind == SCALED:
        scale, shift, reach = read.numbers
        return min(scale, reach) > 0 and 0 <= shift <= shape[read.axis] - scale * (own.extents[read.loop] - 1) - reach
    if read.kind == CLAMPED:
        return own.form is Form.PADS and read.axis == read.loop
    return read.kind == UNFOLDED and own.form is Form.COLLAPSES and 0 < read.numbers[0] <= len(shape) - read.axis

"""Find a structured op that has lost a reduction. Run in sequence it is still right, so no comparison of values would.

An op is traced to the input by what its body computes, since a bufferizer may drop, add, move and split ops.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from ir_bridge.execute.program import Module, Op

_LEAF = 0
_COPY = ((_LEAF,), (False,))


def lost_reductions(source: Module, output: Module) -> Iterator[Op]:
    """The ops of the output with fewer reduction loops than every op of the input that computes the same."""
    origins: dict[Hashable, list[int]] = defaultdict(list, {_COPY: [0]})
    for op in source.walk():
        if "indexing_maps" in op.attributes or any(result.kind == "tensor" for result in op.types):
            origins[_computation(op)].append(_reductions(op))
    for op in output.walk():
        if "iterator_types" in op.attributes and op.regions and _reductions(op) < min(origins[_computation(op)] or [0]):
            yield op


def _computation(op: Op) -> Hashable:
    """The arithmetic behind each result, and whether several iterations write one of its elements."""
    terms: dict[int, int] = {}
    body = op.body.ops if op.regions and op.regions[0] else [op]
    for inner in body:
        if inner.name.startswith(("arith.", "math.", "complex.")) and inner.operands and inner.types[0].text != "index":
            term = hash((inner.name, *(terms.get(operand, _LEAF) for operand in inner.operands)))
            terms.update(dict.fromkeys(inner.results, term))
    results = tuple(terms.get(value, _LEAF) for value in (body[-1].operands if op.regions else op.results))
    return results, tuple(map(bool, _unused_loops(op))) or (False,) * len(results)


def _unused_loops(op: Op) -> list[int]:
    """For each result of a structured op, the number of loops that its map ignores."""
    maps = op.attributes.get("indexing_maps", []) if op.regions else []
    return [m.inputs - len(m.used_inputs) for m in maps and maps[-len(op.body.ops[-1].operands) :]]


def _reductions(op: Op) -> int:
    if "iterator_types" in op.attributes:
        return sum("reduction" in iterator for iterator in op.attributes["iterator_types"])
    return max(_unused_loops(op), default=0)

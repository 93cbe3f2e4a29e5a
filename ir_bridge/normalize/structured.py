"""Rewrite linalg ops and copies: as a `linalg.generic` with composed maps where that is legal, or else as loops."""

from typing import Any

from ir_bridge.mlir import bindings as mlir
from ir_bridge.mlir.bindings import ir
from ir_bridge.normalize.forms import Forms, plain_dimensions
from ir_bridge.normalize.ops import apply, constant, replace
from ir_bridge.normalize.sizes import is_known, original_size


def is_structured(op: Any) -> bool:
    if any(isinstance(operand.type, ir.ShapedType) and not operand.type.has_rank for operand in op.operands):
        return False
    if op.name == "memref.copy":
        return True
    return op.name.startswith("linalg.") and len(op.regions) == 1 and not len(op.results) and _maps(op) != []


def _maps(op: Any) -> list[Any]:
    if op.name == "memref.copy":
        return [ir.AffineMap.get_identity(op.operands[0].type.rank)] * 2
    return [attribute.value for attribute in mlir.indexing_maps(op) or ()]


def _extent_sources(op: Any, forms: Forms) -> list[tuple[Any, int] | None]:
    """For each loop, an operand and an axis that give its extent."""
    maps = _maps(op)
    sources: dict[int | None, tuple[Any, int]] = {}
    for operand, indexing in zip(op.operands, maps, strict=True):
        for axis, loop in enumerate(plain_dimensions(indexing)):
            if is_known(operand, axis, forms) and (loop not in sources or operand.type.shape[axis] >= 0):
                sources[loop] = operand, axis
    return [sources.get(loop) for loop in range(maps[0].n_dims)]


def has_known_extents(op: Any, forms: Forms) -> bool:
    return None not in _extent_sources(op, forms)


def remap_structured(op: Any, forms: Forms) -> None:
    operands = list(op.operands)
    if op.name == "memref.copy" and _copies_as_it_is(operands, forms):
        return
    pairs = zip(operands, _maps(op), strict=True)
    composed = [forms[operand].after(indexing) if operand in forms else indexing for operand, indexing in pairs]
    (_as_generic if _shapes_give_extents(op, composed, forms) else _as_loops)(op, composed, forms)
    op.erase()


def _copies_as_it_is(operands: list[Any], forms: Forms) -> bool:
    """Gaps may hold a caller's other data."""
    source, target = operands
    return source in forms and target in forms and source.type == target.type and not forms[target].has_gaps


def _shapes_give_extents(op: Any, composed: list[Any], forms: Forms) -> bool:
    """A `linalg.generic` takes a loop's extent from each axis that the loop indexes plainly, and needs one."""
    bounded = set()
    for operand, before, after in zip(op.operands, _maps(op), composed, strict=True):
        loops = plain_dimensions(before)
        if operand in forms:
            loops = [None if axis is None else loops[axis] for axis in plain_dimensions(forms[operand].layout)]
        if loops != plain_dimensions(after):
            return False
        bounded.update(loops)
    return bounded.issuperset(range(composed[0].n_dims))


def _body(op: Any) -> Any:
    return op.regions[0].blocks[0]


def _output_count(op: Any) -> int:
    return 1 if op.name == "memref.copy" else len(list(_body(op).operations)[-1].operands)


def _element_type(operand: Any) -> Any:
    return operand.type.element_type if isinstance(operand.type, ir.MemRefType) else operand.type


def _move_body(op: Any, elements: list[Any]) -> list[Any]:
    """Move the op's scalar work to the insertion point. Returns what it yields."""
    if op.name == "memref.copy":
        return elements[:1]
    for argument, element in zip(_body(op).arguments, elements, strict=False):
        if element is not None:
            argument.replace_all_uses_with(element)
    *work, terminator = _body(op).operations
    for inner in work:
        ir.InsertionPoint.current.insert(inner.detach_from_parent())
    return list(terminator.operands)


def _iterator_types(op: Any) -> Any:
    if "iterator_types" in op.attributes:
        return op.attributes["iterator_types"]
    output = _maps(op)[-1]
    kinds = ("parallel" if loop in plain_dimensions(output) else "reduction" for loop in range(output.n_dims))
    return ir.ArrayAttr.get([ir.Attribute.parse(f"#linalg.iterator_type<{kind}>") for kind in kinds])


def _as_generic(op: Any, maps: list[Any], _forms: Forms) -> None:
    operands, outputs = list(op.operands), _output_count(op)
    attributes = {
        "indexing_maps": ir.ArrayAttr.get([ir.AffineMapAttr.get(indexing) for indexing in maps]),
        "iterator_types": _iterator_types(op),
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get([len(operands) - outputs, outputs]),
    }
    generic = ir.Operation.create("linalg.generic", [], operands, attributes, regions=1)
    body = generic.regions[0].blocks.append(*map(_element_type, operands))
    with ir.InsertionPoint(body):
        ir.Operation.create("linalg.yield", [], _move_body(op, list(body.arguments)))


def _as_loops(op: Any, maps: list[Any], forms: Forms) -> None:
    extents = [original_size(*source, forms) for source in _extent_sources(op, forms) if source]
    zero, one = constant(0), constant(1)
    point, counters = ir.InsertionPoint(op), []
    for extent in extents:
        loop = ir.Operation.create("scf.for", [], [zero, extent, one], regions=1, ip=point)
        body = loop.regions[0].blocks.append(ir.IndexType.get())
        point = ir.InsertionPoint(ir.Operation.create("scf.yield", ip=ir.InsertionPoint(body)))
        counters.append(body.arguments[0])
    with point:
        _run_iteration(op, maps, counters)


def _run_iteration(op: Any, maps: list[Any], counters: list[Any]) -> None:
    places = [[operand, *apply(indexing, counters)] for operand, indexing in zip(op.operands, maps, strict=True)]
    is_read = [True, False]
    if op.name != "memref.copy":
        is_read = [any(True for _ in argument.uses) for argument in _body(op).arguments]
        for index in [inner for inner in _body(op).operations if inner.name == "linalg.index"]:
            replace(index, [counters[index.attributes["dim"].value]])
    elements = [_load(place) if read else None for place, read in zip(places, is_read, strict=False)]
    results = _move_body(op, elements)
    for result, place in zip(results, places[-len(results) :], strict=True):
        ir.Operation.create("memref.store", [], [result, *place])


def _load(place: list[Any]) -> Any:
    if not isinstance(place[0].type, ir.MemRefType):
        return place[0]
    return ir.Operation.create("memref.load", [_element_type(place[0])], place).result

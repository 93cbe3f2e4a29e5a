"""TOSA spells one quantized operator as many elementwise ops on wide integers. Each such group becomes one op."""

from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.mlir.bindings import ir
from ir_bridge.mlir.decode import splat_value

Axes = tuple[int | None, ...]  # The loop along each axis of an operand, or None where it stays at 0.
_SHORT = 8  # Scalar ops, which cost less to repeat than a wide tensor does to keep.


def fuse_elementwise(module: Any) -> None:
    """The last op of a group may also be a reduction."""
    for block in dict.fromkeys(op.block for op in b.named(module, "linalg.generic")):
        ops = [op.operation for op in block.operations]
        maps = {op: axes for op in ops if (axes := _maps(op)) is not None}
        while ops:
            if (last := ops.pop()) in maps and len(list(last.result.uses)):
                _merge(group := _group(last, ops, maps), maps)
                for op in reversed(group[:-1]):
                    if not len(list(op.result.uses)):
                        ops.remove(op)
                        op.erase()


def _maps(op: Any) -> list[Axes] | None:
    if op.name != "linalg.generic" or len(op.results) != 1:
        return None
    maps = [attribute.value for attribute in op.attributes["indexing_maps"]]
    if not all(isinstance(e, ir.AffineDimExpr) or str(e) == "0" for own in maps for e in own.results):
        return None
    axes = [tuple(getattr(e, "position", None) for e in own.results) for own in maps]
    return axes if maps[0].n_dims and tuple(range(maps[0].n_dims)) in axes else None


def _is_elementwise(op: Any, maps: dict[Any, list[Axes]]) -> bool:
    is_whole = op in maps and maps[op][-1] == tuple(range(op.attributes["indexing_maps"][0].value.n_dims))
    return is_whole and not len(list(b.body(op).arguments[-1].uses))


def _group(last: Any, earlier: list[Any], maps: dict[Any, list[Axes]]) -> list[Any]:
    """The ops whose results `last` needs, each element once, and then `last`. Only one that widens may run twice."""
    loops = tuple(range(last.attributes["indexing_maps"][0].value.n_dims))
    group, shape, is_far = [last], last.operands[maps[last].index(loops)].type.shape, False

    def is_pointwise(user: Any, slot: int) -> bool:
        is_input = slot < len(maps[user]) - 1
        return is_input and all(loop == axis or shape[axis] == 1 for axis, loop in enumerate(maps[user][slot]))

    for op in reversed(earlier):
        if not _is_elementwise(op, maps):
            is_far |= op.name.startswith("linalg.") and op.name != "linalg.fill"
        elif op.result.type.shape == shape and not (is_far and _growth(op) < 0):
            uses = [(use.owner.operation, use.operand_number) for use in op.result.uses]
            inside = [is_pointwise(user, slot) for user, slot in uses if user in group]
            if inside and all(inside) and (len(inside) == len(uses) or (_growth(op) > 0 and _is_short(op))):
                group.insert(0, op)
    return group


def _growth(op: Any) -> int:
    """In bits for each element. The inputs of an op that narrows should not wait in its place during other work."""
    whole = [value for value in list(op.operands)[:-1] if getattr(value.type, "shape", None) == op.result.type.shape]
    return int(_bits(op.result) - sum(map(_bits, whole)))


def _bits(tensor: Any) -> int:
    return int(getattr(tensor.type.element_type, "width", 64))


def _is_short(op: Any) -> bool:
    return len(b.body(op).operations) <= _SHORT


def _merge(group: list[Any], maps: dict[Any, list[Axes]]) -> None:
    last, inner = group[-1], [op.result for op in group]
    operands = {op: list(zip(op.operands, maps[op][:-1], strict=False)) for op in group}
    outer = dict.fromkeys(read for op in group for read in operands[op] if read[0] not in inner)
    inputs = [read for read in outer if _splat(read[0]) is None and isinstance(read[0].type, ir.ShapedType)]
    loops = set(range(last.attributes["indexing_maps"][0].value.n_dims))
    if loops - {loop for _, axes in inputs for loop in axes} - set(maps[last][-1]):  # Nothing would size a loop.
        return

    def compute(*scalars: Any) -> Any:
        given, made = dict(zip(inputs, scalars, strict=False)), dict[Any, Any]()

        def element(value: Any, axes: Axes) -> Any:
            if (splat := _splat(value)) is not None:
                return b.create("arith.constant", [], [splat.type], value=splat).result
            return made[value] if value in made else given.get((value, axes), value)

        for op in group:
            (made[op.result],) = b.inline(b.body(op), [*(element(*read) for read in operands[op]), scalars[-1]])
        return made[last.result]

    b.replace(last, lambda _: [b.generic([*inputs, (last.operands[-1], maps[last][-1])], compute)])


def _splat(value: Any) -> Any:
    op = b.producer(value, "arith.constant")
    return None if op is None else splat_value(op.attributes["value"])

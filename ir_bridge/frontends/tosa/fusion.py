"""TOSA spells one quantized operator as many elementwise ops on wide integers. Each such group becomes one op."""

from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.mlir.bindings import ir
from ir_bridge.mlir.decode import splat_value

Axes = tuple[int | None, ...]  # The loop along each axis of an operand, or None where it stays at 0.


def fuse_elementwise(module: Any) -> None:
    for block in dict.fromkeys(op.block for op in b.named(module, "linalg.generic")):
        ops = [op.operation for op in block.operations]
        reads = {op: axes for op in ops if (axes := _reads(op)) is not None}
        while ops:
            if (last := ops.pop()) in reads and len(list(last.result.uses)):
                group = _group(last, ops, reads)
                ops = [op for op in ops if op not in group]
                _merge(group, reads)


def _reads(op: Any) -> list[Axes] | None:
    """Where it reads each input, if it is elementwise and ignores its init."""
    if op.name != "linalg.generic" or len(op.results) != 1 or len(list(b.body(op).arguments[-1].uses)):
        return None
    *maps, written = (attribute.value for attribute in op.attributes["indexing_maps"])
    if not written.n_dims or written != ir.AffineMap.get_identity(written.n_dims):
        return None
    if not all(isinstance(e, ir.AffineDimExpr) or str(e) == "0" for read in maps for e in read.results):
        return None
    return [tuple(getattr(e, "position", None) for e in read.results) for read in maps]


def _group(last: Any, earlier: list[Any], reads: dict[Any, list[Axes]]) -> list[Any]:
    """The ops whose results only `last` needs, each element once, and then `last`."""
    group, shape, is_far = [last], last.result.type.shape, False

    def is_pointwise(user: Any, slot: int) -> bool:
        return slot < len(reads[user]) and all(
            loop == axis or shape[axis] == 1 for axis, loop in enumerate(reads[user][slot])
        )

    for op in reversed(earlier):
        is_far |= op.name.startswith("linalg.") and op not in reads and op.name != "linalg.fill"
        if op not in reads or op.result.type.shape != shape or (is_far and _narrows(op)):
            continue
        uses = [(use.owner.operation, use.operand_number) for use in op.result.uses]
        if uses and all(user in group and is_pointwise(user, slot) for user, slot in uses):
            group.insert(0, op)
    return group


def _narrows(op: Any) -> bool:
    """If so, its inputs should not have to wait in its place while other work is done."""
    whole = [value for value in list(op.operands)[:-1] if getattr(value.type, "shape", None) == op.result.type.shape]
    return bool(sum(value.type.element_type.width for value in whole) > op.result.type.element_type.width)


def _merge(group: list[Any], reads: dict[Any, list[Axes]]) -> None:
    last, inner = group[-1], [op.result for op in group]
    operands = {op: list(zip(op.operands, reads[op], strict=False)) for op in group}
    outer = dict.fromkeys(read for op in group for read in operands[op] if read[0] not in inner)
    inputs = [read for read in outer if _splat(read[0]) is None and isinstance(read[0].type, ir.ShapedType)]

    def compute(*scalars: Any) -> Any:
        given, made = dict(zip(inputs, scalars, strict=False)), dict[Any, Any]()

        def element(value: Any, axes: Axes) -> Any:
            if (splat := _splat(value)) is not None:
                return b.create("arith.constant", [], [splat.type], value=splat).result
            return made[value] if value in made else given.get((value, axes), value)

        for op in group:
            (made[op.result],) = b.inline(b.body(op), [*(element(*read) for read in operands[op]), None])
        return made[last.result]

    init = last.operands[-1]
    b.replace(last, lambda _: [b.generic([*inputs, (init, range(init.type.rank))], compute)])
    for op in reversed(group[:-1]):
        op.erase()


def _splat(value: Any) -> Any:
    op = b.producer(value, "arith.constant")
    return None if op is None else splat_value(op.attributes["value"])

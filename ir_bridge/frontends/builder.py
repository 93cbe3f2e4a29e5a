"""Write MLIR ops at the current insertion point, and put them in the place of others."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ir_bridge.mlir.bindings import ir, walk

Values = list[Any]
Axes = Sequence[int | str | None]  # For each axis of an operand: a loop, an affine expression, or None to stay at 0.
Lowering = Callable[[Any], Values]  # From an op to what stands for its results.

_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_FLOAT_PREDICATES = (
    "false",
    "oeq",
    "ogt",
    "oge",
    "olt",
    "ole",
    "one",
    "ord",
    "ueq",
    "ugt",
    "uge",
    "ult",
    "ule",
    "une",
    "uno",
)


def named(root: Any, *names: str) -> list[Any]:
    """The ops of these names, inner and later ones first, so that each may be replaced in turn."""
    return [op for op in walk(root) if op.name in names][::-1]


def replace(op: Any, lowering: Lowering) -> None:
    with ir.InsertionPoint(op), op.location:
        values = lowering(op)
        for result, value in zip(op.results, values, strict=True):
            result.replace_all_uses_with(cast(value, result.type))
    op.erase()


def replace_all(root: Any, lowerings: Mapping[str, Lowering]) -> None:
    for op in named(root, *lowerings):
        replace(op, lowerings[op.name])


def create(name: str, operands: Iterable[Any], types: Iterable[Any] = (), regions: int = 0, **attributes: Any) -> Any:
    return ir.Operation.create(name, list(types), list(operands), attributes, regions=regions).operation


def body(op: Any, region: int = 0) -> Any:
    return op.regions[region].blocks[0]


def sole_operator(block: Any) -> str:
    """The name of its one op, if the block only applies that to its two arguments. Otherwise it is empty."""
    *ops, terminator = block.operations
    is_sole = len(ops) == 1 and len(block.arguments) == 2 and set(ops[0].operands) == set(block.arguments)
    return str(ops[0].name) if is_sole and list(terminator.operands) == list(ops[0].results) else ""


def producer(value: Any, name: str) -> Any:
    """The op that defines the value, if it has this name."""
    return value.owner.operation if isinstance(value, ir.OpResult) and value.owner.operation.name == name else None


def inline(block: Any, arguments: Sequence[Any]) -> Values:
    """Repeat the block's ops here. Gives what it yields."""
    values = dict(zip(block.arguments, arguments, strict=True))
    *ops, terminator = block.operations
    for op in ops:
        clone = op.operation.clone().operation
        for inner in (clone, *walk(clone)):
            for slot, operand in enumerate(inner.operands):
                if operand in values:
                    inner.operands[slot] = values[operand]
        values.update(zip(op.results, clone.results, strict=True))
    return [values.get(operand, operand) for operand in terminator.operands]


def fill_region(region: Any, types: Iterable[Any], terminator: str, write: Callable[[Values], Values]) -> None:
    block = region.blocks.append(*types)
    with ir.InsertionPoint(block):
        create(terminator, write(list(block.arguments)))


def types_of(values: Iterable[Any]) -> Values:
    return [value.type for value in values]


def constant(number: float, kind: Any) -> Any:
    attribute = ir.FloatAttr if isinstance(kind, ir.FloatType) else ir.IntegerAttr
    return create("arith.constant", [], [kind], value=attribute.get(kind, number)).result


def index(number: int) -> Any:
    return constant(number, ir.IndexType.get())


def arith(name: str, *operands: Any) -> Any:
    """An op whose result has the type of its last operand."""
    return create(name if "." in name else f"arith.{name}", operands, [operands[-1].type]).result


def compare(predicate: str, left: Any, right: Any) -> Any:
    number = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), _PREDICATES.index(predicate))
    return create("arith.cmpi", [left, right], [ir.IntegerType.get_signless(1)], predicate=number).result


def compare_floats(predicate: str, left: Any, right: Any) -> Any:
    number = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), _FLOAT_PREDICATES.index(predicate))
    return create("arith.cmpf", [left, right], [ir.IntegerType.get_signless(1)], predicate=number).result


def negation(condition: Any) -> Any:
    return arith("xori", condition, constant(1, condition.type))


def convert(name: str, value: Any, kind: Any) -> Any:
    return value if value.type == kind else create(name, [value], [kind]).result


def to_index(value: Any, is_unsigned: bool = False) -> Any:
    return convert("arith.index_castui" if is_unsigned else "arith.index_cast", value, ir.IndexType.get())


def cast(value: Any, kind: Any) -> Any:
    """To a tensor type that differs in its signedness, or in the sizes that it knows."""
    if value.type == kind:
        return value
    is_same_element = value.type.element_type == kind.element_type
    return convert("tensor.cast" if is_same_element else "builtin.unrealized_conversion_cast", value, kind)


def signless_type(kind: Any) -> Any:
    """As upstream's lowering of StableHLO holds integers, so that its casts and ours cancel."""
    if not (isinstance(kind, ir.RankedTensorType) and isinstance(kind.element_type, ir.IntegerType)):
        return kind
    return ir.RankedTensorType.get(kind.shape, ir.IntegerType.get_signless(kind.element_type.width))


def signless(tensor: Any) -> Any:
    return cast(tensor, signless_type(tensor.type))


def is_unsigned(tensor: Any) -> bool:
    return isinstance(tensor.type.element_type, ir.IntegerType) and tensor.type.element_type.is_unsigned


def size(tensor: Any, axis: int) -> Any:
    if tensor.type.is_dynamic_dim(axis):
        return create("tensor.dim", [tensor, index(axis)], [ir.IndexType.get()]).result
    return index(tensor.type.shape[axis])


def sizes(tensor: Any, axes: Iterable[int] | None = None) -> Values:
    return [size(tensor, axis) for axis in (range(tensor.type.rank) if axes is None else axes)]


def empty(axes: Sequence[int | tuple[Any, int]], element: Any) -> Any:
    """Each of its sizes is a number, or that of an axis of some tensor."""
    kind = ir.RankedTensorType.get([a if isinstance(a, int) else a[0].type.shape[a[1]] for a in axes], element)
    dynamic = [size(signless(a[0]), a[1]) for a in axes if not isinstance(a, int) and a[0].type.is_dynamic_dim(a[1])]
    return create("tensor.empty", dynamic, [kind]).result


def extract(tensor: Any, position: Sequence[Any] = ()) -> Any:
    return create("tensor.extract", [tensor, *position], [tensor.type.element_type]).result


def insert(scalar: Any, tensor: Any, position: Sequence[Any]) -> Any:
    return create("tensor.insert", [scalar, tensor, *position], [tensor.type]).result


def wrap(scalar: Any) -> Any:
    return create("tensor.from_elements", [scalar], [ir.RankedTensorType.get([], scalar.type)]).result


def loop(start: Any, stop: Any, carried: Sequence[Any], step: Callable[[Any, Values], Values]) -> Values:
    op = create("scf.for", [start, stop, index(1), *carried], types_of(carried), 1)
    fill_region(op.regions[0], types_of([start, *carried]), "scf.yield", lambda given: step(given[0], given[1:]))
    return list(op.results)


def loops(counts: Sequence[Any], carried: Sequence[Any], step: Callable[[Values, Values], Values]) -> Values:
    """A nest that calls `step` with its position and what it carries."""

    def nest(position: Values, values: Values) -> Values:
        if len(position) == len(counts):
            return step(position, values)
        return loop(index(0), counts[len(position)], values, lambda at, inner: nest([*position, at], inner))

    return nest([], list(carried))


def branch(condition: Any, types: Sequence[Any], then: Callable[[], Values], otherwise: Callable[[], Values]) -> Values:
    op = create("scf.if", [condition], types, 2)
    fill_region(op.regions[0], [], "scf.yield", lambda _: then())
    fill_region(op.regions[1], [], "scf.yield", lambda _: otherwise())
    return list(op.results)


def generic(operands: Sequence[tuple[Any, Axes]], compute: Callable[..., Any]) -> Any:
    """The last operand is the init."""
    count = 1 + max((axis for _, axes in operands for axis in axes if isinstance(axis, int)), default=-1)
    values, (init, written) = [value for value, _ in operands], operands[-1]
    results = (", ".join(f"d{axis}" if isinstance(axis, int) else axis or "0" for axis in axes) for _, axes in operands)
    domain = ", ".join(f"d{axis}" for axis in range(count))
    kinds = ("parallel" if axis in written else "reduction" for axis in range(count))
    op = create(
        "linalg.generic",
        values,
        [init.type],
        1,
        indexing_maps=ir.ArrayAttr.get([ir.Attribute.parse(f"affine_map<({domain}) -> ({r})>") for r in results]),
        iterator_types=ir.ArrayAttr.get([ir.Attribute.parse(f"#linalg.iterator_type<{kind}>") for kind in kinds]),
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([len(values) - 1, 1]),
    )
    elements = [value.type.element_type for value in values]
    fill_region(op.regions[0], elements, "linalg.yield", lambda scalars: [compute(*scalars)])
    return op.result


def fill(scalar: Any, init: Any) -> Any:
    op = create("linalg.fill", [scalar, init], [init.type], 1, operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 1]))
    fill_region(op.regions[0], [scalar.type] * 2, "linalg.yield", lambda scalars: scalars[:1])
    return op.result


def placed(others: Sequence[Any], axis: int, entry: Any) -> Values:
    return [*others[:axis], entry, *others[axis:]]

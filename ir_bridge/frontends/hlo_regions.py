"""The StableHLO ops with regions that no upstream pass lowers, as `scf` ops. Their bodies stay StableHLO."""

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.builder import Values
from ir_bridge.frontends.scalars import is_rank_0
from ir_bridge.frontends.sorting import sort
from ir_bridge.mlir.bindings import ir, stablehlo_attribute
from ir_bridge.mlir.decode import splat_value


def _lowered(values: Iterable[Any]) -> Values:
    """What `scf` ops hand on: signless tensors, and scalars for those of rank 0."""
    return [b.extract(value) if is_rank_0(value) else value for value in map(b.signless, values)]


def _raised(values: Values, like: Iterable[Any]) -> Values:
    pairs = zip(values, like, strict=True)
    return [b.cast(b.wrap(value) if is_rank_0(model) else value, model.type) for value, model in pairs]


def run_on_scalars(block: Any, arguments: Values) -> Values:
    return _lowered(b.inline(block, _raised(arguments, block.arguments)))


def _while(op: Any) -> Values:
    test, step, inits = b.body(op, 0), b.body(op, 1), _lowered(op.operands)

    def next_values(carried: Values) -> Values:
        return [b.cast(new, old.type) for new, old in zip(run_on_scalars(step, carried), carried, strict=True)]

    if counter := _counter(op):
        slot, limit = counter

        def counted(at: Any, carried: Values) -> Values:
            carried[slot] = b.convert("arith.index_cast", at, inits[slot].type)
            return next_values(carried)

        start, stop = b.to_index(inits[slot]), b.to_index(b.extract(limit))
        return _raised(b.loop(start, stop, inits, counted), op.results)
    loop = b.create("scf.while", inits, types := b.types_of(inits), 2)
    b.fill_region(loop.regions[0], types, "scf.condition", lambda carried: run_on_scalars(test, carried) + carried)
    b.fill_region(loop.regions[1], types, "scf.yield", next_values)
    return _raised(list(loop.results), op.results)


def _counter(op: Any) -> tuple[int, Any] | None:
    """The slot of a signed number that the loop counts up by 1, and the limit from outside that it stays below."""
    *tests, verdict = (test := b.body(op, 0)).operations
    comparison, arguments = b.producer(verdict.operands[0], "stablehlo.compare"), list(test.arguments)
    if comparison is None or len(tests) != 1 or "LT>" not in str(comparison.attributes["comparison_direction"]):
        return None
    number, limit = comparison.operands
    element = number.type.element_type
    is_signed = isinstance(element, ir.IntegerType) and element.is_signless and element.width > 1
    if number not in arguments or limit in arguments or not is_signed:
        return None
    slot, step = arguments.index(number), b.body(op, 1)
    addition = b.producer(list(step.operations)[-1].operands[slot], "stablehlo.add")
    if addition is None or addition.operands[0] != step.arguments[slot]:
        return None
    stride = b.producer(addition.operands[1], "stablehlo.constant")
    amount = None if stride is None else splat_value(stride.attributes["value"])
    return (slot, limit) if amount is not None and amount.value == 1 else None


def _arm(op: Any, number: int, arguments: Sequence[Any] = ()) -> Values:
    given = b.inline(b.body(op, number), arguments)
    return _lowered(b.cast(value, result.type) for value, result in zip(given, op.results, strict=True))


def _result_types(op: Any) -> Values:
    kinds = ((b.signless_type(result.type), is_rank_0(result)) for result in op.results)
    return [kind.element_type if is_scalar else kind for kind, is_scalar in kinds]


def _if(op: Any) -> Values:
    arms = partial(_arm, op, 0), partial(_arm, op, 1)
    return _raised(b.branch(b.extract(op.operands[0]), _result_types(op), *arms), op.results)


def _case(op: Any) -> Values:
    """An index that is out of range takes the last branch."""
    count = len(op.regions)
    cases = ir.DenseI64ArrayAttr.get(list(range(count - 1)))
    switch = b.create(
        "scf.index_switch", [b.to_index(b.extract(op.operands[0]))], _result_types(op), count, cases=cases
    )
    for number in range(count):  # The default is the first region.
        b.fill_region(switch.regions[(number + 1) % count], [], "scf.yield", partial(_arm, op, number))
    return _raised(list(switch.results), op.results)


def _sort(op: Any) -> Values:
    def overtakes(earlier: Values, later: Values) -> Any:
        return run_on_scalars(b.body(op), [scalar for both in zip(later, earlier, strict=True) for scalar in both])[0]

    axis = op.attributes["dimension"].value if "dimension" in op.attributes else -1
    return sort([*map(b.signless, op.operands)], axis % op.operands[0].type.rank, overtakes)


def _scatter(op: Any) -> Values:
    """As in XLA, a window that does not lie wholly inside the operand is dropped."""
    count, numbers = (
        len(op.results),
        stablehlo_attribute("ScatterDimensionNumbers", op.attributes["scatter_dimension_numbers"]),
    )
    operands = [*map(b.signless, op.operands)]
    targets, indices, updates = operands[:count], operands[count], operands[count + 1 :]
    window_axes, vector_axis = numbers.update_window_dims, numbers.index_vector_dim
    batch_axes = [axis for axis in range(updates[0].type.rank) if axis not in window_axes]
    flat = {*numbers.inserted_window_dims, *numbers.input_batching_dims}
    spanned = [axis for axis in range(targets[0].type.rank) if axis not in flat]
    extents = b.sizes(updates[0], window_axes)

    def scatter_window(batch: Values, carried: Values) -> Values:
        starts, checks = [b.index(0)] * targets[0].type.rank, [b.constant(1, ir.IntegerType.get_signless(1))]
        for axis, given in zip(numbers.input_batching_dims, numbers.scatter_indices_batching_dims, strict=True):
            starts[axis] = batch[given - (given > vector_axis)]
        for column, axis in enumerate(numbers.scattered_dims_to_operand_dims):
            position = b.placed(batch, vector_axis, b.index(column)) if vector_axis < indices.type.rank else batch
            starts[axis] = b.to_index(b.extract(indices, position), b.is_unsigned(op.operands[count]))
            extent = extents[spanned.index(axis)] if axis in spanned else b.index(1)
            room = b.arith("subi", b.size(targets[0], axis), extent)
            checks += [b.compare("sge", starts[axis], b.index(0)), b.compare("sle", starts[axis], room)]

        def update(window: Values, inner: Values) -> Values:
            source = [at for _, at in sorted(zip(batch_axes + window_axes, batch + window, strict=True))]
            offsets = dict(zip(spanned, window, strict=True))
            target = [b.arith("addi", at, offsets[axis]) if axis in offsets else at for axis, at in enumerate(starts)]
            scalars = [b.extract(tensor, target) for tensor in inner] + [b.extract(new, source) for new in updates]
            pairs = zip(run_on_scalars(b.body(op), scalars), inner, strict=True)
            return [b.insert(scalar, tensor, target) for scalar, tensor in pairs]

        fits = reduce(partial(b.arith, "andi"), checks)
        return b.branch(fits, b.types_of(carried), lambda: b.loops(extents, carried, update), lambda: carried)

    return b.loops(b.sizes(updates[0], batch_axes), targets, scatter_window)


LOWERINGS = {
    "stablehlo.while": _while,
    "stablehlo.if": _if,
    "stablehlo.case": _case,
    "stablehlo.sort": _sort,
    "stablehlo.scatter": _scatter,
}

"""The products and convolutions that upstream gets wrong, as `linalg.generic`.

It extends unsigned operands by their sign and sums narrow floats in their own type.
"""

from collections.abc import Sequence
from typing import Any

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.builder import Axes, Values
from ir_bridge.frontends.hlo_windows import numbers_of, padded, padding_of
from ir_bridge.frontends.numbers import as_float, as_type, is_narrow_float, rounded, summed_in
from ir_bridge.frontends.refusals import Unsupported
from ir_bridge.mlir.bindings import ir, stablehlo_attribute


def lower_products(module: Any) -> None:
    for op in b.named(module, "stablehlo.dot", "stablehlo.dot_general"):
        if "algorithm" in op.attributes or not _suits_linalg(op):
            b.replace(op, _dot)
    for op in b.named(module, "stablehlo.einsum"):
        if not _suits_linalg(op):
            raise Unsupported(op, "for these element types, only 'stablehlo.dot_general' has a lowering")
    for op in b.named(module, "stablehlo.convolution"):
        is_mixed = len({value.type.element_type for value in (*op.operands, op.result)}) > 1
        if is_mixed or any(op.attributes.get("window_reversal", ())) or not _suits_linalg(op):
            b.replace(op, _convolution)


def _suits_linalg(op: Any) -> bool:
    """Its named ops take integers for signed, and sum in the type of the result."""
    result = op.result.type.element_type
    is_signed = not any(b.is_unsigned(value) or str(value.type.element_type) == "i1" for value in op.operands)
    widths = [getattr(value.type.element_type, "width", 0) for value in (op.result, *op.operands)]
    is_narrowed = isinstance(result, ir.FloatType) and max(widths) > result.width
    return is_signed and not is_narrowed and not is_narrow_float(result)


def _dot(op: Any) -> Values:
    left, right = op.operands
    batched, contracted = [], [(left.type.rank - 1, 0)]
    if op.name == "stablehlo.dot_general":
        numbers = stablehlo_attribute("DotDimensionNumbers", op.attributes["dot_dimension_numbers"])
        batched = list(zip(numbers.lhs_batching_dimensions, numbers.rhs_batching_dimensions, strict=True))
        contracted = list(zip(numbers.lhs_contracting_dimensions, numbers.rhs_contracting_dimensions, strict=True))
    loops: list[tuple[int | None, int | None]] = list(batched)  # Each with its axis of the two operands.
    loops += [(axis, None) for axis in range(left.type.rank) if axis not in dict(batched + contracted)]
    loops += [(None, axis) for axis in range(right.type.rank) if axis not in dict(batched + contracted).values()]
    sizes = [(right, other) if one is None else (left, one) for one, other in loops]
    loops += contracted
    reads = [
        (operand, [[pair[side] for pair in loops].index(axis) for axis in range(operand.type.rank)])
        for side, operand in enumerate(op.operands)
    ]
    return [_sum_of_products(op, reads, sizes)]


def _convolution(op: Any) -> Values:
    """The output's features are split into groups and their members, so that each index is linear."""
    numbers = stablehlo_attribute("ConvDimensionNumbers", op.attributes["dimension_numbers"])
    image, kernel = op.operands
    rank, shape, feature = image.type.rank, list(op.result.type.shape), numbers.output_feature_dimension
    spatial = numbers.input_spatial_dimensions, numbers.kernel_spatial_dimensions, numbers.output_spatial_dimensions
    by_feature, by_batch = (op.attributes[f"{name}_group_count"].value for name in ("feature", "batch"))
    groups, batch = by_feature * by_batch, numbers.output_batch_dimension
    dynamic = [axis for axis in range(rank) if op.result.type.is_dynamic_dim(axis)]
    if not kernel.type.has_static_shape or dynamic not in ([], [batch] * (by_batch == 1)):
        raise Unsupported(op, "with these types, no size but that of the batch may be dynamic")
    strides, spreads, dilations = (numbers_of(op, name, rank - 2) for name in _CONVOLUTION_STEPS)
    edges = dict(zip(spatial[0], padding_of(op, rank - 2), strict=True))
    image = padded(image, _zero(image.type.element_type), edges, dict(zip(spatial[0], spreads, strict=True)))
    if flipped := [a for a, flips in zip(spatial[1], op.attributes.get("window_reversal", ()), strict=False) if flips]:
        kernel = b.create("stablehlo.reverse", [kernel], [kernel.type], dimensions=ir.DenseI64ArrayAttr.get(flipped))
        kernel = kernel.result

    def loop_of(axis: int) -> int:
        return axis + bool(groups > 1 and axis > feature)

    first = rank + (groups > 1)  # Of the loops that are summed over: the window's, and then the input features'.
    channel, depth = first + rank - 2, kernel.type.shape[numbers.kernel_input_feature_dimension]
    in_image: dict[int, int | str] = {
        numbers.input_batch_dimension: f"d{feature} * {shape[batch]} + d{loop_of(batch)}"
        if by_batch > 1
        else loop_of(batch),
        numbers.input_feature_dimension: f"d{feature} * {depth} + d{channel}" if by_feature > 1 else channel,
    }
    in_kernel = {numbers.kernel_input_feature_dimension: channel, numbers.kernel_output_feature_dimension: feature}
    for n, (of_image, of_kernel, of_output) in enumerate(zip(*spatial, strict=True)):
        in_image[of_image] = f"d{loop_of(of_output)} * {strides[n]} + d{first + n} * {dilations[n]}"
        in_kernel[of_kernel] = first + n
    kernel_axes = [in_kernel[axis] for axis in range(rank)]
    sizes: list[Any] = [(image, numbers.input_batch_dimension) if a in dynamic else n for a, n in enumerate(shape)]
    if groups > 1:
        at, split = numbers.kernel_output_feature_dimension, list(kernel.type.shape)
        split[at : at + 1] = sizes[feature : feature + 1] = groups, shape[feature] // groups
        kind = ir.RankedTensorType.get(split, kernel.type.element_type)
        kernel = b.create("stablehlo.reshape", [kernel], [kind]).result
        kernel_axes.insert(at + 1, feature + 1)
    reads = [(image, [in_image[axis] for axis in range(rank)]), (kernel, kernel_axes)]
    result = _sum_of_products(op, reads, sizes)
    if groups == 1:
        return [result]
    merged = [[feature, feature + 1] if axis == feature else [loop_of(axis)] for axis in range(rank)]
    kind, reassociation = b.signless_type(op.result.type), ir.Attribute.parse(str(merged))
    return [b.create("tensor.collapse_shape", [result], [kind], reassociation=reassociation).result]


_CONVOLUTION_STEPS = "window_strides", "lhs_dilation", "rhs_dilation"


def _sum_of_products(op: Any, reads: Sequence[tuple[Any, Axes]], sizes: Sequence[Any]) -> Any:
    """The first loops are those of the result, which has these sizes."""
    element = kind = b.signless_type(op.result.type).element_type
    given = [operand.type.element_type for operand in op.operands]
    precisions, promised = _algorithm(op)
    if isinstance(element, ir.FloatType):
        floats = [one for one in (element, *given, *promised) if isinstance(one, ir.FloatType)]
        kind = summed_in(max(floats, key=lambda one: one.width))
    elif any(type(one) is not type(element) or (isinstance(one, ir.ComplexType) and one != element) for one in given):
        raise Unsupported(op, f"it multiplies {given[0]} and {given[1]} to {op.result.type.element_type}")

    def add_product(left: Any, right: Any, total: Any) -> Any:
        factors = []
        for factor, operand, precision in zip((left, right), op.operands, precisions, strict=True):
            factor = as_type(factor, kind, b.is_unsigned(operand))
            factors.append(factor if precision is None else as_float(as_float(factor, precision), kind))
        multiply, add = _ring(kind)
        return b.arith(add, total, b.arith(multiply, *factors))

    totals = b.fill(b.extract(b.signless(_zero(kind))), b.empty(sizes, kind))
    if all(0 not in tensor.type.shape for tensor in (totals, *op.operands)):
        operands = [(b.signless(tensor), axes) for tensor, axes in reads]
        totals = b.generic([*operands, (totals, range(len(sizes)))], add_product)
    return rounded(totals, element)


def _algorithm(op: Any) -> tuple[list[Any], list[Any]]:
    """The type that each operand is rounded to first, or None; and the type of the sum, if it names one.

    TF32 and the algorithms of several passes stand in for f32, so we take f32 itself.
    """
    if "algorithm" not in op.attributes:
        return [None, None], []
    algorithm = stablehlo_attribute("DotAlgorithm", op.attributes["algorithm"])
    precisions = [algorithm.lhs_precision_type, algorithm.rhs_precision_type]
    if not all(isinstance(kind, ir.FloatType) for kind in (*precisions, op.result.type.element_type)):
        raise Unsupported(op, "its algorithm is not one for floats")
    is_rounded = algorithm.num_primitive_operations == 1
    return [kind if is_rounded and str(kind) != "tf32" else None for kind in precisions], [algorithm.accumulation_type]


def _ring(kind: Any) -> tuple[str, str]:
    if isinstance(kind, ir.IntegerType):
        return ("andi", "ori") if kind.width == 1 else ("muli", "addi")
    return ("mulf", "addf") if isinstance(kind, ir.FloatType) else ("complex.mul", "complex.add")


def _zero(element: Any) -> Any:
    """As a tensor of rank 0."""
    text = "(0.0, 0.0)" if isinstance(element, ir.ComplexType) else "0.0" if isinstance(element, ir.FloatType) else "0"
    value = ir.Attribute.parse(f"dense<{text}> : tensor<{element}>")
    return b.create("stablehlo.constant", [], [value.type], value=value).result

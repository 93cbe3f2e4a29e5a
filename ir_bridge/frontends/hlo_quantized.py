"""StableHLO on `!quant.uniform` elements. Each such tensor becomes one of its storage type.

As the specification defines it, an op that computes works on the numbers that are expressed, and quantizes its result.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ir_bridge.frontends import builder as b
from ir_bridge.frontends.builder import Values
from ir_bridge.frontends.numbers import as_float, as_type, saturated
from ir_bridge.frontends.refusals import Unsupported
from ir_bridge.mlir.bindings import ir, quantized_types, stablehlo_attribute, walk

_HANDS_ON = "bitcast_convert broadcast_in_dim case constant get_dimension_size if optimization_barrier reshape return"
_HANDS_ON += " sort transpose while dynamic_broadcast_in_dim dynamic_reshape"
_PICKS = "concatenate dynamic_slice dynamic_update_slice gather maximum minimum pad reverse select slice"


class _Scheme(NamedTuple):
    storage: Any
    expressed: Any
    lowest: int
    highest: int
    scales: list[float]
    zeros: list[int]
    axis: int | None  # Along which those two vary.


def lower_quantized(module: Any) -> None:
    ops = [op.operation for op in walk(module)]
    values = [(op, value) for op in ops for value in (*op.results, *_arguments(op))]
    quantized = {kind for kind in {value.type for _, value in values} if "!quant." in str(kind)}
    involved = [op for op in ops if quantized and not quantized.isdisjoint(b.types_of([*op.operands, *op.results]))]
    if not any(op.name.startswith("stablehlo.") for op in involved):
        return
    schemes = {value: _scheme(op, value.type) for op, value in values if value.type in quantized}
    plans = [(op, [[schemes.get(value) for value in side] for side in (op.operands, op.results)]) for op in involved]
    for value, scheme in schemes.items():
        value.set_type(ir.RankedTensorType.get(value.type.shape, scheme.storage, loc=value.location))
    for op, (given, wanted) in plans:
        name, used = op.name.removeprefix("stablehlo."), [scheme for scheme in (*given, *wanted) if scheme]
        only_picks = (name in _PICKS.split() or len(op.regions)) and all(scheme == used[0] for scheme in used)
        if name == "constant":
            b.replace(op, _constant)
        elif name in _HANDS_ON.split() or name.startswith("func.") or only_picks:
            continue
        elif name == op.name or len(op.regions) or len(op.results) != 1:
            raise Unsupported(op, "it has no lowering for these quantized types")
        else:
            b.replace(op, partial(_computed, given, wanted[0]))
    for function in (op for op in b.named(module, "func.func") if len(op.regions[0].blocks)):
        returned = b.types_of(list(b.body(function).operations)[-1].operands)
        signature = ir.FunctionType.get(b.types_of(b.body(function).arguments), returned)
        function.attributes["function_type"] = ir.TypeAttr.get(signature)


def _arguments(op: Any) -> Values:
    return [argument for region in op.regions for block in region.blocks for argument in block.arguments]


def _scheme(op: Any, tensor: Any) -> _Scheme:
    per_tensor, per_axis = quantized_types()  # Only once they are imported do types come in these classes.
    element: Any = getattr(tensor, "element_type", None)
    if not isinstance(tensor, ir.RankedTensorType) or not isinstance(element, (per_tensor, per_axis)):
        raise Unsupported(op, f"{tensor} is not quantized uniformly, as a whole or along one axis")
    integer = ir.IntegerType.get_signless if element.is_signed else ir.IntegerType.get_unsigned
    bounds = element.storage_type_min, element.storage_type_max
    types = integer(element.storage_type_integral_width), element.expressed_type
    if isinstance(element, per_tensor):
        return _Scheme(*types, *bounds, [element.scale], [element.zero_point], None)
    return _Scheme(*types, *bounds, list(element.scales), list(element.zero_points), element.quantized_dimension)


def _constant(op: Any) -> Values:
    value = op.attributes["value"]
    return [b.signless(b.create("stablehlo.constant", [], [value.type], value=value).result)]


def _computed(given: list[_Scheme | None], wanted: _Scheme | None, op: Any) -> Values:
    if op.name in ("stablehlo.dot_general", "stablehlo.convolution") and given[0] and given[1] and wanted:
        return [_quantized(_product(op, given[0], given[1]), wanted)]
    operands = [_expressed(value, s) if s else value for value, s in zip(op.operands, given, strict=True)]
    if op.name in ("stablehlo.uniform_quantize", "stablehlo.uniform_dequantize"):
        result = operands[0]
    else:
        result = _repeated(op, operands, wanted.expressed if wanted else op.result.type.element_type)
    return [_quantized(result, wanted) if wanted else result]


def _repeated(op: Any, operands: Values, element: Any) -> Any:
    kind = ir.RankedTensorType.get(op.result.type.shape, element)
    return b.create(op.name, operands, [kind], **dict(op.attributes.items())).result


def _product(op: Any, left: _Scheme, right: _Scheme) -> Any:
    """The sum is exact, in integers. Only then is it scaled, to f64, which holds each i32."""
    bits = left.storage.width + right.storage.width
    total, axis = ir.IntegerType.get_signless(32 if bits <= 16 else 64), None
    if right.axis is not None and op.name == "stablehlo.convolution":
        axis = stablehlo_attribute("ConvDimensionNumbers", op.attributes["dimension_numbers"]).output_feature_dimension
    elif right.axis is not None:
        numbers = stablehlo_attribute("DotDimensionNumbers", op.attributes["dot_dimension_numbers"])
        batched, rank = list(numbers.rhs_batching_dimensions), op.operands[1].type.rank
        free = [one for one in range(rank) if one not in (*batched, *numbers.rhs_contracting_dimensions)]
        first_free = op.result.type.rank - len(free)
        axis = batched.index(right.axis) if right.axis in batched else first_free + free.index(right.axis)
    if left.axis is not None:
        raise Unsupported(op, "its first operand is quantized along an axis")
    totals = _repeated(op, [_centred(*both) for both in zip(op.operands, (left, right), strict=True)], total)
    scales = [left.scales[0] * scale for scale in right.scales]
    return _expressed(totals, _Scheme(total, ir.F64Type.get(), 0, 0, scales, [0] * len(scales), axis))


def _centred(tensor: Any, scheme: _Scheme) -> Any:
    if not any(scheme.zeros):
        return tensor
    kind = ir.IntegerType.get_signless(2 * scheme.storage.width)

    def centre(stored: Any, _: Any, zero: Any) -> Any:
        return b.arith("subi", as_type(stored, kind, scheme.storage.is_unsigned), as_type(zero, kind, False))

    return _mapped(tensor, scheme, kind, centre)


def _expressed(tensor: Any, scheme: _Scheme) -> Any:
    def express(stored: Any, scale: Any, zero: Any) -> Any:
        centred = b.arith("subi", as_type(stored, zero.type, scheme.storage.is_unsigned), zero)
        return b.arith("mulf", as_type(centred, scheme.expressed, False), as_float(scale, scheme.expressed))

    return _mapped(tensor, scheme, scheme.expressed, express)


def _quantized(tensor: Any, scheme: _Scheme) -> Any:
    kind = ir.IntegerType.get_signless(scheme.storage.width)

    def store(number: Any, scale: Any, zero: Any) -> Any:
        steps = b.arith(
            "addf", b.arith("divf", number, as_float(scale, number.type)), as_type(zero, number.type, False)
        )
        steps = b.arith("maximumf", steps, b.constant(float(scheme.lowest), steps.type))
        steps = b.arith("minimumf", steps, b.constant(float(scheme.highest), steps.type))
        return saturated(b.arith("math.roundeven", steps), kind, scheme.storage.is_unsigned)

    return _mapped(tensor, scheme, kind, store)


def _mapped(tensor: Any, scheme: _Scheme, element: Any, compute: Callable[[Any, Any, Any], Any]) -> Any:
    """`compute` gets each element with its scale, an f64, and its zero point, an i64."""
    axes, along = range(tensor.type.rank), [] if scheme.axis is None else [scheme.axis]
    tables = []
    for numbers, kind in ((scheme.scales, ir.F64Type.get()), (scheme.zeros, ir.IntegerType.get_signless(64))):
        entries = [(ir.FloatAttr if isinstance(kind, ir.FloatType) else ir.IntegerAttr).get(kind, n) for n in numbers]
        table = ir.DenseElementsAttr.get(entries, type=ir.RankedTensorType.get([len(numbers)] * len(along), kind))
        tables.append((b.create("arith.constant", [], [table.type], value=table).result, along))
    result = b.empty([(tensor, axis) for axis in axes], element)
    return b.generic([(b.signless(tensor), axes), *tables, (result, axes)], lambda *scalars: compute(*scalars[:3]))

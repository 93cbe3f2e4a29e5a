"""The attributes of StableHLO that a lowering reads, or that cannot change a result."""

from typing import Any

from ir_bridge.frontends.refusals import Unsupported, unread_attribute
from ir_bridge.mlir.bindings import walk

_WINDOW = "window_dimensions window_strides padding"
_READ = {
    "broadcast": "broadcast_sizes",
    "broadcast_in_dim": "broadcast_dimensions",
    "compare": "comparison_direction compare_type",
    "concatenate": "dimension",
    "constant": "value",
    "convolution": "window_strides padding lhs_dilation rhs_dilation window_reversal dimension_numbers "
    "feature_group_count batch_group_count",
    "dot_general": "dot_dimension_numbers algorithm",
    "dynamic_broadcast_in_dim": "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions",
    "dynamic_iota": "iota_dimension",
    "dynamic_slice": "slice_sizes",
    "einsum": "einsum_config",
    "gather": "dimension_numbers slice_sizes",
    "get_dimension_size": "dimension",
    "iota": "iota_dimension",
    "map": "dimensions",
    "pad": "edge_padding_low edge_padding_high interior_padding",
    "reduce": "dimensions",
    "reduce_precision": "exponent_bits mantissa_bits",
    "reduce_window": f"{_WINDOW} base_dilations window_dilations",
    "reverse": "dimensions",
    "rng": "rng_distribution",
    "rng_bit_generator": "rng_algorithm",
    "scatter": "scatter_dimension_numbers",
    "select_and_scatter": _WINDOW,
    "set_dimension_size": "dimension",
    "slice": "start_indices limit_indices strides",
    "sort": "dimension",
    "torch_index_select": "dim batch_dims",
    "transpose": "permutation",
}
# These promise something, or allow less than we do: our sorts are stable, and our arithmetic has its full precision.
_HARMLESS = ["indices_are_sorted", "unique_indices", "is_stable", "precision_config", "result_accuracy"]


def first_unread(module: Any) -> Unsupported | None:
    """A custom call has no lowering, so it is refused for that, or stays with all its attributes."""
    for op in (op for op in walk(module) if op.name.startswith("stablehlo.") and op.name != "stablehlo.custom_call"):
        if "TOLERANCE" in str(op.attributes.get("result_accuracy", "")):
            return Unsupported(op, "its 'result_accuracy' names a tolerance, which no lowering can promise")
        if refusal := unread_attribute(op, _READ.get(op.name.removeprefix("stablehlo."), "").split() + _HARMLESS):
            return refusal
    return None

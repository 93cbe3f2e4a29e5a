"""Lower an exporter's ops, where the options leave them no other way through."""

from bufferize.options import Options
from ir_bridge.describe.own_ops import load_models
from ir_bridge.frontends import lower_exported
from ir_bridge.mlir.read import Module


def lower_exports(module: Module, options: Options) -> None:
    def keeps(op_name: str) -> bool:
        return options.allow_unknown_ops or not options.bufferizes(op_name) or op_name in load_models(options.ops)

    def bounded_axes(function: str) -> set[int]:
        return {bound.axis for bound in options.bounds if bound.function in (None, function)}

    lower_exported(module, keeps, options.donates, bounded_axes, options.bufferizes)

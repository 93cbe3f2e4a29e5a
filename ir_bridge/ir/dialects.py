"""The dialects that come before linalg."""

EXPORTED = ("tm_tensor", "stablehlo", "chlo", "tosa")  # Those that `ir_bridge.frontends` lowers.
IMPORTED = "bufferize.imported"  # Marks a module that we have made from a model, until its arguments are protected.
SCALE, ZERO_POINT = "bufferize.scale", "bufferize.zero_point"  # Of a quantized argument or result.
NOT_LOWERED = (  # The reason and the hint for an op of theirs that is left.
    "it has no lowering to linalg",
    "describe it with --ops (docs/own-ops.md), or keep all ops of its dialect on tensors with --allow-unknown-ops",
)
SPARSE = "sparse tensors are not supported", "bufferize them with `mlir-opt-22 --sparsification-and-bufferization`"

_LOWERINGS = {
    "torch": "torch-mlir-opt --torchdynamo-export-to-torch-backend-pipeline "
    "--torch-backend-to-linalg-on-tensors-backend-pipeline",
}


def is_exported(op_name: str) -> bool:
    return op_name.partition(".")[0] in EXPORTED


def lowering_for(dialect: str) -> str:
    """A hint that names the pass which lowers the dialect to linalg, if we know one."""
    return f"run `{_LOWERINGS[dialect]}` first" if dialect in _LOWERINGS else ""

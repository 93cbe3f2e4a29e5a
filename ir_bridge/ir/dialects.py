"""The dialects that come before linalg."""

_LOWERINGS = {
    "torch": "torch-mlir-opt --torch-backend-to-linalg-on-tensors-backend-pipeline",
    "tosa": "mlir-opt --tosa-to-linalg-pipeline --tosa-to-arith --tosa-to-tensor",
    "stablehlo": "stablehlo-opt --stablehlo-legalize-to-linalg",
}


def lowering_for(dialect: str) -> str:
    """A hint that names the pass which lowers the dialect to linalg, if we know one."""
    return f"run `{_LOWERINGS[dialect]}` first" if dialect in _LOWERINGS else ""

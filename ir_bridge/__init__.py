"""All that knows MLIR: read a module, describe its ops, emit memref IR, execute it."""

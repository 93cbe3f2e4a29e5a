"""MLIR's ops, types and attributes as plain Python objects."""

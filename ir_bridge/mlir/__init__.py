"""Parse, read, build and print, through MLIR's bindings."""

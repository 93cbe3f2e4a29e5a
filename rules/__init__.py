"""The rule files that ship with bufferize."""

"""The stages in their order, from a module to its output."""

"""Encode a function as facts, and saturate the rules on them."""

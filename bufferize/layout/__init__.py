"""Decide what is really allocated for a plan's buffers."""

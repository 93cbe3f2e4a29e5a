"""Restructure a tensor program so that it needs less memory: tile loops, recomputation and another order."""

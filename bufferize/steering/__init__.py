"""Pins and saved plans."""

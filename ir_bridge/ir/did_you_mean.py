"""Suggest the name that a user may have meant."""

from collections.abc import Iterable
from difflib import get_close_matches


def nearest_hint(name: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """Empty if no known name is alike."""
    matches = get_close_matches(name, list(known), 1, likeness)
    return f"did you mean '{matches[0]}'?" if matches else ""

"""Ask what else was possible, and why a copy is there. docs/research.md is the manual."""

from bufferize.research.explanation import Alternative, Conflict, Entry, Explanation, Site, explain
from bufferize.research.exploration import Candidate, Difference, Exploration, explore
from bufferize.research.suggestions import Suggestion

__all__ = [
    "Alternative",
    "Candidate",
    "Conflict",
    "Difference",
    "Entry",
    "Explanation",
    "Exploration",
    "Site",
    "Suggestion",
    "explain",
    "explore",
]

"""Ask what else was possible, and why a copy is there. docs/research.md is the manual."""

from bufferize.cost.files import load_weights
from bufferize.cost.whole import Buffer, Step, Touch, WholePlan
from bufferize.extract.greedy import greedy
from bufferize.pipeline.own_strategy import Choices
from bufferize.research.changes import Change
from bufferize.research.comparison import Comparison, Contender, Counts, compare
from bufferize.research.detours import UsedDetour
from bufferize.research.explanation import Alternative, Conflict, Entry, Explanation, explain
from bufferize.research.exploration import Candidate, Difference, Exploration, explore
from bufferize.research.front import Figures
from bufferize.research.rewrites import IdleRule, UsedRewrite
from bufferize.research.saving import save_plan
from bufferize.research.sites import Site
from bufferize.research.suggestions import Suggestion
from bufferize.research.summit import LiveBuffer, Summit

__all__ = [
    "Alternative",
    "Buffer",
    "Candidate",
    "Change",
    "Choices",
    "Comparison",
    "Conflict",
    "Contender",
    "Counts",
    "Difference",
    "Entry",
    "Explanation",
    "Exploration",
    "Figures",
    "IdleRule",
    "LiveBuffer",
    "Site",
    "Step",
    "Suggestion",
    "Summit",
    "Touch",
    "UsedDetour",
    "UsedRewrite",
    "WholePlan",
    "compare",
    "explain",
    "explore",
    "greedy",
    "load_weights",
    "save_plan",
]

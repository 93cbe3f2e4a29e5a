"""Look at the rules, and at the e-graph that they build."""

from bufferize.inspection.egraph import EClass, EGraph, ENode, egraph
from bufferize.inspection.exports import raw_egraph, to_dot, to_json
from bufferize.inspection.rules import RuleInfo, list_rules

__all__ = ["EClass", "EGraph", "ENode", "RuleInfo", "egraph", "list_rules", "raw_egraph", "to_dot", "to_json"]
